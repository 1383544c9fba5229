// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "lane.h"

#include <sched.h>

#include "../debug/capture.h"
#include "../link/express.h"
#include "../link/paths.h"
#include "../transport/xrc.h"
#include <common/log.h>

/* In entries. A slice is counted at its end. */
#define BACKLOG_CAPACITY (SHFI_RING_ENTRIES + SHFI_SLICE_PACKETS)

static struct shfi_lane *to_lane(struct shfi_wire *wire)
{
	return shfi_lane_of(shfi_carrier_of(wire));
}

void shfi_lane_set_hot(struct shfi_lane *lane, bool hot)
{
	lane->hot = hot;
	shfi_watch_set_hot(lane->carrier.watch, lane->carrier.index, hot);
}

static void keep_hot(struct shfi_lane *lane)
{
	if (unlikely(!lane->hot) && lane->carrier.open)
		shfi_lane_set_hot(lane, true);
}

void shfi_lane_make_runnable(struct shfi_lane *lane)
{
	keep_hot(lane);
	WRITE_ONCE(lane->runnable, true);
}

static void prepare_to_ring(struct shfi_lane *lane)
{
	shfi_count(&lane->carrier.wire, SHFI_COUNT_DOORBELLS, 1);
	shfi_doorbell_hold(lane->doorbell);
}

SHFI_SIDE_PATH void shfi_lane_unlock_and_ring(struct shfi_lane *lane)
{
	prepare_to_ring(lane);
	shfi_unlock(&lane->carrier.lock);
	shfi_doorbell_ring(lane->doorbell, lane->carrier.watch);
}

void shfi_lane_unlock(struct shfi_lane *lane)
{
	bool ring = lane->news && lane->carrier.open &&
		    shfi_ring_claim_doorbell(lane->pio.ring);

	lane->news = false;
	if (unlikely(ring))
		shfi_lane_unlock_and_ring(lane);
	else
		shfi_unlock(&lane->carrier.lock);
}

static void stop_using_rings(struct shfi_lane *lane)
{
	WRITE_ONCE(lane->carrier.open, false);
	shfi_lane_set_hot(lane, false);
}

SHFI_COLD void shfi_lane_halt(struct shfi_lane *lane, const char *what)
{
	shfi_error("a peer wrote %s; its link is halted", what);
	shfi_count(&lane->carrier.wire, SHFI_COUNT_LINK_HALTS, 1);
	stop_using_rings(lane);
	atomic_store(&lane->doorbell->halted, true);
	shfi_watch_wake(lane->carrier.watch);
}

/* Sending */

static void start_waiting(struct shfi_lane *lane, struct shfi_binding *binding)
{
	if (!binding->is_waiting)
		TAILQ_INSERT_TAIL(&lane->waiting, binding, waiting);
	binding->is_waiting = true;
}

void shfi_lane_stop_waiting(struct shfi_lane *lane,
			    struct shfi_binding *binding)
{
	if (binding->is_waiting)
		TAILQ_REMOVE(&lane->waiting, binding, waiting);
	binding->is_waiting = false;
}

static SHFI_FLAT bool transmit(struct shfi_binding *binding)
{
	return shfi_qp_transmit(&binding->qp);
}

void shfi_lane_take_output(struct shfi_lane *lane, struct shfi_binding *binding)
{
	if (!shfi_qp_has_output(&binding->qp))
		return;
	if (unlikely(binding->flow))
		shfi_flow_make_ready(binding->flow);
	else if (transmit(binding))
		start_waiting(lane, binding);
}

static uint32_t work_done(const struct shfi_lane *lane)
{
	return lane->pio.head + lane->sdma.head + lane->direct.moved;
}

static void serve_waiting(struct shfi_lane *lane)
{
	struct shfi_binding *binding;

	while ((binding = TAILQ_FIRST(&lane->waiting))) {
		uint32_t before = work_done(lane);
		bool blocked = transmit(binding);

		/* It keeps its place until it has had a turn. */
		if (blocked && before == work_done(lane))
			return;
		shfi_lane_stop_waiting(lane, binding);
		if (blocked)
			start_waiting(lane, binding);
	}
}

static SHFI_SIDE_PATH void run_flows(struct shfi_lane *lane)
{
	WRITE_ONCE(lane->runnable,
		   lane->placing || (!shfi_sdma_idle(&lane->sdma) &&
				     !lane->sdma.parked));
	shfi_engine_run(&lane->lossy->engine);
}

