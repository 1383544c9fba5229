// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The classic posting API. */
#include "request.h"

static void set_remote_operands(struct shfi_send_wqe *wqe,
				const struct ibv_send_wr *wr,
				enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	    opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->compare_add = wr->wr.atomic.compare_add;
		wqe->swap = wr->wr.atomic.swap;
	} else if (opcode != IBV_WR_SEND) {
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
	}
}

static int set_operands(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			const struct ibv_send_wr *wr, enum ibv_mw_type mw_type)
{
	wqe->imm = wr->imm_data;
	if (qp->verbs.qp.qp_type == IBV_QPT_UD)
		return shfi_request_set_address(qp, wqe, wr->wr.ud.ah,
						wr->wr.ud.remote_qpn,
						wr->wr.ud.remote_qkey);
	if (unlikely(qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND))
		wqe->srqn = wr->qp_type.xrc.remote_srqn;

	switch ((unsigned int)wr->opcode) {
	case IBV_WR_LOCAL_INV:
		wqe->rkey = wr->invalidate_rkey;
		return 0;
	case IBV_WR_BIND_MW:
		return shfi_request_set_bind(qp, wqe, wr->bind_mw.mw, mw_type,
					     wr->bind_mw.rkey,
					     &wr->bind_mw.bind_info);
	case IBV_WR_FLUSH:
		return shfi_refuse(EINVAL,
				   "post_send: a flush needs ibv_wr_flush()");
	default:
		set_remote_operands(wqe, wr, wr->opcode);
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
	struct shfi_work_queue *sq = &qp->transport.sq;
	struct shfi_send_wqe *wqe = shfi_wqe_at(sq, sq->head);
	int err = shfi_request_begin(qp, sq->head, wr->wr_id, wr->opcode,
				     wr->send_flags);

	if (unlikely(err || (err = set_operands(qp, wqe, wr, mw_type)) ||
		     (err = set_data(qp, wqe, wr)) ||
		     (err = shfi_request_end(qp, wqe))))
		return err;
	shfi_post_up_to(&qp->transport, sq->head + 1);
	return 0;
}

static SHFI_FLAT int post_list(struct shfi_verbs_qp *qp, struct ibv_send_wr *wr,
			       struct ibv_send_wr **bad_wr,
			       enum ibv_mw_type mw_type)
{
	int err = shfi_check_owner(qp->creator, "QP");

	if (likely(!err)) {
		struct shfi_channel *channel;

		shfi_lock_batch(qp);
		channel = shfi_qp_lock(&qp->transport);
		err = shfi_check_may_send(&qp->transport, qp->transport.state);
		while (!err && wr && !(err = queue_send(qp, wr, mw_type)))
			wr = wr->next;
		shfi_unlock_batch(qp);
		shfi_send_and_unlock(&qp->transport, channel);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return shfi_set_errno(err);
}

/* A lone request with one buffer tries the PIO fast path. Only post_list() reports what is wrong with one. */

/* Returns the QP's channel, locked, if the fast path is open. */
static inline struct shfi_channel *lock_for_lone(struct shfi_verbs_qp *qp)
{
	struct shfi_work_queue *sq = &qp->transport.sq;
	struct shfi_channel *channel;

	if (unlikely(READ_ONCE(qp->transport.plain_sender) != shfi_pid ||
		     !(channel = shfi_qp_trylock(&qp->transport))))
		return NULL;
	if (likely(!shfi_work_queue_full(sq, sq->head) &&
		   shfi_channel_is_prepared(channel) &&
		   !channel->sdma.has_work))
		return channel;
	shfi_unlock(&channel->lock);
	return NULL;
}

static inline struct shfi_send_wqe *begin_lone(struct shfi_verbs_qp *qp,
					       const struct ibv_send_wr *wr,
					       enum ibv_wr_opcode opcode,
					       uint32_t head)
{
	struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->transport.sq, head);
	struct ibv_sge sge = *wr->sg_list;

	shfi_request_init(wqe, wr->wr_id, opcode,
			  (wr->send_flags | qp->forced_flags) &
				  IBV_SEND_SIGNALED);
	wqe->length = sge.length;
	wqe->sge[0] = sge;
	return wqe;
}

static SHFI_ALWAYS_INLINE int post_plain(struct shfi_verbs_qp *qp,
					 struct ibv_send_wr *wr,
					 struct ibv_send_wr **bad_wr,
					 enum ibv_wr_opcode opcode)
{
	struct shfi_work_queue *sq = &qp->transport.sq;
	bool is_inline = (wr->send_flags & IBV_SEND_INLINE) &&
			 opcode < IBV_WR_RDMA_READ;
	uint32_t length = wr->sg_list->length;
	struct shfi_channel *channel;
	struct shfi_send_wqe *wqe;
	uint32_t head;

	if (unlikely(
		    (wr->send_flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE)) ||
		    !shfi_qp_has_opcode(qp, opcode) ||
		    length > SHFI_MAX_MESSAGE ||
		    (is_inline && length > qp->cap.max_inline_data) ||
		    (opcode > IBV_WR_RDMA_READ && length != sizeof(uint64_t)) ||
		    !(channel = lock_for_lone(qp))))
		return post_list(qp, wr, bad_wr, IBV_MW_TYPE_2);
	if (unlikely(qp->transport.state != IBV_QPS_RTS)) {
		shfi_unlock(&channel->lock);
		return post_list(qp, wr, bad_wr, IBV_MW_TYPE_2);
	}
	head = sq->head++;
	wqe = begin_lone(qp, wr, opcode, head);
	wqe->imm = wr->imm_data;
	set_remote_operands(wqe, wr, opcode);
	if (is_inline) {
		memcpy(wqe->sge, (void *)(uintptr_t)wr->sg_list->addr, length);
		wqe->flags |= IBV_SEND_INLINE;
	}
	/* Whatever an earlier request waits for will schedule the QP again. */
	if (head != qp->transport.req.next ||
	    likely(shfi_requester_send_plain(&qp->transport, channel, wqe,
					     opcode, head)))
		shfi_channel_unlock(channel);
	else
		shfi_send_and_unlock(&qp->transport, channel);
	return 0;
}

