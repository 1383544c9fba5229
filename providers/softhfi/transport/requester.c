// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <common/log.h>

#include "flow.h"

/* What became of the next request. */
enum step {
	GO_ON,
	WAIT, /* for something that will schedule the QP again */
	NO_ROOM, /* in the channel */
};

/* Building a message */

/* Cuts a message down to @packets packets, from the one that has @psn on. */
static void take_part(struct shfi_message *message,
		      const struct shfi_send_wqe *wqe, uint64_t psn,
		      uint32_t packets)
{
	struct shfi_header *header = &message->header;
	uint32_t skipped = (psn - wqe->psn) << header->mtu_shift;
	uint32_t most = packets << header->mtu_shift;

	if (header->op == SHFI_OP_READ) {
		header->psn = psn & SHFI_PSN_MASK;
		header->va += skipped;
		header->total = MIN(header->total - skipped, most);
		return;
	}
	if (skipped)
		shfi_header_skip(header, skipped);
	message->offset = skipped;
	shfi_header_cut(header, most);
}

/* A bad key must change nothing at the peer, so a list that leaves in parts is checked first. */
static bool has_good_keys(const struct shfi_qp *qp,
			  const struct shfi_send_wqe *wqe)
{
	struct shfi_sgl list = shfi_request_buffer(qp, wqe);

	return !wqe->length || (wqe->flags & IBV_SEND_INLINE) ||
	       (wqe->packets == 1 && wqe->sge->length == wqe->length) ||
	       shfi_sgl_check(&list, wqe->length);
}

/* Choosing between PIO and the types of descriptor */

static SHFI_SIDE_PATH enum shfi_send_result
submit(struct shfi_qp *qp, const struct shfi_send_wqe *wqe,
       const struct shfi_message *message)
{
	const struct shfi_header *header = &message->header;
	uint32_t reference_size = qp->channel->reference_size;
	/* Only a reliable QP keeps its buffer until the peer has finished with it. */
	bool by_reference = reference_size &&
			    header->length >= reference_size && !qp->service &&
			    shfi_header_takes_receive(header) &&
			    qp->req.unacked >= qp->req.by_value_until;
	enum shfi_send_result result;

	/* The keys of a READ or an atomic are first used when its response comes, as in an adapter. */
	if (qp->req.next == qp->req.started && !shfi_op_fetches(header->op) &&
	    !has_good_keys(qp, wqe))
		return SHFI_FAULT;
	result = shfi_sdma_submit(qp, message,
				  by_reference ? SHFI_SDMA_REFERENCE :
						 SHFI_SDMA_EAGER);
	qp->req.queued = result == SHFI_QUEUED;
	qp->req.queued_at = qp->req.next;
	return result;
}

static enum shfi_placement choose_placement(struct shfi_qp *qp,
					    const struct shfi_send_wqe *wqe)
{
	struct shfi_channel *channel = qp->channel;
	const struct shfi_requester *req = &qp->req;
	enum shfi_placement placement;

	if (!channel->reference_size || qp->service || qp->is_watched ||
	    req->next != req->started || req->unacked < req->eager_until)
		return SHFI_AS_PACKETS;
	placement = channel->ops->choose_placement(channel, qp, req->next);
	return placement == SHFI_DIRECTLY && !has_good_keys(qp, wqe) ?
		       SHFI_AS_PACKETS :
		       placement;
}

/* An expected descriptor takes no PSN, and is complete once the engine has done it. */
static enum step submit_expected(struct shfi_qp *qp,
				 const struct shfi_send_wqe *wqe)
{
	struct shfi_message message;

	shfi_qp_build_request(qp, wqe, wqe->opcode, wqe->psn, &message);
	message.header.length = wqe->length;
	if (shfi_sdma_submit(qp, &message, SHFI_SDMA_EXPECTED) == SHFI_BLOCKED)
		return NO_ROOM;
	qp->req.queued = qp->req.begun = true;
	qp->req.queued_at = qp->req.next;
	return WAIT;
}

