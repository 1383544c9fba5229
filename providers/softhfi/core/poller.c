// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How a thread that polls a CQ drives the channels. */
#include "deferred.h"
#include "progress.h"

/*
 * When a poller that finds nothing enters the kernel. The counts keep the waits in proportion on
 * a machine that is much slower, such as an emulator.
 */
#define POLLS_PER_CHECK 32
#define YIELD_AFTER (50 * SHFI_US)
#define YIELD_AFTER_POLLS 2048
#define YIELDS_PER_NUDGE 2

/* Enough batches for one poll to reach an ACK that is behind a full ring. */
#define MOST_LOOKS 33

/* This thread's current run of polls that have found nothing. */
static SHFI_THREAD_LOCAL struct idle_run {
	unsigned int polls;
	uint16_t yields;
	bool has_given_way;
	uint64_t since;
} idle;

/* What one look at the channels has found. */
#define WORKED 1
#define AWAITS_ACKS 2 /* where it worked, and the CQ is still empty */

/*
 * Another thread that holds the channel may be about to complete the very request that the poller
 * waits for. So an empty CQ is no answer until that thread has finished.
 */
static bool waits_for_holder(const struct shfi_completion_queue *cq,
			     const struct shfi_channel *channel)
{
	return !shfi_cq_count(cq) &&
	       (cq->sources & shfi_channel_bit(channel->index));
}

/* Returns false if there is no need to, or if another thread is at it. */
static SHFI_SIDE_PATH bool
lock_when_contended(struct shfi_channel *channel,
		    const struct shfi_completion_queue *cq)
{
	for (unsigned int attempt = 0; waits_for_holder(cq, channel);
	     attempt++) {
		if (shfi_channel_has_work(channel, true)) {
			shfi_lock(&channel->lock);
			return true;
		}
		if (!shfi_is_locked(&channel->lock))
			break;
		shfi_back_off(attempt);
	}
	return false;
}

static unsigned int poll_channel(struct shfi_channel *channel,
				 const struct shfi_completion_queue *cq)
{
	bool has_work = shfi_channel_has_work(channel, true);

	if (!has_work && likely(!shfi_is_locked(&channel->lock)))
		return 0;
	if (unlikely(!has_work || !shfi_trylock_last(&channel->lock)) &&
	    !lock_when_contended(channel, cq))
		return 0;
	if (!shfi_channel_service(channel, true))
		return 0;
	return !shfi_cq_count(cq) && shfi_channel_awaits_acks(channel) ?
		       WORKED | AWAITS_ACKS :
		       WORKED;
}

/* Unless it is idle, a poller keeps to its CQ's own channels, and to those that nobody polls. */
static unsigned int look(struct shfi_progress *progress,
			 const struct shfi_completion_queue *cq)
{
	uint64_t among = cq->sources;
	struct shfi_channel *channel;
	unsigned int found = 0;

	shfi_note_poll(progress);
	if (unlikely(among & ~atomic_load_explicit(&progress->claimed,
						   memory_order_relaxed)))
		progress->claimed |= among;
	among |=
		~atomic_load_explicit(&progress->covered, memory_order_relaxed);
	if (unlikely(idle.has_given_way))
		among = SHFI_ANY_SOURCE;

	shfi_for_each_hot_channel_among(channel, &progress->endpoint.poll_set,
					among)
		found |= poll_channel(channel, cq);
	shfi_run_any_deferred(&progress->endpoint, false);
	return found;
}

static SHFI_SIDE_PATH void give_way(struct shfi_poll_set *set)
{
	bool peer_is_here = shfi_note_cpu(set, true), polls_slowly = false;
	uint64_t now = shfi_now();
	struct shfi_channel *channel;
	bool has_waited;

	if (idle.polls == POLLS_PER_CHECK)
		idle.since = now;
	idle.has_given_way = true;
	shfi_run_timers(set, now);
	shfi_for_each_hot_channel(channel, set)
		polls_slowly |= channel->polls_by_system_call;
	has_waited = now - idle.since >= YIELD_AFTER &&
		     (idle.polls >= YIELD_AFTER_POLLS || peer_is_here ||
		      polls_slowly);
	if (has_waited)
		idle.polls = 0;
	if (has_waited && ++idle.yields % YIELDS_PER_NUDGE == 0)
		shfi_for_each_hot_channel(channel, set)
			if (READ_ONCE(channel->ops)->nudge)
				READ_ONCE(channel->ops)->nudge(channel);
	if (has_waited || peer_is_here)
		sched_yield();
}

/*
 * Giving way lets a peer run, and so may work, which rings doorbells and sends packets. What was
 * seen before either is no longer the answer, so both call for another look.
 */
static SHFI_FLAT void look_again(struct shfi_progress *progress,
				 const struct shfi_completion_queue *cq,
				 bool has_worked)
{
	if (!has_worked)
		give_way(&progress->endpoint.poll_set);
	for (unsigned int looks = 0; looks < MOST_LOOKS; looks++) {
		unsigned int found = look(progress, cq);

		if (found || has_worked)
			idle = (struct idle_run){};
		if (shfi_cq_count(cq) || !(found & AWAITS_ACKS))
			return;
	}
}

void shfi_progress_poll(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq)
{
	bool has_worked = look(progress, cq);

	if (!shfi_cq_count(cq) &&
	    (has_worked || !(++idle.polls % POLLS_PER_CHECK)))
		look_again(progress, cq, has_worked);
}

void shfi_progress_took(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq)
{
	struct shfi_channel *channel;

	idle = (struct idle_run){};
	shfi_for_each_hot_channel_among(channel, &progress->endpoint.poll_set,
					cq->sources)
		shfi_channel_await_acks_sent(channel);
}
