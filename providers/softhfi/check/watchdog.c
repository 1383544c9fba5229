// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The thread that acts while the application makes no call. */
#include <common/threads.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "watch.h"

/* Ticks are counted, and not timed, so that a stop in a debugger is not taken for a program's sleep. */
#define TICK_MS 100

/* Guards the list, and the start and the end of the thread. It comes before every lock of the provider. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static SHFI_LIST_HEAD(, shfi_watched_cq) cqs;
static pthread_t thread;

/* The descriptor lasts as long as the thread. Any thread may write to it under this lock, under which no other is taken. */
static struct shfi_lock wake_lock;
static int wake_fd = -1;
/* Sequentially consistent. */

static _Atomic uint64_t deadline = SHFI_NEVER;

/* A program that is stuck */

/* The entries for which no event is to come. */
static uint32_t count_old_entries(struct shfi_watched_cq *cq, bool *is_armed)
{
	struct shfi_completion_queue *queue = &cq->cq->queue;
	uint32_t count;

	shfi_lock(&queue->lock);
	*is_armed = queue->arming != SHFI_UNARMED;
	count = queue->arming == SHFI_ARMED_SOLICITED ? queue->solicited_count :
							queue->count;
	/* The thread may be waiting for another CQ of the channel. */
	if (!*is_armed && *queue->armed_cqs[1])
		count = 0;
	shfi_unlock(&queue->lock);
	return count;
}

/* One thread may take the events and arm the CQ, and leave the polling to another that is busy. */
static bool may_be_left_to_another(const struct shfi_watched_cq *cq)
{
	return cq->poller ? cq->poller != cq->armer : cq->armings > 1;
}

/* A thread may wait on a CQ that another will arm later, so that case needs them all to be blocked. */
static void examine(struct shfi_watched_cq *cq, uint64_t last_tick)
{
	const unsigned int enough = SHFI_STUCK_MS / TICK_MS;
	const struct shfi_stack *awaited_at;
	struct shfi_sleepers sleepers;
	bool is_armed;
	uint32_t count = atomic_exchange(&cq->was_polled, false) ?
				 0 :
				 count_old_entries(cq, &is_armed);

	if (!count ||
	    poll(&(struct pollfd){ .fd = cq->channel_fd, .events = POLLIN }, 1,
		 0)) {
		cq->stuck_ticks = 0;
		return;
	}
	if (cq->stuck_ticks >= enough)
		return;
	awaited_at = shfi_reporter->event_awaited_at(cq->channel_fd, last_tick);
	sleepers = shfi_find_sleepers(cq->channel_fd);
	if ((is_armed ?
		     !awaited_at && !sleepers.call :
		     !sleepers.waits_for_no_other || sleepers.any_will_wake) ||
	    ++cq->stuck_ticks < enough)
		return;
	shfi_report(
		SHFI_FINDING(
			SHFI_ARMING,
			!sleepers.any_will_wake || !may_be_left_to_another(cq),
			{ is_armed ? "It was armed at" : "It was last armed at",
			  cq->armed_at },
			{ "The wait is at", awaited_at },
			{ "The CQ was made at",
			  cq->armed_at ? NULL : cq->object.made_at }),
		"The program waits in %s on the channel of CQ %p, which %s: %u.",
		awaited_at ? "ibv_get_cq_event" : sleepers.call, (void *)cq->cq,
		is_armed ? "has entries from before it was armed" :
			   "is not armed, and has entries",
		count);
}

/* The thread */

/* Returns true if that is sooner than it was. */
static bool bring_forward(uint64_t time)
{
	uint64_t current = deadline;

	while (time < current)
		if (atomic_compare_exchange_weak(&deadline, &current, time))
			return true;
	return false;
}

void shfi_watchdog_wake_at(uint64_t time)
{
	if (!bring_forward(time))
		return;
	shfi_lock(&wake_lock);
	if (wake_fd >= 0)
		SHFI_UNCANCELLED(eventfd_write(wake_fd, 1));
	shfi_unlock(&wake_lock);
}

/* With the mutex held. Returns the former one. */
static int swap_wake_fd(int fd)
{
	int former;

	shfi_lock(&wake_lock);
	former = wake_fd;
	wake_fd = fd;
	shfi_unlock(&wake_lock);
	return former;
}

