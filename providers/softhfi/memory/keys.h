/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The key table: what each memory key of a context grants. The table is private, and
 * the back end only hands out the keys; whoever registers fills in the entry.
 */
#ifndef SHFI_MEMORY_KEYS_H
#define SHFI_MEMORY_KEYS_H

#include <rdma/softhfi-abi.h>

#include <common/compiler.h>

#include "../util/observer.h"

#define SHFI_REMOTE_CHANGES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* Our own access flags. */
#define SHFI_ACCESS_LOCAL (1U << 31) /* a region's key, and no window's */
#define SHFI_ACCESS_PINNED (1U << 30) /* its address is in an aperture */
#define SHFI_ACCESS_NULL (1U << 29) /* reads give zeroes, and writes vanish */
#define SHFI_ACCESS_PINNED_WRITABLE (1U << 28) /* which aperture that is */
#define SHFI_ACCESS_OWN                                              \
	(SHFI_ACCESS_LOCAL | SHFI_ACCESS_PINNED | SHFI_ACCESS_NULL | \
	 SHFI_ACCESS_PINNED_WRITABLE)

/* The placement types of a flush, shifted by this, are the access that it needs. */
#define SHFI_ACCESS_FLUSH_SHIFT 8
#define SHFI_ACCESS_FLUSH \
	(IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT)

struct shfi_pages;

struct shfi_region {
	uint64_t domain;
	uint64_t iova;
	uint64_t length;
	uint64_t address; /* at which the provider reaches it */
	uint32_t access;
	uint32_t qp_num; /* the only QP that may use it, or zero */
};

/* No key has the first entry, where a context keeps its identity instead. */
struct shfi_key_entry {
	_Alignas(SHFI_KEY_ENTRY_SIZE) union {
		struct {
			_Atomic uint32_t key; /* zero: not valid */
			/* A window, the null region, a region whose pages have changed, or any that is observed. */
			atomic_bool is_special;
			uint8_t window_type;
		};
		_Atomic uint64_t word; /* for testing all those at once */
	};
	/* For window.c. */
	atomic_int windows; /* that are bound to this region */
	_Atomic uint32_t parent; /* the region that this window is bound to */
	struct shfi_region region;
	/* Of a region. */
	union {
		struct shfi_pages *pages; /* if those are watched */
		uint32_t handle; /* otherwise the module's, if it is pinned */
	};
};

SHFI_ASSERT_SIZE(struct shfi_key_entry, SHFI_KEY_ENTRY_SIZE);

/* The domain of the kernel's local DMA key. */
#define SHFI_EVERY_DOMAIN UINT64_MAX

/* The keys that a QP may use. */
struct shfi_domain {
	struct shfi_key_entry *keys;
	uint64_t id;
	uint32_t qp_num;
};

/* What a null region translates to. It is never read or written. */
extern char shfi_null_memory;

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
	return &keys[SHFI_KEY_INDEX(key) % SHFI_OWN_KEY_SLOTS];
}

/* Until it is published, the entry may be given its pages or its handle. */
static inline struct shfi_key_entry *
shfi_key_prepare(struct shfi_key_entry *keys, uint32_t key,
		 const struct shfi_region *region)
{
	struct shfi_key_entry *entry = shfi_key_entry(keys, key);

	entry->region = *region;
	entry->is_special = (region->access & SHFI_ACCESS_NULL) ||
			    shfi_observer;
	entry->window_type = 0;
	entry->pages = NULL;
	return entry;
}

static inline void shfi_key_publish(struct shfi_key_entry *keys, uint32_t key)
{
	struct shfi_key_entry *entry = shfi_key_entry(keys, key);

	entry->windows = 0;
	/* Release: pairs with both kinds of shfi_key_translate(), for the region. */
	atomic_store_explicit(&entry->key, key, memory_order_release);
}

/*
 * Stops new translations. Those already made end with the channel lock that they
 * were made under, so the caller goes on to pass through every such lock.
 */
static inline void shfi_key_withdraw(struct shfi_key_entry *keys, uint32_t key)
{
	atomic_store_explicit(&shfi_key_entry(keys, key)->key, 0,
			      memory_order_relaxed);
}

/* For the special kinds of key, and to say what is wrong with a bad one. */
void *shfi_key_translate_slowly(const struct shfi_domain *domain, uint32_t key,
				uint64_t iova, uint64_t length,
				uint32_t access);

static inline void *shfi_region_address(const struct shfi_region *region,
					uint64_t iova)
{
	return (void *)(uintptr_t)(region->address + (iova - region->iova));
}

static inline bool shfi_range_holds(uint64_t start, uint64_t size,
				    uint64_t iova, uint64_t length)
{
	uint64_t offset = iova - start, end = offset + length;

	return end >= offset && end <= size;
}

/* The region's own entry, if @entry is a window's. */
static inline struct shfi_key_entry *shfi_key_base(struct shfi_key_entry *keys,
						   struct shfi_key_entry *entry)
{
	uint32_t parent = entry->parent;

	return parent ? shfi_key_entry(keys, parent) : entry;
}

/* Whether a peer may be left to use @key by itself. */
static inline bool shfi_key_is_plain(struct shfi_key_entry *keys, uint32_t key)
{
	struct shfi_key_entry *entry = shfi_key_entry(keys, key);

	return entry->key == key && !entry->region.qp_num &&
	       !shfi_key_base(keys, entry)->is_special;
}

/* The first step of shfi_key_translate(). It is NULL for a special key too, and logs nothing. */
static inline void *shfi_key_translate_quickly(const struct shfi_domain *domain,
					       uint32_t key, uint64_t iova,
					       uint64_t length, uint32_t access)
{
	struct shfi_key_entry *entry = shfi_key_entry(domain->keys, key);
	const struct shfi_region *region = &entry->region;

	/* Acquire: pairs with shfi_key_publish(). Key zero finds the first entry, which has no PD. */
	if (likely(atomic_load_explicit(&entry->word, memory_order_acquire) ==
			   (uint64_t)key
				   << (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ?
					       32 :
					       0) &&
		   region->domain == domain->id &&
		   (region->access & access) == access &&
		   shfi_range_holds(region->iova, region->length, iova,
				    length)))
		return shfi_region_address(region, iova);
	return NULL;
}

/* The address of a range, for copy.h alone; or NULL if @key does not grant @access to it. */
static inline void *shfi_key_translate(const struct shfi_domain *domain,
				       uint32_t key, uint64_t iova,
				       uint64_t length, uint32_t access)
{
	return shfi_key_translate_quickly(domain, key, iova, length, access) ?:
		       shfi_key_translate_slowly(domain, key, iova, length,
						 access);
}

#endif
