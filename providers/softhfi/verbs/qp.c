// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making, opening and destroying QPs. */
#include "verbs.h"

/* Granted to every QP, as it takes no more room than four SGEs. */
#define MIN_INLINE 64

#define OPEN_ATTRS \
	(IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE)

static void deliver_event(struct shfi_event_source *source,
			  struct shfi_event event)
{
	struct shfi_verbs_qp *qp =
		container_of(source, struct shfi_verbs_qp, events);
	struct shfi_endpoint *endpoint = qp->transport.endpoint;

	shfi_raise_event(endpoint->cmd_fd, SHFI_METHOD_QP_EVENT,
			 qp->verbs.qp.handle, event);
	if (event.type != IBV_EVENT_DEVICE_FATAL)
		return;
	/*
	 * That is a fault which the user asked for. It comes as the QP's event, so that no other
	 * context has it, but libibverbs will not count its acknowledgement as one for the QP.
	 */
	pthread_mutex_lock(&qp->verbs.qp.mutex);
	qp->verbs.qp.events_completed++;
	pthread_mutex_unlock(&qp->verbs.qp.mutex);
	container_of(endpoint, struct shfi_progress, endpoint)->fails_every_qp =
		true;
	shfi_wake_thread(&endpoint->poll_set);
}

static void raise_qp_event(struct shfi_qp *transport, enum ibv_event_type event)
{
	struct shfi_verbs_qp *qp =
		container_of(transport, struct shfi_verbs_qp, transport);

	shfi_queue_event(&qp->events, event, 0);
}

static const struct shfi_qp_owner owner = { .raise = raise_qp_event };

/* libibverbs leaves a QP's common fields to the provider. */
static struct shfi_verbs_qp *alloc_qp(struct ibv_context *context,
				      enum ibv_qp_type type, void *qp_context)
{
	struct shfi_verbs_qp *qp = calloc(1, sizeof(*qp));
	struct ibv_qp *ibv;

	if (!qp)
		return NULL;
	ibv = &qp->verbs.qp;
	ibv->context = context;
	ibv->qp_context = qp_context;
	ibv->qp_type = type;
	pthread_mutex_init(&ibv->mutex, NULL);
	pthread_cond_init(&ibv->cond, NULL);
	pthread_mutex_init(&qp->modify_mutex, NULL);
	qp->creator = shfi_pid;
	return qp;
}

static void count_use(struct shfi_verbs_qp *qp, int step)
{
	struct ibv_qp *ibv = &qp->verbs.qp;

	if (qp->xrcd) {
		qp->xrcd->users += step;
		return;
	}
	to_shfi_pd(ibv->pd)->users += step;
	to_shfi_cq(ibv->send_cq)->users += step;
	to_shfi_cq(ibv->recv_cq)->users += step;
	if (ibv->srq)
		to_shfi_srq(ibv->srq)->users += step;
}

static void free_qp(struct shfi_verbs_qp *qp)
{
	shfi_work_queue_destroy(&qp->transport.sq);
	shfi_work_queue_destroy(&qp->transport.rq);
	shfi_detach_comp_cntrs(&qp->transport);
	count_use(qp, -1);
	free(qp);
}

/* Returns the QP's slot in *@slot, unless it is an XRC target. */
static int create_in_back_end(struct shfi_verbs_qp *qp, uint32_t domain_handle,
			      uint32_t *slot)
{
	struct ibv_qp *ibv = &qp->verbs.qp;
	struct ib_uverbs_create_qp request = {
		.user_handle = (uintptr_t)ibv,
		.pd_handle = domain_handle,
		.send_cq_handle = ibv->send_cq ? ibv->send_cq->handle : 0,
		.recv_cq_handle = ibv->recv_cq ? ibv->recv_cq->handle : 0,
		.srq_handle = ibv->srq ? ibv->srq->handle : 0,
		.is_srq = !!ibv->srq,
		.qp_type = ibv->qp_type,
	};
	struct shfi_create_qp driver_request = {
		.endpoint =
			qp->transport.endpoint ? qp->transport.endpoint->id : 0
	};
	struct shfi_create_qp_resp driver_resp = {};
	struct ib_uverbs_create_qp_resp resp;
	int err = SHFI_EXECUTE(ibv->context->cmd_fd, CREATE_QP, request, resp,
			       .driver_in = SHFI_BUFFER(driver_request),
			       .driver_out = SHFI_BUFFER(driver_resp));

	ibv->handle = resp.qp_handle;
	ibv->qp_num = resp.qpn;
	*slot = driver_resp.slot;
	return err;
}

static int create_target(struct shfi_verbs_qp *qp,
			 struct ibv_qp_init_attr_ex *attr)
{
	struct shfi_xrcd *xrcd = qp->xrcd = to_shfi_xrcd(attr->xrcd);
	uint32_t slot;
	int err = create_in_back_end(qp, xrcd->handle, &slot);

