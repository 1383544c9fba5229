// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "progress.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>

#include "deferred.h"

#define TICK_MS 1
#define LEASE (TICK_MS * SHFI_MS)

#define LINGERING_TIME (100 * SHFI_US)

#define EVENTS_AT_ONCE 32

/*
 * When a poller that finds nothing enters the kernel. The counts keep the
 * waits in proportion on a machine that is much slower, such as an emulator.
 */
#define POLLS_PER_CHECK 32
#define YIELD_AFTER (50 * SHFI_US)
#define YIELD_AFTER_POLLS 2048
#define YIELDS_PER_NUDGE 2

/* Enough for one poll to reach an ACK that is behind a full ring. */
#define MOST_LOOKS (SHFI_RING_ENTRIES / SHFI_SLICE_PACKETS + 2)

/* The current run of useless polls. */
static SHFI_THREAD_LOCAL struct {
	unsigned int polls;
	unsigned int yields;
	uint64_t since;
} vain;
static SHFI_THREAD_LOCAL unsigned int hurried_polls;

static void run_timers(struct shfi_endpoint *endpoint, uint64_t now)
{
	struct shfi_poll_set *watch = &endpoint->watch;
	struct shfi_roce *roce = endpoint->roce;
	if (now < atomic_load(&watch->deadline))
		return;
	/* An exchange, to see the deadlines of lanes that scheduled before it. */
	atomic_exchange(&watch->deadline, SHFI_NEVER);
	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		struct shfi_lane *lane = watch->lanes[i];

		if (READ_ONCE(lane->carrier.deadline) <= now)
			shfi_lane_run_timers(lane, now);
		shfi_watch_schedule(watch, READ_ONCE(lane->carrier.deadline));
	}
	if (!roce)
		return;
	if (READ_ONCE(roce->carrier.deadline) <= now)
		shfi_roce_run_timers(roce, now);
	shfi_watch_schedule(watch, READ_ONCE(roce->carrier.deadline));
}

static bool roce_is_hot(const struct shfi_endpoint *endpoint)
{
	return endpoint->roce && READ_ONCE(endpoint->roce->hot);
}

/* Returns true if there was work. There may be more. */
static bool work_on(struct shfi_lane *lane)
{
	if (!shfi_lane_has_work(lane))
		return false;
	shfi_lock(&lane->carrier.lock);
	if (shfi_lane_has_mail(lane))
		shfi_lane_set_passive(lane, true);
	shfi_lane_service(lane);
	shfi_lane_unlock(lane);
	return true;
}

/* Returns true if work is left, for which the peer may never ring. */
static bool ask_for_doorbells(struct shfi_poll_set *watch)
{
	struct shfi_lane *lane;
	bool left = false;

	shfi_for_each_hot_lane(lane, watch) {
		shfi_lock(&lane->carrier.lock);
		if (lane->carrier.open)
			shfi_lane_ask_for_doorbell(lane);
		shfi_unlock(&lane->carrier.lock);
		/* The second look. */
		left |= work_on(lane) && shfi_lane_has_work(lane);
	}
	return left;
}

/* The application's threads */

/* What one look at the carriers has found. */
enum {
	WORKED = 1 << 0,
	AWAITS_ACKS = 1 << 1, /* where it worked */
};

/*
 * Another thread that holds the carrier may be about to complete the very request that
 * the poller waits for. So an empty CQ is no answer until that thread has finished.
 */
static bool waits_for_holder(const struct shfi_completion_queue *cq,
			     const struct shfi_carrier *carrier)
{
	return !shfi_cq_count(cq) &&
	       (shfi_cq_sources(cq) & shfi_watch_bit(carrier->index));
}

static unsigned int poll_lane(struct shfi_lane *lane,
			      const struct shfi_completion_queue *cq)
{
	struct shfi_lock *lock = &lane->carrier.lock;

	for (unsigned int attempt = 0;; attempt++) {
		bool has_work = shfi_lane_poll(lane);

		if (has_work && shfi_trylock(lock))
			break;
		if (likely(!has_work && !shfi_is_locked(lock)) ||
		    !waits_for_holder(cq, &lane->carrier))
			return 0;
		shfi_back_off(attempt);
	}
	if (unlikely(lane->passive) && shfi_lane_has_mail(lane))
		shfi_lane_set_passive(lane, false);
	shfi_lane_service(lane);
	shfi_lane_unlock(lane);
	return shfi_lane_awaits_acks(lane) ? WORKED | AWAITS_ACKS : WORKED;
}

