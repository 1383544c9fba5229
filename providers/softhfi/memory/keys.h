/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The key table: what each memory key of a context grants. The back end owns
 * the table and hands out the keys; whoever registers fills in the entry.
 */
#ifndef SHFI_MEMORY_KEYS_H
#define SHFI_MEMORY_KEYS_H

#include <rdma/softhfi-abi.h>
#include <stdatomic.h>

#include "../util/compiler.h"

struct shfi_region {
	uint64_t domain;
	uint64_t iova;
	uint64_t length;
	uint64_t address;
	uint32_t access;
};

struct shfi_key_entry {
	_Alignas(SHFI_KEY_ENTRY_SIZE) _Atomic uint32_t key;
	struct shfi_region region;
};

SHFI_ASSERT_SIZE(struct shfi_key_entry, SHFI_KEY_ENTRY_SIZE);

/* The keys that a QP may use. */
struct shfi_domain {
	struct shfi_key_entry *keys;
	uint64_t id;
};

/*
 * A context can be shared, but an address means something in one process only.
 * So a domain is a PD as one process uses it.
 */
static inline uint64_t shfi_domain_id(uint32_t pd_handle, uint32_t pid)
{
	return (uint64_t)pid << 32 | pd_handle;
}

static inline struct shfi_key_entry *shfi_key_entry(struct shfi_key_entry *keys,
						    uint32_t key)
{
	return &keys[(key >> SHFI_KEY_TAG_BITS) % SHFI_KEY_SLOTS];
}

static inline void shfi_key_publish(struct shfi_key_entry *keys, uint32_t key,
				    const struct shfi_region *region)
{
	struct shfi_key_entry *entry = shfi_key_entry(keys, key);

	entry->region = *region;
	/* Release: shfi_key_translate() sees the region with the key. */
	atomic_store_explicit(&entry->key, key, memory_order_release);
}

/*
 * Stops new translations. Those already made end with the lane lock that they
 * were made under, so the caller goes on to pass through every such lock.
 */
static inline void shfi_key_withdraw(struct shfi_key_entry *keys, uint32_t key)
{
	atomic_store_explicit(&shfi_key_entry(keys, key)->key, 0,
			      memory_order_relaxed);
}

void shfi_key_explain(const struct shfi_domain *domain, uint32_t key,
		      uint64_t iova, uint64_t length, uint32_t access);

static inline bool shfi_region_holds(const struct shfi_region *region,
				     uint64_t iova, uint64_t length)
{
	uint64_t offset = iova - region->iova;

	return offset <= region->length && length <= region->length - offset;
}

/* The address of a range, or NULL if @key does not grant @access to it. */
static inline void *shfi_key_translate(const struct shfi_domain *domain,
				       uint32_t key, uint64_t iova,
				       uint64_t length, uint32_t access)
{
	struct shfi_key_entry *entry = shfi_key_entry(domain->keys, key);
	const struct shfi_region *region = &entry->region;

	/* Acquire: pairs with shfi_key_publish(). */
	if (likely(key &&
		   atomic_load_explicit(&entry->key, memory_order_acquire) ==
			   key &&
		   region->domain == domain->id &&
		   (region->access & access) == access &&
		   shfi_region_holds(region, iova, length)))
		return (void *)(uintptr_t)(region->address + iova -
					   region->iova);
	shfi_key_explain(domain, key, iova, length, access);
	return NULL;
}

#endif
