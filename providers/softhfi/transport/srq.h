/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Shared receive queues. Their lock nests inside a QP's. */
#ifndef SHFI_TRANSPORT_SRQ_H
#define SHFI_TRANSPORT_SRQ_H

#include "../memory/keys.h"
#include "../util/lock.h"
#include "wq.h"

/* A receive gives up its place as soon as a QP takes it. */
struct shfi_shared_queue {
	struct shfi_lock lock;
	uint32_t limit; /* zero while it is not armed */
	struct shfi_work_queue queue;
	uint32_t stride; /* the queue's, for reading without the lock */
	struct shfi_domain domain;
	void (*limit_reached)(struct shfi_shared_queue *srq);
};

/* Moves the oldest receive to the end of a QP's own queue, if there is one. */
bool shfi_srq_take(struct shfi_shared_queue *srq, struct shfi_work_queue *own);

/* EINVAL if more than @depth receives are waiting. */
int shfi_srq_resize(struct shfi_shared_queue *srq, uint32_t depth);

#endif
