/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Rate limiting. A request first waits for as long as it would take to send at the rate, and then
 * leaves all at once, so the receiver never has more than the rate allows.
 */
#ifndef SHFI_TRANSPORT_PACING_H
#define SHFI_TRANSPORT_PACING_H

#include "wq.h"
#include <common/clock.h>

/* How much lost time a sender may make up, as timers fire late. */
#define SHFI_PACING_SLACK SHFI_MS
/* The least overhead of a packet, in bytes: an LRH, a BTH, the ICRC and the VCRC. */
#define SHFI_LEAST_OVERHEAD 26

/* The gap after each packet, in ns, of a sender that has had a congestion notification. */
#define SHFI_LEAST_GAP 250
#define SHFI_MOST_GAP (64 * SHFI_US)
#define SHFI_GAP_DOUBLES_IN (100 * SHFI_US)
#define SHFI_GAP_HALVES_IN SHFI_MS

struct shfi_pacing {
	uint64_t due; /* when the last request charged for may leave */
	uint64_t gap_since;
	uint32_t gap;
	uint32_t charged; /* that request's position, plus one */
};

/* The lower of a QP's @limit and the static rate, in kbit/s; or zero for none. */
static inline uint32_t shfi_rate_of(uint32_t limit,
				    const struct shfi_address *address)
{
	uint32_t fixed = address->rate * SHFI_RATE_UNIT;

	return limit && fixed ? MIN(limit, fixed) : limit | fixed;
}

/* Doubles the gap, on a congestion notification. Returns false if it was doubled too recently. */
static inline bool shfi_pacing_back_off(struct shfi_pacing *pacing,
					uint64_t now)
{
	if (now - pacing->gap_since < SHFI_GAP_DOUBLES_IN)
		return false;
	pacing->gap = MIN(MAX(2 * pacing->gap, (uint32_t)SHFI_LEAST_GAP),
			  SHFI_MOST_GAP);
	pacing->gap_since = now;
	return true;
}

/* Returns true if the request at @position has to wait until @pacing->due. */
static inline bool shfi_pacing_holds(struct shfi_pacing *pacing,
				     uint32_t position, uint32_t rate,
				     uint32_t length, uint32_t packets,
				     uint64_t now)
{
	uint64_t halvings = (now - pacing->gap_since) / SHFI_GAP_HALVES_IN;
	uint64_t bits = 8 * (length + (uint64_t)packets * SHFI_LEAST_OVERHEAD);

	if (pacing->charged == position + 1)
		return pacing->due > now;
	if (pacing->gap && halvings) {
		pacing->gap >>= MIN(halvings, 31U);
		pacing->gap_since = now - SHFI_GAP_DOUBLES_IN;
	}
	pacing->charged = position + 1;
	pacing->due = MAX(pacing->due, now - SHFI_PACING_SLACK) +
		      (uint64_t)packets * pacing->gap +
		      (rate ? howmany(bits * SHFI_MS, rate) : 0);
	return pacing->due > now;
}

#endif
