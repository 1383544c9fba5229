// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The classic posting API. */
#include "request.h"

static int set_operands(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			const struct ibv_send_wr *wr, enum ibv_mw_type mw_type)
{
	/* Here and below: what the request does not use would be shown to the peer. */
	bool has_imm = wr->opcode == IBV_WR_SEND_WITH_IMM ||
		       wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
		       wr->opcode == IBV_WR_SEND_WITH_INV;

	wqe->imm = has_imm ? wr->imm_data : 0;
	if (qp->verbs.qp.qp_type == IBV_QPT_UD)
		return shfi_request_set_address(qp, wqe, wr->wr.ud.ah,
						wr->wr.ud.remote_qpn,
						wr->wr.ud.remote_qkey);
	if (unlikely(qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND))
		wqe->srqn = wr->qp_type.xrc.remote_srqn;

	switch ((unsigned int)wr->opcode) {
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->compare_add = wr->wr.atomic.compare_add;
		wqe->swap = wr->wr.atomic.swap;
		return 0;
	case IBV_WR_LOCAL_INV:
		wqe->rkey = wr->invalidate_rkey;
		return 0;
	case IBV_WR_BIND_MW:
		return shfi_request_set_bind(qp, wqe, wr->bind_mw.mw, mw_type,
					     wr->bind_mw.rkey,
					     &wr->bind_mw.bind_info);
	case SHFI_WR_FLUSH:
		return shfi_refuse(EINVAL,
				   "post_send: a flush needs ibv_wr_flush()");
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
	case IBV_WR_SEND_WITH_INV:
		wqe->remote_addr = 0;
		wqe->rkey = 0;
		return 0;
	default:
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
		return 0;
	}
}

static int set_data(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
		    const struct ibv_send_wr *wr)
{
	int err = shfi_request_set_list(
		qp, wqe, wr->sg_list, shfi_wqe_is_local(wqe) ? 0 : wr->num_sge);

	/* Adapters ignore the flag where there is nothing to send. */
	if (!(wr->send_flags & IBV_SEND_INLINE) || !shfi_wqe_has_payload(wqe))
		return err;
	for (int i = 0; i < wr->num_sge && !err; i++)
		err = shfi_request_add_inline(
			qp, wqe, (void *)(uintptr_t)wr->sg_list[i].addr,
			wr->sg_list[i].length);
	return err;
}

static int queue_send(struct shfi_verbs_qp *qp, const struct ibv_send_wr *wr,
		      enum ibv_mw_type mw_type)
{
	struct shfi_work_queue *sq = &qp->binding.qp.sq;
	struct shfi_send_wqe *wqe;
	int err = shfi_request_begin(qp, sq->head, wr->wr_id, wr->opcode,
				     wr->send_flags);

	if (unlikely(err))
		return err;
	wqe = shfi_wqe_at(sq, sq->head);
	err = set_operands(qp, wqe, wr, mw_type);
	if (!err)
		err = set_data(qp, wqe, wr);
	if (!err)
		err = shfi_request_end(qp, wqe);
	if (likely(!err))
		shfi_post_up_to(qp, sq->head + 1);
	return err;
}

/* Inlined apart from the rest, with all that is known of it folded in. */
static int queue_plain_send(struct shfi_verbs_qp *qp,
			    const struct ibv_send_wr *wr)
{
	struct ibv_send_wr known = { .wr_id = wr->wr_id,
				     .sg_list = wr->sg_list,
				     .num_sge = 1,
				     .opcode = IBV_WR_SEND,
				     .send_flags = wr->send_flags };

	return queue_send(qp, &known, IBV_MW_TYPE_2);
}

static SHFI_FLAT int queue_other(struct shfi_verbs_qp *qp,
				 const struct ibv_send_wr *wr,
				 enum ibv_mw_type mw_type)
{
	return queue_send(qp, wr, mw_type);
}

static int queue_any(struct shfi_verbs_qp *qp, const struct ibv_send_wr *wr,
		     enum ibv_mw_type mw_type)
{
	if (likely(wr->opcode == IBV_WR_SEND && wr->num_sge == 1 &&
		   qp->verbs.qp.qp_type == IBV_QPT_RC))
		return queue_plain_send(qp, wr);
	return queue_other(qp, wr, mw_type);
}

static int post_list(struct shfi_verbs_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad_wr, enum ibv_mw_type mw_type)
{
	int err = shfi_check_owner(qp->creator, "QP");

	if (likely(!err)) {
		shfi_lock_batch(qp);
		shfi_binding_lock(&qp->binding);
		shfi_binding_foresee_send(&qp->binding);
		err = shfi_check_may_send(qp);
		while (!err && wr && !(err = queue_any(qp, wr, mw_type)))
			wr = wr->next;
		shfi_send_and_unlock(qp);
		shfi_unlock_batch(qp);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return shfi_set_errno(err);
}

SHFI_FLAT int shfi_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
			     struct ibv_send_wr **bad_wr)
{
	return post_list(to_verbs_qp(qp), wr, bad_wr, IBV_MW_TYPE_2);
}

int shfi_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	int err = post_list(to_verbs_qp(qp), &wr, &bad, IBV_MW_TYPE_1);

	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

/* Leaves *@wr at the request that was refused, if any. */
static int queue_receives(struct shfi_work_queue *queue, uint32_t max_sge,
			  struct ibv_recv_wr **wr)
{
	for (; *wr; *wr = (*wr)->next) {
		struct shfi_recv_wqe *wqe = shfi_wqe_at(queue, queue->head);
		int num_sge = (*wr)->num_sge;
		uint64_t length;

		if (unlikely((uint32_t)num_sge > max_sge))
			return shfi_refuse(
				EINVAL,
				"post_recv: num_sge is %d, and the queue allows %u",
				num_sge, max_sge);
		if (unlikely(shfi_work_queue_full(queue, queue->head)))
			return shfi_refuse_full("post_recv", queue);
		length = shfi_copy_list(wqe->sge, (*wr)->sg_list, num_sge);
		wqe->wr_id = (*wr)->wr_id;
		wqe->length = MIN(length, SHFI_MAX_MESSAGE);
		wqe->num_sge = num_sge;
		queue->head++;
	}
	return 0;
}

SHFI_FLAT int shfi_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	struct shfi_qp *transport = &qp->binding.qp;
	int err = shfi_check_owner(qp->creator, "QP");

	if (likely(!err)) {
		shfi_binding_lock(&qp->binding);
		if (likely(transport->state != IBV_QPS_RESET &&
			   qp->has_own_receives))
			err = queue_receives(&transport->rq,
					     qp->cap.max_recv_sge, &wr);
		else
			err = shfi_refuse(
				EINVAL, "post_recv %#x: the QP %s", ibv->qp_num,
				qp->has_own_receives ?
					"is in RESET" :
					"has no receive queue of its own");
		if (unlikely(transport->state == IBV_QPS_ERR))
			shfi_qp_flush(transport);
		shfi_binding_unlock(&qp->binding);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return shfi_set_errno(err);
}

int shfi_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
		       struct ibv_recv_wr **bad_wr)
{
	struct shfi_srq *srq = to_shfi_srq(ibv);
	int err = shfi_check_owner(srq->creator, "SRQ");

	if (likely(!err)) {
		shfi_lock(&srq->queue.lock);
		err = queue_receives(&srq->queue.queue, srq->max_sge, &wr);
		shfi_unlock(&srq->queue.lock);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return shfi_set_errno(err);
}
