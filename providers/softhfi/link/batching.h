/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A reader that keeps up with a stream looks at each line just as the writer wants
 * it, and both wait. So it lets a batch gather, and fetches that at once. Even a
 * look at the batch's last entry holds the writer up, if it comes too early, so the
 * reader learns how long to stay away. READ_ONCE() gives hints outside the lock.
 */
#ifndef SHFI_LINK_BATCHING_H
#define SHFI_LINK_BATCHING_H

#include "../shm/ring.h"
#include <common/clock.h>

#define SHFI_BATCH 16

/* After so many short entries one way, a batch is worth waiting so long for. */
#define SHFI_STREAM_LENGTH 32
#define SHFI_STREAM_BYTES (SHFI_BATCH * 4096)
#define SHFI_BATCH_TIME 2000U

/* These are enough to pay for the barrier that ends a settled stream. */
#define SHFI_BATCHES_TO_SETTLE 1024

struct shfi_batching {
	uint64_t since; /* the end of the last batch; zero outside a stream */
	uint32_t absence; /* from then until the first look */
	uint16_t unanswered; /* entries since our own last request */
	uint16_t batches; /* since the doorbell was last asked for */
	bool settled;
	bool looked_early;
};

static inline bool shfi_batch_is_there(struct shfi_ring *inbox, uint32_t first)
{
	struct shfi_entry_control control;

	return shfi_ring_peek(inbox, first + SHFI_BATCH - 1, &control);
}

/* For a poller, in a stream. */
static inline bool shfi_batching_is_due(struct shfi_batching *batching,
					struct shfi_ring *inbox, uint32_t first)
{
	uint32_t absence = READ_ONCE(batching->absence);
	uint64_t waited;

	if (!absence && shfi_batch_is_there(inbox, first))
		return true;
	waited = shfi_now() - READ_ONCE(batching->since);
	if (waited < absence)
		return false;
	if (waited >= SHFI_BATCH_TIME || shfi_batch_is_there(inbox, first))
		return true;
	WRITE_ONCE(batching->looked_early, true);
	return false;
}

static inline void shfi_batching_stop(struct shfi_batching *batching)
{
	batching->unanswered = 0;
	WRITE_ONCE(batching->since, 0);
}

/* Before a slice is received, in a stream. */
static inline void shfi_batching_begin(struct shfi_batching *batching,
				       struct shfi_ring *inbox, uint32_t first)
{
	uint32_t absence = batching->absence;

	if (!shfi_batch_is_there(inbox, first)) {
		shfi_batching_stop(batching);
		return;
	}
	for (int i = 0; i < SHFI_BATCH - 1; i++)
		__builtin_prefetch(shfi_ring_entry(inbox, first + i));
	if (!batching->settled &&
	    ++batching->batches % SHFI_BATCHES_TO_SETTLE == 0)
		batching->settled = shfi_ring_settle(inbox);
	if (READ_ONCE(batching->looked_early))
		absence = MIN(absence + SHFI_BATCH_TIME / 16,
			      SHFI_BATCH_TIME / 2);
	else
		absence -= MIN(absence, SHFI_BATCH_TIME / 128);
	WRITE_ONCE(batching->absence, absence);
	WRITE_ONCE(batching->looked_early, false);
}

/* After any slice. */
static inline void shfi_batching_end(struct shfi_batching *batching,
				     uint32_t packets, uint32_t bytes)
{
	batching->unanswered =
		MIN(batching->unanswered + packets, SHFI_STREAM_LENGTH);
	if (likely(batching->unanswered < SHFI_STREAM_LENGTH))
		return;
	if (bytes > SHFI_STREAM_BYTES)
		shfi_batching_stop(batching);
	else
		WRITE_ONCE(batching->since, shfi_now());
}

#endif
