/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The congestion window: how much may be on its way to one process, for all QPs together. It is
 * counted in what packets take of a socket's buffer. It grows by a packet in each round trip,
 * and halves on a loss or a congestion notification.
 */
#ifndef SHFI_TRANSPORT_CONGESTION_H
#define SHFI_TRANSPORT_CONGESTION_H

#include <common/clock.h>
#include <common/compiler.h>

#include "../util/list.h"

/* Four packets of the largest MTU, and 1 MiB of them. */
#define SHFI_LEAST_WINDOW (36U << 10)
#define SHFI_MOST_WINDOW (2176U << 10)
/* What a socket holds on any Linux. */
#define SHFI_FIRST_WINDOW (208U << 10)

/* The signs of one congestion keep coming for at least this long. */
#define SHFI_CUT_INTERVAL (100 * SHFI_US)
/* For this long after a notification, packets that get no ACK are held to a window a period. */
#define SHFI_PACING_TIME (50 * SHFI_MS)
#define SHFI_PACING_PERIOD SHFI_MS

/* Several channels may send to one process, and then share the buffer of its socket. */
struct shfi_peer_buffer {
	uint32_t limit;
	atomic_uint in_flight;
	atomic_uint senders; /* the channels that have something in flight */
};

/* The state of one channel towards one process. The channel's lock guards it. */
struct shfi_congestion {
	struct shfi_peer_buffer *buffer;
	uint32_t window, in_flight;
	uint32_t period_left;
	uint64_t period_end, paced_until;
	uint64_t cut_at; /* zero until the first cut, while the window doubles */
	uint64_t round_trip;
	TAILQ_HEAD(, shfi_flow) waiting; /* for room in the window */
};

/* The kernel rounds a packet's buffer up to a power of two, and adds its own. */
static inline uint32_t shfi_packet_cost(unsigned int mtu_shift)
{
	return (2U << mtu_shift) + 320;
}

/* On zeroed memory. The peer's socket is taken to be as large as ours, @socket_size. */
static inline void shfi_congestion_init(struct shfi_congestion *congestion,
					struct shfi_peer_buffer *buffer,
					uint32_t socket_size)
{
	/* Linux frees what has been read in steps of a quarter. */
	buffer->limit = MIN(MAX(socket_size / 4 * 3, SHFI_LEAST_WINDOW),
			    SHFI_MOST_WINDOW);
	congestion->buffer = buffer;
	congestion->window = MIN(buffer->limit, SHFI_FIRST_WINDOW);
	TAILQ_INIT(&congestion->waiting);
}

static inline uint32_t
shfi_congestion_room(const struct shfi_congestion *congestion)
{
	struct shfi_peer_buffer *buffer = congestion->buffer;
	uint32_t own = congestion->in_flight, total = buffer->in_flight;
	uint32_t senders = buffer->senders + !own;
	uint32_t share = MIN(congestion->window, buffer->limit / senders);

	return MIN(share - MIN(own, share),
		   buffer->limit - MIN(total, buffer->limit));
}

/* Replaces one flow's part of what is in flight. */
static inline void shfi_congestion_charge(struct shfi_congestion *congestion,
					  uint32_t before, uint32_t after)
{
	bool was_sending = congestion->in_flight;

	if (before == after)
		return;
	congestion->in_flight += after - before;
	congestion->buffer->in_flight += after - before;
	congestion->buffer->senders += !!congestion->in_flight - was_sending;
}

static inline void shfi_congestion_grow(struct shfi_congestion *congestion,
					uint64_t packets, uint32_t cost)
{
	uint64_t more = packets * cost;

	if (congestion->cut_at)
		more = howmany(more * cost, congestion->window);
	congestion->window =
		MIN(congestion->window + more, congestion->buffer->limit);
}

/* Halves the window. Returns false if that has just been done for the same congestion. */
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

/* Whether a packet that no ACK will answer may leave now. If so, it is charged for. */
static inline bool shfi_congestion_pace(struct shfi_congestion *congestion,
					uint32_t cost)
{
	uint64_t now;

	if (likely(!congestion->paced_until))
		return true;
	now = shfi_now();
	if (now >= congestion->paced_until)
		congestion->paced_until = 0;
	if (now >= congestion->period_end) {
		shfi_congestion_grow(congestion, congestion->window / cost,
				     cost);
		congestion->period_end = now + SHFI_PACING_PERIOD;
		congestion->period_left = congestion->window;
	}
	if (congestion->period_left < cost)
		return false;
	congestion->period_left -= cost;
	return true;
}

#endif
