/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The codec between a packet and an entry of the header queue. */
#ifndef SHFI_SHM_ENTRY_H
#define SHFI_SHM_ENTRY_H

#include "../tid/tid.h"
#include "ring.h"

/* In the syndrome of a request, above the count of awaited responses. */
#define SHFI_BY_REFERENCE 0x40

/* An XRC SEND or WRITE names its target QP in the word before its payload. Other requests have no immediate. */
static inline bool shfi_entry_has_target(const struct shfi_header *header)
{
	return unlikely(header->flags & SHFI_XRC) &&
	       header->op <= SHFI_OP_WRITE;
}

/* How much payload fits in the entry, after the headers that the packet needs. */
static inline uint32_t shfi_entry_room(const struct shfi_header *header)
{
	static const uint8_t rooms[SHFI_OPS] = {
		[SHFI_OP_SEND] = SHFI_ENTRY_ROOM,
		[SHFI_OP_READ_RESPONSE] = SHFI_ENTRY_ROOM,
		[SHFI_OP_WRITE] = SHFI_WRITE_ROOM,
		[SHFI_OP_ATOMIC_WRITE] = SHFI_WRITE_ROOM,
		[SHFI_OP_DATAGRAM] = SHFI_ENTRY_ROOM - 8,
	};

	return rooms[header->op] - (shfi_entry_has_target(header) ? 8 : 0);
}

static inline bool shfi_entry_holds_payload(const struct shfi_header *header)
{
	return header->length <= shfi_entry_room(header);
}

static inline char *shfi_entry_payload(struct shfi_entry_body *body,
				       const struct shfi_header *header)
{
	return body->room + SHFI_ENTRY_ROOM - shfi_entry_room(header);
}

static inline uint64_t *shfi_entry_target(struct shfi_entry_body *body,
					  const struct shfi_header *header)
{
	return header->op == SHFI_OP_SEND ? &body->va : &body->operand;
}

/* Leaves alone the room where a small payload is. */
static inline void shfi_entry_encode(struct shfi_entry_body *body,
				     const struct shfi_header *header,
				     uint32_t eager_offset)
{
	uint32_t room =
		shfi_entry_holds_payload(header) ? shfi_entry_room(header) : 0;
	bool xrc = unlikely(header->flags & SHFI_XRC);

	body->head.dest_qp_and_mtu = header->dest_qp |
				     (uint32_t)header->mtu_shift << 24;
	body->head.psn_and_syndrome = header->psn | (uint32_t)header->syndrome
							    << 24;
	body->head.length_and_line = header->length |
				     eager_offset / SHFI_CACHE_LINE << 16;
	body->head.imm = xrc && !shfi_entry_has_target(header) ?
				 header->xrc_target :
				 header->invalidate_rkey;
	if (room < SHFI_ENTRY_ROOM)
		body->va = header->va;
	if (room < SHFI_ENTRY_ROOM - 8) {
		body->rkey = header->rkey;
		body->total = header->total;
	}
	if (!room) {
		body->operand = header->operand;
		body->compare = header->compare;
	}
	if (shfi_entry_has_target(header))
		*shfi_entry_target(body, header) = header->xrc_target;
}

/* In place of the payload of a SEND or a WRITE. */
static inline void
shfi_entry_encode_reference(struct shfi_entry_body *body,
			    struct shfi_header header,
			    const struct shfi_reference *reference)
{
	header.length = 0;
	header.syndrome = SHFI_BY_REFERENCE;
	shfi_entry_encode(body, &header, 0);
	body->total = header.total;
	body->reference.iova = reference->iova;
	body->reference.length = reference->length;
	body->reference.generation = reference->generation;
	body->reference.slot = reference->slot;
}

static inline bool shfi_entry_has_reference(const struct shfi_header *header)
{
	return header->syndrome == SHFI_BY_REFERENCE &&
	       header->op <= SHFI_OP_WRITE;
}

static inline bool shfi_entry_may_have_payload(const struct shfi_header *header)
{
	if (shfi_op_is_datagram(header->op))
		return header->length <= 1U << SHFI_MAX_MTU_SHIFT;
	return header->op <= SHFI_OP_ATOMIC_WRITE ||
	       header->op == SHFI_OP_READ_RESPONSE;
}

static inline void shfi_entry_decode_extended(struct shfi_entry_body *body,
					      struct shfi_header *header)
{
	header->va = READ_ONCE(body->va);
	header->rkey = READ_ONCE(body->rkey);
	header->total = READ_ONCE(body->total);
	header->operand = READ_ONCE(body->operand);
	header->compare = READ_ONCE(body->compare);
}

static inline bool shfi_entry_decode_reference(struct shfi_entry_body *body,
					       struct shfi_header *header,
					       struct shfi_reference *reference)
{
	*reference =
		(struct shfi_reference){ READ_ONCE(body->reference.iova),
					 READ_ONCE(body->reference.length),
					 READ_ONCE(body->reference.generation),
					 READ_ONCE(body->reference.slot) };
	header->total = READ_ONCE(body->total);
	header->length = reference->length;
	return header->length && header->length <= SHFI_DIRECT_SLICE &&
	       !shfi_header_service(header);
}

static inline struct shfi_entry_head
shfi_entry_read_head(struct shfi_entry_body *body)
{
	return (struct shfi_entry_head){ READ_ONCE(body->head.dest_qp_and_mtu),
					 READ_ONCE(body->head.psn_and_syndrome),
					 READ_ONCE(body->head.length_and_line),
					 READ_ONCE(body->head.imm) };
}

/*
 * Returns false if no softhfi could have written the entry, whatever its MTU. The peer can still change it, so
 * each header field is read once. The payload stays where it is.
 */
static inline bool shfi_entry_decode(struct shfi_ring *ring,
				     struct shfi_entry_body *body,
				     struct shfi_entry_head head, uint8_t op,
				     uint8_t flags, struct shfi_packet *packet)
{
	uint32_t eager_offset = (head.length_and_line >> 16) * SHFI_CACHE_LINE;
	struct shfi_header *header = &packet->header;

	if (op != SHFI_OP_SEND || (flags & SHFI_IMMEDIATE))
		flags &= ~SHFI_INVALIDATE;
	packet->source = NULL;
	*header = (struct shfi_header){
		.op = op,
		.flags = flags,
		.dest_qp = head.dest_qp_and_mtu & SHFI_PSN_MASK,
		.mtu_shift = head.dest_qp_and_mtu >> 24,
		.psn = head.psn_and_syndrome & SHFI_PSN_MASK,
		.syndrome = head.psn_and_syndrome >> 24,
		.length = (uint16_t)head.length_and_line,
		.invalidate_rkey = head.imm,
	};
	if (op >= SHFI_OPS)
		return false;
	if (!shfi_is_plain_send(op, flags) &&
	    !((op == SHFI_OP_SEND || op == SHFI_OP_READ_RESPONSE) &&
	      shfi_entry_holds_payload(header)))
		shfi_entry_decode_extended(body, header);
	if (unlikely(flags & SHFI_XRC))
		header->xrc_target =
			shfi_entry_has_target(header) ?
				READ_ONCE(*shfi_entry_target(body, header)) :
				head.imm;
	if (likely(shfi_entry_holds_payload(header))) {
		packet->payload = shfi_entry_payload(body, header);
		return true;
	}
	if (unlikely(eager_offset + header->length > SHFI_EAGER_SIZE))
		return false;
	packet->payload = ring->eager + eager_offset;
	return shfi_entry_may_have_payload(header);
}

#endif
