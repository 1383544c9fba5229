// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * How an application's thread sleeps until an event. A waiter is one that does so in
 * ibv_get_cq_event(). Peers wake it directly, and it receives their packets itself. Any other
 * leaves that to the progress thread, which then wakes it.
 */
#include "../util/futex.h"
#include "deferred.h"
#include "progress.h"

static void set_has_waiter(struct shfi_progress *progress, bool has_waiter)
{
	/* Sequentially consistent, and before the channels are armed: pairs with renew_lease(). */
	if (progress->has_waiter != has_waiter)
		progress->has_waiter = has_waiter;
}

void shfi_progress_hand_over(struct shfi_progress *progress, uint64_t sources,
			     bool will_wait)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	uint64_t leased = 0;

	set_has_waiter(progress, will_wait);
	if (sources & ~progress->armed_lately)
		progress->armed_lately |= sources;
	/*
	 * A doorbell would only wake the progress thread for what the waiter is about to find.
	 * Sequentially consistent: pairs with renew_lease(), so if the caller does not come to wait
	 * after all, the channels are armed when the lease lapses.
	 */
	if (will_wait && atomic_load(&progress->ticks))
		leased = SHFI_ANY_SOURCE;
	if (shfi_arm_channels(set, SHFI_ANY_SOURCE, leased))
		shfi_wake_thread(set);
	shfi_run_any_deferred(&progress->endpoint, true);
}

bool shfi_progress_spin(struct shfi_progress *progress, uint64_t sources,
			const _Atomic uint32_t *events, uint32_t seen,
			uint64_t *served)
{
	static SHFI_THREAD_LOCAL struct shfi_patience patience;
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	uint64_t now = shfi_now(), end = now + SHFI_PATIENCE;
	struct shfi_channel *channel;
	bool has_worked = false;

	if (now < patience.paused_until || shfi_note_cpu(set, false))
		return false;
	shfi_note_poll(progress);
	for (unsigned int looks = 1; now < end; looks++) {
		shfi_for_each_hot_channel_among(channel, set, sources)
			has_worked |= shfi_work_on(channel, true, served);
		if (has_worked || *events != seen) {
			patience.successes++;
			return true;
		}
		if (!(looks % SHFI_LOOKS_PER_CLOCK))
			now = shfi_now();
	}
	shfi_lose_patience(&patience, SHFI_PATIENCE, now);
	return false;
}

int shfi_progress_begin_wait(struct shfi_progress *progress, uint64_t sources,
			     struct shfi_futex *futexes, int most)
{
	struct shfi_poll_set *set = &progress->endpoint.poll_set;
	struct shfi_channel *channel;
	uint64_t others = ~sources;
	bool has_work = false;
	int count = 0;

	set_has_waiter(progress, false);
	shfi_for_each_hot_channel_among(channel, set, sources) {
		if (!READ_ONCE(channel->ops)->add_waiter || count == most) {
			others |= shfi_channel_bit(channel->index);
			continue;
		}
		shfi_lock(&channel->lock);
		shfi_channel_keep_hot(channel);
		if (channel->open)
			channel->ops->add_waiter(channel, &futexes[count++]);
		shfi_unlock(&channel->lock);
		has_work |= shfi_channel_has_work(channel, false);
	}
	if (shfi_arm_channels(set, others, 0))
		shfi_wake_thread(set);
	shfi_note_cpu(set, false);
	shfi_run_any_deferred(&progress->endpoint, true);
	return has_work ? -1 : count;
}

void shfi_progress_end_wait(struct shfi_progress *progress, uint64_t sources,
			    bool is_alone, uint64_t *served)
{
	struct shfi_channel *channel;

	shfi_note_poll(progress);
	shfi_for_each_hot_channel_among(channel, &progress->endpoint.poll_set,
					sources) {
		if (!READ_ONCE(channel->ops)->remove_waiter)
			continue;
		if (is_alone)
			READ_ONCE(channel->ops)->remove_waiter(channel);
		shfi_work_on(channel, false, served);
	}
}
