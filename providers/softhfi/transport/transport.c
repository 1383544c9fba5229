// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "transport.h"

#include "../util/log.h"

static const uint8_t wc_opcodes[] = {
	[IBV_WR_SEND] = IBV_WC_SEND,
	[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
	[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
	[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
};

/* Starts the completion of the request that was just taken off @queue. */
static struct ibv_wc *begin_completion(struct shfi_transport *tr,
				       struct shfi_completion_queue *cq,
				       struct shfi_work_queue *queue,
				       uint64_t wr_id,
				       enum ibv_wc_status status)
{
	struct shfi_cqe *cqe = shfi_cq_reserve(cq);

	if (unlikely(!cqe))
		return NULL;
	cqe->queue = queue;
	cqe->position = queue->tail;
	cqe->wc = (struct ibv_wc){
		.wr_id = wr_id,
		.status = status,
		.qp_num = tr->qp_num,
	};
	return &cqe->wc;
}

/* Returns false if the CQ has overrun. */
static bool finish_send(struct shfi_transport *tr, enum ibv_wc_status status)
{
	const struct shfi_send_wqe *wqe = shfi_wqe_at(&tr->sq, tr->sq.tail++);
	bool failed = status != IBV_WC_SUCCESS;
	struct ibv_wc *wc;

	if (!failed && !(wqe->flags & IBV_SEND_SIGNALED))
		return true;
	wc = begin_completion(tr, tr->send_cq, &tr->sq, wqe->wr_id, status);
	if (!wc)
		return false;
	wc->opcode = wc_opcodes[wqe->opcode];
	wc->byte_len = wqe->length;
	shfi_cq_commit(tr->send_cq, failed);
	return true;
}

static struct ibv_wc *begin_recv(struct shfi_transport *tr,
				 enum ibv_wc_status status)
{
	const struct shfi_recv_wqe *wqe = shfi_wqe_at(&tr->rq, tr->rq.tail++);

	return begin_completion(tr, tr->recv_cq, &tr->rq, wqe->wr_id, status);
}

static void finish_failed_recv(struct shfi_transport *tr,
			       enum ibv_wc_status status)
{
	struct ibv_wc *wc = begin_recv(tr, status);

	if (wc) {
		wc->opcode = IBV_WC_RECV;
		shfi_cq_commit(tr->recv_cq, true);
	}
}

void shfi_complete_send(struct shfi_transport *tr)
{
	if (unlikely(!finish_send(tr, IBV_WC_SUCCESS)))
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
}

void shfi_complete_recv(struct shfi_transport *tr,
			const struct shfi_packet *last, uint32_t length)
{
	struct ibv_wc *wc = begin_recv(tr, IBV_WC_SUCCESS);

	if (unlikely(!wc)) {
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
		return;
	}
	wc->opcode = last->op == SHFI_OP_SEND ? IBV_WC_RECV :
						IBV_WC_RECV_RDMA_WITH_IMM;
	wc->byte_len = length;
	wc->src_qp = tr->dest_qp;
	wc->slid = tr->dlid;
	wc->sl = tr->sl;
	if (last->flags & SHFI_IMMEDIATE) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = last->imm;
	}
	shfi_cq_commit(tr->recv_cq, last->flags & SHFI_SOLICITED);
}

static void publish_state(struct shfi_transport *tr, enum ibv_qp_state state)
{
	tr->state = state;
	tr->status->state = state;
}

/* After this the wire holds nothing of the QP, and touches none of its memory. */
static void halt(struct shfi_transport *tr, enum ibv_qp_state state)
{
	if (shfi_transport_is_live(tr)) {
		shfi_requester_stop(tr);
		shfi_responder_recall(tr);
		tr->resp.due = 0;
		tr->resp.ack_due = 0;
	}
	publish_state(tr, state);
}

void shfi_transport_flush(struct shfi_transport *tr)
{
	while (!shfi_work_queue_empty(&tr->sq)) {
		finish_send(tr, tr->req.orphaned ? IBV_WC_RETRY_EXC_ERR :
						   IBV_WC_WR_FLUSH_ERR);
		tr->req.orphaned = false;
	}
	tr->req.next = tr->sq.head;
	while (!shfi_work_queue_empty(&tr->rq))
		finish_failed_recv(tr, IBV_WC_WR_FLUSH_ERR);
}

SHFI_COLD void shfi_fail_send(struct shfi_transport *tr,
			      enum ibv_wc_status status)
{
	shfi_info("QP %#x: a send request failed: %s", tr->qp_num,
		  ibv_wc_status_str(status));
	halt(tr, IBV_QPS_ERR);
	finish_send(tr, status);
	shfi_transport_flush(tr);
}

SHFI_COLD void shfi_fail_recv(struct shfi_transport *tr,
			      enum ibv_wc_status status)
{
	shfi_info("QP %#x: a receive failed: %s", tr->qp_num,
		  ibv_wc_status_str(status));
	halt(tr, IBV_QPS_ERR);
	finish_failed_recv(tr, status);
	shfi_transport_flush(tr);
}

SHFI_COLD void shfi_fail_with_event(struct shfi_transport *tr,
				    enum ibv_event_type event)
{
	shfi_info("QP %#x: %s", tr->qp_num, ibv_event_type_str(event));
	halt(tr, IBV_QPS_ERR);
	tr->raise(tr, event);
	shfi_transport_flush(tr);
}

static void discard_work(struct shfi_transport *tr)
{
	shfi_cq_purge(tr->send_cq, tr->qp_num);
	shfi_cq_purge(tr->recv_cq, tr->qp_num);
	shfi_work_queue_reset(&tr->sq);
	shfi_work_queue_reset(&tr->rq);
	tr->req = (struct shfi_requester){};
	tr->resp = (struct shfi_responder){};
}

void shfi_transport_set_state(struct shfi_transport *tr,
			      enum ibv_qp_state state)
{
	enum ibv_qp_state before = tr->state;

	if (state == IBV_QPS_RESET) {
		halt(tr, state);
		discard_work(tr);
	} else if (state == IBV_QPS_ERR) {
		halt(tr, state);
		shfi_transport_flush(tr);
	} else {
		publish_state(tr, state);
		if (state == IBV_QPS_SQD && before == IBV_QPS_RTS)
			shfi_requester_drain(tr);
	}
}

bool shfi_transport_transmit(struct shfi_transport *tr)
{
	bool blocked = (tr->resp.due || tr->resp.ack_due) &&
		       shfi_responder_transmit(tr);

	return shfi_requester_transmit(tr) || blocked;
}

void shfi_transport_sent(struct shfi_transport *tr, enum shfi_role role,
			 bool fault)
{
	if (role == SHFI_REQUESTER)
		shfi_requester_sent(tr, fault);
	else
		shfi_responder_sent(tr, fault);
}

void shfi_transport_receive(struct shfi_transport *tr,
			    const struct shfi_packet *packet)
{
	if (unlikely(!shfi_transport_is_live(tr)))
		return;
	if (shfi_op_is_response(packet->op))
		shfi_requester_receive(tr, packet);
	else
		shfi_responder_receive(tr, packet);
}
