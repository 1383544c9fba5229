/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Link memory, and every atomic access to it. A change here changes
 * SHFI_ABI_VERSION. The peer can write all of it at any time, so whatever is
 * read from it is read once, and bounded before use.
 */
#ifndef SHFI_SHM_RING_H
#define SHFI_SHM_RING_H

#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <string.h>

#include "../tid/owner.h"
#include "../transport/packet.h"
#include "../util/barrier.h"

#define SHFI_RING_ENTRIES 512
#define SHFI_EAGER_SIZE (512U << 10)
#define SHFI_ENTRY_ROOM 40
#define SHFI_CLAIMS 1024

/* An entry that is no packet. Its @head.route is the path of those that follow. */
#define SHFI_OP_PATH 0x80

/* What a reader has done with a ring: both credit and acknowledgement. */
struct shfi_credit {
	uint16_t consumed;
	uint16_t refused; /* of those */
};

struct shfi_entry_control {
	_Alignas(8) uint16_t tag; /* its position in the ring, plus one */
	uint8_t op;
	uint8_t flags;
	struct shfi_credit credit; /* the writer's, of the opposite ring */
};

/* Whole words, as a compiler would read the line back to store a bit field. */
struct shfi_entry_head {
	uint64_t route; /* from the lowest: QP, 24 bits; MTU, 8; PSN, 24; syndrome, 8 */
	uint64_t load; /* length, 16; first eager line, 16; immediate data, 32 */
};

struct shfi_entry_body {
	struct shfi_entry_head head;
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

enum shfi_watching {
	SHFI_UNWATCHED, /* ring the doorbell */
	SHFI_WATCHED,
	SHFI_SETTLED, /* and the reader will do the writer's fence before it stops */
};

/* One direction of a lane. All zeroes is its state at the start. */
struct shfi_ring {
	/* The reader writes these. */
	SHFI_APART _Atomic uint32_t credit;
	SHFI_APART _Atomic uint32_t watching; /* enum shfi_watching */
	_Atomic uint32_t cpu; /* where the reader last waited, plus one */
	SHFI_APART _Atomic uint8_t refused[SHFI_RING_ENTRIES];

	/* The writer writes these. */
	SHFI_APART struct shfi_entry entries[SHFI_RING_ENTRIES];
	_Alignas(4096) char eager[SHFI_EAGER_SIZE];
};

struct shfi_link_memory {
	struct shfi_ring rings[SHFI_LANES][2]; /* by lane, then by reader */
	struct shfi_tid_table tid_tables[SHFI_LANES]
					[2]; /* by lane, then by owner */
	_Atomic uint32_t claims[SHFI_CLAIMS]; /* see choice.h */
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
	return &ring->entries[position % SHFI_RING_ENTRIES];
}

/* Entries */

static inline void shfi_ring_publish(struct shfi_ring *ring, uint32_t position,
				     struct shfi_entry_control control)
{
	union shfi_control_word value = { .control = control };

	value.control.tag = position + 1;
	/* Release: shfi_ring_peek() sees the body and the eager payload. */
	atomic_store_explicit(&shfi_ring_entry(ring, position)->control,
			      value.word, memory_order_release);
}

/* Returns true if the entry at @position has been published. */
static inline bool shfi_ring_peek(struct shfi_ring *ring, uint32_t position,
				  struct shfi_entry_control *control)
{
	/* Acquire: pairs with shfi_ring_publish(). */
	union shfi_control_word value = {
		.word = atomic_load_explicit(
			&shfi_ring_entry(ring, position)->control,
			memory_order_acquire),
	};

	*control = value.control;
	return control->tag == (uint16_t)(position + 1);
}

static inline void shfi_ring_fetch(struct shfi_ring *ring, uint32_t position,
				   struct shfi_entry_body *body)
{
	memcpy(body, &shfi_ring_entry(ring, position)->body, sizeof(*body));
	/* The compiler must not go back to the original instead of the copy. */
	__asm__ volatile("" : : "r"(body) : "memory");
}

/* Only the head, and into registers. */
static inline struct shfi_entry_head
shfi_ring_fetch_head(struct shfi_ring *ring, uint32_t position)
{
	const struct shfi_entry_head *head =
		&shfi_ring_entry(ring, position)->body.head;

	return (struct shfi_entry_head){ READ_ONCE(head->route),
					 READ_ONCE(head->load) };
}

/* Credit */

static inline void shfi_ring_return_credit(struct shfi_ring *ring,
					   struct shfi_credit credit)
{
	union shfi_credit_word value = { .credit = credit };

	/*
	 * Release: by shfi_ring_credit(), we have finished with the entries and
	 * their effects and refusals can be seen. So does the tally that
	 * shfi_ring_publish() carries.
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

/* Relaxed, both: the tally carries the mark one way, and the entry the other. */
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
 * each, at least one sees the other's store. That fence costs a stream a sixth of
 * its rate, so its reader takes it over. tests/model/doorbell.pml checks it all.
 */

/* Returns true if the reader now owes the writer's fence. */
static inline bool shfi_ring_settle(struct shfi_ring *ring)
{
	uint32_t watched = SHFI_WATCHED;

	return shfi_takes_barriers &&
	       atomic_compare_exchange_strong(&ring->watching, &watched,
					      SHFI_SETTLED);
}

static inline void shfi_ring_ask_for_doorbell(struct shfi_ring *ring,
					      bool settled)
{
	atomic_store_explicit(&ring->watching, SHFI_UNWATCHED,
			      memory_order_relaxed);
	/* Both pair with shfi_ring_claim_doorbell(). */
	atomic_thread_fence(memory_order_seq_cst);
	if (unlikely(settled))
		shfi_barrier_everywhere();
}

static inline bool shfi_ring_is_watched(struct shfi_ring *ring)
{
	return atomic_load_explicit(&ring->watching, memory_order_relaxed);
}

/* Returns true if the caller must ring. The reader then watches again. */
static inline bool shfi_ring_claim_doorbell(struct shfi_ring *ring)
{
	/* Pairs with the barrier in shfi_ring_ask_for_doorbell(). */
	atomic_signal_fence(memory_order_seq_cst);
	if (atomic_load_explicit(&ring->watching, memory_order_relaxed) ==
		    SHFI_SETTLED &&
	    shfi_takes_barriers)
		return false;
	/* Pairs with the fence there. */
	atomic_thread_fence(memory_order_seq_cst);
	return !shfi_ring_is_watched(ring) &&
	       !atomic_exchange_explicit(&ring->watching, SHFI_WATCHED,
					 memory_order_relaxed);
}

/* Hints. Relaxed: nothing else is read on the strength of them. */

static inline bool shfi_ring_reader_is_on(struct shfi_ring *ring, int cpu)
{
	return atomic_load_explicit(&ring->cpu, memory_order_relaxed) ==
	       (uint32_t)cpu + 1;
}

static inline void shfi_ring_set_cpu(struct shfi_ring *ring, int cpu)
{
	/* The writer reads this line for every packet, so leave it clean. */
	if (!shfi_ring_reader_is_on(ring, cpu))
		atomic_store_explicit(&ring->cpu, cpu + 1,
				      memory_order_relaxed);
}

#endif
