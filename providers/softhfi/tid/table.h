/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The part of link memory that serves direct placement, and every atomic access
 * to it. A change here changes SHFI_ABI_VERSION. tests/model/revocation.pml
 * checks the protocol of shfi_visit_begin() and shfi_visit_cut_short().
 */
#ifndef SHFI_TID_TABLE_H
#define SHFI_TID_TABLE_H

#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include <common/compiler.h>

#define SHFI_TID_ENTRIES 128

/* What a visit rests on, if not the grant of that number. */
#define SHFI_BY_OFFER SHFI_TID_ENTRIES

/* What an end says of itself, once, if it may be reached by system call. */
struct shfi_peer_info {
	SHFI_APART _Atomic uint32_t pid; /* stored last */
	uint32_t liveness_fd;
	uint64_t identity;
	uint64_t identity_address;
	_Atomic uint32_t declines; /* it will not reach the other end */
};

/* Leave to use one zone of a region, through one QP. */
struct shfi_tid_range {
	uint32_t qp_num; /* the owner's */
	uint32_t key;
	uint32_t access;
	uint32_t response_slots; /* of that QP */
	uint64_t zone;
	/* All of the region, or for a window its whole pages, so that a request can be checked as a whole. */
	uint64_t iova, length, address;
};

struct shfi_tid_entry {
	_Atomic uint32_t generation; /* odd while it holds */
	_Atomic uint32_t failed; /* a generation whose window has failed */
	struct shfi_tid_range range;
	uint64_t mapping; /* the module's token */
};

/* A system call that a thread is making on the other end's memory. */
struct shfi_remote_copy {
	SHFI_APART _Atomic uint32_t thread; /* zero between calls */
	_Atomic uint32_t basis;
	/* The owner's threshold, and then the bytes. The kernel reads these from here. */
	struct iovec remote[2];
};

/* Half of a long copy, which a visitor offers to the owner of the grant. */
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
	SHFI_APART _Atomic uint32_t
		state; /* plus a multiple of SHFI_JOB_STATES */
	struct shfi_offered_copy copy;
};

/* One end's on one lane. The other end writes only what revokes or answers. */
struct shfi_tid_table {
	struct shfi_remote_copy remote_copy;
	struct shfi_copy_offer offer;
	SHFI_APART _Atomic uint32_t
		passive; /* no application thread is polling */
	SHFI_APART struct shfi_tid_entry entries[SHFI_TID_ENTRIES];
};

SHFI_ASSERT_SIZE(struct shfi_tid_entry, SHFI_CACHE_LINE);

/* Copies what the peer may be changing. A generation or state says if it did. */
#define SHFI_COPY_WORDS(to, from)                                              \
	do {                                                                   \
		typedef uint64_t __attribute__((may_alias)) word_t;            \
                                                                               \
		for (size_t at_ = 0; at_ < sizeof(to) / sizeof(word_t); at_++) \
			WRITE_ONCE(((word_t *)&(to))[at_],                     \
				   READ_ONCE(((word_t *)&(from))[at_]));       \
	} while (0)

/* Grants */

/* After shfi_grant_withdraw(), if the slot has been in use. */
static inline void shfi_tid_entry_publish(struct shfi_tid_entry *entry,
					  uint32_t generation,
					  const struct shfi_tid_range *range,
					  uint64_t mapping)
{
	SHFI_COPY_WORDS(entry->range, *range);
	WRITE_ONCE(entry->mapping, mapping);
	/* Release: shfi_grant_read() sees the terms. */
	atomic_store_explicit(&entry->generation, generation,
			      memory_order_release);
}

static inline void shfi_tid_entry_withdraw(struct shfi_tid_entry *entry)
{
	atomic_store_explicit(&entry->generation, 0, memory_order_relaxed);
	/* Pairs with the fences in shfi_visit_begin() and shfi_grant_read(). */
	atomic_thread_fence(memory_order_seq_cst);
}

static inline uint32_t shfi_tid_entry_generation(struct shfi_tid_entry *entry)
{
	/* Acquire: pairs with shfi_grant_publish(). */
	return atomic_load_explicit(&entry->generation, memory_order_acquire);
}

