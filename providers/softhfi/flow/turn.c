// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Cuts a QP's queued messages into packets, as far as the window allows. */
#include "flow.h"

#define BURSTS_PER_TURN 4U
#define ACKS_PER_WINDOW 4
/* A BTH and an ICRC. */
#define PACKET_OVERHEAD 16
/*
 * A response comes as fast as the peer can send it. So a READ asks for a piece at a
 * time, no larger than a socket holds.
 */
#define READ_PIECE (SHFI_FIRST_WINDOW / 4 * 3)

static uint32_t cost_of(const struct shfi_flow *flow)
{
	return shfi_packet_cost(flow->qp->mtu_shift);
}

static uint32_t in_flight(const struct shfi_flow *flow)
{
	return flow->frontier - MIN(flow->frontier, flow->qp->req.unacked);
}

void shfi_flow_settle(struct shfi_flow *flow)
{
	struct shfi_congestion *congestion = &flow->course->congestion;
	struct shfi_flow *next =
		shfi_first_flow(&flow->course->waiting, waiting);

	/* A QP whose peer is gone must not keep the window from the others. */
	congestion->in_flight -= flow->charge;
	flow->charge = shfi_flow_is_stalled(flow) ?
			       0 :
			       in_flight(flow) * cost_of(flow);
	congestion->in_flight += flow->charge;
	if (next && shfi_congestion_room(congestion) >= cost_of(next))
		shfi_flow_make_ready(next);
}

static bool has_room(struct shfi_flow *flow)
{
	return shfi_carrier_has_room(flow->engine->carrier, flow);
}

/* Returns false if the payload cannot be read. */
static bool send_packet(struct shfi_flow *flow,
			const struct shfi_message *message,
			const struct shfi_packet *header)
{
	return shfi_carrier_send(flow->engine->carrier,
				 shfi_binding_of(flow->qp), message,
				 header) != SHFI_FAULT;
}

void shfi_flow_say(struct shfi_flow *flow, const struct shfi_packet *header)
{
	send_packet(flow, NULL, header);
}

void shfi_flow_pay_ack(struct shfi_flow *flow)
{
	if (flow->owing.line)
		shfi_flow_say(flow, &flow->ack);
	shfi_line_leave(&flow->owing);
}

static void finish(struct shfi_flow *flow, enum shfi_role role, bool fault)
{
	flow->queued[role] = false;
	shfi_qp_sent(flow->qp, role, fault);
}

/* The requests up to @last_psn have left, and may be lost. */
static void note_sent(struct shfi_flow *flow, uint32_t last_psn)
{
	uint64_t unacked = flow->qp->req.unacked;

	flow->frontier = unacked + shfi_psn_distance(unacked, last_psn) + 1;
	shfi_requester_receipt(flow->qp, last_psn, SHFI_IN_DOUBT);
	shfi_flow_settle(flow);
}

/* Sends from 1 to @most packets of the role's message, and returns how many. */
static uint32_t send_packets(struct shfi_flow *flow, enum shfi_role role,
			     uint32_t most)
{
	bool answered = role == SHFI_REQUESTER &&
			flow->qp->service != SHFI_UNRELIABLE;
	struct shfi_message *message = &flow->messages[role];
	struct shfi_packet header;
	uint32_t count = 0;
	bool more, read;

	do {
		shfi_message_header(message, 1U << flow->qp->mtu_shift,
				    &header);
		more = ++count < most && has_room(flow);
		if (answered && !more)
			header.flags |= SHFI_ACK_REQUEST;
		read = send_packet(flow, message, &header);
		if (!read || (header.flags & SHFI_LAST))
			break;
		shfi_message_skip(message, header.length);
	} while (more);
	/* The retry timer counts from now, and copying may have taken long. */
	if (count > 1)
		flow->engine->time = 0;
	if (answered && read)
		note_sent(flow, header.psn);
	if (!read || (header.flags & SHFI_LAST))
		finish(flow, role, !read);
	return count;
}

static uint32_t delay(struct shfi_flow *flow)
{
	shfi_line_join(&flow->engine->delayed, &flow->turn);
	return 0;
}

static uint32_t send_unanswered(struct shfi_flow *flow, enum shfi_role role,
				uint32_t most)
{
	const struct shfi_packet *header = &flow->messages[role].header;

	most = MIN(most, shfi_psn_count(header->length, header->mtu_shift));
	most = shfi_congestion_pace(&flow->course->congestion, most,
				    cost_of(flow));
	return most ? send_packets(flow, role, most) : delay(flow);
}

