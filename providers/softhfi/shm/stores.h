/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Which stores fill the eager ring. Plain ones are the faster between cores that
 * share a cache, and by far the slower between others. Virtual cores change from
 * one to the other within seconds, so now and then a copy of each kind is timed.
 */
#ifndef SHFI_SHM_STORES_H
#define SHFI_SHM_STORES_H

#include <stdatomic.h>

#include "../memory/copy.h"
#include <common/clock.h>

/* Below this, the fence after streaming stores costs more than they can save. */
#define SHFI_STREAMING_SIZE 2048

#define SHFI_COPIES_PER_TRIAL 128

struct shfi_stores {
	uint32_t copies;
	uint32_t plain_cost, streaming_cost; /* nanoseconds for 64 KiB */
};

struct shfi_trial {
	enum shfi_copy_mode mode;
	uint32_t *cost; /* NULL for most copies, which are not timed */
	uint64_t began;
};

static inline struct shfi_trial shfi_stores_choose(struct shfi_stores *stores)
{
	switch (++stores->copies % SHFI_COPIES_PER_TRIAL) {
	case SHFI_COPIES_PER_TRIAL / 4:
		return (struct shfi_trial){ SHFI_COPY_PLAIN,
					    &stores->plain_cost, shfi_now() };
	case SHFI_COPIES_PER_TRIAL / 2:
		return (struct shfi_trial){ SHFI_COPY_STREAM,
					    &stores->streaming_cost,
					    shfi_now() };
	default:
		return (struct shfi_trial){
			.mode = stores->streaming_cost &&
						stores->streaming_cost <
							stores->plain_cost ?
					SHFI_COPY_STREAM :
					SHFI_COPY_PLAIN
		};
	}
}

static inline void shfi_stores_learn(const struct shfi_trial *trial,
				     uint32_t length)
{
	uint64_t cost, before;

	if (likely(!trial->cost))
		return;
	/* Orders nothing: plain stores have cost their time only once they are out. */
	atomic_thread_fence(memory_order_seq_cst);
	cost = MIN(shfi_now() - trial->began, SHFI_MS / 16) * 65536 / length;
	before = *trial->cost ?: cost;
	/* An interrupt or a first touch must not settle it for long. */
	*trial->cost = (before + MIN(cost, 2 * before)) / 2;
}

#endif
