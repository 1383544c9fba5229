// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The standard uverbs commands. */
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "objects.h"

static int query_device(struct shfi_exchange *exchange)
{
	exchange->reply.out.query_device = (struct ib_uverbs_query_device_resp){
		SHFI_DEVICE_ATTRIBUTES(&exchange->adapter->device),
		.node_guid = exchange->adapter->device.guid,
		.max_sge = SHFI_MAX_SGE,
		.phys_port_cnt = exchange->ports,
	};
	return 0;
}

static int query_port(struct shfi_exchange *exchange)
{
	struct shfi_fabric_device *device = &exchange->adapter->device;
	unsigned int number = exchange->request.in.query_port.port_num;
	struct ib_uverbs_query_port_resp *port =
		&exchange->reply.out.query_port;

	if (!number || number > exchange->ports)
		return -EINVAL;
	*port = (struct ib_uverbs_query_port_resp){
		SHFI_PORT_ATTRIBUTES(device, number),
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	shfi_port_violations(device, number, &port->bad_pkey_cntr,
			     &port->qkey_viol_cntr);
	if (device->ifindex) {
		port->link_layer = IBV_LINK_LAYER_ETHERNET;
		port->port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
		port->flags = IBV_QPF_GRH_REQUIRED;
	}
	return 0;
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
	struct shfi_object *mr, model = { .kind = SHFI_KIND_MR };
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
		return -EINVAL;
	mr->parents[0]->children--;
	mr->parents[0] = pd;
	pd->children++;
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
	int fd = shfi_open_comp_channel();

	if (fd < 0)
		return fd;
	shfi_attach_fd(exchange, fd, &exchange->reply.out.number);
	return 0;
}

static int create_cq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_cq *request =
		&exchange->request.in.create_cq;
	struct shfi_object *cq, model = {
		.kind = SHFI_KIND_CQ,
		.async.user_handle = request->user_handle,
		.completions.user_handle = request->user_handle,
	};
	int err;

	if (request->comp_channel >= 0) {
		if (exchange->received.fd_count == 2)
			model.completions.channel = shfi_find_comp_channel(
				(*exchange->context)->fabric.uid,
				exchange->received.fds[1]);
		if (!model.completions.channel)
			return -EBADF;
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

	exchange->reply.out.number = request->cqe;
	return shfi_find(exchange, SHFI_KIND_CQ, request->cq_handle) ? 0 :
								       -EINVAL;
}

static int create_srq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_xsrq *request =
		&exchange->request.in.create_xsrq;
	struct shfi_object *srq,
		model = { .kind = SHFI_KIND_SRQ,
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
			  .async.user_handle = request->user_handle };
	const struct shfi_fabric_qp *number;
	int err;

	if (exchange->request.selector == IB_USER_VERBS_CMD_OPEN_QP ||
	    request->qp_type == IBV_QPT_XRC_RECV) {
		model.kind = SHFI_KIND_TARGET;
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
	number = model.kind == SHFI_KIND_QP ? &qp->qp :
					      shfi_target_qp(qp->target);
	exchange->reply.out.create_qp.qp_handle = qp->handle;
	exchange->reply.out.create_qp.qpn = number->qpn;
	if (model.kind == SHFI_KIND_QP)
		exchange->reply.driver_out.create_qp.slot = number->slot;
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

	if (!qp)
		return -EINVAL;
	if (exchange->request.selector == IB_USER_VERBS_CMD_ATTACH_MCAST)
		return shfi_fabric_attach(&qp->qp, request->gid, request->mlid);
	return shfi_fabric_detach(&qp->qp, request->gid, request->mlid);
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

int shfi_do_command(struct shfi_exchange *exchange)
{
	uint32_t command = exchange->request.selector;

	if (exchange->request.method == UVERBS_METHOD_GET_CONTEXT)
		return *exchange->context ? -EINVAL :
					    shfi_open_context(exchange);
	if (!*exchange->context)
		return -EINVAL;
	if (command >= sizeof(handlers) / sizeof(*handlers) ||
	    !handlers[command])
		return -EOPNOTSUPP;
	return handlers[command](exchange);
}
