// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "barrier.h"

#include <linux/membarrier.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <common/clock.h>

bool shfi_takes_barriers;

/* With other threads running, the kernel would take tens of milliseconds to agree. */
void shfi_barrier_init(void)
{
	shfi_takes_barriers = __libc_single_threaded &&
			      !syscall(SYS_membarrier,
				       MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED,
				       0, 0);
}

SHFI_COLD void shfi_barrier_everywhere(void)
{
	static const struct timespec drain = { .tv_nsec = SHFI_MS };

	/* A sandbox may have closed since. No store stays in a buffer that long. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0))
		SHFI_UNCANCELLED(nanosleep(&drain, NULL));
}
