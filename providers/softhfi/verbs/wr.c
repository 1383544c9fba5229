// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The ibv_wr_*() API. Requests are built in place, beyond the head of the send
 * queue and without the QP's lock, and ibv_wr_complete() posts all or none.
 */
#include "request.h"

static struct shfi_verbs_qp *from_ex(struct ibv_qp_ex *ex)
{
	return to_verbs_qp(&ex->qp_base);
}

/* After the first error, the other calls of the batch do nothing. */
static void note(struct shfi_verbs_qp *qp, int err)
{
	if (unlikely(err)) {
		qp->batch.error = err;
		qp->batch.wqe = NULL;
	}
}

static void end_request(struct shfi_verbs_qp *qp)
{
	if (qp->batch.wqe)
		note(qp, shfi_request_end(qp, qp->batch.wqe));
	qp->batch.wqe = NULL;
}

/* Returns NULL after an error. */
static struct shfi_send_wqe *begin(struct ibv_qp_ex *ex, unsigned int opcode,
				   uint32_t rkey, uint64_t remote_addr,
				   uint32_t imm)
{
	struct shfi_verbs_qp *qp = from_ex(ex);
	struct shfi_batch *batch = &qp->batch;

	end_request(qp);
	if (likely(!batch->error))
		note(qp, shfi_request_begin(qp, batch->end, ex->wr_id, opcode,
					    ex->wr_flags));
	if (unlikely(batch->error))
		return NULL;
	batch->wqe = shfi_wqe_at(&qp->transport.sq, batch->end++);
	batch->wqe->rkey = rkey;
	batch->wqe->remote_addr = remote_addr;
	batch->wqe->invalidate_rkey = imm;
	return batch->wqe;
}

/* The request that a setter is for, or NULL. */
static struct shfi_send_wqe *current(struct shfi_verbs_qp *qp)
{
	if (unlikely(!qp->batch.wqe && !qp->batch.error))
		note(qp,
		     shfi_refuse(
			     EINVAL,
			     "QP %#x: an ibv_wr_set_*() came before any operation",
			     qp->verbs.qp.qp_num));
	return qp->batch.wqe;
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct shfi_verbs_qp *qp = from_ex(ex);

	/* A thread of the parent may have held it at the fork, and no batch will be posted. */
	if (unlikely(qp->creator != shfi_pid))
		qp->batch.locks = false;
	shfi_lock_batch(qp);
	qp->batch.start = qp->batch.end = qp->transport.sq.head;
	qp->batch.wqe = NULL;
	qp->batch.error = shfi_check_owner(qp->creator, "QP");
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	shfi_unlock_batch(from_ex(ex));
}

static SHFI_FLAT int wr_complete(struct ibv_qp_ex *ex)
{
	struct shfi_verbs_qp *qp = from_ex(ex);
	struct shfi_work_queue *sq = &qp->transport.sq;
	struct shfi_channel *channel;
	int err;

	end_request(qp);
	err = qp->batch.error;
	if (unlikely(err)) {
		shfi_unlock_batch(qp);
		return shfi_set_errno(err);
	}
	channel = shfi_qp_lock(&qp->transport);
	err = shfi_check_may_send(&qp->transport, qp->transport.state);
	if (unlikely(sq->head != qp->batch.start))
		err = shfi_refuse(
			EINVAL,
			"QP %#x was reset, or posted to, during a batch",
			ex->qp_base.qp_num);
	if (likely(!err))
		shfi_post_up_to(&qp->transport, qp->batch.end);
	shfi_unlock_batch(qp);
	shfi_send_and_unlock(&qp->transport, channel);
	return shfi_set_errno(err);
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, IBV_WR_SEND, 0, 0, 0);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	begin(ex, IBV_WR_SEND_WITH_IMM, 0, 0, (SHFI_FORCE uint32_t)imm);
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_SEND_WITH_INV, 0, 0, rkey);
}

