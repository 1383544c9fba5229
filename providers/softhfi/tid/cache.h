/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The grants that the peer has given us on a lane, whose lock guards this. */
#ifndef SHFI_TID_CACHE_H
#define SHFI_TID_CACHE_H

#include "owner.h"

/* Our checked copy of a grant. */
struct shfi_cached_tid {
	uint32_t generation; /* zero: there is none */
	uint32_t slot;
	struct shfi_tid_range range;
	/* With the module: the mapping, and in it what the grant covers. */
	struct shfi_tid_status *mapping;
	size_t mapping_size;
	char *covered;
};

struct shfi_tid_cache {
	struct shfi_peer *peer;
	struct shfi_tid_table *peer_table;
	struct shfi_cached_tid
		*entries; /* SHFI_GRANTS of them, from the first on */
};

/* These return a pass whose grant held a moment ago, or NULL. */
struct shfi_cached_tid *shfi_tid_cache_get(struct shfi_tid_cache *cache,
					   unsigned int slot,
					   uint32_t generation);
struct shfi_cached_tid *shfi_tid_cache_find(struct shfi_tid_cache *cache,
					    uint32_t qp_num, uint32_t key,
					    uint64_t iova);

static inline void *shfi_mapped_address(const struct shfi_cached_tid *cached,
					uint64_t iova)
{
	return cached->covered + (iova - shfi_covered_start(&cached->range));
}

/* Its window has failed. The owner is asked for another. */
void shfi_tid_cache_invalidate(struct shfi_tid_cache *cache,
			       struct shfi_cached_tid *cached);

/* After any access through a window: whether it reached the owner's memory. */
static inline bool shfi_mapping_was_valid(struct shfi_tid_cache *cache,
					  struct shfi_cached_tid *cached)
{
	/* It is this thread's own page fault that sets the flag. */
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(!READ_ONCE(cached->mapping->spoiled)))
		return true;
	shfi_tid_cache_invalidate(cache, cached);
	return false;
}

/* Those that the peer's QP has given. A window that is mapped keeps the module loaded. */
void shfi_tid_cache_drop_qp(struct shfi_tid_cache *cache, uint32_t qp_num);

/* Touches nothing that others see. */
void shfi_tid_cache_forget(struct shfi_tid_cache *cache);

#endif
