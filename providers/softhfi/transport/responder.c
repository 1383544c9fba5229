// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "transport.h"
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
static SHFI_COLD bool reject(struct shfi_transport *tr,
			     const struct shfi_failure *failure)
{
	tr->resp.failure = *failure;
	tr->resp.ack_due = failure->syndrome;
	return false;
}

#define reject_because(tr, failure, format, ...)                    \
	(shfi_info("QP %#x: " format, (tr)->qp_num, ##__VA_ARGS__), \
	 reject(tr, failure))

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

static bool have_receive(struct shfi_transport *tr)
{
	if (likely(shfi_claim_receive(tr)))
		return true;
	queue_nak(&tr->resp, SHFI_RNR_NAK | tr->min_rnr_timer);
	return false;
}

/* Executing requests */

/* If there is an error, it will show when the payload comes by value. */
static bool fetched(const struct shfi_packet *request, bool success)
{
	request->source->failed = !success;
	return success;
}

static bool execute_send(struct shfi_transport *tr,
			 const struct shfi_packet *request)
{
	bool invalidates = (request->flags & SHFI_INVALIDATE) &&
			   (request->flags & SHFI_LAST);
	uint64_t known = (uint64_t)tr->resp.offset + request->length;
	const struct shfi_recv_wqe *wqe;
	struct shfi_sgl buffer;

	if (!have_receive(tr))
		return false;
	wqe = shfi_wqe_at(&tr->rq, tr->rq.tail);
	buffer = shfi_receive_buffer(tr, wqe);
	if (unlikely(invalidates) &&
	    !shfi_window_is_bound_to(&tr->domain, request->invalidate_rkey))
		return reject(tr, &bad_rkey_with_recv);

	if (request->flags & SHFI_FIRST)
		known = MAX(known, request->total);
	if (unlikely(known > wqe->length))
		return reject_because(
			tr, &short_receive,
			"a message of %llu bytes met a receive of %u",
			(unsigned long long)known, wqe->length);
	/* A bad key must be found before the first byte is placed. */
	if ((request->flags & SHFI_FIRST) &&
	    (wqe->num_sge > 1 || known > request->length) &&
	    !shfi_sgl_check(&buffer, known))
		return reject(tr, &bad_receive);
	if (request->source) {
		if (!fetched(request,
			     shfi_sgl_fetch(&buffer, tr->resp.offset,
					    request->source, request->length)))
			return false;
	} else if (!shfi_sgl_scatter(&buffer, tr->resp.offset, request->payload,
				     request->length)) {
		return reject(tr, &bad_receive);
	}
	if (unlikely(invalidates))
		shfi_window_unbind(tr->domain.keys, request->invalidate_rkey);
	return true;
}

static bool execute_write(struct shfi_transport *tr,
			  const struct shfi_packet *request)
{
	struct shfi_responder *resp = &tr->resp;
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
			tr, &bad_operand,
			"a WRITE's packets do not add up to its length");
	if (immediate && !have_receive(tr))
		return false;
	/* A WRITE of nothing needs no key. */
	if (!left)
		return true;

	/* A bad key must be found before the first byte is placed. */
	target = shfi_key_translate(&tr->domain, resp->rkey,
				    resp->va + resp->offset,
				    resp->offset ? request->length : left,
				    IBV_ACCESS_REMOTE_WRITE);
	if (target && request->source)
		return fetched(request, request->source->fetch(
						request->source, target, 0,
						request->length, mode));
	if (!target ||
	    !shfi_copy(target, request->payload, request->length, mode))
		return reject(tr, immediate ? &bad_rkey_with_recv : &bad_rkey);
	return true;
}

