// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"
#include <common/clock.h>
#include <common/log.h>

/* How often to ask a peer that owes a response whether it still means to. */
#define PROBE_INTERVAL (100 * SHFI_MS)

static void count_awaited(struct shfi_requester *req, enum shfi_op op,
			  int change)
{
	if (op == SHFI_OP_READ)
		req->reads += change;
	else if (shfi_op_needs_response(op))
		req->atomics += change;
}

/* Timers */

static void set_timer(struct shfi_qp *qp, enum shfi_timer timer, uint64_t delay)
{
	qp->req.timer = timer;
	qp->wire->ops->set_timer(qp->wire, qp, delay);
}

static void stop_timer(struct shfi_qp *qp)
{
	if (qp->req.timer != SHFI_TIMER_OFF)
		set_timer(qp, SHFI_TIMER_OFF, SHFI_NEVER);
}

static void start_retry_timer(struct shfi_qp *qp)
{
	set_timer(qp, SHFI_TIMER_RETRY,
		  qp->timeout ? 4096ULL << qp->timeout : SHFI_NEVER);
}

/* The codes run 10, 20, 30, 40, 60, 80, 120 us and so on. Zero stands for 32. */
static uint64_t rnr_delay(unsigned int code)
{
	if (code == 1)
		return 10 * SHFI_US;
	if (!code)
		code = 32;
	return ((code % 2 ? 15 : 10) * SHFI_US) << (code / 2);
}

/* Going back */

static void recall(struct shfi_qp *qp)
{
	qp->wire->ops->cancel(qp->wire, qp, SHFI_REQUESTER);
	qp->req.queued = false;
}

void shfi_requester_stop(struct shfi_qp *qp)
{
	recall(qp);
	stop_timer(qp);
	qp->req.probe_due = false;
	qp->req.deferred = false;
	qp->req.placed = 0;
}

void shfi_requester_go_back(struct shfi_qp *qp)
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
	if (qp->req.retries >= qp->retry_cnt &&
	    qp->migration == IBV_MIG_ARMED) {
		shfi_path_migrate(qp);
		return;
	}
	if (qp->req.retries++ >= qp->retry_cnt) {
		shfi_info(
			"QP %#x: QP %#x did not take PSN %#x in %u retries: check its state, path and rq_psn",
			qp->qp_num, qp->dest_qp,
			(uint32_t)qp->req.unacked & SHFI_PSN_MASK,
			qp->retry_cnt);
		shfi_fail_send(qp, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	shfi_qp_count(qp, SHFI_COUNT_RETRIES, 1);
	qp->status->retries++;
	if (qp->wire->ops->note_loss)
		qp->wire->ops->note_loss(qp->wire, qp);
	shfi_requester_go_back(qp);
}

/* The peer has shown that a packet was lost. One loss shows many times. */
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
	if (qp->rnr_retry != SHFI_RNR_RETRY_FOREVER &&
	    req->rnr_retries++ >= qp->rnr_retry) {
		shfi_fail_send(qp, IBV_WC_RNR_RETRY_EXC_ERR);
		return;
	}
	req->retries = 0;
	shfi_requester_go_back(qp);
	set_timer(qp, SHFI_TIMER_RNR, rnr_delay(code));
}

/* Going forward */

static void check_drained(struct shfi_qp *qp)
{
	if (qp->sq.tail != qp->req.started || qp->req.begun)
		return;
	qp->req.draining = false;
	if (qp->state == IBV_QPS_SQD && qp->notify_drained)
		qp->raise(qp, IBV_EVENT_SQ_DRAINED);
}

static void complete_oldest(struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;

	if (unlikely(req->next == qp->sq.tail)) {
		/* An earlier transmission got through after all. */
		req->next++;
	} else {
		count_awaited(req, shfi_op_of(wqe), -1);
		if (unlikely(req->queued) && req->next == qp->sq.tail + 1)
			recall(qp);
	}
	shfi_complete_send(qp);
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
			stop_timer(qp);
	}
	if (unlikely(req->draining))
		check_drained(qp);
}

/*
 * Completes what is now done. @before is where @unacked stood. Returns false
 * if the QP has failed.
 */