/* Returns how many packets the window allows: @needed or more, or else none. */
static uint32_t claim_window(struct shfi_flow *flow, uint32_t needed)
{
	struct shfi_course *course = flow->course;
	struct shfi_flow *first = shfi_first_flow(&course->waiting, waiting);
	uint32_t room =
		shfi_congestion_room(&course->congestion) / cost_of(flow);

	/* One packet finds out what has arrived. */
	if (unlikely(shfi_flow_is_stalled(flow)))
		return in_flight(flow) ? 0 : needed;
	if ((first && first != flow) ||
	    (room < needed && course->congestion.in_flight)) {
		shfi_line_join(&course->waiting, &flow->waiting);
		return 0;
	}
	shfi_line_leave(&flow->waiting);
	return MAX(room, needed);
}

static bool may_ask(struct shfi_flow *flow)
{
	while (flow->asked_count &&
	       flow->asked[flow->first_asked] <= flow->qp->req.unacked) {
		flow->first_asked =
			(flow->first_asked + 1) % SHFI_MAX_RD_ATOMIC;
		flow->asked_count--;
	}
	return flow->asked_count < MAX(flow->qp->max_rd_atomic, 1);
}

static void skip_read(struct shfi_packet *header, uint32_t packets)
{
	header->psn = (header->psn + packets) & SHFI_PSN_MASK;
	header->va += packets << header->mtu_shift;
	header->total -= packets << header->mtu_shift;
}

/* Pieces are counted from the end, so one that is asked for again ends where it did. */
static uint32_t ask(struct shfi_flow *flow)
{
	struct shfi_message *message = &flow->messages[SHFI_REQUESTER];
	struct shfi_packet *rest = &message->header;
	uint32_t left =
		shfi_psn_count(shfi_request_span(rest), rest->mtu_shift);
	uint32_t packets = (left - 1) % (READ_PIECE / cost_of(flow)) + 1;
	struct shfi_packet piece = *rest;

	if (!may_ask(flow) || !claim_window(flow, packets))
		return 0;
	if (packets < left)
		piece.total = packets << piece.mtu_shift;
	if (!send_packet(flow, message, &piece)) {
		finish(flow, SHFI_REQUESTER, true);
		return 1;
	}
	note_sent(flow, (piece.psn + packets - 1) & SHFI_PSN_MASK);
	flow->asked[(flow->first_asked + flow->asked_count++) %
		    SHFI_MAX_RD_ATOMIC] = flow->frontier;
	if (packets < left)
		skip_read(rest, packets);
	else
		finish(flow, SHFI_REQUESTER, false);
	return 1;
}

/* After going back, part of the message may turn out to have arrived after all. */
static void skip_acknowledged(struct shfi_flow *flow)
{
	struct shfi_message *message = &flow->messages[SHFI_REQUESTER];
	uint32_t behind =
		shfi_psn_distance(message->header.psn, flow->qp->req.unacked);

	if (likely(!behind || behind >= SHFI_PSN_WINDOW))
		return;
	if (message->header.op == SHFI_OP_READ)
		skip_read(&message->header, behind);
	else
		shfi_message_skip(message, behind << message->header.mtu_shift);
}

static uint32_t send_requests(struct shfi_flow *flow, uint32_t most)
{
	uint32_t room;

	if (flow->qp->service == SHFI_UNRELIABLE)
		return send_unanswered(flow, SHFI_REQUESTER, most);
	skip_acknowledged(flow);
	if (shfi_op_needs_response(flow->messages[SHFI_REQUESTER].header.op))
		return ask(flow);
	room = claim_window(flow, 1);
	return room ? send_packets(flow, SHFI_REQUESTER, MIN(most, room)) : 0;
}

/* Part of the window, so that ACKs keep it moving; in whole bursts, if it holds two. */
static uint32_t turn_length(const struct shfi_flow *flow)
{
	uint32_t window = flow->course->congestion.window / cost_of(flow);
	uint32_t burst =
		MIN(flow->engine->burst_size /
			    ((1U << flow->qp->mtu_shift) + PACKET_OVERHEAD),
		    flow->engine->burst_packets);
	uint32_t bursts =
		MIN(window / ACKS_PER_WINDOW / burst, BURSTS_PER_TURN);

	return bursts ? bursts * burst : MIN(window / 2, burst);
}

uint32_t shfi_flow_take_turn(struct shfi_flow *flow)
{
	struct shfi_qp *qp = flow->qp;
	uint32_t most = turn_length(flow);
	uint32_t sent = 0, before;

	do {
		before = sent;
		if (shfi_qp_has_output(qp))
			shfi_qp_transmit(qp);
		if (unlikely(!has_room(flow)))
			return sent + delay(flow);
		if (flow->queued[SHFI_RESPONDER])
			sent += send_unanswered(flow, SHFI_RESPONDER,
						most - sent);
		if (flow->queued[SHFI_REQUESTER] && sent < most)
			sent += send_requests(flow, most - sent);
	} while (sent != before && sent < most);
	if (sent)
		shfi_flow_pay_ack(flow);
	if (sent >= most)
		shfi_flow_make_ready(flow);
	return sent;
}
