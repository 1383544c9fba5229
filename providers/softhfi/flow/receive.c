// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a flow learns from the packets that it passes to its QP. */
#include "flow.h"

/* rxe asks for an ACK less often than a socket fills. */
#define PACKETS_PER_ACK 32

static void take_response(struct shfi_flow *flow,
			  const struct shfi_packet *response)
{
	struct shfi_congestion *congestion = &flow->course->congestion;
	uint64_t before = flow->qp->req.unacked, since = flow->timed_since;
	struct shfi_qp *qp = flow->qp;

	shfi_qp_receive(qp, response);
	if (qp->req.unacked == before || !shfi_qp_is_live(qp))
		return;
	if (response->flags & SHFI_FIRST)
		shfi_congestion_time(congestion,
				     shfi_engine_time(flow->engine) - since);
	shfi_congestion_grow(congestion, qp->req.unacked - before,
			     shfi_packet_cost(qp->mtu_shift));
	shfi_flow_settle(flow);
}

static void note_executed(struct shfi_flow *flow,
			  const struct shfi_packet *request)
{
	if (shfi_op_needs_response(request->op)) {
		flow->has_plain &=
			shfi_psn_distance(flow->plain_psn, flow->qp->resp.psn) <
			SHFI_PSN_WINDOW;
		return;
	}
	flow->has_plain = true;
	flow->plain_psn = (flow->qp->resp.psn - 1) & SHFI_PSN_MASK;
}

static void take_request(struct shfi_flow *flow, struct shfi_packet *request)
{
	struct shfi_qp *qp = flow->qp;
	uint32_t before = qp->resp.psn;

	if (++flow->unacknowledged >= PACKETS_PER_ACK)
		request->flags |= SHFI_ACK_REQUEST;
	if (request->flags & SHFI_ACK_REQUEST)
		shfi_carrier_owe_acks(flow->engine->carrier);
	shfi_qp_receive(qp, request);
	if (qp->resp.psn != before && qp->service != SHFI_UNRELIABLE)
		note_executed(flow, request);
	/*
	 * Not left to its turn. The QP may be destroyed first, when what is owed is
	 * paid; and an error changes an XRC target, which is locked now.
	 */
	if (qp->resp.ack_due && !qp->resp.due)
		shfi_responder_transmit(qp);
}

void shfi_flow_receive(struct shfi_flow *flow, struct shfi_packet *packet)
{
	if (shfi_op_is_response(packet->op))
		take_response(flow, packet);
	else
		take_request(flow, packet);
	shfi_flow_make_ready(flow);
}
