// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The objects of the standard uverbs commands. Their queues are the provider's. */
#include <rdma/ib_umem.h>

#include "softhfi.h"

struct shfi_pd {
	struct ib_pd ib;
	struct shfi_fabric_context *context;
};

struct shfi_cq {
	struct ib_cq ib;
	struct shfi_fabric_context *context;
};

struct shfi_mr {
	struct ib_mr ib;
	struct ib_umem *umem;
};

struct shfi_qp {
	struct ib_qp ib;
	struct shfi_fabric_qp fabric;
};

#define LOCKED(call)                              \
	do {                                      \
		mutex_lock(&shfi_fabric_mutex);   \
		call;                             \
		mutex_unlock(&shfi_fabric_mutex); \
	} while (0)

static struct shfi_fabric_context *context_of(struct ib_uobject *uobject)
{
	return &to_shfi_ucontext(uobject->context)->fabric;
}

static struct shfi_fabric_context *context_of_pd(struct ib_pd *ib)
{
	return container_of(ib, struct shfi_pd, ib)->context;
}

static int read_request(struct ib_udata *udata, void *request, size_t size)
{
	if (udata->inlen != size)
		return -EINVAL;
	return ib_copy_from_udata(request, udata, size);
}

static int shfi_alloc_ucontext(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct shfi_ucontext *context = to_shfi_ucontext(ib);
	struct shfi_get_context request;
	int err = read_request(udata, &request, sizeof(request));

	if (err)
		return err;
	xa_init_flags(&context->offers, XA_FLAGS_ALLOC1);
	LOCKED(err = shfi_fabric_open_context(&shfi_fabric, &context->fabric,
					      &request));
	return err;
}

static void shfi_dealloc_ucontext(struct ib_ucontext *ib)
{
	struct shfi_ucontext *context = to_shfi_ucontext(ib);

	LOCKED(shfi_fabric_close_context(&context->fabric));
	shfi_withdraw_offers(context);
}

/* Mappings are of plain shared memory, which needs nothing from the module. */
static void shfi_disassociate_ucontext(struct ib_ucontext *ib)
{
}

static int shfi_alloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	struct shfi_pd *pd = container_of(ib, struct shfi_pd, ib);
	int err;

	if (!udata)
		return -EOPNOTSUPP;
	pd->context = context_of(ib->uobject);
	LOCKED(err = shfi_fabric_charge(pd->context, SHFI_RESOURCE_PD));
	return err;
}

static int shfi_dealloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	LOCKED(shfi_fabric_uncharge(context_of_pd(ib), SHFI_RESOURCE_PD));
	return 0;
}

static int shfi_create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
			  shfi_create_cq_args *args)
{
	struct shfi_cq *cq = container_of(ib, struct shfi_cq, ib);
	int err;

	if (!ib->uobject || attr->flags)
		return -EOPNOTSUPP;
	if (!attr->cqe || attr->cqe > SHFI_MAX_CQE)
		return -EINVAL;
	ib->cqe = (int)attr->cqe;
	/* A CQ's user object is private to the core, but begins like any. */
	cq->context = context_of((struct ib_uobject *)ib->uobject);
	LOCKED(err = shfi_fabric_charge(cq->context, SHFI_RESOURCE_CQ));
	return err;
}

static int shfi_destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct shfi_cq *cq = container_of(ib, struct shfi_cq, ib);

	LOCKED(shfi_fabric_uncharge(cq->context, SHFI_RESOURCE_CQ));
	return 0;
}

/* Pinning checks the range, and charges it to RLIMIT_MEMLOCK, as adapters do. */
static struct ib_mr *shfi_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				      u64 iova, int access,
				      struct ib_udata *udata)
{
	struct shfi_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->umem = ib_umem_get(pd->device, start, length, access);
	if (IS_ERR(mr->umem)) {
		err = (int)PTR_ERR(mr->umem);
		goto err_free;
	}
	LOCKED(err = shfi_fabric_alloc_key(context_of_pd(pd), &mr->ib.lkey));
	if (err)
		goto err_unpin;
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;

err_unpin:
	ib_umem_release(mr->umem);
err_free:
	kfree(mr);
	return ERR_PTR(err);
}

static int shfi_dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct shfi_mr *mr = container_of(ib, struct shfi_mr, ib);

	LOCKED(shfi_fabric_free_key(context_of_pd(ib->pd), ib->lkey));
	ib_umem_release(mr->umem);
	kfree(mr);
	return 0;
}

static int shfi_destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	LOCKED(shfi_fabric_remove_qp(
		&container_of(ib, struct shfi_qp, ib)->fabric));
	return 0;
}

static int shfi_create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr,
			  struct ib_udata *udata)
{
	struct shfi_qp *qp = container_of(ib, struct shfi_qp, ib);
	struct shfi_create_qp_resp resp = {};
	struct shfi_create_qp request;
	int err;

	if (!udata || !ib->pd || attr->create_flags)
		return -EOPNOTSUPP;
	if (udata->outlen < sizeof(resp))
		return -EINVAL;
	err = read_request(udata, &request, sizeof(request));
	if (err)
		return err;
	LOCKED(err = shfi_fabric_add_qp(context_of_pd(ib->pd), &request,
					attr->qp_type, &qp->fabric));
	if (err)
		return err;
	ib->qp_num = qp->fabric.qpn;
	ib->port = SHFI_PORT;

	resp.slot = qp->fabric.slot;
	err = ib_copy_to_udata(udata, &resp, sizeof(resp));
	if (err)
		shfi_destroy_qp(ib, udata);
	return err;
}

/* For "rdma resource": the provider owns the state, and publishes it. */
static int shfi_query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
			 struct ib_qp_init_attr *init_attr)
{
	struct shfi_qp_status status;

	LOCKED(shfi_fabric_qp_status(
		&container_of(ib, struct shfi_qp, ib)->fabric, &status));
	memset(attr, 0, sizeof(*attr));
	memset(init_attr, 0, sizeof(*init_attr));
	attr->qp_state = min_t(u32, status.state, IB_QPS_ERR);
	attr->dest_qp_num = status.dest_qpn;
	attr->sq_psn = status.sq_psn;
	attr->rq_psn = status.rq_psn;
	attr->port_num = SHFI_PORT;
	return 0;
}

const struct ib_device_ops shfi_object_ops = {
	.alloc_pd = shfi_alloc_pd,
	.alloc_ucontext = shfi_alloc_ucontext,
	.create_cq = shfi_create_cq,
	.create_qp = shfi_create_qp,
	.dealloc_pd = shfi_dealloc_pd,
	.dealloc_ucontext = shfi_dealloc_ucontext,
	.dereg_mr = shfi_dereg_mr,
	.destroy_cq = shfi_destroy_cq,
	.destroy_qp = shfi_destroy_qp,
	.disassociate_ucontext = shfi_disassociate_ucontext,
	.mmap = shfi_mmap,
	.query_qp = shfi_query_qp,
	.reg_user_mr = shfi_reg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_cq, shfi_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_pd, shfi_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, shfi_qp, ib),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, shfi_ucontext, ib),
};
