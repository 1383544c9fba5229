// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues, basic and XRC. */
#include "verbs.h"

#define XRC_ATTRS (IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ)

/* An XRC SRQ also passes on the events of the target QPs that it serves. */
static void deliver_event(struct shfi_event_source *source,
			  struct shfi_event event)
{
	struct shfi_srq *srq =
		container_of(source, struct shfi_srq, queue.events);

	if (event.target_qpn)
		shfi_raise_event(srq->cmd_fd, SHFI_METHOD_XRCD_EVENT,
				 srq->xrcd->handle, event);
	else
		shfi_raise_event(srq->cmd_fd, SHFI_METHOD_SRQ_EVENT,
				 srq->ibv.handle, event);
}

static int check_depth(const char *verb, uint32_t max_wr)
{
	if (!max_wr)
		return shfi_refuse(EINVAL, "%s: max_wr is zero", verb);
	return shfi_check_limit(verb, "max_wr", max_wr,
				shfi_profile.max_srq_wr);
}

static int check_init_attr(const struct ibv_srq_init_attr_ex *attr,
			   enum ibv_srq_type type)
{
	if (shfi_check_feature("create_srq", SHFI_HAS_SRQ))
		return EOPNOTSUPP;
	if (type > IBV_SRQT_XRC || attr->comp_mask >= IBV_SRQ_INIT_ATTR_TM)
		return shfi_refuse(
			EOPNOTSUPP,
			"create_srq: only basic and XRC SRQs are supported");
	if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd)
		return shfi_refuse(EINVAL, "create_srq: pd is missing");
	if (type == IBV_SRQT_XRC &&
	    ((attr->comp_mask & XRC_ATTRS) != XRC_ATTRS || !attr->xrcd ||
	     !attr->cq))
		return shfi_refuse(EINVAL,
				   "create_srq: an XRC SRQ needs xrcd and cq");
	if (check_depth("create_srq", attr->attr.max_wr))
		return EINVAL;
	return shfi_check_limit("create_srq", "max_sge", attr->attr.max_sge,
				shfi_profile.max_srq_sge);
}

static int create_in_back_end(struct shfi_srq *srq,
			      const struct ibv_srq_init_attr_ex *attr)
{
	struct ib_uverbs_create_xsrq request = {
		.user_handle = (uintptr_t)&srq->ibv,
		.srq_type = srq->xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd_handle = attr->pd->handle,
		.xrcd_handle = srq->xrcd ? srq->xrcd->handle : 0,
		.cq_handle = srq->cq ? srq->cq->ibv.handle : 0,
	};
	struct shfi_create_qp owner = { .endpoint = srq->xrcd ?
							    srq->endpoint->id :
							    0 };
	struct ib_uverbs_create_srq_resp resp;
	int err = SHFI_EXECUTE(srq->ibv.context->cmd_fd, CREATE_XSRQ, request,
			       resp, .driver_in = SHFI_BUFFER(owner));

	srq->ibv.handle = resp.srq_handle;
	srq->number = resp.srqn;
	return err;
}

static void publish(struct shfi_srq *srq, struct shfi_xrc_srq *xrc)
{
	shfi_find_slot(&srq->endpoint->qp_table, srq->number)->xrc_srq = xrc;
}

static int create_xrc(struct shfi_srq *srq,
		      const struct ibv_srq_init_attr_ex *attr)
{
	int err;

	srq->xrcd = to_shfi_xrcd(attr->xrcd);
	srq->xrcd->users++;
	srq->cq = to_shfi_cq(attr->cq);
	srq->cq->users++;
	srq->cq->queue.sources = SHFI_ANY_SOURCE;
	srq->xrc = (struct shfi_xrc_srq){ &srq->queue, &srq->cq->queue,
					  srq->xrcd->memory };
	srq->endpoint =
		shfi_session_endpoint(shfi_session_of(srq->ibv.context));
	err = srq->endpoint ? create_in_back_end(srq, attr) : errno;
	if (err || !srq->endpoint)
		return err;
	err = shfi_endpoint_add_qp(srq->endpoint, srq->number);
	if (err)
		shfi_destroy_srq_in_back_end(&srq->ibv);
	else
		publish(srq, &srq->xrc);
	return err;
}

static void free_srq(struct shfi_srq *srq)
{
	shfi_work_queue_destroy(&srq->queue.queue);
	to_shfi_pd(srq->ibv.pd)->users--;
	if (srq->xrcd) {
		srq->xrcd->users--;
		srq->cq->users--;
	}
	free(srq);
}

struct ibv_srq *shfi_create_srq_ex(struct ibv_context *context,
				   struct ibv_srq_init_attr_ex *attr)
{
	enum ibv_srq_type type = attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ?
					 attr->srq_type :
					 IBV_SRQT_BASIC;
	int err = check_init_attr(attr, type) ?:
			  shfi_injected_error(context, SHFI_CALL_CREATE_SRQ);
	struct shfi_srq *srq;