/* Its eight bytes are the last word of a WRITE, which lands in one store. */
static bool execute_atomic_write(struct shfi_transport *tr,
				 const struct shfi_packet *request)
{
	void *target = shfi_key_translate(&tr->domain, request->rkey,
					  request->va, request->length,
					  IBV_ACCESS_REMOTE_WRITE);

	if (request->length != sizeof(uint64_t) ||
	    (request->va | (uintptr_t)target) % sizeof(uint64_t))
		return reject_because(
			tr, &bad_operand,
			"an atomic write is not 8 bytes at a multiple of 8");
	return execute_write(tr, request);
}

/* Every earlier WRITE is visible already, so only persistence takes work. */
static bool execute_flush(struct shfi_transport *tr,
			  const struct shfi_packet *request)
{
	uint32_t placement = (request->total << SHFI_ACCESS_FLUSH_SHIFT) &
			     SHFI_ACCESS_FLUSH;
	const struct shfi_region *region =
		&shfi_key_entry(tr->domain.keys, request->rkey)->region;
	bool whole = request->total >> 8 == SHFI_FLUSH_WHOLE_REGION;

	if (!placement || (placement & ~tr->access))
		return reject_because(tr, &bad_request,
				      "qp_access_flags lacks %#x",
				      placement & ~tr->access);
	if (!shfi_key_translate(&tr->domain, request->rkey, request->va,
				whole ? 0 : request->operand, placement))
		return reject(tr, &bad_rkey);
	/* As with an adapter, pinned pages are beyond the file system's reach. */
	if ((placement & SHFI_ACCESS_FLUSH_PERSISTENT) &&
	    !(region->access & SHFI_ACCESS_PINNED) &&
	    !shfi_persist(shfi_region_address(region, whole ? region->iova :
							      request->va),
			  whole ? region->length : request->operand))
		return reject(tr, &bad_rkey);
	return true;
}

static bool have_response_slot(struct shfi_transport *tr,
			       const struct shfi_packet *request)
{
	const struct shfi_responder *resp = &tr->resp;
	unsigned int unanswered = 0;

	for (unsigned int due = resp->due; due; due &= due - 1)
		unanswered += !resp->responses[__builtin_ctz(due)].repeated;
	if (MAX(unanswered, request->awaited) < shfi_response_slots(tr))
		return true;
	return reject_because(
		tr, &bad_operand,
		"more READs and atomics are outstanding than max_dest_rd_atomic, %u",
		tr->max_dest_rd_atomic);
}

static void make_due(struct shfi_transport *tr, unsigned int slot)
{
	if (tr->resp.queued == 1U << slot)
		shfi_responder_recall(tr);
	tr->resp.due |= 1U << slot;
}

static struct shfi_response *add_response(struct shfi_transport *tr,
					  const struct shfi_packet *request,
					  uint32_t packets)
{
	struct shfi_responder *resp = &tr->resp;
	struct shfi_response *response = &resp->responses[resp->oldest];

	make_due(tr, resp->oldest);
	resp->oldest = (resp->oldest + 1) % SHFI_MAX_RD_ATOMIC;
	*response = (struct shfi_response){ .psn = request->psn,
					    .packets = packets,
					    .msn = resp->msn + 1,
					    .op = request->op };
	return response;
}

static bool execute_read(struct shfi_transport *tr,
			 const struct shfi_packet *request, uint32_t packets)
{
	if (request->total &&
	    !shfi_key_translate(&tr->domain, request->rkey, request->va,
				request->total, IBV_ACCESS_REMOTE_READ))
		return reject(tr, &bad_rkey);
	add_response(tr, request, packets)->range =
		(struct ibv_sge){ request->va, request->total, request->rkey };
	return true;
}

static bool execute_atomic(struct shfi_transport *tr,
			   const struct shfi_packet *request)
{
	uint64_t *target, found;
	bool done;

	target = shfi_key_translate(&tr->domain, request->rkey, request->va,
				    sizeof(*target), IBV_ACCESS_REMOTE_ATOMIC);
	if ((request->va | (uintptr_t)target) % sizeof(*target))
		return reject_because(
			tr, &bad_operand,
			"an atomic's address is not a multiple of 8");
	if (!target)
		return reject(tr, &bad_rkey);

	if (request->op == SHFI_OP_FETCH_ADD)
		done = shfi_fetch_add(target, request->operand, &found);
	else
		done = shfi_compare_swap(target, request->compare,
					 request->operand, &found);
	if (!done)
		return reject(tr, &bad_rkey);
	add_response(tr, request, 1)->found = found;
	return true;
}

