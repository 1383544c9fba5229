// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "wq.h"

#include <common/log.h>

int shfi_work_queue_init(struct shfi_work_queue *queue, uint32_t depth,
			 size_t entry_size)
{
	uint32_t slots = shfi_power_of_two(depth);

	queue->stride = roundup(entry_size, sizeof(uint64_t));
	queue->mask = slots - 1;
	queue->depth = depth;
	shfi_work_queue_reset(queue);
	queue->slots = shfi_storage_alloc(&queue->storage,
					  (size_t)slots * queue->stride);
	return queue->slots ? 0 : ENOMEM;
}

void shfi_work_queue_destroy(struct shfi_work_queue *queue)
{
	shfi_storage_free(&queue->storage, queue->slots);
}

void shfi_work_queue_reset(struct shfi_work_queue *queue)
{
	queue->head = 0;
	queue->tail = 0;
	shfi_work_queue_release(&queue->released, 0);
}

static void move_oldest(struct shfi_work_queue *to,
			struct shfi_work_queue *from)
{
	const struct shfi_recv_wqe *wqe = shfi_wqe_at(from, from->tail++);

	memcpy(shfi_wqe_at(to, to->head++), wqe,
	       shfi_recv_wqe_size(wqe->num_sge));
	shfi_work_queue_release(&from->released, from->tail);
}

bool shfi_srq_take(struct shfi_shared_queue *srq, struct shfi_work_queue *own)
{
	struct shfi_work_queue *queue = &srq->queue;
	bool found;

	shfi_lock(&srq->lock);
	found = !shfi_work_queue_empty(queue);
	if (found)
		move_oldest(own, queue);
	if (found && queue->head - queue->tail < srq->limit) {
		srq->limit = 0;
		shfi_queue_event(&srq->events, IBV_EVENT_SRQ_LIMIT_REACHED, 0);
	}
	shfi_unlock(&srq->lock);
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
