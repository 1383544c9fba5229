// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Destroys QPs, SRQs and CQs. The application must never read an event of a destroyed object. */
#include "verbs.h"

/* EIO means that the back end has gone, and so has destroyed everything already. */
static int destroy(struct ibv_context *context,
		   enum ib_uverbs_write_cmds number, uint32_t handle,
		   struct shfi_buffer driver_in, struct shfi_buffer reported)
{
	/* The requests for a CQ and an SRQ are laid out alike. */
	struct ib_uverbs_destroy_qp request = { .qp_handle = handle };

	return shfi_execute(context->cmd_fd,
			    &(struct shfi_command){ .number = number,
						    .in = SHFI_BUFFER(request),
						    .driver_in = driver_in,
						    .out = reported });
}

/* Waits until the application has acknowledged every event that it has read. */
static void await_acks(const char *name, const void *object,
		       pthread_mutex_t *mutex, pthread_cond_t *cond,
		       const uint32_t *acked, uint32_t reported)
{
	struct shfi_stuck_call *call = NULL;

	pthread_mutex_lock(mutex);
	if (*acked < reported && shfi_checks(SHFI_UNACKNOWLEDGED))
		call = shfi_observer->begin_wait(name, object,
						 reported - *acked);
	while (*acked < reported)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
	if (call)
		shfi_observer->end_wait(call);
}

int shfi_destroy_qp_in_back_end(struct ibv_qp *qp)
{
	struct ib_uverbs_destroy_qp_resp resp;
	int err = destroy(qp->context, IB_USER_VERBS_CMD_DESTROY_QP, qp->handle,
			  (struct shfi_buffer){}, SHFI_BUFFER(resp));

	if (!err)
		await_acks("QP", qp, &qp->mutex, &qp->cond,
			   &qp->events_completed, resp.events_reported);
	return err == EIO ? 0 : err;
}

int shfi_destroy_srq_in_back_end(struct ibv_srq *srq)
{
	struct ib_uverbs_destroy_srq_resp resp;
	int err = destroy(srq->context, IB_USER_VERBS_CMD_DESTROY_SRQ,
			  srq->handle, (struct shfi_buffer){},
			  SHFI_BUFFER(resp));

	if (!err)
		await_acks("SRQ", srq, &srq->mutex, &srq->cond,
			   &srq->events_completed, resp.events_reported);
	return err == EIO ? 0 : err;
}

int shfi_destroy_cq_in_back_end(struct ibv_cq *cq)
{
	struct shfi_destroy_cq own = { .own_events =
					       to_shfi_cq(cq)->own_events };
	struct ib_uverbs_destroy_cq_resp resp;
	int err = destroy(cq->context, IB_USER_VERBS_CMD_DESTROY_CQ, cq->handle,
			  SHFI_BUFFER(own), SHFI_BUFFER(resp));

	if (err)
		return err == EIO ? 0 : err;
	await_acks("CQ", cq, &cq->mutex, &cq->cond, &cq->comp_events_completed,
		   resp.comp_events_reported);
	await_acks("CQ", cq, &cq->mutex, &cq->cond, &cq->async_events_completed,
		   resp.async_events_reported);
	return 0;
}
