/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * How much may be on its way to one process, for all QPs together.
 * It is counted in what packets take of a socket's buffer. It grows by a packet in
 * each round trip, and halves on a loss or a congestion notification.
 */
#ifndef SHFI_TRANSPORT_CONGESTION_H
#define SHFI_TRANSPORT_CONGESTION_H

#include <common/clock.h>
#include <common/compiler.h>

/* Four packets of the largest MTU, and 1 MiB of them. */
#define SHFI_LEAST_WINDOW (36U << 10)
#define SHFI_MOST_WINDOW (2176U << 10)
/* What a socket holds on any Linux. */
#define SHFI_FIRST_WINDOW (208U << 10)
/* Signs of one congestion come for at least this long. */
#define SHFI_CUT_INTERVAL (100 * SHFI_US)
/* After a notification, what nothing answers is held to one window in each beat. */
#define SHFI_PACING_TIME (50 * SHFI_MS)
#define SHFI_BEAT SHFI_MS
/* For what found no room, and that no event will bring back. */
#define SHFI_RETRY_INTERVAL (SHFI_BEAT / 8)
/* Less than this may be just the scheduler, at either end. */
#define SHFI_LEAST_PATIENCE (4 * SHFI_MS)

struct shfi_congestion {
	uint32_t window, limit;
	uint32_t in_flight;
	uint32_t beat_left;
	uint64_t beat_end, paced_until;
	uint64_t cut_at; /* zero until the first, while the window doubles */
	uint64_t round_trip;
};

/* The kernel rounds a packet's buffer up to a power of two, and adds its own. */
static inline uint32_t shfi_packet_cost(unsigned int mtu_shift)
{
	return (2U << mtu_shift) + 320;
}

/* The peer's socket is taken to be as large as ours, @buffer_size. */
static inline void shfi_congestion_init(struct shfi_congestion *congestion,
					uint32_t buffer_size)
{
	/* Linux frees what has been read in steps of a quarter. */
	uint32_t limit = MIN(MAX(buffer_size / 4 * 3, SHFI_LEAST_WINDOW),
			     SHFI_MOST_WINDOW);

	*congestion = (struct shfi_congestion){
		.window = MIN(limit, SHFI_FIRST_WINDOW), .limit = limit
	};
}

static inline uint32_t
shfi_congestion_room(const struct shfi_congestion *congestion)
{
	return congestion->window -
	       MIN(congestion->in_flight, congestion->window);
}

static inline void shfi_congestion_grow(struct shfi_congestion *congestion,
					uint64_t packets, uint32_t cost)
{
	uint64_t more = packets * cost;

	if (congestion->cut_at)
		more = howmany(more * cost, congestion->window);
	congestion->window = MIN(congestion->window + more, congestion->limit);
}

/* Returns false if it has just done so. */
static inline bool shfi_congestion_cut(struct shfi_congestion *congestion,
				       uint64_t now)
{
	if (now - congestion->cut_at <
	    MAX(congestion->round_trip, SHFI_CUT_INTERVAL))
		return false;
	congestion->cut_at = now;
	congestion->window = MAX(congestion->window / 2, SHFI_LEAST_WINDOW);
	return true;
}

static inline void shfi_congestion_time(struct shfi_congestion *congestion,
					uint64_t round_trip)
{
	congestion->round_trip = (7 * congestion->round_trip + round_trip) / 8;
}

/* How long to wait for an answer before asking whether something was lost. */
static inline uint64_t
shfi_congestion_patience(const struct shfi_congestion *congestion)
{
	return MAX(4 * congestion->round_trip, SHFI_LEAST_PATIENCE);
}

/* Takes leave for up to @wanted packets that nothing will answer. */
static inline uint32_t shfi_congestion_pace(struct shfi_congestion *congestion,
					    uint32_t wanted, uint32_t cost)
{
	uint64_t now;

	if (likely(!congestion->paced_until))
		return wanted;
	now = shfi_now();
	if (now >= congestion->paced_until)
		congestion->paced_until = 0;
	if (now >= congestion->beat_end) {
		shfi_congestion_grow(congestion, congestion->window / cost,
				     cost);
		congestion->beat_end = now + SHFI_BEAT;
		congestion->beat_left = congestion->window;
	}
	wanted = MIN(wanted, congestion->beat_left / cost);
	congestion->beat_left -= wanted * cost;
	return wanted;
}

#endif
