// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the threads of one process do with no common lock: keys, timers, and looks at a channel. */
#include <string.h>

#include "../model.h"
#include "providers/softhfi/core/progress.h"
#include "providers/softhfi/shm/lane.h"

/* That of the second entry. */
#define KEY (SHFI_KEY_SCRAMBLER << SHFI_KEY_TAG_BITS)
#define NOW 100

static struct shfi_endpoint_memory memory;
static struct shfi_subnet subnet = { .port_count = 1 };
static struct shfi_link_memory link_memory;
static struct shfi_endpoint endpoint;
static struct shfi_poll_set *const set = &endpoint.poll_set;
static struct shfi_link own_link;
static struct shfi_lane *const lane = &own_link.lanes[0];
static struct shfi_channel *const channel = &own_link.lanes[0].channel;
static struct shfi_key_entry keys[2];
static uint32_t completions;
static int buffer;

/* In place of util/lock.c, whose waiters would spin with no word to the checker. */

void shfi_back_off(unsigned int attempt)
{
	model_yield();
}

bool shfi_lock_within(struct shfi_lock *lock, uint64_t timeout)
{
	while (!shfi_trylock(lock))
		model_yield();
	return true;
}

static void publish_key(void)
{
	shfi_key_prepare(keys, KEY,
			 &(struct shfi_region){ .length = sizeof(buffer),
						.address =
							(uintptr_t)&buffer });
	keys[1].handle = 1;
	shfi_key_publish(keys, KEY);
}

static void set_up_without_channel(void)
{
	memset(lane, 0, offsetof(struct shfi_lane, pio.sent));
	memset(keys, 0, sizeof(keys));
	own_link.memory = &link_memory;
	lane->link = &own_link;
	lane->inbox = &link_memory.rings[0][0];
	lane->tid.channel = channel;
	endpoint.memory = &memory;
	endpoint.subnet = &subnet;
	endpoint.sdma_rings = memory.sdma_rings;
	set->count = completions = 0;
	set->deadline = NOW;
	MUST_NOT_RACE(keys[1].region);
	MUST_NOT_RACE(keys[1].handle);
	MUST_NOT_RACE(buffer);
}

static void set_up(void)
{
	set_up_without_channel();
	shfi_channel_init(channel, &endpoint);
	channel->heat = SHFI_HOT;
}

/* No copy is under way once a key has been withdrawn and the channels have been passed through. */

static void copy_by_key(void)
{
	int *target;

	shfi_lock(&channel->lock);
	target = shfi_key_translate_quickly(&(struct shfi_domain){ keys, 0, 0 },
					    KEY, 0, sizeof(*target), 0);
	if (target)
		*target = (int)keys[1].handle;
	shfi_unlock(&channel->lock);
}

static void deregister(void)
{
	shfi_key_withdraw(keys, KEY);
	shfi_endpoint_revoke(&endpoint, 0, SHFI_NEVER);
	buffer = 0;
}

static void register_and_deregister(void)
{
	publish_key();
	deregister();
}

SCENARIO(key_withdrawal, set_up, { register_and_deregister, copy_by_key },
	 .broken = { { "shfi_key_publish", STORE },
		     { "shfi_key_translate_quickly", LOAD },
		     { "shfi_trylock", EXCHANGE },
		     { "shfi_unlock", STORE } });

/* The same for a channel that is being added. A change of pages cannot take the endpoint's mutex. */

static void set_up_with_key(void)
{
	set_up_without_channel();
	publish_key();
}

static void add_channel_and_copy(void)
{
	shfi_channel_init(channel, &endpoint);
	copy_by_key();
}

SCENARIO(key_and_new_channel, set_up_with_key,
	 { deregister, add_channel_and_copy },
	 .broken = { { "shfi_endpoint_revoke", FENCE, memory_order_acq_rel },
		     { "shfi_channel_init", FENCE, memory_order_acq_rel } });

/* A timer that is set while another thread runs the earlier ones is not lost. */

static void set_timer(void)
{
	shfi_channel_wake_at(channel, NOW + 1);
}

static void run_timers(void)
{
	shfi_run_timers(set, NOW);
}

static void judge_timer(void)
{
	model_assert(set->deadline <= NOW + 1);
}

SCENARIO(timer, set_up, { set_timer, run_timers }, judge_timer,
	 .broken = { { "shfi_channel_wake_at", FENCE, memory_order_acq_rel },
		     { "shfi_run_timers", FENCE, memory_order_acq_rel } });

/* A poller that finds no work and no holder also finds the completions of the work that is gone. */

static void receive(void)
{
	shfi_lock(&channel->lock);
	shfi_channel_begin_batch(channel);
	WRITE_ONCE(lane->pio.tail, 1);
	WRITE_ONCE(completions, 1);
	shfi_channel_release(channel);
}

static void poll_once(void)
{
	if (READ_ONCE(lane->pio.tail) && !shfi_is_locked(&channel->lock))
		model_assert(READ_ONCE(completions));
}

SCENARIO(poll_beside_holder, set_up, { receive, poll_once },
	 .broken = { { "shfi_channel_begin_batch", FENCE },
		     { "shfi_is_locked", FENCE },
		     { "shfi_is_locked", LOAD } });

/* A look at a lane that is being opened follows no pointer that is not there yet. */

static void open_and_send(void)
{
	shfi_lane_open(lane, &(struct shfi_accept_link_resp){ .peer_side = 1 });
	WRITE_ONCE(lane->pio.head, 1);
}

static void look(void)
{
	model_assert(!shfi_lane_poll(channel, false));
}

SCENARIO(lane_opening, set_up, { open_and_send, look },
	 .broken = { { "shfi_lane_open", STORE }, { "shfi_lane_poll", LOAD } });
