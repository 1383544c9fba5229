// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A user's limits on objects. The process leases a share of each from the service, so that making
 * an object rarely needs a call. The service charges for contexts, endpoints and blocks itself.
 */
#include "member.h"

#define LEASE_STEP 256

static uint32_t used[SHFI_QUOTAS], leased[SHFI_QUOTAS];

static bool is_leased(enum shfi_quota quota)
{
	return quota == SHFI_QUOTA_QPS || quota == SHFI_QUOTA_OBJECTS;
}

static int lease(int (*make)(struct shfi_service_call *call),
		 enum shfi_quota quota, uint32_t amount)
{
	struct shfi_service_call call;
	int err;

	shfi_begin_call(&call, SHFI_DO_LEASE);
	call.request.lease.quota = quota;
	call.request.lease.amount = amount;
	err = make(&call);
	/* With no service, nobody else could be the worse for it. */
	if (err != -EDQUOT)
		leased[quota] = amount;
	return err;
}

int shfi_quota_take(__u32 uid, enum shfi_quota quota, __u64 amount)
{
	uint32_t wanted = used[quota] + amount;

	if (quota == SHFI_QUOTA_EVENTS && wanted > SHFI_USER_EVENTS)
		return -EDQUOT;
	if (is_leased(quota) && wanted > leased[quota] &&
	    lease(shfi_ask, quota, wanted + LEASE_STEP) == -EDQUOT &&
	    lease(shfi_ask, quota, wanted) == -EDQUOT)
		return -EDQUOT;
	used[quota] += amount;
	return 0;
}

void shfi_quota_return(__u32 uid, enum shfi_quota quota, __u64 amount)
{
	used[quota] -= amount;
	if (is_leased(quota) && leased[quota] > used[quota] + 2 * LEASE_STEP)
		lease(shfi_tell, quota, used[quota] + LEASE_STEP);
}

int shfi_restore_leases(void)
{
	for (enum shfi_quota quota = 0; quota < SHFI_QUOTAS; quota++)
		if (leased[quota] &&
		    lease(shfi_tell, quota, leased[quota]) == -ECONNRESET)
			return -ECONNRESET;
	return 0;
}

void shfi_end_leases(void)
{
	memset(leased, 0, sizeof(leased));
}

void shfi_abandon_quotas(void)
{
	memset(used, 0, sizeof(used));
}