static SHFI_FLAT int post_lone_write(struct shfi_verbs_qp *qp,
				     struct ibv_send_wr *wr,
				     struct ibv_send_wr **bad_wr)
{
	return post_plain(qp, wr, bad_wr, IBV_WR_RDMA_WRITE);
}

static SHFI_FLAT int post_lone(struct shfi_verbs_qp *qp, struct ibv_send_wr *wr,
			       struct ibv_send_wr **bad_wr)
{
	if (!READ_ONCE(qp->transport.plain_sender))
		return post_list(qp, wr, bad_wr, IBV_MW_TYPE_2);
	if (wr->opcode == IBV_WR_SEND)
		return post_plain(qp, wr, bad_wr, IBV_WR_SEND);
	if (wr->opcode == IBV_WR_RDMA_READ)
		return post_plain(qp, wr, bad_wr, IBV_WR_RDMA_READ);
	if ((unsigned int)wr->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD)
		return post_plain(qp, wr, bad_wr, wr->opcode);
	return post_list(qp, wr, bad_wr, IBV_MW_TYPE_2);
}

static SHFI_FLAT int post_lone_send(struct shfi_verbs_qp *qp,
				    struct ibv_send_wr *wr,
				    struct ibv_send_wr **bad_wr)
{
	struct shfi_work_queue *sq = &qp->transport.sq;
	struct shfi_channel *channel;
	uint32_t head;

	if (unlikely((wr->send_flags & ~IBV_SEND_SIGNALED) ||
		     !(channel = lock_for_lone(qp))))
		return post_lone(qp, wr, bad_wr);
	head = sq->head;
	if (likely(shfi_requester_send_bare(
		    &qp->transport, channel,
		    begin_lone(qp, wr, IBV_WR_SEND, head), head))) {
		sq->head++;
		channel->ops->unlock(channel);
		return 0;
	}
	shfi_unlock(&channel->lock);
	return post_lone(qp, wr, bad_wr);
}

int shfi_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		   struct ibv_send_wr **bad_wr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);

	if (likely(wr && !wr->next && wr->opcode == IBV_WR_SEND &&
		   wr->num_sge == 1))
		return post_lone_send(qp, wr, bad_wr);
	if (!wr || wr->next || wr->num_sge != 1)
		return post_list(qp, wr, bad_wr, IBV_MW_TYPE_2);
	if (wr->opcode == IBV_WR_RDMA_WRITE)
		return post_lone_write(qp, wr, bad_wr);
	return post_lone(qp, wr, bad_wr);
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

static void add_receive(struct shfi_work_queue *queue,
			const struct ibv_recv_wr *wr, int num_sge)
{
	shfi_fill_receive(shfi_wqe_at(queue, queue->head++), wr->wr_id,
			  wr->sg_list, num_sge);
}

/* Leaves *@wr at the request that was refused, if any. */
static int queue_receives(struct shfi_work_queue *queue, uint32_t max_sge,
			  struct ibv_recv_wr **wr)
{
	for (; *wr; *wr = (*wr)->next) {
		int num_sge = (*wr)->num_sge;
		int err = shfi_check_receive(queue, num_sge, max_sge);

		if (unlikely(err))
			return err;
		add_receive(queue, *wr, num_sge);
	}
	return 0;
}

static SHFI_FLAT int post_receives(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
				   struct ibv_recv_wr **bad_wr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	struct shfi_qp *transport = &qp->transport;
	int err = shfi_check_owner(qp->creator, "QP");

	if (likely(!err)) {
		shfi_qp_lock(transport);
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
		shfi_qp_unlock(transport);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return shfi_set_errno(err);
}

/* One buffer for a connected QP that has room needs none of the other steps, and no stack frame. */
SHFI_FLAT int shfi_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	struct shfi_work_queue *rq = &qp->transport.rq;
	struct shfi_channel *channel;

	if (likely(wr && !wr->next && wr->num_sge == 1 &&
		   qp->plain_receiver == shfi_pid &&
		   (channel = shfi_qp_trylock(&qp->transport)))) {
		if (likely(qp->transport.state != IBV_QPS_ERR &&
			   !shfi_work_queue_full(rq, rq->head))) {
			add_receive(rq, wr, 1);
			shfi_unlock(&channel->lock);
			return 0;
		}
		shfi_unlock(&channel->lock);
	}
	return post_receives(ibv, wr, bad_wr);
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