static void wr_send_tso(struct ibv_qp_ex *ex, void *header, uint16_t size,
			uint16_t mss)
{
	begin(ex, IBV_WR_TSO, 0, 0, 0);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	begin(ex, IBV_WR_RDMA_WRITE, rkey, address, 0);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey,
			      uint64_t address, __be32 imm)
{
	begin(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address,
	      (SHFI_FORCE uint32_t)imm);
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address)
{
	begin(ex, IBV_WR_RDMA_READ, rkey, address, 0);
}

static void set_operands(struct shfi_send_wqe *wqe, uint64_t first,
			 uint64_t second)
{
	if (wqe) {
		wqe->compare_add = first;
		wqe->swap = second;
	}
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey,
			      uint64_t address, uint64_t compare, uint64_t swap)
{
	set_operands(begin(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, 0),
		     compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey,
				uint64_t address, uint64_t add)
{
	set_operands(begin(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, 0),
		     add, 0);
}

static void wr_flush(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t address,
		     size_t length, uint8_t placement, uint8_t level)
{
	set_operands(begin(ex, IBV_WR_FLUSH, rkey, address, 0), length,
		     placement | level << 8);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey,
			    uint64_t address, const void *value)
{
	struct shfi_send_wqe *wqe =
		begin(ex, IBV_WR_ATOMIC_WRITE, rkey, address, 0);

	if (!wqe)
		return;
	/* It is an operand, and so needs no max_inline_data. Every WQE has room for one SGE. */
	memcpy(wqe->sge, value, sizeof(uint64_t));
	wqe->length = sizeof(uint64_t);
	wqe->flags |= IBV_SEND_INLINE;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_LOCAL_INV, rkey, 0, 0);
}

static void wr_bind_mw(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *info)
{
	struct shfi_send_wqe *wqe = begin(ex, IBV_WR_BIND_MW, 0, 0, 0);

	if (wqe)
		note(from_ex(ex),
		     shfi_request_set_bind(from_ex(ex), wqe, mw, IBV_MW_TYPE_2,
					   rkey, info));
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah,
			   uint32_t qpn, uint32_t qkey)
{
	struct shfi_verbs_qp *qp = from_ex(ex);

	if (current(qp))
		note(qp, shfi_request_set_address(qp, qp->batch.wqe, ah, qpn,
						  qkey));
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	struct shfi_verbs_qp *qp = from_ex(ex);

	if (current(qp))
		qp->batch.wqe->srqn = srqn;
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count,
			    const struct ibv_sge *list)
{
	struct shfi_verbs_qp *qp = from_ex(ex);

	if (current(qp))
		note(qp, shfi_request_set_list(qp, qp->batch.wqe, list, count));
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address,
		       uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){ address, length, lkey });
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
				    const struct ibv_data_buf *list)
{
	struct shfi_verbs_qp *qp = from_ex(ex);

	for (size_t i = 0; i < count && current(qp); i++)
		note(qp, shfi_request_add_inline(qp, qp->batch.wqe,
						 list[i].addr, list[i].length));
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *data, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){ data, length });
}

void shfi_init_batch_ops(struct shfi_verbs_qp *qp)
{
	struct ibv_qp_ex *ex = &qp->verbs.qp_ex;

	qp->batch.locks = !to_shfi_pd(ex->qp_base.pd)->td;
	ex->wr_start = wr_start;
	ex->wr_abort = wr_abort;
	ex->wr_complete = wr_complete;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_send_tso = wr_send_tso;
	ex->wr_rdma_write = wr_rdma_write;
	ex->wr_rdma_write_imm = wr_rdma_write_imm;
	ex->wr_rdma_read = wr_rdma_read;
	ex->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
	ex->wr_atomic_fetch_add = wr_atomic_fetch_add;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_bind_mw = wr_bind_mw;
	ex->wr_set_ud_addr = wr_set_ud_addr;
	ex->wr_set_xrc_srqn = wr_set_xrc_srqn;
	ex->wr_set_sge = wr_set_sge;
	ex->wr_set_sge_list = wr_set_sge_list;
	ex->wr_set_inline_data = wr_set_inline_data;
	ex->wr_set_inline_data_list = wr_set_inline_data_list;
	verbs_qp_extend(&qp->verbs,
			&(struct verbs_qp_tail){ wr_atomic_write, wr_flush });
	shfi_sanitize_qp(ex);
}
