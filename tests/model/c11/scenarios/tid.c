// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* TID entries: their publication and revocation, and copy offers. */
#include <string.h>

#include "../model.h"
#include "providers/softhfi/tid/peer.h"

#define THREAD 100
#define GENERATION 1
#define OFFER SHFI_OFFER_STATES

static struct shfi_tid_entry entries[2];
static struct shfi_remote_copy record;
static struct shfi_copy_offer offer;
static struct shfi_peer peer;
static atomic_bool is_stopped;
/* What each entry covers. */
static int memory[2];

static void publish(unsigned int slot, uint32_t generation)
{
	shfi_tid_entry_publish(&entries[slot], generation,
			       &(struct shfi_tid_range){ .key = generation,
							 .address =
								 generation },
			       generation);
}

static void set_up(void)
{
	memset(&record, 0, sizeof(record));
	memset(&offer, 0, sizeof(offer));
	is_stopped = false;
	for (unsigned int slot = 0; slot < ARRAY_SIZE(entries); slot++) {
		publish(slot, GENERATION);
		memory[slot] = 0;
		MUST_NOT_RACE(memory[slot]);
	}
}

/* An entry is never taken for whole if it is torn. */

static void replace_entry(void)
{
	shfi_tid_entry_withdraw(&entries[0]);
	memory[0] = 1;
	publish(0, GENERATION + 2);
}

static void read_entry(void)
{
	uint32_t generation = shfi_tid_entry_generation(&entries[0]);
	struct shfi_tid_range range;
	uint64_t mapping;

	if (!generation ||
	    !shfi_tid_entry_read(&entries[0], generation, &range, &mapping))
		return;
	model_assert(range.key == generation && range.address == generation &&
		     mapping == generation);
	model_assert(generation == GENERATION || memory[0]);
}

SCENARIO(tid_entry, set_up, { replace_entry, read_entry }, .preemptions = 3,
	 .broken = { { "shfi_tid_entry_publish", STORE },
		     { "shfi_tid_entry_generation", LOAD },
		     { "shfi_tid_entry_withdraw", FENCE },
		     { "shfi_tid_entry_read", FENCE } });

/* No byte moves once the owner has finished revoking. */

static bool begin(uint32_t basis, _Atomic uint32_t *permission, uint32_t value)
{
	return shfi_remote_copy_begin(&record, THREAD, basis, NULL,
				      (struct iovec){ NULL, sizeof(int) },
				      permission, value);
}

/* The kernel's part. Returns whether the payload has moved. */
static bool call(int *target)
{
	if (!READ_ONCE(record.remote[1].iov_len))
		return false;
	++*target;
	return true;
}

static void copy_by_each_entry(void)
{
	for (unsigned int slot = 0; slot < ARRAY_SIZE(entries); slot++) {
		if (begin(slot, &entries[slot].generation, GENERATION))
			call(&memory[slot]);
		shfi_remote_copy_end(&record);
	}
}

static void revoke_and_reuse(void)
{
	shfi_tid_entry_withdraw(&entries[0]);
	shfi_peer_await_copy(&peer, &record, 0);
	memory[0] = 0;
}

SCENARIO(tid_revocation, set_up, { copy_by_each_entry, revoke_and_reuse },
	 .preemptions = 3,
	 .broken = { { "shfi_tid_entry_withdraw", FENCE, memory_order_acq_rel },
		     { "shfi_remote_copy_begin", FENCE, memory_order_acq_rel },
		     { "shfi_remote_copy_begin", STORE },
		     { "shfi_remote_copy_end", STORE },
		     { "shfi_remote_copy_thread", LOAD } });

/* The same for a peer that is stopped just before its call. The scheduler fences as it resumes. */

static void copy_after_stop(void)
{
	if (begin(0, &entries[0].generation, GENERATION)) {
		atomic_store_explicit(&is_stopped, true, memory_order_relaxed);
		atomic_store_explicit(&is_stopped, false, memory_order_relaxed);
		atomic_thread_fence(memory_order_seq_cst);
		call(&memory[0]);
	}
	shfi_remote_copy_end(&record);
}

/* shfi_peer_await_copy() would ask /proc. */
static void revoke_if_stopped(void)
{
	shfi_tid_entry_withdraw(&entries[0]);
	if (!shfi_remote_copy_thread(&record, 0))
		return;
	shfi_remote_copy_cut_short(&record);
	if (atomic_load_explicit(&is_stopped, memory_order_relaxed))
		memory[0] = 0;
}

SCENARIO(tid_stopped_peer, set_up, { copy_after_stop, revoke_if_stopped },
	 .broken = { { "shfi_remote_copy_cut_short", FENCE,
		       memory_order_acq_rel } });

/* The half that was offered is done, or never will be, once the offer is closed. */

static void make_offer(void)
{
	uint32_t state;

	memory[0] = 1;
	shfi_offer_open(&offer, OFFER,
			&(struct shfi_offered_copy){ .iova = 1 });
	state = shfi_offer_close(&offer, OFFER);
	if (state == OFFER + SHFI_OFFER_TAKEN)
		shfi_peer_await_copy(&peer, &record, SHFI_BY_OFFER);
	model_assert(state != OFFER + SHFI_OFFER_DONE || memory[0] == 2);
	memory[0] = 0;
}

static void help(void)
{
	uint32_t taken = OFFER + SHFI_OFFER_TAKEN;
	bool done;

	if (!shfi_offer_advance(&offer, OFFER + SHFI_OFFER_OPEN, taken))
		return;
	model_assert(READ_ONCE(offer.copy.iova) == 1);
	done = begin(SHFI_BY_OFFER, &offer.state, taken) && call(&memory[0]);
	shfi_remote_copy_end(&record);
	shfi_offer_advance(&offer, taken,
			   OFFER + (done ? SHFI_OFFER_DONE :
					   SHFI_OFFER_CLOSED));
}

SCENARIO(tid_offer, set_up, { make_offer, help }, .preemptions = 3,
	 .broken = {
		 { "shfi_offer_open", STORE },
		 { "shfi_offer_advance", COMPARE_EXCHANGE },
		 { "shfi_offer_close", FENCE, memory_order_acq_rel },
		 { "shfi_remote_copy_begin", FENCE, memory_order_acq_rel } });
