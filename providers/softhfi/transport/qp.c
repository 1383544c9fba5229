// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <common/log.h>

#include "flow.h"

/* The lock, and the channel that it belongs to */

/* The QP may move to another channel while we wait for the lock. */
struct shfi_channel *shfi_qp_lock(struct shfi_qp *qp)
{
	for (;;) {
		struct shfi_channel *channel = qp->channel;
		struct shfi_lock *lock = channel ? &channel->lock :
						   &qp->own_lock;

		shfi_lock(lock);
		if (qp->channel == channel)
			return channel;
		shfi_unlock(lock);
	}
}

/* The QP goes by way of its own lock, so that no thread waits for one channel while it holds another. */
void shfi_qp_move(struct shfi_qp *qp, const struct shfi_route *route,
		  bool reachable)
{
	struct shfi_qp_slot *slot =
		shfi_find_slot(&qp->endpoint->qp_table, qp->qp_num);
	struct shfi_channel *former = qp->channel;
	bool misses_peer = qp->req.timer == SHFI_TIMER_NO_PEER;

	if (former) {
		WRITE_ONCE(slot->channel, NULL);
		shfi_channel_remove_qp(qp);
		shfi_lock(&qp->own_lock);
		qp->channel = NULL;
		shfi_channel_unlock_nested(former);
	}
	if (route) {
		shfi_lock(&route->channel->lock);
		shfi_channel_add_qp(qp, route);
		/* Leaving the former channel has stopped the timer, which is what charges the retry. */
		if (misses_peer)
			shfi_requester_miss_peer(qp);
		slot->qp = qp;
		WRITE_ONCE(slot->channel, reachable ? route->channel : NULL);
		shfi_unlock(&qp->own_lock);
	}
}

SHFI_COLD void shfi_qp_defer(struct shfi_qp *qp, uint64_t deadline)
{
	struct shfi_endpoint *endpoint = qp->endpoint;

	shfi_lock(&endpoint->deferred_lock);
	WRITE_ONCE(endpoint->deferred_count,
		   endpoint->deferred_count + !SHFI_IS_LISTED(qp, deferred));
	SHFI_JOIN(&endpoint->deferred, qp, deferred);
	shfi_unlock(&endpoint->deferred_lock);
	/* Pairs with the fence in shfi_run_timers(). */
	atomic_thread_fence(memory_order_seq_cst);
	shfi_poll_set_schedule(&endpoint->poll_set, deadline);
}

/* States */

void shfi_qp_review(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;
	bool is_unusual = qp->service == SHFI_XRC || qp->flow || !channel ||
			  channel->peer_gone;

	qp->req.is_unreliable = qp->service == SHFI_UNRELIABLE;
	qp->req.is_unusual =
		is_unusual || !channel->ops->send_plain || qp->is_watched ||
		(qp->path.flags & SHFI_PATH_BECN) || qp->state != IBV_QPS_RTS;
	qp->resp.is_unusual = is_unusual || !shfi_qp_is_live(qp) ||
			      qp->counters;

	if (shfi_watches_requests)
		WRITE_ONCE(qp->plain_sender, 0);

	qp->recv_domain = qp->srq ? &qp->srq->domain : &qp->domain;
	/* A receive of an SRQ gives up its place when the QP takes it. */
	qp->recv_template = (struct shfi_cqe){
		.wc = { .opcode = IBV_WC_RECV,
			.qp_num = qp->qp_num,
			.src_qp = qp->dest_qp,
			.slid = qp->primary.address.dlid,
			.sl = qp->primary.address.sl },
		.released = qp->srq ? &qp->recv_cq->released : &qp->rq.released
	};
}

static void publish_state(struct shfi_qp *qp, enum ibv_qp_state state)
{
	WRITE_ONCE(*(unsigned int *)&qp->state, state);
	shfi_qp_review(qp);
	if (qp->owner->share_state)
		qp->owner->share_state(qp);
	else
		qp->status->state = state;
}

static void revoke_tids(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;

	if (channel && channel->reference_size)
		channel->ops->revoke(channel, qp->qp_num);
}

void shfi_qp_stop(struct shfi_qp *qp)
{
	qp->resp.held_until = 0;
	shfi_requester_stop(qp);
	shfi_responder_stop(qp);
	revoke_tids(qp);
}

static void stop_in(struct shfi_qp *qp, enum ibv_qp_state state)
{
	if (qp->channel)
		shfi_qp_stop(qp);
	qp->resp.due = 0;
	qp->resp.ack_due = 0;
	publish_state(qp, state);
}