static unsigned int poll_roce(struct shfi_progress *progress,
			      const struct shfi_completion_queue *cq)
{
	struct shfi_roce *roce = progress->endpoint.roce;

	if (shfi_roce_poll(roce, waits_for_holder(cq, &roce->carrier)))
		return shfi_carrier_has_timers(&roce->carrier) ?
			       WORKED | AWAITS_ACKS :
			       WORKED;
	return 0;
}

/* Unless idle, it keeps to the CQ's own lanes and those that nobody polls. */
static unsigned int look(struct shfi_progress *progress,
			 const struct shfi_completion_queue *cq,
			 uint32_t wanted)
{
	uint64_t lanes = shfi_cq_sources(cq);
	bool is_satisfied = shfi_cq_count(cq) >= wanted;
	unsigned int found = 0;
	struct shfi_lane *lane;

	/* Relaxed: at worst the thread takes over a tick early or late. */
	if (unlikely(!atomic_load_explicit(&progress->polled,
					   memory_order_relaxed)))
		atomic_store_explicit(&progress->polled, true,
				      memory_order_relaxed);
	if (unlikely(lanes & ~atomic_load_explicit(&progress->claimed,
						   memory_order_relaxed)))
		progress->claimed |= lanes;
	lanes |=
		~atomic_load_explicit(&progress->covered, memory_order_relaxed);
	if (vain.polls >= POLLS_PER_CHECK || vain.yields)
		lanes = SHFI_ANY_SOURCE;

	shfi_for_each_hot_lane_among(lane, &progress->endpoint.watch, lanes)
		found |= poll_lane(lane, cq);
	/* A poll that has all that it asked for seldom makes a system call. */
	if (roce_is_hot(&progress->endpoint) &&
	    (lanes & shfi_watch_bit(progress->endpoint.roce->carrier.index)) &&
	    (!is_satisfied || ++hurried_polls % POLLS_PER_CHECK == 0))
		found |= poll_roce(progress, cq);
	shfi_run_any_errands(&progress->endpoint, false);
	return found;
}

/* Returns true if some peer was last seen waiting on this very CPU. */
static bool publish_cpu(struct shfi_poll_set *watch)
{
	int cpu = sched_getcpu();
	struct shfi_lane *lane;
	bool shared = false;

	shfi_for_each_hot_lane(lane, watch) {
		struct shfi_ring *inbox = READ_ONCE(lane->inbox);
		struct shfi_ring *outbox = READ_ONCE(lane->pio.ring);

		shfi_ring_set_cpu(inbox, cpu);
		shared |= outbox != inbox &&
			  shfi_ring_reader_is_on(outbox, cpu);
	}
	return shared;
}

/* A peer that has stopped polling would otherwise wait for its lease to lapse. */
static void nudge_peers(struct shfi_poll_set *watch)
{
	struct shfi_lane *lane;

	shfi_for_each_hot_lane(lane, watch) {
		bool stalled;

		if (!shfi_pio_in_flight(&lane->pio) ||
		    !shfi_trylock(&lane->carrier.lock))
			continue;
		stalled = lane->carrier.open &&
			  lane->nudged != lane->pio.tail + 1;
		lane->nudged = lane->pio.tail + 1;
		if (stalled)
			shfi_lane_unlock_and_ring(lane);
		else
			shfi_unlock(&lane->carrier.lock);
	}
}

/* Not by a poller that awaits its own request: it may go on to spin on memory. */
static void show_activity(struct shfi_poll_set *watch)
{
	struct shfi_lane *lane;

	shfi_for_each_hot_lane(lane, watch) {
		if (!READ_ONCE(lane->passive) ||
		    shfi_pio_in_flight(&lane->pio) ||
		    !shfi_trylock(&lane->carrier.lock))
			continue;
		shfi_lane_set_passive(lane, false);
		shfi_unlock(&lane->carrier.lock);
	}
}

static SHFI_SIDE_PATH void give_way(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;
	bool peer_is_here = publish_cpu(watch);
	uint64_t now = shfi_now();
	bool waited;

	if (vain.polls == POLLS_PER_CHECK)
		vain.since = now;
	run_timers(endpoint, now);
	show_activity(watch);

	waited = now - vain.since >= YIELD_AFTER &&
		 (vain.polls >= YIELD_AFTER_POLLS || peer_is_here ||
		  roce_is_hot(endpoint));
	if (waited) {
		vain.polls = 0;
		if (++vain.yields % YIELDS_PER_NUDGE == 0)
			nudge_peers(watch);
	}
	if (waited || peer_is_here)
		sched_yield();
}

static void note_useful_poll(void)
{
	vain.polls = 0;
	vain.yields = 0;
}

/*
 * Giving way lets a peer run, and so may work, which rings doorbells and sends packets.
 * What was seen before either is no longer the answer, so both call for another look.
 */
