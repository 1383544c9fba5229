// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"
#include <common/log.h>

/* How each kind of error is reported, at the two ends. */
static const struct shfi_failure bad_request = { SHFI_NAK_INVALID, 0,
						 IBV_EVENT_QP_REQ_ERR };
static const struct shfi_failure bad_operand = { SHFI_NAK_INVALID, 0,
						 IBV_EVENT_QP_ACCESS_ERR };
static const struct shfi_failure bad_rkey = { SHFI_NAK_ACCESS, 0,
					      IBV_EVENT_QP_ACCESS_ERR };
static const struct shfi_failure bad_rkey_with_recv = { SHFI_NAK_ACCESS,
							IBV_WC_LOC_ACCESS_ERR,
							0 };
static const struct shfi_failure short_receive = { SHFI_NAK_INVALID,
						   IBV_WC_LOC_LEN_ERR, 0 };
static const struct shfi_failure bad_receive = { SHFI_NAK_OPERATION,
						 IBV_WC_LOC_PROT_ERR, 0 };

/* Returns false, for the callers that report whether they executed a request. */
static SHFI_COLD bool reject(struct shfi_qp *qp,
			     const struct shfi_failure *failure)
{
	qp->resp.failure = *failure;
	qp->resp.ack_due = failure->syndrome;
	return false;
}

void shfi_responder_reject_response(struct shfi_qp *qp)
{
	reject(qp, shfi_qp_allows_reads(qp) ? &bad_rkey : &bad_request);
}

