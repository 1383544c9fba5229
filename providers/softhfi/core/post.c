// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "post.h"

#include "deferred.h"

int shfi_wqe_finish(const struct shfi_qp *qp, struct shfi_send_wqe *wqe,
		    uint32_t opcodes, uint32_t max_mtu)
{
	if (unlikely(!(opcodes >> wqe->opcode & 1))) {
		shfi_fail_later(qp, wqe, IBV_WC_LOC_QP_OP_ERR,
				"opcode %u is not for this type of QP",
				wqe->opcode);
	} else if (qp->type == IBV_QPT_UD) {
		if (unlikely(!wqe->addressed))
			return shfi_refuse_request(qp,
						   "a datagram has no address");
		if (unlikely(wqe->length >
			     MIN(shfi_endpoint_mtu(qp->endpoint), max_mtu)))
			shfi_fail_later(
				qp, wqe, IBV_WC_LOC_LEN_ERR,
				"a datagram of %u bytes is longer than the MTU",
				wqe->length);
	} else if (unlikely(wqe->opcode > IBV_WR_RDMA_READ)) {
		if ((wqe->opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD ||
		     wqe->opcode == IBV_WR_ATOMIC_WRITE) &&
		    wqe->length != sizeof(uint64_t))
			shfi_fail_later(
				qp, wqe, IBV_WC_LOC_LEN_ERR,
				"the length is %u, but an atomic takes 8 bytes",
				wqe->length);
		else if (shfi_wqe_is_local(wqe) || wqe->opcode == IBV_WR_FLUSH)
			wqe->length = 0;
	}
	return 0;
}

void shfi_post_up_to(struct shfi_qp *qp, uint32_t end)
{
	struct shfi_work_queue *sq = &qp->sq;

	for (; unlikely(shfi_watches_requests) && sq->head != end; sq->head++) {
		struct shfi_send_wqe *wqe = shfi_wqe_at(sq, sq->head);

		wqe->status = shfi_faults_count(SHFI_SEND_REQUEST) ?:
								     wqe->status;
		if (qp->watched)
			shfi_observer->post(qp, wqe);
	}
	sq->head = end;
}

int shfi_check_may_send(const struct shfi_qp *qp, enum ibv_qp_state state)
{
	if (unlikely(state < IBV_QPS_RTS))
		return shfi_refuse_request(
			qp,
			"the QP has not reached RTS, or is of a type that does not send");
	return 0;
}

SHFI_FLAT void shfi_send_and_unlock(struct shfi_qp *qp,
				    struct shfi_channel *channel)
{
	shfi_qp_start(qp, channel);
	if (likely(channel)) {
		shfi_channel_unlock(channel);
		shfi_run_any_deferred(qp->endpoint, false);
		return;
	}
	if (qp->type == IBV_QPT_UD)
		shfi_send_datagrams_and_unlock(qp);
	else
		shfi_qp_unlock(qp);
}
