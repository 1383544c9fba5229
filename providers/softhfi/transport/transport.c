// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "transport.h"

#include "../fault/fault.h"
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
static struct ibv_wc *begin_completion(struct shfi_transport *tr,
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
	wc = begin_completion(tr, tr->send_cq, &tr->sq, tr->sq.tail, wqe->wr_id,
			      status);
	if (!wc)
		return false;
	wc->opcode = wc_opcodes[wqe->opcode];
	wc->byte_len = wqe->length;
	shfi_cq_commit(tr->send_cq, failed);
	return true;
}

static struct ibv_wc *begin_recv(struct shfi_transport *tr,
				 struct shfi_taken_recv receive,
				 enum ibv_wc_status status)
{
	return begin_completion(tr, tr->recv_cq, tr->srq ? NULL : &tr->rq,
				receive.position, receive.wr_id, status);
}

static void finish_failed_recv(struct shfi_transport *tr,
			       enum ibv_wc_status status)
{
	struct ibv_wc *wc = begin_recv(tr, shfi_take_recv(tr), status);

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
	shfi_report_recv(tr, shfi_take_recv(tr), last, length);
}

void shfi_report_recv(struct shfi_transport *tr, struct shfi_taken_recv receive,
		      const struct shfi_packet *last, uint32_t length)
{
	struct ibv_wc *wc = begin_recv(tr, receive, IBV_WC_SUCCESS);

	if (unlikely(!wc)) {
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
		return;
	}
	wc->opcode = last->op == SHFI_OP_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM :
						 IBV_WC_RECV;
	wc->byte_len = length;
	wc->src_qp = tr->dest_qp;
	wc->slid = tr->primary.address.dlid;
	wc->sl = tr->primary.address.sl;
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
			shfi_path_slid(&tr->memory->subnet, last->path));
		wc->dlid_path_bits = last->path.destination_bits;
		wc->sl = last->datagram.sl % 16;
		if (last->op == SHFI_OP_GLOBAL_DATAGRAM)
			wc->wc_flags |= IBV_WC_GRH;
	}
	shfi_cq_commit(tr->recv_cq, last->flags & SHFI_SOLICITED);
}

void shfi_transport_publish_depths(struct shfi_transport *tr)
{
	if (tr->type == IBV_QPT_XRC_RECV)
		return;
	tr->status->sq_depth = tr->sq.head - tr->sq.tail;
	tr->status->rq_depth = tr->rq.head - tr->rq.tail;
}

static void publish_state(struct shfi_transport *tr, enum ibv_qp_state state)
{
	tr->state = state;
	if (tr->share_state)
		tr->share_state(tr);
	else
		tr->status->state = state;
}

/* After this the wire holds nothing of the QP, and touches none of its memory. */
static void halt(struct shfi_transport *tr, enum ibv_qp_state state)
{
	if (tr->wire) {
		shfi_requester_stop(tr);
		shfi_responder_recall(tr);
		shfi_transport_revoke(tr);
		tr->resp.due = 0;
		tr->resp.ack_due = 0;
	}
	publish_state(tr, state);
}

SHFI_COLD void shfi_transport_flush(struct shfi_transport *tr)
{
	while (!shfi_work_queue_empty(&tr->sq))
		finish_send(tr, IBV_WC_WR_FLUSH_ERR);
	tr->req.next = tr->req.started = tr->sq.head;
	tr->req.begun = false;
	tr->req.unacked = tr->req.sent;
	while (tr->state != IBV_QPS_SQE && !shfi_work_queue_empty(&tr->rq))
		finish_failed_recv(tr, IBV_WC_WR_FLUSH_ERR);
}

/* Follows halt(), and the report of whatever went wrong. */
static void finish_failing(struct shfi_transport *tr)
{
	shfi_transport_flush(tr);
	if (tr->srq && tr->type != IBV_QPT_XRC_RECV)
		tr->raise(tr, IBV_EVENT_QP_LAST_WQE_REACHED);
}

