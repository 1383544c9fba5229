// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The header queue, the eager buffers, the credit return, and the reuse of an entry. */
#include "../model.h"
#include "providers/softhfi/shm/entry.h"

/* The second lap's first entry. */
#define REUSED SHFI_RING_ENTRIES

static struct shfi_ring ring, opposite;
/* What the packets do in the reader's memory, which a completion promises. */
static int effect;

static char *payload_of(uint32_t position)
{
	return ring.eager + position % SHFI_RING_ENTRIES * SHFI_CACHE_LINE;
}

static void set_up(void)
{
	ring.credit = 0;
	ring.refused[0] = 0;
	opposite.entries[0].control = 0;
	for (uint32_t position = 0; position < 2; position++) {
		ring.entries[position].control = 0;
		MUST_NOT_RACE(ring.entries[position].body);
		MUST_NOT_RACE(*payload_of(position));
	}
	effect = 0;
	MUST_NOT_RACE(effect);
}

static void put(uint32_t position)
{
	struct shfi_entry *entry = shfi_ring_entry(&ring, position);

	*payload_of(position) = 1;
	shfi_entry_encode(&entry->body,
			  &(struct shfi_header){ .op = SHFI_OP_SEND,
						 .psn = position,
						 .length = SHFI_CACHE_LINE },
			  payload_of(position) - ring.eager);
	shfi_entry_publish(entry, position,
			   (struct shfi_entry_control){ .op = SHFI_OP_SEND });
}

static void take(uint32_t position)
{
	struct shfi_entry_body *body = &shfi_ring_entry(&ring, position)->body;
	struct shfi_packet packet = { .payload = "" };

	model_assert(shfi_entry_decode(&ring, body, shfi_entry_read_head(body),
				       SHFI_OP_SEND, SHFI_ONLY, &packet) &&
		     packet.header.psn == position);
	effect += *(const char *)packet.payload;
}

static void put_two(void)
{
	put(0);
	put(1);
}

static void take_batch(void)
{
	uint64_t control;

	if (!shfi_ring_peek(&ring, 0, &control))
		return;
	take(0);
	if (shfi_entry_follows(&ring.entries[1], control, 1))
		take(1);
}

SCENARIO(ring_batch, set_up, { put_two, take_batch },
	 .broken = { { "shfi_entry_publish", STORE },
		     { "shfi_ring_peek", LOAD },
		     { "shfi_entry_follows", LOAD } });

static void reuse(void)
{
	model_assert(effect == 1);
	model_assert(shfi_ring_take_refused(&ring, 0) == SHFI_REFUSED);
	put(REUSED);
}

static void reuse_on_credit(void)
{
	put(0);
	if (shfi_ring_credit(&ring).consumed)
		reuse();
}

/* The copy in a reply does as well, and the credit return itself is then no older. */
static void reuse_on_reply(void)
{
	uint64_t control;

	put(0);
	if (!shfi_ring_peek(&opposite, 0, &control))
		return;
	reuse();
	model_assert(shfi_ring_credit(&ring).consumed ==
		     shfi_control_of(control).credit.consumed);
}

static void consume_and_reply(void)
{
	struct shfi_credit credit = { .consumed = 1, .refused = 1 };
	uint64_t control;

	if (!shfi_ring_peek(&ring, 0, &control))
		return;
	take(0);
	shfi_ring_mark_refused(&ring, 0, SHFI_REFUSED);
	shfi_ring_return_credit(&ring, credit);
	shfi_entry_publish(&opposite.entries[0], 0,
			   (struct shfi_entry_control){ .credit = credit });
	if (shfi_ring_peek(&ring, REUSED, &control))
		take(REUSED);
}

SCENARIO(ring_credit, set_up, { reuse_on_credit, consume_and_reply },
	 .broken = { { "shfi_ring_return_credit", STORE },
		     { "shfi_ring_credit", LOAD } });

SCENARIO(ring_reply, set_up, { reuse_on_reply, consume_and_reply },
	 .broken = { { "shfi_entry_publish", STORE },
		     { "shfi_ring_peek", LOAD } });
