/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The grants that one end has given on a lane, whose lock guards them. Only the
 * private records here are trusted; the board has copies for the peer.
 */
#ifndef SHFI_TID_OWNER_H
#define SHFI_TID_OWNER_H

#include "../transport/qp.h"
#include "peer.h"

/* A grant has one of this many places in a row. */
#define SHFI_TID_WAYS 4

struct shfi_tid_record {
	uint32_t generation; /* zero: the slot is free */
	bool refused; /* it cannot have a window, and is never published */
	uint64_t mapping;
	struct shfi_tid_range range;
};

struct shfi_tid_owner {
	struct shfi_peer *peer;
	struct shfi_tid_table *own_table, *peer_table;
	struct shfi_key_entry *keys;
	struct shfi_tid_record
		*records; /* SHFI_GRANTS of them, from the first on */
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
	return iova / SHFI_MAX_TID_SIZE;
}

static inline uint32_t shfi_left_in_zone(uint64_t iova)
{
	return SHFI_MAX_TID_SIZE - iova % SHFI_MAX_TID_SIZE;
}

/* The part of its region that a grant covers. */
static inline uint64_t shfi_covered_start(const struct shfi_tid_range *range)
{
	return MAX(range->iova, range->zone * SHFI_MAX_TID_SIZE);
}

static inline uint64_t shfi_covered_length(const struct shfi_tid_range *range)
{
	uint64_t start = shfi_covered_start(range);

	return MIN(shfi_left_in_zone(start),
		   range->iova + range->length - start);
}

static inline bool shfi_tid_range_cover(const struct shfi_tid_range *range,
					uint64_t iova, uint64_t length)
{
	return shfi_range_holds(shfi_covered_start(range),
				shfi_covered_length(range), iova, length);
}

static inline uint64_t
shfi_tid_range_address(const struct shfi_tid_range *range, uint64_t iova)
{
	return range->address + iova - range->iova;
}

static inline bool shfi_tid_range_match(const struct shfi_tid_range *range,
					uint32_t qp_num, uint32_t key,
					uint64_t zone)
{
	return range->key == key && range->qp_num == qp_num &&
	       range->zone == zone;
}

static inline unsigned int shfi_tid_first_way(uint32_t qp_num, uint32_t key,
					      uint64_t zone)
{
	uint32_t sum = qp_num / SHFI_LANES * 5 + (key >> SHFI_KEY_TAG_BITS) +
		       (uint32_t)zone * 3;

	return sum * SHFI_TID_WAYS % SHFI_TID_ENTRIES;
}

/*
 * Grants the zone of @iova in a plain region or window, for as much of the QP's
 * access as that allows. Returns the slot, or -1.
 */
int shfi_tid_register(struct shfi_tid_owner *owner, const struct shfi_qp *qp,
		      uint32_t key, uint64_t iova);

/* Once these return, no byte moves through the grants that they name. */
void shfi_tid_revoke_qp(struct shfi_tid_owner *owner, uint32_t qp_num);
void shfi_tid_revoke_withdrawn_keys(struct shfi_tid_owner *owner);
void shfi_tid_revoke_all(struct shfi_tid_owner *owner);

/* Frees them, and touches nothing that others see. */
void shfi_tid_forget(struct shfi_tid_owner *owner);

#endif
