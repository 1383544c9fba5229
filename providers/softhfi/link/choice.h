/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which of a link's lanes a QP takes. */
#ifndef SHFI_LINK_CHOICE_H
#define SHFI_LINK_CHOICE_H

#include "../shm/link.h"

/* Service level 0 is spread over them all, so that threads seldom meet at a lock. */
static inline unsigned int shfi_wanted_lane(uint32_t qpn, uint32_t dest_qp,
					    unsigned int sl)
{
	return (sl ?: MIN(qpn, dest_qp)) % SHFI_LANES;
}

/*
 * The two ends of a connection must take one lane, and may have different service
 * levels. So the first to come leaves its choice in the link's memory, with a count of
 * those who go by it. Connections that share a claim share its lane.
 */
static inline _Atomic uint32_t *shfi_claim_of(struct shfi_link *link,
					      uint32_t qpn, uint32_t dest_qp)
{
	return &link->memory->claims[MIN(qpn, dest_qp) % SHFI_CLAIMS];
}

/* A peer that keeps changing it only spoils its own link. */
#define SHFI_CLAIM_ATTEMPTS 1000

/* Relaxed, here and below: the word is all that there is to agree on. */
static inline unsigned int shfi_claim_lane(_Atomic uint32_t *claim,
					   unsigned int wanted)
{
	uint32_t old = atomic_load_explicit(claim, memory_order_relaxed), new;
	int attempts = SHFI_CLAIM_ATTEMPTS;

	do
		new = (old < SHFI_LANES ? wanted : old) + SHFI_LANES;
	while (!atomic_compare_exchange_strong_explicit(claim, &old, new,
							memory_order_relaxed,
							memory_order_relaxed) &&
	       --attempts);
	return new % SHFI_LANES;
}

static inline void shfi_unclaim_lane(_Atomic uint32_t *claim)
{
	if (claim)
		atomic_fetch_sub_explicit(claim, SHFI_LANES,
					  memory_order_relaxed);
}

#endif
