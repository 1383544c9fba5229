// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The progress thread, which serves an endpoint whenever the application does not poll. */
#include "progress.h"

#include <limits.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../shm/links.h"
#include "deferred.h"
#include <common/threads.h>

#define TICK_MS 1
#define TICK (TICK_MS * SHFI_MS)
/* A little less than a tick, so that the next one finds it over, even if this one was late. */
#define LEASE (TICK - TICK / 4)
#define EVENTS_AT_ONCE 32

bool shfi_note_cpu(struct shfi_poll_set *set, bool is_poller)
{
	struct shfi_channel *channel;
	int cpu = sched_getcpu();
	bool is_shared = false;

	shfi_for_each_hot_channel(channel, set)
		is_shared |= READ_ONCE(channel->ops)->note_cpu &&
			     READ_ONCE(channel->ops)
				     ->note_cpu(channel, cpu, is_poller);
	if (READ_ONCE(set->is_crowded) != is_shared)
		WRITE_ONCE(set->is_crowded, is_shared);
	return is_shared;
}

/* Being woken */

static void take_notice(struct shfi_fd_handler *handler)
{
	shfi_endpoint_take_notice(
		&container_of(handler, struct shfi_progress, notice_handler)
			 ->endpoint);
}

static void take_wake_up(struct shfi_fd_handler *handler)
{
	struct shfi_progress *progress =
		container_of(handler, struct shfi_progress, wake_handler);
	struct shfi_endpoint *endpoint = &progress->endpoint;
	eventfd_t count;

	eventfd_read(endpoint->poll_set.wake_fd, &count);
	if (atomic_exchange(&progress->fails_every_qp, false))
		shfi_endpoint_fail(endpoint, shfi_fail_if_live);
	if (atomic_exchange(&progress->owes_quiesce, false))
		shfi_endpoint_quiesce(endpoint);
	shfi_links_close_halted(endpoint);
}

static void take_tick(struct shfi_fd_handler *handler)
{
	struct shfi_progress *progress =
		container_of(handler, struct shfi_progress, tick_handler);

	eventfd_read(progress->endpoint.poll_set.tick_fd, &(eventfd_t){ 0 });
}

/* The thread's loop */

/*
 * The timeout for epoll_wait() that brings the next tick. Between doorbells, one would program the
 * processor's timer twice for each, which a hypervisor makes slow. So then a timer stands in, and is
 * put off now and then, as a thread that has just ticked may have to wait milliseconds for its core.
 */
static int await_tick(struct shfi_progress *progress, bool woken, uint64_t now)
{
	if (!woken)
		return TICK_MS;
	if (now - progress->timer_set_at >= TICK * 2 / 3) {
		progress->timer_set_at = now;
		timerfd_settime(
			progress->endpoint.poll_set.tick_fd, 0,
			&(struct itimerspec){ .it_value.tv_nsec = TICK }, NULL);
	}
	return -1;
}

/* In milliseconds, for epoll_wait(). */
static int sleep_time(struct shfi_poll_set *set, uint64_t now)
{
	uint64_t deadline;

	/* Sequentially consistent: pairs with shfi_poll_set_schedule(). */
	atomic_store(&set->asleep, true);
	deadline = atomic_load(&set->deadline);
	if (deadline == SHFI_NEVER)
		return -1;
	return deadline <= now ?
		       0 :
		       (int)MIN(howmany(deadline - now, SHFI_MS), INT_MAX);
}

/*
 * Returns the channels that are left to the pollers. A thread may be asleep on an armed CQ, so then
 * that takes a poller that spins, and the CQ must have lain idle for a tick.
 */
static uint64_t renew_lease(struct shfi_progress *progress, uint64_t now)
{
	struct shfi_lease *lease = &progress->lease;
	/* Relaxed, as in shfi_note_poll(). */
	unsigned int polls = atomic_exchange_explicit(&progress->polls, 0,
						      memory_order_relaxed);

	if (polls)
		lease->end = now + LEASE;
	lease->polls += polls;
	if (now >= lease->tick_end) {
		uint64_t armed = atomic_exchange(&progress->armed_lately, 0);
		bool spins = lease->polls >= SHFI_SPINNING_POLLS &&
			     progress->ticks;

		lease->despite_arming = spins ? ~armed : 0;
		lease->polls = 0;
		lease->tick_end = now + LEASE;
	}
	/* Sequentially consistent, and before any channel is armed: pairs with shfi_progress_hand_over(). */
	atomic_store(&progress->ticks, now < lease->end);
	if (now >= lease->end)
		return 0;
	/* Relaxed: whoever has armed a CQ since then has seen to the channels too. */
	if (atomic_load_explicit(progress->armed_cqs, memory_order_relaxed) <=
		    0 ||
	    progress->has_waiter)
		return SHFI_ANY_SOURCE;
	return lease->despite_arming & ~progress->armed_lately;
}

