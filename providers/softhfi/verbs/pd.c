// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Protection, parent, thread and XRC domains. */
#include <sys/mman.h>

#include "verbs.h"

struct ibv_pd *shfi_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct shfi_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->ibv.context = context;
	pd->ibv.handle = handle;
	pd->creator = shfi_pid;
	return &pd->ibv;
}

void shfi_unimport_pd(struct ibv_pd *ibv)
{
	struct shfi_pd *pd = to_shfi_pd(ibv);

	if (pd->base)
		pd->base->users--;
	if (pd->td)
		pd->td->users--;
	free(pd);
}

struct ibv_pd *shfi_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = shfi_import_pd(context, 0);
	struct ib_uverbs_alloc_pd request = {};
	struct ib_uverbs_alloc_pd_resp resp = {};
	int err;

	if (!pd)
		return NULL;
	err = shfi_injected_error(context, SHFI_CALL_ALLOC_PD) ?:
		      SHFI_EXECUTE(context->cmd_fd, ALLOC_PD, request, resp);
	if (err) {
		shfi_unimport_pd(pd);
		return shfi_fail(shfi_refuse(err, "alloc_pd: %s (max_pd is %d)",
					     strerror(err), SHFI_MAX_PD));
	}
	pd->handle = resp.pd_handle;
	return pd;
}

struct ibv_pd *
shfi_alloc_parent_domain(struct ibv_context *context,
			 struct ibv_parent_domain_init_attr *attr)
{
	bool allocates = attr->comp_mask &
			 IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
	struct shfi_pd *pd;
	struct ibv_pd *ibv;

	if (attr->comp_mask &
	    ~(IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
	      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
	      IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC))
		return shfi_fail(shfi_refuse(
			EINVAL, "alloc_parent_domain: unknown comp_mask %#x",
			attr->comp_mask));
	if (!attr->pd || (allocates && (!attr->alloc || !attr->free)))
		return shfi_fail(shfi_refuse(
			EINVAL,
			"alloc_parent_domain: pd, alloc or free is missing"));
	ibv = shfi_import_pd(context, attr->pd->handle);
	if (!ibv)
		return NULL;

	pd = to_shfi_pd(ibv);
	pd->base = to_shfi_pd(attr->pd);
	pd->base->users++;
	if (attr->td) {
		pd->td = to_shfi_td(attr->td);
		pd->td->users++;
	}
	if (allocates)
		pd->allocator = (struct shfi_allocator){ .pd = ibv,
							 .alloc = attr->alloc,
							 .free = attr->free };
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		pd->allocator.context = attr->pd_context;
	return ibv;
}

int shfi_dealloc_pd(struct ibv_pd *ibv)
{
	struct shfi_pd *pd = to_shfi_pd(ibv);
	int err = pd->users ? EBUSY : 0;

	if (!err && !pd->base && pd->creator == shfi_pid)
		err = shfi_destroy(ibv->context->cmd_fd,
				   IB_USER_VERBS_CMD_DEALLOC_PD, ibv->handle);
	if (err)
		return shfi_refuse(
			err, "dealloc_pd: %s; is all that was made on it gone?",
			strerror(err));
	shfi_unimport_pd(ibv);
	return 0;
}

struct ibv_td *shfi_alloc_td(struct ibv_context *context,
			     struct ibv_td_init_attr *attr)
{
	struct shfi_td *td;

	if (attr->comp_mask)
		return shfi_fail(shfi_refuse(EINVAL,
					     "alloc_td: unknown comp_mask %#x",
					     attr->comp_mask));
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int shfi_dealloc_td(struct ibv_td *ibv)
{
	struct shfi_td *td = to_shfi_td(ibv);

	if (td->users)
		return shfi_refuse(EBUSY,
				   "dealloc_td: a parent domain still has it");
	free(td);
	return 0;
}

static int map_xrcd(int cmd_fd, struct shfi_xrcd *xrcd)
{
	struct shfi_attachment attachment;
	void *memory = NULL;
	int err = shfi_ask_object(cmd_fd, SHFI_METHOD_MAP_XRCD, xrcd->handle,
				  SHFI_BUFFER(attachment));

	if (!err)
		err = shfi_attach(cmd_fd, &attachment, sizeof(*xrcd->memory),
				  &memory);
	xrcd->memory = memory;
	return err;
}

struct ibv_xrcd *shfi_open_xrcd(struct ibv_context *context,
				struct ibv_xrcd_init_attr *attr)
{
	struct ib_uverbs_open_xrcd request = { .fd = attr->fd,
					       .oflags = attr->oflags };
	struct ib_uverbs_open_xrcd_resp resp;
	struct shfi_xrcd *xrcd;
	int err;

	if (!(shfi_profile.qp_types >> IBV_QPT_XRC_RECV & 1))
		return shfi_fail(shfi_refuse(
			EOPNOTSUPP, "open_xrcd: the profile has no XRC"));
	if (attr->comp_mask !=
	    (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
		return shfi_fail(shfi_refuse(
			EINVAL,
			"open_xrcd: comp_mask must give fd and oflags, and no more"));
	xrcd = calloc(1, sizeof(*xrcd));
	if (!xrcd)
		return NULL;
	err = SHFI_EXECUTE(context->cmd_fd, OPEN_XRCD, request, resp);
	if (err)
		goto err_free;
	xrcd->handle = resp.xrcd_handle;
	err = map_xrcd(context->cmd_fd, xrcd);
	if (err)
		goto err_close;
	xrcd->ibv.context = context;
	xrcd->creator = shfi_pid;
	return &xrcd->ibv;

err_close:
	shfi_destroy(context->cmd_fd, IB_USER_VERBS_CMD_CLOSE_XRCD,
		     xrcd->handle);
err_free:
	free(xrcd);
	return shfi_fail(shfi_refuse(
		err, "open_xrcd: %s",
		err == EACCES ? "another user has a domain on that file" :
				strerror(err)));
}

int shfi_close_xrcd(struct ibv_xrcd *ibv)
{
	struct shfi_xrcd *xrcd = to_shfi_xrcd(ibv);
	int err = shfi_check_unused("close_xrcd", xrcd->users);

	if (err)
		return err;
	if (xrcd->creator == shfi_pid)
		err = shfi_destroy(ibv->context->cmd_fd,
				   IB_USER_VERBS_CMD_CLOSE_XRCD, xrcd->handle);
	if (err)
		return shfi_refuse(err, "close_xrcd: %s", strerror(err));
	munmap(xrcd->memory, sizeof(*xrcd->memory));
	free(xrcd);
	return 0;
}
