// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A lane as the carrier of its QPs. */
#include "../shm/link.h"
#include "binding.h"

static void deliver(struct shfi_carrier *carrier, struct shfi_binding *binding,
		    const struct shfi_packet *packet)
{
	shfi_lane_pass_up(binding, packet);
	shfi_lane_take_output(shfi_lane_of(carrier), binding);
}

static void resume(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	shfi_binding_transmit(binding);
}

static void time_out(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	if (binding->flow)
		shfi_flow_time_out(binding->flow);
	else
		shfi_requester_timeout(&binding->qp);
	shfi_lane_take_output(shfi_lane_of(carrier), binding);
}

static void release(struct shfi_carrier *carrier, struct shfi_binding *binding)
{
	shfi_lane_stop_waiting(shfi_lane_of(carrier), binding);
	shfi_tid_cache_drop_qp(&shfi_lane_of(carrier)->direct.cache,
			       binding->qp.dest_qp);
	if (binding->flow)
		shfi_flow_close(binding->flow);
	binding->flow = NULL;
}

const struct shfi_carrier_ops shfi_lane_carrier_ops = {
	.adopt = shfi_lane_adopt,
	.emit = shfi_lane_emit,
	.has_room = shfi_lane_has_room,
	.flush = shfi_lane_flush,
	.is_from_peer = shfi_lane_is_from_peer,
	.deliver = deliver,
	.resume = resume,
	.time_out = time_out,
	.release = release,
};
