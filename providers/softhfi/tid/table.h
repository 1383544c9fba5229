/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The TID table: the part of link memory that serves direct placement (expected receive), and every
 * atomic access to it. A change here changes SHFI_ABI_VERSION. tests/model/revocation.pml checks
 * the protocol of shfi_remote_copy_begin() and shfi_remote_copy_cut_short().
 */
#ifndef SHFI_TID_TABLE_H
#define SHFI_TID_TABLE_H

#include <rdma/softhfi-abi.h>

#include "../memory/keys.h"

#define SHFI_TID_ENTRIES 128
/* The TID table is set-associative: an entry goes in one of this many consecutive slots. */
#define SHFI_TID_WAYS 4

/* A remote copy's basis is what permits it: a TID entry's slot, or this value for a copy offer. */
#define SHFI_BY_OFFER SHFI_TID_ENTRIES

/* Published once by a process whose memory the peer may reach by process_vm_readv/writev. */
struct shfi_peer_info {
	SHFI_APART _Atomic uint32_t pid; /* stored last */
	uint32_t liveness_fd;
	uint64_t identity;
	uint64_t identity_address;
	_Atomic uint32_t declines; /* this end refuses direct placement */
};

/* Permission to use one zone (SHFI_MAX_TID_SIZE bytes) of a region, through one QP. */
struct shfi_tid_range {
	uint32_t qp_num; /* the owner's */
	uint32_t key;
	uint32_t access;
	uint32_t response_slots; /* of that QP */
	uint64_t zone;
	/*
	 * The entire region, or with a TID mapping its whole pages. It is not cut to the zone, so
	 * that a request that spans zones can be checked before any byte moves.
	 */
	uint64_t iova, length, address;
};

struct shfi_tid_entry {
	_Atomic uint32_t generation; /* odd while the entry is valid */
	/* A generation that the peer could not use, so the owner should replace it. */
	_Atomic uint32_t failed;
	struct shfi_tid_range range;
	uint64_t mapping; /* the module's token for the TID mapping */
};

/* A remote copy: a process_vm_readv/writev call that a thread is making on the peer's memory. */
struct shfi_remote_copy {
	SHFI_APART _Atomic uint32_t thread; /* zero between calls */
	_Atomic uint32_t basis;
	/* The owner's probe byte, then the payload. The kernel reads the iovecs from here. */
	struct iovec remote[2];
};

/* A copy offer: the copying peer asks the TID entry's owner to do half of a long copy. */
enum shfi_offer_state {
	SHFI_OFFER_CLOSED,
	SHFI_OFFER_OPEN,
	SHFI_OFFER_TAKEN,
	SHFI_OFFER_DONE,
	SHFI_OFFER_STATES
};

struct shfi_offered_copy {
	uint32_t slot, generation;
	uint64_t iova;
	uint64_t copier_address;
	uint32_t length;
	uint32_t to_owner;
};

struct shfi_copy_offer {
	/* An enum shfi_offer_state plus the offer's id, a multiple of SHFI_OFFER_STATES. */
	SHFI_APART _Atomic uint32_t state;
	struct shfi_offered_copy copy;
};

/* Each end of a lane has one table. The other end writes to it only to revoke or to answer. */
struct shfi_tid_table {
	struct shfi_remote_copy remote_copy;
	struct shfi_copy_offer offer;
	/* A hint that no application thread is polling. */
	SHFI_APART _Atomic uint32_t passive;
	SHFI_APART struct shfi_tid_entry entries[SHFI_TID_ENTRIES];
};

SHFI_ASSERT_SIZE(struct shfi_tid_entry, SHFI_CACHE_LINE);

/* Describes a payload that stays in the sender's memory, for the receiver to fetch. */
struct shfi_reference {
	uint64_t iova;
	uint32_t length;
	uint32_t generation;
	uint32_t slot;
};

/* A TID entry covers at most one zone, an aligned range of IOVAs. That bounds its TID mapping. */
static inline uint64_t shfi_zone_of(uint64_t iova)
{
	return iova / SHFI_MAX_TID_SIZE;
}

static inline uint32_t shfi_left_in_zone(uint64_t iova)
{
	return SHFI_MAX_TID_SIZE - iova % SHFI_MAX_TID_SIZE;
}

