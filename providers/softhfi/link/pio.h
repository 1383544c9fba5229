/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Programmed I/O: stores packets straight into the peer's header queue and
 * eager buffers, and accounts for the credit. The lane's lock guards it.
 */
#ifndef SHFI_LINK_PIO_H
#define SHFI_LINK_PIO_H

#include "../transport/wire.h"
#include "entry.h"

/* What we remember of an entry until the peer has consumed it. */
struct shfi_sent_entry {
	struct shfi_transport *requester; /* NULL if nobody wants a receipt */
	uint32_t psn : 24, receipt : 8;
	uint32_t eager_end;
};

struct shfi_pio {
	struct shfi_ring *ring;
	const struct shfi_tally *piggyback;
	/* These run freely. */
	uint32_t head, tail;
	uint32_t eager_head, eager_tail;
	uint16_t refused; /* as of the last tally */
	struct shfi_sent_entry sent[SHFI_RING_ENTRIES];
};

void shfi_pio_init(struct shfi_pio *pio, struct shfi_ring *ring,
		   const struct shfi_tally *piggyback);

/* Sends @header with the next bytes of @message. Never returns SHFI_QUEUED. */
enum shfi_send_result shfi_pio_send(struct shfi_pio *pio,
				    struct shfi_transport *tr,
				    const struct shfi_message *message,
				    const struct shfi_packet *header,
				    enum shfi_copy_mode mode);

/*
 * Returns how many more entries @tally frees, or -1 if it cannot be true. The
 * caller takes that many with shfi_pio_reclaim(), passing on @any_refused.
 */
int shfi_pio_read_tally(struct shfi_pio *pio, struct shfi_tally tally,
			bool *any_refused);
struct shfi_sent_entry shfi_pio_reclaim(struct shfi_pio *pio, bool any_refused);

void shfi_pio_forget(struct shfi_pio *pio, const struct shfi_transport *tr);

/* Needs no lock. */
static inline bool shfi_pio_in_flight(const struct shfi_pio *pio)
{
	return READ_ONCE(pio->head) != READ_ONCE(pio->tail);
}

#endif
