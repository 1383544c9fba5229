/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The codec between a packet and a header queue entry. */
#ifndef SHFI_LINK_ENTRY_H
#define SHFI_LINK_ENTRY_H

#include "../transport/packet.h"
#include "ring.h"

#define SHFI_MIN_MTU_SHIFT 8
#define SHFI_MAX_MTU_SHIFT 12

/* How much payload fits in the entry, after the headers that @op needs. */
static inline uint32_t shfi_entry_room(enum shfi_op op)
{
	if (op == SHFI_OP_SEND || op == SHFI_OP_READ_RESPONSE)
		return SHFI_ENTRY_ROOM;
	return op == SHFI_OP_WRITE ? SHFI_ENTRY_RDMA_ROOM : 0;
}

static inline bool shfi_entry_holds_payload(const struct shfi_packet *packet)
{
	return packet->length <= shfi_entry_room(packet->op);
}

static inline char *shfi_entry_payload(struct shfi_entry_body *body,
				       enum shfi_op op)
{
	return body->room + SHFI_ENTRY_ROOM - shfi_entry_room(op);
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
		.imm = packet->imm,
		.va = packet->va,
		.rkey = packet->rkey,
		.total = packet->total,
		.operand = packet->operand,
		.compare = packet->compare,
	};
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

	*packet = (struct shfi_packet){
		.op = control.op,
		.flags = control.flags,
		.mtu_shift = body->mtu_shift,
		.syndrome = body->syndrome,
		.dest_qp = body->dest_qp,
		.psn = body->psn,
		.length = body->length,
		.imm = body->imm,
		.rkey = body->rkey,
		.total = body->total,
		.va = body->va,
		.operand = body->operand,
		.compare = body->compare,
	};
	if (packet->op >= SHFI_OPS || packet->mtu_shift < SHFI_MIN_MTU_SHIFT ||
	    packet->mtu_shift > SHFI_MAX_MTU_SHIFT)
		return false;

	if (shfi_entry_holds_payload(packet)) {
		packet->payload = shfi_entry_payload(body, packet->op);
		if (shfi_entry_room(packet->op) == SHFI_ENTRY_ROOM)
			packet->total = packet->length;
		return true;
	}
	if (!shfi_entry_room(packet->op) ||
	    eager_offset + packet->length > SHFI_EAGER_SIZE)
		return false;
	packet->payload = ring->eager + eager_offset;
	return true;
}

#endif
