/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The codec between a packet and a header queue entry. */
#ifndef SHFI_LINK_ENTRY_H
#define SHFI_LINK_ENTRY_H

#include "ring.h"

/* How much payload fits in the entry, after the headers that the packet needs. */
static inline uint32_t shfi_entry_room(const struct shfi_packet *packet)
{
	static const uint8_t rooms[SHFI_OPS] = {
		[SHFI_OP_SEND] = SHFI_ENTRY_ROOM,
		[SHFI_OP_READ_RESPONSE] = SHFI_ENTRY_ROOM,
		[SHFI_OP_WRITE] = SHFI_ENTRY_ROOM - 16,
		[SHFI_OP_ATOMIC_WRITE] = SHFI_ENTRY_ROOM - 16,
		[SHFI_OP_DATAGRAM] = SHFI_ENTRY_ROOM - 8,
	};

	return packet->flags & SHFI_XRC ? 0 : rooms[packet->op];
}

static inline bool shfi_entry_holds_payload(const struct shfi_packet *packet)
{
	return packet->length <= shfi_entry_room(packet);
}

static inline char *shfi_entry_payload(struct shfi_entry_body *body,
				       const struct shfi_packet *packet)
{
	return body->room + SHFI_ENTRY_ROOM - shfi_entry_room(packet);
}

/* An XRC request names its target QP in a field that it has no other use for. */
static inline bool shfi_entry_target_is_in_imm(const struct shfi_packet *packet)
{
	return packet->op > SHFI_OP_WRITE;
}

/* A small payload is to be put in afterwards, over headers it does not need. */
static inline void shfi_entry_encode(struct shfi_entry_body *body,
				     const struct shfi_packet *packet,
				     uint32_t eager_offset)
{
	*body = (struct shfi_entry_body){
		.dest_qp = packet->dest_qp,
		.mtu_shift = packet->mtu_shift,
		.psn = packet->psn,
		.syndrome = packet->syndrome,
		.length = packet->length,
		.eager_line = eager_offset / SHFI_CACHE_LINE,
		.imm = packet->invalidate_rkey,
	};
	memcpy(body->extended, packet->extended, sizeof(body->extended));
	if (likely(!(packet->flags & SHFI_XRC)))
		return;
	if (shfi_entry_target_is_in_imm(packet))
		body->imm = packet->xrc_target;
	else
		body->compare = packet->xrc_target;
}

static inline bool shfi_entry_may_have_payload(const struct shfi_packet *packet)
{
	if (shfi_op_is_datagram(packet->op))
		return packet->length <= 1U << SHFI_MAX_MTU_SHIFT;
	return packet->op <= SHFI_OP_ATOMIC_WRITE ||
	       packet->op == SHFI_OP_READ_RESPONSE;
}

/*
 * @body is a private copy, which @packet may point into. Returns false if no
 * softhfi could have written the entry.
 */
static inline bool shfi_entry_decode(struct shfi_ring *ring,
				     struct shfi_entry_control control,
				     struct shfi_entry_body *body,
				     struct shfi_packet *packet)
{
	uint32_t eager_offset = body->eager_line * SHFI_CACHE_LINE;

	packet->op = control.op;
	packet->flags = control.flags;
	packet->mtu_shift = body->mtu_shift;
	packet->syndrome = body->syndrome;
	packet->dest_qp = body->dest_qp;
	packet->psn = body->psn;
	packet->length = body->length;
	packet->invalidate_rkey = body->imm;
	packet->xrc_target =
		shfi_entry_target_is_in_imm(packet) ? body->imm : body->compare;
	memcpy(packet->extended, body->extended, sizeof(packet->extended));
	if (packet->op >= SHFI_OPS || packet->mtu_shift < SHFI_MIN_MTU_SHIFT ||
	    packet->mtu_shift > SHFI_MAX_MTU_SHIFT)
		return false;

	if (shfi_entry_holds_payload(packet)) {
		packet->payload = shfi_entry_payload(body, packet);
		if (shfi_entry_room(packet) == SHFI_ENTRY_ROOM)
			packet->total = packet->length;
		return true;
	}
	if (!shfi_entry_may_have_payload(packet) ||
	    eager_offset + packet->length > SHFI_EAGER_SIZE)
		return false;
	packet->payload = ring->eager + eager_offset;
	return true;
}

#endif
