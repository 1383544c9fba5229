// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What comes back to a requester: receipts, ACKs, NAKs and responses; or else a timeout. */
#include <common/log.h>

#include "flow.h"

/* How often to ask a peer that owes a response whether it still means to send it. */
#define PROBE_INTERVAL (100 * SHFI_MS)
/* Stands in for a timeout of zero when there is no peer to wait for. 67 ms, the commonest. */
#define NO_PEER_TIMEOUT 14

/* Timers */

void shfi_requester_update_timer(struct shfi_qp *qp)
{
	const struct shfi_requester *req = &qp->req;

	shfi_channel_set_timer(
		qp, MIN(MIN(req->timer ? req->deadline : SHFI_NEVER,
			    req->is_paced ? req->pacing.due : SHFI_NEVER),
			qp->resp.held_until ?: SHFI_NEVER));
}

static SHFI_SIDE_PATH void set_timer(struct shfi_qp *qp, enum shfi_timer timer,
				     uint64_t delay)
{
	qp->req.timer = timer;
	if (qp->flow && timer == SHFI_TIMER_RETRY)
		qp->req.deadline = shfi_flow_retry_deadline(qp, delay);
	else
		qp->req.deadline = delay == SHFI_NEVER ? SHFI_NEVER :
							 shfi_now() + delay;
	shfi_requester_update_timer(qp);
}

static void start_retry_timer(struct shfi_qp *qp)
{
	set_timer(qp, SHFI_TIMER_RETRY,
		  qp->attr.timeout ? 4096ULL << qp->attr.timeout : SHFI_NEVER);
}

/*
 * An adapter learns that its peer has ended only by timeouts, and programs rely on that delay. One
 * that sends a few messages more than its peer waits for has exited before the error would come.
 * The request counts as begun, so that a QP in SQD goes on retrying it and is not yet drained.
 */
SHFI_COLD void shfi_requester_miss_peer(struct shfi_qp *qp)
{
	qp->req.begun |= qp->req.next == qp->req.started;
	set_timer(qp, SHFI_TIMER_NO_PEER,
		  4096ULL << (qp->attr.timeout ?: NO_PEER_TIMEOUT));
}

/* The codes run 10, 20, 30, 40, 60, 80, 120 us and so on. Zero stands for 32. */
uint64_t shfi_rnr_delay(unsigned int code)
{
	if (code == 1)
		return 10 * SHFI_US;
	if (!code)
		code = 32;
	return ((code % 2 ? 15 : 10) * SHFI_US) << (code / 2);
}

/* Going back */

static SHFI_SIDE_PATH void recall(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;

	shfi_sdma_cancel(qp, SHFI_REQUESTER);
	qp->req.queued = false;
	if (channel->ops->forget_receipts)
		channel->ops->forget_receipts(channel, qp);
	if (qp->flow)
		shfi_flow_reset(qp);
}

void shfi_requester_stop(struct shfi_qp *qp)
{
	recall(qp);
	qp->req.probe_due = qp->req.deferred = qp->req.is_paced = false;
	set_timer(qp, SHFI_TIMER_OFF, SHFI_NEVER);
}

SHFI_SIDE_PATH void shfi_requester_go_back(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;

	shfi_requester_stop(qp);
	req->next = qp->sq.tail;
	req->reads = 0;
	req->atomics = 0;
	req->doubted = req->unacked;
	req->recovering = true;
}

