// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "flow.h"

#define ACKS_PER_WINDOW 4
/* A BTH and an ICRC. */
#define PACKET_OVERHEAD 16
#define LEAST_READ_PIECE (SHFI_FIRST_WINDOW / 4 * 3)
/* A shorter silence than this may be just the scheduler, at either end. */
#define LEAST_TIMEOUT (4 * SHFI_MS)

static bool is_stalled(const struct shfi_qp *qp)
{
	return qp->flow->stalled_at == qp->req.unacked + 1;
}

static uint32_t packets_in_flight(const struct shfi_qp *qp)
{
	return qp->flow->frontier - MIN(qp->flow->frontier, qp->req.unacked);
}

/* With nothing in flight no ACK would come to open the window, so then anything may go. */
static bool has_room(const struct shfi_congestion *congestion, uint32_t needed)
{
	return !congestion->in_flight ||
	       shfi_congestion_room(congestion) >= needed;
}

void shfi_flow_settle(struct shfi_qp *qp)
{
	struct shfi_flow *flow = qp->flow, *first;
	struct shfi_congestion *congestion = flow->congestion;
	/* A QP whose peer is gone must not keep the window from the others. */
	uint32_t charge =
		is_stalled(qp) ?
			0 :
			packets_in_flight(qp) * shfi_packet_cost(qp->mtu_shift);

	shfi_congestion_charge(congestion, flow->charge, charge);
	flow->charge = charge;
	/* A late ACK may have completed the very packets that waited to be sent again. */
	if (!flow->needed || qp->req.next == qp->sq.head)
		SHFI_LEAVE(&congestion->waiting, flow, waiting);
	first = TAILQ_FIRST(&congestion->waiting);
	if (first && has_room(congestion, first->needed))
		shfi_sdma_schedule(first->qp);
}

/* Returns how many packets the window allows: @needed or more, or else none. */
static uint32_t claim_window(struct shfi_qp *qp, uint32_t needed)
{
	struct shfi_flow *flow = qp->flow;
	struct shfi_congestion *congestion = flow->congestion;
	struct shfi_flow *first = TAILQ_FIRST(&congestion->waiting);
	uint32_t cost = shfi_packet_cost(qp->mtu_shift);

	/* After a timeout, one packet finds out what has arrived. */
	if (unlikely(is_stalled(qp)))
		return packets_in_flight(qp) ? 0 : needed;
	if ((!first || first == flow) && has_room(congestion, needed * cost))
		return MAX(shfi_congestion_room(congestion) / cost, needed);
	flow->qp = qp;
	flow->needed = needed * cost;
	SHFI_JOIN(&congestion->waiting, flow, waiting);
	return 0;
}

/* Each piece of a READ takes one of the peer's max_dest_rd_atomic places. */
static bool may_ask(struct shfi_qp *qp)
{
	struct shfi_flow *flow = qp->flow;

	while (flow->asked_count &&
	       flow->asked[flow->first_asked] <= qp->req.unacked) {
		flow->first_asked =
			(flow->first_asked + 1) % SHFI_MAX_RD_ATOMIC;
		flow->asked_count--;
	}
	return flow->asked_count < MAX(qp->attr.max_rd_atomic, 1);
}

/* Part of the window, so that ACKs keep that moving; in whole GSO batches, if it holds enough. */
static uint32_t packets_per_ack(const struct shfi_qp *qp)
{
	uint32_t window =
		qp->flow->congestion->window / shfi_packet_cost(qp->mtu_shift);
	uint32_t batch =
		MIN(SHFI_BATCH_SIZE / ((1U << qp->mtu_shift) + PACKET_OVERHEAD),
		    SHFI_BATCH_PACKETS);
	uint32_t batches = MIN(window / ACKS_PER_WINDOW / batch,
			       SHFI_BATCHES_PER_DESCRIPTOR);

	return batches ? batches * batch : MIN(window / 2, batch);
}

