// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Long messages that need a receive: the ring carries only where they are. */
#include "tid.h"

bool shfi_direct_refer(struct shfi_tid *tid, struct shfi_qp *qp,
		       const struct shfi_message *message,
		       struct shfi_reference *reference)
{
	const struct shfi_packet *header = &message->header;
	const struct shfi_tid_range *range;
	struct ibv_sge piece;
	int slot;

	/* Only a reliable QP keeps its buffer until the peer has finished with it. */
	if (header->length < tid->long_size || qp->service ||
	    !(header->op == SHFI_OP_SEND ||
	      (header->op == SHFI_OP_WRITE &&
	       (header->flags & SHFI_IMMEDIATE))) ||
	    qp->req.unacked < qp->req.by_value_until ||
	    !shfi_sgl_piece(&message->source, message->offset,
			    MIN(header->length, SHFI_DIRECT_SLICE), &piece))
		return false;
	if (piece.length < tid->long_size)
		return false;
	slot = shfi_tid_register(&tid->owner, qp, piece.lkey, piece.addr);
	if (slot < 0)
		return false;

	range = &tid->owner.records[slot].range;
	if (!shfi_tid_range_cover(range, piece.addr, 1))
		return false;
	piece.length = MIN(piece.length, shfi_covered_start(range) +
						 shfi_covered_length(range) -
						 piece.addr);
	if (piece.length < header->length)
		piece.length &= ~0U << header->mtu_shift;
	if (piece.length < tid->long_size)
		return false;
	*reference = (struct shfi_reference){
		.iova = piece.addr,
		.length = piece.length,
		.generation = tid->owner.records[slot].generation,
		.slot = slot,
	};
	return true;
}

static bool fetch_piece(struct shfi_source *source, void *to, uint32_t offset,
			uint32_t length, enum shfi_copy_mode mode)
{
	struct shfi_fetch *fetch =
		container_of(source, struct shfi_fetch, source);
	struct shfi_tid *tid = fetch->tid;
	struct shfi_cached_tid *cached =
		shfi_tid_cache_get(&tid->cache, fetch->reference.slot,
				   fetch->reference.generation);
	struct shfi_tid_piece piece = { .local = to,
					.iova = fetch->reference.iova + offset,
					.length = length,
					.direction = SHFI_FROM_PEER,
					.end_last = mode ==
						    SHFI_COPY_END_LAST };

	if (!cached || !shfi_tid_copy(tid, cached, piece))
		return false;
	shfi_count(tid->wire, SHFI_COUNT_FETCHED_BYTES, length);
	return true;
}

void shfi_direct_begin_fetch(struct shfi_fetch *fetch, struct shfi_tid *tid)
{
	fetch->source = (struct shfi_source){ .fetch = fetch_piece };
	fetch->tid = tid;
}
