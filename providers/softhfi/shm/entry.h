/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The codec between a packet and a header queue entry. */
#ifndef SHFI_SHM_ENTRY_H
#define SHFI_SHM_ENTRY_H

#include "../tid/tid.h"
#include "ring.h"

/* In the syndrome of a request, above the count of awaited responses. */
#define SHFI_BY_REFERENCE 0x40
#define SHFI_WANTS_ACK 0x80 /* its sender does not go by the tally */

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

/* Leaves alone the room where a small payload is. */
static inline void shfi_entry_encode(struct shfi_entry_body *body,
				     const struct shfi_packet *packet,
				     uint32_t eager_offset)
{
	uint32_t room = shfi_entry_holds_payload(packet) && packet->length ?
				shfi_entry_room(packet) :
				0;
	bool xrc = unlikely(packet->flags & SHFI_XRC);
	uint64_t imm = xrc && shfi_entry_target_is_in_imm(packet) ?
			       packet->xrc_target :
			       packet->invalidate_rkey;

	body->head.route = packet->dest_qp | (uint64_t)packet->mtu_shift << 24 |
			   (uint64_t)packet->psn << 32 |
			   (uint64_t)packet->syndrome << 56;
	body->head.load = packet->length |
			  eager_offset / SHFI_CACHE_LINE << 16 | imm << 32;
	if (room < SHFI_ENTRY_ROOM)
		body->va = packet->va;
	if (room < SHFI_ENTRY_ROOM - 8) {
		body->rkey = packet->rkey;
		body->total = packet->total;
	}
	if (room)
		return;
	body->operand = packet->operand;
	body->compare = xrc && !shfi_entry_target_is_in_imm(packet) ?
				packet->xrc_target :
				packet->compare;
}

/* In place of the payload of a SEND or a WRITE. */
static inline void
shfi_entry_encode_reference(struct shfi_entry_body *body,
			    const struct shfi_packet *packet,
			    const struct shfi_reference *reference)
{
	struct shfi_packet header = *packet;

	header.length = 0;
	header.syndrome = SHFI_BY_REFERENCE;
	shfi_entry_encode(body, &header, 0);
	body->reference.iova = reference->iova;
	body->reference.length = reference->length;
	body->reference.generation = reference->generation;
	body->reference.slot = reference->slot;
}

static inline bool shfi_entry_has_reference(const struct shfi_packet *packet)
{
	return packet->syndrome == SHFI_BY_REFERENCE &&
	       packet->op <= SHFI_OP_WRITE;
}

static inline bool shfi_entry_may_have_payload(const struct shfi_packet *packet)
{
	if (shfi_op_is_datagram(packet->op))
		return packet->length <= 1U << SHFI_MAX_MTU_SHIFT;
	return packet->op <= SHFI_OP_ATOMIC_WRITE ||
	       packet->op == SHFI_OP_READ_RESPONSE;
}

/* Returns false if no softhfi could have written the entry. */
static inline bool shfi_entry_decode_head(struct shfi_ring *ring,
					  struct shfi_entry_control control,
					  struct shfi_entry_head head,
					  struct shfi_entry_body *body,
					  struct shfi_packet *packet)
{
	uint32_t eager_offset = (uint16_t)(head.load >> 16) * SHFI_CACHE_LINE;

	packet->op = control.op;
	packet->flags = control.flags;
	packet->dest_qp = head.route & SHFI_PSN_MASK;
	packet->mtu_shift = head.route >> 24;
	packet->psn = head.route >> 32 & SHFI_PSN_MASK;
	packet->syndrome = head.route >> 56;
	packet->length = (uint16_t)head.load;
	packet->invalidate_rkey = head.load >> 32;
	if (packet->op >= SHFI_OPS || packet->mtu_shift < SHFI_MIN_MTU_SHIFT ||
	    packet->mtu_shift > SHFI_MAX_MTU_SHIFT)
		return false;

	if (shfi_entry_holds_payload(packet)) {
		packet->payload = shfi_entry_payload(body, packet);
		return true;
	}
	if (unlikely(eager_offset + packet->length > SHFI_EAGER_SIZE))
		return false;
	packet->payload = ring->eager + eager_offset;
	/* On their way while the packet is checked. */
	__builtin_prefetch(ring->eager + eager_offset);
	if (packet->length > SHFI_CACHE_LINE)
		__builtin_prefetch(ring->eager + eager_offset +
				   SHFI_CACHE_LINE);
	return shfi_entry_may_have_payload(packet);
}

/* For a whole and plain SEND, which has no other headers. Its payload stays in the ring. */
static inline bool shfi_entry_decode_send(struct shfi_ring *ring,
					  uint32_t position,
					  struct shfi_entry_control control,
					  struct shfi_packet *packet)
{
	/* So that the compiler knows it too. */
	control.op = SHFI_OP_SEND;
	control.flags &= ~SHFI_XRC;
	return shfi_entry_decode_head(ring, control,
				      shfi_ring_fetch_head(ring, position),
				      &shfi_ring_entry(ring, position)->body,
				      packet) &&
	       !packet->syndrome;
}

/* For any entry. @body is a private copy, which @packet may point into. */
static inline bool shfi_entry_decode(struct shfi_ring *ring,
				     struct shfi_entry_control control,
				     struct shfi_entry_body *body,
				     struct shfi_packet *packet)
{
	if (!shfi_entry_decode_head(ring, control, body->head, body, packet))
		return false;
	packet->xrc_target = shfi_entry_target_is_in_imm(packet) ?
				     packet->invalidate_rkey :
				     body->compare;
	memcpy(packet->extended, body->extended, sizeof(packet->extended));
	packet->source = NULL;
	if (packet->op != SHFI_OP_SEND || (packet->flags & SHFI_IMMEDIATE))
		packet->flags &= ~SHFI_INVALIDATE;
	if (unlikely(shfi_entry_has_reference(packet))) {
		packet->length = body->reference.length;
		return packet->length && packet->length <= SHFI_DIRECT_SLICE &&
		       !shfi_packet_service(packet);
	}
	if (shfi_entry_holds_payload(packet) &&
	    shfi_entry_room(packet) == SHFI_ENTRY_ROOM)
		packet->total = packet->length;
	return true;
}

#endif
