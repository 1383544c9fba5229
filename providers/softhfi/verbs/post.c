// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Checks work requests, and puts them on their queues. */
#include "verbs.h"

#define SEND_FLAGS                                                 \
	(IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | \
	 IBV_SEND_INLINE)

static int check_room(struct shfi_work_queue *queue, const char *verb,
		      uint32_t qp_num, int num_sge, uint32_t max_sge)
{
	if (unlikely((uint32_t)num_sge > max_sge))
		return shfi_refuse(
			EINVAL, "%s %#x: num_sge is %d, and the QP allows %u",
			verb, qp_num, num_sge, max_sge);
	if (unlikely(shfi_work_queue_full(queue)))
		return shfi_refuse(
			ENOMEM,
			"%s %#x: all %u places are taken; polling a completion frees them",
			verb, qp_num, queue->depth);
	return 0;
}

static uint64_t total_length(const struct ibv_sge *sge, int count)
{
	uint64_t length = 0;

	for (int i = 0; i < count; i++)
		length += sge[i].length;
	return length;
}

static void copy_sges(struct ibv_sge *to, const struct ibv_sge *from, int count)
{
	for (int i = 0; i < count; i++)
		to[i] = from[i];
}

static void copy_inline(char *to, const struct ibv_sge *sge, int count)
{
	for (int i = 0; i < count; i++) {
		if (sge[i].length)
			memcpy(to, (void *)(uintptr_t)sge[i].addr,
			       sge[i].length);
		to += sge[i].length;
	}
}

/* A wrong length is the adapter's to find, so it fails in the completion. */
static SHFI_COLD void fail_length(struct shfi_send_wqe *wqe, uint32_t qp_num,
				  uint64_t length, const char *rule)
{
	shfi_info("post_send %#x: the length is %llu, but %s", qp_num,
		  (unsigned long long)length, rule);
	wqe->status = IBV_WC_LOC_LEN_ERR;
	wqe->length = 0;
}

static int fill_operands(struct shfi_send_wqe *wqe,
			 const struct ibv_send_wr *wr, uint32_t qp_num,
			 uint64_t length)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		return 0;
	case IBV_WR_RDMA_READ:
		/* Adapters ignore the flag where there is nothing to send. */
		wqe->flags &= ~IBV_SEND_INLINE;
		SHFI_FALLTHROUGH;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
		return 0;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		wqe->flags &= ~IBV_SEND_INLINE;
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->compare_add = wr->wr.atomic.compare_add;
		wqe->swap = wr->wr.atomic.swap;
		if (length != sizeof(uint64_t))
			fail_length(wqe, qp_num, length,
				    "an atomic takes 8 bytes");
		return 0;
	case IBV_WR_LOCAL_INV:
	case IBV_WR_BIND_MW:
	case IBV_WR_SEND_WITH_INV:
	case IBV_WR_ATOMIC_WRITE:
		return shfi_refuse(EOPNOTSUPP,
				   "post_send %#x: opcode %d is not supported",
				   qp_num, wr->opcode);
	default:
		return shfi_refuse(
			EINVAL, "post_send %#x: opcode %d is not for an RC QP",
			qp_num, wr->opcode);
	}
}

static int queue_send(struct shfi_qp *qp, const struct ibv_send_wr *wr)
{
	struct shfi_transport *tr = &qp->binding.tr;
	struct shfi_send_wqe *wqe = shfi_wqe_at(&tr->sq, tr->sq.head);
	uint64_t length;
	int err;

	if (unlikely(tr->state < IBV_QPS_RTS))
		return shfi_refuse(EINVAL,
				   "post_send %#x: the QP has not reached RTS",
				   tr->qp_num);
	if (unlikely(wr->send_flags & ~SEND_FLAGS))
		return shfi_refuse(
			EINVAL,
			"post_send %#x: send_flags %#x are not for an RC QP",
			tr->qp_num, wr->send_flags & ~SEND_FLAGS);
	err = check_room(&tr->sq, "post_send", tr->qp_num, wr->num_sge,
			 qp->cap.max_send_sge);
	if (unlikely(err))
		return err;

	length = total_length(wr->sg_list, wr->num_sge);
	*wqe = (struct shfi_send_wqe){
		.wr_id = wr->wr_id,
		.length = length,
		.imm = wr->imm_data,
		.opcode = wr->opcode,
		.flags = wr->send_flags | qp->forced_flags,
		.num_sge = wr->num_sge,
	};
	err = fill_operands(wqe, wr, tr->qp_num, length);
	if (unlikely(err))
		return err;

	if (!(wqe->flags & IBV_SEND_INLINE))
		copy_sges(wqe->sge, wr->sg_list, wr->num_sge);
	else if (length <= qp->cap.max_inline_data)
		copy_inline((char *)wqe->sge, wr->sg_list, wr->num_sge);
	else
		return shfi_refuse(
			EINVAL,
			"post_send %#x: %llu bytes inline, and max_inline_data is %u",
			tr->qp_num, (unsigned long long)length,
			qp->cap.max_inline_data);
	if (unlikely(length > SHFI_MAX_MESSAGE))
		fail_length(wqe, tr->qp_num, length, "max_msg_sz is 2 GiB");
	tr->sq.head++;
	return 0;
}

int shfi_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
		   struct ibv_send_wr **bad_wr)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	struct shfi_binding *binding = &qp->binding;
	int err = shfi_check_qp_owner(qp);

	if (likely(!err)) {
		shfi_binding_lock(binding);
		while (wr && !(err = queue_send(qp, wr)))
			wr = wr->next;
		if (unlikely(binding->tr.state == IBV_QPS_ERR))
			shfi_transport_flush(&binding->tr);
		else if (likely(binding->tr.wire))
			shfi_lane_transmit(shfi_binding_lane(binding), binding);
		shfi_binding_unlock(binding);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return err;
}

static int queue_recv(struct shfi_qp *qp, const struct ibv_recv_wr *wr)
{
	struct shfi_transport *tr = &qp->binding.tr;
	struct shfi_recv_wqe *wqe = shfi_wqe_at(&tr->rq, tr->rq.head);
	uint64_t length;
	int err;

	if (unlikely(tr->state == IBV_QPS_RESET))
		return shfi_refuse(EINVAL, "post_recv %#x: the QP is in RESET",
				   tr->qp_num);
	err = check_room(&tr->rq, "post_recv", tr->qp_num, wr->num_sge,
			 qp->cap.max_recv_sge);
	if (unlikely(err))
		return err;

	length = total_length(wr->sg_list, wr->num_sge);
	wqe->wr_id = wr->wr_id;
	wqe->length = MIN(length, SHFI_MAX_MESSAGE);
	wqe->num_sge = wr->num_sge;
	copy_sges(wqe->sge, wr->sg_list, wr->num_sge);
	tr->rq.head++;
	return 0;
}

int shfi_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
		   struct ibv_recv_wr **bad_wr)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err = shfi_check_qp_owner(qp);

	if (likely(!err)) {
		shfi_binding_lock(&qp->binding);
		while (wr && !(err = queue_recv(qp, wr)))
			wr = wr->next;
		if (unlikely(qp->binding.tr.state == IBV_QPS_ERR))
			shfi_transport_flush(&qp->binding.tr);
		shfi_binding_unlock(&qp->binding);
	}
	if (unlikely(err))
		*bad_wr = wr;
	return err;
}
