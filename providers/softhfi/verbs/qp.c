// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making and destroying QPs. */
#include "verbs.h"

/* Granted to every QP, as it takes no more room than four SGEs. */
#define MIN_INLINE 64

static void raise_qp_event(struct shfi_transport *tr, enum ibv_event_type event)
{
	struct ibv_qp *qp =
		&container_of(tr, struct shfi_qp, binding.tr)->verbs.qp;

	shfi_raise_event(qp->context->cmd_fd, SHFI_METHOD_QP_EVENT, qp->handle,
			 event);
}

static int check_cap(const char *name, uint32_t value, uint32_t limit)
{
	if (value <= limit)
		return 0;
	return shfi_refuse(EINVAL, "create_qp: %s is %u, and the limit is %u",
			   name, value, limit);
}

static int check_init_attr(const struct ibv_pd *pd,
			   const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	if (attr->qp_type != IBV_QPT_RC)
		return shfi_refuse(EOPNOTSUPP,
				   "create_qp: qp_type %d is not supported",
				   attr->qp_type);
	if (attr->srq)
		return shfi_refuse(EOPNOTSUPP,
				   "create_qp: srq is not supported");
	if (!attr->send_cq || attr->send_cq->context != pd->context ||
	    !attr->recv_cq || attr->recv_cq->context != pd->context)
		return shfi_refuse(
			EINVAL,
			"create_qp: send_cq and recv_cq must be CQs of the PD's context");
	return check_cap("max_send_wr", cap->max_send_wr, SHFI_MAX_QP_WR) ?:
		       check_cap("max_recv_wr", cap->max_recv_wr, SHFI_MAX_QP_WR) ?:
		       check_cap("max_send_sge", cap->max_send_sge, SHFI_MAX_SGE) ?:
		       check_cap("max_recv_sge", cap->max_recv_sge, SHFI_MAX_SGE) ?:
		       check_cap("max_inline_data", cap->max_inline_data,
				 SHFI_MAX_INLINE);
}

static int init_queues(struct shfi_qp *qp, const struct ibv_qp_cap *wanted)
{
	struct shfi_transport *tr = &qp->binding.tr;
	struct ibv_qp_cap *cap = &qp->cap;

	*cap = *wanted;
	cap->max_send_sge = MAX(cap->max_send_sge, 1U);
	cap->max_recv_sge = MAX(cap->max_recv_sge, 1U);
	cap->max_inline_data = MAX(cap->max_inline_data, (uint32_t)MIN_INLINE);

	return shfi_work_queue_init(&tr->sq, cap->max_send_wr, sizeof(struct shfi_send_wqe) + MAX(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data)) ?:
		       shfi_work_queue_init(
			       &tr->rq, cap->max_recv_wr,
			       sizeof(struct shfi_recv_wqe) +
				       cap->max_recv_sge *
					       sizeof(struct ibv_sge));
}

static void free_qp(struct shfi_qp *qp)
{
	shfi_work_queue_destroy(&qp->binding.tr.sq);
	shfi_work_queue_destroy(&qp->binding.tr.rq);
	free(qp);
}

/* libibverbs leaves a QP's common fields to the provider. */
static void init_common(struct ibv_qp *ibv, struct ibv_pd *pd,
			const struct ibv_qp_init_attr *attr)
{
	ibv->context = pd->context;
	ibv->qp_context = attr->qp_context;
	ibv->pd = pd;
	ibv->send_cq = attr->send_cq;
	ibv->recv_cq = attr->recv_cq;
	ibv->qp_type = attr->qp_type;
	ibv->state = IBV_QPS_RESET;
	pthread_mutex_init(&ibv->mutex, NULL);
	pthread_cond_init(&ibv->cond, NULL);
}

