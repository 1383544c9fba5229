// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "queues.h"

static struct shfi_fabric_qp *to_fabric_qp(struct ib_qp *ib)
{
	return &to_shfi_qp(ib)->fabric;
}

static int shfi_resize_cq(struct ib_cq *ib, shfi_cq_size_t cqe,
			  struct ib_udata *udata)
{
	if (!ib->uobject)
		return -EOPNOTSUPP;
	if (cqe < 1 || cqe > SHFI_MAX_CQE)
		return -EINVAL;
	ib->cqe = (int)cqe;
	return 0;
}

static int shfi_create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
			  SHFI_CREATE_CQ_TAIL)
{
	struct shfi_cq *cq = to_shfi_cq(ib);
	/* struct ib_ucq_object is private to the core, but begins with a struct ib_uobject. */
	struct ib_uobject *uobject = (struct ib_uobject *)ib->uobject;
	int err;

	if (attr->flags)
		return -EOPNOTSUPP;
	if (!uobject)
		return shfi_create_kernel_cq(ib, attr->cqe);
	err = shfi_resize_cq(ib, (shfi_cq_size_t)attr->cqe, NULL);
	if (err)
		return err;
	shfi_check_event_counts(ib->uobject);
	cq->context = &to_shfi_ucontext(uobject->context)->fabric;
	LOCKED(err = shfi_fabric_charge(cq->context, SHFI_RESOURCE_CQ));
	return err;
}

static int shfi_destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct shfi_cq *cq = to_shfi_cq(ib);

	shfi_forget_events(&cq->events);
	shfi_forget_events(&cq->completions);
	if (cq->context)
		LOCKED(shfi_fabric_uncharge(cq->context, SHFI_RESOURCE_CQ));
	else
		shfi_destroy_kernel_cq(ib);
	return 0;
}

static int take_number(struct ib_pd *pd, u32 type, struct ib_udata *udata,
		       struct shfi_fabric_qp *qp)
{
	struct shfi_create_qp request;
	int err = shfi_read_request(udata, &request, sizeof(request));

	if (!err)
		LOCKED(err = shfi_fabric_add_qp(shfi_context_of(pd), &request,
						type, qp));
	return err;
}

static int shfi_create_srq(struct ib_srq *ib, struct ib_srq_init_attr *attr,
			   struct ib_udata *udata)
{
	struct shfi_srq *srq = to_shfi_srq(ib);
	int err = -EOPNOTSUPP;

	if (!udata)
		return shfi_create_kernel_srq(ib, attr);
	if (attr->srq_type == IB_SRQT_BASIC) {
		LOCKED(err = shfi_fabric_charge(shfi_context_of(ib->pd),
						SHFI_RESOURCE_SRQ));
	} else if (attr->srq_type == IB_SRQT_XRC) {
		err = take_number(ib->pd, SHFI_QPT_SRQ, udata, &srq->number);
		ib->ext.xrc.srq_num = srq->number.qpn;
	}
	return err;
}

static int shfi_destroy_srq(struct ib_srq *ib, struct ib_udata *udata)
{
	shfi_forget_events(&to_shfi_srq(ib)->events);
	if (to_shfi_srq(ib)->kernel)
		shfi_destroy_kernel_srq(ib);
	else if (ib->srq_type == IB_SRQT_XRC)
		LOCKED(shfi_fabric_remove_qp(&to_shfi_srq(ib)->number));
	else
		LOCKED(shfi_fabric_uncharge(shfi_context_of(ib->pd),
					    SHFI_RESOURCE_SRQ));
	return 0;
}

static int shfi_destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	shfi_forget_events(&to_shfi_qp(ib)->events);
	if (shfi_is_mad_qp(ib->qp_type))
		shfi_destroy_mad_qp(ib);
	else if (to_shfi_qp(ib)->kernel)
		shfi_destroy_kernel_qp(ib);
	else if (ib->qp_type == IB_QPT_XRC_TGT)
		LOCKED(shfi_fabric_remove_target(to_fabric_qp(ib)));
	else
		LOCKED(shfi_fabric_remove_qp(to_fabric_qp(ib)));
	return 0;
}

