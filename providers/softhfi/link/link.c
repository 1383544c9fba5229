// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Packets for those who take them from any link, and so must check the sender. */
#include "link.h"

#include "../setup/command.h"
#include "../transport/datagram.h"
#include "binding.h"
#include "xrc.h"

int shfi_check_source(struct shfi_lane *lane, uint32_t qpn)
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

static void deliver_datagram(struct shfi_lane *lane,
			     struct shfi_binding *binding,
			     const struct shfi_packet *packet)
{
	int err = shfi_check_source(lane, packet->datagram.src_qp);
	bool taken;

	if (err == EPERM)
		shfi_lane_halt(lane, "a datagram in the name of another's QP");
	if (err)
		return;
	shfi_binding_lock(binding);
	taken = shfi_datagram_receive(&binding->tr, packet);
	shfi_binding_unlock(binding);
	if (taken)
		lane->wire.ops->confirm(&lane->wire);
}

void shfi_deliver_unbound(struct shfi_lane *lane,
			  struct shfi_directory_slot *slot,
			  const struct shfi_packet *packet)
{
	/* Acquire: each pairs with the store that makes its owner known. */
	struct shfi_binding *binding =
		atomic_load_explicit(&slot->datagram_qp, memory_order_acquire);
	struct shfi_xrc_srq *srq =
		atomic_load_explicit(&slot->xrc_srq, memory_order_acquire);

	if (binding && shfi_op_is_datagram(packet->op))
		deliver_datagram(lane, binding, packet);
	else if (srq && shfi_packet_service(packet) == SHFI_XRC &&
		 packet->op <= SHFI_OP_PROBE)
		shfi_xrc_deliver(lane, srq, packet);
}
