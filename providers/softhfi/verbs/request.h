/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Builds and checks send requests, for both posting APIs: shfi_request_begin(),
 * then the operands and data in any order, then shfi_request_end(). They return
 * zero or an errno. What an adapter would find only later is put in the request's
 * status instead, and comes back in its completion.
 */
#ifndef SHFI_VERBS_REQUEST_H
#define SHFI_VERBS_REQUEST_H

#include "verbs.h"

int shfi_request_begin(struct shfi_verbs_qp *qp, uint32_t position,
		       uint64_t wr_id, unsigned int opcode, unsigned int flags);
int shfi_request_set_list(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			  const struct ibv_sge *list, size_t count);
int shfi_request_add_inline(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			    const void *data, size_t length);
int shfi_request_set_address(struct shfi_verbs_qp *qp,
			     struct shfi_send_wqe *wqe, struct ibv_ah *ah,
			     uint32_t qpn, uint32_t qkey);
int shfi_request_set_bind(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe,
			  struct ibv_mw *mw, enum ibv_mw_type type,
			  uint32_t rkey, const struct ibv_mw_bind_info *info);
int shfi_request_end(struct shfi_verbs_qp *qp, struct shfi_send_wqe *wqe);

static inline void shfi_request_init(struct shfi_send_wqe *wqe, uint64_t wr_id,
				     uint8_t opcode, uint8_t flags)
{
	wqe->wr_id = wr_id;
	wqe->length = wqe->srqn = 0;
	wqe->opcode = opcode;
	wqe->flags = flags;
	wqe->status = IBV_WC_SUCCESS;
	wqe->addressed = false;
}

/* Takes the lock that keeps application threads off one another's requests. */
static inline void shfi_lock_batch(struct shfi_verbs_qp *qp)
{
	if (qp->batch.locks)
		shfi_lock(&qp->batch.lock);
}

static inline void shfi_unlock_batch(struct shfi_verbs_qp *qp)
{
	if (qp->batch.locks)
		shfi_unlock(&qp->batch.lock);
}

/* These three need the QP locked. */
int shfi_check_may_send(struct shfi_verbs_qp *qp);

/* Posts the requests that have been built, up to the position @end. */
void shfi_post_up_to(struct shfi_verbs_qp *qp, uint32_t end);

/* Starts on whatever has been posted, or flushes it. It can block, so no other spin lock may be held. */
void shfi_send_and_unlock(struct shfi_verbs_qp *qp,
			  struct shfi_channel *channel);

static inline uint64_t shfi_copy_list(struct ibv_sge *to,
				      const struct ibv_sge *from, size_t count)
{
	uint64_t length = 0;

	if (likely(count == 1)) {
		*to = *from;
		return from->length;
	}
	for (size_t i = 0; i < count; i++) {
		to[i] = from[i];
		length += from[i].length;
	}
	return length;
}

static inline int shfi_refuse_full(const char *verb,
				   const struct shfi_work_queue *queue)
{
	return shfi_refuse(ENOMEM, "%s: all %u places in the queue are taken",
			   verb, queue->depth);
}

#endif
