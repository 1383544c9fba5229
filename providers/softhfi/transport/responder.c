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

static const unsigned int access_needed[SHFI_OPS] = {
	[SHFI_OP_WRITE] = IBV_ACCESS_REMOTE_WRITE,
	[SHFI_OP_ATOMIC_WRITE] = IBV_ACCESS_REMOTE_WRITE,
	[SHFI_OP_READ] = IBV_ACCESS_REMOTE_READ,
	[SHFI_OP_COMPARE_SWAP] = IBV_ACCESS_REMOTE_ATOMIC,
	[SHFI_OP_FETCH_ADD] = IBV_ACCESS_REMOTE_ATOMIC,
};

/* Returns false, for the callers that report whether they executed a request. */
static SHFI_COLD bool reject(struct shfi_qp *qp,
			     const struct shfi_failure *failure)
{
	qp->resp.failure = *failure;
	qp->resp.ack_due = failure->syndrome;
	return false;
}

#define reject_because(qp, failure, format, ...)                    \
	(shfi_info("QP %#x: " format, (qp)->qp_num, ##__VA_ARGS__), \
	 reject(qp, failure))

static void queue_nak(struct shfi_responder *resp, uint8_t syndrome)
{
	resp->ack_due = syndrome;
	resp->nak_sent = true;
}

/* A NAK that is waiting acknowledges just as much. */
static void queue_ack(struct shfi_responder *resp)
{
	if (!resp->ack_due)
		resp->ack_due = SHFI_ACK;
}

static bool have_receive(struct shfi_qp *qp)
{
	if (likely(shfi_claim_receive(qp)))
		return true;
	queue_nak(&qp->resp, SHFI_RNR_NAK | qp->min_rnr_timer);
	return false;
}

/* Executing requests */

/* If there is an error, it will show when the payload comes by value. */
static bool fetched(const struct shfi_packet *request, bool success)
{
	request->source->failed = !success;
	return success;
}

static bool execute_send(struct shfi_qp *qp, const struct shfi_packet *request)
{
	bool invalidates = (request->flags & SHFI_INVALIDATE) &&
			   (request->flags & SHFI_LAST);
	uint64_t known = (uint64_t)qp->resp.offset + request->length;
	const struct shfi_recv_wqe *wqe;
	struct shfi_sgl buffer;

	if (!have_receive(qp))
		return false;
	wqe = shfi_wqe_at(&qp->rq, qp->rq.tail);
	buffer = shfi_receive_buffer(qp, wqe);
	if (unlikely(invalidates) &&
	    !shfi_window_is_bound_to(&qp->domain, request->invalidate_rkey))
		return reject(qp, &bad_rkey_with_recv);

	if (request->flags & SHFI_FIRST)
		known = MAX(known, request->total);
	if (unlikely(known > wqe->length))
		return reject_because(
			qp, &short_receive,
			"a message of %llu bytes met a receive of %u",
			(unsigned long long)known, wqe->length);
	/* A bad key must be found before the first byte is placed. */
	if ((request->flags & SHFI_FIRST) &&
	    (wqe->num_sge > 1 || known > request->length) &&
	    !shfi_sgl_check(&buffer, known))
		return reject(qp, &bad_receive);
	if (request->source) {
		if (!fetched(request,
			     shfi_sgl_fetch(&buffer, qp->resp.offset,
					    request->source, request->length)))
			return false;
	} else if (!shfi_sgl_scatter(&buffer, qp->resp.offset, request->payload,
				     request->length)) {
		return reject(qp, &bad_receive);
	}
	if (unlikely(invalidates))
		shfi_window_unbind(qp->domain.keys, request->invalidate_rkey);
	return true;
}

static bool execute_write(struct shfi_qp *qp, const struct shfi_packet *request)
{
	struct shfi_responder *resp = &qp->resp;
	bool immediate = request->flags & SHFI_IMMEDIATE;
	bool last = request->flags & SHFI_LAST;
	enum shfi_copy_mode mode = last ? SHFI_COPY_END_LAST : SHFI_COPY_PLAIN;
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
	if (immediate && !have_receive(qp))
		return false;
	/* A WRITE of nothing needs no key. */
	if (!left)
		return true;

	/* A bad key must be found before the first byte is placed. */
	target = shfi_key_translate(&qp->domain, resp->rkey,
				    resp->va + resp->offset,
				    resp->offset ? request->length : left,
				    IBV_ACCESS_REMOTE_WRITE);
	if (target && request->source)
		return fetched(request, request->source->fetch(
						request->source, target, 0,
						request->length, mode));
	if (!target ||
	    !shfi_copy(target, request->payload, request->length, mode))
		return reject(qp, immediate ? &bad_rkey_with_recv : &bad_rkey);
	return true;
}

/* Its eight bytes are the last word of a WRITE, which lands in one store. */
static bool execute_atomic_write(struct shfi_qp *qp,
				 const struct shfi_packet *request)
{
	void *target = shfi_key_translate(&qp->domain, request->rkey,
					  request->va, request->length,
					  IBV_ACCESS_REMOTE_WRITE);

	if (request->length != sizeof(uint64_t) ||
	    (request->va | (uintptr_t)target) % sizeof(uint64_t))
		return reject_because(
			qp, &bad_operand,
			"an atomic write is not 8 bytes at a multiple of 8");
	return execute_write(qp, request);
}

/* Every earlier WRITE is visible already, so only persistence takes work. */
static bool execute_flush(struct shfi_qp *qp, const struct shfi_packet *request)
{
	uint32_t placement = (request->total << SHFI_ACCESS_FLUSH_SHIFT) &
			     SHFI_ACCESS_FLUSH;
	const struct shfi_region *region =
		&shfi_key_entry(qp->domain.keys, request->rkey)->region;
	bool whole = request->total >> 8 == SHFI_FLUSH_WHOLE_REGION;

	if (!placement || (placement & ~qp->access))
		return reject_because(qp, &bad_request,
				      "qp_access_flags lacks %#x",
				      placement & ~qp->access);
	if (!shfi_key_translate(&qp->domain, request->rkey, request->va,
				whole ? 0 : request->operand, placement))
		return reject(qp, &bad_rkey);
	/* As with an adapter, pinned pages are beyond the file system's reach. */
	if ((placement & SHFI_ACCESS_FLUSH_PERSISTENT) &&
	    !(region->access & SHFI_ACCESS_PINNED) &&
	    !shfi_persist(shfi_region_address(region, whole ? region->iova :
							      request->va),
			  whole ? region->length : request->operand))
		return reject(qp, &bad_rkey);
	return true;
}

static bool have_response_slot(struct shfi_qp *qp,
			       const struct shfi_packet *request)
{
	const struct shfi_responder *resp = &qp->resp;
	unsigned int unanswered = 0;

	for (unsigned int due = resp->due; due; due &= due - 1)
		unanswered += !resp->responses[__builtin_ctz(due)].repeated;
	if (MAX(unanswered, request->awaited) < shfi_response_slots(qp))
		return true;
	return reject_because(
		qp, &bad_operand,
		"more READs and atomics are outstanding than max_dest_rd_atomic, %u",
		qp->max_dest_rd_atomic);
}

static void make_due(struct shfi_qp *qp, unsigned int slot)
{
	if (qp->resp.queued == 1U << slot)
		shfi_responder_recall(qp);
	qp->resp.due |= 1U << slot;
}

static struct shfi_response *add_response(struct shfi_qp *qp,
					  const struct shfi_packet *request,
					  uint32_t packets)
{
	struct shfi_responder *resp = &qp->resp;
	struct shfi_response *response = &resp->responses[resp->oldest];

	make_due(qp, resp->oldest);
	resp->oldest = (resp->oldest + 1) % SHFI_MAX_RD_ATOMIC;
	*response = (struct shfi_response){ .psn = request->psn,
					    .packets = packets,
					    .msn = resp->msn + 1,
					    .op = request->op };
	return response;
}

static bool execute_read(struct shfi_qp *qp, const struct shfi_packet *request,
			 uint32_t packets)
{
	if (request->total &&
	    !shfi_key_translate(&qp->domain, request->rkey, request->va,
				request->total, IBV_ACCESS_REMOTE_READ))
		return reject(qp, &bad_rkey);
	add_response(qp, request, packets)->range =
		(struct ibv_sge){ request->va, request->total, request->rkey };
	return true;
}

static bool execute_atomic(struct shfi_qp *qp,
			   const struct shfi_packet *request)
{
	uint64_t *target, found;
	bool done;

	target = shfi_key_translate(&qp->domain, request->rkey, request->va,
				    sizeof(*target), IBV_ACCESS_REMOTE_ATOMIC);
	if ((request->va | (uintptr_t)target) % sizeof(*target))
		return reject_because(
			qp, &bad_operand,
			"an atomic's address is not a multiple of 8");
	if (!target)
		return reject(qp, &bad_rkey);

	if (request->op == SHFI_OP_FETCH_ADD)
		done = shfi_fetch_add(target, request->operand, &found);
	else
		done = shfi_compare_swap(target, request->compare,
					 request->operand, &found);
	if (!done)
		return reject(qp, &bad_rkey);
	add_response(qp, request, 1)->found = found;
	return true;
}

static bool is_valid(struct shfi_qp *qp, const struct shfi_packet *request)
{
	const struct shfi_responder *resp = &qp->resp;
	unsigned int missing = access_needed[request->op] & ~qp->access;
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
		     (!last && (!shfi_packet_is_full(request) ||
				request->op > SHFI_OP_WRITE))))
		return reject_because(qp, &bad_request,
				      "a packet has an impossible length");
	return true;
}