static int create_target(struct ib_qp *ib, struct ib_xrcd *xrcd)
{
	struct shfi_fabric_qp *qp = to_fabric_qp(ib);
	int err;

	LOCKED(err = shfi_fabric_add_target(to_fabric_xrcd(xrcd),
					    shfi_current_uid(), qp));
	ib->qp_num = qp->qpn;
	return err;
}

static int shfi_create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr,
			  struct ib_udata *udata)
{
	struct shfi_fabric_qp *qp = to_fabric_qp(ib);
	struct shfi_create_qp_resp resp = {};
	int err;

	if (!udata && shfi_is_mad_qp(attr->qp_type))
		return shfi_create_mad_qp(ib, attr);
	if (!udata && attr->qp_type != IB_QPT_XRC_TGT)
		return shfi_create_kernel_qp(ib, attr);
	if (attr->create_flags || attr->qp_type == IB_QPT_SMI)
		return -EOPNOTSUPP;
	ib->port = SHFI_PORT;
	if (attr->qp_type == IB_QPT_XRC_TGT)
		return create_target(ib, attr->xrcd);
	if (udata->outlen < sizeof(resp))
		return -EINVAL;
	err = take_number(ib->pd, attr->qp_type, udata, qp);
	if (err)
		return err;
	ib->qp_num = qp->qpn;

	resp.slot = qp->slot;
	err = ib_copy_to_udata(udata, &resp, sizeof(resp));
	if (err)
		shfi_destroy_qp(ib, udata);
	return err;
}

/* For "rdma resource": the provider owns the state, and publishes it. */
static int shfi_query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
			 struct ib_qp_init_attr *init_attr)
{
	struct shfi_qp_status status = { .state = IB_QPS_RTS };

	if (to_shfi_qp(ib)->kernel)
		return shfi_query_kernel_qp(ib, attr, init_attr);
	if (!shfi_is_mad_qp(ib->qp_type))
		LOCKED(shfi_fabric_qp_status(to_fabric_qp(ib), &status));
	memset(attr, 0, sizeof(*attr));
	memset(init_attr, 0, sizeof(*init_attr));
	attr->qp_state = min_t(u32, status.state, IB_QPS_ERR);
	attr->dest_qp_num = status.dest_qpn;
	attr->sq_psn = status.sq_psn;
	attr->rq_psn = status.rq_psn;
	attr->port_num = ib->port;
	return 0;
}

static int shfi_attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	int err;

	/* A kernel QP has no socket for what other hosts send to a group. */
	if (to_shfi_qp(ib)->kernel && to_fabric_device(ib->device)->ifindex)
		return -EOPNOTSUPP;
	LOCKED(err = shfi_fabric_attach(to_fabric_qp(ib), gid->raw, lid));
	return err;
}

static int shfi_detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid)
{
	int err;

	LOCKED(err = shfi_fabric_detach(to_fabric_qp(ib), gid->raw, lid));
	return err;
}

const struct ib_device_ops shfi_queue_ops = {
	.attach_mcast = shfi_attach_mcast,
	.create_cq = shfi_create_cq,
	.create_qp = shfi_create_qp,
	.create_srq = shfi_create_srq,
	.destroy_cq = shfi_destroy_cq,
	.destroy_qp = shfi_destroy_qp,
	.destroy_srq = shfi_destroy_srq,
	.detach_mcast = shfi_detach_mcast,
	.query_qp = shfi_query_qp,
	.resize_user_cq = shfi_resize_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, shfi_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, shfi_qp, ib),
	INIT_RDMA_OBJ_SIZE(ib_srq, shfi_srq, ib),
};
