// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* When a one-sided request skips the ring, and how its target comes to allow that. */
#include "tid.h"
#include <common/clock.h>

/*
 * A system call for each is far slower than a stream through the ring, but that
 * begins by waking a thread. Calls that follow one another closely go on until
 * they have cost as much. The ring is then kept while its bursts stay long.
 */
#define BURST_GAP 500
#define WAKING_TIME (30 * SHFI_US)
#define LONG_BURST 16

static bool is_by_call(const struct shfi_tid *tid)
{
	return tid->owner.peer->route == SHFI_DIRECT_BY_CALL;
}

/* Zero for what always takes the ring. */
static uint32_t access_for(const struct shfi_tid *tid,
			   const struct shfi_send_wqe *wqe)
{
	switch (wqe->opcode) {
	case IBV_WR_RDMA_WRITE:
		return IBV_ACCESS_REMOTE_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_ACCESS_REMOTE_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return is_by_call(tid) ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}

static bool is_in_stream(struct shfi_tid *tid, const struct shfi_qp *qp)
{
	uint64_t now;

	if (tid->streaming == qp) {
		if (qp->sq.tail - tid->streamed_from < LONG_BURST)
			tid->streaming = NULL;
		tid->streamed_from = qp->sq.tail;
		return tid->streaming;
	}
	/* Whoever has polled the last completion was waiting for it. */
	now = shfi_now();
	if (now - tid->last_ended > BURST_GAP ||
	    shfi_work_queue_released(&qp->sq) == qp->sq.tail)
		tid->burst_began = now;
	if (now - tid->burst_began < WAKING_TIME)
		return false;
	tid->streaming = qp;
	tid->streamed_from = qp->sq.tail;
	return true;
}

/* The target would check the whole request before it took any of it. */
static struct shfi_cached_tid *pass_for(struct shfi_tid *tid,
					const struct shfi_qp *qp,
					const struct shfi_send_wqe *wqe)
{
	struct shfi_cached_tid *cached =
		shfi_tid_cache_find(&tid->cache, qp->dest_qp, wqe->rkey,
				    wqe->remote_addr + qp->req.placed);

	/* A requester that may ask for too much at once must meet the target's refusal. */
	if (cached && wqe->opcode != IBV_WR_RDMA_WRITE &&
	    qp->max_rd_atomic > cached->range.response_slots)
		return NULL;
	if (cached && (cached->range.access & access_for(tid, wqe)) &&
	    shfi_range_holds(cached->range.iova, cached->range.length,
			     wqe->remote_addr, wqe->length))
		return cached;
	return NULL;
}

/* An access either reaches the owner's word or spoils the window, never both. */
static bool do_atomic(struct shfi_tid *tid, struct shfi_cached_tid *cached,
		      struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	uint64_t *target = shfi_mapped_address(cached, wqe->remote_addr), found;
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);
	bool done;

	if ((wqe->remote_addr | (uintptr_t)target) % sizeof(*target))
		return false;
	if (wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		done = shfi_fetch_add(target, wqe->compare_add, &found);
	else
		done = shfi_compare_swap(target, wqe->compare_add, wqe->swap,
					 &found);
	if (!done || !shfi_mapping_was_valid(&tid->cache, cached))
		return false;
	/* It cannot be done again, so this is the one error that is ours to find. */
	qp->req.placed = shfi_sgl_scatter(&buffer, 0, &found, sizeof(found)) ?
				 sizeof(found) :
				 UINT32_MAX;
	return true;
}

static bool place_piece(struct shfi_tid *tid, struct shfi_cached_tid *cached,
			struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);
	bool writes = wqe->opcode == IBV_WR_RDMA_WRITE;
	uint32_t left = wqe->length - qp->req.placed;
	struct shfi_tid_piece piece = {
		.iova = wqe->remote_addr + qp->req.placed,
		.direction = writes ? SHFI_TO_PEER : SHFI_FROM_PEER,
	};
	struct ibv_sge sge;

	if (shfi_wqe_is_atomic(wqe))
		return do_atomic(tid, cached, qp, wqe);
	piece.length = MIN(MIN(left, SHFI_DIRECT_SLICE),
			   shfi_left_in_zone(piece.iova));
	if (wqe->flags & IBV_SEND_INLINE) {
		piece.local = (char *)wqe->sge + qp->req.placed;
	} else {
		piece.local = shfi_sgl_piece(&buffer, qp->req.placed,
					     piece.length, &sge);
		piece.length = sge.length;
	}
	piece.end_last = writes && piece.length == left;
	if (!piece.local || !shfi_tid_copy(tid, cached, piece))
		return false;
	qp->req.placed += piece.length;
	tid->moved += piece.length;
	return true;
}

