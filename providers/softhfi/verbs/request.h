/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Builds and checks send requests, for both posting APIs: shfi_request_begin(),
 * then the operands and data in any order, then shfi_request_end(). They return
 * zero or an errno. What an adapter would find only later is put in the request's
 * status instead, and comes back in its completion.
 */
#ifndef SHFI_VERBS_REQUEST_H
#define SHFI_VERBS_REQUEST_H

#include "../core/post.h"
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

static inline int shfi_request_end(struct shfi_verbs_qp *qp,
				   struct shfi_send_wqe *wqe)
{
	return shfi_wqe_finish(&qp->transport, wqe, qp->opcodes,
			       shfi_profile.max_mtu);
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

#endif
