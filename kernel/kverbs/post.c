// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Posting, in any context. It writes requests into their queues, for the progress thread to find. */
#include <providers/softhfi/core/post.h>
#include <providers/softhfi/transport/qp_rules.h>

#include "qp.h"

#define SEND_FLAGS (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED)

void shfi_kqp_ring(struct shfi_kqp *qp)
{
	shfi_kendpoint_notify(qp->kep, &qp->rung, &qp->kep->rung_qps);
}

void shfi_kqp_answer_doorbell(struct list_head *entry)
{
	struct shfi_kqp *qp = container_of(entry, struct shfi_kqp, rung);
	struct shfi_qp *transport = &qp->transport;
	struct shfi_channel *channel = shfi_qp_lock(transport);

	if (unlikely(qp->send_cq.queue.overrun || qp->recv_cq.queue.overrun))
		shfi_fail_if_live(transport);
	/* Acquire: pairs with shfi_kqp_post_send(). */
	shfi_post_up_to(transport, smp_load_acquire(&qp->posted));
	shfi_send_and_unlock(transport, channel);
}

/* Sends */

static int set_address(struct shfi_kqp *qp, struct shfi_send_wqe *wqe,
		       const struct ib_ud_wr *wr)
{
	struct shfi_address address;
	struct rdma_ah_attr attr;

	if (!wr->ah || rdma_query_ah(wr->ah, &attr) ||
	    shfi_kendpoint_resolve(qp->kep, &attr, &address))
		return shfi_refuse_request(
			&qp->transport,
			"ah is missing, or has lost its source GID");
	shfi_wqe_set_address(wqe, &address, wr->remote_qpn, wr->remote_qkey);
	return 0;
}

/* Each kind of request begins with a struct ib_send_wr, and has its operands after that. */
static void set_operands(struct shfi_send_wqe *wqe, const struct ib_send_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		wqe->remote_addr = rdma_wr(wr)->remote_addr;
		wqe->rkey = rdma_wr(wr)->rkey;
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		wqe->remote_addr = atomic_wr(wr)->remote_addr;
		wqe->rkey = atomic_wr(wr)->rkey;
		wqe->compare_add = atomic_wr(wr)->compare_add;
		wqe->swap = atomic_wr(wr)->swap;
		break;
	case IB_WR_LOCAL_INV:
		wqe->rkey = wr->ex.invalidate_rkey;
		break;
	case IB_WR_REG_MR:
		wqe->rkey = reg_wr(wr)->key;
		wqe->bind =
			(struct shfi_bind){ .iova = reg_wr(wr)->mr->iova,
					    .length = reg_wr(wr)->mr->length,
					    .region_key = reg_wr(wr)->mr->lkey,
					    .access = reg_wr(wr)->access };
		break;
	default:
		break;
	}
}

static int build_request(struct shfi_kqp *qp, u32 position,
			 const struct ib_send_wr *wr)
{
	struct shfi_qp *transport = &qp->transport;
	struct shfi_send_wqe *wqe = shfi_wqe_at(&transport->sq, position);
	u32 opcodes = shfi_opcodes_of_type(transport->type);
	unsigned int opcode = wr->opcode == IB_WR_REG_MR ? IBV_WR_BIND_MW :
							   wr->opcode;
	int err = 0;

	if (opcode > IB_WR_SEND_WITH_INV || wr->opcode == IB_WR_BIND_MW ||
	    (wr->send_flags & ~SEND_FLAGS))
		return shfi_refuse_request(
			transport,
			"opcode %u with send_flags %#x is not supported",
			wr->opcode, wr->send_flags);
	if (shfi_work_queue_full(&transport->sq, position))
		return shfi_refuse_full("post_send", &transport->sq);
	shfi_request_init(wqe, wr->wr_id, opcode,
			  wr->send_flags | qp->forced_flags);
	wqe->imm = wr->ex.imm_data;
	if (!shfi_wqe_is_local(wqe)) {
		if ((u32)wr->num_sge > qp->cap.max_send_sge)
			return shfi_refuse_request(
				transport,
				"the request has %d SGEs, and max_send_sge is %u",
				wr->num_sge, qp->cap.max_send_sge);
		shfi_wqe_set_length(transport, wqe,
				    shfi_copy_list(wqe->sge, wr->sg_list,
						   wr->num_sge));
	}
	/* The core drains a UD QP too by a WRITE, which has no address. */
	if (transport->type == IB_QPT_RC)
		set_operands(wqe, wr);
	else if (opcodes >> opcode & 1)
		err = set_address(qp, wqe, ud_wr(wr));
	return err ?: shfi_wqe_finish(transport, wqe, opcodes, U32_MAX);
}

int shfi_kqp_post_send(struct shfi_kqp *qp, const struct ib_send_wr *wr,
		       const struct ib_send_wr **bad_wr)
{
	unsigned long interrupts;
	u32 position;
	int err;

	spin_lock_irqsave(&qp->lock, interrupts);
	position = qp->posted;
	err = shfi_check_may_send(&qp->transport, qp->state);
	for (; !err && wr && !(err = build_request(qp, position, wr));
	     wr = wr->next)
		position++;
	/* Release: pairs with shfi_kqp_answer_doorbell(). */
	smp_store_release(&qp->posted, position);
	/* Under the lock, as the consumer may destroy the QP as soon as the request has completed. */
	shfi_kqp_ring(qp);
	spin_unlock_irqrestore(&qp->lock, interrupts);
	if (err)
		*bad_wr = wr;
	return -err;
}

/* Receives. They need no doorbell, as the responder looks at the head when a packet has come. */

static int add_receives(struct shfi_work_queue *queue, u32 max_sge,
			const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		int err = shfi_check_receive(queue, wr->num_sge, max_sge);

		if (err) {
			*bad_wr = wr;
			return -err;
		}
		shfi_fill_receive(shfi_wqe_at(queue, queue->head), wr->wr_id,
				  wr->sg_list, wr->num_sge);
		/* Release: pairs with SHFI_LOAD_POSTED(). */
		smp_store_release(&queue->head, queue->head + 1);
	}
	return 0;
}

int shfi_kqp_post_recv(struct shfi_kqp *qp, const struct ib_recv_wr *wr,
		       const struct ib_recv_wr **bad_wr)
{
	unsigned long interrupts;
	int err;

	spin_lock_irqsave(&qp->lock, interrupts);
	if (qp->state == IB_QPS_RESET || qp->transport.srq) {
		*bad_wr = wr;
		err = shfi_refuse(
			-EINVAL,
			"post_recv %#x: the QP is in RESET, or has an SRQ",
			qp->transport.qp_num);
	} else {
		err = add_receives(&qp->transport.rq, qp->cap.max_recv_sge, wr,
				   bad_wr);
	}
	/* To have them flushed. */
	if (qp->state == IB_QPS_ERR)
		shfi_kqp_ring(qp);
	spin_unlock_irqrestore(&qp->lock, interrupts);
	return err;
}

int shfi_ksrq_post_recv(struct shfi_ksrq *srq, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr)
{
	unsigned long interrupts;
	int err;

	spin_lock_irqsave(&srq->lock, interrupts);
	err = add_receives(&srq->queue.queue, srq->max_sge, wr, bad_wr);
	spin_unlock_irqrestore(&srq->lock, interrupts);
	return err;
}
