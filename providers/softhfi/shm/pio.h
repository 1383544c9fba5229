/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Programmed I/O: stores packets straight into the peer's header queue and
 * eager buffers, and accounts for the credit. The lane's lock guards it.
 */
#ifndef SHFI_SHM_PIO_H
#define SHFI_SHM_PIO_H

#include "../transport/wire.h"
#include "entry.h"
#include "stores.h"

/* What we remember of an entry until the peer has consumed it. */
struct shfi_sent_entry {
	struct shfi_qp *requester; /* NULL if nobody wants a receipt */
	uint32_t psn_and_receipt; /* the last PSN, above 8 bits */
	uint32_t eager_end;
};

static inline enum shfi_receipt shfi_receipt_of(struct shfi_sent_entry sent)
{
	return (uint8_t)sent.psn_and_receipt;
}

struct shfi_pio {
	struct shfi_ring *ring;
	const struct shfi_credit *piggyback;
	uint64_t path; /* the last that was announced */
	struct shfi_counters *counters; /* of its port */
	/* These run freely. */
	uint32_t head, tail;
	uint32_t eager_head, eager_tail;
	uint16_t refused; /* as of the last tally */
	struct shfi_wire *wire;
	struct shfi_stores stores;
	struct shfi_sent_entry sent[SHFI_RING_ENTRIES];
};

void shfi_pio_init(struct shfi_pio *pio, struct shfi_ring *ring,
		   const struct shfi_credit *piggyback);

/* Where the next packet's payload goes. */
struct shfi_pio_place {
	char *payload;
	uint32_t eager_start, eager_end;
};

/* Returns false if there is no credit. What is never committed is not taken. */
bool shfi_pio_reserve(struct shfi_pio *pio, const struct shfi_packet *header,
		      struct shfi_pio_place *place);
void shfi_pio_commit(struct shfi_pio *pio, struct shfi_qp *qp,
		     const struct shfi_packet *header,
		     const struct shfi_pio_place *place);

/* Both, for @header with the next bytes of @message. Never returns SHFI_QUEUED. */
enum shfi_send_result shfi_pio_send(struct shfi_pio *pio, struct shfi_qp *qp,
				    const struct shfi_message *message,
				    const struct shfi_packet *header);

/* Returns false if there is no credit. */
bool shfi_pio_send_reference(struct shfi_pio *pio, struct shfi_qp *qp,
			     const struct shfi_packet *header,
			     const struct shfi_reference *reference);

/*
 * Returns how many more entries @tally frees, or -1 if it cannot be true. The
 * caller takes that many with shfi_pio_reclaim(), passing on @any_refused.
 */
int shfi_pio_read_tally(struct shfi_pio *pio, struct shfi_credit credit,
			bool *any_refused);
struct shfi_sent_entry shfi_pio_reclaim(struct shfi_pio *pio, bool any_refused);

/* Whether the oldest entry's receipt, if not refused, includes that of @sent. */
static inline bool shfi_pio_next_says_more(const struct shfi_pio *pio,
					   const struct shfi_sent_entry *sent)
{
	const struct shfi_sent_entry *next =
		&pio->sent[pio->tail % SHFI_RING_ENTRIES];

	return next->requester == sent->requester &&
	       shfi_receipt_of(*next) == SHFI_EXECUTED &&
	       shfi_receipt_of(*sent) == SHFI_EXECUTED;
}

void shfi_pio_forget(struct shfi_pio *pio, const struct shfi_qp *qp);

static inline bool shfi_pio_is_filling(const struct shfi_pio *pio)
{
	return pio->head - pio->tail > SHFI_RING_ENTRIES / 2 ||
	       pio->eager_head - pio->eager_tail > SHFI_EAGER_SIZE / 2;
}

/* Needs no lock. */
static inline bool shfi_pio_in_flight(const struct shfi_pio *pio)
{
	return READ_ONCE(pio->head) != READ_ONCE(pio->tail);
}

#endif
