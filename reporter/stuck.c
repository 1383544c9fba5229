// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reports a call that does not return, from a thread that lasts only as long as the call does. */
#include <common/clock.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "reporter.h"

struct shfi_stuck_call {
	struct shfi_finding finding;
	pthread_t thread;
	sem_t returned;
};

static void *await_return(void *argument)
{
	uint64_t end =
		shfi_read_clock(CLOCK_REALTIME) + SHFI_STUCK_MS * SHFI_MS;
	struct timespec deadline = { (time_t)(end / SHFI_SECOND),
				     (long)(end % SHFI_SECOND) };
	struct shfi_stuck_call *call = argument;

	if (TEMP_FAILURE_RETRY(sem_timedwait(&call->returned, &deadline))) {
		shfi_file_finding(&call->finding);
		shfi_flush_findings();
	}
	return NULL;
}

struct shfi_stuck_call *shfi_begin_wait(const struct shfi_finding *finding)
{
	struct shfi_stuck_call *call = malloc(sizeof(*call));
	sigset_t all, saved;
	int err;

	if (!call)
		return NULL;
	call->finding = *finding;
	sem_init(&call->returned, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(&call->thread, NULL, await_return, call);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (!err)
		return call;
	free(call);
	return NULL;
}

void shfi_end_wait(struct shfi_stuck_call *call)
{
	int saved_errno = errno;

	if (!call)
		return;
	sem_post(&call->returned);
	SHFI_UNCANCELLED(pthread_join(call->thread, NULL));
	free(call);
	errno = saved_errno;
}
