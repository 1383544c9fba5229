// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* User contexts, protection domains and XRC domains. */
#include "softhfi.h"

static int shfi_alloc_ucontext(struct ib_ucontext *ib, struct ib_udata *udata)
{
	struct shfi_ucontext *context = to_shfi_ucontext(ib);
	struct shfi_get_context request;
	int err = shfi_read_request(udata, &request, sizeof(request));

	if (err)
		return err;
	mutex_init(&context->tid_mutex);
	xa_init_flags(&context->offers, XA_FLAGS_ALLOC1);
	LOCKED(err = shfi_fabric_open_context(to_fabric_device(ib->device),
					      &context->fabric, &request,
					      shfi_current_uid()));
	return err;
}

static void shfi_dealloc_ucontext(struct ib_ucontext *ib)
{
	struct shfi_ucontext *context = to_shfi_ucontext(ib);

	LOCKED(shfi_fabric_close_context(&context->fabric));
	shfi_withdraw_offers(context);
}

/* Nothing to do: rings are plain shared memory, and TID mappings close with their regions. */
static void shfi_disassociate_ucontext(struct ib_ucontext *ib)
{
}

static int shfi_alloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	struct shfi_pd *pd = container_of(ib, struct shfi_pd, ib);
	int err;

	/* A kernel consumer's PD has no user context to charge. */
	if (!udata)
		return 0;
	pd->context = &to_shfi_ucontext(ib->uobject->context)->fabric;
	LOCKED(err = shfi_fabric_charge(pd->context, SHFI_RESOURCE_PD));
	return err;
}

static int shfi_dealloc_pd(struct ib_pd *ib, struct ib_udata *udata)
{
	if (shfi_context_of(ib))
		LOCKED(shfi_fabric_uncharge(shfi_context_of(ib),
					    SHFI_RESOURCE_PD));
	return 0;
}

/* The core itself shares an XRC domain among the processes that open it by the same file. */
static int shfi_alloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	int err;

	LOCKED(err = shfi_fabric_open_xrcd(to_fabric_device(ib->device)->fabric,
					   to_fabric_xrcd(ib),
					   shfi_current_uid()));
	return err;
}

static int shfi_dealloc_xrcd(struct ib_xrcd *ib, struct ib_udata *udata)
{
	LOCKED(shfi_fabric_close_xrcd(to_fabric_xrcd(ib)));
	return 0;
}

const struct ib_device_ops shfi_context_ops = {
	.alloc_pd = shfi_alloc_pd,
	.alloc_ucontext = shfi_alloc_ucontext,
	.alloc_xrcd = shfi_alloc_xrcd,
	.dealloc_pd = shfi_dealloc_pd,
	.dealloc_ucontext = shfi_dealloc_ucontext,
	.dealloc_xrcd = shfi_dealloc_xrcd,
	.disassociate_ucontext = shfi_disassociate_ucontext,
	.mmap = shfi_mmap,

	INIT_RDMA_OBJ_SIZE(ib_pd, shfi_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, shfi_ucontext, ib),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, shfi_xrcd, ib),
};