static void finish_expected(struct shfi_qp *qp, enum shfi_send_result status)
{
	struct shfi_requester *req = &qp->req;

	/* Direct placement reports no remote error. The packets then find whatever is wrong. */
	if (status == SHFI_NO_TID) {
		req->eager_until = req->sent + 1;
	} else if (status == SHFI_FAULT) {
		shfi_fail_send(qp, IBV_WC_LOC_PROT_ERR);
	} else {
		req->next = ++req->started;
		req->begun = false;
		shfi_complete_send(qp);
		if (unlikely(req->draining))
			shfi_requester_drain(qp);
	}
}

/* Sending */

/*
 * Leaves out what the peer already has of a request, and what the congestion window has no room
 * for. Returns how many packets remain for later, or -1 if none may go now.
 */
static int limit_request(struct shfi_qp *qp, const struct shfi_send_wqe *wqe,
			 struct shfi_message *message)
{
	bool has_window = qp->flow && qp->service != SHFI_UNRELIABLE;
	uint64_t psn = MAX(MAX(wqe->psn, qp->req.unacked),
			   has_window ? qp->flow->frontier : 0);
	uint32_t left = wqe->psn + wqe->packets - psn;
	uint32_t packets = has_window ? shfi_flow_admit(qp, message->header.op,
							psn, left) :
					left;

	if (!packets)
		return -1;
	if (packets != wqe->packets)
		take_part(message, wqe, psn, packets);
	if (has_window)
		message->header.flags |= SHFI_ACK_REQUEST;
	return (int)(left - packets);
}

static enum step send_request(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	enum shfi_placement placement = SHFI_AS_PACKETS;
	enum shfi_send_result result;
	struct shfi_message message;
	int left;

	if (shfi_op_of(wqe) != SHFI_OP_SEND)
		placement = choose_placement(qp, wqe);
	if (placement != SHFI_AS_PACKETS)
		return placement == SHFI_DIRECTLY ? submit_expected(qp, wqe) :
						    WAIT;
	shfi_qp_build_request(qp, wqe, wqe->opcode, wqe->psn, &message);
	left = qp->flow || req->next != req->started ?
		       limit_request(qp, wqe, &message) :
		       0;
	if (left < 0)
		return WAIT;

	result = shfi_qp_try_pio(qp, &message);
	if (unlikely(result != SHFI_SENT)) {
		if (result == SHFI_QUEUED)
			result = submit(qp, wqe, &message);
		if (result == SHFI_BLOCKED)
			return NO_ROOM;
		if (result == SHFI_FAULT) {
			wqe->status = IBV_WC_LOC_PROT_ERR;
			return GO_ON;
		}
	}
	if (req->next == req->started) {
		req->started++;
		req->sent += wqe->packets;
	}
	if (!left) {
		req->next++;
		shfi_count_awaited(req, shfi_op_of(wqe), 1);
	}
	req->begun = false;
	if (qp->path.flags & SHFI_PATH_BARRED)
		shfi_qp_count(qp, shfi_path_obstacle(qp->path), 1);
	if (qp->service == SHFI_UNRELIABLE && result == SHFI_SENT)
		shfi_requester_receipt(qp, req->sent - 1, SHFI_EXECUTED);
	return GO_ON;
}

/* Whether a request may be sent */

static SHFI_COLD void miss_ended_peer(struct shfi_qp *qp)
{
	if (!qp->req.retries)
		shfi_info("QP %#x: the process that owned QP %#x is gone",
			  qp->qp_num, qp->dest_qp);
	shfi_requester_miss_peer(qp);
}

static bool keeps_order(const struct shfi_qp *qp,
			const struct shfi_send_wqe *wqe, enum shfi_op op)
{
	const struct shfi_requester *req = &qp->req;
	unsigned int awaited = req->reads + req->atomics;

	if (likely(!awaited))
		return true;
	/* A READ takes its data while it is answered, so nothing passes it but in the worst case. */
	if ((wqe->flags & IBV_SEND_FENCE) ||
	    (req->reads && op != SHFI_OP_READ && !shfi_provokes(SHFI_FENCE)))
		return false;
	return !shfi_op_needs_response(op) || awaited < qp->attr.max_rd_atomic;
}

