// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The objects and keys that a context may hold, and the events that it may raise on them. */
#include "fabric.h"

/* Together with the key's tag, this lets a million registrations pass before a key is reused. */
#define MIN_KEY_SLOTS 4096

static const __u32 limits[SHFI_RESOURCES] = {
	[SHFI_RESOURCE_PD] = SHFI_MAX_PD,
	[SHFI_RESOURCE_CQ] = SHFI_MAX_CQ,
	[SHFI_RESOURCE_QP] = SHFI_MAX_QP,
	[SHFI_RESOURCE_SRQ] = SHFI_MAX_SRQ,
	[SHFI_RESOURCE_MR] = SHFI_MAX_MR,
	[SHFI_RESOURCE_MW] = SHFI_MAX_MW,
	[SHFI_RESOURCE_ENDPOINT] = SHFI_MAX_ENDPOINTS,
};

void shfi_context_init(struct shfi_fabric_context *context, __u32 uid)
{
	*context = (struct shfi_fabric_context){
		.uid = uid,
		.identity = (__u64)shfi_random() << 32 | shfi_random(),
		.key_salt = shfi_random(),
		.keys = SHFI_TABLE(MIN_KEY_SLOTS, SHFI_KEY_SLOTS,
				   SHFI_MAX_MR + SHFI_MAX_MW),
	};
	context->keys.next = shfi_random() % (MIN_KEY_SLOTS - 1);
}

static enum shfi_quota quota_of(enum shfi_resource resource)
{
	if (resource == SHFI_RESOURCE_ENDPOINT)
		return SHFI_QUOTA_ENDPOINTS;
	return resource == SHFI_RESOURCE_QP ? SHFI_QUOTA_QPS :
					      SHFI_QUOTA_OBJECTS;
}

int shfi_fabric_charge(struct shfi_fabric_context *context,
		       enum shfi_resource resource)
{
	int err = context->used[resource] < limits[resource] ?
			  shfi_quota_take(context->uid, quota_of(resource), 1) :
			  -ENOMEM;

	if (!err)
		context->used[resource]++;
	return err;
}

void shfi_fabric_uncharge(struct shfi_fabric_context *context,
			  enum shfi_resource resource)
{
	context->used[resource]--;
	shfi_quota_return(context->uid, quota_of(resource), 1);
}

/*
 * Keys are scrambled for each context, so that a program fails if it uses its own key in place of
 * its peer's, or computes one key by adding to another.
 */
static __u32 make_key(const struct shfi_fabric_context *context, __u32 index)
{
	__u64 noise =
		(context->key_salt + (__u64)index) * 0x9e3779b97f4a7c15ULL;
	__u32 scrambled = index * SHFI_KEY_SCRAMBLER % SHFI_KEY_SLOTS;

	noise = (noise ^ noise >> 32) * 0x9e3779b97f4a7c15ULL >> 52;
	return (__u32)((noise >> 8) * SHFI_KEY_SLOTS + scrambled)
		       << SHFI_KEY_TAG_BITS |
	       (__u8)(noise + context->keys.laps);
}

int shfi_fabric_alloc_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 *key)
{
	int err = shfi_fabric_charge(context, resource);
	__u32 index;

	if (err)
		return err;
	err = shfi_table_add(&context->keys, context, &index);
	if (err)
		shfi_fabric_uncharge(context, resource);
	else
		*key = make_key(context, index);
	return err;
}

void shfi_fabric_free_key(struct shfi_fabric_context *context,
			  enum shfi_resource resource, __u32 key)
{
	shfi_fabric_uncharge(context, resource);
	shfi_table_remove(&context->keys, SHFI_KEY_INDEX(key));
}

bool shfi_fabric_may_raise(__u32 method, __u32 type)
{
	switch (method) {
	case SHFI_METHOD_CQ_EVENT:
		return type == SHFI_EVENT_CQ_ERR ||
		       type == SHFI_EVENT_COMPLETION;
	case SHFI_METHOD_SRQ_EVENT:
		return type == SHFI_EVENT_SRQ_LIMIT_REACHED;
	case SHFI_METHOD_QP_EVENT:
	case SHFI_METHOD_XRCD_EVENT:
		return (type >= SHFI_EVENT_QP_FATAL &&
			type <= SHFI_EVENT_PATH_MIG_ERR) ||
		       type == SHFI_EVENT_QP_LAST_WQE_REACHED ||
		       (type == SHFI_EVENT_DEVICE_FATAL &&
			method == SHFI_METHOD_QP_EVENT);
	default:
		return false;
	}
}