static SHFI_SIDE_PATH void run_engine(struct shfi_lane *lane)
{
	struct shfi_sdma *sdma = &lane->sdma;
	struct shfi_sdma_completion done;
	uint32_t sent = 0;

	if (unlikely(!lane->carrier.open))
		return;
	shfi_xrc_check_answers(&lane->carrier);
	lane->placing = false;
	do {
		sent += shfi_sdma_run(sdma, &lane->pio, &lane->direct,
				      SHFI_SLICE_BYTES - sent);
		while (shfi_sdma_reap(sdma, &done)) {
			shfi_qp_sent(done.owner, done.role,
				     done.state == SHFI_SDMA_ERROR);
			/* Behind those that have been waiting for a descriptor. */
			start_waiting(lane, shfi_binding_of(done.owner));
		}
		serve_waiting(lane);
	} while (!shfi_sdma_idle(sdma) && !sdma->parked &&
		 sent < SHFI_SLICE_BYTES);

	lane->news |= sent;
	WRITE_ONCE(lane->runnable,
		   lane->placing || (!shfi_sdma_idle(sdma) && !sdma->parked));
}

static void expect_reply(struct shfi_lane *lane)
{
	WRITE_ONCE(lane->patient_since, lane->heard ? shfi_cycles() : 0);
	lane->heard = false;
	shfi_batching_stop(&lane->batching);
}

SHFI_FLAT void shfi_lane_transmit(struct shfi_lane *lane,
				  struct shfi_binding *binding)
{
	shfi_lane_follow_subnet(lane);
	keep_hot(lane);
	lane->direct.moved = 0;
	shfi_express_send(lane, &binding->qp);
	shfi_lane_take_output(lane, binding);
	if (!shfi_sdma_idle(&lane->sdma))
		run_engine(lane);
	expect_reply(lane);
}

/* Receiving */

static void apply_tally(struct shfi_lane *lane, struct shfi_credit credit)
{
	bool any_refused = false;
	int freed = shfi_pio_read_tally(&lane->pio, credit, &any_refused);

	if (unlikely(freed < 0))
		shfi_lane_halt(lane, "an impossible count of packets");
	for (; freed > 0; freed--) {
		struct shfi_sent_entry sent =
			shfi_pio_reclaim(&lane->pio, any_refused);

		if (!sent.requester ||
		    (freed > 1 && !any_refused &&
		     shfi_pio_next_says_more(&lane->pio, &sent)))
			continue;
		shfi_requester_receipt(sent.requester,
				       sent.psn_and_receipt >> 8,
				       shfi_receipt_of(sent));
		if (shfi_qp_has_output(sent.requester))
			start_waiting(lane, shfi_binding_of(sent.requester));
	}
}

/* Unlike one in an entry, it is never old. If it stayed so, it would always look like news. */
static void read_tally(struct shfi_lane *lane)
{
	struct shfi_credit credit = shfi_ring_credit(lane->pio.ring);

	if (unlikely((int16_t)(credit.consumed - lane->pio.tail) < 0))
		shfi_lane_halt(lane, "a count of packets that went back");
	else
		apply_tally(lane, credit);
}

static void consume(struct shfi_lane *lane, enum shfi_refusal refusal)
{
	if (unlikely(refusal != SHFI_TAKEN)) {
		lane->rx_counters->value[SHFI_COUNT_RX_REFUSED]++;
		shfi_ring_mark_refused(lane->inbox, lane->credit.consumed,
				       refusal);
		lane->credit.refused++;
	}
	shfi_lane_consume(lane, 1);
}

static SHFI_SIDE_PATH void pass_to_flow(struct shfi_binding *binding,
					const struct shfi_packet *packet)
{
	struct shfi_packet copy = *packet;

	if (shfi_tap_is_wanted)
		shfi_lane_capture(to_lane(binding->qp.wire), binding, packet,
				  true);
	shfi_flow_receive(binding->flow, &copy);
}

void shfi_lane_pass_up(struct shfi_binding *binding,
		       const struct shfi_packet *packet)
{
	if (unlikely(packet->path.word != binding->qp.admitted) &&
	    !shfi_lane_admit(to_lane(binding->qp.wire), &binding->qp))
		return;
	if (likely(!binding->flow))
		shfi_qp_receive(&binding->qp, packet);
	else
		pass_to_flow(binding, packet);
}

