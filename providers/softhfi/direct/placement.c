// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* When a one-sided request skips the ring, and how its target comes to allow that. */
#include "direct.h"
#include <common/clock.h>

/*
 * A system call for each is far slower than a stream through the ring, but that
 * begins by waking a thread. Calls that follow one another closely go on until
 * they have cost as much. The ring is then kept while its bursts stay long.
 */
#define BURST_GAP 500
#define WAKING_TIME (30 * SHFI_US)
#define LONG_BURST 16

static bool is_by_call(const struct shfi_direct *direct)
{
	return direct->grants.peer->route == SHFI_DIRECT_BY_CALL;
}

/* Zero for what always takes the ring. */
static uint32_t access_for(const struct shfi_direct *direct,
			   const struct shfi_send_wqe *wqe)
{
	switch (wqe->opcode) {
	case IBV_WR_RDMA_WRITE:
		return IBV_ACCESS_REMOTE_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_ACCESS_REMOTE_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return is_by_call(direct) ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}

static bool is_in_stream(struct shfi_direct *direct,
			 const struct shfi_transport *tr)
{
	uint64_t now;

	if (direct->streaming == tr) {
		if (tr->sq.tail - direct->streamed_from < LONG_BURST)
			direct->streaming = NULL;
		direct->streamed_from = tr->sq.tail;
		return direct->streaming;
	}
	/* Whoever has polled the last completion was waiting for it. */
	now = shfi_now();
	if (now - direct->last_ended > BURST_GAP ||
	    shfi_work_queue_released(&tr->sq) == tr->sq.tail)
		direct->burst_began = now;
	if (now - direct->burst_began < WAKING_TIME)
		return false;
	direct->streaming = tr;
	direct->streamed_from = tr->sq.tail;
	return true;
}

/* The target would check the whole request before it took any of it. */
static struct shfi_pass *pass_for(struct shfi_direct *direct,
				  const struct shfi_transport *tr,
				  const struct shfi_send_wqe *wqe)
{
	struct shfi_pass *pass =
		shfi_find_pass(&direct->passes, tr->dest_qp, wqe->rkey,
			       wqe->remote_addr + tr->req.placed);

	/* A requester that may ask for too much at once must meet the target's refusal. */
	if (pass && wqe->opcode != IBV_WR_RDMA_WRITE &&
	    tr->max_rd_atomic > pass->terms.response_slots)
		return NULL;
	if (pass && (pass->terms.access & access_for(direct, wqe)) &&
	    shfi_range_holds(pass->terms.iova, pass->terms.length,
			     wqe->remote_addr, wqe->length))
		return pass;
	return NULL;
}

/* An access either reaches the owner's word or spoils the window, never both. */
static bool do_atomic(struct shfi_direct *direct, struct shfi_pass *pass,
		      struct shfi_transport *tr,
		      const struct shfi_send_wqe *wqe)
{
	uint64_t *target = shfi_in_window(pass, wqe->remote_addr), found;
	struct shfi_sgl buffer = shfi_request_buffer(tr, wqe);
	bool done;

	if ((wqe->remote_addr | (uintptr_t)target) % sizeof(*target))
		return false;
	if (wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		done = shfi_fetch_add(target, wqe->compare_add, &found);
	else
		done = shfi_compare_swap(target, wqe->compare_add, wqe->swap,
					 &found);
	if (!done || !shfi_window_held(&direct->passes, pass))
		return false;
	/* It cannot be done again, so this is the one error that is ours to find. */
	tr->req.placed = shfi_sgl_scatter(&buffer, 0, &found, sizeof(found)) ?
				 sizeof(found) :
				 UINT32_MAX;
	return true;
}

static bool place_piece(struct shfi_direct *direct, struct shfi_pass *pass,
			struct shfi_transport *tr,
			const struct shfi_send_wqe *wqe)
{
	struct shfi_sgl buffer = shfi_request_buffer(tr, wqe);
	bool writes = wqe->opcode == IBV_WR_RDMA_WRITE;
	uint32_t left = wqe->length - tr->req.placed;
	struct shfi_move move = {
		.iova = wqe->remote_addr + tr->req.placed,
		.way = writes ? SHFI_TO_PEER : SHFI_FROM_PEER,
	};
	struct ibv_sge piece;

	if (shfi_wqe_is_atomic(wqe))
		return do_atomic(direct, pass, tr, wqe);
	move.length =
		MIN(MIN(left, SHFI_DIRECT_SLICE), shfi_left_in_zone(move.iova));
	if (wqe->flags & IBV_SEND_INLINE) {
		move.local = (char *)wqe->sge + tr->req.placed;
	} else {
		move.local = shfi_sgl_piece(&buffer, tr->req.placed,
					    move.length, &piece);
		move.length = piece.length;
	}
	move.end_last = writes && move.length == left;
	if (!move.local || !shfi_direct_move(direct, pass, move))
		return false;
	tr->req.placed += move.length;
	direct->moved += move.length;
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

static enum shfi_placement place(struct shfi_direct *direct,
				 struct shfi_pass *pass,
				 struct shfi_transport *tr,
				 const struct shfi_send_wqe *wqe)
{
	while (direct->moved < SHFI_DIRECT_SLICE) {
		if (!pass || !place_piece(direct, pass, tr, wqe))
			return SHFI_NOT_PLACED;
		if (tr->req.placed > wqe->length)
			return SHFI_PLACED_WITH_FAULT;
		if (tr->req.placed == wqe->length) {
			count(direct->wire, tr->path, wqe);
			return SHFI_PLACED;
		}
		pass = pass_for(direct, tr, wqe);
	}
	return SHFI_PLACING;
}

/* A bad key must change nothing at the peer, even if it is not the first. */
static bool has_good_keys(const struct shfi_transport *tr,
			  const struct shfi_send_wqe *wqe)
{
	struct shfi_sgl buffer = shfi_request_buffer(tr, wqe);

	return (wqe->flags & IBV_SEND_INLINE) ||
	       wqe->sge->length == wqe->length ||
	       shfi_sgl_check(&buffer, wqe->length);
}

/* Without this, a stream that began on the ring would never leave it. */
static bool is_worth_waiting(const struct shfi_direct *direct,
			     const struct shfi_transport *tr,
			     const struct shfi_send_wqe *wqe)
{
	const struct shfi_send_wqe *last =
		shfi_wqe_at(&tr->sq, tr->req.next - 1);

	return wqe->length >= direct->long_size ||
	       (!is_by_call(direct) && access_for(direct, last));
}

enum shfi_placement shfi_direct_place(struct shfi_direct *direct,
				      struct shfi_transport *tr,
				      const struct shfi_send_wqe *wqe)
{
	bool short_call = is_by_call(direct) && wqe->length < direct->long_size;
	bool its_turn = tr->req.next == tr->sq.tail;
	enum shfi_placement result;
	struct shfi_pass *pass;

	if (!access_for(direct, wqe) || !wqe->length ||
	    (short_call && !shfi_direct_wants_short(direct, tr)) ||
	    (!its_turn && !is_worth_waiting(direct, tr, wqe)))
		return SHFI_NOT_PLACED;
	pass = pass_for(direct, tr, wqe);
	if (!pass)
		return SHFI_NOT_PLACED;
	if (!its_turn)
		return SHFI_TOO_SOON;
	if (!has_good_keys(tr, wqe) || (short_call && is_in_stream(direct, tr)))
		return SHFI_NOT_PLACED;
	result = place(direct, pass, tr, wqe);
	if (short_call)
		direct->last_ended = shfi_now();
	return result;
}

void shfi_direct_invite(struct shfi_direct *direct, struct shfi_transport *tr,
			const struct shfi_packet *request)
{
	bool atomic = request->op == SHFI_OP_COMPARE_SWAP ||
		      request->op == SHFI_OP_FETCH_ADD;
	uint64_t end = request->va + request->total;

	if (tr->service || !shfi_transport_is_live(tr) ||
	    request->mtu_shift != tr->mtu_shift ||
	    !(request->flags & SHFI_FIRST) ||
	    (request->flags & SHFI_IMMEDIATE) ||
	    !(atomic || request->op == SHFI_OP_WRITE ||
	      request->op == SHFI_OP_READ))
		return;
	if (is_by_call(direct) &&
	    (atomic || (request->total < direct->long_size &&
			!shfi_hint(&direct->grants.own_board->passive))))
		return;
	for (uint64_t iova = request->va;
	     iova < end &&
	     shfi_grants_give(&direct->grants, tr, request->rkey, iova) >= 0;
	     iova += shfi_left_in_zone(iova))
		;
}
