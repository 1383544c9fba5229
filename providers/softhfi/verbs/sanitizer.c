// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Wraps the data path's verbs for an application that has ThreadSanitizer. What the verbs do is
 * hidden from it. In exchange it is told that each verb happens after all earlier ones, as a
 * thread that polls a completion may use whatever the posting thread had prepared.
 */
#include "verbs.h"
#include <common/tsan.h>

/* The functions of the extended APIs are the same for all QPs, and for all CQs. */
static typeof(((struct ibv_qp_ex *)NULL)->wr_start) _Atomic next_wr_start;
static typeof(((struct ibv_qp_ex *)NULL)->wr_complete) _Atomic next_wr_complete;
static typeof(((struct ibv_cq_ex *)NULL)->start_poll) _Atomic next_start_poll;
static typeof(((struct ibv_cq_ex *)NULL)->next_poll) _Atomic next_next_poll;

static const char token;

static void enter(void)
{
	AnnotateHappensBefore(__FILE__, __LINE__, &token);
	shfi_tsan_ignore(true);
}

static int leave(int result)
{
	shfi_tsan_ignore(false);
	AnnotateHappensAfter(__FILE__, __LINE__, &token);
	return result;
}

#define WRAP(verb, next, parameters, ...)        \
	static int verb parameters               \
	{                                        \
		enter();                         \
		return leave(next(__VA_ARGS__)); \
	}

/* clang-format off */
WRAP(post_send, shfi_post_send,
     (struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad), qp, wr, bad)
WRAP(post_recv, shfi_post_recv,
     (struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), qp, wr, bad)
WRAP(post_srq_recv, shfi_post_srq_recv,
     (struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), srq, wr, bad)
WRAP(bind_mw, shfi_bind_mw,
     (struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind), qp, mw, bind)
WRAP(poll_cq, shfi_poll_cq, (struct ibv_cq *cq, int count, struct ibv_wc *wc), cq, count, wc)
WRAP(req_notify_cq, shfi_req_notify_cq, (struct ibv_cq *cq, int solicited), cq, solicited)
WRAP(wr_complete, next_wr_complete, (struct ibv_qp_ex *qp), qp)
WRAP(start_poll, next_start_poll, (struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr), cq, attr)
WRAP(next_poll, next_next_poll, (struct ibv_cq_ex *cq), cq)
/* clang-format on */

static void wr_start(struct ibv_qp_ex *qp)
{
	enter();
	next_wr_start(qp);
	leave(0);
}

void shfi_sanitize_ops(struct verbs_context_ops *ops)
{
	if (!shfi_hides_from_tsan())
		return;
	ops->bind_mw = bind_mw;
	ops->poll_cq = poll_cq;
	ops->post_recv = post_recv;
	ops->post_send = post_send;
	ops->post_srq_recv = post_srq_recv;
	ops->req_notify_cq = req_notify_cq;
}

void shfi_sanitize_qp(struct ibv_qp_ex *qp)
{
	if (!shfi_hides_from_tsan())
		return;
	next_wr_start = qp->wr_start;
	next_wr_complete = qp->wr_complete;
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
}

void shfi_sanitize_cq(struct ibv_cq_ex *cq)
{
	if (!shfi_hides_from_tsan())
		return;
	next_start_poll = cq->start_poll;
	next_next_poll = cq->next_poll;
	cq->start_poll = start_poll;
	cq->next_poll = next_poll;
}