/* Returns false unless what it has read is of @generation. */
static inline bool shfi_tid_entry_read(struct shfi_tid_entry *entry,
				       uint32_t generation,
				       struct shfi_tid_range *range,
				       uint64_t *mapping)
{
	SHFI_COPY_WORDS(*range, entry->range);
	*mapping = READ_ONCE(entry->mapping);
	/* Pairs with the fence in shfi_grant_withdraw(). */
	atomic_thread_fence(memory_order_acquire);
	return shfi_tid_entry_generation(entry) == generation;
}

/*
 * Visits. The visitor announces one and then checks its leave; the owner ends the
 * leave and then looks for a visit. With a full fence in the middle of each, the
 * visitor turns back or the owner sees it.
 */

static inline void shfi_remote_copy_end(struct shfi_remote_copy *remote_copy)
{
	/* Release: by shfi_visit_thread(), the call has returned. */
	atomic_store_explicit(&remote_copy->thread, 0, memory_order_release);
}

/* Returns false unless *@leave still is @expected. shfi_visit_end() follows. */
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
	/* Release, both: pair with shfi_visit_thread(). */
	atomic_store_explicit(&remote_copy->basis, basis, memory_order_release);
	atomic_store_explicit(&remote_copy->thread, thread,
			      memory_order_release);
	/* Pairs with shfi_grant_withdraw() and shfi_job_close(). */
	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load_explicit(permission, memory_order_relaxed) ==
	       expected;
}

/* The thread that is visiting on @basis, or zero. */
static inline uint32_t
shfi_remote_copy_thread(struct shfi_remote_copy *remote_copy, uint32_t basis)
{
	/* Acquire: pairs with shfi_visit_begin() and shfi_visit_end(). */
	uint32_t thread = atomic_load_explicit(&remote_copy->thread,
					       memory_order_acquire);

	/* Acquire: a later visit's basis shows that ours has ended. */
	return atomic_load_explicit(&remote_copy->basis,
				    memory_order_acquire) == basis ?
		       thread :
		       0;
}

/* A call that has not yet entered the kernel will now move nothing. */
static inline void
shfi_remote_copy_cut_short(struct shfi_remote_copy *remote_copy)
{
	WRITE_ONCE(remote_copy->remote[1].iov_len, 0);
	/* Before we see the thread stopped, and so before the kernel resumes it. */
	atomic_thread_fence(memory_order_seq_cst);
}

/* Jobs */

static inline void shfi_offer_open(struct shfi_copy_offer *offer, uint32_t id,
				   const struct shfi_offered_copy *copy)
{
	SHFI_COPY_WORDS(offer->copy, *copy);
	/* Release: shfi_job_advance() sees the terms. */
	atomic_store_explicit(&offer->state, id + SHFI_OFFER_OPEN,
			      memory_order_release);
}

static inline uint32_t shfi_offer_state(struct shfi_copy_offer *offer)
{
	/* Acquire: pairs with shfi_job_advance(), for the bytes of a job done. */
	return atomic_load_explicit(&offer->state, memory_order_acquire);
}

/* Acquire and release: pairs with shfi_job_open() and shfi_job_state(). */
static inline bool shfi_offer_advance(struct shfi_copy_offer *offer,
				      uint32_t from, uint32_t to)
{
	return atomic_compare_exchange_strong(&offer->state, &from, to);
}

/* Returns the state that it had. */
static inline uint32_t shfi_offer_close(struct shfi_copy_offer *offer,
					uint32_t id)
{
	uint32_t state = atomic_exchange(&offer->state, id + SHFI_OFFER_CLOSED);

	/* Pairs with the fence in shfi_visit_begin(). */
	atomic_thread_fence(memory_order_seq_cst);
	return state;
}

/* Hints. Relaxed: nothing else is read on the strength of them. */

static inline uint32_t shfi_hint(_Atomic uint32_t *hint)
{
	return atomic_load_explicit(hint, memory_order_relaxed);
}

static inline void shfi_set_hint(_Atomic uint32_t *hint, uint32_t value)
{
	/* The other end reads the line often, so leave it clean. */
	if (shfi_hint(hint) != value)
		atomic_store_explicit(hint, value, memory_order_relaxed);
}

#endif
