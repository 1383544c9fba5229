/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Being woken takes many times longer than a request. So a thread that expects a packet soon polls
 * for it before it sleeps, for as long as that pays.
 */
#ifndef SHFI_CORE_PATIENCE_H
#define SHFI_CORE_PATIENCE_H

#include <common/clock.h>
#include <common/compiler.h>

/* Long enough for the peer itself to be woken, or two threads that sleep would never stop. */
#define SHFI_PATIENCE (50 * SHFI_US)
#define SHFI_LOOKS_PER_CLOCK 64

#define SHFI_WAKE_UP_TIME (6 * SHFI_US) /* the least that each success saves */
#define SHFI_PAUSE_FACTOR 4
#define SHFI_LONGEST_PAUSE (512 * SHFI_PATIENCE)

struct shfi_patience {
	uint64_t successes; /* since it last polled in vain */
	uint64_t pause, paused_until;
};

/*
 * Polling in vain may even have kept the packet back, by holding the core of a thread that had to
 * run first. So unless it has saved enough wake-ups to pay for the time @lost, it pauses, ever longer.
 */
static inline void shfi_lose_patience(struct shfi_patience *patience,
				      uint64_t lost, uint64_t now)
{
	patience->pause =
		patience->successes * SHFI_WAKE_UP_TIME >= lost ?
			0 :
			MIN(MAX(2 * patience->pause, SHFI_PAUSE_FACTOR * lost),
			    SHFI_LONGEST_PAUSE);
	patience->paused_until = now + patience->pause;
	patience->successes = 0;
}

#endif
