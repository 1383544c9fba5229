/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Time, in nanoseconds. */
#ifndef SHFI_COMMON_CLOCK_H
#define SHFI_COMMON_CLOCK_H

#include "compiler.h"

#define SHFI_US 1000ULL
#define SHFI_MS (1000 * SHFI_US)
#define SHFI_SECOND (1000 * SHFI_MS)
#define SHFI_NEVER UINT64_MAX

#ifdef __KERNEL__
#define shfi_now ktime_get_ns
#else
static inline uint64_t shfi_read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SHFI_SECOND + now.tv_nsec;
}

static inline uint64_t shfi_now(void)
{
	return shfi_read_clock(CLOCK_MONOTONIC);
}
#endif

/* The cycle counter: 2 to 4 ticks a nanosecond, with no system call. Elsewhere, the clock stands in for it. */
static inline uint64_t shfi_cycles(void)
{
#ifdef __x86_64__
	uint32_t low, high;

	__asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
	return (uint64_t)high << 32 | low;
#else
	return 3 * shfi_now();
#endif
}

#endif
