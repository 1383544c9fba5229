/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Link memory, and every atomic access to it. A change here changes
 * SHFI_ABI_VERSION. The peer can write all of it at any time, so whatever is
 * read from it is read once, and bounded before use.
 */
#ifndef SHFI_SHM_RING_H
#define SHFI_SHM_RING_H

#include <rdma/softhfi-abi.h>

#include "../tid/table.h"
#include "../transport/packet.h"

#define SHFI_RING_ENTRIES 512
#define SHFI_BATCH_ENTRIES 16 /* the most that a reader takes at a time */
#define SHFI_EAGER_SIZE (512U << 10)
#define SHFI_ENTRY_ROOM 40
#define SHFI_WRITE_ROOM (SHFI_ENTRY_ROOM - 16) /* after the RDMA header */
#define SHFI_CLAIMS 1024

/* An entry that is no packet. It announces the path of the packets that follow it. */
#define SHFI_OP_PATH 0x80

/* A credit return: what a reader has done with a ring. It also serves as the acknowledgement. */
struct shfi_credit {
	uint16_t consumed;
	uint16_t refused; /* of those */
};

struct shfi_entry_control {
	_Alignas(8) uint16_t sequence; /* see shfi_sequence_at() */
	uint8_t op;
	uint8_t flags;
	struct shfi_credit credit; /* the writer's, of the opposite ring */
};

/* Whole words, as a compiler would read the line back to store a bit field. */
struct shfi_entry_head {
	uint32_t dest_qp_and_mtu; /* 24 bits, and 8 above them */
	uint32_t psn_and_syndrome; /* likewise */
	uint32_t length_and_line; /* 16 bits each; the line is the payload's first in the eager buffers */
	uint32_t imm;
};

struct shfi_entry_body {
	union {
		struct shfi_entry_head head;
		uint64_t path; /* of SHFI_OP_PATH */
	};
	union {
		/* A small payload ends where this does. */
		char room[SHFI_ENTRY_ROOM];
		SHFI_EXTENDED_HEADERS;
		struct {
			char write_header[16];
			struct shfi_reference reference;
		};
	};
};

struct shfi_entry {
	_Atomic uint64_t control;
	struct shfi_entry_body body;
};

enum shfi_refusal {
	SHFI_TAKEN,
	SHFI_REFUSED,
	SHFI_SEND_AGAIN, /* by value, and at the cost of no retry */
};

/* One direction of a lane. All zeroes is its state at the start. */
struct shfi_ring {
	/* The reader writes these. */
	SHFI_APART _Atomic uint32_t credit;
	SHFI_APART _Atomic uint32_t watching; /* see enum shfi_news */
	_Atomic uint32_t cpu; /* where the reader last waited, plus one */
	SHFI_APART _Atomic uint8_t refused[SHFI_RING_ENTRIES];

	/* The writer writes these. An idle ring keeps to one page. */
	SHFI_APART struct shfi_entry entries[SHFI_RING_ENTRIES];
	/* Never published, so that a reader that walks through a batch stops at the ring's end. */
	struct shfi_entry past_end[SHFI_BATCH_ENTRIES];
	_Alignas(4096) char eager[SHFI_EAGER_SIZE];
};

struct shfi_link_memory {
	struct shfi_ring rings[SHFI_LANES][2]; /* by lane, then by reader */
	struct shfi_tid_table tid_tables[SHFI_LANES]
					[2]; /* by lane, then by owner */
	_Atomic uint32_t claims[SHFI_CLAIMS]; /* see shfi_claim_lane() */
	struct shfi_peer_info peer_info[2];
};

SHFI_ASSERT_SIZE(struct shfi_entry, SHFI_CACHE_LINE);
SHFI_ASSERT_SIZE(struct shfi_link_memory, SHFI_LINK_MEMORY_SIZE);

union shfi_control_word {
	struct shfi_entry_control control;
	uint64_t word;
};

union shfi_credit_word {
	struct shfi_credit credit;
	uint32_t word;
};

static inline struct shfi_entry *shfi_ring_entry(struct shfi_ring *ring,
						 uint32_t position)
{
	return ring->entries + position % SHFI_RING_ENTRIES;
}

/* Entries */

/* One lap ahead, so that a ring of zeroes is empty, and the numbers wrap only at the ring's end. */
static inline uint16_t shfi_sequence_at(uint32_t position)
{
	return position + SHFI_RING_ENTRIES;
}

static inline void shfi_entry_publish(struct shfi_entry *entry,
				      uint32_t position,
				      struct shfi_entry_control control)
{
	union shfi_control_word value = { .control = control };

	value.control.sequence = shfi_sequence_at(position);
	/* Release: shfi_ring_peek() sees the body and the eager payload. */
	atomic_store_explicit(&entry->control, value.word,
			      memory_order_release);
}

/* A reader passes the control word around whole, as a compiler would keep putting its fields together again. */
static inline struct shfi_entry_control shfi_control_of(uint64_t word)
{
	return (union shfi_control_word){ .word = word }.control;
}

/* Returns true if the entry at @position has been published. */
static inline bool shfi_ring_peek(struct shfi_ring *ring, uint32_t position,
				  uint64_t *control)
{
	/* Acquire: pairs with shfi_entry_publish(). */
	*control =
		atomic_load_explicit(&shfi_ring_entry(ring, position)->control,
				     memory_order_acquire);
	return shfi_control_of(*control).sequence == shfi_sequence_at(position);
}

/*
 * The same for @entry, which is @distance after one that had @control, and must have the same
 * but for its sequence.
 */
