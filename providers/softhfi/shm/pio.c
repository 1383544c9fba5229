// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "pio.h"

#include "../transport/path.h"

/* Entries that only responses may take, so that requests cannot hold them up. */
#define RESERVED_ENTRIES 32

/* Datagrams cannot wait for ever, so connected QPs must leave them something. */
#define DATAGRAM_ENTRIES 16
#define DATAGRAM_BYTES (16U << 10)

/* Light traffic keeps to this much of the eager ring; the rest stays untouched. */
#define EAGER_WARM_SIZE (32U << 10)

/* A reference takes eager credit, so that few stand before another QP's packets. */
#define REFERENCE_CHARGE (SHFI_EAGER_SIZE / 4)

/* With this many in flight, lines are claimed this far ahead of their use. */
#define STREAM_ENTRIES 4
#define PREFETCH_DISTANCE 8
#define PREFETCH_BYTES 2048
#define PREFETCH_MOST 1024

void shfi_pio_init(struct shfi_pio *pio, struct shfi_ring *ring,
		   const struct shfi_credit *piggyback)
{
	WRITE_ONCE(pio->ring, ring);
	WRITE_ONCE(pio->head, 0);
	WRITE_ONCE(pio->tail, 0);
	pio->piggyback = piggyback;
	pio->path = SHFI_NO_PATH;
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

static SHFI_SIDE_PATH void announce(struct shfi_pio *pio, union shfi_path path)
{
	pio->counters = shfi_counters_at(pio->wire, path.source);
	shfi_ring_entry(pio->ring, pio->head)->body.head.route = pio->path =
		path.word;
	shfi_ring_publish(
		pio->ring, pio->head,
		(struct shfi_entry_control){ .op = SHFI_OP_PATH,
					     .credit = *pio->piggyback });
	pio->sent[pio->head % SHFI_RING_ENTRIES] =
		(struct shfi_sent_entry){ .eager_end = pio->eager_head };
	WRITE_ONCE(pio->head, pio->head + 1);
}

bool shfi_pio_reserve(struct shfi_pio *pio, const struct shfi_packet *header,
		      struct shfi_pio_place *place)
{
	bool datagram = shfi_op_is_datagram(header->op);
	uint32_t reserved =
		shfi_op_is_response(header->op) ?
			0 :
			RESERVED_ENTRIES + (datagram ? 0 : DATAGRAM_ENTRIES);

	bool is_small = shfi_entry_holds_payload(header);

	/* One more, for the path. That is announced only if the packet is sure to follow. */
	if (pio->head - pio->tail + 1 >= SHFI_RING_ENTRIES - reserved ||
	    (!is_small &&
	     !find_eager(pio, header->length, datagram ? 0 : DATAGRAM_BYTES,
			 &place->eager_start)))
		return false;
	if (unlikely(header->path.word != pio->path))
		announce(pio, header->path);
	if (is_small) {
		place->payload = shfi_entry_payload(
			&shfi_ring_entry(pio->ring, pio->head)->body, header);
		place->eager_start = place->eager_end = pio->eager_head;
	} else {
		place->payload =
			pio->ring->eager + place->eager_start % SHFI_EAGER_SIZE;
		place->eager_end = place->eager_start +
				   roundup(header->length, SHFI_CACHE_LINE);
	}
	return true;
}

/*
 * Takes lines from the reader's cache before we need them. An entry only in a
 * stream: a reader that has caught up looks at the next, and would take it back.
 */
static void claim_lines_ahead(struct shfi_pio *pio,
			      const struct shfi_pio_place *place)
{
	uint32_t size = place->eager_end - place->eager_start;
	uint32_t next = place->eager_end;

	if (pio->head - pio->tail >= STREAM_ENTRIES) {
		shfi_claim_line(shfi_ring_entry(pio->ring,
						pio->head + PREFETCH_DISTANCE));
		next = place->eager_start + PREFETCH_BYTES;
	}
	if (size > PREFETCH_MOST)
		return;
	for (uint32_t at = 0; at < size; at += SHFI_CACHE_LINE)
		shfi_claim_line(pio->ring->eager +
				(next + at) % SHFI_EAGER_SIZE);
}

static void publish(struct shfi_pio *pio, struct shfi_qp *qp,
		    const struct shfi_packet *header,
		    const struct shfi_pio_place *place)
{
	bool unanswered = shfi_op_is_response(header->op) ||
			  (header->flags & SHFI_UNRELIABLE);

	shfi_ring_publish(
		pio->ring, pio->head,
		(struct shfi_entry_control){ .op = header->op,
					     .flags = header->flags,
					     .credit = *pio->piggyback });
	claim_lines_ahead(pio, place);

	pio->eager_head = place->eager_end;
	pio->sent[pio->head % SHFI_RING_ENTRIES] = (struct shfi_sent_entry){
		.requester = unanswered ? NULL : qp,
		.psn_and_receipt = shfi_packet_last_psn(header) << 8 |
				   (shfi_op_needs_response(header->op) ?
					    SHFI_ACCEPTED :
					    SHFI_EXECUTED),
		.eager_end = pio->eager_head,
	};
	WRITE_ONCE(pio->head, pio->head + 1);
}

void shfi_pio_commit(struct shfi_pio *pio, struct shfi_qp *qp,
		     const struct shfi_packet *header,
		     const struct shfi_pio_place *place)
{
	shfi_entry_encode(&shfi_ring_entry(pio->ring, pio->head)->body, header,
			  place->eager_start % SHFI_EAGER_SIZE);
	publish(pio, qp, header, place);
}

bool shfi_pio_send_reference(struct shfi_pio *pio, struct shfi_qp *qp,
			     const struct shfi_packet *header,
			     const struct shfi_reference *reference)
{
	struct shfi_packet charge = { .op = header->op,
				      .length = REFERENCE_CHARGE,
				      .path = header->path };
	struct shfi_pio_place place;

	if (!shfi_pio_reserve(pio, &charge, &place))
		return false;
	shfi_entry_encode_reference(
		&shfi_ring_entry(pio->ring, pio->head)->body, header,
		reference);
	publish(pio, qp, header, &place);
	return true;
}

enum shfi_send_result shfi_pio_send(struct shfi_pio *pio, struct shfi_qp *qp,
				    const struct shfi_message *message,
				    const struct shfi_packet *header)
{
	struct shfi_trial trial = { .mode = SHFI_COPY_PLAIN };
	struct shfi_pio_place place;

	if (!shfi_pio_reserve(pio, header, &place))
		return SHFI_BLOCKED;
	if (header->length >= SHFI_STREAMING_SIZE)
		trial = shfi_stores_choose(&pio->stores);
	if (!shfi_message_payload(message, place.payload, header->length,
				  trial.mode))
		return SHFI_FAULT;
	shfi_stores_learn(&trial, header->length);
	shfi_pio_commit(pio, qp, header, &place);
	return SHFI_SENT;
}

int shfi_pio_read_tally(struct shfi_pio *pio, struct shfi_credit credit,
			bool *any_refused)
{
	int freed = (int16_t)(credit.consumed - pio->tail);

	/* The tally in an entry can be older than one that we read directly. */
	if (freed <= 0)
		return freed < -SHFI_RING_ENTRIES ? -1 : 0;
	if ((uint32_t)freed > pio->head - pio->tail)
		return -1;
	*any_refused = credit.refused != pio->refused;
	pio->refused = credit.refused;
	return freed;
}

struct shfi_sent_entry shfi_pio_reclaim(struct shfi_pio *pio, bool any_refused)
{
	struct shfi_sent_entry sent = pio->sent[pio->tail % SHFI_RING_ENTRIES];
	uint8_t refusal = unlikely(any_refused) ?
				  shfi_ring_take_refused(pio->ring, pio->tail) :
				  SHFI_TAKEN;

	if (refusal != SHFI_TAKEN)
		sent.psn_and_receipt = (sent.psn_and_receipt & ~0xffU) |
				       (refusal == SHFI_SEND_AGAIN ?
						SHFI_RETURNED :
						SHFI_IN_DOUBT);
	pio->eager_tail = sent.eager_end;
	WRITE_ONCE(pio->tail, pio->tail + 1);
	return sent;
}

void shfi_pio_forget(struct shfi_pio *pio, const struct shfi_qp *qp)
{
	for (uint32_t position = pio->tail; position != pio->head; position++) {
		struct shfi_sent_entry *sent =
			&pio->sent[position % SHFI_RING_ENTRIES];

		if (sent->requester == qp)
			sent->requester = NULL;
	}
}