static bool is_valid(struct shfi_transport *tr,
		     const struct shfi_packet *request)
{
	const struct shfi_responder *resp = &tr->resp;
	unsigned int missing = access_needed[request->op] & ~tr->access;
	bool first = request->flags & SHFI_FIRST;
	bool last = request->flags & SHFI_LAST;

	if (unlikely(first == resp->in_message ||
		     (!first && request->op != resp->op)))
		return reject_because(tr, &bad_request,
				      "a packet does not fit into its message");
	if (unlikely(missing))
		return reject_because(tr, &bad_request,
				      "qp_access_flags lacks %#x", missing);
	if (unlikely(request->mtu_shift != tr->mtu_shift) &&
	    (!last || shfi_request_span(request) >
			      1U << MIN(request->mtu_shift, tr->mtu_shift)))
		return reject_because(
			tr, &bad_request,
			"path_mtu is %u bytes, and the peer's is %u",
			1U << tr->mtu_shift, 1U << request->mtu_shift);
	if (unlikely(request->total > SHFI_MAX_MESSAGE ||
		     (!last && (!shfi_packet_is_full(request) ||
				request->op > SHFI_OP_WRITE))))
		return reject_because(tr, &bad_request,
				      "a packet has an impossible length");
	return true;
}

static bool execute(struct shfi_transport *tr,
		    const struct shfi_packet *request, uint32_t packets)
{
	if (shfi_op_needs_response(request->op) &&
	    !have_response_slot(tr, request))
		return false;

	switch (request->op) {
	case SHFI_OP_SEND:
		return execute_send(tr, request);
	case SHFI_OP_WRITE:
		return execute_write(tr, request);
	case SHFI_OP_ATOMIC_WRITE:
		return execute_atomic_write(tr, request) &&
		       add_response(tr, request, 1);
	case SHFI_OP_FLUSH:
		return execute_flush(tr, request) &&
		       add_response(tr, request, 1);
	case SHFI_OP_READ:
		return execute_read(tr, request, packets);
	default:
		return execute_atomic(tr, request);
	}
}

static void receive_in_order(struct shfi_transport *tr,
			     const struct shfi_packet *request)
{
	uint32_t packets =
		shfi_psn_count(shfi_request_span(request), tr->mtu_shift);
	struct shfi_responder *resp = &tr->resp;
	bool last = request->flags & SHFI_LAST;
	uint32_t length;

	if (unlikely(resp->nak_sent || resp->ack_due > SHFI_ACK)) {
		resp->nak_sent = false;
		if (resp->ack_due)
			resp->ack_due = SHFI_ACK;
	}
	if (!is_valid(tr, request) || !execute(tr, request, packets))
		return;

	length = resp->offset + request->length;
	resp->psn = (resp->psn + packets) & SHFI_PSN_MASK;
	resp->msn += last;
	resp->in_message = !last;
	resp->op = request->op;
	resp->offset = last ? 0 : length;

	/* Before the completion, on which the application may exit. */
	if (unlikely(tr->shared))
		*tr->shared = (struct shfi_sequence){ resp->psn, resp->msn };
	if (!tr->wire->ops->confirm(tr->wire) &&
	    (request->flags & SHFI_ACK_REQUEST) &&
	    !shfi_op_needs_response(request->op))
		queue_ack(resp);
	if (last && (request->op == SHFI_OP_SEND ||
		     (request->op == SHFI_OP_WRITE &&
		      (request->flags & SHFI_IMMEDIATE))))
		shfi_complete_recv(tr, request, length);
}

