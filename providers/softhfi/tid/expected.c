// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Expected descriptors: when a WRITE, a READ or an atomic skips the ring, and how its target comes
 * to allow that. No remote error is found here. What cannot be done goes as packets instead.
 */
#include "tid.h"

/* A WRITE with immediate needs a receive, and a system call cannot do an atomic. */
static bool may_be_expected(const struct shfi_tid *tid, enum shfi_op op,
			    bool has_immediate)
{
	return (op == SHFI_OP_WRITE && !has_immediate) || op == SHFI_OP_READ ||
	       (shfi_op_fetches(op) && tid->peer->route != SHFI_DIRECT_BY_CALL);
}

static bool wqe_may_be_expected(const struct shfi_tid *tid,
				const struct shfi_send_wqe *wqe)
{
	return may_be_expected(tid, shfi_op_of(wqe),
			       wqe->opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
}

/* The target would check the whole request before it took any of it, so the entry must allow all. */
static struct shfi_cached_tid *
find_entry(struct shfi_tid *tid, const struct shfi_qp *qp, enum shfi_op op,
	   struct ibv_sge remote, uint32_t offset)
{
	struct shfi_cached_tid *cached = shfi_tid_cache_find(
		tid, qp->dest_qp, remote.lkey, remote.addr + offset);

	if (!cached || !(cached->range.access & shfi_remote_access(op)) ||
	    !shfi_range_holds(cached->range.iova, cached->range.length,
			      remote.addr, remote.length))
		return NULL;
	/* A requester that may ask for too much at once must meet the target's refusal. */
	if (op != SHFI_OP_WRITE &&
	    qp->attr.max_rd_atomic > cached->range.response_slots)
		return NULL;
	return cached;
}

/* Choosing */

static SHFI_SIDE_PATH bool has_entry(struct shfi_tid *tid,
				     const struct shfi_qp *qp,
				     const struct shfi_send_wqe *wqe)
{
	struct ibv_sge remote = { wqe->remote_addr, wqe->length, wqe->rkey };

	return find_entry(tid, qp, shfi_op_of(wqe), remote, 0);
}

enum shfi_placement shfi_tid_choose(struct shfi_tid *tid,
				    const struct shfi_qp *qp, uint32_t position)
{
	const struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, position);
	bool is_oldest = position == qp->sq.tail, only_if_asleep;

	if (!wqe->length || !wqe_may_be_expected(tid, wqe))
		return SHFI_AS_PACKETS;
	only_if_asleep = tid->peer->route == SHFI_DIRECT_BY_CALL &&
			 shfi_tid_ring_is_faster(tid, wqe->length);
	if (only_if_asleep && !shfi_channel_may_place(tid->channel, is_oldest))
		return SHFI_AS_PACKETS;
	/* A short request waits for earlier ones only in a one-sided stream, which would else never leave the ring. */
	if (!is_oldest && wqe->length < tid->channel->reference_size &&
	    !wqe_may_be_expected(tid, shfi_wqe_at(&qp->sq, position - 1)))
		return SHFI_AS_PACKETS;
	/* The engine looks the entry up in any case, so a key that it has just used needs no look here. */
	if (!(is_oldest && wqe->rkey == tid->placed_key) &&
	    !has_entry(tid, qp, wqe))
		return SHFI_AS_PACKETS;
	if (!is_oldest)
		return SHFI_DIRECTLY_LATER;
	return only_if_asleep && shfi_tid_wakes_by_ring(tid, qp) ?
		       SHFI_AS_PACKETS :
		       SHFI_DIRECTLY;
}

/* Placing */

/* An access either reaches the owner's word or meets the dummy page, and never does both. */
static enum shfi_send_result place_atomic(struct shfi_tid *tid,
					  struct shfi_cached_tid *cached,
					  const struct shfi_header *request,
					  const struct shfi_sgl *buffer)
{
	uint64_t *target = shfi_mapped_address(cached, request->va), found;

	if (!shfi_atomic_is_aligned(request->va, target) ||
	    !shfi_execute_atomic(request, target, &found) ||
	    !shfi_mapping_was_valid(tid, cached))
		return SHFI_NO_TID;
	/* It cannot be done again by the ring, so this one error has to be reported from here. */
	return shfi_sgl_scatter(buffer, 0, &found, sizeof(found)) ? SHFI_SENT :
								    SHFI_FAULT;
}

