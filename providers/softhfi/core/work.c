// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "work.h"

void shfi_run_timers(struct shfi_poll_set *set, uint64_t now)
{
	struct shfi_channel *channel;

	if (now < atomic_load(&set->deadline))
		return;
	/* An exchange, so as to see the deadlines of channels that scheduled theirs before it. */
	atomic_exchange(&set->deadline, SHFI_NEVER);
	/*
	 * Pairs with the fences in shfi_channel_wake_at() and shfi_qp_defer(). One that has found
	 * the old deadline to be early enough has scheduled nothing, so we must see its work.
	 */
	atomic_thread_fence(memory_order_seq_cst);
	shfi_for_each_channel(channel, set) {
		if (READ_ONCE(channel->deadline) <= now)
			shfi_channel_run_timers(channel, now);
		shfi_poll_set_schedule(set, READ_ONCE(channel->deadline));
	}
}

bool shfi_work_on(struct shfi_channel *channel, bool may_pause,
		  uint64_t *served)
{
	bool worked;

	if (!shfi_channel_has_work(channel, may_pause))
		return false;
	/* The other thread may well be a poller, which will see to the channel from now on. */
	if (shfi_yield_if_wanted(&channel->lock))
		return true;
	shfi_lock(&channel->lock);
	WRITE_ONCE(channel->has_served, false);
	worked = shfi_channel_service(channel, false);
	if (READ_ONCE(channel->has_served))
		*served |= shfi_channel_bit(channel->index);
	return worked;
}

bool shfi_leaves_work(struct shfi_channel *channel, uint64_t *served)
{
	return shfi_work_on(channel, false, served) &&
	       shfi_channel_has_work(channel, false);
}

/* With the channel locked. Returns true if it has work for which nothing will wake the thread. */
static bool arm(struct shfi_channel *channel, bool is_leased)
{
	return channel->open &&
	       ((channel->ops->arm && channel->ops->arm(channel, is_leased)) ||
		(channel->runnable && !is_leased));
}

bool shfi_arm_channels(struct shfi_poll_set *set, uint64_t among,
		       uint64_t leased)
{
	struct shfi_channel *channel;
	bool left = false;

	shfi_for_each_hot_channel_among(channel, set, among) {
		bool is_leased = leased & shfi_channel_bit(channel->index);
		bool has_work;

		/* Its lock may be held by a poller that we have just preempted. */
		if (is_leased && !READ_ONCE(channel->passive))
			continue;
		shfi_lock(&channel->lock);
		has_work = arm(channel, is_leased);
		shfi_unlock(&channel->lock);
		left |= has_work && shfi_leaves_work(channel, &(uint64_t){ 0 });
	}
	return left;
}

void shfi_cool_idle_channels(struct shfi_poll_set *set)
{
	struct shfi_channel *channel;

	shfi_for_each_hot_channel(channel, set) {
		if (channel->heat == SHFI_HOT) {
			shfi_channel_set_heat(channel, SHFI_COOLING);
			continue;
		}
		shfi_lock(&channel->lock);
		/* A waiter looks only at hot channels. */
		if (channel->ops->remove_waiter)
			channel->ops->remove_waiter(channel);
		if (!arm(channel, false) && !shfi_channel_awaits_acks(channel))
			shfi_channel_set_heat(channel, SHFI_COLD_CHANNEL);
		shfi_unlock(&channel->lock);
	}
}