/*
 * A response comes as fast as the peer can send it. So a READ is asked for in pieces of which our
 * socket holds a few. They are no smaller, as the responder checks only the range of each piece, and
 * as its first and last packets each break a GSO batch.
 */
static uint32_t packets_per_piece(const struct shfi_qp *qp)
{
	return MAX(qp->flow->congestion->buffer->limit / ACKS_PER_WINDOW,
		   LEAST_READ_PIECE) /
	       shfi_packet_cost(qp->mtu_shift);
}

uint32_t shfi_flow_admit(struct shfi_qp *qp, enum shfi_op op, uint64_t psn,
			 uint32_t left)
{
	struct shfi_flow *flow = qp->flow;
	uint32_t packets;

	if (shfi_op_needs_response(op)) {
		/* Pieces are counted from the end, so one that is asked for again ends where it did. */
		packets = (left - 1) % packets_per_piece(qp) + 1;
		if (!may_ask(qp) || !claim_window(qp, packets))
			return 0;
		flow->asked[(flow->first_asked + flow->asked_count++) %
			    SHFI_MAX_RD_ATOMIC] = psn + packets;
	} else {
		packets = claim_window(qp, 1);
		if (!packets)
			return 0;
		packets = MIN(MIN(packets, left), packets_per_ack(qp));
	}
	flow->frontier = psn + packets;
	return packets;
}

void shfi_flow_acked(struct shfi_qp *qp, uint32_t packets, uint64_t since)
{
	struct shfi_congestion *congestion = qp->flow->congestion;

	qp->flow->is_unread = false;
	if (since)
		congestion->round_trip =
			(7 * congestion->round_trip + shfi_now() - since) / 8;
	shfi_congestion_grow(congestion, packets,
			     shfi_packet_cost(qp->mtu_shift));
	shfi_flow_settle(qp);
}

void shfi_flow_reset(struct shfi_qp *qp)
{
	qp->flow->frontier = 0;
	qp->flow->asked_count = 0;
	qp->flow->needed = 0;
	qp->flow->is_unread = false;
	shfi_flow_settle(qp);
}

/*
 * A lost last packet, or a lost NAK, shows only in silence, and programs ask for long timeouts.
 * So the first timer is an early one, of a few round trips, after which one packet is sent again.
 */
uint64_t shfi_flow_retry_deadline(struct shfi_qp *qp, uint64_t timeout)
{
	struct shfi_flow *flow = qp->flow;
	uint64_t now = shfi_now();
	uint64_t early =
		now + MAX(4 * flow->congestion->round_trip, LEAST_TIMEOUT);
	uint64_t deadline = timeout == SHFI_NEVER ?
				    SHFI_NEVER :
				    now + MAX(timeout, LEAST_TIMEOUT);

	if (is_stalled(qp)) {
		deadline = flow->expiry ?: deadline;
		flow->expiry = 0;
		return deadline;
	}
	flow->timed_since = now;
	flow->expiry = early < deadline ? deadline : 0;
	return MIN(early, deadline);
}

/*
 * An adapter answers while its program is stopped or has no core, so on a ring that must cost no
 * retry. Entries that are written later do not count, or other QPs could put the timeout off for ever.
 */
bool shfi_flow_is_unread(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;
	struct shfi_flow *flow = qp->flow;
	uint32_t tail, head;

	if (!channel->open || !channel->ops->get_positions)
		return false;
	channel->ops->get_positions(channel, &tail, &head);
	if (!flow->is_unread)
		flow->unread_until = head;
	flow->is_unread = (int32_t)(flow->unread_until - tail) > 0;
	return flow->is_unread;
}

bool shfi_flow_time_out(struct shfi_qp *qp)
{
	qp->flow->stalled_at = qp->req.unacked + 1;
	return qp->flow->expiry;
}

void shfi_flow_slow_down(struct shfi_qp *qp)
{
	if (shfi_congestion_cut(qp->flow->congestion, shfi_now()))
		shfi_qp_count(qp, SHFI_COUNT_SLOWDOWNS, 1);
}
