// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns finished work requests into the entries of their CQs. */
#include "qp.h"

static const uint8_t wc_opcodes[SHFI_WR_OPCODES] = {
	[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
	[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
	[IBV_WR_BIND_MW] = IBV_WC_BIND_MW,
	[IBV_WR_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	[IBV_WR_FLUSH] = IBV_WC_FLUSH,
	[IBV_WR_SEND] = IBV_WC_SEND,
	[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
	[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
	[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
};

/* With the CQ's lock held, for the request before the position @next. Returns false if the CQ has overrun. */
static bool add_send(struct shfi_qp *qp, struct shfi_completion_queue *cq,
		     uint32_t next, const struct shfi_send_wqe *wqe,
		     enum ibv_wc_status status)
{
	struct shfi_cqe *cqe;

	if (unlikely(!shfi_cq_add(cq, status != IBV_WC_SUCCESS, &cqe)))
		return false;
	cqe->solicited = status != IBV_WC_SUCCESS;
	cqe->released = &qp->sq.released;
	cqe->position = next;
	cqe->wc = (struct ibv_wc){ .wr_id = wqe->wr_id,
				   .status = status,
				   .opcode = wc_opcodes[wqe->opcode],
				   .byte_len = wqe->length,
				   .qp_num = qp->qp_num };
	return true;
}

/* The same for @wqe, the oldest receive. The caller fills in the rest of *@cqe. */
static bool add_recv(struct shfi_qp *qp, struct shfi_completion_queue *cq,
		     const struct shfi_recv_wqe *wqe, bool solicited,
		     struct shfi_cqe **cqe)
{
	uint32_t position = ++qp->rq.tail;

	if (unlikely(!shfi_cq_add(cq, solicited, cqe)))
		return false;
	**cqe = qp->recv_template;
	(*cqe)->wc.wr_id = wqe->wr_id;
	(*cqe)->position = position;
	if (unlikely(solicited))
		(*cqe)->solicited = true;
	return true;
}

/* For the requests from the position @first to before @end. */
static SHFI_COLD void count_sends(struct shfi_qp *qp, uint32_t first,
				  uint32_t end, bool have_failed)
{
	for (; first != end; first++) {
		const struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, first);
		uint8_t kind = wc_opcodes[wqe->opcode];

		if (kind <= IBV_WC_RDMA_READ)
			shfi_count_completion(
				qp->counters,
				kind == IBV_WC_SEND	 ? SHFI_COUNTS_SEND :
				kind == IBV_WC_RDMA_READ ? SHFI_COUNTS_READ :
							   SHFI_COUNTS_WRITE,
				have_failed, wqe->length);
	}
}

bool shfi_complete_sends(struct shfi_qp *qp, uint32_t end)
{
	struct shfi_completion_queue *cq = qp->send_cq;
	uint32_t position = qp->sq.tail;
	bool fits = true;

	if (position == end)
		return true;
	shfi_lock(&cq->lock);
	/* Under the lock, so that a poll and the counter agree; and before a poll can free the WQEs. */
	if (unlikely(qp->counters))
		count_sends(qp, position, end, false);
	while (position != end) {
		const struct shfi_send_wqe *wqe =
			shfi_wqe_at(&qp->sq, position++);

		if (wqe->flags & IBV_SEND_SIGNALED)
			fits &= add_send(qp, cq, position, wqe, IBV_WC_SUCCESS);
	}
	shfi_unlock(&cq->lock);
	WRITE_ONCE(qp->sq.tail, end);
	if (unlikely(!fits))
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
	return fits;
}

static void describe_sender(const struct shfi_qp *qp,
			    const struct shfi_header *last, struct ibv_wc *wc)
{

	wc->src_qp = last->datagram.src_qp;
	wc->slid = shfi_short_lid(
		shfi_path_slid(qp->endpoint->subnet, last->path));
	wc->dlid_path_bits = last->path.destination_bits;
	wc->sl = last->datagram.sl % 16;
	if (last->op == SHFI_OP_GLOBAL_DATAGRAM)
		wc->wc_flags |= IBV_WC_GRH;
}

void shfi_complete_recv(struct shfi_qp *qp, const struct shfi_recv_wqe *wqe,
			const struct shfi_header *last, uint32_t length)
{
	struct shfi_completion_queue *cq = qp->recv_cq;
	struct shfi_cqe *cqe;
	struct ibv_wc *wc;

	shfi_lock(&cq->lock);
	if (unlikely(!add_recv(qp, cq, wqe, last->flags & SHFI_SOLICITED,
			       &cqe))) {
		shfi_unlock(&cq->lock);
		shfi_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	wc = &cqe->wc;
	if (last->op == SHFI_OP_WRITE)
		wc->opcode = IBV_WC_RECV_RDMA_WITH_IMM;
	wc->byte_len = length;
	if (last->flags & (SHFI_IMMEDIATE | SHFI_INVALIDATE)) {
		wc->wc_flags = last->flags & SHFI_IMMEDIATE ? IBV_WC_WITH_IMM :
							      IBV_WC_WITH_INV;
		wc->imm_data = last->imm;
	}
	if (shfi_op_is_datagram(last->op))
		describe_sender(qp, last, wc);
	shfi_unlock(&cq->lock);
}

void shfi_report_failed_send(struct shfi_qp *qp, enum ibv_wc_status status)
{
	uint32_t position = qp->sq.tail++;

	shfi_lock(&qp->send_cq->lock);
	if (qp->counters)
		count_sends(qp, position, position + 1, true);
	add_send(qp, qp->send_cq, position + 1, shfi_wqe_at(&qp->sq, position),
		 status);
	shfi_unlock(&qp->send_cq->lock);
}

void shfi_report_failed_recv(struct shfi_qp *qp, enum ibv_wc_status status)
{
	struct shfi_cqe *cqe;

	shfi_count_completion(qp->counters, SHFI_COUNTS_RECV, true, 0);
	shfi_lock(&qp->recv_cq->lock);
	if (add_recv(qp, qp->recv_cq, shfi_wqe_at(&qp->rq, qp->rq.tail), true,
		     &cqe))
		cqe->wc = (struct ibv_wc){ .wr_id = cqe->wc.wr_id,
					   .status = status,
					   .opcode = IBV_WC_RECV,
					   .qp_num = qp->qp_num };
	shfi_unlock(&qp->recv_cq->lock);
}
