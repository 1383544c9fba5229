/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A lane's part in paths. An entry has no room for one, so a writer announces it when
 * it changes, and the reader takes every packet to have come by the last announced.
 */
#ifndef SHFI_LINK_PATHS_H
#define SHFI_LINK_PATHS_H

#include "../shm/lane.h"

/* All need the lock held. */

/* Returns false if no softhfi could have written it. */
bool shfi_lane_hear_path(struct shfi_lane *lane, uint64_t word);

/* For a connected QP, and a packet whose path is not the one that it last admitted. */
bool shfi_lane_admit(struct shfi_lane *lane, struct shfi_qp *qp);

/* A lane's member of struct shfi_wire_ops. */
bool shfi_lane_hold_back(struct shfi_wire *wire, struct shfi_qp *qp,
			 const struct shfi_send_wqe *wqe);

void shfi_lane_refresh_paths(struct shfi_lane *lane);

/* Here and not by the thread, so that no packet goes by a port that is known to be down. */
static inline void shfi_lane_follow_subnet(struct shfi_lane *lane)
{
	if (unlikely(READ_ONCE(lane->memory->subnet.changes) !=
		     lane->subnet_changes))
		shfi_lane_refresh_paths(lane);
}

#endif
