// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "lock.h"

#include <common/clock.h>

#define SPINS 1024
#define YIELDS 256

void shfi_back_off(unsigned int attempt)
{
	static const struct timespec nap = { .tv_nsec = 50 * SHFI_US };

	if (attempt < SPINS)
		return;
	/* A real-time thread yields only to its own priority, so in the end we must sleep. */
	if (attempt < SPINS + YIELDS)
		sched_yield();
	else
		SHFI_UNCANCELLED(nanosleep(&nap, NULL));
}

SHFI_COLD void shfi_lock_contended(struct shfi_lock *lock)
{
	unsigned int attempt = 0;

	while (atomic_load_explicit(&lock->held, memory_order_relaxed) ||
	       !shfi_trylock(lock)) {
		if (attempt >= SPINS)
			WRITE_ONCE(lock->wanted, true);
		shfi_back_off(attempt++);
	}
	WRITE_ONCE(lock->wanted, false);
}
