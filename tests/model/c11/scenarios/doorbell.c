// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* No wake-up is lost: of the progress thread, or of a waiter. */
#include "../model.h"
#include "providers/softhfi/shm/ring.h"

static struct shfi_ring inbox, outbox;
static uint32_t asked;
static bool has_seen;

static void set_up(void)
{
	inbox.entries[0].control = 0;
	outbox.credit = 0;
	inbox.watching = SHFI_ALL_NEWS;
}

static void send_entry(void)
{
	shfi_entry_publish(&inbox.entries[0], 0, (struct shfi_entry_control){});
	asked = shfi_ring_claim_doorbell(&inbox, SHFI_NEWS_FOR_POLLERS);
}

static void send_credit(void)
{
	shfi_ring_return_credit(&outbox, (struct shfi_credit){ .consumed = 1 });
	asked = shfi_ring_claim_doorbell(&inbox, SHFI_NEWS_FOR_POLLERS);
}

static bool has_news(void)
{
	return shfi_ring_peek(&inbox, 0, &(uint64_t){ 0 }) ||
	       shfi_ring_credit(&outbox).consumed;
}

static void arm(void)
{
	shfi_ring_ask_for_doorbell(&inbox, SHFI_ALL_NEWS);
	has_seen = has_news();
}

static void judge_thread(void)
{
	model_assert(has_seen || asked != SHFI_ALL_NEWS);
}

SCENARIO(doorbell_entry, set_up, { send_entry, arm }, judge_thread,
	 .broken = {
		 { "shfi_ring_claim_doorbell", FENCE, memory_order_acq_rel },
		 { "shfi_ring_ask_for_doorbell", FENCE,
		   memory_order_acq_rel } });

SCENARIO(doorbell_credit, set_up, { send_credit, arm }, judge_thread,
	 .broken = {
		 { "shfi_ring_claim_doorbell", FENCE, memory_order_acq_rel },
		 { "shfi_ring_ask_for_doorbell", FENCE,
		   memory_order_acq_rel } });

static void wait_on_futex(void)
{
	shfi_ring_add_waiter(&inbox);
	has_seen = has_news();
	/* The kernel's test. If that lets the waiter sleep, the writer's call is yet to come. */
	if (has_seen || shfi_hint(&inbox.watching) == SHFI_HAS_WAITER)
		return;
	shfi_ring_remove_waiter(&inbox);
	has_seen = has_news();
	model_assert(has_seen);
}

static void judge_waiter(void)
{
	model_assert(has_seen || (asked == SHFI_HAS_WAITER &&
				  inbox.watching != SHFI_HAS_WAITER));
}

SCENARIO(doorbell_waiter, set_up, { send_entry, wait_on_futex }, judge_waiter,
	 .broken = {
		 { "shfi_ring_claim_doorbell", FENCE, memory_order_acq_rel },
		 { "shfi_ring_add_waiter", FENCE, memory_order_acq_rel },
		 { "shfi_ring_remove_waiter", COMPARE_EXCHANGE } });