static void deliver(struct shfi_lane *lane, const struct shfi_packet *packet)
{
	struct shfi_qp_slot *slot =
		shfi_qp_slot(lane->carrier.directory, packet->dest_qp);

	shfi_lane_count_arrivals(lane, 1, packet->length);
	lane->confirmed = false;
	lane->carrier.backlog.doubted = false;
	lane->wants_ack = packet->syndrome == SHFI_WANTS_ACK;
	if (unlikely(lane->wants_ack))
		shfi_carrier_owe_acks(&lane->carrier);
	if (likely(slot && READ_ONCE(slot->carrier) == &lane->carrier)) {
		shfi_lane_pass_up(slot->binding, packet);
		if (lane->confirmed && lane->carrier.wire.places)
			shfi_direct_invite(&lane->direct, &slot->binding->qp,
					   packet);
		/* A NAK goes ahead of the refusal, which says less. */
		shfi_lane_take_output(lane, slot->binding);
	} else if (slot) {
		lane->deliver_unbound(lane, slot, packet);
	}
	if (lane->confirmed)
		return;
	if ((packet->source && packet->source->failed) ||
	    lane->carrier.backlog.doubted)
		consume(lane, SHFI_SEND_AGAIN);
	else
		consume(lane, shfi_op_is_response(packet->op) ? SHFI_TAKEN :
								SHFI_REFUSED);
}

static SHFI_FLAT void receive_any(struct shfi_lane *lane,
				  struct shfi_entry_control control,
				  struct shfi_slice *slice)
{
	struct shfi_entry_body body;
	struct shfi_packet packet;
	struct shfi_fetch fetch;

	shfi_ring_fetch(lane->inbox, lane->credit.consumed, &body);
	if (unlikely(control.op == SHFI_OP_PATH) &&
	    shfi_lane_hear_path(lane, body.head.route)) {
		shfi_lane_consume(lane, 1);
		shfi_slice_spend(slice, 0);
		return;
	}
	packet.path = lane->path;
	if (unlikely(
		    !shfi_entry_decode(lane->inbox, control, &body, &packet))) {
		shfi_lane_halt(lane, "a malformed packet");
		return;
	}
	if (unlikely(shfi_entry_has_reference(&packet))) {
		shfi_direct_begin_fetch(&fetch, &lane->direct);
		fetch.reference = body.reference;
		packet.source = &fetch.source;
	}
	deliver(lane, &packet);
	shfi_slice_spend(slice, packet.length);
}

/* Returns true once the inbox is empty. */
static bool receive_slice(struct shfi_lane *lane, struct shfi_slice *slice)
{
	struct shfi_entry_control control;

	while (shfi_ring_peek(lane->inbox, lane->credit.consumed, &control)) {
		apply_tally(lane, control.credit);
		if (likely(lane->carrier.open) &&
		    (unlikely(lane->lossy) ||
		     !shfi_express_receive(lane, control, slice)))
			receive_any(lane, control, slice);
		lane->heard = true;
		if (unlikely(!lane->carrier.open) || !shfi_slice_is_left(slice))
			return false;
	}
	return true;
}

static bool receive(struct shfi_lane *lane)
{
	struct shfi_slice slice = {};
	bool emptied;

	if (unlikely(lane->batching.since))
		shfi_batching_begin(&lane->batching, lane->inbox,
				    lane->credit.consumed);
	emptied = receive_slice(lane, &slice);
	shfi_batching_end(&lane->batching, slice.packets, slice.bytes);
	lane->carrier.backlog.turnover += emptied ? BACKLOG_CAPACITY :
						    slice.packets;
	return emptied;
}

SHFI_FLAT void shfi_lane_service(struct shfi_lane *lane)
{
	if (unlikely(!lane->carrier.open))
		return;
	shfi_lane_follow_subnet(lane);
	keep_hot(lane);
	lane->direct.moved = 0;
	if (unlikely(shfi_tid_has_offer(&lane->direct)))
		shfi_tid_help(&lane->direct);
	/*
	 * Only with the inbox empty, so that the tallies in its entries are
	 * never more than a lap behind.
	 */
	if (receive(lane) && shfi_pio_in_flight(&lane->pio))
		read_tally(lane);
	if (!shfi_sdma_idle(&lane->sdma) || !TAILQ_EMPTY(&lane->waiting) ||
	    lane->runnable)
		run_engine(lane);
	if (unlikely(lane->lossy))
		run_flows(lane);
	shfi_carrier_acks_sent(&lane->carrier);
}

/* The wire */

