// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "keys.h"

#include <inttypes.h>

#include "pages.h"
#include <common/log.h>

char shfi_null_memory;

SHFI_SIDE_PATH void *shfi_key_translate_slowly(const struct shfi_domain *domain,
					       uint32_t key, uint64_t iova,
					       uint64_t length, uint32_t access)
{
	struct shfi_key_entry *entry = shfi_key_entry(domain->keys, key);
	const struct shfi_region *region = &entry->region;
	struct shfi_key_entry *base;
	void *address;

	/* Acquire: pairs with shfi_key_publish(). */
	if (!key ||
	    atomic_load_explicit(&entry->key, memory_order_acquire) != key)
		return shfi_refuse(
			NULL, "key %#x names no memory region, or bound window",
			key);
	if (region->domain != domain->id)
		return shfi_refuse(
			NULL,
			"key %#x belongs to another PD or process than the QP",
			key);
	if (access & ~region->access & SHFI_ACCESS_LOCAL)
		return shfi_refuse(
			NULL, "key %#x is a window's, which is no lkey", key);
	if (access & ~region->access)
		return shfi_refuse(
			NULL, "key %#x has access flags %#x, and lacks %#x",
			key, region->access & ~SHFI_ACCESS_OWN,
			access & ~region->access);
	if (region->qp_num && region->qp_num != domain->qp_num)
		return shfi_refuse(NULL, "key %#x is bound to QP %#x", key,
				   region->qp_num);
	if (!shfi_range_holds(region->iova, region->length, iova, length))
		return shfi_refuse(NULL,
				   "key %#x covers %" PRIu64
				   " bytes at %#" PRIx64 ", not %" PRIu64
				   " at %#" PRIx64,
				   key, region->length, region->iova, length,
				   iova);
	if (region->access & SHFI_ACCESS_NULL)
		return &shfi_null_memory;
	base = shfi_key_base(domain->keys, entry);
	if (!(base->region.access & SHFI_ACCESS_LOCAL))
		return shfi_refuse(
			NULL,
			"key %#x is a window's that has just been unbound",
			key);
	address = shfi_region_address(region, iova);
	/* A window loses a page whenever its region does. */
	return base->is_special ?
		       shfi_pages_reach(base->pages, address, length) :
		       address;
}
