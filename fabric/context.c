// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Creating and destroying a fabric, and its contexts. */
#include "subnet/management.h"
#include "udp.h"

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
	shfi_fabric_drop_subnet(fabric);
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
	shfi_context_init(context, uid);
	context->fabric = device->fabric;
	context->device = device;
	return 0;
}

void shfi_fabric_close_context(struct shfi_fabric_context *context)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	shfi_table_for_each(&context->fabric->endpoints, id, endpoint)
		if (endpoint->context == context)
			shfi_fabric_close_endpoint(endpoint);
	shfi_table_destroy(&context->keys);
	shfi_quota_return(context->uid, SHFI_QUOTA_CONTEXTS, 1);
}
