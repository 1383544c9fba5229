// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A one-sided request gives the application no reason to poll, so the progress thread serves it.
 * While they keep coming, the thread lingers: it polls, as an application would, and does not sleep.
 */
#include "progress.h"

/* It begins at the second request within this time. */
#define KEEP_COMING (20 * SHFI_MS)

static void set_lingering(struct shfi_progress *progress, bool lingers)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct shfi_channel *channel;

	WRITE_ONCE(set->lingers, lingers);
	shfi_for_each_hot_channel_among(channel, set,
					progress->linger.channels) {
		if (!channel->ops->set_passive)
			continue;
		shfi_lock(&channel->lock);
		if (channel->open)
			channel->ops->set_passive(channel, !lingers);
		shfi_unlock(&channel->lock);
	}
}

static void stop(struct shfi_progress *progress, uint64_t now)
{
	struct shfi_linger *linger = &progress->linger;

	set_lingering(progress, false);
	shfi_lose_patience(&linger->patience, now);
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
	if (shfi_note_waiter(set, false)) {
		if (set->lingers)
			stop(progress, now);
		return false;
	}
	linger->channels |= served;
	if (!set->lingers)
		set_lingering(progress, true);
	return true;
}

SHFI_FLAT void shfi_linger(struct shfi_progress *progress)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct shfi_linger *linger = &progress->linger;
	uint64_t now = shfi_now(), end = now + SHFI_PATIENCE;
	struct shfi_channel *channel;

	/* The thread then sees to its timers and descriptors, and comes back. */
	while (now < end) {
		uint64_t before = linger->patience.successes;

		for (int looks = 0; looks < SHFI_LOOKS_PER_CLOCK; looks++) {
			uint64_t served = 0;

			shfi_for_each_hot_channel(channel, set)
				shfi_work_on(channel, true, &served);
			linger->channels |= served;
			linger->patience.successes += !!served;
		}
		now = shfi_now();
		if (linger->patience.successes != before) {
			linger->served_at = now;
		} else if (now - linger->served_at >= SHFI_PATIENCE) {
			stop(progress, now);
			return;
		}
	}
}