static bool fits_psn_window(const struct shfi_requester *req,
			    const struct shfi_send_wqe *wqe)
{
	return req->sent + wqe->packets - req->unacked <= SHFI_PSN_WINDOW;
}

static bool needs_deferred_work(const struct shfi_qp *qp,
				const struct shfi_send_wqe *wqe)
{
	if (shfi_wqe_is_local(wqe))
		return !qp->owner->change_key;
	return qp->service == SHFI_XRC && qp->xrc_target &&
	       (wqe->srqn != qp->srqn || !qp->srqn);
}

/* For a new request of a QP that @is_watched. */
static SHFI_SIDE_PATH bool is_held_back(struct shfi_qp *qp,
					const struct shfi_send_wqe *wqe)
{
	struct shfi_channel *channel = qp->channel;

	qp->path.flags &= ~SHFI_PATH_FECN;
	if (qp->controls_congestion && channel->ops->is_congested &&
	    channel->ops->is_congested(channel))
		qp->path.flags |= SHFI_PATH_FECN;
	qp->req.is_paced = shfi_pacing_holds(
		&qp->req.pacing, qp->req.started,
		shfi_rate_of(qp->attr.rate_limit, &qp->primary.address),
		wqe->length, wqe->packets, shfi_now());
	shfi_requester_update_timer(qp);
	return qp->req.is_paced;
}

static SHFI_COLD void await_end_of_hold(struct shfi_qp *qp)
{
	qp->req.pacing.due = MAX(qp->req.pacing.due, qp->req.held_until);
	qp->req.is_paced = true;
	shfi_requester_update_timer(qp);
}

static bool may_send(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	bool is_new = req->next == req->started;
	/* An error and deferred work both wait until the requests before them are complete. */
	bool is_oldest = req->next == qp->sq.tail;

	if (req->queued || req->deferred || req->timer >= SHFI_TIMER_RNR ||
	    !keeps_order(qp, wqe, shfi_op_of(wqe)))
		return false;
	if (is_new && ((qp->state != IBV_QPS_RTS && !req->begun) ||
		       !fits_psn_window(req, wqe)))
		return false;
	if (unlikely(wqe->status) && !shfi_end_hold(req, wqe, req->next)) {
		if (wqe->status == SHFI_WC_HELD)
			await_end_of_hold(qp);
		else if (is_oldest)
			shfi_fail_send(qp, wqe->status);
		return false;
	}
	if (unlikely(needs_deferred_work(qp, wqe))) {
		req->deferred = is_oldest;
		if (is_oldest)
			shfi_qp_defer(qp, 0);
		return false;
	}
	if (unlikely(qp->is_watched) && is_new && is_held_back(qp, wqe))
		return false;
	if (unlikely(qp->channel->peer_gone) &&
	    qp->service != SHFI_UNRELIABLE && !shfi_wqe_is_local(wqe)) {
		miss_ended_peer(qp);
		return false;
	}
	return true;
}

static void number_request(struct shfi_qp *qp, struct shfi_send_wqe *wqe,
			   uint32_t length)
{
	wqe->psn = qp->req.sent;
	wqe->packets = shfi_psn_count(length, qp->mtu_shift);
}

/*
 * A local request takes no PSN, is done only once, and completes with the requests before it. An
 * invalidation waits for those, as any of them may have to be sent again.
 */
static SHFI_SIDE_PATH enum step change_key(struct shfi_qp *qp,
					   struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	bool is_oldest = req->next == qp->sq.tail;

	if (req->next == req->started) {
		if (wqe->opcode == IBV_WR_LOCAL_INV && !is_oldest)
			return WAIT;
		wqe->packets = 0;
		wqe->status = qp->owner->change_key(qp, wqe);
		if (wqe->status)
			return GO_ON;
		req->started++;
	}
	req->next++;
	if (is_oldest)
		shfi_complete_send(qp);
	return GO_ON;
}