static void count(struct shfi_wire *wire, union shfi_path path,
		  const struct shfi_send_wqe *wqe)
{
	bool writes = wqe->opcode == IBV_WR_RDMA_WRITE;

	shfi_count_at(wire, path.source, SHFI_COUNT_DIRECT_REQUESTS, 1);
	shfi_count_at(wire, path.source, SHFI_COUNT_DIRECT_BYTES, wqe->length);
	shfi_count_at(wire, path.destination, SHFI_COUNT_DIRECT_SERVED, 1);
	shfi_count_at(wire, writes ? path.source : path.destination,
		      SHFI_COUNT_DIRECT_TX_BYTES, wqe->length);
	shfi_count_at(wire, writes ? path.destination : path.source,
		      SHFI_COUNT_DIRECT_RX_BYTES, wqe->length);
}

static enum shfi_placement place(struct shfi_tid *tid,
				 struct shfi_cached_tid *cached,
				 struct shfi_qp *qp,
				 const struct shfi_send_wqe *wqe)
{
	while (tid->moved < SHFI_DIRECT_SLICE) {
		if (!cached || !place_piece(tid, cached, qp, wqe))
			return SHFI_NOT_PLACED;
		if (qp->req.placed > wqe->length)
			return SHFI_PLACED_WITH_FAULT;
		if (qp->req.placed == wqe->length) {
			count(tid->wire, qp->path, wqe);
			return SHFI_PLACED;
		}
		cached = pass_for(tid, qp, wqe);
	}
	return SHFI_PLACING;
}

/* A bad key must change nothing at the peer, even if it is not the first. */
static bool has_good_keys(const struct shfi_qp *qp,
			  const struct shfi_send_wqe *wqe)
{
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	return (wqe->flags & IBV_SEND_INLINE) ||
	       wqe->sge->length == wqe->length ||
	       shfi_sgl_check(&buffer, wqe->length);
}

/* Without this, a stream that began on the ring would never leave it. */
static bool is_worth_waiting(const struct shfi_tid *tid,
			     const struct shfi_qp *qp,
			     const struct shfi_send_wqe *wqe)
{
	const struct shfi_send_wqe *last =
		shfi_wqe_at(&qp->sq, qp->req.next - 1);

	return wqe->length >= tid->long_size ||
	       (!is_by_call(tid) && access_for(tid, last));
}

enum shfi_placement shfi_direct_place(struct shfi_tid *tid, struct shfi_qp *qp,
				      const struct shfi_send_wqe *wqe)
{
	bool short_call = is_by_call(tid) && wqe->length < tid->long_size;
	bool its_turn = qp->req.next == qp->sq.tail;
	enum shfi_placement result;
	struct shfi_cached_tid *cached;

	if (!access_for(tid, wqe) || !wqe->length ||
	    (short_call && !shfi_direct_wants_short(tid, qp)) ||
	    (!its_turn && !is_worth_waiting(tid, qp, wqe)))
		return SHFI_NOT_PLACED;
	cached = pass_for(tid, qp, wqe);
	if (!cached)
		return SHFI_NOT_PLACED;
	if (!its_turn)
		return SHFI_TOO_SOON;
	if (!has_good_keys(qp, wqe) || (short_call && is_in_stream(tid, qp)))
		return SHFI_NOT_PLACED;
	result = place(tid, cached, qp, wqe);
	if (short_call)
		tid->last_ended = shfi_now();
	return result;
}

void shfi_direct_invite(struct shfi_tid *tid, struct shfi_qp *qp,
			const struct shfi_packet *request)
{
	bool atomic = request->op == SHFI_OP_COMPARE_SWAP ||
		      request->op == SHFI_OP_FETCH_ADD;
	uint64_t end = request->va + request->total;

	if (qp->service || !shfi_qp_is_live(qp) ||
	    request->mtu_shift != qp->mtu_shift ||
	    !(request->flags & SHFI_FIRST) ||
	    (request->flags & SHFI_IMMEDIATE) ||
	    !(atomic || request->op == SHFI_OP_WRITE ||
	      request->op == SHFI_OP_READ))
		return;
	if (is_by_call(tid) &&
	    (atomic || (request->total < tid->long_size &&
			!shfi_hint(&tid->owner.own_table->passive))))
		return;
	for (uint64_t iova = request->va;
	     iova < end &&
	     shfi_tid_register(&tid->owner, qp, request->rkey, iova) >= 0;
	     iova += shfi_left_in_zone(iova))
		;
}