static enum shfi_send_result place_piece(struct shfi_tid *tid,
					 struct shfi_cached_tid *cached,
					 const struct shfi_message *rest,
					 const struct shfi_sgl *buffer,
					 uint32_t *length)
{
	const struct shfi_header *request = &rest->header;
	bool writes = request->op == SHFI_OP_WRITE;
	struct shfi_tid_piece piece = { .iova = request->va + rest->offset,
					.direction = writes ? SHFI_TO_PEER :
							      SHFI_FROM_PEER };
	struct ibv_sge local = { .length = MIN(MIN(request->length,
						   SHFI_DIRECT_SLICE),
					       shfi_left_in_zone(piece.iova)) };

	if (rest->flags & SHFI_INLINE)
		piece.local = (char *)rest->data + rest->offset;
	else
		piece.local = shfi_sgl_piece(buffer, rest->offset, local.length,
					     &local);
	*length = piece.length = local.length;
	piece.end_last = writes && piece.length == request->length;
	return piece.local && shfi_tid_copy(tid, cached, piece) ? SHFI_SENT :
								  SHFI_NO_TID;
}

static void count(struct shfi_channel *channel,
		  const struct shfi_header *request)
{
	bool writes = request->op == SHFI_OP_WRITE;
	struct shfi_counters *counters =
		shfi_counters_on(channel, request->path);

	counters->value[SHFI_COUNT_DIRECT_REQUESTS]++;
	counters->value[SHFI_COUNT_DIRECT_BYTES] += request->total;
	counters->value[writes ? SHFI_COUNT_DIRECT_TX_BYTES :
				 SHFI_COUNT_DIRECT_RX_BYTES] += request->total;
}

enum shfi_send_result shfi_tid_place(struct shfi_tid *tid,
				     const struct shfi_qp *qp,
				     const struct shfi_message *rest,
				     uint32_t *length)
{
	const struct shfi_header *request = &rest->header;
	struct shfi_sgl buffer =
		shfi_message_list(&qp->domain, request->op, rest->data);
	struct ibv_sge remote = { request->va, request->total, request->rkey };
	struct shfi_cached_tid *cached =
		find_entry(tid, qp, request->op, remote, rest->offset);
	enum shfi_send_result result = SHFI_NO_TID;

	*length = request->length;
	shfi_order_accesses();
	if (cached && request->op > SHFI_OP_READ)
		result = place_atomic(tid, cached, request, &buffer);
	else if (cached)
		result = place_piece(tid, cached, rest, &buffer, length);
	/* Its completion promises that the target can see a WRITE. */
	shfi_order_accesses();
	tid->placed_key = result == SHFI_SENT ? request->rkey : 0;
	if (result == SHFI_SENT && *length == request->length)
		count(tid->channel, request);
	if (tid->peer->route == SHFI_DIRECT_BY_CALL)
		tid->series.last_call = shfi_now();
	return result;
}

static SHFI_ALWAYS_INLINE enum shfi_send_result
place_whole(struct shfi_tid *tid, const struct shfi_qp *qp,
	    const struct shfi_send_wqe *wqe, enum ibv_wr_opcode opcode)
{
	struct shfi_message message;

	shfi_qp_build_request(qp, wqe, opcode, wqe->psn, &message);
	message.header.length = wqe->length;
	return shfi_tid_place(tid, qp, &message, &(uint32_t){ 0 });
}

enum shfi_send_result shfi_tid_place_plain(struct shfi_tid *tid,
					   const struct shfi_qp *qp,
					   const struct shfi_send_wqe *wqe)
{
	/* It has to be one piece at both ends. */
	if (tid->peer->route != SHFI_DIRECT_BY_MAPPING || !wqe->length ||
	    !wqe_may_be_expected(tid, wqe) ||
	    wqe->length > shfi_left_in_zone(wqe->remote_addr) ||
	    (!(wqe->flags & IBV_SEND_INLINE) &&
	     wqe->sge->length != wqe->length))
		return SHFI_NO_TID;
	if (wqe->opcode == IBV_WR_RDMA_READ)
		return place_whole(tid, qp, wqe, IBV_WR_RDMA_READ);
	return place_whole(tid, qp, wqe, wqe->opcode);
}

/* At the target */

void shfi_tid_invite(struct shfi_tid *tid, const struct shfi_qp *qp,
		     const struct shfi_header *request)
{
	uint64_t end = request->va + request->total;

	if (!may_be_expected(tid, request->op,
			     request->flags & SHFI_IMMEDIATE) ||
	    !(request->flags & SHFI_FIRST) ||
	    (request->total < SHFI_LONG_BY_CALL &&
	     !shfi_tid_invites_short(tid)) ||
	    qp->service || qp->counters || !shfi_qp_is_live(qp) ||
	    request->mtu_shift != qp->mtu_shift)
		return;
	for (uint64_t iova = request->va;
	     iova < end && shfi_tid_register(tid, qp, request->rkey, iova) >= 0;
	     iova += shfi_left_in_zone(iova))
		;
}
