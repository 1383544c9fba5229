// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The standard uverbs commands. */
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/mman.h>
#include <unistd.h>

#include "objects.h"
#include <common/system.h>

/* The part of pinning that needs no privilege: the range is checked, and its pages are brought in. */
static int touch_range(uint64_t address, uint64_t length, uint32_t access)
{
	return (access & IBV_ACCESS_ON_DEMAND) ||
			       shfi_populate((void *)(uintptr_t)address, length,
					     access & IBV_ACCESS_LOCAL_WRITE) ?
		       0 :
		       -EFAULT;
}

int shfi_touch_region(const struct shfi_request *request)
{
	const struct ib_uverbs_rereg_mr *again = &request->in.rereg_mr;
	const struct ib_uverbs_reg_mr *first = &request->in.reg_mr;

	if (request->object != UVERBS_OBJECT_DEVICE)
		return 0;
	if (request->selector == IB_USER_VERBS_CMD_REG_MR)
		return touch_range(first->start, first->length,
				   first->access_flags);
	if (request->selector == IB_USER_VERBS_CMD_REREG_MR &&
	    (again->flags & IBV_REREG_MR_CHANGE_TRANSLATION))
		return touch_range(again->start, again->length,
				   again->access_flags);
	return 0;
}

static int query_device(struct shfi_exchange *exchange)
{
	exchange->reply.out.query_device = exchange->node->context->attributes;
	return 0;
}

static int query_port(struct shfi_exchange *exchange)
{
	struct shfi_service_call call;
	int err;

	shfi_begin_call(&call, SHFI_DO_QUERY_PORT);
	call.request.context = exchange->node->context->number;
	call.request.port = exchange->request.in.query_port.port_num;
	err = shfi_ask(&call);
	if (!err)
		exchange->reply.out.query_port = call.answer.port;
	return err;
}

static int create_domain(struct shfi_exchange *exchange)
{
	bool is_pd = exchange->request.selector == IB_USER_VERBS_CMD_ALLOC_PD;
	struct shfi_object *domain,
		model = { .kind = is_pd ? SHFI_KIND_PD : SHFI_KIND_XRCD };
	int err = shfi_create(exchange, &model, &domain);

	if (!err)
		exchange->reply.out.number = domain->handle;
	return err;
}

static int reg_mr(struct shfi_exchange *exchange)
{
	struct shfi_object *mr,
		model = { .kind = SHFI_KIND_MR,
			  .size = exchange->request.in.reg_mr.length };
	int err;

	shfi_add_parent(exchange, &model, SHFI_KIND_PD,
			exchange->request.in.reg_mr.pd_handle);
	err = shfi_create(exchange, &model, &mr);
	if (!err)
		exchange->reply.out.reg_mr =
			(struct ib_uverbs_reg_mr_resp){ .mr_handle = mr->handle,
							.lkey = mr->key,
							.rkey = mr->key };
	return err;
}

static int rereg_mr(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_rereg_mr *request =
		&exchange->request.in.rereg_mr;
	struct shfi_object *mr =
		shfi_find(exchange, SHFI_KIND_MR, request->mr_handle);
	struct shfi_object *pd =
		shfi_find(exchange, SHFI_KIND_PD, request->pd_handle);

	if (!mr || !pd)
		return mr ? -EINVAL : -ENOENT;
	mr->parents[0]->children--;
	shfi_enter_in_ledger(mr->parents[0]);
	mr->parents[0] = pd;
	pd->children++;
	shfi_enter_in_ledger(pd);
	if (request->flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		mr->size = request->length;
	shfi_enter_in_ledger(mr);
	exchange->reply.out.rereg_mr.lkey = mr->key;
	exchange->reply.out.rereg_mr.rkey = mr->key;
	return 0;
}

static int alloc_mw(struct shfi_exchange *exchange)
{
	struct shfi_object *mw, model = { .kind = SHFI_KIND_MW };
	int err;

	shfi_add_parent(exchange, &model, SHFI_KIND_PD,
			exchange->request.in.answered.handle);
	err = shfi_create(exchange, &model, &mw);
	if (!err)
		exchange->reply.out.alloc_mw = (struct ib_uverbs_alloc_mw_resp){
			.mw_handle = mw->handle, .rkey = mw->key
		};
	return err;
}

static int create_comp_channel(struct shfi_exchange *exchange)
{
	int fd = shfi_open_queue();

	if (fd < 0)
		return fd;
	exchange->reply.out.number = fd;
	return 0;
}

static int create_cq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_cq *request =
		&exchange->request.in.create_cq;
	struct shfi_object *cq, model = {
		.kind = SHFI_KIND_CQ,
		.size = request->cqe,
		.async.user_handle = request->user_handle,
		.completions.user_handle = request->user_handle,
	};
	int err;

	if (request->comp_channel >= 0) {
		errno = EBADF;
		model.completions.channel = shfi_find_channel(
			request->comp_channel,
			sizeof(struct ib_uverbs_comp_event_desc));
		if (!model.completions.channel)
			return errno == ENOMEM ? -ENOMEM : -EBADF;
	}
	err = shfi_create(exchange, &model, &cq);
	if (!err) {
		exchange->reply.out.create_cq.cq_handle = cq->handle;
		exchange->reply.out.create_cq.cqe = request->cqe;
		exchange->reply.driver_out.create_cq.takes_own_events = true;
	} else if (model.completions.channel) {
		shfi_channel_put(model.completions.channel);
	}
	return err;
}