static enum step check_and_send(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	enum step step;

	if (qp->req.next == qp->req.started)
		number_request(qp, wqe, wqe->length);
	if (qp->flow)
		qp->flow->needed = 0;
	/* A flow is charged for its packets before it submits them, so that must not fail. */
	if (!may_send(qp, wqe))
		step = WAIT;
	else if (unlikely(shfi_wqe_is_local(wqe)))
		step = change_key(qp, wqe);
	else
		step = qp->flow && shfi_sdma_is_full(&qp->channel->sdma) ?
			       NO_ROOM :
			       send_request(qp, wqe);
	if (qp->flow)
		shfi_flow_settle(qp);
	return step;
}

/* Asks a peer that owes a response whether its QP is still there. */
static SHFI_COLD bool send_probe(struct shfi_qp *qp)
{
	struct shfi_message message;

	shfi_qp_begin_message(qp, SHFI_OP_PROBE, qp->req.sent - 1, &message);
	qp->req.probe_due = qp->channel->ops->send(qp->channel, qp, &message) ==
			    SHFI_BLOCKED;
	return !qp->req.probe_due;
}

/*
 * The PIO fast path, and the first step for every request: a new one that lies in one piece and
 * takes one packet. It reports no error, and leaves whatever it cannot do to the next step.
 */

/* For a QP that @needs_checks: whether it has nothing in its way but the responses that it awaits. */
static bool may_send_plain(const struct shfi_qp *qp,
			   const struct shfi_send_wqe *wqe, enum shfi_op op)
{
	const struct shfi_requester *req = &qp->req;

	return !(req->is_unusual | req->queued | req->deferred | req->begun) &&
	       req->timer <= SHFI_TIMER_PROBE && keeps_order(qp, wqe, op) &&
	       fits_psn_window(req, wqe);
}

/* Returns NULL unless the payload lies together. */
static const void *payload_of(const struct shfi_qp *qp,
			      const struct shfi_send_wqe *wqe, uint32_t length)
{
	struct shfi_sgl list =
		shfi_message_list(&qp->domain, SHFI_OP_SEND, wqe->sge);

	return wqe->flags & IBV_SEND_INLINE ? wqe->sge :
					      shfi_sgl_start(&list, 0, length);
}

static void note_sent_plain(struct shfi_requester *req,
			    const struct shfi_send_wqe *wqe)
{
	req->next++;
	req->started++;
	req->sent += wqe->packets;
}

bool shfi_requester_send_bare(struct shfi_qp *qp, struct shfi_channel *channel,
			      struct shfi_send_wqe *wqe, uint32_t position)
{
	struct shfi_requester *req = &qp->req;
	uint32_t length = wqe->length;
	const void *data;

	if (unlikely(req->needs_checks || position != req->next ||
		     wqe->opcode != IBV_WR_SEND || wqe->status ||
		     !shfi_suits_pio(channel, length) ||
		     (wqe->flags & IBV_SEND_SOLICITED) ||
		     !(data = payload_of(qp, wqe, length))))
		return false;
	number_request(qp, wqe, length);
	if (unlikely(!channel->ops->send_bare(channel, qp, data, length)))
		return false;
	note_sent_plain(req, wqe);
	return true;
}

/* A store through a TID mapping is programmed I/O too, and needs no descriptor. */
static SHFI_FLAT bool place_plain(struct shfi_qp *qp,
				  struct shfi_channel *channel,
				  const struct shfi_send_wqe *wqe)
{
	const struct shfi_requester *req = &qp->req;
	enum shfi_send_result status;

	if (req->needs_checks || req->next != qp->sq.tail ||
	    req->unacked < req->eager_until)
		return false;
	status = channel->ops->place_plain(channel, qp, wqe);
	if (status == SHFI_NO_TID)
		return false;
	finish_expected(qp, status);
	return true;
}

bool shfi_requester_send_plain(struct shfi_qp *qp, struct shfi_channel *channel,
			       struct shfi_send_wqe *wqe,
			       enum ibv_wr_opcode opcode, uint32_t position)
{
	enum shfi_op op = shfi_op_of_opcode(opcode);
	struct shfi_requester *req = &qp->req;
	uint32_t length = wqe->length;
	const void *data = "";

