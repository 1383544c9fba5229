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
#define SHFI_LOOKS_PER_CLOCK 16

#define SHFI_ENOUGH_SUCCESSES 8
#define SHFI_FIRST_PAUSE (4 * SHFI_PATIENCE)
#define SHFI_LONGEST_PAUSE (512 * SHFI_PATIENCE)

struct shfi_patience {
	uint64_t successes; /* since it last polled in vain */
	uint64_t pause, paused_until;
};

/*
 * Polling in vain may even have kept the packet back, by holding the core of a thread that had to
 * run first. So unless it has saved enough wake-ups to pay for that, it pauses, ever longer.
 */
static inline void shfi_lose_patience(struct shfi_patience *patience,
				      uint64_t now)
{
	patience->pause = patience->successes >= SHFI_ENOUGH_SUCCESSES ?
				  0 :
				  MIN(2 * patience->pause ?: SHFI_FIRST_PAUSE,
				      SHFI_LONGEST_PAUSE);
	patience->paused_until = now + patience->pause;
	patience->successes = 0;
}

#endif
