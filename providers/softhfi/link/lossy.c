// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "lossy.h"

#include "../debug/capture.h"
#include <common/log.h>

#define BURST_PACKETS 16

void shfi_lossy_init(struct shfi_lossy *lossy, struct shfi_lane *lane)
{
	shfi_engine_init(&lossy->engine, &lane->carrier, UINT32_MAX,
			 BURST_PACKETS);
	shfi_course_init(&lossy->course, SHFI_EAGER_SIZE);
	lane->lossy = lossy;
}

void shfi_lane_adopt(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	struct shfi_lossy *lossy = shfi_lane_of(carrier)->lossy;
	struct shfi_flow *flow;

	/* Another lane may not have seen the subnet as it is. */
	binding->qp.memory = shfi_lane_of(carrier)->memory;
	shfi_path_refresh(&binding->qp);
	if (likely(!lossy))
		return;
	flow = calloc(1, sizeof(*flow));
	if (!flow) {
		shfi_error("QP %#x: no memory to inject faults with",
			   binding->qp.qp_num);
		return;
	}
	shfi_flow_init(flow, &lossy->engine, &lossy->course);
	shfi_flow_attach(flow, binding);
}

enum shfi_send_result shfi_lane_emit(struct shfi_carrier *carrier,
				     const struct shfi_outbound *outbound)
{
	struct shfi_lane *lane = shfi_lane_of(carrier);
	struct shfi_packet header = *outbound->header;
	enum shfi_send_result result;

	/* A ring has no CRC. The receiver's check of one would drop it. */
	if (unlikely(outbound->damaged || !carrier->open))
		return SHFI_SENT;
	if (header.op <= SHFI_OP_WRITE)
		header.syndrome = SHFI_WANTS_ACK;
	result = shfi_lane_send_packet(lane, outbound->message, &header);
	if (unlikely(shfi_tap_is_wanted) && result == SHFI_SENT) {
		/* With a capture every packet has been queued, and so is in one piece. */
		header.payload = outbound->message->inline_data;
		shfi_lane_capture(lane,
				  outbound->flow ?
					  shfi_binding_of(outbound->flow->qp) :
					  NULL,
				  &header, false);
	}
	return result;
}

/* What has no credit waits among the carrier's parcels. */
bool shfi_lane_has_room(struct shfi_carrier *carrier, struct shfi_flow *flow)
{
	return true;
}

void shfi_lane_flush(struct shfi_carrier *carrier)
{
	struct shfi_lane *lane = shfi_lane_of(carrier);

	if (unlikely(lane->lossy) && !TAILQ_EMPTY(&lane->lossy->engine.ready))
		shfi_lane_make_runnable(lane);
}