static void retry(struct shfi_qp *qp)
{
	if (qp->req.retries >= qp->attr.retry_cnt &&
	    qp->migration == IBV_MIG_ARMED) {
		shfi_path_migrate(qp);
		return;
	}
	if (qp->req.retries++ >= qp->attr.retry_cnt) {
		shfi_info(
			"QP %#x: QP %#x did not take PSN %#x in %u retries: check that it exists, and its state, path and rq_psn",
			qp->qp_num, qp->dest_qp,
			(uint32_t)qp->req.unacked & SHFI_PSN_MASK,
			qp->attr.retry_cnt);
		shfi_fail_send(qp, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	shfi_qp_count(qp, SHFI_COUNT_RETRIES, 1);
	qp->status->retries++;
	if (qp->flow)
		shfi_flow_slow_down(qp);
	shfi_requester_go_back(qp);
}

/* The peer has shown that a packet was lost. One loss shows many times, but costs one retry. */
static void recover(struct shfi_qp *qp)
{
	if (!qp->req.recovering)
		retry(qp);
}

static void wait_for_receiver(struct shfi_qp *qp, unsigned int code)
{
	struct shfi_requester *req = &qp->req;

	if (req->timer == SHFI_TIMER_RNR)
		return;
	shfi_qp_count(qp, SHFI_COUNT_RNR_NAKS, 1);
	qp->status->rnr_naks++;
	if (qp->attr.rnr_retry != SHFI_RNR_RETRY_FOREVER &&
	    req->rnr_retries++ >= qp->attr.rnr_retry) {
		shfi_fail_send(qp, IBV_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	/* The NAK shows that the peer is there. */
	req->retries = 0;
	if (qp->flow)
		qp->flow->stalled_at = 0;
	shfi_requester_go_back(qp);
	set_timer(qp, SHFI_TIMER_RNR, shfi_rnr_delay(code));
}

static void time_out(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;
	enum shfi_timer timer = req->timer;

	req->timer = SHFI_TIMER_OFF;
	if (timer == SHFI_TIMER_PROBE) {
		/* All that a flow has sent is in doubt, and so has the retry timer instead. */
		req->probe_due = !qp->flow && (req->reads || req->atomics);
	} else if (timer == SHFI_TIMER_RETRY && qp->flow &&
		   shfi_flow_is_unread(qp)) {
		start_retry_timer(qp);
	} else if (timer == SHFI_TIMER_RETRY && qp->flow &&
		   shfi_flow_time_out(qp)) {
		shfi_qp_count(qp, SHFI_COUNT_EARLY_RESENDS, 1);
		shfi_requester_go_back(qp);
	} else if (timer == SHFI_TIMER_RETRY || timer == SHFI_TIMER_NO_PEER) {
		retry(qp);
	}
}

void shfi_requester_run_timers(struct shfi_qp *qp, uint64_t now)
{
	qp->req.is_paced &= qp->req.pacing.due > now;
	if (qp->resp.held_until <= now)
		qp->resp.held_until = 0;
	if (qp->req.timer && qp->req.deadline <= now)
		time_out(qp);
	shfi_requester_update_timer(qp);
	shfi_sdma_schedule(qp);
}

/* Going forward */

SHFI_SIDE_PATH void shfi_requester_drain(struct shfi_qp *qp)
{
	qp->req.draining = qp->sq.tail != qp->req.started || qp->req.begun;
	if (!qp->req.draining && qp->state == IBV_QPS_SQD &&
	    qp->attr.en_sqd_async_notify)
		qp->owner->raise(qp, IBV_EVENT_SQ_DRAINED);
}

static void note_progress(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;

	req->retries = 0;
	req->rnr_retries = 0;
	req->recovering = false;
	if (unlikely(req->timer == SHFI_TIMER_RETRY)) {
		if (req->unacked < req->doubted)
			start_retry_timer(qp);
		else if (req->reads || req->atomics)
			set_timer(qp, SHFI_TIMER_PROBE, PROBE_INTERVAL);
		else
			set_timer(qp, SHFI_TIMER_OFF, SHFI_NEVER);
	}
	if (unlikely(req->draining))
		shfi_requester_drain(qp);
}

/*
 * Completes the requests that are now done. @before is where @unacked stood. Returns false if
 * the QP has failed, as when its CQ overruns.
 */
static bool advance(struct shfi_qp *qp, uint64_t before)
{
	struct shfi_requester *req = &qp->req;
	uint64_t acked = req->acked, unacked = req->unacked;
	uint32_t end = qp->sq.tail;

	/* With no response to wait for, an ACK of the last packet needs no walk through the queue. */
	if (acked == req->sent && req->next == req->started && !req->reads &&
	    !req->atomics) {
		end = req->started;
		unacked = acked;
	}
	for (; end != req->started; end++) {
		const struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, end);
		uint64_t last = wqe->psn + wqe->packets;

		if (likely(!shfi_wqe_needs_response(wqe))) {
			if (acked < last && wqe->packets) {
				unacked = MAX(unacked, acked);
				break;
			}
			unacked = last;
		} else if (unacked < last) {
			break;
		} else if ((int32_t)(req->next - end) > 0) {
			shfi_count_awaited(req, shfi_op_of(wqe), -1);
		}
	}
	req->unacked = unacked;
	/* The requester has gone back, but an earlier transmission got through after all. */
	if (unlikely((int32_t)(end - req->next) > 0))
		req->next = end;
	if (unlikely(req->queued) && (int32_t)(end - req->queued_at) > 0)
		recall(qp);
	if (!shfi_complete_sends(qp, end))
		return false;
	if (unacked != before)
		note_progress(qp);
	return true;
}

/* The peer has executed everything before @psn. */
static bool acknowledge(struct shfi_qp *qp, uint64_t psn)
{
	qp->req.acked = MAX(qp->req.acked, psn);
	return advance(qp, qp->req.unacked);
}

/* Returns false unless @psn has been sent and is not yet complete. */
static bool widen(const struct shfi_requester *req, uint32_t psn,
		  uint64_t *wide)
{
	*wide = req->unacked + shfi_psn_distance(req->unacked, psn);
	return *wide < req->sent;
}

void shfi_requester_receipt(struct shfi_qp *qp, uint32_t short_psn,
			    enum shfi_receipt receipt)
{
	struct shfi_requester *req = &qp->req;
	uint64_t psn;

	if (unlikely(!widen(req, short_psn, &psn))) {
		/* A READ that was asked for again may have had its start from the first answer. */
		if (req->reads && req->timer == SHFI_TIMER_OFF)
			set_timer(qp, SHFI_TIMER_PROBE, PROBE_INTERVAL);
	} else if (likely(receipt == SHFI_EXECUTED)) {
		acknowledge(qp, psn + 1);
	} else if (receipt == SHFI_RETURNED) {
		/* Nobody is at fault yet, so this costs no retry. */
		req->by_value_until = req->sent;
		shfi_requester_go_back(qp);
	} else if (receipt == SHFI_IN_DOUBT) {
		req->doubted = MAX(req->doubted, psn + 1);
		if (req->timer < SHFI_TIMER_RETRY)
			start_retry_timer(qp);
	} else if (req->timer == SHFI_TIMER_OFF) {
		/*
		 * The response cannot be lost, and a slow peer must not use up our retries. But the
		 * peer's QP may be destroyed before it answers.
		 */
		set_timer(qp, SHFI_TIMER_PROBE, PROBE_INTERVAL);
	}
}

/* Packets from the responder */

static enum ibv_wc_status status_of_nak(uint8_t syndrome)
{
	switch (syndrome) {
	case SHFI_NAK_INVALID:
		return IBV_WC_REM_INV_REQ_ERR;
	case SHFI_NAK_ACCESS:
		return IBV_WC_REM_ACCESS_ERR;
	case SHFI_NAK_OPERATION:
		return IBV_WC_REM_OP_ERR;
	default:
		return IBV_WC_BAD_RESP_ERR;
	}
}

static void receive_ack(struct shfi_qp *qp, uint64_t psn, uint8_t syndrome)
{
	uint8_t kind = syndrome & ~SHFI_SYNDROME_VALUE;
	const struct shfi_send_wqe *wqe;

	if (!kind) {
		/* Responses come before the ACKs that follow them, so one that is still due was lost. */
		if (acknowledge(qp, psn + 1) && qp->req.unacked <= psn)
			recover(qp);
		return;
	}
	if (!acknowledge(qp, psn))
		return;
	wqe = shfi_wqe_at(&qp->sq, qp->sq.tail);
	if (syndrome == SHFI_NAK_SEQUENCE || psn >= wqe->psn + wqe->packets)
		recover(qp);
	else if (kind == SHFI_RNR_NAK)
		wait_for_receiver(qp, syndrome & SHFI_SYNDROME_VALUE);
	else
		shfi_fail_send(qp, status_of_nak(syndrome));
}

static enum ibv_wc_status take_read_response(struct shfi_qp *qp,
					     const struct shfi_send_wqe *wqe,
					     const struct shfi_packet *packet)
{
	const struct shfi_header *response = &packet->header;
	uint32_t offset = (qp->req.unacked - wqe->psn) << qp->mtu_shift;
	uint32_t left = wqe->length - offset;
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	/* These two are answered like a READ of nothing. */
	if ((shfi_op_of(wqe) == SHFI_OP_FLUSH ||
	     shfi_op_of(wqe) == SHFI_OP_ATOMIC_WRITE) &&
	    !response->length)
		return IBV_WC_SUCCESS;
	if (shfi_op_of(wqe) != SHFI_OP_READ || response->length > left ||
	    (response->length < left && (!shfi_header_is_full(response) ||
					 response->mtu_shift != qp->mtu_shift)))
		return IBV_WC_BAD_RESP_ERR;
	/* However the response is cut into packets, a bad list gets none of it. */
	if ((!offset && response->length < left &&
	     !shfi_sgl_check(&buffer, left)) ||
	    !shfi_sgl_scatter(&buffer, offset, packet->payload,
			      response->length))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status take_atomic_ack(struct shfi_qp *qp,
					  const struct shfi_send_wqe *wqe,
					  const struct shfi_header *response)
{
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	if (shfi_op_of(wqe) != SHFI_OP_COMPARE_SWAP &&
	    shfi_op_of(wqe) != SHFI_OP_FETCH_ADD)
		return IBV_WC_BAD_RESP_ERR;
	if (!shfi_sgl_scatter(&buffer, 0, &response->operand,
			      sizeof(response->operand)))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

static void receive_response(struct shfi_qp *qp, uint64_t psn,
			     const struct shfi_packet *packet)
{
	const struct shfi_header *response = &packet->header;
	const struct shfi_send_wqe *wqe;
	enum ibv_wc_status status;

	if (!acknowledge(qp, psn))
		return;
	if (psn != qp->req.unacked) {
		recover(qp);
		return;
	}
	wqe = shfi_wqe_at(&qp->sq, qp->sq.tail);
	status = response->op == SHFI_OP_READ_RESPONSE ?
			 take_read_response(qp, wqe, packet) :
			 take_atomic_ack(qp, wqe, response);
	if (status != IBV_WC_SUCCESS) {
		shfi_fail_send(qp, status);
		return;
	}
	qp->req.unacked += shfi_psn_count(response->length, qp->mtu_shift);
	advance(qp, psn);
}

bool shfi_requester_take_plain(struct shfi_qp *qp,
			       const struct shfi_packet *packet,
			       unsigned int nth)
{
	const struct shfi_header *response = &packet->header;
	bool is_read = response->op == SHFI_OP_READ_RESPONSE;
	struct shfi_requester *req = &qp->req;
	const struct shfi_send_wqe *wqe =
		shfi_wqe_at(&qp->sq, qp->sq.tail + nth);
	struct shfi_sgl buffer =
		shfi_message_list(&qp->domain, SHFI_OP_READ, wqe->sge);
	uint32_t length = is_read ? response->length : sizeof(uint64_t);
	uint64_t found = response->operand;
	void *to;

	if (unlikely(qp->sq.tail + nth == req->started ||
		     response->psn != (req->unacked & SHFI_PSN_MASK) ||
		     wqe->psn != req->unacked || wqe->length != length ||
		     (is_read ? wqe->opcode != IBV_WR_RDMA_READ :
				wqe->opcode != IBV_WR_ATOMIC_CMP_AND_SWP &&
					wqe->opcode !=
						IBV_WR_ATOMIC_FETCH_AND_ADD) ||
		     !(to = shfi_sgl_start(&buffer, 0, length)) ||
		     !shfi_copy_inline(to, is_read ? packet->payload : &found,
				       length)))
		return false;
	req->unacked += wqe->packets;
	return true;
}

void shfi_requester_took_plain(struct shfi_qp *qp, uint64_t unacked)
{
	qp->req.acked = MAX(qp->req.acked, unacked);
	advance(qp, unacked);
	shfi_sdma_schedule(qp);
}

SHFI_SIDE_PATH void shfi_requester_receive(struct shfi_qp *qp,
					   const struct shfi_packet *response)
{
	uint64_t psn, before = qp->req.unacked;
	/* Progress starts the retry timer again, and with it the time of the next round trip. */
	uint64_t since = qp->flow ? qp->flow->timed_since : 0;

	if (qp->service == SHFI_UNRELIABLE ||
	    !widen(&qp->req, response->header.psn, &psn))
		return;
	if (response->header.op == SHFI_OP_ACK)
		receive_ack(qp, psn, response->header.syndrome);
	else
		receive_response(qp, psn, response);
	if (qp->flow && qp->req.unacked != before && shfi_qp_is_live(qp))
		shfi_flow_acked(qp, qp->req.unacked - before,
				response->header.flags & SHFI_FIRST ? since :
								      0);
}
