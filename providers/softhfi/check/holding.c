// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The worst case holds completions back before they enter their CQ. Those of sends keep their order,
 * and so do those of receives, but either may pass the other. Nothing passes an error, which on
 * an adapter comes before the flushes that it causes.
 */
#include "watch.h"

struct shfi_held_entry {
	STAILQ_ENTRY(shfi_held_entry) entry;
	uint64_t due;
	bool solicited, hides_data;
	struct shfi_cqe cqe;
};

/* Returns true if the receive was found. */
static bool move_receive(struct shfi_watched_cq *cq, const struct ibv_wc *wc,
			 enum shfi_stage from, enum shfi_stage to)
{
	struct shfi_watched_request *request;

	shfi_lock_records();
	request = shfi_find_receive(cq, wc, from, from);
	for (uint32_t i = 0; request && i < request->count; i++) {
		struct shfi_watched_buffer *buffer = &request->buffers[i];

		if (to == SHFI_HIDDEN)
			shfi_cover(buffer, wc->byte_len);
		else
			shfi_uncover(buffer);
	}
	if (request)
		shfi_move_request(request, to);
	shfi_unlock_records();
	return request;
}

/* An entry is filled in only after hold() has given its place, so its time is chosen here. */
static void schedule(struct shfi_watched_cq *cq, struct shfi_held_entry *held)
{
	const struct ibv_wc *wc = &held->cqe.wc;
	bool receives = shfi_is_receive(wc);
	uint64_t delay = shfi_entry_delay(cq, wc);

	if (delay)
		cq->last_due[receives] =
			MAX(cq->last_due[receives], shfi_now() + delay);
	held->due = cq->last_due[receives];
	if (receives) {
		bool hides = delay && !wc->status &&
			     wc->opcode == IBV_WC_RECV &&
			     shfi_provokes(SHFI_RECEIVE_BUFFER);

		held->hides_data =
			move_receive(cq, wc, SHFI_POSTED,
				     hides ? SHFI_HIDDEN : SHFI_SHOWN) &&
			hides;
	}
	STAILQ_INSERT_TAIL(&cq->held[receives], held, entry);
}

static void add(struct shfi_watched_cq *cq, struct shfi_held_entry *held)
{
	struct shfi_cqe *cqe;

	if (held->hides_data)
		move_receive(cq, &held->cqe.wc, SHFI_HIDDEN, SHFI_SHOWN);
	cqe = shfi_cq_append(&cq->cq->queue, held->solicited);
	if (cqe)
		*cqe = held->cqe;
	WRITE_ONCE(cq->held_count, cq->held_count - 1);
	free(held);
}

/* Returns when the next entry is due. */
static uint64_t release_due(struct shfi_watched_cq *cq, uint64_t now)
{
	uint64_t next = SHFI_NEVER;
	struct shfi_held_entry *held;

	for (int receives = 1; receives >= 0; receives--) {
		while ((held = STAILQ_FIRST(&cq->held[receives])) &&
		       held->due <= now) {
			STAILQ_REMOVE_HEAD(&cq->held[receives], entry);
			add(cq, held);
		}
		if (held)
			next = MIN(next, held->due);
		else
			cq->last_due[receives] = 0;
	}
	return next;
}

static uint64_t release_locked(struct shfi_watched_cq *cq, uint64_t now)
{
	struct shfi_held_entry *held;

	while ((held = STAILQ_FIRST(&cq->fresh))) {
		enum ibv_wc_status status = held->cqe.wc.status;

		STAILQ_REMOVE_HEAD(&cq->fresh, entry);
		schedule(cq, held);
		if (status != IBV_WC_SUCCESS && status != IBV_WC_WR_FLUSH_ERR)
			release_due(cq, SHFI_NEVER);
	}
	return release_due(cq, now);
}

void shfi_release_all_locked(struct shfi_watched_cq *cq)
{
	release_locked(cq, SHFI_NEVER);
}

uint64_t shfi_release_entries(struct shfi_watched_cq *cq, uint64_t now)
{
	struct shfi_lock *lock = &cq->cq->queue.lock;
	uint64_t next;

	if (!READ_ONCE(cq->held_count))
		return SHFI_NEVER;
	shfi_lock(lock);
	next = release_locked(cq, now);
	shfi_unlock(lock);
	shfi_deliver_events();
	return next;
}

static void take_arrivals(struct shfi_event_source *source,
			  struct shfi_event unused)
{
	shfi_watchdog_wake_at(shfi_release_entries(
		container_of(source, struct shfi_watched_cq, arrivals),
		shfi_now()));
}

static struct shfi_cqe *hold(struct shfi_cq_watcher *watcher, bool solicited)
{
	struct shfi_watched_cq *cq =
		container_of(watcher, struct shfi_watched_cq, watcher);
	struct shfi_completion_queue *queue = &cq->cq->queue;
	/* Held entries take room too, so this one may be the one that overruns. */
	struct shfi_held_entry *held =
		!queue->overrun && queue->count + cq->held_count < queue->size ?
			calloc(1, sizeof(*held)) :
			NULL;

	if (!held || (STAILQ_EMPTY(&cq->fresh) &&
		      !shfi_try_queue_event(&cq->arrivals, 0, 0))) {
		free(held);
		shfi_release_all_locked(cq);
		return NULL;
	}
	held->solicited = solicited;
	STAILQ_INSERT_TAIL(&cq->fresh, held, entry);
	WRITE_ONCE(cq->held_count, cq->held_count + 1);
	return &held->cqe;
}

void shfi_holding_init(struct shfi_watched_cq *cq)
{
	STAILQ_INIT(&cq->fresh);
	for (int receives = 0; receives < 2; receives++) {
		STAILQ_INIT(&cq->held[receives]);
		shfi_series_init(&cq->holds[receives]);
	}
	shfi_series_init(&cq->flushes);
	cq->arrivals.deliver = take_arrivals;
	cq->watcher.hold = shfi_modes.provokes ? hold : NULL;
}

void shfi_holding_free(struct shfi_watched_cq *cq)
{
	struct shfi_held_entry *held, *next;

	STAILQ_CONCAT(&cq->fresh, &cq->held[false]);
	STAILQ_CONCAT(&cq->fresh, &cq->held[true]);
	for (held = STAILQ_FIRST(&cq->fresh); held; held = next) {
		next = STAILQ_NEXT(held, entry);
		free(held);
	}
}
