// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "flow.h"

static unsigned int oldest_due(const struct shfi_responder *resp)
{
	unsigned int older = resp->due & (~0U << resp->oldest);

	return __builtin_ctz(older ? older : resp->due);
}

static void finish_response(struct shfi_qp *qp, unsigned int slot,
			    enum shfi_send_result status)
{
	struct shfi_responder *resp = &qp->resp;
	const struct shfi_response *response = &resp->responses[slot];

	resp->due &= ~(1U << slot);
	/* A stale duplicate may well name memory that has been deregistered. */
	if (likely(status != SHFI_FAULT) || response->repeated)
		return;
	resp->due = 0;
	resp->psn = (response->psn + response->packets - 1) & SHFI_PSN_MASK;
	shfi_responder_reject_response(qp);
}

static enum shfi_send_result send_response(struct shfi_qp *qp,
					   const struct shfi_response *response)
{
	enum shfi_send_result result;
	struct shfi_message message;

	if (unlikely(response->op == SHFI_OP_READ && !shfi_qp_allows_reads(qp)))
		return SHFI_FAULT;
	shfi_order_accesses();
	shfi_qp_build_response(qp, response, &message);
	result = shfi_qp_try_pio(qp, &message);
	return result == SHFI_QUEUED ?
		       shfi_sdma_submit(qp, &message, SHFI_SDMA_EAGER) :
		       result;
}

/* Returns false if the channel has no room. */
static bool send_syndrome(struct shfi_qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct shfi_message message;

	shfi_qp_begin_message(qp, SHFI_OP_ACK, psn, &message);
	message.header.syndrome = syndrome;
	message.header.msn = qp->resp.msn;
	return qp->channel->ops->send(qp->channel, qp, &message) !=
	       SHFI_BLOCKED;
}

/* An ACK never names a READ or an atomic: rxe would complete that even if its response was lost. */
static bool send_ack(struct shfi_qp *qp)
{
	const struct shfi_responder *resp = &qp->resp;

	if (qp->flow)
		qp->flow->unacknowledged = 0;
	if (!shfi_op_needs_response(resp->op))
		return send_syndrome(qp, SHFI_ACK, resp->psn - 1);
	return !resp->has_plain || send_syndrome(qp, SHFI_ACK, resp->plain_psn);
}

SHFI_SIDE_PATH bool shfi_responder_transmit(struct shfi_qp *qp)
{
	struct shfi_responder *resp = &qp->resp;

	if (unlikely(shfi_qp_is_stale(qp)))
		resp->due = resp->ack_due = 0;
	while (resp->due && !resp->queued && !resp->held_until) {
		unsigned int slot = oldest_due(resp);
		enum shfi_send_result result =
			send_response(qp, &resp->responses[slot]);

		if (result == SHFI_BLOCKED)
			return true;
		if (result == SHFI_QUEUED)
			resp->queued = 1U << slot;
		else
			finish_response(qp, slot, result);
	}
	if (resp->due || !resp->ack_due)
		return false;
	/* rxe heeds no second sequence NAK unless it has had an ACK since the first. */
	if ((resp->ack_due == SHFI_ACK ||
	     (qp->flow && resp->ack_due == SHFI_NAK_SEQUENCE)) &&
	    !send_ack(qp))
		return true;
	if (resp->ack_due != SHFI_ACK &&
	    !send_syndrome(qp, resp->ack_due, resp->psn))
		return true;
	resp->ack_due = 0;

	/* Only now, so that the application cannot hear of the error and exit before the NAK has left. */
	if (resp->failure.recv_status)
		shfi_fail_recv(qp, resp->failure.recv_status);
	else if (resp->failure.syndrome)
		shfi_fail_with_event(qp, resp->failure.event);
	return false;
}

void shfi_responder_sent(struct shfi_qp *qp, enum shfi_send_result status)
{
	unsigned int slot = __builtin_ctz(qp->resp.queued);

	qp->resp.queued = 0;
	finish_response(qp, slot, status);
}

void shfi_responder_recall(struct shfi_qp *qp)
{
	shfi_sdma_cancel(qp, SHFI_RESPONDER);
	qp->resp.queued = 0;
}

void shfi_responder_stop(struct shfi_qp *qp)
{
	shfi_responder_recall(qp);
	if (qp->resp.ack_due == SHFI_ACK && !qp->resp.due &&
	    !shfi_qp_is_stale(qp) && send_ack(qp))
		qp->resp.ack_due = 0;
}
