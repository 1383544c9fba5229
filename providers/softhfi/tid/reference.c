// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Long messages that need a receive. The ring carries only a reference, and the receiver fetches. */
#include "tid.h"

bool shfi_tid_refer(struct shfi_tid *tid, const struct shfi_qp *qp,
		    const struct shfi_message *message,
		    struct shfi_reference *reference)
{
	const struct shfi_header *header = &message->header;
	struct shfi_sgl list =
		shfi_message_list(&qp->domain, header->op, message->data);
	uint32_t least = tid->channel->reference_size;
	const struct shfi_tid_record *record;
	struct ibv_sge piece;
	int slot;

	if (tid->peer->route == SHFI_DIRECT_BY_CALL &&
	    shfi_tid_ring_is_faster(tid, header->length))
		return false;
	if (!shfi_sgl_piece(&list, message->offset,
			    MIN(header->length, SHFI_DIRECT_SLICE), &piece) ||
	    piece.length < least)
		return false;
	slot = shfi_tid_register(tid, qp, piece.lkey, piece.addr);
	if (slot < 0)
		return false;
	record = &tid->records[slot];
	if (!shfi_tid_range_cover(&record->range, piece.addr, 1))
		return false;
	piece.length =
		MIN(piece.length, shfi_covered_start(&record->range) +
					  shfi_covered_length(&record->range) -
					  piece.addr);
	if (piece.length < header->length)
		piece.length &= ~0U << header->mtu_shift;
	*reference = (struct shfi_reference){ piece.addr, piece.length,
					      record->generation, slot };
	return piece.length >= least;
}

bool shfi_tid_fetch(struct shfi_source *source, void *to, uint32_t offset,
		    uint32_t length, enum shfi_copy_mode mode)
{
	struct shfi_fetch *fetch =
		container_of(source, struct shfi_fetch, source);
	struct shfi_tid *tid = fetch->tid;
	struct shfi_cached_tid *cached = shfi_tid_cache_get(
		tid, fetch->reference.slot, fetch->reference.generation);
	struct shfi_tid_piece piece = { .local = to,
					.iova = fetch->reference.iova + offset,
					.length = length,
					.direction = SHFI_FROM_PEER,
					.end_last = mode ==
						    SHFI_COPY_END_LAST };

	if (!cached || !shfi_tid_copy(tid, cached, piece))
		return false;
	shfi_count(tid->channel, SHFI_COUNT_FETCHED_BYTES, length);
	return true;
}
