// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The progress thread of a kernel endpoint, which does all of the adapter's work. */
#include <linux/sched/stat.h>
#include <providers/softhfi/core/deferred.h>
#include <providers/softhfi/core/work.h>
#include <providers/softhfi/shm/links.h>

#include "qp.h"

/* A process's timers are no finer than a millisecond. */
#define TIMER_SLACK (250 * SHFI_US)
/* What KVM takes to be worth polling for before it halts a core. It is within the timers' slack. */
#define SHORT_WAIT (200 * SHFI_US)

void shfi_wake_thread(struct shfi_poll_set *set)
{
	struct shfi_kendpoint *kep =
		container_of(set, struct shfi_kendpoint, endpoint.poll_set);

	/*
	 * Release: pairs with shfi_kendpoint_run(), for the reason of the wake-up. The barrier in
	 * wake_up_process() then pairs with that in await_work().
	 */
	smp_store_release(&kep->is_woken, true);
	wake_up_process(kep->thread);
}

void shfi_kendpoint_notify(struct shfi_kendpoint *kep, struct list_head *entry,
			   struct list_head *list)
{
	unsigned long interrupts;
	bool is_new;

	spin_lock_irqsave(&kep->lock, interrupts);
	is_new = list_empty(entry);
	if (is_new)
		list_add_tail(entry, list);
	spin_unlock_irqrestore(&kep->lock, interrupts);
	if (is_new)
		shfi_wake_thread(&kep->endpoint.poll_set);
}

void shfi_kendpoint_cancel(struct shfi_kendpoint *kep, struct list_head *entry)
{
	spin_lock_irq(&kep->lock);
	list_del_init(entry);
	spin_unlock_irq(&kep->lock);
}

/* Only for those that are on @list now, so that a turn ends. A handler may cancel any of the others. */
static void handle_each(struct shfi_kendpoint *kep, struct list_head *list,
			void (*handle)(struct list_head *entry))
{
	struct list_head taken = LIST_HEAD_INIT(taken);

	if (list_empty(list))
		return;
	spin_lock_irq(&kep->lock);
	list_splice_init(list, &taken);
	while (!list_empty(&taken)) {
		struct list_head *entry = taken.next;

		list_del_init(entry);
		spin_unlock_irq(&kep->lock);
		handle(entry);
		spin_lock_irq(&kep->lock);
	}
	spin_unlock_irq(&kep->lock);
}

/* Returns true if work is left. */
static bool take_turn(struct shfi_kendpoint *kep)
{
	struct shfi_endpoint *endpoint = &kep->endpoint;
	struct shfi_poll_set *set = &endpoint->poll_set;
	struct shfi_channel *channel;
	uint64_t now = shfi_now();
	bool left = false;

	shfi_endpoint_follow_faults(endpoint);
	handle_each(kep, &kep->readable_files, shfi_file_handle);
	handle_each(kep, &kep->rung_qps, shfi_kqp_answer_doorbell);
	shfi_run_timers(set, now);
	if (now >= kep->next_cooling) {
		shfi_cool_idle_channels(set);
		kep->next_cooling = now + SHFI_COOLING_TIME;
	}
	shfi_for_each_hot_channel(channel, set)
		left |= shfi_leaves_work(channel, &(uint64_t){ 0 });
	left = left || shfi_arm_channels(set, SHFI_ANY_SOURCE, 0);
	/* Last, as any of the above may have brought the credit that a datagram needs. */
	shfi_run_any_deferred(endpoint, true);
	shfi_links_close_halted(endpoint);
	return left;
}

/* Polls until @end, and only while no other thread wants the core. Returns true if work has come. */
static bool linger(struct shfi_kendpoint *kep, uint64_t end)
{
	while (!READ_ONCE(kep->is_woken)) {
		if (!single_task_running() || shfi_now() >= end)
			return false;
		cpu_relax();
	}
	return true;
}

static void await_work(struct shfi_kendpoint *kep)
{
	struct shfi_poll_set *set = &kep->endpoint.poll_set;
	uint64_t deadline;

	/* Its barrier pairs with shfi_wake_thread(). */
	set_current_state(TASK_IDLE);
	/* Sequentially consistent: pairs with shfi_poll_set_schedule(). */
	atomic_store(&set->asleep, true);
	deadline = atomic_load(&set->deadline);
	if (!READ_ONCE(kep->is_woken) && !kthread_should_stop())
		schedule_hrtimeout_range(
			deadline == SHFI_NEVER ?
				NULL :
				&(ktime_t){ ns_to_ktime(deadline) },
			TIMER_SLACK, HRTIMER_MODE_ABS);
	__set_current_state(TASK_RUNNING);
	atomic_store(&set->asleep, false);
}

int shfi_kendpoint_run(void *argument)
{
	struct shfi_kendpoint *kep = argument;
	bool last_wait_was_short = false;

	while (!kthread_should_stop()) {
		uint64_t end;
		bool left;

		/* Pairs with shfi_wake_thread(): this turn sees all that an earlier wake-up was for. */
		xchg(&kep->is_woken, false);
		shfi_kendpoint_lock(kep);
		left = kep->is_open && take_turn(kep);
		shfi_kendpoint_unlock(kep);
		/* A consumer whose handler has queued work on this core may post before we would have slept. */
		cond_resched();
		if (left)
			continue;
		end = shfi_now() + SHORT_WAIT;
		if (last_wait_was_short && linger(kep, end))
			continue;
		await_work(kep);
		last_wait_was_short = shfi_now() < end;
	}
	return 0;
}