/* The part of its region that a TID entry covers: the overlap with its zone. */
static inline uint64_t shfi_covered_start(const struct shfi_tid_range *range)
{
	return MAX(range->iova, range->zone * SHFI_MAX_TID_SIZE);
}

static inline uint64_t shfi_covered_length(const struct shfi_tid_range *range)
{
	uint64_t start = shfi_covered_start(range);

	return MIN(shfi_left_in_zone(start),
		   range->iova + range->length - start);
}

static inline bool shfi_tid_range_cover(const struct shfi_tid_range *range,
					uint64_t iova, uint64_t length)
{
	return shfi_range_holds(shfi_covered_start(range),
				shfi_covered_length(range), iova, length);
}

static inline uint64_t
shfi_tid_range_address(const struct shfi_tid_range *range, uint64_t iova)
{
	return range->address + iova - range->iova;
}

static inline bool shfi_tid_range_match(const struct shfi_tid_range *range,
					uint32_t qp_num, uint32_t key,
					uint64_t zone)
{
	return range->key == key && range->qp_num == qp_num &&
	       range->zone == zone;
}

static inline unsigned int shfi_tid_first_way(uint32_t qp_num, uint32_t key,
					      uint64_t zone)
{
	uint32_t sum = qp_num / SHFI_LANES * 5 + (key >> SHFI_KEY_TAG_BITS) +
		       (uint32_t)zone * 3;

	return sum * SHFI_TID_WAYS % SHFI_TID_ENTRIES;
}

/* Copies data that the peer may be changing. Check a generation or state afterwards to tell. */
#define SHFI_COPY_WORDS(to, from)                                              \
	do {                                                                   \
		typedef uint64_t __attribute__((may_alias)) word_t;            \
                                                                               \
		for (size_t at_ = 0; at_ < sizeof(to) / sizeof(word_t); at_++) \
			WRITE_ONCE(((word_t *)&(to))[at_],                     \
				   READ_ONCE(((word_t *)&(from))[at_]));       \
	} while (0)

/* TID entries */

/* If the slot has been in use, call shfi_tid_entry_withdraw() first. */
static inline void shfi_tid_entry_publish(struct shfi_tid_entry *entry,
					  uint32_t generation,
					  const struct shfi_tid_range *range,
					  uint64_t mapping)
{
	SHFI_COPY_WORDS(entry->range, *range);
	WRITE_ONCE(entry->mapping, mapping);
	/* Release: pairs with shfi_tid_entry_generation(), whose caller then sees the range. */
	atomic_store_explicit(&entry->generation, generation,
			      memory_order_release);
}

static inline void shfi_tid_entry_withdraw(struct shfi_tid_entry *entry)
{
	atomic_store_explicit(&entry->generation, 0, memory_order_relaxed);
	/* Pairs with the fences in shfi_remote_copy_begin() and shfi_tid_entry_read(). */
	atomic_thread_fence(memory_order_seq_cst);
}

static inline uint32_t shfi_tid_entry_generation(struct shfi_tid_entry *entry)
{
	/* Acquire: pairs with shfi_tid_entry_publish(). */
	return atomic_load_explicit(&entry->generation, memory_order_acquire);
}

/* Returns false if the entry is no longer of @generation, as the copy may then be torn. */
static inline bool shfi_tid_entry_read(struct shfi_tid_entry *entry,
				       uint32_t generation,
				       struct shfi_tid_range *range,
				       uint64_t *mapping)
{
	SHFI_COPY_WORDS(*range, entry->range);
	*mapping = READ_ONCE(entry->mapping);
	/* Pairs with the fence in shfi_tid_entry_withdraw(). */
	atomic_thread_fence(memory_order_acquire);
	return shfi_tid_entry_generation(entry) == generation;
}

/*
 * Remote copies. The copying peer announces the copy and then checks its permission; the owner
 * withdraws the permission and then looks for an announced copy. With a full fence between each
 * side's two steps, either the copying peer backs out or the owner sees the copy.
 */

static inline void shfi_remote_copy_end(struct shfi_remote_copy *remote_copy)
{
	/* Release: pairs with shfi_remote_copy_thread(), which then knows the call has returned. */
	atomic_store_explicit(&remote_copy->thread, 0, memory_order_release);
}

