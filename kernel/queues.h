/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* CQs, SRQs and QPs: their numbers and lifetimes. The queues are the provider's. */
#ifndef SHFI_KERNEL_QUEUES_H
#define SHFI_KERNEL_QUEUES_H

#include "events.h"
#include "management.h"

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
	struct shfi_unread events;
};

struct shfi_qp {
	struct ib_qp ib;
	struct shfi_fabric_qp fabric;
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

#endif
