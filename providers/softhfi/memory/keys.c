// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "keys.h"

#include "pages.h"
#include <common/log.h>

char shfi_null_memory;

/* The table holds a region's lkey, from which its rkey may differ. */
static bool is_key_of(const struct shfi_key_entry *entry, uint32_t key,
		      uint32_t access)
{
	/* Acquire: pairs with shfi_key_publish(). */
	uint32_t own = atomic_load_explicit(&entry->key, memory_order_acquire);
	bool by_peer = !(access & SHFI_ACCESS_LOCAL);
	uint32_t flip = own && (entry->region.access & SHFI_ACCESS_LOCAL) ?
				shfi_modes.rkey_flip :
				0;

	if (key == (by_peer ? own ^ flip : own))
		return own;
	if (flip && key == (by_peer ? own : own ^ flip))
		shfi_observer->wrong_key(entry, by_peer);
	return false;
}

SHFI_SIDE_PATH void *shfi_key_translate_slowly(const struct shfi_domain *domain,
					       uint32_t key, uint64_t iova,
					       uint64_t length, uint32_t access)
{
	struct shfi_key_entry *entry = shfi_key_entry(domain->keys, key);
	const struct shfi_region *region = &entry->region;
	struct shfi_key_entry *base;
	void *address;

	if (!is_key_of(entry, key, access))
		return shfi_refuse(
			NULL, "key %#x names no memory region, or bound window",
			key);
	if (unlikely(region->domain >> 32 != domain->id >> 32))
		shfi_note_misuse(
			SHFI_FORK, SHFI_ERROR, NULL,
			"Key %#x is of a region that process %u registered before the fork.",
			key, (uint32_t)(region->domain >> 32));
	if (region->domain != domain->id && region->domain != SHFI_EVERY_DOMAIN)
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
		return shfi_refuse(
			NULL,
			"key %#x covers %llu bytes at %#llx, not %llu at %#llx",
			key, (unsigned long long)region->length,
			(unsigned long long)region->iova,
			(unsigned long long)length, (unsigned long long)iova);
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
	if (base->is_special && base->pages)
		address = shfi_pages_reach(base->pages, address, length);
	if (unlikely(shfi_observer) && address && access != SHFI_ACCESS_LOCAL)
		return shfi_observer->reach(base, address, length, access);
	return address;
}
