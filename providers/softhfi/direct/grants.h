/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The grants that one end has given on a lane, whose lock guards them. Only the
 * private records here are trusted; the board has copies for the peer.
 */
#ifndef SHFI_DIRECT_GRANTS_H
#define SHFI_DIRECT_GRANTS_H

#include "../transport/transport.h"
#include "peer.h"

/* A grant has one of this many places in a row. */
#define SHFI_GRANT_WAYS 4

struct shfi_given {
	uint32_t generation; /* zero: the slot is free */
	bool refused; /* it cannot have a window, and is never published */
	uint64_t window;
	struct shfi_terms terms;
};

struct shfi_grants {
	struct shfi_peer *peer;
	struct shfi_board *own_board, *peer_board;
	struct shfi_key_entry *keys;
	struct shfi_given *given; /* SHFI_GRANTS of them, from the first on */
	uint32_t count; /* READ_ONCE() gives a hint */
	uint32_t last_generation;
	uint32_t conflicts;
};

/* A payload that is left in its sender's memory. */
struct shfi_reference {
	uint64_t iova;
	uint32_t length;
	uint32_t generation;
	uint32_t slot;
};

/* A zone bounds the size of a window. */
static inline uint64_t shfi_zone_of(uint64_t iova)
{
	return iova / SHFI_MAX_WINDOW_SIZE;
}

static inline uint32_t shfi_left_in_zone(uint64_t iova)
{
	return SHFI_MAX_WINDOW_SIZE - iova % SHFI_MAX_WINDOW_SIZE;
}

/* The part of its region that a grant covers. */
static inline uint64_t shfi_covered_start(const struct shfi_terms *terms)
{
	return MAX(terms->iova, terms->zone * SHFI_MAX_WINDOW_SIZE);
}

static inline uint64_t shfi_covered_length(const struct shfi_terms *terms)
{
	uint64_t start = shfi_covered_start(terms);

	return MIN(shfi_left_in_zone(start),
		   terms->iova + terms->length - start);
}

static inline bool shfi_terms_cover(const struct shfi_terms *terms,
				    uint64_t iova, uint64_t length)
{
	return shfi_range_holds(shfi_covered_start(terms),
				shfi_covered_length(terms), iova, length);
}

static inline uint64_t shfi_terms_address(const struct shfi_terms *terms,
					  uint64_t iova)
{
	return terms->address + iova - terms->iova;
}

static inline bool shfi_terms_match(const struct shfi_terms *terms,
				    uint32_t qp_num, uint32_t key,
				    uint64_t zone)
{
	return terms->key == key && terms->qp_num == qp_num &&
	       terms->zone == zone;
}

static inline unsigned int shfi_first_way(uint32_t qp_num, uint32_t key,
					  uint64_t zone)
{
	uint32_t sum = qp_num / SHFI_LANES * 5 + (key >> SHFI_KEY_TAG_BITS) +
		       (uint32_t)zone * 3;

	return sum * SHFI_GRANT_WAYS % SHFI_GRANTS;
}

/*
 * Grants the zone of @iova in a plain region or window, for as much of the QP's
 * access as that allows. Returns the slot, or -1.
 */
int shfi_grants_give(struct shfi_grants *grants,
		     const struct shfi_transport *tr, uint32_t key,
		     uint64_t iova);

/* Once these return, no byte moves through the grants that they name. */
void shfi_grants_revoke_qp(struct shfi_grants *grants, uint32_t qp_num);
void shfi_grants_revoke_withdrawn_keys(struct shfi_grants *grants);
void shfi_grants_revoke_all(struct shfi_grants *grants);

/* Frees them, and touches nothing that others see. */
void shfi_grants_forget(struct shfi_grants *grants);

#endif
