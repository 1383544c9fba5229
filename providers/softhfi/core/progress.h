/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Who drives an endpoint. Threads that poll a CQ do, and while they keep at it
 * they hold a lease: peers need not ring, and our own thread only ticks. When
 * the lease lapses, or a CQ is armed, that thread takes over.
 */
#ifndef SHFI_CORE_PROGRESS_H
#define SHFI_CORE_PROGRESS_H

#include <semaphore.h>

#include "../util/threads.h"
#include "endpoint.h"

struct shfi_progress {
	atomic_bool polled; /* since the thread last looked */
	/* Sets of lanes whose own CQs were polled: since then, and the tick before. */
	_Atomic uint64_t claimed, covered;
	atomic_bool stopping;
	const atomic_int *armed_cqs;
	pthread_t thread;
	sem_t started;
	struct shfi_lock busy; /* held by the thread whenever it is awake */
	struct shfi_endpoint endpoint;
};

/*
 * Opens an endpoint and starts its thread. Sets errno and returns NULL if not.
 * The caller must not be cancellable.
 */
struct shfi_progress *shfi_progress_start(int cmd_fd,
					  const atomic_int *armed_cqs);
/* Ends the thread, and all direct placement into this process. The second frees the rest. */
void shfi_progress_stop(struct shfi_progress *progress);
void shfi_progress_close(struct shfi_progress *progress);

/*
 * For poll_cq, which is about to take up to @wanted entries from @cq. If it leaves @cq
 * empty, then no ACK for the CQ's QPs had arrived when it last looked. It gives way to
 * other threads after many calls that found nothing.
 */
void shfi_progress_poll(struct shfi_progress *progress,
			const struct shfi_completion_queue *cq,
			uint32_t wanted);
/* For poll_cq, before it returns any entry. */
void shfi_progress_took(struct shfi_progress *progress);

/* For a thread that has armed a CQ, and may now go to sleep. */
void shfi_progress_hand_over(struct shfi_progress *progress);

/* Around fork(). The child forgets, and does not resume. */
void shfi_progress_pause(struct shfi_progress *progress);
void shfi_progress_resume(struct shfi_progress *progress);
void shfi_progress_forget(struct shfi_progress *progress);

#endif
