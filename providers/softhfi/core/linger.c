// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A one-sided request gives the application no reason to poll, so the progress thread serves it.
 * While they keep coming, the thread lingers: it polls, as an application would, and does not sleep.
 */
#include "progress.h"

/* It begins at the second request within this time. */
#define KEEP_COMING (20 * SHFI_MS)
/* Longer than any work takes, and shorter than a time slice. */
#define OFF_CORE (500 * SHFI_US)
#define SUCCESSES_PER_CLOCK 8

/* Returns the channels that it has changed, @among those. */
static uint64_t set_passive(struct shfi_poll_set *set, uint64_t among,
			    bool passive)
{
	struct shfi_channel *channel;
	uint64_t changed = 0;

	shfi_for_each_hot_channel_among(channel, set, among) {
		if (!READ_ONCE(channel->ops)->set_passive ||
		    READ_ONCE(channel->passive) == passive)
			continue;
		shfi_lock(&channel->lock);
		if (channel->open)
			channel->ops->set_passive(channel, passive);
		shfi_unlock(&channel->lock);
		changed |= shfi_channel_bit(channel->index);
	}
	return changed;
}

static void stop(struct shfi_progress *progress, uint64_t lost, uint64_t now)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct shfi_linger *linger = &progress->linger;

	WRITE_ONCE(set->lingers, false);
	set_passive(set, linger->channels, true);
	shfi_lose_patience(&linger->patience, lost, now);
	linger->channels = 0;
}

bool shfi_begin_to_linger(struct shfi_progress *progress, uint64_t served,
			  uint64_t now)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct shfi_linger *linger = &progress->linger;
	bool is_wanted = served && now - linger->served_at < KEEP_COMING &&
			 now >= linger->patience.paused_until;

	if (served)
		linger->served_at = shfi_now();
	if (!set->lingers && !is_wanted)
		return false;
	/* A peer on this core could send nothing while we poll. */
	if (shfi_note_cpu(set, false)) {
		if (set->lingers)
			stop(progress, SHFI_PATIENCE, now);
		return false;
	}
	WRITE_ONCE(set->lingers, true);
	linger->channels |= served | set_passive(set, SHFI_ANY_SOURCE, false);
	return true;
}

/* Looks for about as long as it is worth reading the clock. Returns how often it served a request. */
static unsigned int look(struct shfi_progress *progress)
{
	struct shfi_channel *channel;
	unsigned int successes = 0;

	for (int looks = 0;
	     looks < SHFI_LOOKS_PER_CLOCK && successes < SUCCESSES_PER_CLOCK;
	     looks++) {
		uint64_t served = 0;

		shfi_for_each_hot_channel(channel, &progress->endpoint.poll_set)
			shfi_work_on(channel, true, &served);
		progress->linger.channels |= served;
		successes += !!served;
	}
	return successes;
}

SHFI_FLAT void shfi_linger(struct shfi_progress *progress)
{
	struct shfi_linger *linger = &progress->linger;
	uint64_t now = linger->served_at, end = shfi_now() + SHFI_PATIENCE;

	/* The thread then sees to its timers and descriptors, and comes back. */
	while (now < end && progress->endpoint.poll_set.lingers) {
		unsigned int successes = look(progress);

		now = shfi_now();
		linger->patience.successes += successes;
		if (now - linger->served_at >= OFF_CORE) {
			/* If the core went to a poller, requests need not wake us at all. */
			if (progress->polls)
				linger->channels = 0;
			stop(progress, now - linger->served_at, now);
		} else if (successes) {
			linger->served_at = now;
		} else if (now - linger->served_at >= SHFI_PATIENCE) {
			stop(progress, SHFI_PATIENCE, now);
		}
	}
}
