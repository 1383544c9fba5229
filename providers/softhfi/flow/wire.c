// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the transport asks of a flow: a place for its messages, and timers. */
#include "flow.h"

static struct shfi_flow *flow_of(struct shfi_qp *qp)
{
	return shfi_binding_of(qp)->flow;
}

/*
 * Later ones take its place, until the packets at hand have been dealt with. It never
 * names a READ or an atomic: rxe would complete that even if its response was lost.
 */
static void owe_ack(struct shfi_flow *flow, const struct shfi_packet *ack)
{
	if (!flow->has_plain)
		return;
	flow->ack = *ack;
	flow->ack.psn = flow->plain_psn;
	flow->ack.syndrome = SHFI_ACK;
	flow->unacknowledged = 0;
	shfi_line_join(&flow->engine->owing, &flow->owing);
}

static void send_nak(struct shfi_flow *flow, const struct shfi_packet *nak)
{
	/* rxe heeds no second one unless it has had an ACK since. */
	if (nak->syndrome == SHFI_NAK_SEQUENCE)
		owe_ack(flow, nak);
	shfi_flow_pay_ack(flow);
	shfi_flow_say(flow, nak);
	/* The application may be about to hear of the error, and leave. */
	shfi_carrier_flush(flow->engine->carrier, false);
}

enum shfi_send_result shfi_flow_send(struct shfi_wire *wire, struct shfi_qp *qp,
				     const struct shfi_message *message)
{
	const struct shfi_packet *header = &message->header;
	enum shfi_role role = shfi_role_of(header->op);
	struct shfi_flow *flow = flow_of(qp);

	if (header->op == SHFI_OP_ACK) {
		if (header->syndrome == SHFI_ACK)
			owe_ack(flow, header);
		else
			send_nak(flow, header);
		return SHFI_SENT;
	}
	/* Here all that has left is in doubt, and has the retry timer. */
	if (unlikely(header->op == SHFI_OP_PROBE))
		return SHFI_SENT;
	/* None may come between the packets of a response. */
	if (role == SHFI_RESPONDER)
		shfi_flow_pay_ack(flow);
	flow->messages[role] = *message;
	flow->queued[role] = true;
	return SHFI_QUEUED;
}

void shfi_flow_cancel(struct shfi_wire *wire, struct shfi_qp *qp,
		      enum shfi_role role)
{
	struct shfi_flow *flow = flow_of(qp);

	if (!flow)
		return;
	flow->queued[role] = false;
	if (role == SHFI_RESPONDER)
		return;
	flow->frontier = 0;
	flow->asked_count = 0;
	shfi_line_leave(&flow->waiting);
	shfi_flow_settle(flow);
	/* The caller may be a verb, which gives no other flow its turn. */
	if (!TAILQ_EMPTY(&flow->course->waiting))
		shfi_carrier_wake_at(shfi_carrier_of(wire), shfi_now());
}

/*
 * A lost last packet, or a lost NAK, shows only in silence, and programs ask for
 * long timeouts. So one packet is sent again early, at the cost of no retry.
 */
static uint64_t retry_deadline(struct shfi_flow *flow, uint64_t now,
			       uint64_t delay)
{
	uint64_t patience = shfi_congestion_patience(&flow->course->congestion);
	uint64_t deadline = delay == SHFI_NEVER ?
				    SHFI_NEVER :
				    now + MAX(delay, SHFI_LEAST_PATIENCE);

	if (shfi_flow_is_stalled(flow)) {
		deadline = flow->expiry ?: deadline;
		flow->expiry = 0;
		return deadline;
	}
	flow->timed_since = now;
	flow->expiry = now + patience < deadline ? deadline : 0;
	return MIN(now + patience, deadline);
}

void shfi_flow_set_timer(struct shfi_wire *wire, struct shfi_qp *qp,
			 uint64_t delay)
{
	struct shfi_flow *flow = flow_of(qp);
	uint64_t deadline = SHFI_NEVER;

	if (qp->req.timer == SHFI_TIMER_RETRY)
		deadline = retry_deadline(flow, shfi_engine_time(flow->engine),
					  delay);
	else if (delay != SHFI_NEVER)
		deadline = shfi_now() + delay;
	if (qp->req.timer == SHFI_TIMER_RNR)
		flow->stalled_at = 0;
	shfi_carrier_set_timer(shfi_carrier_of(wire), shfi_binding_of(qp),
			       deadline);
}

void shfi_flow_slow_down(struct shfi_flow *flow)
{
	if (shfi_congestion_cut(&flow->course->congestion, shfi_now()))
		shfi_qp_count(flow->qp, SHFI_COUNT_SLOWDOWNS, 1);
}

void shfi_flow_note_loss(struct shfi_wire *wire, struct shfi_qp *qp)
{
	if (flow_of(qp))
		shfi_flow_slow_down(flow_of(qp));
}

void shfi_flow_time_out(struct shfi_flow *flow)
{
	struct shfi_qp *qp = flow->qp;
	bool unanswered = qp->req.timer == SHFI_TIMER_RETRY;

	if (unanswered)
		flow->stalled_at = qp->req.unacked + 1;
	if (unanswered && flow->expiry) {
		shfi_qp_count(qp, SHFI_COUNT_EARLY_RESENDS, 1);
		shfi_requester_go_back(qp);
	} else {
		shfi_requester_timeout(qp);
	}
	shfi_flow_make_ready(flow);
}