void shfi_progress_poll(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq, uint32_t wanted)
{
	for (unsigned int looks = 0; looks < MOST_LOOKS; looks++) {
		unsigned int found = look(progress, cq, wanted);

		if (found)
			note_useful_poll();
		if (shfi_cq_count(cq) || (looks && !(found & AWAITS_ACKS)))
			return;
		if (found)
			continue;
		if (likely(++vain.polls % POLLS_PER_CHECK))
			return;
		give_way(&progress->endpoint);
	}
}

void shfi_progress_took(struct shfi_progress *progress)
{
	note_useful_poll();
	shfi_watch_await_acks(&progress->endpoint.watch);
}

void shfi_progress_hand_over(struct shfi_progress *progress)
{
	if (progress->endpoint.roce)
		shfi_roce_hand_over(progress->endpoint.roce);
	if (ask_for_doorbells(&progress->endpoint.watch))
		shfi_watch_wake(&progress->endpoint.watch);
	shfi_run_any_errands(&progress->endpoint, true);
}

/* Our own thread */

static void cool_idle_lanes(struct shfi_poll_set *watch)
{
	struct shfi_lane *lane;

	shfi_for_each_hot_lane(lane, watch) {
		uint32_t activity;

		shfi_lock(&lane->carrier.lock);
		activity = lane->pio.head + lane->credit.consumed;
		if (lane->carrier.open && activity == lane->activity) {
			shfi_lane_ask_for_doorbell(lane);
			/* The second look. */
			if (!shfi_lane_has_work(lane) &&
			    !shfi_lane_awaits_acks(lane))
				shfi_lane_set_hot(lane, false);
		}
		lane->activity = activity;
		shfi_unlock(&lane->carrier.lock);
	}
}

static void handle_event(struct shfi_endpoint *endpoint, void *source)
{
	eventfd_t count;

	if (source == &endpoint->notice_fd) {
		shfi_endpoint_take_notice(endpoint);
	} else if (source == &endpoint->watch.wake_fd) {
		eventfd_read(endpoint->watch.wake_fd, &count);
		shfi_endpoint_take_alarm(endpoint);
	} else if (endpoint->roce &&
		   (source == endpoint->roce ||
		    source == &endpoint->roce->subscriptions)) {
		shfi_roce_answer(endpoint->roce, source);
	} else {
		shfi_endpoint_answer_doorbell(endpoint, source);
	}
}

/* Returns true if work is left. */
static bool work_on_hot_lanes(struct shfi_poll_set *watch)
{
	struct shfi_lane *lane;
	bool left = false;

	shfi_for_each_hot_lane(lane, watch)
		left |= work_on(lane) && shfi_lane_has_work(lane);
	return left;
}

/* In a stream of long copies, the next job comes sooner than we could wake. */
static bool expects_job(struct shfi_poll_set *watch, uint64_t now)
{
	struct shfi_lane *lane;

	shfi_for_each_hot_lane(lane, watch)
		if (now <
		    READ_ONCE(lane->direct.seen_offer_at) + LINGERING_TIME)
			return true;
	return false;
}

/* In milliseconds, for epoll_wait(). */
static int sleep_time(struct shfi_poll_set *watch, uint64_t now)
{
	uint64_t deadline;

	/* Sequentially consistent: pairs with shfi_watch_schedule(). */
	atomic_store(&watch->asleep, true);
	deadline = atomic_load(&watch->deadline);
	if (deadline == SHFI_NEVER)
		return -1;
	return deadline <= now ?
		       0 :
		       (int)MIN(howmany(deadline - now, SHFI_MS), INT_MAX);
}

struct schedule {
	uint64_t lease_end;
	uint64_t next_cooling;
};

/* Does one round of the thread's work, and returns how long it may sleep. */
static int take_turn(struct shfi_progress *progress, struct schedule *schedule,
		     bool woken)
{
	struct shfi_poll_set *watch = &progress->endpoint.watch;
	struct shfi_roce *roce = progress->endpoint.roce;
	uint64_t now = shfi_now();
	bool leased, left = false;
	uint64_t claimed;

	if (atomic_exchange_explicit(&progress->polled, false,
				     memory_order_relaxed))
		schedule->lease_end = now + LEASE;
	/* Relaxed: a CQ armed since then has asked for the doorbells itself. */
	leased = now < schedule->lease_end &&
		 atomic_load_explicit(progress->armed_cqs,
				      memory_order_relaxed) <= 0;

	/* With no tick to come, nobody would notice that a CQ is no longer polled. */
	claimed = atomic_exchange(&progress->claimed, 0);
	progress->covered = leased ? claimed : 0;

	run_timers(&progress->endpoint, now);
	if (now >= schedule->next_cooling) {
		cool_idle_lanes(watch);
		schedule->next_cooling = now + SHFI_COOLING_TIME;
	}
	if (!leased) {
		bool peer_is_here = publish_cpu(watch);

		left = work_on_hot_lanes(watch) ||
		       (!peer_is_here && expects_job(watch, now)) ||
		       ask_for_doorbells(watch);
	} else if (woken) {
		work_on_hot_lanes(watch);
	}
	if (roce)
		left |= shfi_roce_tend(roce, leased);
	/* Last, as any of the above may have brought the credit that one needs. */
	shfi_run_any_errands(&progress->endpoint, true);
	if (!leased)
		return left ? 0 : sleep_time(watch, now);
	return TICK_MS;
}