static enum shfi_send_result send_by_pio(struct shfi_lane *lane,
					 struct shfi_qp *qp,
					 const struct shfi_message *message,
					 const struct shfi_packet *header)
{
	enum shfi_send_result result =
		shfi_pio_send(&lane->pio, qp, message, header);

	if (likely(result == SHFI_SENT))
		shfi_lane_count_pio(lane, header);
	return result;
}

enum shfi_send_result shfi_lane_send_packet(struct shfi_lane *lane,
					    const struct shfi_message *message,
					    const struct shfi_packet *header)
{
	enum shfi_send_result result = send_by_pio(lane, NULL, message, header);

	keep_hot(lane);
	expect_reply(lane);
	return result;
}

static SHFI_FLAT enum shfi_send_result
wire_send(struct shfi_wire *wire, struct shfi_qp *qp,
	  const struct shfi_message *message)
{
	const struct shfi_packet *header = &message->header;
	bool small = shfi_entry_holds_payload(header);
	struct shfi_lane *lane = to_lane(wire);
	enum shfi_send_result result;

	if (unlikely(shfi_binding_of(qp)->flow))
		return shfi_flow_send(wire, qp, message);
	if (unlikely(!lane->carrier.open))
		return SHFI_SENT;
	if (shfi_lane_takes_pio(lane, header)) {
		result = send_by_pio(lane, qp, message, header);
		if (result != SHFI_BLOCKED || small)
			return result;
	}
	return shfi_sdma_submit(&lane->sdma, qp, message) ? SHFI_QUEUED :
							    SHFI_BLOCKED;
}

static SHFI_FLAT enum shfi_placement wire_place(struct shfi_wire *wire,
						struct shfi_qp *qp,
						const struct shfi_send_wqe *wqe)
{
	struct shfi_lane *lane = to_lane(wire);
	enum shfi_placement placement =
		lane->carrier.open ? shfi_direct_place(&lane->direct, qp, wqe) :
				     SHFI_NOT_PLACED;

	/* No doorbell will come to bring our thread back, if the poster never does. */
	if (placement == SHFI_PLACING) {
		lane->placing = true;
		WRITE_ONCE(lane->runnable, true);
		shfi_watch_schedule(lane->carrier.watch, shfi_now() + SHFI_MS);
	}
	return placement;
}

static void wire_revoke(struct shfi_wire *wire, struct shfi_qp *qp)
{
	shfi_tid_revoke_qp(&to_lane(wire)->direct.owner, qp->qp_num);
}

static bool summon(struct shfi_tid *direct, bool insist)
{
	struct shfi_lane *lane = container_of(direct, struct shfi_lane, direct);
	int cpu = sched_getcpu();

	shfi_ring_set_cpu(lane->inbox, cpu);
	if (insist && shfi_ring_claim_doorbell(lane->pio.ring)) {
		prepare_to_ring(lane);
		shfi_doorbell_ring(lane->doorbell, lane->carrier.watch);
	}
	return !shfi_ring_reader_is_on(lane->pio.ring, cpu);
}

static void wire_cancel(struct shfi_wire *wire, struct shfi_qp *qp,
			enum shfi_role role)
{
	shfi_flow_cancel(wire, qp, role);
	shfi_sdma_cancel(&to_lane(wire)->sdma, qp, role);
	if (role == SHFI_REQUESTER)
		shfi_pio_forget(&to_lane(wire)->pio, qp);
}

static bool wire_confirm(struct shfi_wire *wire)
{
	to_lane(wire)->confirmed = true;
	consume(to_lane(wire), SHFI_TAKEN);
	return !to_lane(wire)->wants_ack;
}

static void wire_set_timer(struct shfi_wire *wire, struct shfi_qp *qp,
			   uint64_t delay)
{
	if (unlikely(shfi_binding_of(qp)->flow))
		shfi_flow_set_timer(wire, qp, delay);
	else
		shfi_carrier_set_timer(
			shfi_carrier_of(wire), shfi_binding_of(qp),
			delay == SHFI_NEVER ? SHFI_NEVER : shfi_now() + delay);
}

static const struct shfi_wire_ops wire_ops = {
	.defer = shfi_carrier_defer,
	.hold_back = shfi_lane_hold_back,
	.send = wire_send,
	.place = wire_place,
	.revoke = wire_revoke,
	.cancel = wire_cancel,
	.confirm = wire_confirm,
	.set_timer = wire_set_timer,
	.note_loss = shfi_flow_note_loss,
};

