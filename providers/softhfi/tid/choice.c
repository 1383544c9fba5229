// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Whether direct placement by system call is worth it. Through a TID mapping it always is. A call
 * copies once where the ring copies twice, but has to find each page, and the ring's two copies run
 * side by side. So the ring is the faster for short requests, and for long ones the answer depends
 * on the caches that the cores share, and on what the programs do with the bytes.
 */
#include "tid.h"

/*
 * A request in the ring may first have to wake the target's thread, which then lingers. So calls that
 * follow one another closely go on until they have cost as much as the waking would, and then the
 * ring has a trial. It is kept while many requests go by it for each that finds the target asleep.
 * Otherwise the next trial waits twice as long.
 */
#define SERIES_GAP (20 * SHFI_US)
#define WAKING_TIME (30 * SHFI_US)
#define MOST_DOUBLINGS 9
#define LONG_RUN 16

/*
 * Long messages are timed, in laps of so many bytes. Now and then the other route has a lap on trial,
 * and ever more rarely while it loses. The ring wins a tie. A lap that was mostly idle time says
 * nothing. Then the ring is taken unless cores are short, as it needs two at once to be the faster.
 */
#define LAP_SIZE (32ULL << 20)
#define MOST_LAPS_BETWEEN_TRIALS 64
#define IDLE_LAP_TIME (8 * SHFI_MS)
#define TIE_PERCENT 105

SHFI_SIDE_PATH bool shfi_tid_wakes_by_ring(struct shfi_tid *tid,
					   const struct shfi_qp *qp)
{
	/* An application that has polled the last completion was waiting for it. */
	bool is_stream = qp->sq.released != qp->sq.tail;
	bool has_paid = tid->channel->short_packets >= LONG_RUN;
	struct shfi_series *series = &tid->series;
	uint64_t now;

	tid->channel->short_packets = 0;
	if (has_paid)
		series->doublings = 0;
	series->is_stream &= has_paid;
	if (series->is_stream)
		return true;
	now = shfi_now();
	if (now - series->last_call > SERIES_GAP)
		series->began = now;
	if (now - series->began < WAKING_TIME << series->doublings)
		return false;
	series->began = now;
	series->doublings = MIN(series->doublings + 1, MOST_DOUBLINGS);
	/* A stream gains even if the thread does not linger. Other requests wait for no target that is stopped. */
	series->is_stream = is_stream;
	if (!is_stream)
		shfi_tid_rouse(tid);
	return is_stream;
}

static void end_lap(struct shfi_laps *laps, uint64_t time, bool is_crowded)
{
	uint64_t by_call = laps->by_ring ? laps->last_time : time;
	uint64_t by_ring = laps->by_ring ? time : laps->last_time;
	bool ring_wins = by_call * TIE_PERCENT >= by_ring * 100;

	if (MIN(time, laps->last_time ?: time) >= IDLE_LAP_TIME) {
		laps->by_ring = !is_crowded;
		laps->is_trial = false;
	} else if (laps->is_trial) {
		laps->between_trials = ring_wins == laps->by_ring ?
					       1 :
					       MIN(2 * laps->between_trials + 1,
						   MOST_LAPS_BETWEEN_TRIALS);
		laps->left = laps->between_trials;
		laps->by_ring = ring_wins;
		laps->is_trial = false;
	} else if (laps->left) {
		laps->left--;
	} else {
		laps->by_ring = !laps->by_ring;
		laps->is_trial = true;
	}
	laps->last_time = time;
}

SHFI_SIDE_PATH bool shfi_tid_ring_is_faster(struct shfi_tid *tid,
					    uint32_t length)
{
	struct shfi_laps *laps = &tid->laps;
	uint64_t moved = tid->channel->long_bytes - laps->bytes_before, now;

	if (length < SHFI_LONG_BY_CALL)
		return true;
	if (laps->began && moved < LAP_SIZE)
		return laps->by_ring;
	now = shfi_now();
	if (laps->began)
		end_lap(laps,
			MIN(now - laps->began, SHFI_SECOND) * LAP_SIZE / moved,
			READ_ONCE(tid->channel->endpoint->poll_set.is_crowded));
	laps->began = now;
	laps->bytes_before += moved;
	return laps->by_ring;
}
