// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "cq.h"

#include <common/clock.h>
#include <common/log.h>

static uint64_t *timestamp_at(const struct shfi_completion_queue *cq,
			      uint32_t nth)
{
	return (uint64_t *)&cq->entries[cq->capacity + 1] +
	       ((cq->first + nth) & cq->capacity);
}

static void move_entry(struct shfi_completion_queue *to, uint32_t place,
		       const struct shfi_completion_queue *from, uint32_t nth)
{
	*shfi_cq_entry(to, place) = *shfi_cq_entry(from, nth);
	if (from->stamps)
		*timestamp_at(to, place) = *timestamp_at(from, nth);
}

int shfi_cq_resize(struct shfi_completion_queue *cq, uint32_t capacity)
{
	size_t slots = shfi_power_of_two(capacity + 1);
	struct shfi_completion_queue other = { .capacity = slots - 1,
					       .storage = cq->storage };
	struct shfi_storage storage;
	struct shfi_cqe *entries;
	uint32_t count;

	entries = other.entries = shfi_storage_alloc(
		&other.storage,
		slots * (sizeof(*entries) + cq->stamps * sizeof(uint64_t)));
	if (!entries)
		return ENOMEM;
	storage = other.storage;

	shfi_lock(&cq->lock);
	count = cq->count;
	if (count <= capacity) {
		for (uint32_t i = 0; i < count; i++)
			move_entry(&other, i, cq, i);
		other.entries = cq->entries;
		other.storage = cq->storage;
		cq->entries = entries;
		cq->storage = storage;
		cq->size = cq->capacity = slots - 1;
		cq->first = cq->quick_limit = 0;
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

static void copy_out(const struct shfi_cqe *cqe, uint32_t count,
		     struct ibv_wc *wc)
{
	for (const struct shfi_cqe *end = cqe + count; cqe != end; cqe++) {
		*wc++ = cqe->wc;
		shfi_work_queue_release(cqe->released, cqe->position);
	}
}

static void remove_oldest(struct shfi_completion_queue *cq, uint32_t count,
			  struct ibv_wc *wc)
{
	uint32_t first = cq->first, left = cq->count - count;
	uint32_t before_end = MIN(count, cq->capacity + 1 - first);

	for (uint32_t i = 0; unlikely(cq->solicited_count) && i < count; i++)
		cq->solicited_count -= shfi_cq_entry(cq, i)->solicited;
	WRITE_ONCE(cq->count, left);
	/* Starting again at the front keeps the other pages of a large CQ untouched. */
	cq->first = left ? (first + count) & cq->capacity : 0;
	copy_out(cq->entries + first, before_end, wc);
	if (unlikely(count != before_end))
		copy_out(cq->entries, count - before_end, wc + before_end);
}

void shfi_cq_set_arming(struct shfi_completion_queue *cq,
			enum shfi_arming arming)
{
	int change = (arming != SHFI_UNARMED) - (cq->arming != SHFI_UNARMED);

	for (size_t i = 0; change && i < ARRAY_SIZE(cq->armed_cqs); i++)
		*cq->armed_cqs[i] += change;
	cq->arming = arming;
}

void shfi_cq_fire(struct shfi_completion_queue *cq)
{
	shfi_cq_set_arming(cq, SHFI_UNARMED);
	shfi_queue_event(&cq->events, SHFI_EVENT_COMPLETION, 0);
}

struct shfi_cqe *shfi_cq_append(struct shfi_completion_queue *cq,
				bool solicited)
{
	bool fires = cq->arming == SHFI_ARMED_ANY ||
		     (cq->arming == SHFI_ARMED_SOLICITED && solicited);

	cq->quick_limit = 0;
	if (cq->overrun)
		return NULL;
	if (cq->count >= cq->size && !cq->ignores_overrun) {
		WRITE_ONCE(cq->overrun, true);
		shfi_info("a CQ of %u entries has overrun", cq->size);
		shfi_queue_event(&cq->events, IBV_EVENT_CQ_ERR, 0);
		return NULL;
	}
	if (cq->count >= cq->size)
		remove_oldest(cq, 1, &(struct ibv_wc){});
	if (cq->stamps)
		*timestamp_at(cq, cq->count) = shfi_now();
	cq->solicited_count += solicited;
	cq->newest_was_announced = fires;
	if (fires)
		shfi_cq_fire(cq);
	else if (!cq->stamps && !(cq->watcher && cq->watcher->hold))
		cq->quick_limit = cq->size;
	WRITE_ONCE(cq->count, cq->count + 1);
	return shfi_cq_entry(cq, cq->count - 1);
}

SHFI_SIDE_PATH struct shfi_cqe *
shfi_cq_add_slowly(struct shfi_completion_queue *cq, bool solicited)
{
	struct shfi_cqe *held =
		unlikely(cq->watcher) && cq->watcher->hold ?
			cq->watcher->hold(cq->watcher, solicited) :
			NULL;

	return held ?: shfi_cq_append(cq, solicited);
}

int shfi_cq_take(struct shfi_completion_queue *cq, int most, struct ibv_wc *wc,
		 uint64_t *timestamp)
{
	uint32_t taken;

	/* No lock is needed for this: a poll that follows arming sees all that the arming's lock saw. */
	if (!shfi_cq_count(cq) || most <= 0)
		return READ_ONCE(cq->overrun) ? -EOVERFLOW : 0;

	shfi_lock(&cq->lock);
	taken = MIN(cq->count, (uint32_t)most);
	if (timestamp && cq->stamps)
		*timestamp = *timestamp_at(cq, 0);
	remove_oldest(cq, taken, wc);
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
	if (cq->ignores_old_entries ||
	    (cq->count == 1 && cq->newest_was_announced))
		return false;
	return cq->arming == SHFI_ARMED_ANY ? cq->count : cq->solicited_count;
}

void shfi_cq_arm(struct shfi_completion_queue *cq, enum shfi_arming arming)
{
	shfi_lock(&cq->lock);
	shfi_cq_set_arming(cq, MAX(cq->arming, arming));
	cq->quick_limit = 0;
	if (holds_news(cq)) {
		cq->newest_was_announced = cq->count == 1;
		shfi_cq_fire(cq);
	}
	shfi_unlock(&cq->lock);
}

void shfi_cq_purge(struct shfi_completion_queue *cq, uint32_t qp_num)
{
	uint32_t kept = 0;
	bool keeps_all;

	shfi_lock(&cq->lock);
	keeps_all = cq->watcher && cq->watcher->purge(cq->watcher, qp_num);
	for (uint32_t i = 0; i < cq->count; i++) {
		if (keeps_all || shfi_cq_entry(cq, i)->wc.qp_num != qp_num)
			move_entry(cq, kept++, cq, i);
		else
			cq->solicited_count -= shfi_cq_entry(cq, i)->solicited;
	}
	cq->newest_was_announced &= kept == cq->count;
	WRITE_ONCE(cq->count, kept);
	shfi_unlock(&cq->lock);
}
