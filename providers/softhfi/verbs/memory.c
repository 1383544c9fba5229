// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Protection domains and memory regions. */
#include "verbs.h"

#define SUPPORTED_ACCESS                                     \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |  \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB)
#define UNSUPPORTED_ACCESS (IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND)

struct ibv_pd *shfi_alloc_pd(struct ibv_context *context)
{
	struct ib_uverbs_alloc_pd request = {};
	struct ib_uverbs_alloc_pd_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_ALLOC_PD,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
	};
	struct shfi_pd *pd = calloc(1, sizeof(*pd));
	int err;

	if (!pd)
		return NULL;
	err = shfi_execute(context->cmd_fd, &command);
	if (err) {
		free(pd);
		return shfi_fail(shfi_refuse(err, "alloc_pd: %s (max_pd is %d)",
					     strerror(err), SHFI_MAX_PD));
	}
	pd->ibv.handle = resp.pd_handle;
	pd->creator = shfi_pid;
	return &pd->ibv;
}

int shfi_dealloc_pd(struct ibv_pd *ibv)
{
	struct ib_uverbs_dealloc_pd request = { .pd_handle = ibv->handle };
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_DEALLOC_PD,
		.in = SHFI_BUFFER(request),
	};
	struct shfi_pd *pd = to_shfi_pd(ibv);
	int err;

	if (pd->creator == shfi_pid) {
		err = shfi_execute_destroy(ibv->context->cmd_fd, &command);
		if (err)
			return shfi_refuse(
				err,
				"dealloc_pd: %s; are its MRs and QPs gone?",
				strerror(err));
	}
	free(pd);
	return 0;
}

static int check_region(const struct shfi_region *region)
{
	uint32_t access = region->access;

	if (access & ~(SUPPORTED_ACCESS | UNSUPPORTED_ACCESS))
		return shfi_refuse(
			EINVAL, "reg_mr: unknown access flags in %#x", access);
	if (access & UNSUPPORTED_ACCESS)
		return shfi_refuse(EOPNOTSUPP,
				   "reg_mr: access flags %#x are not supported",
				   access & UNSUPPORTED_ACCESS);
	if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return shfi_refuse(
			EINVAL,
			"reg_mr: remote write and atomic access need IBV_ACCESS_LOCAL_WRITE");
	if (!region->length ||
	    region->length > UINT64_MAX - MAX(region->address, region->iova))
		return shfi_refuse(
			EINVAL,
			"reg_mr: the length is zero, or runs past the last address");
	if ((region->address - region->iova) % getpagesize())
		return shfi_refuse(
			EINVAL,
			"reg_mr: iova and addr are at different offsets in a page");
	return 0;
}

static const char *reg_mr_hint(int err)
{
	if (err == ENOMEM)
		return "past max_mr, or past RLIMIT_MEMLOCK (ulimit -l)";
	if (err == EFAULT)
		return "the range is not all mapped with the access asked for";
	return strerror(err);
}

struct ibv_mr *shfi_reg_mr(struct ibv_pd *pd, void *address, size_t length,
			   uint64_t iova, int access)
{
	struct shfi_region region = {
		.domain = shfi_domain_id(pd->handle, shfi_pid),
		.iova = iova,
		.length = length,
		.address = (uintptr_t)address,
		.access = access & ~IBV_ACCESS_OPTIONAL_RANGE,
	};
	struct ib_uverbs_reg_mr request = {
		.start = region.address,
		.length = length,
		.hca_va = iova,
		.pd_handle = pd->handle,
		.access_flags = region.access,
	};
	struct ib_uverbs_reg_mr_resp resp;
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_REG_MR,
		.in = SHFI_BUFFER(request),
		.out = SHFI_BUFFER(resp),
	};
	int err = check_region(&region);
	struct shfi_mr *mr;

	if (err)
		return shfi_fail(err);
	mr = calloc(1, sizeof(*mr));
	if (!mr)
		return NULL;
	err = shfi_execute(pd->context->cmd_fd, &command);
	if (err) {
		free(mr);
		return shfi_fail(shfi_refuse(err, "reg_mr: %zu bytes at %p: %s",
					     length, address,
					     reg_mr_hint(err)));
	}
	shfi_key_publish(to_shfi_context(pd->context)->keys, resp.lkey,
			 &region);

	mr->verbs.ibv_mr.handle = resp.mr_handle;
	mr->verbs.ibv_mr.lkey = resp.lkey;
	mr->verbs.ibv_mr.rkey = resp.rkey;
	mr->verbs.access = access;
	mr->creator = shfi_pid;
	return &mr->verbs.ibv_mr;
}

int shfi_dereg_mr(struct verbs_mr *verbs)
{
	struct ibv_mr *ibv = &verbs->ibv_mr;
	struct ib_uverbs_dereg_mr request = { .mr_handle = ibv->handle };
	struct shfi_command command = {
		.number = IB_USER_VERBS_CMD_DEREG_MR,
		.in = SHFI_BUFFER(request),
	};
	struct shfi_context *context = to_shfi_context(ibv->context);
	struct shfi_mr *mr = container_of(verbs, struct shfi_mr, verbs);
	int err;

	if (mr->creator == shfi_pid) {
		shfi_key_withdraw(context->keys, ibv->lkey);
		shfi_context_quiesce(context);
		err = shfi_execute_destroy(ibv->context->cmd_fd, &command);
		if (err)
			return shfi_refuse(err, "dereg_mr: %s", strerror(err));
	}
	free(mr);
	return 0;
}
