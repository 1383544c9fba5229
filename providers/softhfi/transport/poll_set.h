/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What needs attention in an endpoint: its hot channels, its next timer, and its file
 * descriptors. Channels report here. Polling threads and the progress thread act on it.
 */
#ifndef SHFI_TRANSPORT_POLL_SET_H
#define SHFI_TRANSPORT_POLL_SET_H

#include <common/clock.h>
#include <rdma/softhfi-abi.h>

#include "../util/lock.h"

struct shfi_channel;

/* The progress thread calls @handle when a descriptor is readable. */
struct shfi_fd_handler {
	void (*handle)(struct shfi_fd_handler *handler);
};

struct shfi_poll_set {
	_Atomic uint64_t deadline; /* no timer ends before this */
	atomic_bool asleep; /* the progress thread has no tick to come */
	bool is_crowded; /* a hint: a peer was on the core of the last thread to wait */
	bool lingers; /* a hint: the progress thread is polling */
	int epoll_fd, wake_fd, tick_fd;

	/* Channels are only ever added, and stay valid for as long as the endpoint. */
	atomic_uint count;
	/* A bit for each channel that is polled. The others wake the progress thread instead. */
	_Atomic uint64_t hot[howmany(SHFI_OWN_LANES, 64)];
	struct shfi_channel *channels[SHFI_OWN_LANES];
};

static inline unsigned int shfi_channel_count(struct shfi_poll_set *set)
{
	/* Acquire: pairs with shfi_channel_init(), for @channels. */
	return atomic_load_explicit(&set->count, memory_order_acquire);
}

/* A set of channels is one word, so beyond 64 channels some share a bit. */
static inline uint64_t shfi_channel_bit(unsigned int index)
{
	return 1ULL << index % 64;
}

#define shfi_for_each_channel(channel, set)                                  \
	for (unsigned int index_ = 0; index_ < shfi_channel_count(set) &&    \
				      ((channel) = (set)->channels[index_]); \
	     index_++)

/* Acquire: pairs with shfi_channel_set_heat(), for a channel that is new to us. */
#define shfi_for_each_hot_channel_among(channel, set, among)                   \
	for (size_t base_ = 0;                                                 \
	     !base_ || unlikely(base_ < shfi_channel_count(set)); base_ += 64) \
		for (uint64_t bits_ =                                          \
			     atomic_load_explicit(&(set)->hot[base_ / 64],     \
						  memory_order_acquire) &      \
			     (among);                                          \
		     bits_ &&                                                  \
		     ((channel) =                                              \
			      (set)->channels[base_ + __builtin_ctzll(bits_)], \
		     true);                                                    \
		     bits_ &= bits_ - 1)

#define shfi_for_each_hot_channel(channel, set) \
	shfi_for_each_hot_channel_among(channel, set, UINT64_MAX)

/* poll_set.c. Returns zero or a positive errno. */
int shfi_poll_set_add_fd(struct shfi_poll_set *set, int fd,
			 struct shfi_fd_handler *handler);
/* Whether a descriptor that has been added wakes the progress thread. */
void shfi_poll_set_listen(struct shfi_poll_set *set, int fd,
			  struct shfi_fd_handler *handler, bool listens);
/* Closing @fd would not be enough, as the back end and forked children share its socket. */
void shfi_poll_set_remove_fd(struct shfi_poll_set *set, int fd);
void shfi_wake_thread(struct shfi_poll_set *set);

/* Makes sure that some thread runs the timers no later than @deadline. */
static inline void shfi_poll_set_schedule(struct shfi_poll_set *set,
					  uint64_t deadline)
{
	uint64_t earliest = atomic_load(&set->deadline);

	/*
	 * Sequentially consistent: we store the deadline and load @asleep, and the progress
	 * thread's sleep_time() does the reverse.
	 */
	while (deadline < earliest) {
		if (atomic_compare_exchange_weak(&set->deadline, &earliest,
						 deadline)) {
			if (atomic_load(&set->asleep))
				shfi_wake_thread(set);
			return;
		}
	}
}

#endif