static bool advance(struct shfi_qp *qp, uint64_t before)
{
	struct shfi_requester *req = &qp->req;

	while (qp->sq.tail != req->started) {
		const struct shfi_send_wqe *wqe =
			shfi_wqe_at(&qp->sq, qp->sq.tail);
		uint64_t end = wqe->psn + wqe->packets;

		if (!shfi_op_needs_response(shfi_op_of(wqe)) &&
		    req->acked > req->unacked)
			req->unacked = MIN(req->acked, end);
		if (req->unacked < end)
			break;
		complete_oldest(qp, wqe);
		if (unlikely(qp->state == IBV_QPS_ERR))
			return false;
	}
	if (req->unacked != before)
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

/* What comes back */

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
		/* Responses come first, so one that is still due was lost. */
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
					     const struct shfi_packet *response)
{
	uint32_t offset = (qp->req.unacked - wqe->psn) << qp->mtu_shift;
	uint32_t left = wqe->length - offset;
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	/* These two are answered like a READ of nothing. */
	if ((shfi_op_of(wqe) == SHFI_OP_FLUSH ||
	     shfi_op_of(wqe) == SHFI_OP_ATOMIC_WRITE) &&
	    !response->length) {
		qp->req.unacked++;
		return IBV_WC_SUCCESS;
	}
	if (shfi_op_of(wqe) != SHFI_OP_READ || response->length > left ||
	    (response->length < left && (!shfi_packet_is_full(response) ||
					 response->mtu_shift != qp->mtu_shift)))
		return IBV_WC_BAD_RESP_ERR;
	/* However the response is cut into packets, a bad list gets none of it. */
	if (!offset && response->length < left &&
	    !shfi_sgl_check(&buffer, left))
		return IBV_WC_LOC_PROT_ERR;
	if (!shfi_sgl_scatter(&buffer, offset, response->payload,
			      response->length))
		return IBV_WC_LOC_PROT_ERR;
	qp->req.unacked += shfi_psn_count(response->length, qp->mtu_shift);
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status take_atomic_ack(struct shfi_qp *qp,
					  const struct shfi_send_wqe *wqe,
					  const struct shfi_packet *response)
{
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	if (shfi_op_of(wqe) != SHFI_OP_COMPARE_SWAP &&
	    shfi_op_of(wqe) != SHFI_OP_FETCH_ADD)
		return IBV_WC_BAD_RESP_ERR;
	if (!shfi_sgl_scatter(&buffer, 0, &response->operand,
			      sizeof(response->operand)))
		return IBV_WC_LOC_PROT_ERR;
	qp->req.unacked++;
	return IBV_WC_SUCCESS;
}

SHFI_SIDE_PATH void shfi_requester_receive(struct shfi_qp *qp,
					   const struct shfi_packet *response)
{
	const struct shfi_send_wqe *wqe;
	enum ibv_wc_status status;
	uint64_t psn;

	if (qp->service == SHFI_UNRELIABLE ||
	    !widen(&qp->req, response->psn, &psn))
		return;
	if (response->op == SHFI_OP_ACK) {
		receive_ack(qp, psn, response->syndrome);
		return;
	}
	if (!acknowledge(qp, psn))
		return;
	if (psn != qp->req.unacked) {
		recover(qp);
		return;
	}
	wqe = shfi_wqe_at(&qp->sq, qp->sq.tail);
	if (response->op == SHFI_OP_READ_RESPONSE)
		status = take_read_response(qp, wqe, response);
	else
		status = take_atomic_ack(qp, wqe, response);
	if (status == IBV_WC_SUCCESS)
		advance(qp, psn);
	else
		shfi_fail_send(qp, status);
}

void shfi_requester_receipt(struct shfi_qp *qp, uint32_t short_psn,
			    enum shfi_receipt receipt)
{
	struct shfi_requester *req = &qp->req;
	uint64_t psn;

	/* A READ that was asked for again may have had its beginning from the first answer. */
	if (unlikely(!widen(req, short_psn, &psn))) {
		if (req->reads && req->timer == SHFI_TIMER_OFF)
			set_timer(qp, SHFI_TIMER_PROBE, PROBE_INTERVAL);
		return;
	}
	if (likely(receipt == SHFI_EXECUTED)) {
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
		 * The response cannot be lost, and a slow peer must not run
		 * out our retries. But its QP may be destroyed first.
		 */
		set_timer(qp, SHFI_TIMER_PROBE, PROBE_INTERVAL);
	}
}

void shfi_requester_timeout(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;
	enum shfi_timer timer = req->timer;

	req->timer = SHFI_TIMER_OFF;
	if (timer == SHFI_TIMER_RETRY)
		retry(qp);
	else if (timer == SHFI_TIMER_PROBE)
		req->probe_due = req->reads || req->atomics;
}

static void fail_for_lost_peer(struct shfi_qp *qp)
{
	shfi_info("QP %#x: the process that owned QP %#x is gone", qp->qp_num,
		  qp->dest_qp);
	shfi_fail_send(qp, IBV_WC_RETRY_EXC_ERR);
}

void shfi_requester_lose_peer(struct shfi_qp *qp)
{
	if (!shfi_qp_is_live(qp))
		return;
	if (qp->service == SHFI_UNRELIABLE) {
		/* What was half sent is lost, and its sender none the wiser. */
		if (qp->req.queued) {
			recall(qp);
			shfi_requester_sent(qp, false);
		}
	} else if (qp->sq.tail != qp->req.started || qp->req.begun) {
		fail_for_lost_peer(qp);
	}
	/* An XRC QP has other SRQs to turn to. */
	qp->srqn = 0;
}

/* What goes out */

static bool may_send(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe)
{
	const struct shfi_requester *req = &qp->req;
	unsigned int awaited = req->reads + req->atomics;
	enum shfi_op op = shfi_op_of(wqe);

	if (likely(!awaited))
		return true;
	if (wqe->flags & IBV_SEND_FENCE)
		return false;
	/* A READ takes its data while it is answered; nothing may pass it. */
	if (req->reads && op != SHFI_OP_READ)
		return false;
	return !shfi_op_needs_response(op) || awaited < qp->max_rd_atomic;
}

/* Numbers a new request. Returns false if that has to wait. */
static bool prepare(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	struct shfi_sgl buffer = shfi_request_buffer(qp, wqe);

	wqe->psn = req->sent;
	wqe->packets = shfi_psn_count(wqe->length, qp->mtu_shift);
	if (req->sent + wqe->packets - req->unacked > SHFI_PSN_WINDOW)
		return false;
	/*
	 * A bad key must change nothing at the peer. The keys of a single
	 * packet are checked soon enough, as it is gathered. Those of a READ
	 * or an atomic are first used when the response comes, as in an adapter.
	 */
	if (wqe->packets > 1 && !shfi_op_fetches(shfi_op_of(wqe)) &&
	    !(wqe->flags & IBV_SEND_INLINE) && !wqe->status &&
	    !shfi_sgl_check(&buffer, wqe->length))
		wqe->status = IBV_WC_LOC_PROT_ERR;
	return true;
}

static void build_request(const struct shfi_qp *qp,
			  const struct shfi_send_wqe *wqe,
			  struct shfi_message *message)
{
	struct shfi_packet *header = &message->header;
	enum shfi_op op = shfi_op_of(wqe);
	uint32_t done = 0;

	if (unlikely(qp->req.unacked > wqe->psn))
		done = (qp->req.unacked - wqe->psn) << qp->mtu_shift;

	shfi_qp_begin(qp, message, op, wqe->psn);
	shfi_request_head(header, wqe, wqe->opcode);
	if (shfi_op_needs_response(op))
		header->awaited = qp->req.reads + qp->req.atomics;

	if (op == SHFI_OP_READ) {
		header->psn = (wqe->psn + (done >> qp->mtu_shift)) &
			      SHFI_PSN_MASK;
		header->va += done;
		header->total -= done;
	} else if (shfi_op_fetches(op)) {
		header->compare = wqe->compare_add;
		header->operand = op == SHFI_OP_FETCH_ADD ? wqe->compare_add :
							    wqe->swap;
	} else {
		shfi_qp_load(message, wqe);
		if (unlikely(op == SHFI_OP_FLUSH)) {
			header->operand = wqe->compare_add;
			header->total = wqe->swap;
		}
		if (done)
			shfi_message_skip(message, done);
	}
}

static enum shfi_send_result send_request(struct shfi_qp *qp,
					  struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	struct shfi_message message;
	enum shfi_send_result result;

	build_request(qp, wqe, &message);
	result = qp->wire->ops->send(qp->wire, qp, &message);
	if (unlikely(result == SHFI_FAULT))
		wqe->status = IBV_WC_LOC_PROT_ERR;
	if (result != SHFI_SENT && result != SHFI_QUEUED)
		return result;

	if (unlikely(qp->path.flags & SHFI_PATH_BARRED))
		shfi_qp_count(qp, shfi_path_obstacle(qp->path), 1);
	req->placed = 0;
	req->queued = result == SHFI_QUEUED;
	count_awaited(req, shfi_op_of(wqe), 1);
	if (req->next++ == req->started) {
		req->started++;
		req->begun = false;
		req->sent += wqe->packets;
	}
	if (qp->service == SHFI_UNRELIABLE && !req->queued)
		acknowledge(qp, req->sent);
	return result;
}

/* Offers a new request to a wire that may do it with no packet at all. */
static enum shfi_placement place(struct shfi_qp *qp, struct shfi_send_wqe *wqe)
{
	struct shfi_requester *req = &qp->req;
	enum shfi_placement placement;

	if (!qp->wire->places || qp->service || req->next != req->started ||
	    qp->watched || req->unacked < req->by_ring_until)
		return SHFI_NOT_PLACED;
	placement = qp->wire->ops->place(qp->wire, qp, wqe);
	req->begun |= req->placed;
	if (placement == SHFI_PLACING)
		return placement;
	req->placed = 0;
	if (placement == SHFI_PLACED) {
		req->next = ++req->started;
		req->begun = false;
		shfi_complete_send(qp);
		if (unlikely(req->draining))
			check_drained(qp);
	} else if (placement == SHFI_PLACED_WITH_FAULT) {
		shfi_fail_send(qp, IBV_WC_LOC_PROT_ERR);
	}
	return placement;
}

static SHFI_COLD bool send_probe(struct shfi_qp *qp)
{
	struct shfi_message message;

	shfi_qp_begin(qp, &message, SHFI_OP_PROBE, qp->req.sent - 1);
	qp->req.probe_due = qp->wire->ops->send(qp->wire, qp, &message) ==
			    SHFI_BLOCKED;
	return qp->req.probe_due;
}

static bool needs_link(const struct shfi_qp *qp,
		       const struct shfi_send_wqe *wqe)
{
	return shfi_wqe_is_local(wqe) ||
	       (qp->service == SHFI_XRC && qp->xrc_target &&
		(wqe->srqn != qp->srqn || !qp->srqn));
}

/* Both kinds of work wait for all earlier requests. */
static SHFI_COLD void defer(struct shfi_qp *qp)
{
	if (qp->req.next != qp->sq.tail)
		return;
	qp->req.deferred = true;
	qp->wire->ops->defer(qp->wire, qp);
}

const struct shfi_send_wqe *shfi_requester_deferred(struct shfi_qp *qp)
{
	return qp->req.deferred ? shfi_wqe_at(&qp->sq, qp->sq.tail) : NULL;
}

void shfi_requester_resume(struct shfi_qp *qp, enum ibv_wc_status status)
{
	qp->req.deferred = false;
	if (status != IBV_WC_SUCCESS) {
		shfi_fail_send(qp, status);
	} else if (shfi_wqe_is_local(shfi_wqe_at(&qp->sq, qp->sq.tail))) {
		qp->req.next = qp->req.started = qp->sq.tail + 1;
		shfi_complete_send(qp);
	}
}

bool shfi_requester_transmit(struct shfi_qp *qp)
{
	struct shfi_requester *req = &qp->req;

	if (unlikely(req->probe_due) && send_probe(qp))
		return true;

	while (req->next != qp->sq.head && !req->queued && !req->deferred &&
	       req->timer != SHFI_TIMER_RNR) {
		struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, req->next);
		enum shfi_placement placement;

		if (!may_send(qp, wqe))
			break;
		if (req->next == req->started &&
		    ((qp->state != IBV_QPS_RTS && !req->begun) ||
		     !prepare(qp, wqe)))
			break;
		if (unlikely(wqe->status)) {
			/* The requests before it complete first. */
			if (req->next == qp->sq.tail)
				shfi_fail_send(qp, wqe->status);
			break;
		}
		if (unlikely(needs_link(qp, wqe))) {
			defer(qp);
			break;
		}
		if (unlikely(qp->watched) && req->next == req->started &&
		    qp->wire->ops->hold_back(qp->wire, qp, wqe))
			break;
		placement = place(qp, wqe);
		if (placement == SHFI_PLACING || placement == SHFI_TOO_SOON)
			return placement == SHFI_PLACING;
		if (placement != SHFI_NOT_PLACED)
			continue;
		if (unlikely(qp->wire->peer_gone) &&
		    qp->service != SHFI_UNRELIABLE)
			fail_for_lost_peer(qp);
		else if (send_request(qp, wqe) == SHFI_BLOCKED)
			return true;
	}
	return false;
}

void shfi_requester_sent(struct shfi_qp *qp, bool fault)
{
	struct shfi_send_wqe *wqe;

	qp->req.queued = false;
	if (unlikely(fault)) {
		wqe = shfi_wqe_at(&qp->sq, --qp->req.next);
		count_awaited(&qp->req, shfi_op_of(wqe), -1);
		wqe->status = IBV_WC_LOC_PROT_ERR;
	} else if (qp->service == SHFI_UNRELIABLE) {
		acknowledge(qp, qp->req.sent);
	}
}

void shfi_requester_start(struct shfi_qp *qp, uint32_t psn)
{
	struct shfi_requester *req = &qp->req;

	req->unacked = req->acked = req->sent = req->doubted = psn;
	req->by_ring_until = req->sent + 1;
}

void shfi_requester_drain(struct shfi_qp *qp)
{
	qp->req.draining = true;
	check_drained(qp);
}