static int resize_cq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_resize_cq *request =
		&exchange->request.in.resize_cq;
	struct shfi_object *cq =
		shfi_find(exchange, SHFI_KIND_CQ, request->cq_handle);

	if (!cq)
		return -EINVAL;
	cq->size = exchange->reply.out.number = request->cqe;
	shfi_enter_in_ledger(cq);
	return 0;
}

static int create_srq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_xsrq *request =
		&exchange->request.in.create_xsrq;
	struct shfi_object *srq,
		model = { .kind = SHFI_KIND_SRQ,
			  .type = request->srq_type == IBV_SRQT_XRC,
			  .async.user_handle = request->user_handle };
	int err;

	shfi_add_parent(exchange, &model, SHFI_KIND_PD, request->pd_handle);
	if (request->srq_type == IBV_SRQT_XRC) {
		shfi_add_parent(exchange, &model, SHFI_KIND_XRCD,
				request->xrcd_handle);
		shfi_add_parent(exchange, &model, SHFI_KIND_CQ,
				request->cq_handle);
	}
	err = shfi_create(exchange, &model, &srq);
	if (!err) {
		exchange->reply.out.create_srq.srq_handle = srq->handle;
		exchange->reply.out.create_srq.srqn = srq->qp.qpn;
	}
	return err;
}

/* CREATE_QP or OPEN_QP, whose requests begin alike. */
static int create_qp(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_qp *request =
		&exchange->request.in.create_qp;
	struct shfi_object *qp,
		model = { .kind = SHFI_KIND_QP,
			  .type = request->qp_type,
			  .async.user_handle = request->user_handle };
	int err;

	if (exchange->request.selector == IB_USER_VERBS_CMD_OPEN_QP ||
	    request->qp_type == IBV_QPT_XRC_RECV) {
		model.kind = SHFI_KIND_TARGET;
		model.type = IBV_QPT_XRC_RECV;
		shfi_add_parent(exchange, &model, SHFI_KIND_XRCD,
				request->pd_handle);
	} else {
		shfi_add_parent(exchange, &model, SHFI_KIND_PD,
				request->pd_handle);
		shfi_add_parent(exchange, &model, SHFI_KIND_CQ,
				request->send_cq_handle);
		shfi_add_parent(exchange, &model, SHFI_KIND_CQ,
				request->recv_cq_handle);
		if (request->is_srq)
			shfi_add_parent(exchange, &model, SHFI_KIND_SRQ,
					request->srq_handle);
	}
	err = shfi_create(exchange, &model, &qp);
	if (err)
		return err;
	exchange->reply.out.create_qp.qp_handle = qp->handle;
	exchange->reply.out.create_qp.qpn =
		model.kind == SHFI_KIND_QP ? qp->qp.qpn : qp->target.qpn;
	if (model.kind == SHFI_KIND_QP)
		exchange->reply.driver_out.create_qp.slot = qp->qp.slot;
	return 0;
}