static bool execute(struct shfi_qp *qp, const struct shfi_packet *request,
		    uint32_t packets)
{
	if (shfi_op_needs_response(request->op) &&
	    !have_response_slot(qp, request))
		return false;

	switch (request->op) {
	case SHFI_OP_SEND:
		return execute_send(qp, request);
	case SHFI_OP_WRITE:
		return execute_write(qp, request);
	case SHFI_OP_ATOMIC_WRITE:
		return execute_atomic_write(qp, request) &&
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

static void receive_in_order(struct shfi_qp *qp,
			     const struct shfi_packet *request)
{
	uint32_t packets =
		shfi_psn_count(shfi_request_span(request), qp->mtu_shift);
	struct shfi_responder *resp = &qp->resp;
	bool last = request->flags & SHFI_LAST;
	uint32_t length;

	if (unlikely(resp->nak_sent || resp->ack_due > SHFI_ACK)) {
		resp->nak_sent = false;
		if (resp->ack_due)
			resp->ack_due = SHFI_ACK;
	}
	if (!is_valid(qp, request) || !execute(qp, request, packets))
		return;

	length = resp->offset + request->length;
	resp->psn = (resp->psn + packets) & SHFI_PSN_MASK;
	resp->msn += last;
	resp->in_message = !last;
	resp->op = request->op;
	resp->offset = last ? 0 : length;

	/* Before the completion, on which the application may exit. */
	if (unlikely(qp->shared))
		*qp->shared = (struct shfi_sequence){ resp->psn, resp->msn };
	if (!qp->wire->ops->confirm(qp->wire) &&
	    (request->flags & SHFI_ACK_REQUEST) &&
	    !shfi_op_needs_response(request->op))
		queue_ack(resp);
	if (last && (request->op == SHFI_OP_SEND ||
		     (request->op == SHFI_OP_WRITE &&
		      (request->flags & SHFI_IMMEDIATE))))
		shfi_complete_recv(qp, request, length);
}

/* A READ is executed again, for what it asks now, as far as its sequence numbers reach. */
static void repeat(struct shfi_qp *qp, struct shfi_response *response,
		   const struct shfi_packet *request, uint32_t skipped)
{
	uint64_t most = (uint64_t)(response->packets - skipped)
			<< qp->mtu_shift;

	response->skipped = skipped;
	response->msn = qp->resp.msn;
	response->repeated = true;
	if (request->op == SHFI_OP_READ)
		response->range = (struct ibv_sge){ request->va,
						    MIN(request->total, most),
						    request->rkey };
}

/* Nothing that changes memory is executed twice: an atomic is answered from its record. */
static void receive_duplicate(struct shfi_qp *qp,
			      const struct shfi_packet *request)
{
	shfi_qp_count(qp, SHFI_COUNT_DUPLICATES, 1);
	if (!shfi_op_needs_response(request->op)) {
		if (request->flags & SHFI_ACK_REQUEST)
			queue_ack(&qp->resp);
		return;
	}
	/* The QP may have given up the right since. */
	if (access_needed[request->op] & ~qp->access)
		return;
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
			qp->wire->ops->confirm(qp->wire);
			return;
		}
	}
}

