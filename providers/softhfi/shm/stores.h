/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Chooses plain or streaming (non-temporal) stores to fill the eager buffers. Plain stores are
 * faster between cores that share a cache, and far slower between others. Virtual cores move from
 * one case to the other within seconds, so a copy of each kind is timed now and then.
 */
#ifndef SHFI_SHM_STORES_H
#define SHFI_SHM_STORES_H

#include "../transport/qp.h"

/* Below this, the fence after streaming stores costs more than they can save. */
#define SHFI_STREAMING_SIZE 2048

#define SHFI_COPIES_PER_TRIAL 128

struct shfi_stores {
	uint32_t copies;
	uint32_t cost[2]; /* in nanoseconds for 64 KiB: plain, and streaming */
};

/* Copies out the payload of a message, as shfi_message_gather() does. */
static inline bool shfi_stores_gather(struct shfi_stores *stores,
				      const struct shfi_message *message,
				      const struct shfi_qp *qp, void *to)
{
	bool is_long = message->header.length >= SHFI_STREAMING_SIZE;
	uint32_t turn = is_long ? ++stores->copies % SHFI_COPIES_PER_TRIAL : 0;
	bool is_timed = turn == SHFI_COPIES_PER_TRIAL / 4 ||
			turn == SHFI_COPIES_PER_TRIAL / 2;
	bool streams = is_timed ?
			       turn == SHFI_COPIES_PER_TRIAL / 2 :
			       is_long && stores->cost[true] &&
				       stores->cost[true] < stores->cost[false];
	uint64_t began = is_timed ? shfi_now() : 0, cost, before;
	bool done = shfi_message_gather(
		message, qp, to, streams ? SHFI_COPY_STREAM : SHFI_COPY_PLAIN);

	if (likely(!is_timed))
		return done;
	/* Orders nothing: drains the store buffer, so that plain stores are timed in full. */
	atomic_thread_fence(memory_order_seq_cst);
	cost = MIN(shfi_now() - began, SHFI_MS / 16) * 65536 /
	       message->header.length;
	before = stores->cost[streams] ?: cost;
	/* Cap the sample, so that an interrupt or a page fault cannot skew the average for long. */
	stores->cost[streams] = (before + MIN(cost, 2 * before)) / 2;
	return done;
}

#endif
