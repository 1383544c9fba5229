// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "keys.h"

#include <inttypes.h>

#include "../util/log.h"

SHFI_COLD void shfi_key_explain(const struct shfi_domain *domain, uint32_t key,
				uint64_t iova, uint64_t length, uint32_t access)
{
	struct shfi_key_entry *entry = shfi_key_entry(domain->keys, key);
	const struct shfi_region *region = &entry->region;

	/* Acquire: pairs with shfi_key_publish(). */
	if (!key ||
	    atomic_load_explicit(&entry->key, memory_order_acquire) != key)
		shfi_info("key %#x names no memory region", key);
	else if (region->domain != domain->id)
		shfi_info(
			"key %#x belongs to another PD or process than the QP",
			key);
	else if ((region->access & access) != access)
		shfi_info("key %#x has access flags %#x, and lacks %#x", key,
			  region->access, access & ~region->access);
	else
		shfi_info("key %#x covers %" PRIu64 " bytes at %#" PRIx64
			  ", not %" PRIu64 " at %#" PRIx64,
			  key, region->length, region->iova, length, iova);
}
