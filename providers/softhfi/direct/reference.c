// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Long messages that need a receive: the ring carries only where they are. */
#include "direct.h"

bool shfi_direct_refer(struct shfi_direct *direct, struct shfi_transport *tr,
		       const struct shfi_message *message,
		       struct shfi_reference *reference)
{
	const struct shfi_packet *header = &message->header;
	const struct shfi_terms *terms;
	struct ibv_sge piece;
	int slot;

	/* Only a reliable QP keeps its buffer until the peer has finished with it. */
	if (header->length < direct->long_size || tr->service ||
	    !(header->op == SHFI_OP_SEND ||
	      (header->op == SHFI_OP_WRITE &&
	       (header->flags & SHFI_IMMEDIATE))) ||
	    tr->req.unacked < tr->req.by_value_until ||
	    !shfi_sgl_piece(&message->source, message->offset,
			    MIN(header->length, SHFI_DIRECT_SLICE), &piece))
		return false;
	if (piece.length < direct->long_size)
		return false;
	slot = shfi_grants_give(&direct->grants, tr, piece.lkey, piece.addr);
	if (slot < 0)
		return false;

	terms = &direct->grants.given[slot].terms;
	if (!shfi_terms_cover(terms, piece.addr, 1))
		return false;
	piece.length = MIN(piece.length, shfi_covered_start(terms) +
						 shfi_covered_length(terms) -
						 piece.addr);
	if (piece.length < header->length)
		piece.length &= ~0U << header->mtu_shift;
	if (piece.length < direct->long_size)
		return false;
	*reference = (struct shfi_reference){
		.iova = piece.addr,
		.length = piece.length,
		.generation = direct->grants.given[slot].generation,
		.slot = slot,
	};
	return true;
}

static bool fetch_piece(struct shfi_source *source, void *to, uint32_t offset,
			uint32_t length, enum shfi_copy_mode mode)
{
	struct shfi_fetch *fetch =
		container_of(source, struct shfi_fetch, source);
	struct shfi_direct *direct = fetch->direct;
	struct shfi_pass *pass = shfi_pass_in_slot(&direct->passes,
						   fetch->reference.slot,
						   fetch->reference.generation);
	struct shfi_move move = { .local = to,
				  .iova = fetch->reference.iova + offset,
				  .length = length,
				  .way = SHFI_FROM_PEER,
				  .end_last = mode == SHFI_COPY_END_LAST };

	if (!pass || !shfi_direct_move(direct, pass, move))
		return false;
	shfi_count(direct->wire, SHFI_COUNT_FETCHED_BYTES, length);
	return true;
}

void shfi_direct_begin_fetch(struct shfi_fetch *fetch,
			     struct shfi_direct *direct)
{
	fetch->source = (struct shfi_source){ .fetch = fetch_piece };
	fetch->direct = direct;
}
