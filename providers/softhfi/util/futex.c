// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "futex.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "seccomp.h"
#include <common/clock.h>
#include <common/system.h>

static bool can_wait;

static void try_waiting(void)
{
	/* valgrind would print a warning for a call that it does not know. */
	can_wait = !strstr(getenv("LD_PRELOAD") ?: "", "vgpreload") &&
		   shfi_survives_call(SYS_futex_waitv) &&
		   shfi_futex_wait(NULL, 0, 0) == EINVAL;
}

bool shfi_can_wait_on_futexes(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, try_waiting);
	return can_wait;
}

int shfi_futex_wait(const struct shfi_futex *futexes, unsigned int count,
		    uint64_t deadline)
{
	struct timespec end = { (time_t)(deadline / SHFI_SECOND),
				(long)(deadline % SHFI_SECOND) };

	return syscall(SYS_futex_waitv, futexes, count, 0, &end,
		       CLOCK_MONOTONIC) < 0 ?
		       errno :
		       0;
}

bool shfi_futex_wake(_Atomic uint32_t *word, bool is_shared)
{
	return syscall(SYS_futex, word,
		       is_shared ? FUTEX_WAKE : FUTEX_WAKE_PRIVATE, INT_MAX,
		       NULL, NULL, 0) > 0;
}