static int destroy_qp(struct shfi_exchange *exchange)
{
	uint32_t handle = exchange->request.in.answered.handle;

	return shfi_destroy(exchange,
			    shfi_find(exchange, SHFI_KIND_QP, handle) ?:
				    shfi_find(exchange, SHFI_KIND_TARGET,
					      handle));
}

static int change_membership(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_attach_mcast *request =
		&exchange->request.in.mcast;
	struct shfi_object *qp =
		shfi_find(exchange, SHFI_KIND_QP, request->qp_handle);
	struct shfi_group group = { .lid = request->mlid };

	if (!qp)
		return -EINVAL;
	memcpy(group.gid, request->gid, sizeof(group.gid));
	if (exchange->request.selector == IB_USER_VERBS_CMD_ATTACH_MCAST)
		return shfi_attach_qp(qp, &group);
	return shfi_detach_qp(qp, &group);
}

static int destroy(struct shfi_exchange *exchange)
{
	const struct shfi_request *request = &exchange->request;
	uint32_t handle = request->in.handle;
	enum shfi_kind kind = SHFI_KIND_PD;

	switch (request->selector) {
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return shfi_destroy(exchange,
				    shfi_find(exchange, SHFI_KIND_CQ,
					      request->in.answered.handle));
	case IB_USER_VERBS_CMD_DESTROY_SRQ:
		return shfi_destroy(exchange,
				    shfi_find(exchange, SHFI_KIND_SRQ,
					      request->in.answered.handle));
	case IB_USER_VERBS_CMD_DEREG_MR:
		kind = SHFI_KIND_MR;
		break;
	case IB_USER_VERBS_CMD_DEALLOC_MW:
		kind = SHFI_KIND_MW;
		break;
	case IB_USER_VERBS_CMD_CLOSE_XRCD:
		kind = SHFI_KIND_XRCD;
	}
	return shfi_destroy(exchange, shfi_find(exchange, kind, handle));
}

static int (*const handlers[])(struct shfi_exchange *exchange) = {
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = query_device,
	[IB_USER_VERBS_CMD_QUERY_PORT] = query_port,
	[IB_USER_VERBS_CMD_ALLOC_PD] = create_domain,
	[IB_USER_VERBS_CMD_DEALLOC_PD] = destroy,
	[IB_USER_VERBS_CMD_OPEN_XRCD] = create_domain,
	[IB_USER_VERBS_CMD_CLOSE_XRCD] = destroy,
	[IB_USER_VERBS_CMD_REG_MR] = reg_mr,
	[IB_USER_VERBS_CMD_REREG_MR] = rereg_mr,
	[IB_USER_VERBS_CMD_DEREG_MR] = destroy,
	[IB_USER_VERBS_CMD_ALLOC_MW] = alloc_mw,
	[IB_USER_VERBS_CMD_DEALLOC_MW] = destroy,
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = create_comp_channel,
	[IB_USER_VERBS_CMD_CREATE_CQ] = create_cq,
	[IB_USER_VERBS_CMD_RESIZE_CQ] = resize_cq,
	[IB_USER_VERBS_CMD_DESTROY_CQ] = destroy,
	[IB_USER_VERBS_CMD_CREATE_XSRQ] = create_srq,
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = destroy,
	[IB_USER_VERBS_CMD_CREATE_QP] = create_qp,
	[IB_USER_VERBS_CMD_OPEN_QP] = create_qp,
	[IB_USER_VERBS_CMD_DESTROY_QP] = destroy_qp,
	[IB_USER_VERBS_CMD_ATTACH_MCAST] = change_membership,
	[IB_USER_VERBS_CMD_DETACH_MCAST] = change_membership,
};

int shfi_do_request(struct shfi_exchange *exchange)
{
	const struct shfi_request *request = &exchange->request;
	bool is_standard = request->object == UVERBS_OBJECT_DEVICE;
	uint32_t command = request->selector;

	if (is_standard && request->method == UVERBS_METHOD_GET_CONTEXT)
		return exchange->node->context ? -EINVAL :
						 shfi_open_context(exchange);
	if (!exchange->node->context)
		return -EINVAL;
	if (!is_standard)
		return shfi_do_method(exchange);
	if (command >= sizeof(handlers) / sizeof(*handlers) ||
	    !handlers[command])
		return -EOPNOTSUPP;
	return handlers[command](exchange);
}