	count_use(qp, 1);
	if (err)
		return err;
	qp->target = shfi_target_create(xrcd->memory, qp->verbs.qp.qp_num);
	if (!qp->target) {
		shfi_destroy_qp_in_back_end(&qp->verbs.qp);
		return ENOMEM;
	}
	return 0;
}

static int init_queues(struct shfi_verbs_qp *qp,
		       const struct ibv_qp_cap *wanted)
{
	struct shfi_qp *transport = &qp->transport;
	struct ibv_qp_cap *cap = &qp->cap;
	size_t data_size;
	int err;

	cap->max_send_wr = wanted->max_send_wr;
	cap->max_send_sge = MAX(wanted->max_send_sge, 1U);
	if (shfi_profile.features >> SHFI_HAS_INLINE & 1)
		cap->max_inline_data = MAX(wanted->max_inline_data,
					   MIN(shfi_profile.max_inline_data,
					       (uint32_t)MIN_INLINE));
	if (qp->has_own_receives) {
		cap->max_recv_wr = wanted->max_recv_wr;
		cap->max_recv_sge = MAX(wanted->max_recv_sge, 1U);
	}
	transport->sq.storage = (struct shfi_storage){
		.allocator = &to_shfi_pd(qp->verbs.qp.pd)->allocator,
		.kind = SHFI_STORAGE_QP
	};
	transport->rq.storage = transport->sq.storage;

	data_size = MAX(cap->max_send_sge * sizeof(struct ibv_sge),
			cap->max_inline_data);
	err = shfi_work_queue_init(&transport->sq, cap->max_send_wr,
				   sizeof(struct shfi_send_wqe) + data_size);
	if (err)
		return err;
	return shfi_work_queue_init(
		&transport->rq, cap->max_recv_wr,
		transport->srq ? transport->srq->stride :
				 shfi_recv_wqe_size(cap->max_recv_sge));
}

static void describe(struct shfi_verbs_qp *qp,
		     const struct ibv_qp_init_attr_ex *attr)
{
	bool initiator = attr->qp_type == IBV_QPT_XRC_SEND;
	struct shfi_qp *transport = &qp->transport;
	struct ibv_qp *ibv = &qp->verbs.qp;

	ibv->pd = attr->pd;
	ibv->send_cq = attr->send_cq;
	ibv->recv_cq = initiator ? attr->send_cq : attr->recv_cq;
	ibv->srq = initiator ? NULL : attr->srq;
	count_use(qp, 1);

	qp->forced_flags = attr->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	qp->has_own_receives = !initiator && !ibv->srq;
	qp->opcodes = shfi_opcodes_of(attr->qp_type);
	qp->transport.blocks_own_multicasts =
		(attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) &&
		attr->create_flags;

	transport->type = attr->qp_type;
	transport->service = initiator			 ? SHFI_XRC :
			     attr->qp_type == IBV_QPT_RC ? 0 :
							   SHFI_UNRELIABLE;
	transport->domain = shfi_domain_of(ibv->pd);
	transport->send_cq = &to_shfi_cq(ibv->send_cq)->queue;
	transport->recv_cq = &to_shfi_cq(ibv->recv_cq)->queue;
	transport->srq = ibv->srq ? &to_shfi_srq(ibv->srq)->queue : NULL;
	transport->owner = &owner;
	qp->events.deliver = deliver_event;
	shfi_fault_rng_init(qp->transport.rng);
}

static int create_with_queues(struct shfi_verbs_qp *qp,
			      struct ibv_qp_init_attr_ex *attr)
{
	struct shfi_qp *transport = &qp->transport;
	struct ibv_qp *ibv = &qp->verbs.qp;
	uint32_t slot;
	int err;

	describe(qp, attr);
	qp->transport.endpoint =
		shfi_session_endpoint(shfi_session_of(ibv->context));
	if (!qp->transport.endpoint)
		return errno;
	err = init_queues(qp, &attr->cap);
	if (!err)
		err = create_in_back_end(qp, ibv->pd->handle, &slot);
	if (err)
		return err;
	err = shfi_endpoint_add_qp(qp->transport.endpoint, ibv->qp_num);
	if (err) {
		shfi_destroy_qp_in_back_end(ibv);
		return err;
	}
	transport->qp_num = ibv->qp_num;
	transport->domain.qp_num = ibv->qp_num;
	transport->status = &qp->transport.endpoint->memory->qps[slot];
	*transport->status = (struct shfi_qp_status){};
	if (attr->qp_type == IBV_QPT_UD) {
		transport->send_cq->sources = SHFI_ANY_SOURCE;
		transport->recv_cq->sources = SHFI_ANY_SOURCE;
		shfi_find_slot(&transport->endpoint->qp_table, ibv->qp_num)
			->ud_qp = transport;
	}
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		shfi_init_batch_ops(qp);
	if (!qp->batch.locks &&
	    (attr->qp_type == IBV_QPT_RC || attr->qp_type == IBV_QPT_UC))
		transport->plain_sender = qp->creator;
	if (qp->has_own_receives)
		qp->plain_receiver = qp->creator;
	return 0;
}

