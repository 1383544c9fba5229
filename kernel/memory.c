// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory regions and memory windows: allocating their keys, and pinning a region's pages. */
#include <rdma/ib_umem.h>

#include "tid.h"

struct shfi_mw {
	struct ib_mw ib;
};

/* A limit for each user, because RLIMIT_MEMLOCK is per process and a user can start many. */
static int charge_pages(u32 uid, size_t pages)
{
	u64 limit = max_t(u64, rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT,
			  totalram_pages() / 2);
	int err = -EDQUOT;

	shfi_lock_fabric();
	if (shfi_quota_held(uid, SHFI_QUOTA_PAGES) + pages <= limit ||
	    capable(CAP_IPC_LOCK))
		err = shfi_quota_take(uid, SHFI_QUOTA_PAGES, pages);
	shfi_unlock_fabric();
	return err;
}

static void unpin(struct shfi_ucontext *context, struct shfi_pinning *pinning)
{
	if (!pinning->umem)
		return;
	shfi_aperture_unmap(pinning);
	LOCKED(shfi_quota_return(context->fabric.uid, SHFI_QUOTA_PAGES,
				 ib_umem_num_pages(pinning->umem)));
	ib_umem_release(pinning->umem);
}

/* The core checks the range, and charges it to RLIMIT_MEMLOCK, as for adapters. */
static int pin(struct shfi_ucontext *context, struct shfi_pinning *pinning,
	       u64 start, u64 length, int access, struct ib_udata *udata)
{
	struct shfi_reg_mr request = {};
	int err = udata->inlen ?
			  shfi_read_request(udata, &request, sizeof(request)) :
			  0;

	*pinning = (struct shfi_pinning){ .access = access };
	if (err || (access & IB_ACCESS_ON_DEMAND))
		return err;
	pinning->umem =
		ib_umem_get_va(context->ib.device, start, length, access);
	if (IS_ERR(pinning->umem))
		return (int)PTR_ERR(pinning->umem);
	err = charge_pages(context->fabric.uid,
			   ib_umem_num_pages(pinning->umem));
	if (err) {
		ib_umem_release(pinning->umem);
		return err;
	}
	if (request.aperture)
		err = shfi_aperture_map(pinning, request.aperture);
	if (err)
		unpin(context, pinning);
	return err;
}

static struct ib_mr *shfi_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				      u64 iova, int access, SHFI_REG_MR_TAIL)
{
	struct shfi_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->context = to_shfi_ucontext(pd->uobject->context);
	INIT_LIST_HEAD(&mr->tid_mappings);
	err = pin(mr->context, &mr->pinning, start, length, access, udata);
	if (err)
		goto err_free;
	LOCKED(err = shfi_fabric_alloc_key(shfi_context_of(pd),
					   SHFI_RESOURCE_MR, &mr->ib.lkey));
	if (err)
		goto err_unpin;
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;

err_unpin:
	unpin(mr->context, &mr->pinning);
err_free:
	kfree(mr);
	return ERR_PTR(err);
}

static int change_access(struct shfi_mr *mr, int access)
{
	const struct ib_umem *umem = mr->pinning.umem;

	if (((access ^ mr->pinning.access) & IB_ACCESS_ON_DEMAND) ||
	    (umem && !umem->writable && (access & IB_ACCESS_LOCAL_WRITE)))
		return -EINVAL;
	shfi_tid_close_all(mr);
	mr->pinning.access = access;
	return 0;
}

/* The provider always passes the access flags, changed or not. The region keeps its key. */
static struct ib_mr *shfi_rereg_user_mr(struct ib_mr *ib, int flags, u64 start,
					u64 length, u64 iova, int access,
					struct ib_pd *pd,
					struct ib_udata *udata)
{
	struct shfi_mr *mr = container_of(ib, struct shfi_mr, ib);
	struct shfi_pinning pinning;
	int err;

	if (!(flags & IB_MR_REREG_ACCESS))
		return ERR_PTR(-EINVAL);
	if (!(flags & IB_MR_REREG_TRANS))
		return ERR_PTR(change_access(mr, access));
	err = pin(mr->context, &pinning, start, length, access, udata);
	if (err)
		return ERR_PTR(err);
	shfi_tid_close_all(mr);
	unpin(mr->context, &mr->pinning);
	mr->pinning = pinning;
	return NULL;
}

static int shfi_dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct shfi_mr *mr = container_of(ib, struct shfi_mr, ib);

	if (!shfi_context_of(ib->pd)) {
		shfi_dereg_kernel_mr(ib);
		return 0;
	}
	LOCKED(shfi_fabric_free_key(shfi_context_of(ib->pd), SHFI_RESOURCE_MR,
				    ib->lkey));
	shfi_tid_close_all(mr);
	unpin(mr->context, &mr->pinning);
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
