// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "verbs.h"

static void signal_cq(struct shfi_completion_queue *queue,
		      enum shfi_cq_signal signal)
{
	struct shfi_cq *cq = container_of(queue, struct shfi_cq, queue);
	struct ibv_context *context = cq->ibv.context;

	if (signal == SHFI_CQ_OVERRUN) {
		shfi_raise_event(context->cmd_fd, SHFI_METHOD_CQ_EVENT,
				 cq->ibv.handle, IBV_EVENT_CQ_ERR);
		return;
	}
	to_shfi_context(context)->armed_cqs--;
	shfi_raise_event(context->cmd_fd, SHFI_METHOD_CQ_EVENT, cq->ibv.handle,
			 SHFI_EVENT_COMPLETION);
}

struct ibv_cq *shfi_create_cq(struct ibv_context *context, int cqe,
			      struct ibv_comp_channel *channel, int comp_vector)
{
	struct ib_uverbs_create_cq request = {
		.comp_vector = comp_vector,
		.comp_channel = channel ? channel->fd : -1,
	};
	struct ib_uverbs_create_cq_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_CREATE_CQ,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
	};
	struct shfi_cq *cq;
	int err;

	if (cqe < 1 || cqe > SHFI_MAX_CQE)
		return shfi_fail(shfi_refuse(
			EINVAL, "create_cq: cqe is %d, not from 1 to %d", cqe,
			SHFI_MAX_CQE));
	if (comp_vector < 0 || comp_vector >= context->num_comp_vectors)
		return shfi_fail(shfi_refuse(
			EINVAL, "create_cq: comp_vector is %d, not below %d",
			comp_vector, context->num_comp_vectors));
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	err = shfi_cq_init(&cq->queue, cqe);
	if (err)
		goto err_free;

	request.user_handle = (uintptr_t)&cq->ibv;
	request.cqe = cq->queue.capacity;
	err = shfi_execute(context->cmd_fd, &command);
	if (err)
		goto err_queue;
	cq->queue.signal = signal_cq;
	cq->ibv.handle = resp.cq_handle;
	cq->ibv.cqe = (int)resp.cqe;
	cq->creator = shfi_pid;
	return &cq->ibv;

err_queue:
	shfi_cq_destroy(&cq->queue);
err_free:
	free(cq);
	return shfi_fail(shfi_refuse(err, "create_cq: %s (max_cq is %d)",
				     strerror(err), SHFI_MAX_CQ));
}

int shfi_destroy_cq(struct ibv_cq *ibv)
{
	struct ib_uverbs_destroy_cq request = { .cq_handle = ibv->handle };
	struct ib_uverbs_destroy_cq_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_DESTROY_CQ,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
	};
	struct shfi_cq *cq = to_shfi_cq(ibv);
	int err;

	if (cq->creator == shfi_pid) {
		err = shfi_execute_destroy(ibv->context->cmd_fd, &command);
		if (err)
			return shfi_refuse(err,
					   "destroy_cq: %s; are its QPs gone?",
					   strerror(err));
		shfi_await_acks(&ibv->mutex, &ibv->cond,
				&ibv->comp_events_completed,
				resp.comp_events_reported);
		shfi_await_acks(&ibv->mutex, &ibv->cond,
				&ibv->async_events_completed,
				resp.async_events_reported);
	}
	if (cq->queue.arming != SHFI_UNARMED)
		to_shfi_context(ibv->context)->armed_cqs--;
	shfi_cq_destroy(&cq->queue);
	free(cq);
	return 0;
}

int shfi_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct shfi_progress *progress =
		shfi_context_progress(to_shfi_context(ibv->context));
	struct shfi_completion_queue *queue = &to_shfi_cq(ibv)->queue;
	bool worked = false;
	int taken;

	if (unlikely(!progress))
		return shfi_cq_take(queue, count, wc);
	/* Running ahead of the application would only use up its receives. */
	if (shfi_cq_count(queue) < (uint32_t)count)
		worked = shfi_progress_poll(progress);
	taken = shfi_cq_take(queue, count, wc);
	shfi_progress_pace(progress, worked || taken);
	return taken;
}

int shfi_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct shfi_context *context = to_shfi_context(ibv->context);
	struct shfi_progress *progress = shfi_context_progress(context);

	/* With no channel, nobody can be waiting for the event. */
	if (!ibv->channel)
		return 0;
	if (shfi_cq_arm(&to_shfi_cq(ibv)->queue,
			solicited_only ? SHFI_ARMED_SOLICITED : SHFI_ARMED_ANY))
		context->armed_cqs++;
	if (progress)
		shfi_progress_hand_over(progress);
	return 0;
}
