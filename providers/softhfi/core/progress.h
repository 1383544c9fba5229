/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Who drives an endpoint's channels. Threads that poll a CQ do, and while they keep polling they
 * hold a lease: peers need not wake us, and the progress thread only ticks. When the lease lapses,
 * or a CQ is armed, the progress thread takes over, unless a thread waits for that CQ's event in
 * ibv_get_cq_event(), and is woken in its place.
 */
#ifndef SHFI_CORE_PROGRESS_H
#define SHFI_CORE_PROGRESS_H

#include <semaphore.h>

#include "channels.h"
#include "patience.h"
#include "work.h"

/* So many polls in a tick are those of a thread that spins, and soon finds whatever comes. */
#define SHFI_SPINNING_POLLS 200

/* The progress thread's own, as is the next. */
struct shfi_lease {
	uint64_t end, tick_end;
	unsigned int polls; /* in this tick */
	uint64_t despite_arming; /* the channels that it covers even while a CQ is armed */
};

struct shfi_linger {
	uint64_t channels; /* those that will be passive again when it stops */
	uint64_t served_at;
	struct shfi_patience patience;
};

struct shfi_progress {
	/* Since the progress thread last looked, up to SHFI_SPINNING_POLLS. */
	atomic_uint polls;
	/* Sets of channels whose own CQs were polled: since then, and in the tick before. */
	_Atomic uint64_t claimed, covered;
	_Atomic uint64_t
		armed_lately; /* and those whose CQs were armed in this tick */
	const atomic_int *armed_cqs;
	/* The progress thread will take another turn within a tick, and arm the channels if need be. */
	atomic_bool ticks;
	/* The armed CQs are those of a waiter that is awake, and that arms the channels before it sleeps. */
	atomic_bool has_waiter;

	/* What the progress thread is asked to do when it is next woken. */
	atomic_bool stopping;
	atomic_bool fails_every_qp; /* for a fault that the user asked for */
	/* That could not be finished where it was begun. */
	atomic_bool owes_quiesce;

	struct shfi_fd_handler notice_handler, wake_handler, tick_handler;
	struct shfi_lease lease;
	struct shfi_linger linger;
	uint64_t next_cooling, timer_set_at;
	pthread_t thread;
	sem_t started;
	/* Held by the progress thread whenever it is awake, except while it lingers. */
	pthread_mutex_t busy;
	struct shfi_endpoint endpoint;
};

/* poller.c: for the application's threads */

/*
 * For poll_cq. If this leaves @cq empty, then no ACK for the CQ's QPs had arrived when it last
 * looked. It gives way to other threads after many calls that have found nothing.
 */
void shfi_progress_poll(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq);
/* For poll_cq, before it returns any entry of @cq. */
void shfi_progress_took(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq);

/* waiter.c: for the application's threads that sleep until an event. Each names the @sources of its CQs. */

/* A CQ has been armed. If the caller @will_wait by the functions below, those arm the channels instead. */
void shfi_progress_hand_over(struct shfi_progress *progress, uint64_t sources,
			     bool will_wait);
/* Polls for a short time, if that has been paying. Returns true once there was work, or *@events is not @seen. */
bool shfi_progress_spin(struct shfi_progress *progress, uint64_t sources,
			const _Atomic uint32_t *events, uint32_t seen,
			uint64_t *served);
/*
 * Has the next packet wake one of @futexes, of which it fills in up to @most, and returns how many.
 * Returns -1 if one has come already.
 */
int shfi_progress_begin_wait(struct shfi_progress *progress, uint64_t sources,
			     struct shfi_futex *futexes, int most);
/*
 * Receives what has come. The channels may be left unarmed, so the caller goes on to wait again, or
 * hands them over. Only one that @is_alone in waiting may withdraw the futexes that were not woken.
 */
void shfi_progress_end_wait(struct shfi_progress *progress, uint64_t sources,
			    bool is_alone, uint64_t *served);

/* linger.c: for the progress thread */

/* After it has @served one-sided requests on those channels, or none. Returns whether to linger. */
bool shfi_begin_to_linger(struct shfi_progress *progress, uint64_t served,
			  uint64_t now);
/* Polls for a short time, or until it is time to stop lingering. */
void shfi_linger(struct shfi_progress *progress);

/* progress.c: the progress thread, and what pollers share with it */

static inline void shfi_note_poll(struct shfi_progress *progress)
{
	/* Relaxed: at worst the progress thread takes over a tick early or late. */
	unsigned int polls =
		atomic_load_explicit(&progress->polls, memory_order_relaxed);

	if (unlikely(polls < SHFI_SPINNING_POLLS))
		atomic_store_explicit(&progress->polls, polls + 1,
				      memory_order_relaxed);
}

/* Tells the peers which CPU we wait on. Returns true if one of them was last seen there too. */
bool shfi_note_cpu(struct shfi_poll_set *set, bool is_poller);

/* Opens an endpoint and starts its thread, or sets errno. The caller must not be cancellable. */
struct shfi_progress *shfi_progress_start(int cmd_fd,
					  const atomic_int *armed_cqs);
/* Ends the thread, and all direct placement into this process. The second frees the rest. */
void shfi_progress_stop(struct shfi_progress *progress);
void shfi_progress_close(struct shfi_progress *progress);

/* Around fork(). The child forgets, and does not resume. */
void shfi_progress_pause(struct shfi_progress *progress);
void shfi_progress_resume(struct shfi_progress *progress);
void shfi_progress_forget(struct shfi_progress *progress);

#endif
