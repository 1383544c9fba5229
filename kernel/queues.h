/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* CQs, SRQs and QPs: their numbers and lifetimes. The queues are the provider's, or softhfi_kverbs'. */
#ifndef SHFI_KERNEL_QUEUES_H
#define SHFI_KERNEL_QUEUES_H

#include "events.h"
#include "management.h"

/* The completions of a CQ that a kernel consumer owns. */
struct shfi_kernel_cq {
	spinlock_t lock;
	DECLARE_KFIFO_PTR(entries, struct shfi_kernel_cqe);
	struct shfi_kernel_cqe *buffer;
	int counted; /* the entries that count towards an overrun: all but flushes */
	unsigned int arming; /* of enum ib_cq_notify_flags */
	bool has_overrun;
};

struct shfi_cq {
	struct ib_cq ib;
	/* NULL for a kernel consumer's CQ. */
	struct shfi_fabric_context *context;
	struct shfi_unread events, completions;
	struct shfi_kernel_cq kernel;
};

struct shfi_srq {
	struct ib_srq ib;
	struct shfi_fabric_qp number; /* of an XRC SRQ */
	struct shfi_ksrq *kernel; /* or NULL */
	struct shfi_unread events;
};

struct shfi_qp {
	struct ib_qp ib;
	struct shfi_fabric_qp fabric;
	struct shfi_kqp *kernel; /* NULL unless softhfi_kverbs has the QP */
	bool is_ending;
	struct shfi_unread events;
};

static inline struct shfi_cq *to_shfi_cq(struct ib_cq *ib)
{
	return container_of(ib, struct shfi_cq, ib);
}

static inline struct shfi_srq *to_shfi_srq(struct ib_srq *ib)
{
	return container_of(ib, struct shfi_srq, ib);
}

static inline struct shfi_qp *to_shfi_qp(struct ib_qp *ib)
{
	return container_of(ib, struct shfi_qp, ib);
}

/* kernel_cq.c */

int shfi_create_kernel_cq(struct ib_cq *cq, unsigned int wanted);
void shfi_destroy_kernel_cq(struct ib_cq *cq);

/* consumers.c */

int shfi_create_kernel_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr);
void shfi_destroy_kernel_qp(struct ib_qp *qp);
int shfi_query_kernel_qp(struct ib_qp *qp, struct ib_qp_attr *attr,
			 struct ib_qp_init_attr *init_attr);
int shfi_create_kernel_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr);
void shfi_destroy_kernel_srq(struct ib_srq *srq);

#endif