SHFI_COLD void shfi_qp_flush(struct shfi_qp *qp)
{
	while (!shfi_work_queue_empty(&qp->sq))
		shfi_report_failed_send(qp, IBV_WC_WR_FLUSH_ERR);
	qp->req.next = qp->req.started = qp->sq.head;
	qp->req.begun = false;
	qp->req.unacked = qp->req.sent;

	while (qp->state != IBV_QPS_SQE && !shfi_work_queue_empty(&qp->rq))
		shfi_report_failed_recv(qp, IBV_WC_WR_FLUSH_ERR);
}

/* Follows stop_in(), and the report of whatever went wrong. */
static void finish_failing(struct shfi_qp *qp)
{
	shfi_qp_flush(qp);
	if (qp->srq && qp->type != IBV_QPT_XRC_RECV)
		qp->owner->raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

SHFI_COLD void shfi_fail_send(struct shfi_qp *qp, enum ibv_wc_status status)
{
	if (status >= SHFI_WC_BREAKS_QP) {
		if (status == SHFI_WC_BREAKS_DEVICE)
			qp->owner->raise(qp, IBV_EVENT_DEVICE_FATAL);
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	shfi_info("QP %#x: a send request failed: %s", qp->qp_num,
		  ibv_wc_status_str(status));
	if (qp->service != SHFI_UNRELIABLE) {
		stop_in(qp, IBV_QPS_ERR);
		shfi_report_failed_send(qp, status);
		finish_failing(qp);
		return;
	}

	/* An unreliable QP goes on receiving. */
	if (qp->channel)
		shfi_requester_stop(qp);
	publish_state(qp, IBV_QPS_SQE);
	shfi_report_failed_send(qp, status);
	shfi_qp_flush(qp);
}

SHFI_COLD void shfi_fail_recv(struct shfi_qp *qp, enum ibv_wc_status status)
{
	shfi_info("QP %#x: a receive failed: %s", qp->qp_num,
		  ibv_wc_status_str(status));
	stop_in(qp, IBV_QPS_ERR);
	shfi_report_failed_recv(qp, status);
	finish_failing(qp);
}

SHFI_COLD void shfi_fail_with_event(struct shfi_qp *qp,
				    enum ibv_event_type event)
{
	shfi_info("QP %#x: %s", qp->qp_num, ibv_event_type_str(event));
	stop_in(qp, IBV_QPS_ERR);
	qp->owner->raise(qp, event);
	finish_failing(qp);
}

void shfi_fail_if_live(struct shfi_qp *qp)
{
	if (shfi_qp_is_live(qp))
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
}

/* The back end raises IBV_EVENT_DEVICE_FATAL, which stands for all QPs. */
void shfi_fail_with_device(struct shfi_qp *qp)
{
	if (shfi_qp_is_live(qp))
		shfi_qp_modify(qp, 0, IBV_QPS_ERR);
}

/* Attributes */

void shfi_qp_publish_depths(struct shfi_qp *qp)
{
	if (qp->type == IBV_QPT_XRC_RECV)
		return;
	qp->status->sq_depth = qp->sq.head - qp->sq.tail;
	qp->status->rq_depth = qp->rq.head - qp->rq.tail;
}

void shfi_qp_configure(struct shfi_qp *qp)
{
	/* The peer's TID entries were given for the attributes as they were. */
	revoke_tids(qp);
	/* So was the response that is on its way, which is now looked at again. */
	if (qp->resp.queued && !shfi_qp_allows_reads(qp)) {
		shfi_responder_recall(qp);
		shfi_sdma_schedule(qp);
	}
	qp->primary.port = qp->attr.port_num;
	qp->primary.pkey_index = qp->attr.pkey_index % SHFI_PKEY_TABLE_LEN;
	qp->alternate.port = qp->attr.alt_port_num;
	qp->alternate.pkey_index =
		qp->attr.alt_pkey_index % SHFI_PKEY_TABLE_LEN;
	qp->mtu_shift = shfi_mtu_shift(qp->attr.path_mtu);
}

static void reset(struct shfi_qp *qp)
{
	stop_in(qp, IBV_QPS_RESET);
	shfi_qp_move(qp, NULL, false);
	shfi_cq_purge(qp->send_cq, qp->qp_num);
	shfi_cq_purge(qp->recv_cq, qp->qp_num);
	shfi_work_queue_reset(&qp->sq);
	shfi_work_queue_reset(&qp->rq);
	qp->req = (struct shfi_requester){};
	qp->resp = (struct shfi_responder){};
	qp->primary.address = (struct shfi_address){};
	qp->migration = IBV_MIG_MIGRATED;
	shfi_qp_publish_depths(qp);
}

static void take_sequence_numbers(struct shfi_qp *qp, int mask)
{
	struct shfi_requester *req = &qp->req;

	if (mask & IBV_QP_RQ_PSN) {
		qp->resp.psn = qp->attr.rq_psn & SHFI_PSN_MASK;
		qp->resp.awaits_first_packet = true;
		/* There is no request yet that an ACK could name. */
		qp->resp.op = SHFI_OP_READ;
	}
	if (mask & IBV_QP_SQ_PSN) {
		req->unacked = req->acked = req->sent = req->doubted =
			qp->attr.sq_psn & SHFI_PSN_MASK;
		req->eager_until = req->sent + 1;
	}
}

void shfi_qp_modify(struct shfi_qp *qp, int mask, enum ibv_qp_state state)
{
	enum ibv_qp_state before = qp->state;

	if (mask & IBV_QP_PATH_MIG_STATE) {
		if (qp->migration == IBV_MIG_ARMED &&
		    qp->attr.path_mig_state == IBV_MIG_MIGRATED)
			shfi_path_migrate(qp);
		qp->migration = qp->attr.path_mig_state;
	}
	/* A request that waits is charged again, at the new rate. */
	if (mask & (IBV_QP_RATE_LIMIT | IBV_QP_AV))
		qp->req.pacing = (struct shfi_pacing){};
	shfi_path_refresh(qp);
	take_sequence_numbers(qp, mask);

	if (state == IBV_QPS_RESET) {
		reset(qp);
	} else if (state == IBV_QPS_ERR && before != state) {
		stop_in(qp, state);
		finish_failing(qp);
	} else {
		publish_state(qp, state);
		if (state == IBV_QPS_SQD && before == IBV_QPS_RTS)
			shfi_requester_drain(qp);
	}
}

void shfi_qp_query(const struct shfi_qp *qp, struct ibv_qp_attr *attr)
{
	*attr = qp->attr;
	attr->qp_state = qp->state;
	attr->path_mig_state = qp->migration;
	attr->sq_draining = qp->state == IBV_QPS_SQD && qp->req.draining;
	attr->sq_psn = qp->req.sent & SHFI_PSN_MASK;
	attr->rq_psn = qp->resp.psn;
}

/* Packets in and out */

SHFI_FLAT bool shfi_qp_transmit(struct shfi_qp *qp)
{
	bool blocked = (qp->resp.due || qp->resp.ack_due) &&
		       shfi_responder_transmit(qp);

	return shfi_requester_transmit(qp) || blocked;
}

void shfi_qp_start(struct shfi_qp *qp, struct shfi_channel *channel)
{
	if (unlikely(qp->state >= IBV_QPS_SQE)) {
		shfi_qp_flush(qp);
	} else if (likely(channel)) {
		shfi_channel_prepare(channel);
		if (unlikely(shfi_requester_transmit(qp)))
			shfi_sdma_wait(qp);
	}
}

SHFI_FLAT bool shfi_qp_receive(struct shfi_qp *qp, struct shfi_packet *packet)
{
	struct shfi_header *header = &packet->header;
	bool taken = false;

	if (unlikely(header->path.word != qp->admitted) &&
	    !shfi_path_admit_connected(qp, header))
		return false;
	if (unlikely(!shfi_qp_is_live(qp) ||
		     shfi_header_service(header) != qp->service ||
		     shfi_op_is_datagram(header->op)))
		return false;
	if (shfi_op_is_response(header->op)) {
		shfi_requester_receive(qp, packet);
	} else if (likely(qp->type != IBV_QPT_XRC_SEND)) {
		if (qp->flow &&
		    ++qp->flow->unacknowledged >= SHFI_PACKETS_PER_ACK)
			header->flags |= SHFI_ACK_REQUEST;
		taken = shfi_responder_receive(qp, packet);
	}
	/*
	 * An ACK waits for the end of the batch. A response does not, as its requester may be idle
	 * without it; nor a NAK, which must come before the channel's own refusal of the packet.
	 */
	if (qp->resp.due || unlikely(qp->resp.ack_due > SHFI_ACK))
		shfi_responder_transmit(qp);
	shfi_sdma_schedule(qp);
	return taken;
}