	if (unlikely(position != req->next || position != req->started ||
		     opcode > IBV_WR_ATOMIC_FETCH_AND_ADD || wqe->status ||
		     !shfi_suits_pio(channel, length)))
		return false;
	number_request(qp, wqe, length);
	if ((req->needs_checks && unlikely(!may_send_plain(qp, wqe, op))) ||
	    (!shfi_op_fetches(op) &&
	     unlikely(!(data = payload_of(qp, wqe, length)))))
		return false;
	if (op != SHFI_OP_SEND && channel->reference_size &&
	    unlikely(shfi_channel_may_place(channel, position == qp->sq.tail)))
		return place_plain(qp, channel, wqe);
	if (unlikely(!channel->ops->send_plain(channel, qp, wqe, data)))
		return false;
	note_sent_plain(req, wqe);
	shfi_count_awaited(req, op, 1);
	if (unlikely(req->is_unreliable))
		shfi_requester_receipt(qp, req->sent - 1, SHFI_EXECUTED);
	return true;
}

/* The commonest opcodes are compiled apart. */
static bool send_by_pio(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_channel *channel = qp->channel;
	uint32_t position = qp->req.started;

	if (wqe->opcode == IBV_WR_RDMA_READ)
		return shfi_requester_send_plain(qp, channel, wqe,
						 IBV_WR_RDMA_READ, position);
	return shfi_requester_send_bare(qp, channel, wqe, position) ||
	       shfi_requester_send_plain(qp, channel, wqe, wqe->opcode,
					 position);
}

SHFI_FLAT bool shfi_requester_transmit(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;
	enum step step = GO_ON;

	while (step == GO_ON && req->next != qp->sq.head) {
		struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, req->next);

		if (!send_by_pio(qp, wqe))
			step = check_and_send(qp, wqe);
	}
	return (unlikely(req->probe_due) && !send_probe(qp)) || step == NO_ROOM;
}

/* When a descriptor has ended */

void shfi_requester_sent(struct shfi_qp *qp, enum shfi_send_result status)
{
	struct shfi_requester *req = &qp->req;
	struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, req->queued_at);

	req->queued = false;
	if (req->begun) { /* so the descriptor was an expected one */
		finish_expected(qp, status);
	} else if (unlikely(status == SHFI_FAULT)) {
		if (req->next != req->queued_at)
			shfi_count_awaited(req, shfi_op_of(wqe), -1);
		req->next = req->queued_at;
		wqe->status = IBV_WC_LOC_PROT_ERR;
	} else if (qp->service == SHFI_UNRELIABLE) {
		shfi_requester_receipt(qp, req->sent - 1, SHFI_EXECUTED);
	} else if (qp->flow) {
		shfi_requester_receipt(qp, qp->flow->frontier - 1,
				       SHFI_IN_DOUBT);
	}
}

void shfi_requester_lose_peer(struct shfi_qp *qp, bool has_misbehaved)
{
	shfi_qp_review(qp);
	/* An XRC QP has other SRQs to turn to. */
	qp->srqn = 0;
	/* An unreliable QP sends on, into a closed channel that drops its packets. */
	if (!shfi_qp_is_live(qp) || qp->service == SHFI_UNRELIABLE ||
	    (qp->sq.tail == qp->req.started && !qp->req.begun))
		return;
	if (has_misbehaved) {
		shfi_fail_send(qp, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	shfi_requester_go_back(qp);
	miss_ended_peer(qp);
}

const struct shfi_send_wqe *shfi_requester_deferred(struct shfi_qp *qp)
{
	return qp->req.deferred ? shfi_wqe_at(&qp->sq, qp->sq.tail) : NULL;
}

void shfi_requester_resume(struct shfi_qp *qp, enum ibv_wc_status status)
{
	qp->req.deferred = false;
	if (status == IBV_WC_RETRY_EXC_ERR) {
		shfi_requester_miss_peer(qp);
	} else if (status != IBV_WC_SUCCESS) {
		shfi_fail_send(qp, status);
	} else if (shfi_wqe_is_local(shfi_wqe_at(&qp->sq, qp->sq.tail))) {
		qp->req.next = qp->req.started = qp->sq.tail + 1;
		shfi_complete_send(qp);
	}
	shfi_sdma_schedule(qp);
}