/* Returns whether *@permission is still @expected. Always follow with shfi_remote_copy_end(). */
static inline bool shfi_remote_copy_begin(struct shfi_remote_copy *remote_copy,
					  uint32_t thread, uint32_t basis,
					  void *probe_byte, struct iovec remote,
					  _Atomic uint32_t *permission,
					  uint32_t expected)
{
	WRITE_ONCE(remote_copy->remote[0].iov_base, probe_byte);
	WRITE_ONCE(remote_copy->remote[0].iov_len, 1);
	WRITE_ONCE(remote_copy->remote[1].iov_base, remote.iov_base);
	WRITE_ONCE(remote_copy->remote[1].iov_len, remote.iov_len);
	/* Release, both: pair with shfi_remote_copy_thread(). */
	atomic_store_explicit(&remote_copy->basis, basis, memory_order_release);
	atomic_store_explicit(&remote_copy->thread, thread,
			      memory_order_release);
	/* Pairs with the fences in shfi_tid_entry_withdraw() and shfi_offer_close(). */
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load_explicit(permission, memory_order_relaxed) ==
	       expected;
}

/* Returns the id of the thread that is in a remote copy permitted by @basis, or zero. */
static inline uint32_t
shfi_remote_copy_thread(struct shfi_remote_copy *remote_copy, uint32_t basis)
{
	/* Acquire: pairs with shfi_remote_copy_begin() and shfi_remote_copy_end(). */
	uint32_t thread = atomic_load_explicit(&remote_copy->thread,
					       memory_order_acquire);

	/* Acquire: pairs with shfi_remote_copy_begin(). A new basis means the old copy ended. */
	return atomic_load_explicit(&remote_copy->basis,
				    memory_order_acquire) == basis ?
		       thread :
		       0;
}

/* Zeroes the payload's length, so a call that has not yet entered the kernel moves none of it. */
static inline void
shfi_remote_copy_cut_short(struct shfi_remote_copy *remote_copy)
{
	WRITE_ONCE(remote_copy->remote[1].iov_len, 0);
	/* Store before shfi_peer_await_copy() sees the thread stopped, so before it resumes. */
	atomic_thread_fence(memory_order_seq_cst);
}

/* Copy offers */

static inline void shfi_offer_open(struct shfi_copy_offer *offer, uint32_t id,
				   const struct shfi_offered_copy *copy)
{
	SHFI_COPY_WORDS(offer->copy, *copy);
	/* Release: pairs with shfi_offer_advance(), whose caller then sees @offer->copy. */
	atomic_store_explicit(&offer->state, id + SHFI_OFFER_OPEN,
			      memory_order_release);
}

static inline uint32_t shfi_offer_state(struct shfi_copy_offer *offer)
{
	/* Acquire: pairs with shfi_offer_advance(), so a finished copy's bytes are visible. */
	return atomic_load_explicit(&offer->state, memory_order_acquire);
}

/* Acquire and release: pairs with shfi_offer_open() and shfi_offer_state(). */
static inline bool shfi_offer_advance(struct shfi_copy_offer *offer,
				      uint32_t from, uint32_t to)
{
	return atomic_compare_exchange_strong(&offer->state, &from, to);
}

/* Returns the offer's previous state. */
static inline uint32_t shfi_offer_close(struct shfi_copy_offer *offer,
					uint32_t id)
{
	uint32_t state = atomic_exchange(&offer->state, id + SHFI_OFFER_CLOSED);

	/* Pairs with the fence in shfi_remote_copy_begin(). */
	atomic_thread_fence(memory_order_seq_cst);
	return state;
}

/* Hints. Relaxed: no other access depends on the value of a hint. */

static inline uint32_t shfi_hint(_Atomic uint32_t *hint)
{
	return atomic_load_explicit(hint, memory_order_relaxed);
}

static inline void shfi_set_hint(_Atomic uint32_t *hint, uint32_t value)
{
	/* The peer reads this cache line often, so do not dirty it needlessly. */
	if (shfi_hint(hint) != value)
		atomic_store_explicit(hint, value, memory_order_relaxed);
}

#endif
