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

SHFI_SIDE_PATH bool shfi_lock_within(struct shfi_lock *lock, uint64_t timeout)
{
	uint64_t began = 0;

	for (unsigned int attempt = 0;
	     shfi_is_locked(lock) || !shfi_trylock(lock); attempt++) {
		if (attempt >= SPINS) {
			began = began ?: shfi_now();
			if (shfi_now() - began >= timeout)
				return false;
			WRITE_ONCE(lock->wanted, true);
		}
		shfi_back_off(attempt);
	}
	WRITE_ONCE(lock->wanted, false);
	return true;
}