static inline bool shfi_entry_follows(struct shfi_entry *entry,
				      uint64_t control, unsigned int distance)
{
	union shfi_control_word step = { { .sequence = 1 } };

	/* Acquire: pairs with shfi_entry_publish(). */
	return atomic_load_explicit(&entry->control, memory_order_acquire) ==
	       control + distance * step.word;
}

/* Credit */

static inline void shfi_ring_return_credit(struct shfi_ring *ring,
					   struct shfi_credit credit)
{
	union shfi_credit_word value = { .credit = credit };

	/*
	 * Release: pairs with shfi_ring_credit(). We have finished with the entries, and their
	 * effects and refusals can be seen. shfi_entry_publish() does the same for the copy in an entry.
	 */
	atomic_store_explicit(&ring->credit, value.word, memory_order_release);
}

static inline struct shfi_credit shfi_ring_credit(struct shfi_ring *ring)
{
	/* Acquire: pairs with shfi_ring_return_credit(). */
	union shfi_credit_word value = {
		.word = atomic_load_explicit(&ring->credit,
					     memory_order_acquire),
	};

	return value.credit;
}

/* Relaxed, both: the credit return carries the mark to the writer, and the next entry back. */
static inline void shfi_ring_mark_refused(struct shfi_ring *ring,
					  uint32_t position,
					  enum shfi_refusal refusal)
{
	atomic_store_explicit(&ring->refused[position % SHFI_RING_ENTRIES],
			      refusal, memory_order_relaxed);
}

static inline uint8_t shfi_ring_take_refused(struct shfi_ring *ring,
					     uint32_t position)
{
	return atomic_exchange_explicit(
		&ring->refused[position % SHFI_RING_ENTRIES], 0,
		memory_order_relaxed);
}

/*
 * The doorbell. One side stores its news and then loads @watching; the other
 * stores @watching and then loads the news. With a full fence in the middle of
 * each, at least one sees the other's store. tests/model checks this.
 */

/* The reader wants to be woken by each kind of news whose bit is clear in @watching. */
enum shfi_news {
	SHFI_NEWS_FOR_POLLERS = 1, /* what may end in a completion */
	SHFI_NEWS_ONE_SIDED = 2,
	SHFI_ALL_NEWS = SHFI_NEWS_FOR_POLLERS | SHFI_NEWS_ONE_SIDED,
	/* A waiter sleeps on @watching, as a futex, and is to be woken in place of the progress thread. */
	SHFI_HAS_WAITER = 4,
};

static inline void shfi_ring_ask_for_doorbell(struct shfi_ring *ring,
					      enum shfi_news news)
{
	/* Release: pairs with shfi_ring_remove_waiter(), whose caller then sees that the ticks have ended. */
	atomic_fetch_and_explicit(&ring->watching, ~news, memory_order_release);
	/* Pairs with the fence in shfi_ring_claim_doorbell(). */
	atomic_thread_fence(memory_order_seq_cst);
}

static inline void shfi_ring_add_waiter(struct shfi_ring *ring)
{
	atomic_store_explicit(&ring->watching, SHFI_HAS_WAITER,
			      memory_order_relaxed);
	/* Likewise. */
	atomic_thread_fence(memory_order_seq_cst);
}

static inline void shfi_ring_remove_waiter(struct shfi_ring *ring)
{
	uint32_t expected = SHFI_HAS_WAITER;

	/*
	 * Sequentially consistent: pairs with the store to @ticks in renew_lease(), by way of
	 * shfi_ring_ask_for_doorbell(); and if it fails, with the fence in shfi_ring_claim_doorbell().
	 */
	atomic_compare_exchange_strong(&ring->watching, &expected,
				       SHFI_ALL_NEWS);
}

/*
 * Returns SHFI_ALL_NEWS if the caller need not ring for its @news. Otherwise it returns what the
 * reader had asked for, and the reader watches for all news again.
 */
static inline uint32_t shfi_ring_claim_doorbell(struct shfi_ring *ring,
						uint8_t news)
{
	uint32_t watching;

	/* Pairs with the fences above. */
	atomic_thread_fence(memory_order_seq_cst);
	watching = shfi_hint(&ring->watching);
	if (likely(watching == SHFI_ALL_NEWS) || !(news & ~watching))
		return SHFI_ALL_NEWS;
	return atomic_exchange_explicit(&ring->watching, SHFI_ALL_NEWS,
					memory_order_relaxed);
}

/*
 * The two ends of a connection must take the same lane, though their service levels may differ. So
 * the first to come leaves its choice in a claim, with a count of the QPs that go by it. Connections
 * that share a claim share its lane. Relaxed, both: the word is all that there is to agree on.
 */

/* A peer that keeps changing a claim only spoils its own link. */
#define SHFI_CLAIM_ATTEMPTS 1000

static inline unsigned int shfi_claim_lane(_Atomic uint32_t *claim,
					   unsigned int wanted)
{
	uint32_t old = atomic_load_explicit(claim, memory_order_relaxed), new;
	int attempts = SHFI_CLAIM_ATTEMPTS;

	do
		new = (old < SHFI_LANES ? wanted : old) + SHFI_LANES;
	while (!atomic_compare_exchange_strong_explicit(claim, &old, new,
							memory_order_relaxed,
							memory_order_relaxed) &&
	       --attempts);
	return new % SHFI_LANES;
}

static inline void shfi_unclaim_lane(_Atomic uint32_t *claim)
{
	atomic_fetch_sub_explicit(claim, SHFI_LANES, memory_order_relaxed);
}

#endif
