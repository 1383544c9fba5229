/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What needs looking after in an endpoint: hot lanes, errands and the next timer.
 * Lanes report here, and pollers and the progress thread act on it.
 */
#ifndef SHFI_TRANSPORT_POLL_SET_H
#define SHFI_TRANSPORT_POLL_SET_H

#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "../util/list.h"
#include "../util/lock.h"
#include <common/clock.h>

/* A carrier with no traffic for this long is no longer polled. */
#define SHFI_COOLING_TIME (50 * SHFI_MS)

struct shfi_lane;

/* A QP's place among those with an errand to run. */
struct shfi_errand {
	TAILQ_ENTRY(shfi_errand) entry;
	bool listed;
};

struct shfi_poll_set {
	_Atomic uint64_t deadline; /* no timer ends before this */
	atomic_bool asleep; /* the thread will not wake in time by itself */
	int wake_fd;
	/* Carriers whose holder has made completions, and has yet to send their ACKs. */
	atomic_uint owing_carriers;

	struct shfi_lock errands_lock; /* inside every other */
	unsigned int errand_count;
	TAILQ_HEAD(, shfi_errand) errands;
	/* Lanes are only ever added, and stay valid as long as the endpoint. */
	atomic_uint lane_count;
	/* A bit for each lane that is polled. Any other rings its doorbell. */
	_Atomic uint64_t hot[SHFI_MAX_LANES / 64];
	struct shfi_lane *lanes[SHFI_MAX_LANES];
};

static inline unsigned int shfi_watch_lane_count(struct shfi_poll_set *watch)
{
	/* Acquire: pairs with shfi_watch_add(), for @lanes. */
	return atomic_load_explicit(&watch->lane_count, memory_order_acquire);
}

/* Lanes are added in the order of their indices, by one thread at a time. */
static inline void shfi_watch_add(struct shfi_poll_set *watch,
				  unsigned int index, struct shfi_lane *lane)
{
	watch->lanes[index] = lane;
	/* Release: pairs with shfi_watch_lane_count(). */
	atomic_store_explicit(&watch->lane_count, index + 1,
			      memory_order_release);
}

/* Within its word. Sets of lanes are such words too, so some lanes share a bit. */
static inline uint64_t shfi_watch_bit(unsigned int index)
{
	return 1ULL << index % 64;
}

static inline void shfi_watch_set_hot(struct shfi_poll_set *watch,
				      unsigned int index, bool hot)
{
	/* Release: shfi_watch_next_hot() sees a lane that is ready for use. */
	if (hot)
		atomic_fetch_or_explicit(&watch->hot[index / 64],
					 shfi_watch_bit(index),
					 memory_order_release);
	else
		atomic_fetch_and_explicit(&watch->hot[index / 64],
					  ~shfi_watch_bit(index),
					  memory_order_release);
}

/* The first hot lane @among a set from *@index on, or NULL. Moves *@index past it. */
static inline struct shfi_lane *shfi_watch_next_hot(struct shfi_poll_set *watch,
						    uint64_t among,
						    unsigned int *index)
{
	unsigned int count = shfi_watch_lane_count(watch);

	for (; *index < count; *index = (*index | 63) + 1) {
		/* Acquire: pairs with shfi_watch_set_hot(). */
		uint64_t bits = (atomic_load_explicit(&watch->hot[*index / 64],
						      memory_order_acquire) &
				 among) >>
				*index % 64;

		if (bits) {
			*index += __builtin_ctzll(bits);
			return watch->lanes[(*index)++];
		}
	}
	return NULL;
}

#define shfi_for_each_hot_lane_among(lane, watch, among) \
	for (unsigned int index_ = 0;                    \
	     ((lane) = shfi_watch_next_hot(watch, among, &index_));)
#define shfi_for_each_hot_lane(lane, watch) \
	shfi_for_each_hot_lane_among(lane, watch, UINT64_MAX)

/* The caller sees to it that somebody comes to run it. */
static inline void shfi_watch_add_errand(struct shfi_poll_set *watch,
					 struct shfi_errand *errand)
{
	shfi_lock(&watch->errands_lock);
	if (!errand->listed) {
		TAILQ_INSERT_TAIL(&watch->errands, errand, entry);
		WRITE_ONCE(watch->errand_count, watch->errand_count + 1);
	}
	errand->listed = true;
	shfi_unlock(&watch->errands_lock);
}

/* Takes @errand off the list if it is there; or, given NULL, the oldest. */
static inline struct shfi_errand *
shfi_watch_take_errand(struct shfi_poll_set *watch, struct shfi_errand *errand)
{
	shfi_lock(&watch->errands_lock);
	errand = errand ?: TAILQ_FIRST(&watch->errands);
	if (errand && errand->listed) {
		TAILQ_REMOVE(&watch->errands, errand, entry);
		WRITE_ONCE(watch->errand_count, watch->errand_count - 1);
		errand->listed = false;
	}
	shfi_unlock(&watch->errands_lock);
	return errand;
}

/*
 * The application may end its process as soon as it has a receive's completion, and the
 * sender must have been told by then. ACKs leave once for each batch of packets, so a
 * poller that has taken completions from another thread's batch waits for its end.
 */
static inline void shfi_watch_await_acks(struct shfi_poll_set *watch)
{
	/* Acquire: pairs with shfi_carrier_acks_sent(). */
	for (unsigned int attempt = 0; unlikely(atomic_load_explicit(
		     &watch->owing_carriers, memory_order_acquire));
	     attempt++)
		shfi_back_off(attempt);
}

static inline void shfi_watch_wake(struct shfi_poll_set *watch)
{
	SHFI_UNCANCELLED(eventfd_write(watch->wake_fd, 1));
}

static inline void shfi_watch_schedule(struct shfi_poll_set *watch,
				       uint64_t deadline)
{
	uint64_t current = atomic_load(&watch->deadline);

	/*
	 * Sequentially consistent: we store the deadline and load @asleep, and
	 * the thread's sleep_time() does the reverse.
	 */
	while (deadline < current) {
		if (atomic_compare_exchange_weak(&watch->deadline, &current,
						 deadline)) {
			if (atomic_load(&watch->asleep))
				shfi_watch_wake(watch);
			return;
		}
	}
}

#endif
