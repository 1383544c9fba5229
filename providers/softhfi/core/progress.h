/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Who drives an endpoint's channels. Threads that poll a CQ do, and while they keep polling they
 * hold a lease: peers need not wake us, and the progress thread only ticks. When the lease lapses,
 * or a CQ is armed, the progress thread takes over.
 */
#ifndef SHFI_CORE_PROGRESS_H
#define SHFI_CORE_PROGRESS_H

#include <semaphore.h>

#include "channels.h"

struct shfi_progress {
	atomic_bool polled; /* since the progress thread last looked */
	/* Sets of channels whose own CQs were polled: since then, and in the tick before. */
	_Atomic uint64_t claimed, covered;
	const atomic_int *armed_cqs;

	/* What the progress thread is asked to do when it is next woken. */
	atomic_bool stopping;
	atomic_bool fails_every_qp; /* for a fault that the user asked for */
	/* That could not be finished where it was begun. */
	atomic_bool owes_quiesce;

	struct shfi_fd_handler notice_handler, wake_handler;
	uint64_t lease_end, next_cooling; /* the progress thread's own */
	pthread_t thread;
	sem_t started;
	/* Held by the progress thread whenever it is awake. */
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
/* For a thread that has armed a CQ, and may now go to sleep. */
void shfi_progress_hand_over(struct shfi_progress *progress);

/* progress.c: the progress thread, and what pollers share with it */

void shfi_run_timers(struct shfi_poll_set *set, uint64_t now);
/* Has the next packet on any hot channel wake the thread. Returns true if work is left. */
bool shfi_arm_channels(struct shfi_poll_set *set);
/* Tells the peers which CPU we wait on. Returns true if one of them was last seen there too. */
bool shfi_note_waiter(struct shfi_poll_set *set, bool is_poller);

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
