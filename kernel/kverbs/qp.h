/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A kernel consumer's QPs and SRQs. */
#ifndef SHFI_KVERBS_QP_H
#define SHFI_KVERBS_QP_H

#include "endpoint.h"

/* What the transport takes for a CQ of one QP. Its entries go straight on to the consumer's. */
struct shfi_kcq {
	struct shfi_completion_queue queue;
	struct shfi_kqp *qp;
	struct ib_cq *ib;
	bool owes_event;
};

struct shfi_kqp {
	struct shfi_qp transport;
	struct ib_qp *ib;
	struct shfi_kendpoint *kep;
	struct ib_qp_cap cap;
	u8 forced_flags;

	/* For posting. It also guards the head of the receive queue. */
	spinlock_t lock;
	enum ib_qp_state state;
	u32 posted; /* the head of the send queue, which the transport is told of by the doorbell */
	struct list_head rung;

	/* Under the endpoint's mutex. */
	struct shfi_kcq send_cq, recv_cq;
	unsigned long events; /* a bit for each enum ib_event_type that is due */
	struct list_head eventful;
};

struct shfi_ksrq {
	struct shfi_shared_queue queue;
	struct ib_srq *ib;
	struct shfi_kendpoint *kep;
	u32 max_sge;
	spinlock_t lock; /* guards the head of the queue */
};

static inline struct shfi_kqp *shfi_kqp_of(struct shfi_qp *transport)
{
	return container_of(transport, struct shfi_kqp, transport);
}

/* The operations of struct shfi_kverbs_ops have their meanings from there. */

/* qp.c */
struct shfi_kqp *shfi_kqp_create(struct ib_qp *ib,
				 struct ib_qp_init_attr *attr);
void shfi_kqp_destroy(struct shfi_kqp *qp);
int shfi_kqp_modify(struct shfi_kqp *qp, const struct ib_qp_attr *attr,
		    int mask);
void shfi_kqp_query(struct shfi_kqp *qp, struct ib_qp_attr *attr,
		    struct ib_qp_init_attr *init_attr);

/* srq.c */
struct shfi_ksrq *shfi_ksrq_create(struct ib_srq *ib, struct ib_srq_attr *attr);
void shfi_ksrq_destroy(struct shfi_ksrq *srq);
int shfi_ksrq_modify(struct shfi_ksrq *srq, const struct ib_srq_attr *attr,
		     enum ib_srq_attr_mask mask);
void shfi_ksrq_query(struct shfi_ksrq *srq, struct ib_srq_attr *attr);

/* post.c */
int shfi_kqp_post_send(struct shfi_kqp *qp, const struct ib_send_wr *wr,
		       const struct ib_send_wr **bad_wr);
int shfi_kqp_post_recv(struct shfi_kqp *qp, const struct ib_recv_wr *wr,
		       const struct ib_recv_wr **bad_wr);
int shfi_ksrq_post_recv(struct shfi_ksrq *srq, const struct ib_recv_wr *wr,
			const struct ib_recv_wr **bad_wr);
void shfi_kqp_ring(struct shfi_kqp *qp);
/* For the progress thread, with the QP's @rung. */
void shfi_kqp_answer_doorbell(struct list_head *entry);

/* completions.c */
void shfi_kqp_raise(struct shfi_qp *transport, enum ib_event_type event);

#endif
