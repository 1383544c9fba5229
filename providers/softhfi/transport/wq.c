// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "wq.h"

#include <errno.h>
#include <stdlib.h>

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
	shfi_work_queue_release(queue, 0);
}
