// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "quota.h"

static const __u64 limits[SHFI_QUOTAS] = {
	[SHFI_QUOTA_CONTEXTS] = SHFI_USER_CONTEXTS,
	[SHFI_QUOTA_ENDPOINTS] = SHFI_USER_ENDPOINTS,
	[SHFI_QUOTA_QPS] = SHFI_USER_QPS,
	[SHFI_QUOTA_OBJECTS] = SHFI_USER_OBJECTS,
	[SHFI_QUOTA_BLOCKS] = SHFI_USER_BLOCKS,
	[SHFI_QUOTA_LINKS] = SHFI_USER_LINKS,
	[SHFI_QUOTA_EVENTS] = SHFI_USER_EVENTS,
	[SHFI_QUOTA_PAGES] = ~0ULL,
};

/* A user's entry exists for as long as anything is charged to that user. */
static struct holder {
	struct holder *next;
	__u32 uid;
	__u64 total;
	__u64 held[SHFI_QUOTAS];
} * holders;

static struct holder **place_of(__u32 uid)
{
	struct holder **place = &holders;

	while (*place && (*place)->uid != uid)
		place = &(*place)->next;
	return place;
}

__u64 shfi_quota_held(__u32 uid, enum shfi_quota quota)
{
	const struct holder *holder = *place_of(uid);

	return holder ? holder->held[quota] : 0;
}

int shfi_quota_take(__u32 uid, enum shfi_quota quota, __u64 amount)
{
	struct holder **place = place_of(uid);

	if (!amount)
		return 0;
	if (amount > limits[quota] - shfi_quota_held(uid, quota))
		return -EDQUOT;
	if (!*place)
		*place = shfi_zalloc(sizeof(**place));
	if (!*place)
		return -ENOMEM;
	(*place)->uid = uid;
	(*place)->held[quota] += amount;
	(*place)->total += amount;
	return 0;
}

void shfi_quota_return(__u32 uid, enum shfi_quota quota, __u64 amount)
{
	struct holder **place = place_of(uid), *holder = *place;

	/* A user with no entry holds nothing, so the amount can only be zero. */
	if (!holder)
		return;
	holder->held[quota] -= amount;
	holder->total -= amount;
	if (!holder->total) {
		*place = holder->next;
		shfi_free(holder);
	}
}

int shfi_quota_change(__u32 uid, enum shfi_quota quota, __u32 *held,
		      __u32 wanted)
{
	int err = 0;

	if (wanted > *held)
		err = shfi_quota_take(uid, quota, wanted - *held);
	else
		shfi_quota_return(uid, quota, *held - wanted);
	if (!err)
		*held = wanted;
	return err;
}
