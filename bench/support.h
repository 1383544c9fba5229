/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For the benchmark's own programs. */
#ifndef SHFI_BENCH_SUPPORT_H
#define SHFI_BENCH_SUPPORT_H

#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* In seconds. A process whose peer has failed would spin for ever. */
#define TIME_LIMIT 120

#define CHECK(condition)                                     \
	do {                                                 \
		if (!(condition))                            \
			err(EXIT_FAILURE, "%s", #condition); \
	} while (0)

static inline double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* To the @nth of those that we may use. */
static inline void pin_to_cpu(int nth)
{
	cpu_set_t cpus;
	int cpu = 0;

	CHECK(!sched_getaffinity(0, sizeof(cpus), &cpus) &&
	      CPU_COUNT(&cpus) > nth);
	while (!CPU_ISSET(cpu, &cpus) || nth--)
		cpu++;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

#endif
