/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A link: the lanes between two endpoints. */
#ifndef SHFI_SHM_LINK_H
#define SHFI_SHM_LINK_H

#include "lane.h"

/*
 * Pollers look at a link with no lock, so it is never freed before its
 * endpoint. One that has closed keeps its addresses, and is used again.
 */
struct shfi_link {
	uint64_t id; /* the back end's; zero once it has closed */
	unsigned int users; /* QPs that hold one of its lanes */
	struct shfi_link_memory *memory;
	struct shfi_doorbell doorbell;
	struct shfi_peer peer;
	struct shfi_lossy *lossy; /* one for each lane, or NULL */
	/* The names under which the back end knows our endpoint. */
	int cmd_fd;
	uint32_t endpoint;
	const struct shfi_network *network;
	/* A bit for each block of QP numbers that is known to be the peer's. */
	_Atomic uint64_t peer_blocks[SHFI_QPN_BLOCKS / 64];
	struct shfi_lane lanes[SHFI_LANES];
};

static inline struct shfi_link *shfi_link_of(struct shfi_lane *lane)
{
	return container_of(lane->doorbell, struct shfi_link, doorbell);
}

extern const struct shfi_carrier_ops shfi_lane_carrier_ops;

/* Its carrier's is_from_peer(). */
bool shfi_lane_is_from_peer(struct shfi_carrier *carrier,
			    const struct shfi_target *target);
/* A lane's deliver_unbound(). */
void shfi_deliver_unbound(struct shfi_lane *lane, struct shfi_qp_slot *slot,
			  const struct shfi_packet *packet);

#endif