static void receive_early(struct shfi_qp *qp)
{
	shfi_qp_count(qp, SHFI_COUNT_OUT_OF_SEQUENCE, 1);
	if (!qp->resp.nak_sent)
		queue_nak(&qp->resp, SHFI_NAK_SEQUENCE);
}

/* Nothing is answered: a message that goes wrong is dropped, and the next taken. */
static void receive_unreliable(struct shfi_qp *qp,
			       const struct shfi_packet *request)
{
	struct shfi_responder *resp = &qp->resp;
	struct shfi_failure failure;

	if (request->flags & SHFI_FIRST) {
		resp->psn = request->psn;
		resp->in_message = false;
		resp->offset = 0;
	} else if (!resp->in_message) {
		return;
	}
	if (request->psn == resp->psn && request->op <= SHFI_OP_WRITE)
		receive_in_order(qp, request);
	else
		resp->in_message = false;

	if (resp->ack_due > SHFI_ACK)
		resp->in_message = false;
	failure = resp->failure;
	resp->failure = (struct shfi_failure){};
	resp->ack_due = 0;
	if (failure.recv_status && request->op == SHFI_OP_SEND)
		shfi_fail_recv(qp, failure.recv_status);
}

void shfi_responder_receive(struct shfi_qp *qp,
			    const struct shfi_packet *request)
{
	struct shfi_responder *resp = &qp->resp;
	uint32_t ahead = shfi_psn_distance(resp->psn, request->psn);

	if (unlikely(request->op == SHFI_OP_PROBE)) {
		if (resp->due)
			qp->wire->ops->confirm(qp->wire);
		return;
	}
	if (unlikely(resp->failure.syndrome))
		return;
	if (unlikely(!resp->established)) {
		resp->established = true;
		if (qp->state == IBV_QPS_RTR)
			qp->raise(qp, IBV_EVENT_COMM_EST);
	}

	if (qp->service == SHFI_UNRELIABLE)
		receive_unreliable(qp, request);
	else if (likely(!ahead))
		receive_in_order(qp, request);
	else if (ahead >= SHFI_PSN_WINDOW)
		receive_duplicate(qp, request);
	else
		receive_early(qp);
}