/* Does one round of the thread's work, and returns how long the thread may sleep. */
static int take_turn(struct shfi_progress *progress, bool woken)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	uint64_t now = shfi_now(), leased = renew_lease(progress, now),
		 served = 0;
	struct shfi_channel *channel;
	bool left = false;

	/* With no tick to come, nobody would notice that a CQ is no longer polled. */
	progress->covered = atomic_exchange(&progress->claimed, 0) & leased;

	shfi_run_timers(set, now);
	if (now >= progress->next_cooling) {
		shfi_cool_idle_channels(set);
		progress->next_cooling = now + SHFI_COOLING_TIME;
	}
	if (!leased)
		shfi_note_cpu(set, false);
	shfi_for_each_hot_channel_among(channel, set,
					woken ? SHFI_ANY_SOURCE : ~leased)
		left |= shfi_leaves_work(channel, &served) &&
			!(leased & shfi_channel_bit(channel->index));
	left = shfi_begin_to_linger(progress, served, now) || left ||
	       shfi_arm_channels(set, SHFI_ANY_SOURCE, leased);

	/* Last, as any of the above may have brought the credit that a datagram needs. */
	shfi_run_any_deferred(&progress->endpoint, true);
	if (left)
		return 0;
	return progress->ticks ? await_tick(progress, woken, now) :
				 sleep_time(set, now);
}

static void *run(void *argument)
{
	struct shfi_progress *progress = argument;
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct epoll_event events[EVENTS_AT_ONCE];
	struct shfi_thread self = {};
	int timeout = 0;

	shfi_thread_begin(&self, "softhfi", set->wake_fd);
	shfi_liveness_set(&progress->endpoint.links->liveness, true);
	sem_post(&progress->started);
	while (!atomic_load(&progress->stopping) &&
	       !shfi_thread_is_last(&self, &timeout)) {
		int count = epoll_wait(set->epoll_fd, events, EVENTS_AT_ONCE,
				       timeout);
		bool woken = false;

		/* The application has closed our descriptors behind our back. */
		if (count < 0 && errno != EINTR)
			break;
		atomic_store(&set->asleep, false);
		pthread_mutex_lock(&progress->busy);
		shfi_endpoint_follow_faults(&progress->endpoint);
		for (int i = 0; i < count; i++) {
			struct shfi_fd_handler *handler = events[i].data.ptr;

			handler->handle(handler);
			woken |= handler != &progress->tick_handler;
		}
		timeout = take_turn(progress, woken);
		pthread_mutex_unlock(&progress->busy);
		if (set->lingers)
			shfi_linger(progress);
	}
	shfi_liveness_set(&progress->endpoint.links->liveness, false);
	shfi_thread_end(&self);
	return NULL;
}

/* Life cycle */

static int start_thread(struct shfi_progress *progress)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	int err;

	if (shfi_poll_set_add_fd(set, set->wake_fd, &progress->wake_handler) ||
	    shfi_poll_set_add_fd(set, set->tick_fd, &progress->tick_handler) ||
	    shfi_poll_set_add_fd(set, progress->endpoint.notice_fd,
				 &progress->notice_handler))
		return errno;
	err = shfi_start_guarded_thread(&progress->thread, run, progress);
	/*
	 * Until the thread runs, peers take this process for dead. And its start may hold an
	 * allocator's locks, which a forked child would never see released.
	 */
	if (!err)
		TEMP_FAILURE_RETRY(sem_wait(&progress->started));
	return err;
}

struct shfi_progress *shfi_progress_start(int cmd_fd,
					  const atomic_int *armed_cqs)
{
	struct shfi_progress *progress = calloc(1, sizeof(*progress));
	int err;

	if (!progress)
		return NULL;
	progress->armed_cqs = armed_cqs;
	progress->notice_handler.handle = take_notice;
	progress->wake_handler.handle = take_wake_up;
	progress->tick_handler.handle = take_tick;
	sem_init(&progress->started, 0, 0);
	pthread_mutex_init(&progress->busy, NULL);
	err = shfi_endpoint_open(&progress->endpoint, cmd_fd);
	if (!err && (err = start_thread(progress)))
		shfi_endpoint_close(&progress->endpoint);
	if (!err)
		return progress;
	free(progress);
	errno = err;
	return NULL;
}

void shfi_progress_stop(struct shfi_progress *progress)
{
	atomic_store(&progress->stopping, true);
	shfi_wake_thread(&progress->endpoint.poll_set);
	pthread_join(progress->thread, NULL);
	shfi_endpoint_revoke(&progress->endpoint, SHFI_EVERY_QP, SHFI_NEVER);
}

void shfi_progress_close(struct shfi_progress *progress)
{
	shfi_endpoint_close(&progress->endpoint);
	free(progress);
}

/* The child frees what the channels hold, so no thread may be half way through a change. */
void shfi_progress_pause(struct shfi_progress *progress)
{
	struct shfi_channel *channel;

	pthread_mutex_lock(&progress->busy);
	pthread_mutex_lock(&progress->endpoint.mutex);
	shfi_for_each_channel(channel, &progress->endpoint.poll_set)
		shfi_lock(&channel->lock);
}

void shfi_progress_resume(struct shfi_progress *progress)
{
	struct shfi_channel *channel;

	shfi_for_each_channel(channel, &progress->endpoint.poll_set)
		shfi_unlock(&channel->lock);
	pthread_mutex_unlock(&progress->endpoint.mutex);
	pthread_mutex_unlock(&progress->busy);
}

void shfi_progress_forget(struct shfi_progress *progress)
{
	pthread_mutex_unlock(&progress->endpoint.mutex);
	pthread_mutex_unlock(&progress->busy);
	shfi_endpoint_forget(&progress->endpoint);
	free(progress);
}