/* A READ is executed again, for what it asks now, as far as its sequence numbers reach. */
static void repeat(struct shfi_transport *tr, struct shfi_response *response,
		   const struct shfi_packet *request, uint32_t skipped)
{
	uint64_t most = (uint64_t)(response->packets - skipped)
			<< tr->mtu_shift;

	response->skipped = skipped;
	response->msn = tr->resp.msn;
	response->repeated = true;
	if (request->op == SHFI_OP_READ)
		response->range = (struct ibv_sge){ request->va,
						    MIN(request->total, most),
						    request->rkey };
}

/* Nothing that changes memory is executed twice: an atomic is answered from its record. */
static void receive_duplicate(struct shfi_transport *tr,
			      const struct shfi_packet *request)
{
	shfi_qp_count(tr, SHFI_COUNT_DUPLICATES, 1);
	if (!shfi_op_needs_response(request->op)) {
		if (request->flags & SHFI_ACK_REQUEST)
			queue_ack(&tr->resp);
		return;
	}
	/* The QP may have given up the right since. */
	if (access_needed[request->op] & ~tr->access)
		return;
	for (unsigned int age = 1; age <= SHFI_MAX_RD_ATOMIC; age++) {
		unsigned int slot =
			(tr->resp.oldest - age) % SHFI_MAX_RD_ATOMIC;
		struct shfi_response *response = &tr->resp.responses[slot];
		uint32_t skipped =
			shfi_psn_distance(response->psn, request->psn);

		if (skipped < response->packets &&
		    response->op == request->op) {
			make_due(tr, slot);
			repeat(tr, response, request, skipped);
			tr->wire->ops->confirm(tr->wire);
			return;
		}
	}
}

static void receive_early(struct shfi_transport *tr)
{
	shfi_qp_count(tr, SHFI_COUNT_OUT_OF_SEQUENCE, 1);
	if (!tr->resp.nak_sent)
		queue_nak(&tr->resp, SHFI_NAK_SEQUENCE);
}

/* Nothing is answered: a message that goes wrong is dropped, and the next taken. */
static void receive_unreliable(struct shfi_transport *tr,
			       const struct shfi_packet *request)
{
	struct shfi_responder *resp = &tr->resp;
	struct shfi_failure failure;

	if (request->flags & SHFI_FIRST) {
		resp->psn = request->psn;
		resp->in_message = false;
		resp->offset = 0;
	} else if (!resp->in_message) {
		return;
	}
	if (request->psn == resp->psn && request->op <= SHFI_OP_WRITE)
		receive_in_order(tr, request);
	else
		resp->in_message = false;

	if (resp->ack_due > SHFI_ACK)
		resp->in_message = false;
	failure = resp->failure;
	resp->failure = (struct shfi_failure){};
	resp->ack_due = 0;
	if (failure.recv_status && request->op == SHFI_OP_SEND)
		shfi_fail_recv(tr, failure.recv_status);
}

void shfi_responder_receive(struct shfi_transport *tr,
			    const struct shfi_packet *request)
{
	struct shfi_responder *resp = &tr->resp;
	uint32_t ahead = shfi_psn_distance(resp->psn, request->psn);

	if (unlikely(request->op == SHFI_OP_PROBE)) {
		if (resp->due)
			tr->wire->ops->confirm(tr->wire);
		return;
	}
	if (unlikely(resp->failure.syndrome))
		return;
	if (unlikely(!resp->established)) {
		resp->established = true;
		if (tr->state == IBV_QPS_RTR)
			tr->raise(tr, IBV_EVENT_COMM_EST);
	}

	if (tr->service == SHFI_UNRELIABLE)
		receive_unreliable(tr, request);
	else if (likely(!ahead))
		receive_in_order(tr, request);
	else if (ahead >= SHFI_PSN_WINDOW)
		receive_duplicate(tr, request);
	else
		receive_early(tr);
}