	if (err)
		return shfi_fail(err);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	srq->ibv = (struct ibv_srq){ .context = context,
				     .srq_context = attr->srq_context,
				     .pd = attr->pd };
	pthread_mutex_init(&srq->ibv.mutex, NULL);
	pthread_cond_init(&srq->ibv.cond, NULL);
	to_shfi_pd(attr->pd)->users++;
	srq->creator = shfi_pid;
	srq->cmd_fd = shfi_session_of(context)->cmd_fd;
	srq->max_sge = MAX(attr->attr.max_sge, 1U);
	srq->queue.stride = shfi_recv_wqe_size(srq->max_sge);
	srq->queue.domain = shfi_domain_of(attr->pd);
	srq->queue.events.deliver = deliver_event;
	srq->queue.queue.storage.allocator = &to_shfi_pd(attr->pd)->allocator;
	srq->queue.queue.storage.kind = SHFI_STORAGE_SRQ;

	err = shfi_work_queue_init(&srq->queue.queue, attr->attr.max_wr,
				   srq->queue.stride);
	if (!err)
		err = type == IBV_SRQT_XRC ? create_xrc(srq, attr) :
					     create_in_back_end(srq, attr);
	if (err) {
		free_srq(srq);
		return shfi_fail(shfi_refuse(err,
					     "create_srq: %s (max_srq is %d)",
					     strerror(err), SHFI_MAX_SRQ));
	}
	attr->attr.max_sge = srq->max_sge;
	return &srq->ibv;
}

struct ibv_srq *shfi_create_srq(struct ibv_pd *pd,
				struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex ex = { .srq_context = attr->srq_context,
					   .attr = attr->attr,
					   .comp_mask = IBV_SRQ_INIT_ATTR_PD,
					   .pd = pd };
	struct ibv_srq *srq = shfi_create_srq_ex(pd->context, &ex);

	attr->attr = ex.attr;
	return srq;
}

int shfi_query_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr)
{
	struct shfi_srq *srq = to_shfi_srq(ibv);
	int err = shfi_check_owner(srq->creator, "SRQ");

	if (err)
		return err;
	shfi_lock(&srq->queue.lock);
	*attr = (struct ibv_srq_attr){ .max_wr = srq->queue.queue.depth,
				       .max_sge = srq->max_sge,
				       .srq_limit = srq->queue.limit };
	shfi_unlock(&srq->queue.lock);
	return 0;
}

int shfi_modify_srq(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
	struct shfi_shared_queue *queue = &to_shfi_srq(ibv)->queue;
	struct ibv_srq_attr next;
	int err = shfi_query_srq(ibv, &next);

	if (err)
		return err;
	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return shfi_refuse(EINVAL,
				   "modify_srq: unknown bits in the mask %#x",
				   mask);
	if (mask & IBV_SRQ_MAX_WR)
		next.max_wr = attr->max_wr;
	if (mask & IBV_SRQ_LIMIT)
		next.srq_limit = attr->srq_limit;
	if (check_depth("modify_srq", next.max_wr) ||
	    shfi_check_limit("modify_srq", "srq_limit", next.srq_limit,
			     next.max_wr))
		return EINVAL;
	if (mask & IBV_SRQ_MAX_WR)
		err = shfi_srq_resize(queue, next.max_wr);
	if (!err && (mask & IBV_SRQ_LIMIT)) {
		shfi_lock(&queue->lock);
		queue->limit = next.srq_limit;
		shfi_unlock(&queue->lock);
	}
	return err;
}

int shfi_get_srq_num(struct ibv_srq *ibv, uint32_t *number)
{
	if (!to_shfi_srq(ibv)->xrcd)
		return shfi_refuse(EOPNOTSUPP,
				   "get_srq_num: only an XRC SRQ has a number");
	*number = to_shfi_srq(ibv)->number;
	return 0;
}

int shfi_destroy_srq(struct ibv_srq *ibv)
{
	struct shfi_srq *srq = to_shfi_srq(ibv);
	int err = shfi_check_unused("destroy_srq", srq->users);

	if (err)
		return err;
	if (srq->creator == shfi_pid) {
		if (srq->xrcd) {
			publish(srq, NULL);
			shfi_endpoint_sweep(srq->endpoint, &srq->xrc);
		}
		shfi_await_events(&srq->queue.events);
		err = shfi_destroy_srq_in_back_end(ibv);
		if (err)
			return shfi_refuse(err, "destroy_srq: %s",
					   strerror(err));
	}
	free_srq(srq);
	return 0;
}
