/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A lane of a process that captures packets or injects faults into them. Its connected QPs go by
 * flows, and ask for ACKs in place of the tally. The peer need not do the same.
 */
#ifndef SHFI_LINK_LOSSY_H
#define SHFI_LINK_LOSSY_H

#include "../flow/flow.h"

struct shfi_lane;

struct shfi_lossy {
	struct shfi_engine engine;
	struct shfi_course course;
};

/* On zeroed memory, for a lane that nobody else uses. */
void shfi_lossy_init(struct shfi_lossy *lossy, struct shfi_lane *lane);

/* A lane's members of struct shfi_carrier_ops. Only datagrams reach them without faults. */
void shfi_lane_adopt(struct shfi_carrier *carrier,
		     struct shfi_binding *binding);
enum shfi_send_result shfi_lane_emit(struct shfi_carrier *carrier,
				     const struct shfi_outbound *outbound);
bool shfi_lane_has_room(struct shfi_carrier *carrier, struct shfi_flow *flow);
void shfi_lane_flush(struct shfi_carrier *carrier);

#endif