#define reject_because(qp, failure, format, ...)                    \
	(shfi_info("QP %#x: " format, (qp)->qp_num, ##__VA_ARGS__), \
	 reject(qp, failure))

static void queue_nak(struct shfi_responder *resp, uint8_t syndrome)
{
	resp->ack_due = syndrome;
	resp->nak_sent = true;
}

/* A NAK that is waiting to leave acknowledges the same packets as the ACK would. */
static void queue_ack(struct shfi_responder *resp)
{
	if (!resp->ack_due)
		resp->ack_due = SHFI_ACK;
}

static const struct shfi_recv_wqe *claim_receive(struct shfi_qp *qp)
{
	const struct shfi_recv_wqe *wqe = shfi_claim_receive(qp);

	if (likely(wqe))
		return wqe;
	queue_nak(&qp->resp, SHFI_RNR_NAK | qp->attr.min_rnr_timer);
	if (qp->service == SHFI_UNRELIABLE)
		shfi_note_misuse(
			SHFI_LATE_RECEIVE, SHFI_WARNING, qp,
			"QP %#x had no receive for a message, which is lost.",
			qp->qp_num);
	else
		shfi_note_misuse(
			SHFI_LATE_RECEIVE, SHFI_WARNING, qp,
			"QP %#x had no receive for a message. Its sender loses %llu us and one RNR retry each time.",
			qp->qp_num,
			shfi_rnr_delay(qp->attr.min_rnr_timer) / SHFI_US);
	return NULL;
}

/* Executing requests */

/* A fetch reports no error. If there is one, it shows when the payload comes again by value. */
static bool fetched(const struct shfi_packet *packet, bool success)
{
	packet->source->failed = !success;
	return success;
}

/* Places the packet at @offset of the receive @wqe. */
static bool execute_send(struct shfi_qp *qp, const struct shfi_packet *packet,
			 const struct shfi_recv_wqe *wqe, uint32_t offset)
{
	const struct shfi_header *request = &packet->header;
	bool invalidates = (request->flags & SHFI_INVALIDATE) &&
			   (request->flags & SHFI_LAST);
	struct shfi_sgl buffer = shfi_receive_buffer(qp, wqe);
	uint64_t known = (uint64_t)offset + request->length;

	if (unlikely(invalidates) &&
	    !shfi_peer_may_invalidate(&qp->domain, request->invalidate_rkey))
		return reject(qp, &bad_rkey_with_recv);
	if ((request->flags & SHFI_ONLY) == SHFI_FIRST)
		known = MAX(known, request->total);
	if (unlikely(known > MIN(wqe->length, SHFI_MAX_MESSAGE)))
		return reject_because(
			qp, &short_receive,
			"a message of %llu bytes met a receive of %u",
			(unsigned long long)known, wqe->length);

	/* A bad key must be found before the first byte is placed. */
	if ((request->flags & SHFI_FIRST) && known &&
	    unlikely(wqe->sge->length < known || known > request->length) &&
	    !shfi_sgl_check(&buffer, known))
		return reject(qp, &bad_receive);
	if (packet->source) {
		if (!fetched(packet,
			     shfi_sgl_fetch(&buffer, offset, packet->source,
					    request->length)))
			return false;
	} else if (!shfi_sgl_scatter(&buffer, offset, packet->payload,
				     request->length)) {
		return reject(qp, &bad_receive);
	}
	if (unlikely(invalidates))
		shfi_key_invalidate(qp->domain.keys, request->invalidate_rkey);
	return true;
}

static bool execute_write(struct shfi_qp *qp, const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	struct shfi_responder *resp = &qp->resp;
	bool immediate = request->flags & SHFI_IMMEDIATE;
	bool last = request->flags & SHFI_LAST;
	enum shfi_copy_mode mode = last ? SHFI_COPY_END_LAST : SHFI_COPY_PLAIN;
	enum shfi_landing landing;
	uint32_t left;
	void *target;

	if (request->flags & SHFI_FIRST) {
		resp->va = request->va;
		resp->rkey = request->rkey;
		resp->total = request->total;
	}
	left = resp->total - resp->offset;
	if (unlikely(last ? request->length != left : request->length >= left))
		return reject_because(
			qp, &bad_operand,
			"a WRITE's packets do not add up to its length");
	if (immediate && !claim_receive(qp))
		return false;
	/* A WRITE of nothing needs no key. */
	if (!left)
		return true;

	shfi_order_accesses();
	/* A bad key must be found before the first byte is placed. */
	target = shfi_key_translate(&qp->domain, resp->rkey,
				    resp->va + resp->offset,
				    resp->offset ? request->length : left,
				    IBV_ACCESS_REMOTE_WRITE);
	if (target && packet->source)
		return fetched(packet,
			       packet->source->fetch(packet->source, target, 0,
						     request->length, mode));
	if (unlikely(shfi_provokes(SHFI_ORDER)) && target && qp->watched)
		landing = shfi_observer->land(qp, packet, target);
	else
		landing = target && shfi_copy(target, packet->payload,
					      request->length, mode) ?
				  SHFI_LANDED :
				  SHFI_NOT_LANDED;
	if (unlikely(landing == SHFI_NOT_LANDED))
		return reject(qp, immediate ? &bad_rkey_with_recv : &bad_rkey);
	return landing == SHFI_LANDED;
}

/* An atomic write is a WRITE of one word, and the last word of a WRITE lands in one store. */
static bool execute_atomic_write(struct shfi_qp *qp,
				 const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	void *target = shfi_key_translate(&qp->domain, request->rkey,
					  request->va, request->length,
					  IBV_ACCESS_REMOTE_WRITE);

	if (request->length != sizeof(uint64_t) ||
	    !shfi_atomic_is_aligned(request->va, target))
		return reject_because(
			qp, &bad_operand,
			"an atomic write is not 8 bytes at a multiple of 8");
	return execute_write(qp, packet);
}

static int persist(struct shfi_channel *channel, const uint64_t *range)
{
	return shfi_persist((void *)(uintptr_t)range[0], range[1]) ? 0 : EIO;
}

/* Every earlier WRITE is visible already, so only persistence takes work. */
static bool execute_flush(struct shfi_qp *qp, const struct shfi_header *request)
{
	uint32_t placement = (request->total << SHFI_ACCESS_FLUSH_SHIFT) &
			     SHFI_ACCESS_FLUSH;
	const struct shfi_region *region =
		&shfi_key_entry(qp->domain.keys, request->rkey)->region;
	bool whole = request->total >> 8 == IBV_FLUSH_MR;
	void *start;
	int err;

	if (!placement || (placement & ~qp->attr.qp_access_flags))
		return reject_because(qp, &bad_request,
				      "qp_access_flags lacks %#x",
				      placement & ~qp->attr.qp_access_flags);
	if (!shfi_key_translate(&qp->domain, request->rkey, request->va,
				whole ? 0 : request->operand, placement))
		return reject(qp, &bad_rkey);
	/* As with an adapter, pinned pages are beyond the file system's reach. */
	if (!(placement & IBV_ACCESS_FLUSH_PERSISTENT) ||
	    (region->access & SHFI_ACCESS_PINNED))
		return true;
	start = shfi_region_address(region, whole ? region->iova : request->va);
	err = shfi_channel_call(
		qp->channel,
		(struct shfi_blocking_call){
			persist,
			{ (uintptr_t)start,
			  whole ? region->length : request->operand } });
	if (err && err != EINPROGRESS)
		return reject(qp, &bad_rkey);
	return !err;
}

static bool have_response_slot(struct shfi_qp *qp,
			       const struct shfi_header *request)
{
	const struct shfi_responder *resp = &qp->resp;
	unsigned int unanswered = 0;

	for (unsigned int due = resp->due; due; due &= due - 1)
		unanswered += !resp->responses[__builtin_ctz(due)].repeated;
	unanswered = MAX(unanswered, request->awaited);
	if (unanswered < qp->attr.max_dest_rd_atomic)
		return true;
	/* Adapters take a depth of zero for one. */
	shfi_note_misuse(
		SHFI_GRANT, unanswered ? SHFI_ERROR : SHFI_WARNING, qp,
		"The peer of QP %#x has %u READs and atomics in flight, and max_dest_rd_atomic is %u.",
		qp->qp_num, unanswered + 1, qp->attr.max_dest_rd_atomic);
	if (unanswered < shfi_response_slots(qp) && !shfi_provokes(SHFI_GRANT))
		return true;
	return reject_because(
		qp, &bad_operand,
		"more READs and atomics are outstanding than max_dest_rd_atomic, %u",
		qp->attr.max_dest_rd_atomic);
}

static void make_due(struct shfi_qp *qp, unsigned int slot)
{
	if (qp->resp.queued == 1U << slot)
		shfi_responder_recall(qp);
	qp->resp.due |= 1U << slot;
}

static struct shfi_response *add_response(struct shfi_qp *qp,
					  const struct shfi_header *request,
					  uint32_t packets)
{
	struct shfi_responder *resp = &qp->resp;
	struct shfi_response *response = &resp->responses[resp->oldest];

	if (!shfi_op_needs_response(resp->op)) {
		resp->has_plain = true;
		resp->plain_psn = (resp->psn - 1) & SHFI_PSN_MASK;
	}
	resp->has_plain &= shfi_psn_distance(resp->plain_psn, resp->psn) <
			   SHFI_PSN_WINDOW;
	make_due(qp, resp->oldest);
	resp->oldest = (resp->oldest + 1) % SHFI_MAX_RD_ATOMIC;
	*response = (struct shfi_response){ .psn = request->psn,
					    .packets = packets,
					    .msn = resp->msn + 1,
					    .op = request->op };
	return response;
}

/* Later requests then pass the READ. */
static SHFI_COLD void hold_responses(struct shfi_qp *qp, uint64_t delay)
{
	qp->resp.held_until = delay ? shfi_now() + delay : 0;
	shfi_requester_update_timer(qp);
}

static bool execute_read(struct shfi_qp *qp, const struct shfi_header *request,
			 uint32_t packets)
{
	if (request->total &&
	    !shfi_key_translate(&qp->domain, request->rkey, request->va,
				request->total, IBV_ACCESS_REMOTE_READ))
		return reject(qp, &bad_rkey);
	if (unlikely(shfi_provokes(SHFI_FENCE)) && qp->watched && !qp->resp.due)
		hold_responses(qp, shfi_observer->response_delay(qp));
	add_response(qp, request, packets)->range =
		(struct ibv_sge){ request->va, request->total,
				  request->total ? request->rkey : 0 };
	return true;
}

static bool execute_atomic(struct shfi_qp *qp,
			   const struct shfi_header *request)
{
	uint64_t *target, found;

	target = shfi_key_translate(&qp->domain, request->rkey, request->va,
				    sizeof(*target), IBV_ACCESS_REMOTE_ATOMIC);
	if (!shfi_atomic_is_aligned(request->va, target))
		return reject_because(
			qp, &bad_operand,
			"an atomic's address is not a multiple of 8");
	if (!target || !shfi_execute_atomic(request, target, &found))
		return reject(qp, &bad_rkey);
	add_response(qp, request, 1)->found = found;
	return true;
}

static bool is_valid(struct shfi_qp *qp, const struct shfi_header *request)
{
	const struct shfi_responder *resp = &qp->resp;
	unsigned int missing = shfi_remote_access(request->op) &
			       ~qp->attr.qp_access_flags;
	bool first = request->flags & SHFI_FIRST;
	bool last = request->flags & SHFI_LAST;

	if (unlikely(first == resp->in_message ||
		     (!first && request->op != resp->op)))
		return reject_because(qp, &bad_request,
				      "a packet does not fit into its message");
	if (unlikely(missing))
		return reject_because(qp, &bad_request,
				      "qp_access_flags lacks %#x", missing);
	if (unlikely(request->mtu_shift != qp->mtu_shift) &&
	    (!last || shfi_request_span(request) >
			      1U << MIN(request->mtu_shift, qp->mtu_shift)))
		return reject_because(
			qp, &bad_request,
			"path_mtu is %u bytes, and the peer's is %u",
			1U << qp->mtu_shift, 1U << request->mtu_shift);
	if (unlikely(request->total > SHFI_MAX_MESSAGE ||
		     (!last && (!shfi_header_is_full(request) ||
				request->op > SHFI_OP_WRITE))))
		return reject_because(qp, &bad_request,
				      "a packet has an impossible length");
	return true;
}

/* The requests that need a response. */
static bool execute_awaited(struct shfi_qp *qp,
			    const struct shfi_packet *packet, uint32_t packets)
{
	const struct shfi_header *request = &packet->header;

	if (!have_response_slot(qp, request))
		return false;
	switch (request->op) {
	case SHFI_OP_ATOMIC_WRITE:
		return execute_atomic_write(qp, packet) &&
		       add_response(qp, request, 1);
	case SHFI_OP_FLUSH:
		return execute_flush(qp, request) &&
		       add_response(qp, request, 1);
	case SHFI_OP_READ:
		return execute_read(qp, request, packets);
	default:
		return execute_atomic(qp, request);
	}
}

/* After a packet has been executed at @offset of its message. @wqe is its receive, or NULL. */
static void move_on(struct shfi_qp *qp, const struct shfi_header *request,
		    const struct shfi_recv_wqe *wqe, uint32_t offset,
		    uint32_t packets)
{
	struct shfi_responder *resp = &qp->resp;

	resp->psn = (request->psn + packets) & SHFI_PSN_MASK;
	resp->op = request->op;
	if (shfi_is_one_sided(request->op, request->flags))
		WRITE_ONCE(qp->channel->has_served, true);
	if ((request->flags & SHFI_ONLY) != SHFI_ONLY) {
		resp->in_message = !(request->flags & SHFI_LAST);
		resp->offset = resp->in_message ? offset + request->length : 0;
	}
	if ((request->flags & SHFI_ACK_REQUEST) &&
	    !shfi_op_needs_response(request->op))
		queue_ack(resp);
	if (!(request->flags & SHFI_LAST))
		return;
	resp->msn++;
	if (shfi_header_takes_receive(request))
		shfi_complete_recv(qp, wqe ?: shfi_claim_receive(qp), request,
				   offset + request->length);
}

static SHFI_COLD void count_message(struct shfi_qp *qp,
				    const struct shfi_header *last,
				    uint32_t length)
{
	if (last->op == SHFI_OP_WRITE)
		shfi_count_completion(qp->counters, SHFI_COUNTS_REMOTE_WRITE,
				      false, length);
	if (shfi_header_takes_receive(last))
		shfi_count_completion(qp->counters, SHFI_COUNTS_RECV, false,
				      length);
}

static bool execute(struct shfi_qp *qp, const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	uint32_t packets =
		shfi_psn_count(shfi_request_span(request), qp->mtu_shift);
	uint32_t offset = request->flags & SHFI_FIRST ? 0 : qp->resp.offset;
	const struct shfi_recv_wqe *wqe = NULL;

	if (request->op == SHFI_OP_SEND) {
		wqe = claim_receive(qp);
		if (!wqe || !execute_send(qp, packet, wqe, offset))
			return false;
	} else if (request->op == SHFI_OP_WRITE ?
			   !execute_write(qp, packet) :
			   !execute_awaited(qp, packet, packets)) {
		return false;
	}
	if (unlikely(qp->counters) && (request->flags & SHFI_LAST))
		count_message(qp, request, offset + request->length);
	move_on(qp, request, wqe, offset, packets);
	return true;
}

/* The PIO fast path. Until one of these has done all that it has to, it changes no state. */

static bool place_plain_send(struct shfi_qp *qp,
			     const struct shfi_packet *packet,
			     const struct shfi_recv_wqe *wqe)
{
	struct shfi_sgl buffer = shfi_receive_buffer(qp, wqe);
	uint32_t length = packet->header.length;
	void *to;

	return likely(length <= wqe->length &&
		      (to = shfi_sgl_start(&buffer, 0, length)) &&
		      shfi_copy_inline(to, packet->payload, length));
}

static void *find_plain_target(const struct shfi_qp *qp,
			       const struct shfi_header *request,
			       uint32_t length)
{
	uint32_t access = shfi_remote_access(request->op);

	return likely(qp->attr.qp_access_flags & access) ?
		       shfi_key_translate_quickly(&qp->domain, request->rkey,
						  request->va, length, access) :
		       NULL;
}

static bool place_plain_write(struct shfi_qp *qp,
			      const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	void *to = find_plain_target(qp, request, request->length);

	shfi_order_accesses();
	return likely(to && request->length == request->total &&
		      shfi_copy_end_last_inline(to, packet->payload,
						request->length));
}

static bool answer_plain(struct shfi_qp *qp, const struct shfi_header *request)
{
	bool is_read = request->op == SHFI_OP_READ;
	uint32_t length = is_read ? request->total : sizeof(uint64_t);
	uint32_t packets = shfi_psn_count(length, qp->mtu_shift);
	void *target = find_plain_target(qp, request, length);
	struct shfi_channel *channel = qp->channel;
	struct shfi_response *response;
	uint64_t found;

	if (unlikely(!target || qp->service || qp->resp.due ||
		     qp->resp.ack_due ||
		     request->awaited >= shfi_response_slots(qp) ||
		     request->total > SHFI_MAX_MESSAGE ||
		     !shfi_suits_pio(channel, length)))
		return false;
	shfi_order_accesses();
	if (!is_read && unlikely(!shfi_atomic_is_aligned(request->va, target) ||
				 !shfi_execute_atomic(request, target, &found)))
		return false;
	response = add_response(qp, request, packets);
	if (is_read)
		response->range =
			(struct ibv_sge){ request->va, length, request->rkey };
	else
		response->found = found;
	move_on(qp, request, NULL, 0, packets);
	if (likely(channel->ops->respond_plain(channel, qp, response,
					       target))) {
		qp->resp.due = 0;
	} else {
		shfi_responder_transmit(qp);
		shfi_sdma_schedule(qp);
	}
	return true;
}

bool shfi_responder_take_plain(struct shfi_qp *qp,
			       const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	const struct shfi_recv_wqe *wqe = NULL;

	if (unlikely(qp->resp.needs_checks || request->psn != qp->resp.psn))
		return false;
	if (shfi_op_fetches(request->op))
		return answer_plain(qp, request);
	if (shfi_header_takes_receive(request)) {
		if (unlikely(!shfi_has_receive(qp)))
			return false;
		wqe = shfi_wqe_at(&qp->rq, qp->rq.tail);
	}
	if (request->op == SHFI_OP_SEND ? !place_plain_send(qp, packet, wqe) :
					  !place_plain_write(qp, packet))
		return false;
	move_on(qp, request, wqe, 0,
		shfi_psn_count(request->length, qp->mtu_shift));
	return true;
}

/* The general steps */

static bool receive_in_order(struct shfi_qp *qp,
			     const struct shfi_packet *packet)
{
	/* The packet that a NAK asked for has come, so a NAK that has not left yet is out of date. */
	qp->resp.nak_sent = false;
	if (qp->resp.ack_due)
		qp->resp.ack_due = SHFI_ACK;
	return is_valid(qp, &packet->header) && execute(qp, packet);
}

/*
 * A READ is executed again, for what it asks now, as far as its PSNs reach. It keeps the key that was
 * checked the first time. A duplicate draws no error, so a peer could otherwise try one key after another.
 */
static void repeat(struct shfi_qp *qp, struct shfi_response *response,
		   const struct shfi_header *request, uint32_t skipped)
{
	uint64_t most = (uint64_t)(response->packets - skipped)
			<< qp->mtu_shift;

	response->skipped = skipped;
	response->msn = qp->resp.msn;
	response->repeated = true;
	if (request->op == SHFI_OP_READ)
		response->range = (struct ibv_sge){ request->va,
						    MIN(request->total, most),
						    response->range.lkey };
}

/* Nothing that changes memory is executed twice: an atomic is answered from its record. */
static bool receive_duplicate(struct shfi_qp *qp,
			      const struct shfi_header *request)
{
	shfi_qp_count(qp, SHFI_COUNT_DUPLICATES, 1);
	if (!shfi_op_needs_response(request->op)) {
		if (request->flags & (SHFI_ACK_REQUEST | SHFI_LAST))
			queue_ack(&qp->resp);
		return false;
	}
	/* The QP may have given up the right since. */
	if (shfi_remote_access(request->op) & ~qp->attr.qp_access_flags)
		return false;
	for (unsigned int age = 1; age <= SHFI_MAX_RD_ATOMIC; age++) {
		unsigned int slot =
			(qp->resp.oldest - age) % SHFI_MAX_RD_ATOMIC;
		struct shfi_response *response = &qp->resp.responses[slot];
		uint32_t skipped =
			shfi_psn_distance(response->psn, request->psn);

		if (skipped < response->packets &&
		    response->op == request->op) {
			make_due(qp, slot);
			repeat(qp, response, request, skipped);
			return true;
		}
	}
	return false;
}

/* Nothing is answered on UC: a message that goes wrong is dropped, and the next one is taken. */
static bool receive_unreliable(struct shfi_qp *qp,
			       const struct shfi_packet *packet)
{
	const struct shfi_header *request = &packet->header;
	struct shfi_responder *resp = &qp->resp;
	struct shfi_failure failure;
	bool taken;

	if (request->flags & SHFI_FIRST) {
		resp->psn = request->psn;
		resp->in_message = false;
		resp->offset = 0;
	} else if (!resp->in_message) {
		return false;
	}
	taken = request->psn == resp->psn && request->op <= SHFI_OP_WRITE &&
		receive_in_order(qp, packet);
	if (unlikely(qp->channel->rx->wanted_call.run))
		return false;
	resp->in_message &= taken;
	failure = resp->failure;
	resp->failure = (struct shfi_failure){};
	resp->ack_due = 0;
	if (failure.recv_status && request->op == SHFI_OP_SEND)
		shfi_fail_recv(qp, failure.recv_status);
	return taken;
}

bool shfi_responder_receive(struct shfi_qp *qp,
			    const struct shfi_packet *request)
{
	struct shfi_responder *resp = &qp->resp;
	uint32_t ahead = shfi_psn_distance(resp->psn, request->header.psn);

	if (unlikely(request->header.op == SHFI_OP_PROBE))
		return resp->due;
	if (unlikely(resp->failure.syndrome))
		return false;
	if (unlikely(resp->awaits_first_packet) && qp->state == IBV_QPS_RTR)
		qp->owner->raise(qp, IBV_EVENT_COMM_EST);
	resp->awaits_first_packet = false;

	if (qp->service == SHFI_UNRELIABLE)
		return receive_unreliable(qp, request);
	if (likely(!ahead))
		return receive_in_order(qp, request);
	if (ahead >= SHFI_PSN_WINDOW)
		return receive_duplicate(qp, &request->header);
	shfi_qp_count(qp, SHFI_COUNT_OUT_OF_SEQUENCE, 1);
	if (!resp->nak_sent)
		queue_nak(resp, SHFI_NAK_SEQUENCE);
	return false;
}

void shfi_responder_suspect_loss(struct shfi_qp *qp)
{
	/* Later packets may be coming after all, so they are not dropped in silence. */
	if (shfi_qp_is_live(qp) && qp->service != SHFI_UNRELIABLE &&
	    !qp->resp.nak_sent && !qp->resp.failure.syndrome)
		qp->resp.ack_due = SHFI_NAK_SEQUENCE;
	shfi_sdma_schedule(qp);
}