static void *run(void *argument)
{
	struct shfi_progress *progress = argument;
	struct shfi_endpoint *endpoint = &progress->endpoint;
	struct epoll_event events[EVENTS_AT_ONCE];
	struct schedule schedule = {};
	struct shfi_thread self = {};
	int timeout = 0;

	shfi_thread_begin(&self, endpoint->watch.wake_fd);
	shfi_liveness_begin(&endpoint->life);
	sem_post(&progress->started);
	while (!atomic_load(&progress->stopping) &&
	       !shfi_thread_is_last(&self, &timeout)) {
		int count = epoll_wait(endpoint->epoll_fd, events,
				       EVENTS_AT_ONCE, timeout);

		/* The application has closed our descriptors behind our back. */
		if (count < 0 && errno != EINTR)
			break;
		atomic_store(&endpoint->watch.asleep, false);
		shfi_lock(&progress->busy);
		for (int i = 0; i < count; i++)
			handle_event(endpoint, events[i].data.ptr);
		timeout = take_turn(progress, &schedule, count > 0);
		shfi_unlock(&progress->busy);
	}
	shfi_liveness_end(&endpoint->life);
	shfi_thread_end(&self);
	return NULL;
}

static int start_thread(struct shfi_progress *progress)
{
	sigset_t blocked, saved;
	int err;

	sem_init(&progress->started, 0, 0);
	/* A fault that is blocked kills, and the copy layer must catch ours. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &saved);
	err = pthread_create(&progress->thread, NULL, run, progress);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (err)
		return err;
	/*
	 * Until it runs, peers see no sign of life. And its start may hold an allocator's
	 * locks, which a forked child would never see released.
	 */
	TEMP_FAILURE_RETRY(sem_wait(&progress->started));
	return 0;
}

struct shfi_progress *shfi_progress_start(int cmd_fd,
					  const atomic_int *armed_cqs)
{
	struct shfi_progress *progress = calloc(1, sizeof(*progress));
	int err;

	if (!progress)
		return NULL;
	progress->armed_cqs = armed_cqs;
	err = shfi_endpoint_open(&progress->endpoint, cmd_fd);
	if (err)
		goto err_free;
	err = start_thread(progress);
	if (err)
		goto err_close;
	return progress;

err_close:
	shfi_endpoint_close(&progress->endpoint);
err_free:
	free(progress);
	errno = err;
	return NULL;
}

void shfi_progress_stop(struct shfi_progress *progress)
{
	atomic_store(&progress->stopping, true);
	shfi_watch_wake(&progress->endpoint.watch);
	pthread_join(progress->thread, NULL);
	shfi_endpoint_revoke_grants(&progress->endpoint);
}

void shfi_progress_close(struct shfi_progress *progress)
{
	shfi_endpoint_close(&progress->endpoint);
	free(progress);
}

static void for_each_carrier_lock(struct shfi_endpoint *endpoint,
				  void (*action)(struct shfi_lock *lock))
{
	for (unsigned int i = 0; i < shfi_watch_lane_count(&endpoint->watch);
	     i++)
		action(&endpoint->watch.lanes[i]->carrier.lock);
	if (endpoint->roce)
		action(&endpoint->roce->carrier.lock);
}

/* The child frees what the carriers hold, so no thread may be half way through a change. */
void shfi_progress_pause(struct shfi_progress *progress)
{
	shfi_lock(&progress->busy);
	pthread_mutex_lock(&progress->endpoint.mutex);
	for_each_carrier_lock(&progress->endpoint, shfi_lock);
}

void shfi_progress_resume(struct shfi_progress *progress)
{
	for_each_carrier_lock(&progress->endpoint, shfi_unlock);
	pthread_mutex_unlock(&progress->endpoint.mutex);
	shfi_unlock(&progress->busy);
}

void shfi_progress_forget(struct shfi_progress *progress)
{
	pthread_mutex_unlock(&progress->endpoint.mutex);
	shfi_endpoint_forget(&progress->endpoint);
	free(progress);
}
