// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating and destroying a fabric, and the objects and keys that each context may hold. */
#include "fabric.h"
#include "udp.h"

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

void shfi_fabric_init(struct shfi_fabric *fabric, bool embedded)
{
	memset(fabric, 0, sizeof(*fabric));
	fabric->embedded = embedded;
	fabric->groups = SHFI_TABLE(16, 2 * SHFI_MAX_GROUPS, SHFI_MAX_GROUPS);
	fabric->endpoints =
		SHFI_TABLE(1024, SHFI_QPN_BLOCKS, SHFI_QPN_BLOCKS - 1);
	fabric->blocks = SHFI_TABLE(SHFI_QPN_BLOCKS, SHFI_QPN_BLOCKS,
				    SHFI_QPN_BLOCKS - 1);
	/*
	 * Start at a random block, so that a QP number from another fabric, or from before a
	 * restart of this one, does not name a QP here.
	 */
	fabric->blocks.next = shfi_random() % (SHFI_QPN_BLOCKS - 1);
}

void shfi_fabric_destroy(struct shfi_fabric *fabric)
{
	if (fabric->udp)
		shfi_udp_close(fabric);
	shfi_table_destroy(&fabric->endpoints);
	shfi_table_destroy(&fabric->blocks);
	shfi_table_destroy(&fabric->groups);
}

int shfi_fabric_open_context(struct shfi_fabric_device *device,
			     struct shfi_fabric_context *context,
			     const struct shfi_get_context *request, __u32 uid)
{
	int err = request->abi_version == SHFI_ABI_VERSION ?
			  shfi_quota_take(uid, SHFI_QUOTA_CONTEXTS, 1) :
			  -EPROTO;

	if (err)
		return err;
	*context = (struct shfi_fabric_context){
		.fabric = device->fabric,
		.device = device,
		.uid = uid,
		.key_salt = shfi_random(),
		.key_memory =
			shfi_memory_create("softhfi-keys", SHFI_KEY_TABLE_SIZE),
		.keys = SHFI_TABLE(MIN_KEY_SLOTS, SHFI_KEY_SLOTS,
				   SHFI_MAX_MR + SHFI_MAX_MW),
	};
	context->keys.next = shfi_random() % (MIN_KEY_SLOTS - 1);
	if (context->key_memory)
		return 0;
	shfi_quota_return(uid, SHFI_QUOTA_CONTEXTS, 1);
	return -ENOMEM;
}

void shfi_fabric_close_context(struct shfi_fabric_context *context)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	shfi_table_for_each(&context->fabric->endpoints, id, endpoint)
		if (endpoint->context == context)
			shfi_fabric_close_endpoint(endpoint);
	shfi_table_destroy(&context->keys);
	shfi_file_put(context->key_memory);
	shfi_quota_return(context->uid, SHFI_QUOTA_CONTEXTS, 1);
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
