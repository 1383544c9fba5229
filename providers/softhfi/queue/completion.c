// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "completion.h"

#include <errno.h>
#include <stdlib.h>

#include "../util/log.h"

static struct shfi_cqe *entry_at(struct shfi_completion_queue *cq, uint32_t nth)
{
	return &cq->entries[(cq->first + nth) & cq->capacity];
}

int shfi_cq_init(struct shfi_completion_queue *cq, uint32_t capacity)
{
	size_t slots = shfi_power_of_two(capacity + 1);

	*cq = (struct shfi_completion_queue){
		.capacity = slots - 1,
		.entries = malloc(slots * sizeof(*cq->entries)),
	};
	return cq->entries ? 0 : ENOMEM;
}

void shfi_cq_destroy(struct shfi_completion_queue *cq)
{
	free(cq->entries);
}

static SHFI_COLD void overrun_and_unlock(struct shfi_completion_queue *cq)
{
	bool first_time = !cq->overrun;

	WRITE_ONCE(cq->overrun, true);
	shfi_unlock(&cq->lock);
	if (first_time) {
		shfi_info("a CQ of %u entries has overrun", cq->capacity);
		cq->signal(cq, SHFI_CQ_OVERRUN);
	}
}

struct shfi_cqe *shfi_cq_reserve(struct shfi_completion_queue *cq)
{
	shfi_lock(&cq->lock);
	if (unlikely(cq->count == cq->capacity || cq->overrun)) {
		overrun_and_unlock(cq);
		return NULL;
	}
	return entry_at(cq, cq->count);
}

void shfi_cq_commit(struct shfi_completion_queue *cq, bool solicited)
{
	bool fires = cq->arming == SHFI_ARMED_ANY ||
		     (cq->arming == SHFI_ARMED_SOLICITED && solicited);

	WRITE_ONCE(cq->count, cq->count + 1);
	if (fires)
		cq->arming = SHFI_UNARMED;
	shfi_unlock(&cq->lock);
	if (fires)
		cq->signal(cq, SHFI_CQ_COMPLETION);
}

int shfi_cq_take(struct shfi_completion_queue *cq, int most, struct ibv_wc *wc)
{
	uint32_t taken;

	/* A poll that follows arming sees all that the arming's lock saw. */
	if (!shfi_cq_count(cq) || most <= 0)
		return READ_ONCE(cq->overrun) ? -EOVERFLOW : 0;

	shfi_lock(&cq->lock);
	taken = MIN(cq->count, (uint32_t)most);
	for (uint32_t i = 0; i < taken; i++) {
		const struct shfi_cqe *cqe = entry_at(cq, i);

		wc[i] = cqe->wc;
		atomic_store_explicit(&cqe->queue->released, cqe->position,
				      memory_order_relaxed);
	}
	WRITE_ONCE(cq->count, cq->count - taken);
	/* Starting over keeps a large CQ's other pages untouched. */
	cq->first = cq->count ? cq->first + taken : 0;
	shfi_unlock(&cq->lock);
	return (int)taken;
}

bool shfi_cq_arm(struct shfi_completion_queue *cq, enum shfi_arming arming)
{
	enum shfi_arming before;

	shfi_lock(&cq->lock);
	before = cq->arming;
	cq->arming = MAX(before, arming);
	shfi_unlock(&cq->lock);
	return before == SHFI_UNARMED;
}

void shfi_cq_purge(struct shfi_completion_queue *cq, uint32_t qp_num)
{
	uint32_t kept = 0;

	shfi_lock(&cq->lock);
	for (uint32_t i = 0; i < cq->count; i++)
		if (entry_at(cq, i)->wc.qp_num != qp_num)
			*entry_at(cq, kept++) = *entry_at(cq, i);
	WRITE_ONCE(cq->count, kept);
	shfi_unlock(&cq->lock);
}
