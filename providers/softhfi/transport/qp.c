// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp.h"

#include "../debug/fault.h"
#include <common/log.h>

static const uint8_t wc_opcodes[SHFI_WR_OPCODES] = {
	[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
	[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
	[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
	[IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	[SHFI_WR_FLUSH] = SHFI_WC_FLUSH,
	[IBV_WR_SEND] = IBV_WC_SEND,
	[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
	[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
	[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
};

/* Starts the completion of the request before @position in @queue. */
static struct ibv_wc *begin_completion(struct shfi_qp *qp,
				       struct shfi_completion_queue *cq,
				       struct shfi_work_queue *queue,
				       uint32_t position, uint64_t wr_id,
				       enum ibv_wc_status status)
{
	struct shfi_cqe *cqe = shfi_cq_reserve(cq);

	if (unlikely(!cqe))
		return NULL;
	cqe->queue = queue;
	cqe->position = position;
	cqe->wc = (struct ibv_wc){
		.wr_id = wr_id,
		.status = status,
		.qp_num = qp->qp_num,
	};
	return &cqe->wc;
}

/* Returns false if the CQ has overrun. */
static bool finish_send(struct shfi_qp *qp, enum ibv_wc_status status)
{
	const struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, qp->sq.tail++);
	bool failed = status != IBV_WC_SUCCESS;
	struct ibv_wc *wc;

	if (!failed && !(wqe->flags & IBV_SEND_SIGNALED))
		return true;
	wc = begin_completion(qp, qp->send_cq, &qp->sq, qp->sq.tail, wqe->wr_id,
			      status);
	if (!wc)
		return false;
	wc->opcode = wc_opcodes[wqe->opcode];
	wc->byte_len = wqe->length;
	shfi_cq_commit(qp->send_cq, failed);
	return true;
}

static struct ibv_wc *begin_recv(struct shfi_qp *qp,
				 struct shfi_taken_recv receive,
				 enum ibv_wc_status status)
{
	return begin_completion(qp, qp->recv_cq, qp->srq ? NULL : &qp->rq,
				receive.position, receive.wr_id, status);
}

static void finish_failed_recv(struct shfi_qp *qp, enum ibv_wc_status status)
{
	struct ibv_wc *wc = begin_recv(qp, shfi_take_recv(qp), status);

	if (wc) {
		wc->opcode = IBV_WC_RECV;
		shfi_cq_commit(qp->recv_cq, true);
	}
}

void shfi_complete_send(struct shfi_qp *qp)
{
	if (unlikely(!finish_send(qp, IBV_WC_SUCCESS)))
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
}

void shfi_complete_recv(struct shfi_qp *qp, const struct shfi_packet *last,
			uint32_t length)
{
	shfi_report_recv(qp, shfi_take_recv(qp), last, length);
}

void shfi_report_recv(struct shfi_qp *qp, struct shfi_taken_recv receive,
		      const struct shfi_packet *last, uint32_t length)
{
	struct ibv_wc *wc = begin_recv(qp, receive, IBV_WC_SUCCESS);

	if (unlikely(!wc)) {
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	wc->opcode = last->op == SHFI_OP_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM :
						 IBV_WC_RECV;
	wc->byte_len = length;
	wc->src_qp = qp->dest_qp;
	wc->slid = qp->primary.address.dlid;
	wc->sl = qp->primary.address.sl;
	if (last->flags & SHFI_IMMEDIATE) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = last->imm;
	} else if (unlikely(last->flags & SHFI_INVALIDATE)) {
		wc->wc_flags = IBV_WC_WITH_INV;
		wc->invalidated_rkey = last->invalidate_rkey;
	}
	if (shfi_op_is_datagram(last->op)) {
		wc->src_qp = last->datagram.src_qp;
		wc->slid = shfi_short_lid(
			shfi_path_slid(&qp->memory->subnet, last->path));
		wc->dlid_path_bits = last->path.destination_bits;
		wc->sl = last->datagram.sl % 16;
		if (last->op == SHFI_OP_GLOBAL_DATAGRAM)
			wc->wc_flags |= IBV_WC_GRH;
	}
	shfi_cq_commit(qp->recv_cq, last->flags & SHFI_SOLICITED);
}

void shfi_qp_publish_depths(struct shfi_qp *qp)
{
	if (qp->type == IBV_QPT_XRC_RECV)
		return;
	qp->status->sq_depth = qp->sq.head - qp->sq.tail;
	qp->status->rq_depth = qp->rq.head - qp->rq.tail;
}

static void publish_state(struct shfi_qp *qp, enum ibv_qp_state state)
{
	qp->state = state;
	if (qp->share_state)
		qp->share_state(qp);
	else
		qp->status->state = state;
}

/* After this the wire holds nothing of the QP, and touches none of its memory. */
static void halt(struct shfi_qp *qp, enum ibv_qp_state state)
{
	if (qp->wire) {
		shfi_requester_stop(qp);
		shfi_responder_recall(qp);
		shfi_qp_revoke(qp);
		qp->resp.due = 0;
		qp->resp.ack_due = 0;
	}
	publish_state(qp, state);
}

SHFI_COLD void shfi_qp_flush(struct shfi_qp *qp)
{
	while (!shfi_work_queue_empty(&qp->sq))
		finish_send(qp, IBV_WC_WR_FLUSH_ERR);
	qp->req.next = qp->req.started = qp->sq.head;
	qp->req.begun = false;
	qp->req.unacked = qp->req.sent;
	while (qp->state != IBV_QPS_SQE && !shfi_work_queue_empty(&qp->rq))
		finish_failed_recv(qp, IBV_WC_WR_FLUSH_ERR);
}

/* Follows halt(), and the report of whatever went wrong. */
static void finish_failing(struct shfi_qp *qp)
{
	shfi_qp_flush(qp);
	if (qp->srq && qp->type != IBV_QPT_XRC_RECV)
		qp->raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

SHFI_COLD void shfi_fail_send(struct shfi_qp *qp, enum ibv_wc_status status)
{
	if (status >= SHFI_WC_BREAKS_QP) {
		if (status == SHFI_WC_BREAKS_DEVICE)
			qp->raise(qp, IBV_EVENT_DEVICE_FATAL);
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	shfi_info("QP %#x: a send request failed: %s", qp->qp_num,
		  ibv_wc_status_str(status));
	if (qp->service != SHFI_UNRELIABLE) {
		halt(qp, IBV_QPS_ERR);
		finish_send(qp, status);
		finish_failing(qp);
		return;
	}
	/* An unreliable QP goes on receiving. */
	if (qp->wire)
		shfi_requester_stop(qp);
	publish_state(qp, IBV_QPS_SQE);
	finish_send(qp, status);
	shfi_qp_flush(qp);
}

SHFI_COLD void shfi_fail_recv(struct shfi_qp *qp, enum ibv_wc_status status)
{
	shfi_info("QP %#x: a receive failed: %s", qp->qp_num,
		  ibv_wc_status_str(status));
	halt(qp, IBV_QPS_ERR);
	finish_failed_recv(qp, status);
	finish_failing(qp);
}

SHFI_COLD void shfi_fail_with_event(struct shfi_qp *qp,
				    enum ibv_event_type event)
{
	shfi_info("QP %#x: %s", qp->qp_num, ibv_event_type_str(event));
	halt(qp, IBV_QPS_ERR);
	qp->raise(qp, event);
	finish_failing(qp);
}

void shfi_fail_if_live(struct shfi_qp *qp)
{
	if (shfi_qp_is_live(qp))
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
}

void shfi_qp_configure(struct shfi_qp *qp, const struct ibv_qp_attr *attr)
{
	/* The peer's leave was for the attributes as they were. */
	shfi_qp_revoke(qp);
	qp->qkey = attr->qkey;
	qp->access = attr->qp_access_flags;
	qp->primary.port = attr->port_num;
	qp->primary.pkey_index = attr->pkey_index % SHFI_PKEY_TABLE_LEN;
	qp->alternate.port = attr->alt_port_num;
	qp->alternate.pkey_index = attr->alt_pkey_index % SHFI_PKEY_TABLE_LEN;
	qp->alternate.timeout = attr->alt_timeout;
	qp->rate_limit = attr->rate_limit;
	qp->mtu_shift = shfi_mtu_shift(attr->path_mtu);
	qp->timeout = attr->timeout;
	qp->retry_cnt = attr->retry_cnt;
	qp->rnr_retry = attr->rnr_retry;
	qp->min_rnr_timer = attr->min_rnr_timer;
	qp->max_rd_atomic = attr->max_rd_atomic;
	qp->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	qp->notify_drained = attr->en_sqd_async_notify;
}

static void discard_work(struct shfi_qp *qp)
{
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

void shfi_qp_set_state(struct shfi_qp *qp, enum ibv_qp_state state)
{
	enum ibv_qp_state before = qp->state;

	if (state == IBV_QPS_RESET) {
		halt(qp, state);
		discard_work(qp);
	} else if (state == IBV_QPS_ERR && before != state) {
		halt(qp, state);
		finish_failing(qp);
	} else {
		publish_state(qp, state);
		if (state == IBV_QPS_SQD && before == IBV_QPS_RTS)
			shfi_requester_drain(qp);
	}
}

bool shfi_qp_transmit(struct shfi_qp *qp)
{
	bool blocked = (qp->resp.due || qp->resp.ack_due) &&
		       shfi_responder_transmit(qp);

	return shfi_requester_transmit(qp) || blocked;
}

void shfi_qp_sent(struct shfi_qp *qp, enum shfi_role role, bool fault)
{
	if (role == SHFI_REQUESTER)
		shfi_requester_sent(qp, fault);
	else
		shfi_responder_sent(qp, fault);
}

void shfi_qp_receive(struct shfi_qp *qp, const struct shfi_packet *packet)
{
	if (unlikely(!shfi_qp_is_live(qp) ||
		     shfi_packet_service(packet) != qp->service ||
		     shfi_op_is_datagram(packet->op)))
		return;
	if (shfi_op_is_response(packet->op))
		shfi_requester_receive(qp, packet);
	else if (likely(qp->type != IBV_QPT_XRC_SEND))
		shfi_responder_receive(qp, packet);
}
