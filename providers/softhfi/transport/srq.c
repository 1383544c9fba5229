// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "srq.h"

#include <errno.h>
#include <string.h>

#include <common/log.h>

static void move_oldest(struct shfi_work_queue *to,
			struct shfi_work_queue *from)
{
	const struct shfi_recv_wqe *wqe = shfi_wqe_at(from, from->tail++);

	memcpy(shfi_wqe_at(to, to->head++), wqe,
	       shfi_recv_wqe_size(wqe->num_sge));
	shfi_work_queue_release(from, from->tail);
}

bool shfi_srq_take(struct shfi_shared_queue *srq, struct shfi_work_queue *own)
{
	struct shfi_work_queue *queue = &srq->queue;
	bool found, low;

	shfi_lock(&srq->lock);
	found = !shfi_work_queue_empty(queue);
	if (found)
		move_oldest(own, queue);
	low = found && queue->head - queue->tail < srq->limit;
	if (low)
		srq->limit = 0;
	shfi_unlock(&srq->lock);
	if (low)
		srq->limit_reached(srq);
	return found;
}

int shfi_srq_resize(struct shfi_shared_queue *srq, uint32_t depth)
{
	struct shfi_work_queue *queue = &srq->queue,
			       other = { .storage = queue->storage };
	int err = shfi_work_queue_init(&other, depth, srq->stride);
	uint32_t waiting;

	if (err)
		return err;
	shfi_lock(&srq->lock);
	waiting = queue->head - queue->tail;
	if (waiting <= depth) {
		struct shfi_work_queue former;

		while (!shfi_work_queue_empty(queue))
			move_oldest(&other, queue);
		former = *queue;
		*queue = other;
		other = former;
	}
	shfi_unlock(&srq->lock);
	shfi_work_queue_destroy(&other);
	if (waiting > depth)
		return shfi_refuse(
			EINVAL,
			"modify_srq: max_wr is %u, but %u receives are posted",
			depth, waiting);
	return 0;
}
