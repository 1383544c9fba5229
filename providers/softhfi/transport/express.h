/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The commonest case, with nothing else going on: an RC SEND or WRITE that has
 * one buffer and leaves in one packet. A link may move that by itself. These
 * change nothing unless they succeed, so every other case, and every error, is
 * left to the requester and the responder.
 */
#ifndef SHFI_TRANSPORT_EXPRESS_H
#define SHFI_TRANSPORT_EXPRESS_H

#include "qp.h"

/* A SEND that has been placed, and has yet to be reported. */
struct shfi_arrival {
	struct shfi_qp *qp;
	struct shfi_taken_recv receive;
	uint32_t length;
	__be32 imm;
	uint8_t flags;
};

static inline bool shfi_express_may_start(const struct shfi_qp *qp)
{
	const struct shfi_requester *req = &qp->req;

	return qp->state == IBV_QPS_RTS && !qp->service &&
	       req->next == req->started &&
	       !(req->reads | req->atomics | req->queued | req->deferred |
		 req->timer | req->begun | qp->watched) &&
	       req->sent - req->unacked < SHFI_PSN_WINDOW / 2;
}

/* The payload of the next request, a SEND or a WRITE; or NULL. */
static inline const void *shfi_express_payload(const struct shfi_qp *qp,
					       const struct shfi_send_wqe *wqe)
{
	if (unlikely(wqe->status || !wqe->length))
		return NULL;
	if (wqe->flags & IBV_SEND_INLINE)
		return wqe->sge;
	if (unlikely(wqe->sge->length != wqe->length))
		return NULL;
	return shfi_key_translate_quickly(&qp->domain, wqe->sge->lkey,
					  wqe->sge->addr, wqe->length,
					  SHFI_ACCESS_LOCAL);
}

static inline void shfi_express_head(const struct shfi_qp *qp,
				     const struct shfi_send_wqe *wqe,
				     enum ibv_wr_opcode opcode,
				     struct shfi_packet *header)
{
	shfi_qp_head(qp, header, shfi_op_for(opcode), qp->req.sent);
	header->flags = SHFI_ONLY;
	shfi_request_head(header, wqe, opcode);
	shfi_request_load(header, wqe);
}

static inline void shfi_express_sent(struct shfi_qp *qp,
				     struct shfi_send_wqe *wqe,
				     const struct shfi_packet *header)
{
	struct shfi_requester *req = &qp->req;

	wqe->psn = req->sent;
	wqe->packets = shfi_psn_count(header->length, header->mtu_shift);
	req->sent += wqe->packets;
	req->started = ++req->next;
}

/* @send is a whole RC SEND. The link confirms it, and only then reports it. */
static inline bool shfi_express_place(struct shfi_qp *qp,
				      const struct shfi_packet *send,
				      struct shfi_arrival *arrival)
{
	struct shfi_responder *resp = &qp->resp;
	const struct shfi_recv_wqe *wqe;
	struct shfi_sgl buffer;
	void *target;

	if (!shfi_qp_is_live(qp) || qp->service || send->psn != resp->psn ||
	    send->mtu_shift != qp->mtu_shift || !resp->established ||
	    (resp->in_message | resp->nak_sent | resp->failure.syndrome))
		return false;
	wqe = shfi_claim_receive(qp);
	if (!wqe || !wqe->num_sge || wqe->sge->length < send->length)
		return false;
	buffer = shfi_receive_buffer(qp, wqe);
	target = shfi_key_translate_quickly(buffer.domain, wqe->sge->lkey,
					    wqe->sge->addr, send->length,
					    buffer.access);
	if (!target || !shfi_copy_inline(target, send->payload, send->length))
		return false;

	resp->psn = (shfi_packet_last_psn(send) + 1) & SHFI_PSN_MASK;
	resp->msn++;
	*arrival = (struct shfi_arrival){ qp, shfi_take_recv(qp), send->length,
					  send->imm, send->flags };
	return true;
}

static inline void shfi_express_report(const struct shfi_arrival *arrival)
{
	struct shfi_packet last = { .op = SHFI_OP_SEND,
				    .flags = arrival->flags & ~SHFI_INVALIDATE,
				    .imm = arrival->imm };

	/* An earlier one may have overrun the CQ, and so failed the QP. */
	if (likely(arrival->qp->state != IBV_QPS_ERR))
		shfi_report_recv(arrival->qp, arrival->receive, &last,
				 arrival->length);
}

#endif
