// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "request.h"

#define SEND_FLAGS                                                 \
	(IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | \
	 IBV_SEND_INLINE)
#define WINDOW_ACCESS                                        \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |  \
	 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | \
	 IBV_ACCESS_ZERO_BASED)

#define refuse(qp, ...) shfi_refuse_request(&(qp)->transport, __VA_ARGS__)

int shfi_request_begin(struct shfi_verbs_qp *qp, uint32_t position,
		       uint64_t wr_id, unsigned int opcode, unsigned int flags)
{
	struct shfi_work_queue *sq = &qp->transport.sq;

	if (unlikely(opcode >= SHFI_WR_OPCODES ||
		     !(shfi_opcodes_of(IBV_QPT_RC) >> opcode & 1)))
		return refuse(qp, "opcode %u is not supported", opcode);
	if (unlikely(flags & ~SEND_FLAGS))
		return refuse(qp, "send_flags %#x are not supported",
			      flags & ~SEND_FLAGS);
	if (unlikely(shfi_work_queue_full(sq, position))) {
		if (shfi_checks(SHFI_SEND_QUEUE))
			shfi_observer->overflow(&qp->transport, position);
		return shfi_refuse_full("post_send", sq);
	}

	shfi_request_init(shfi_wqe_at(sq, position), wr_id, opcode,
			  (flags & ~IBV_SEND_INLINE) | qp->forced_flags);
	return 0;
}

static SHFI_COLD int refuse_excess(struct shfi_verbs_qp *qp,
				   enum shfi_verdict verdict, const char *what,
				   ssize_t amount, const char *name,
				   uint32_t limit)
{
	shfi_note_misuse(
		SHFI_GRANT, verdict, &qp->transport,
		"A request with %zd %s is refused, as QP %#x has a %s of %u.",
		amount, what, qp->verbs.qp.qp_num, name, limit);
	return refuse(qp, "the request has %zd %s, and %s is %u", amount, what,
		      name, limit);
}

int shfi_request_set_list(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			  const struct ibv_sge *list, size_t count)
{
	/* Programs probe for the limit in this way. */
	if (unlikely(count > qp->cap.max_send_sge))
		return refuse_excess(qp, SHFI_CALLERS_WARNING, "SGEs", count,
				     "max_send_sge", qp->cap.max_send_sge);
	shfi_wqe_set_length(&qp->transport, wqe,
			    shfi_copy_list(wqe->sge, list, count));
	return 0;
}

int shfi_request_add_inline(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			    const void *data, size_t length)
{
	if (unlikely(!shfi_wqe_has_payload(wqe)))
		return refuse(qp, "opcode %u sends no data to put inline",
			      wqe->opcode);
	if (!(wqe->flags & IBV_SEND_INLINE))
		wqe->length = 0;
	if (unlikely(length > qp->cap.max_inline_data - wqe->length))
		return refuse_excess(qp, SHFI_CALLERS_ERROR, "inline bytes",
				     wqe->length + length, "max_inline_data",
				     qp->cap.max_inline_data);
	if (length)
		memcpy((char *)wqe->sge + wqe->length, data, length);
	wqe->length += length;
	wqe->flags |= IBV_SEND_INLINE;
	return 0;
}

int shfi_request_set_address(struct shfi_verbs_qp *qp,
			     struct shfi_send_wqe *wqe, struct ibv_ah *ah,
			     uint32_t qpn, uint32_t qkey)
{
	if (unlikely(qp->verbs.qp.qp_type != IBV_QPT_UD))
		return refuse(qp, "only a UD QP takes an address");
	/* Such a request has other operands where the address would be. */
	if (unlikely(!shfi_qp_has_opcode(qp, wqe->opcode)))
		return 0;
	if (unlikely(!ah))
		return refuse(qp, "ah is missing");
	if (unlikely(!shfi_same_pd(ah->pd, qp->verbs.qp.pd)))
		shfi_fail_later(&qp->transport, wqe, IBV_WC_LOC_QP_OP_ERR,
				"ah is not an address handle of the QP's PD");
	shfi_wqe_set_address(wqe, &to_shfi_ah(ah)->address, qpn, qkey);
	return 0;
}

int shfi_request_set_bind(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			  struct ibv_mw *mw, enum ibv_mw_type type,
			  uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	uint32_t tag_mask = (1U << SHFI_KEY_TAG_BITS) - 1;

	if (!mw || mw->type != type)
		return refuse(
			qp,
			"ibv_bind_mw() takes a window of type 1, and a send request one of type 2");
	if (info->mw_access_flags & ~WINDOW_ACCESS)
		return refuse(qp, "mw_access_flags %#x are not for a window",
			      info->mw_access_flags & ~WINDOW_ACCESS);
	if (info->length && !info->mr)
		return refuse(qp, "bind_info has a length, but no mr");
	wqe->rkey = (to_shfi_mw(mw)->key & ~tag_mask) | (rkey & tag_mask);
	wqe->bind = (struct shfi_bind){
		.iova = info->addr,
		.length = info->length,
		.region_key = info->length ? info->mr->lkey : 0,
		.access = info->mw_access_flags,
	};
	return 0;
}