void shfi_responder_suspect_loss(struct shfi_qp *qp)
{
	/* Later packets may be coming after all, so they are not dropped in silence. */
	if (shfi_qp_is_live(qp) && qp->service != SHFI_UNRELIABLE &&
	    !qp->resp.nak_sent && !qp->resp.failure.syndrome)
		qp->resp.ack_due = SHFI_NAK_SEQUENCE;
}

/* Answering them */

static unsigned int oldest_due(const struct shfi_responder *resp)
{
	unsigned int older = resp->due & (~0U << resp->oldest);

	return __builtin_ctz(older ? older : resp->due);
}

static void finish_response(struct shfi_qp *qp, unsigned int slot, bool fault)
{
	struct shfi_responder *resp = &qp->resp;
	const struct shfi_response *response = &resp->responses[slot];

	resp->due &= ~(1U << slot);
	/* A stale duplicate may well name memory that has been released. */
	if (likely(!fault) || response->repeated)
		return;
	resp->due = 0;
	resp->psn = (response->psn + response->packets - 1) & SHFI_PSN_MASK;
	reject(qp, &bad_rkey);
}

static enum shfi_send_result send_response(struct shfi_qp *qp,
					   const struct shfi_response *response)
{
	struct shfi_message message;

	/* An atomic write and a flush are answered like a READ of nothing. */
	if (response->op <= SHFI_OP_READ) {
		shfi_qp_begin(qp, &message, SHFI_OP_READ_RESPONSE,
			      response->psn + response->skipped);
		message.source.sge = &response->range;
		message.source.access = IBV_ACCESS_REMOTE_READ;
		message.header.length = response->range.length;
	} else {
		shfi_qp_begin(qp, &message, SHFI_OP_ATOMIC_ACK, response->psn);
		message.header.operand = response->found;
	}
	message.header.syndrome = SHFI_ACK;
	message.header.msn = response->msn;
	return qp->wire->ops->send(qp->wire, qp, &message);
}

static enum shfi_send_result send_ack(struct shfi_qp *qp)
{
	uint8_t syndrome = qp->resp.ack_due;
	struct shfi_message message;

	/* An ACK names the last packet taken, and a NAK the one after it. */
	shfi_qp_begin(qp, &message, SHFI_OP_ACK,
		      qp->resp.psn - (syndrome == SHFI_ACK));
	message.header.syndrome = syndrome;
	message.header.msn = qp->resp.msn;
	return qp->wire->ops->send(qp->wire, qp, &message);
}

SHFI_SIDE_PATH bool shfi_responder_transmit(struct shfi_qp *qp)
{
	struct shfi_responder *resp = &qp->resp;

	while (resp->due && !resp->queued) {
		unsigned int slot = oldest_due(resp);
		enum shfi_send_result result =
			send_response(qp, &resp->responses[slot]);

		if (result == SHFI_BLOCKED)
			return true;
		if (result == SHFI_QUEUED)
			resp->queued = 1U << slot;
		else
			finish_response(qp, slot, result == SHFI_FAULT);
	}
	if (resp->due || !resp->ack_due)
		return false;
	if (send_ack(qp) == SHFI_BLOCKED)
		return true;

	resp->ack_due = 0;
	/* Only now, so that the application cannot leave before the NAK has. */
	if (resp->failure.recv_status)
		shfi_fail_recv(qp, resp->failure.recv_status);
	else if (resp->failure.syndrome)
		shfi_fail_with_event(qp, resp->failure.event);
	return false;
}

void shfi_responder_sent(struct shfi_qp *qp, bool fault)
{
	unsigned int slot = __builtin_ctz(qp->resp.queued);

	qp->resp.queued = 0;
	finish_response(qp, slot, fault);
}

void shfi_responder_recall(struct shfi_qp *qp)
{
	qp->wire->ops->cancel(qp->wire, qp, SHFI_RESPONDER);
	qp->resp.queued = 0;
}

void shfi_responder_start(struct shfi_qp *qp, uint32_t psn)
{
	qp->resp.psn = psn;
}
