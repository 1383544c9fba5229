// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Regions and windows: a key each, and the pinning. */
#include <rdma/ib_umem.h>

#include "window.h"

struct shfi_mw {
	struct ib_mw ib;
};

/* RLIMIT_MEMLOCK counts each process apart, and a user can have many. */
int shfi_charge_pages(u32 uid, enum shfi_quota quota, size_t pages)
{
	u64 share = totalram_pages() / (quota == SHFI_QUOTA_PAGES ? 2 : 4);
	u64 limit = max_t(u64, rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT, share);
	int err = -EDQUOT;

	mutex_lock(&shfi_fabric_mutex);
	if (shfi_quota_held(uid, quota) + pages <= limit ||
	    capable(CAP_IPC_LOCK))
		err = shfi_quota_take(uid, quota, pages);
	mutex_unlock(&shfi_fabric_mutex);
	return err;
}

/* The core checks the range, and charges it to RLIMIT_MEMLOCK, as for adapters. */
static struct ib_umem *pin(struct shfi_ucontext *context, u64 start, u64 length,
			   int access)
{
	struct ib_umem *umem;
	int err;

	if (access & IB_ACCESS_ON_DEMAND)
		return NULL;
	umem = ib_umem_get_va(context->ib.device, start, length, access);
	if (IS_ERR(umem))
		return umem;
	err = shfi_charge_pages(context->fabric.uid, SHFI_QUOTA_PAGES,
				ib_umem_num_pages(umem));
	if (!err)
		return umem;
	ib_umem_release(umem);
	return ERR_PTR(err);
}

static void unpin(struct shfi_mr *mr)
{
	if (!mr->umem)
		return;
	LOCKED(shfi_quota_return(mr->context->fabric.uid, SHFI_QUOTA_PAGES,
				 ib_umem_num_pages(mr->umem)));
	ib_umem_release(mr->umem);
}

static struct ib_mr *shfi_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				      u64 iova, int access, SHFI_REG_MR_TAIL)
{
	struct shfi_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = to_shfi_ucontext(pd->uobject->context);
	INIT_LIST_HEAD(&mr->windows);
	mr->umem = pin(mr->context, start, length, access);
	if (IS_ERR(mr->umem)) {
		err = (int)PTR_ERR(mr->umem);
		goto err_free;
	}
	LOCKED(err = shfi_fabric_alloc_key(shfi_context_of(pd),
					   SHFI_RESOURCE_MR, &mr->ib.lkey));
	if (err)
		goto err_unpin;
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;

err_unpin:
	unpin(mr);
err_free:
	kfree(mr);
	return ERR_PTR(err);
}

/* The provider always gives the whole of the new region. The key stays. */
static struct ib_mr *shfi_rereg_user_mr(struct ib_mr *ib, int flags, u64 start,
					u64 length, u64 iova, int access,
					struct ib_pd *pd,
					struct ib_udata *udata)
{
	struct shfi_mr *mr = container_of(ib, struct shfi_mr, ib);
	struct ib_umem *umem;

	if (!(flags & IB_MR_REREG_TRANS) || !(flags & IB_MR_REREG_ACCESS))
		return ERR_PTR(-EINVAL);
	umem = pin(mr->context, start, length, access);
	if (IS_ERR(umem))
		return ERR_CAST(umem);
	shfi_close_windows(mr);
	unpin(mr);
	mr->umem = umem;
	return NULL;
}

static int shfi_dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct shfi_mr *mr = container_of(ib, struct shfi_mr, ib);

	LOCKED(shfi_fabric_free_key(shfi_context_of(ib->pd), SHFI_RESOURCE_MR,
				    ib->lkey));
	shfi_close_windows(mr);
	unpin(mr);
	kfree(mr);
	return 0;
}

static int shfi_alloc_mw(struct ib_mw *mw, struct ib_udata *udata)
{
	int err;

	LOCKED(err = shfi_fabric_alloc_key(shfi_context_of(mw->pd),
					   SHFI_RESOURCE_MW, &mw->rkey));
	return err;
}

static int shfi_dealloc_mw(struct ib_mw *mw)
{
	LOCKED(shfi_fabric_free_key(shfi_context_of(mw->pd), SHFI_RESOURCE_MW,
				    mw->rkey));
	return 0;
}

const struct ib_device_ops shfi_memory_ops = {
	.alloc_mw = shfi_alloc_mw,
	.dealloc_mw = shfi_dealloc_mw,
	.dereg_mr = shfi_dereg_mr,
	.reg_user_mr = shfi_reg_user_mr,
	.rereg_user_mr = shfi_rereg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_mw, shfi_mw, ib),
};
