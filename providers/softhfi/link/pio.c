// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "pio.h"

/* Entries that only responses may take, so that requests cannot hold them up. */
#define RESERVED_ENTRIES 32

/* Datagrams cannot wait for ever, so connected QPs must leave them something. */
#define DATAGRAM_ENTRIES 16
#define DATAGRAM_BYTES (16U << 10)

/* Light traffic keeps to this much of the eager ring; the rest stays untouched. */
#define EAGER_WARM_SIZE (32U << 10)

#define PREFETCH_DISTANCE 8

void shfi_pio_init(struct shfi_pio *pio, struct shfi_ring *ring,
		   const struct shfi_tally *piggyback)
{
	WRITE_ONCE(pio->ring, ring);
	WRITE_ONCE(pio->head, 0);
	WRITE_ONCE(pio->tail, 0);
	pio->piggyback = piggyback;
	pio->eager_head = 0;
	pio->eager_tail = 0;
	pio->refused = 0;
}

/* Finds room in one piece. Returns false if there is none. */
static bool find_eager(struct shfi_pio *pio, uint32_t length, uint32_t spare,
		       uint32_t *start)
{
	uint32_t offset = pio->eager_head % SHFI_EAGER_SIZE;
	uint32_t next_lap = pio->eager_head - offset + SHFI_EAGER_SIZE;

	if (pio->head == pio->tail && offset >= EAGER_WARM_SIZE) {
		pio->eager_head = next_lap;
		pio->eager_tail = next_lap;
		offset = 0;
	}
	*start = offset + length > SHFI_EAGER_SIZE ? next_lap : pio->eager_head;
	return *start + length + spare - pio->eager_tail <= SHFI_EAGER_SIZE;
}

enum shfi_send_result shfi_pio_send(struct shfi_pio *pio,
				    struct shfi_transport *tr,
				    const struct shfi_message *message,
				    const struct shfi_packet *header,
				    enum shfi_copy_mode mode)
{
	bool response = shfi_op_is_response(header->op);
	bool datagram = shfi_op_is_datagram(header->op);
	uint32_t reserved =
		response ? 0 :
			   RESERVED_ENTRIES + (datagram ? 0 : DATAGRAM_ENTRIES);
	struct shfi_entry_body body;
	uint32_t start;

	if (pio->head - pio->tail >= SHFI_RING_ENTRIES - reserved)
		return SHFI_BLOCKED;

	/* Built aside: the reader polls the entry, and would take its line back. */
	if (shfi_entry_holds_payload(header)) {
		shfi_entry_encode(&body, header, 0);
		if (!shfi_message_payload(message,
					  shfi_entry_payload(&body, header),
					  header->length, SHFI_COPY_PLAIN))
			return SHFI_FAULT;
	} else {
		if (!find_eager(pio, header->length,
				datagram ? 0 : DATAGRAM_BYTES, &start))
			return SHFI_BLOCKED;
		if (!shfi_message_payload(
			    message, pio->ring->eager + start % SHFI_EAGER_SIZE,
			    header->length, mode))
			return SHFI_FAULT;
		shfi_entry_encode(&body, header, start % SHFI_EAGER_SIZE);
		pio->eager_head =
			start + roundup(header->length, SHFI_CACHE_LINE);
	}
	shfi_ring_entry(pio->ring, pio->head)->body = body;
	shfi_ring_publish(
		pio->ring, pio->head,
		(struct shfi_entry_control){ .op = header->op,
					     .flags = header->flags,
					     .tally = *pio->piggyback });
	__builtin_prefetch(
		shfi_ring_entry(pio->ring, pio->head + PREFETCH_DISTANCE), 1);

	pio->sent[pio->head % SHFI_RING_ENTRIES] = (struct shfi_sent_entry){
		.requester = response || (header->flags & SHFI_UNRELIABLE) ?
				     NULL :
				     tr,
		.psn = shfi_packet_last_psn(header),
		.receipt = shfi_op_needs_response(header->op) ? SHFI_ACCEPTED :
								SHFI_EXECUTED,
		.eager_end = pio->eager_head,
	};
	WRITE_ONCE(pio->head, pio->head + 1);
	return SHFI_SENT;
}

int shfi_pio_read_tally(struct shfi_pio *pio, struct shfi_tally tally,
			bool *any_refused)
{
	int freed = (int16_t)(tally.consumed - pio->tail);

	/* The tally in an entry can be older than one that we read directly. */
	if (freed <= 0)
		return freed < -SHFI_RING_ENTRIES ? -1 : 0;
	if ((uint32_t)freed > pio->head - pio->tail)
		return -1;
	*any_refused = tally.refused != pio->refused;
	pio->refused = tally.refused;
	return freed;
}

struct shfi_sent_entry shfi_pio_reclaim(struct shfi_pio *pio, bool any_refused)
{
	struct shfi_sent_entry sent = pio->sent[pio->tail % SHFI_RING_ENTRIES];

	if (unlikely(any_refused) &&
	    shfi_ring_take_refused(pio->ring, pio->tail))
		sent.receipt = SHFI_IN_DOUBT;
	pio->eager_tail = sent.eager_end;
	WRITE_ONCE(pio->tail, pio->tail + 1);
	return sent;
}

void shfi_pio_forget(struct shfi_pio *pio, const struct shfi_transport *tr)
{
	for (uint32_t position = pio->tail; position != pio->head; position++) {
		struct shfi_sent_entry *sent =
			&pio->sent[position % SHFI_RING_ENTRIES];

		if (sent->requester == tr)
			sent->requester = NULL;
	}
}
