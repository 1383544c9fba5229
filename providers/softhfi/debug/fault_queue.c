// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "fault_queue.h"

/* How long a packet waits for another to overtake it. */
#define OVERTAKING_TIME (200 * SHFI_US)
/* Acknowledgements come on top of what has_room() allows. */
#define PARCEL_LIMIT (16 * SHFI_MOST_PARCELS)

struct shfi_parcel {
	TAILQ_ENTRY(shfi_parcel) entry;
	uint64_t due;
	struct shfi_flow *flow;
	uint8_t copies; /* that have yet to leave */
	bool damaged, gives_way;
	struct shfi_packet header;
	char payload[];
};

static void enqueue(struct shfi_carrier *carrier, struct shfi_parcel *parcel)
{
	struct shfi_parcel *last;

	if (!carrier->parcel_count++)
		TAILQ_INIT(&carrier->parcels);
	last = TAILQ_LAST(&carrier->parcels, shfi_parcels);
	if (last && last->gives_way) {
		last->gives_way = parcel->gives_way = false;
		last->due = parcel->due;
		TAILQ_INSERT_BEFORE(last, parcel, entry);
		return;
	}
	if (parcel->gives_way)
		parcel->due += OVERTAKING_TIME;
	TAILQ_INSERT_TAIL(&carrier->parcels, parcel, entry);
}

SHFI_SIDE_PATH enum shfi_send_result
shfi_spoil(struct shfi_carrier *carrier, struct shfi_binding *binding,
	   const struct shfi_message *message, const struct shfi_packet *header)
{
	struct shfi_parcel *parcel;
	unsigned int faults;

	if (shfi_op_is_datagram(header->op) &&
	    !shfi_carrier_has_room(carrier, NULL))
		return SHFI_BLOCKED;
	parcel = carrier->parcel_count < PARCEL_LIMIT ?
			 malloc(sizeof(*parcel) + header->length) :
			 NULL;
	/* Then it is lost like any other. */
	if (!parcel)
		return SHFI_SENT;
	if (header->length &&
	    !shfi_message_payload(message, parcel->payload, header->length,
				  SHFI_COPY_PLAIN)) {
		free(parcel);
		return SHFI_FAULT;
	}
	faults = shfi_fault_rng_draw(&binding->rng[shfi_role_of(header->op)]);
	shfi_count(&carrier->wire, SHFI_COUNT_INJECTED_FAULTS, !!faults);
	if (faults & 1U << SHFI_DROP) {
		free(parcel);
		return SHFI_SENT;
	}
	parcel->due = shfi_now() + shfi_faults.delay;
	parcel->flow = binding->flow;
	parcel->copies = faults & 1U << SHFI_DUPLICATE ? 2 : 1;
	parcel->damaged = faults & 1U << SHFI_CORRUPT;
	parcel->gives_way = faults & 1U << SHFI_REORDER;
	parcel->header = *header;
	enqueue(carrier, parcel);
	return SHFI_SENT;
}

static void dequeue(struct shfi_carrier *carrier, struct shfi_parcel *parcel)
{
	TAILQ_REMOVE(&carrier->parcels, parcel, entry);
	carrier->parcel_count--;
	free(parcel);
}

/* Returns false if the carrier has no room. */
static bool emit(struct shfi_carrier *carrier, struct shfi_parcel *parcel)
{
	struct shfi_message message = { .header = parcel->header,
					.inline_data = parcel->payload };
	struct shfi_outbound outbound = { parcel->flow, &message,
					  &message.header, parcel->damaged };

	for (; parcel->copies; parcel->copies--)
		if (carrier->ops->emit(carrier, &outbound) == SHFI_BLOCKED)
			return false;
	return true;
}

SHFI_SIDE_PATH void shfi_spoiler_release(struct shfi_carrier *carrier,
					 uint64_t now)
{
	struct shfi_parcel *parcel, *next;
	bool blocked = false;

	for (parcel = TAILQ_FIRST(&carrier->parcels);
	     parcel && parcel->due <= now; parcel = next) {
		next = TAILQ_NEXT(parcel, entry);
		if (emit(carrier, parcel))
			dequeue(carrier, parcel);
		else
			blocked = true;
		/* What is behind it must not pass, unless its flow is about to end. */
		if (blocked && (now != SHFI_NEVER || carrier->is_lane))
			break;
	}
	if (blocked)
		shfi_carrier_wake_at(carrier, shfi_now() + SHFI_MS);
	else if (parcel)
		shfi_carrier_wake_at(carrier, parcel->due);
}

void shfi_spoiler_disown(struct shfi_carrier *carrier,
			 const struct shfi_flow *flow)
{
	struct shfi_parcel *parcel;

	TAILQ_FOREACH(parcel, &carrier->parcels, entry)
		if (parcel->flow == flow)
			parcel->flow = NULL;
}

void shfi_spoiler_clear(struct shfi_carrier *carrier)
{
	struct shfi_parcel *parcel, *next;

	for (parcel = TAILQ_FIRST(&carrier->parcels); parcel; parcel = next) {
		next = TAILQ_NEXT(parcel, entry);
		dequeue(carrier, parcel);
	}
}
