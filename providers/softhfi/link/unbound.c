// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Packets for those who take them from any link, and so must check the sender. */
#include "../debug/capture.h"
#include "../roce/roce.h"
#include "../shm/link.h"
#include "../transport/ud.h"
#include "../transport/xrc.h"
#include "binding.h"
#include <common/command.h>

/* With an open lane locked. Zero, EPERM, or why the back end could not say. */
static int check_source(struct shfi_lane *lane, uint32_t qpn)
{
	struct shfi_link *link = shfi_link_of(lane);
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;
	int err;

	if (block >= SHFI_QPN_BLOCKS)
		return EPERM;
	/* Relaxed, here and below: the bit is all that there is to know. */
	if (atomic_load_explicit(&link->peer_blocks[block / 64],
				 memory_order_relaxed) >>
		    block % 64 &
	    1)
		return 0;
	err = shfi_control(link->cmd_fd,
			   (struct shfi_control){ .op = SHFI_CHECK_SOURCE,
						  .endpoint = link->endpoint,
						  .link = link->id,
						  .source_qpn = qpn },
			   (struct shfi_buffer){});
	if (!err)
		atomic_fetch_or_explicit(&link->peer_blocks[block / 64],
					 1ULL << block % 64,
					 memory_order_relaxed);
	return err;
}

/* On RoCE, a datagram that took the rings shows the IP header that it would have had. */
static void make_grh(struct shfi_lane *lane, const struct shfi_packet *packet,
		     struct ibv_grh *grh)
{
	struct shfi_ip_route route;

	if (!lane->memory->network.device) {
		shfi_ud_grh(&lane->memory->subnet, packet, grh);
		return;
	}
	shfi_roce_route(shfi_link_of(lane)->network, &packet->datagram.route,
			&route);
	shfi_put_grh((uint8_t *)grh, &route, shfi_ud_wire_size(packet), 0);
}

static void deliver_datagram(struct shfi_lane *lane,
			     struct shfi_binding *binding,
			     const struct shfi_packet *packet)
{
	int err = check_source(lane, packet->datagram.src_qp);
	struct ibv_grh grh;

	if (err == EPERM)
		shfi_lane_halt(lane, "a datagram in the name of another's QP");
	if (err)
		return;
	if (unlikely(shfi_tap_is_wanted))
		shfi_lane_capture(lane, binding, packet, true);
	if (packet->op == SHFI_OP_GLOBAL_DATAGRAM)
		make_grh(lane, packet, &grh);
	if (shfi_carrier_deliver_datagram(&lane->carrier, binding, packet,
					  &grh))
		lane->carrier.wire.ops->confirm(&lane->carrier.wire);
}

void shfi_deliver_unbound(struct shfi_lane *lane, struct shfi_qp_slot *slot,
			  const struct shfi_packet *packet)
{
	struct shfi_binding *binding = shfi_slot_ud_qp(slot);

	if (binding && shfi_op_is_datagram(packet->op))
		deliver_datagram(lane, binding, packet);
	else
		shfi_xrc_deliver(&lane->carrier, slot, packet);
}

bool shfi_lane_is_from_peer(struct shfi_carrier *carrier,
			    const struct shfi_target *target)
{
	return target->address.reach == SHFI_REACHES_PORT &&
	       !check_source(shfi_lane_of(carrier), target->attr.dest_qp_num);
}