SHFI_COLD void shfi_fail_send(struct shfi_transport *tr,
			      enum ibv_wc_status status)
{
	if (status >= SHFI_WC_BREAKS_QP) {
		if (status == SHFI_WC_BREAKS_DEVICE)
			tr->raise(tr, IBV_EVENT_DEVICE_FATAL);
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
		return;
	}
	shfi_info("QP %#x: a send request failed: %s", tr->qp_num,
		  ibv_wc_status_str(status));
	if (tr->service != SHFI_UNRELIABLE) {
		halt(tr, IBV_QPS_ERR);
		finish_send(tr, status);
		finish_failing(tr);
		return;
	}
	/* An unreliable QP goes on receiving. */
	if (tr->wire)
		shfi_requester_stop(tr);
	publish_state(tr, IBV_QPS_SQE);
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
	finish_failing(tr);
}

SHFI_COLD void shfi_fail_with_event(struct shfi_transport *tr,
				    enum ibv_event_type event)
{
	shfi_info("QP %#x: %s", tr->qp_num, ibv_event_type_str(event));
	halt(tr, IBV_QPS_ERR);
	tr->raise(tr, event);
	finish_failing(tr);
}

void shfi_fail_if_live(struct shfi_transport *tr)
{
	if (shfi_transport_is_live(tr))
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
}

void shfi_transport_configure(struct shfi_transport *tr,
			      const struct ibv_qp_attr *attr)
{
	/* The peer's leave was for the attributes as they were. */
	shfi_transport_revoke(tr);
	tr->qkey = attr->qkey;
	tr->access = attr->qp_access_flags;
	tr->primary.port = attr->port_num;
	tr->primary.pkey_index = attr->pkey_index % SHFI_PKEY_TABLE_LEN;
	tr->alternate.port = attr->alt_port_num;
	tr->alternate.pkey_index = attr->alt_pkey_index % SHFI_PKEY_TABLE_LEN;
	tr->alternate.timeout = attr->alt_timeout;
	tr->rate_limit = attr->rate_limit;
	tr->mtu_shift = shfi_mtu_shift(attr->path_mtu);
	tr->timeout = attr->timeout;
	tr->retry_cnt = attr->retry_cnt;
	tr->rnr_retry = attr->rnr_retry;
	tr->min_rnr_timer = attr->min_rnr_timer;
	tr->max_rd_atomic = attr->max_rd_atomic;
	tr->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	tr->notify_drained = attr->en_sqd_async_notify;
}

static void discard_work(struct shfi_transport *tr)
{
	shfi_cq_purge(tr->send_cq, tr->qp_num);
	shfi_cq_purge(tr->recv_cq, tr->qp_num);
	shfi_work_queue_reset(&tr->sq);
	shfi_work_queue_reset(&tr->rq);
	tr->req = (struct shfi_requester){};
	tr->resp = (struct shfi_responder){};
	tr->primary.address = (struct shfi_address){};
	tr->migration = IBV_MIG_MIGRATED;
	shfi_transport_publish_depths(tr);
}

void shfi_transport_set_state(struct shfi_transport *tr,
			      enum ibv_qp_state state)
{
	enum ibv_qp_state before = tr->state;

	if (state == IBV_QPS_RESET) {
		halt(tr, state);
		discard_work(tr);
	} else if (state == IBV_QPS_ERR && before != state) {
		halt(tr, state);
		finish_failing(tr);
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
	if (unlikely(!shfi_transport_is_live(tr) ||
		     shfi_packet_service(packet) != tr->service ||
		     shfi_op_is_datagram(packet->op)))
		return;
	if (shfi_op_is_response(packet->op))
		shfi_requester_receive(tr, packet);
	else if (likely(tr->type != IBV_QPT_XRC_SEND))
		shfi_responder_receive(tr, packet);
}
