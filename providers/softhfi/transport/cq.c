// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "cq.h"

#include <errno.h>
#include <stdlib.h>

#include <common/clock.h>
#include <common/log.h>

static struct shfi_cqe *entry_at(struct shfi_completion_queue *cq, uint32_t nth)
{
	return &cq->entries[(cq->first + nth) & cq->capacity];
}

int shfi_cq_resize(struct shfi_completion_queue *cq, uint32_t capacity)
{
	struct shfi_completion_queue other = { .storage = cq->storage };
	size_t slots = shfi_power_of_two(capacity + 1);
	struct shfi_storage storage;
	struct shfi_cqe *entries;
	uint32_t count;

	entries = shfi_storage_alloc(&other.storage, slots * sizeof(*entries));
	if (!entries)
		return ENOMEM;
	storage = other.storage;
	other.entries = entries;

	shfi_lock(&cq->lock);
	count = cq->count;
	if (count <= capacity) {
		for (uint32_t i = 0; i < count; i++)
			entries[i] = *entry_at(cq, i);
		other.entries = cq->entries;
		other.storage = cq->storage;
		cq->entries = entries;
		cq->storage = storage;
		cq->capacity = slots - 1;
		cq->first = 0;
	}
	shfi_unlock(&cq->lock);
	shfi_cq_destroy(&other);
	if (count > capacity)
		return shfi_refuse(
			EINVAL,
			"resize_cq: cqe is %u, but %u completions are waiting",
			capacity, count);
	return 0;
}

void shfi_cq_destroy(struct shfi_completion_queue *cq)
{
	shfi_storage_free(&cq->storage, cq->entries);
}

static void remove_oldest(struct shfi_completion_queue *cq)
{
	const struct shfi_cqe *cqe = entry_at(cq, 0);

	if (cqe->queue)
		shfi_work_queue_release(cqe->queue, cqe->position);
	cq->solicited_count -= cqe->solicited;
	WRITE_ONCE(cq->count, cq->count - 1);
	/* Starting over keeps a large CQ's other pages untouched. */
	cq->first = cq->count ? cq->first + 1 : 0;
}

static SHFI_COLD void overrun_and_unlock(struct shfi_completion_queue *cq)
{
	uint32_t capacity = cq->capacity;
	bool first_time = !cq->overrun;

	WRITE_ONCE(cq->overrun, true);
	shfi_unlock(&cq->lock);
	if (first_time) {
		shfi_info("a CQ of %u entries has overrun", capacity);
		cq->signal(cq, SHFI_CQ_OVERRUN);
	}
}

struct shfi_cqe *shfi_cq_reserve(struct shfi_completion_queue *cq)
{
	shfi_lock(&cq->lock);
	if (unlikely(cq->count == cq->capacity || cq->overrun)) {
		if (!cq->ignores_overrun) {
			overrun_and_unlock(cq);
			return NULL;
		}
		remove_oldest(cq);
	}
	if (unlikely(cq->stamps))
		entry_at(cq, cq->count)->timestamp = shfi_now();
	return entry_at(cq, cq->count);
}

void shfi_cq_commit(struct shfi_completion_queue *cq, bool solicited)
{
	bool fires = cq->arming == SHFI_ARMED_ANY ||
		     (cq->arming == SHFI_ARMED_SOLICITED && solicited);

	entry_at(cq, cq->count)->solicited = solicited;
	cq->solicited_count += solicited;
	cq->newest_was_announced = fires;
	WRITE_ONCE(cq->count, cq->count + 1);
	if (fires)
		cq->arming = SHFI_UNARMED;
	shfi_unlock(&cq->lock);
	if (fires)
		cq->signal(cq, SHFI_CQ_COMPLETION);
}

int shfi_cq_take(struct shfi_completion_queue *cq, int most, struct ibv_wc *wc,
		 uint64_t *timestamp)
{
	uint32_t taken;

	/* A poll that follows arming sees all that the arming's lock saw. */
	if (!shfi_cq_count(cq) || most <= 0)
		return READ_ONCE(cq->overrun) ? -EOVERFLOW : 0;

	shfi_lock(&cq->lock);
	taken = MIN(cq->count, (uint32_t)most);
	for (uint32_t i = 0; i < taken; i++) {
		wc[i] = entry_at(cq, 0)->wc;
		if (timestamp && cq->stamps)
			*timestamp = entry_at(cq, 0)->timestamp;
		remove_oldest(cq);
	}
	shfi_unlock(&cq->lock);
	return (int)taken;
}

/*
 * As on ConnectX, an entry that is waiting counts like one that comes. But a lone entry
 * does not raise a second event: programs such as ib_read_lat read its event, arm the CQ
 * again and only then poll, and they would take another event for the next completion.
 */
static bool holds_news(const struct shfi_completion_queue *cq)
{
	if (cq->count == 1 && cq->newest_was_announced)
		return false;
	return cq->arming == SHFI_ARMED_ANY ? cq->count : cq->solicited_count;
}

void shfi_cq_arm(struct shfi_completion_queue *cq, enum shfi_arming arming)
{
	bool was_armed, fires;

	shfi_lock(&cq->lock);
	was_armed = cq->arming != SHFI_UNARMED;
	cq->arming = MAX(cq->arming, arming);
	fires = holds_news(cq);
	if (fires) {
		cq->arming = SHFI_UNARMED;
		cq->newest_was_announced = cq->count == 1;
	}
	shfi_unlock(&cq->lock);

	if (!was_armed)
		cq->signal(cq, SHFI_CQ_ARMED);
	if (fires)
		cq->signal(cq, SHFI_CQ_COMPLETION);
}

void shfi_cq_purge(struct shfi_completion_queue *cq, uint32_t qp_num)
{
	uint32_t kept = 0;

	shfi_lock(&cq->lock);
	for (uint32_t i = 0; i < cq->count; i++) {
		if (entry_at(cq, i)->wc.qp_num != qp_num)
			*entry_at(cq, kept++) = *entry_at(cq, i);
		else
			cq->solicited_count -= entry_at(cq, i)->solicited;
	}
	cq->newest_was_announced &= kept == cq->count;
	WRITE_ONCE(cq->count, kept);
	shfi_unlock(&cq->lock);
}