static int create_in_back_end(struct shfi_qp *qp)
{
	struct ibv_qp *ibv = &qp->verbs.qp;
	struct ib_uverbs_create_qp request = {
		.user_handle = (uintptr_t)ibv,
		.pd_handle = ibv->pd->handle,
		.send_cq_handle = ibv->send_cq->handle,
		.recv_cq_handle = ibv->recv_cq->handle,
		.qp_type = ibv->qp_type,
	};
	struct shfi_create_qp driver_request = { .endpoint = qp->endpoint->id };
	struct shfi_create_qp_resp driver_resp;
	struct ib_uverbs_create_qp_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_CREATE_QP,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
		.driver_in = SHFI_BUFFER(driver_request),
		.driver_out = SHFI_BUFFER(driver_resp),
	};
	int err = shfi_execute(ibv->context->cmd_fd, &command);

	if (err)
		return err;
	ibv->handle = resp.qp_handle;
	ibv->qp_num = resp.qpn;
	qp->binding.tr.status = &qp->endpoint->memory->qps[driver_resp.slot];
	*qp->binding.tr.status = (struct shfi_qp_status){};
	return 0;
}

static int destroy_in_back_end(struct ibv_qp *ibv)
{
	struct ib_uverbs_destroy_qp request = { .qp_handle = ibv->handle };
	struct ib_uverbs_destroy_qp_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_DESTROY_QP,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
	};
	int err = shfi_execute_destroy(ibv->context->cmd_fd, &command);

	if (!err)
		shfi_await_acks(&ibv->mutex, &ibv->cond, &ibv->events_completed,
				resp.events_reported);
	return err;
}

static void init_transport(struct shfi_qp *qp)
{
	struct shfi_transport *tr = &qp->binding.tr;
	struct ibv_qp *ibv = &qp->verbs.qp;

	tr->qp_num = ibv->qp_num;
	tr->domain.keys = to_shfi_context(ibv->context)->keys;
	tr->domain.id = shfi_domain_id(ibv->pd->handle, shfi_pid);
	tr->send_cq = &to_shfi_cq(ibv->send_cq)->queue;
	tr->recv_cq = &to_shfi_cq(ibv->recv_cq)->queue;
	tr->raise = raise_qp_event;
}

struct ibv_qp *shfi_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	int err = check_init_attr(pd, attr);
	struct shfi_qp *qp;

	if (err)
		return shfi_fail(err);
	qp = calloc(1, sizeof(*qp));
	if (!qp)
		return NULL;
	init_common(&qp->verbs.qp, pd, attr);
	pthread_mutex_init(&qp->modify_mutex, NULL);
	qp->creator = shfi_pid;
	qp->forced_flags = attr->sq_sig_all ? IBV_SEND_SIGNALED : 0;

	qp->endpoint = shfi_context_endpoint(to_shfi_context(pd->context));
	if (!qp->endpoint) {
		err = errno;
		goto err_free;
	}
	err = init_queues(qp, &attr->cap) ?: create_in_back_end(qp);
	if (err)
		goto err_free;
	err = shfi_endpoint_add_qp(qp->endpoint, qp->verbs.qp.qp_num);
	if (err)
		goto err_destroy;
	init_transport(qp);
	attr->cap = qp->cap;
	return &qp->verbs.qp;

err_destroy:
	destroy_in_back_end(&qp->verbs.qp);
err_free:
	free_qp(qp);
	return shfi_fail(shfi_refuse(err, "create_qp: %s (max_qp is %d)",
				     strerror(err), SHFI_MAX_QP));
}

int shfi_destroy_qp(struct ibv_qp *ibv)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err;

	if (qp->creator == shfi_pid) {
		err = shfi_modify_qp(ibv, &reset, IBV_QP_STATE) ?:
			      destroy_in_back_end(ibv);
		if (err)
			return shfi_refuse(err, "destroy_qp: %s",
					   strerror(err));
	} else {
		shfi_cq_purge(qp->binding.tr.send_cq, ibv->qp_num);
		shfi_cq_purge(qp->binding.tr.recv_cq, ibv->qp_num);
	}
	free_qp(qp);
	return 0;
}