/* Returns false if the thread is to end. */
static bool take_turn(uint64_t *last_tick)
{
	uint64_t now = shfi_now();
	bool ticks = shfi_checks(SHFI_ARMING) &&
		     now - *last_tick >= TICK_MS * SHFI_MS;
	struct shfi_watched_cq *cq;
	bool goes_on;

	deadline = SHFI_NEVER;
	pthread_mutex_lock(&mutex);
	goes_on = wake_fd >= 0 && pthread_equal(thread, pthread_self());
	LIST_FOREACH(cq, &cqs, entry) {
		bring_forward(shfi_release_entries(cq, now));
		if (ticks && cq->channel_fd >= 0 && cq->user == shfi_pid)
			examine(cq, *last_tick);
	}
	pthread_mutex_unlock(&mutex);
	if (ticks)
		*last_tick = now;
	if (shfi_checks(SHFI_ARMING))
		bring_forward(*last_tick + TICK_MS * SHFI_MS);
	shfi_reporter->flush();
	return goes_on;
}

static void *run(void *argument)
{
	int fd = (int)(intptr_t)argument;
	struct shfi_thread self = {};
	uint64_t last_tick = 0;

	shfi_thread_begin(&self, "softhfi-check", fd);
	for (int most = -1;
	     take_turn(&last_tick) && !shfi_thread_is_last(&self, &most);
	     most = -1) {
		uint64_t now = shfi_now(),
			 time = MIN(MAX(deadline, now) - now,
				    most < 0 ? 3600 * SHFI_SECOND :
					       most * SHFI_MS);
		struct pollfd wake = { .fd = fd, .events = POLLIN };

		/* The application may have closed our descriptor behind our back. */
		if (ppoll(&wake, 1,
			  &(struct timespec){ (time_t)(time / SHFI_SECOND),
					      (long)(time % SHFI_SECOND) },
			  NULL) > 0 &&
		    wake.revents != POLLIN)
			break;
		eventfd_read(fd, &(eventfd_t){ 0 });
	}
	shfi_thread_end(&self);
	return NULL;
}

int shfi_watchdog_start(void)
{
	int err = 0;

	pthread_mutex_lock(&mutex);
	if (wake_fd < 0) {
		int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

		err = fd < 0 ? errno :
			       shfi_start_guarded_thread(&thread, run,
							 (void *)(intptr_t)fd);
		if (!err)
			swap_wake_fd(fd);
		else if (fd >= 0)
			SHFI_UNCANCELLED(close(fd));
	}
	pthread_mutex_unlock(&mutex);
	return err;
}

void shfi_watchdog_add(struct shfi_watched_cq *cq)
{
	pthread_mutex_lock(&mutex);
	LIST_INSERT_HEAD(&cqs, cq, entry);
	pthread_mutex_unlock(&mutex);
}

void shfi_watchdog_remove(struct shfi_watched_cq *cq)
{
	pthread_mutex_lock(&mutex);
	LIST_REMOVE(cq, entry);
	pthread_mutex_unlock(&mutex);
}

void shfi_watchdog_leave(const struct shfi_session *session)
{
	struct shfi_watched_cq *cq, *next;
	pthread_t ending;
	int fd;

	pthread_mutex_lock(&mutex);
	for (cq = LIST_FIRST(&cqs); cq; cq = next) {
		next = LIST_NEXT(cq, entry);
		if (cq->object.session == session)
			LIST_REMOVE(cq, entry);
	}
	fd = LIST_EMPTY(&cqs) ? swap_wake_fd(-1) : -1;
	ending = thread;
	pthread_mutex_unlock(&mutex);
	if (fd >= 0)
		SHFI_UNCANCELLED(eventfd_write(fd, 1);
				 pthread_join(ending, NULL); close(fd));
}

/* Forking */

static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&mutex);
}

/* The child may use its parent's CQs, for QPs of its own. */
static void in_child(void)
{
	struct shfi_watched_cq *cq;

	LIST_FOREACH(cq, &cqs, entry) {
		cq->sources = NULL;
		LIST_INIT(&cq->xrc_srqs);
		cq->arrivals.queued = 0;
	}
	wake_lock = (struct shfi_lock){};
	if (wake_fd >= 0)
		close(swap_wake_fd(-1));
	pthread_mutex_unlock(&mutex);
}

void shfi_watchdog_init(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}