static void catch_up(struct shfi_lane *lane)
{
	for (int turn = 0; turn < SHFI_RING_ENTRIES && lane->carrier.open;
	     turn++) {
		shfi_lane_service(lane);
		if (!shfi_lane_has_mail(lane) &&
		    !shfi_lane_has_credit_back(lane))
			break;
	}
}

void shfi_lane_catch_up(struct shfi_lane *lane)
{
	if (!READ_ONCE(lane->carrier.open) ||
	    (!shfi_lane_has_mail(lane) && !shfi_lane_has_credit_back(lane)))
		return;
	shfi_lock(&lane->carrier.lock);
	catch_up(lane);
	shfi_lane_unlock(lane);
}

void shfi_lane_run_timers(struct shfi_lane *lane, uint64_t now)
{
	shfi_lock(&lane->carrier.lock);
	/* What has arrived may be the very thing that a timer is waiting for. */
	catch_up(lane);
	shfi_carrier_run_timers(&lane->carrier, now);
	run_engine(lane);
	if (lane->lossy)
		run_flows(lane);
	shfi_lane_unlock(lane);
}

/* Life cycle */

void shfi_lane_init(struct shfi_lane *lane, struct shfi_endpoint_memory *memory)
{
	lane->carrier.is_lane = true;
	lane->carrier.backlog.capacity = BACKLOG_CAPACITY;
	lane->carrier.wire.ops = &wire_ops;
	lane->memory = memory;
	lane->carrier.wire.counters = &memory->lanes[0][lane->carrier.index];
	lane->carrier.wire.first_port =
		memory->subnet.first_port % SHFI_SUBNET_PORTS;
	lane->sdma.rings = (struct shfi_sdma_rings *)
				   memory->sdma_rings[lane->carrier.index];
	lane->direct.wire = &lane->carrier.wire;
	lane->pio.wire = &lane->carrier.wire;
	lane->direct.wake_peer = summon;
	lane->carrier.deadline = SHFI_NEVER;
	TAILQ_INIT(&lane->waiting);
	memory->lanes_used = lane->carrier.index + 1;
	shfi_watch_add(lane->carrier.watch, lane->carrier.index, lane);
}

void shfi_lane_open(struct shfi_lane *lane, struct shfi_link_memory *memory,
		    const struct shfi_accept_link_resp *offer,
		    struct shfi_peer *peer)
{
	struct shfi_tid_table *tid_tables =
		memory->tid_tables[lane->carrier.index % SHFI_LANES];
	struct shfi_ring *rings =
		memory->rings[lane->carrier.index % SHFI_LANES];

	shfi_lock(&lane->carrier.lock);
	WRITE_ONCE(lane->inbox, &rings[offer->side]);
	WRITE_ONCE(lane->credit.consumed, 0);
	lane->credit.refused = 0;
	lane->path = (union shfi_path){ .flags = SHFI_PATH_BARRED };
	lane->rx_counters = shfi_counters_at(&lane->carrier.wire,
					     lane->carrier.wire.first_port);
	lane->peer_first_port = offer->peer_first_port;
	shfi_pio_init(&lane->pio, &rings[offer->peer_side], &lane->credit);
	shfi_direct_open(&lane->direct, peer, &tid_tables[offer->side],
			 &tid_tables[offer->peer_side]);
	WRITE_ONCE(lane->passive, false);
	lane->full_since = 0;
	lane->carrier.wire.peer_gone = false;
	WRITE_ONCE(lane->carrier.open, true);
	shfi_unlock(&lane->carrier.lock);
}

void shfi_lane_close(struct shfi_lane *lane)
{
	struct shfi_binding *binding;

	shfi_lock(&lane->carrier.lock);
	/* The peer may have sent, or taken, a message just before it went. */
	catch_up(lane);
	stop_using_rings(lane);
	shfi_tid_revoke_all(&lane->direct.owner);
	shfi_direct_forget(&lane->direct);
	WRITE_ONCE(lane->runnable, false);
	lane->carrier.wire.peer_gone = true;
	LIST_FOREACH(binding, &lane->carrier.bound, bound) {
		shfi_responder_recall(&binding->qp);
		shfi_requester_lose_peer(&binding->qp);
		/* A peer that has broken the protocol may have spoiled any QP's packets. */
		if (atomic_load(&lane->doorbell->halted) &&
		    binding->qp.service != SHFI_XRC)
			shfi_fail_if_live(&binding->qp);
		shfi_lane_take_output(lane, binding);
	}
	if (lane->lossy) {
		shfi_spoiler_clear(&lane->carrier);
		run_flows(lane);
	}
	shfi_lane_unlock(lane);
}