struct ibv_qp *shfi_create_qp_ex(struct ibv_context *context,
				 struct ibv_qp_init_attr_ex *attr)
{
	int err = shfi_check_init_attr(context, attr) ?:
			  shfi_injected_error(context, SHFI_CALL_CREATE_QP);
	struct shfi_verbs_qp *qp;

	if (err)
		return shfi_fail(err);
	qp = alloc_qp(context, attr->qp_type, attr->qp_context);
	if (!qp)
		return NULL;
	err = attr->qp_type == IBV_QPT_XRC_RECV ? create_target(qp, attr) :
						  create_with_queues(qp, attr);
	if (err) {
		free_qp(qp);
		return shfi_fail(shfi_refuse(
			err,
			"create_qp: %s (max_qp is %d, and an XRC domain holds %d)",
			strerror(err), SHFI_MAX_QP, SHFI_MAX_TARGETS));
	}
	attr->cap = qp->cap;
	return &qp->verbs.qp;
}

struct ibv_qp *shfi_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex ex = { .comp_mask = IBV_QP_INIT_ATTR_PD,
					  .pd = pd };
	struct ibv_qp *qp;

	/* The one begins as the other, but for the padding at its end. */
	memcpy(&ex, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	qp = shfi_create_qp_ex(pd->context, &ex);
	attr->cap = ex.cap;
	return qp;
}

struct ibv_qp *shfi_open_qp(struct ibv_context *context,
			    struct ibv_qp_open_attr *attr)
{
	struct ib_uverbs_open_qp request = { .qpn = attr->qp_num,
					     .qp_type = IBV_QPT_XRC_RECV };
	struct ib_uverbs_create_qp_resp resp;
	struct shfi_xrcd *xrcd;
	struct shfi_verbs_qp *qp;
	int err;

	if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != OPEN_ATTRS ||
	    !attr->xrcd || attr->qp_type != IBV_QPT_XRC_RECV)
		return shfi_fail(shfi_refuse(
			EINVAL,
			"open_qp: it takes qp_num, xrcd, and a qp_type of IBV_QPT_XRC_RECV"));
	xrcd = to_shfi_xrcd(attr->xrcd);
	qp = alloc_qp(context, attr->qp_type,
		      attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ?
			      attr->qp_context :
			      NULL);
	if (!qp)
		return NULL;
	qp->xrcd = xrcd;
	count_use(qp, 1);
	request.user_handle = (uintptr_t)&qp->verbs.qp;
	request.pd_handle = xrcd->handle;
	qp->target = shfi_target_find(xrcd->memory, attr->qp_num);
	err = qp->target ?
		      SHFI_EXECUTE(context->cmd_fd, OPEN_QP, request, resp) :
		      EINVAL;
	if (err) {
		free_qp(qp);
		return shfi_fail(shfi_refuse(
			err, "open_qp %#x: %s", attr->qp_num,
			err == EINVAL ? "the XRC domain has no such QP" :
					strerror(err)));
	}
	qp->verbs.qp.handle = resp.qp_handle;
	qp->verbs.qp.qp_num = attr->qp_num;
	qp->verbs.qp.state = READ_ONCE(qp->target->status.state);
	return &qp->verbs.qp;
}

/* An XRC target ends when its last handle is closed, which only the back end can tell. */
static int close_target(struct shfi_verbs_qp *qp)
{
	struct shfi_progress *progress =
		shfi_session_of(qp->verbs.qp.context)->progress;
	int err = shfi_destroy_qp_in_back_end(&qp->verbs.qp);

	if (err)
		return err;
	/* Waits for a responder in any process that found the target still there. */
	shfi_target_lock(qp->target);
	shfi_target_unlock(qp->target);
	if (progress)
		shfi_endpoint_sweep(&progress->endpoint, NULL);
	return 0;
}

static int destroy_with_queues(struct shfi_verbs_qp *qp)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_qp *ibv = &qp->verbs.qp;
	int err;

	if (ibv->qp_type == IBV_QPT_UD) {
		shfi_find_slot(&qp->transport.endpoint->qp_table, ibv->qp_num)
			->ud_qp = NULL;
		shfi_endpoint_quiesce(qp->transport.endpoint);
	}
	err = shfi_modify_qp(ibv, &reset, IBV_QP_STATE);
	shfi_await_events(&qp->events);
	return err ?: shfi_destroy_qp_in_back_end(ibv);
}

int shfi_destroy_qp(struct ibv_qp *ibv)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	int err = 0;

	if (!LIST_EMPTY(&qp->memberships))
		return shfi_refuse(
			EBUSY,
			"destroy_qp %#x: it is attached to a multicast group",
			ibv->qp_num);
	if (qp->creator == shfi_pid) {
		err = qp->target ? close_target(qp) : destroy_with_queues(qp);
	} else if (!qp->target) {
		shfi_cq_purge(qp->transport.send_cq, ibv->qp_num);
		shfi_cq_purge(qp->transport.recv_cq, ibv->qp_num);
	}
	if (err)
		return shfi_refuse(err, "destroy_qp: %s", strerror(err));
	free_qp(qp);
	return 0;
}