void shfi_responder_suspect_loss(struct shfi_transport *tr)
{
	/* Later packets may be coming after all, so they are not dropped in silence. */
	if (shfi_transport_is_live(tr) && tr->service != SHFI_UNRELIABLE &&
	    !tr->resp.nak_sent && !tr->resp.failure.syndrome)
		tr->resp.ack_due = SHFI_NAK_SEQUENCE;
}

/* Answering them */

static unsigned int oldest_due(const struct shfi_responder *resp)
{
	unsigned int older = resp->due & (~0U << resp->oldest);

	return __builtin_ctz(older ? older : resp->due);
}

static void finish_response(struct shfi_transport *tr, unsigned int slot,
			    bool fault)
{
	struct shfi_responder *resp = &tr->resp;
	const struct shfi_response *response = &resp->responses[slot];

	resp->due &= ~(1U << slot);
	/* A stale duplicate may well name memory that has been released. */
	if (likely(!fault) || response->repeated)
		return;
	resp->due = 0;
	resp->psn = (response->psn + response->packets - 1) & SHFI_PSN_MASK;
	reject(tr, &bad_rkey);
}

static enum shfi_send_result send_response(struct shfi_transport *tr,
					   const struct shfi_response *response)
{
	struct shfi_message message;

	/* An atomic write and a flush are answered like a READ of nothing. */
	if (response->op <= SHFI_OP_READ) {
		shfi_transport_begin(tr, &message, SHFI_OP_READ_RESPONSE,
				     response->psn + response->skipped);
		message.source.sge = &response->range;
		message.source.access = IBV_ACCESS_REMOTE_READ;
		message.header.length = response->range.length;
	} else {
		shfi_transport_begin(tr, &message, SHFI_OP_ATOMIC_ACK,
				     response->psn);
		message.header.operand = response->found;
	}
	message.header.syndrome = SHFI_ACK;
	message.header.msn = response->msn;
	return tr->wire->ops->send(tr->wire, tr, &message);
}

static enum shfi_send_result send_ack(struct shfi_transport *tr)
{
	uint8_t syndrome = tr->resp.ack_due;
	struct shfi_message message;

	/* An ACK names the last packet taken, and a NAK the one after it. */
	shfi_transport_begin(tr, &message, SHFI_OP_ACK,
			     tr->resp.psn - (syndrome == SHFI_ACK));
	message.header.syndrome = syndrome;
	message.header.msn = tr->resp.msn;
	return tr->wire->ops->send(tr->wire, tr, &message);
}

SHFI_SIDE_PATH bool shfi_responder_transmit(struct shfi_transport *tr)
{
	struct shfi_responder *resp = &tr->resp;

	while (resp->due && !resp->queued) {
		unsigned int slot = oldest_due(resp);
		enum shfi_send_result result =
			send_response(tr, &resp->responses[slot]);

		if (result == SHFI_BLOCKED)
			return true;
		if (result == SHFI_QUEUED)
			resp->queued = 1U << slot;
		else
			finish_response(tr, slot, result == SHFI_FAULT);
	}
	if (resp->due || !resp->ack_due)
		return false;
	if (send_ack(tr) == SHFI_BLOCKED)
		return true;

	resp->ack_due = 0;
	/* Only now, so that the application cannot leave before the NAK has. */
	if (resp->failure.recv_status)
		shfi_fail_recv(tr, resp->failure.recv_status);
	else if (resp->failure.syndrome)
		shfi_fail_with_event(tr, resp->failure.event);
	return false;
}

void shfi_responder_sent(struct shfi_transport *tr, bool fault)
{
	unsigned int slot = __builtin_ctz(tr->resp.queued);

	tr->resp.queued = 0;
	finish_response(tr, slot, fault);
}

void shfi_responder_recall(struct shfi_transport *tr)
{
	tr->wire->ops->cancel(tr->wire, tr, SHFI_RESPONDER);
	tr->resp.queued = 0;
}

void shfi_responder_start(struct shfi_transport *tr, uint32_t psn)
{
	tr->resp.psn = psn;
}
