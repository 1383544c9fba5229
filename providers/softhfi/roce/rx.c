// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes each sound packet to the QP that it is for, if its addresses are right. */
#include "../transport/codec.h"
#include "../transport/ud.h"
#include "../transport/xrc.h"
#include "roce.h"

/* The least time between a QP's congestion notifications, as adapters have it by default. */
#define CNP_INTERVAL (50 * SHFI_US)

/* A lane stays locked to the end of the batch, so that one ACK answers all its packets to a QP. */
static struct shfi_channel *lock_lane(struct shfi_roce *roce, uint32_t qpn)
{
	struct shfi_channel *channel = shfi_roce_lane_for(roce, qpn);

	if (!(roce->locked_lanes & 1U << qpn % SHFI_LANES)) {
		roce->locked_lanes |= 1U << qpn % SHFI_LANES;
		shfi_lock(&channel->lock);
		shfi_channel_begin_batch(channel);
	}
	return channel;
}

static void count_arrival(struct shfi_roce *roce)
{
	shfi_count(&roce->channel, SHFI_COUNT_RX_PACKETS, 1);
	shfi_count(&roce->channel, SHFI_COUNT_RX_BYTES,
		   roce->rx.packet.header.length);
}

/* Addresses */

/* An @ifindex of zero stands for the address of any RoCE device here, and otherwise for our own's. */
static bool has_address(const struct shfi_roce *roce, const uint8_t *gid,
			uint32_t ifindex)
{
	const struct shfi_network *network = &roce->channel.memory->network;

	for (int slot = 0; slot < SHFI_MAX_ADDRESSES; slot++) {
		const struct shfi_ip_address *address =
			&network->addresses[slot];

		if (address->device && shfi_gid_equals(address->gid, gid) &&
		    (!ifindex || (address->ifindex == ifindex &&
				  address->device == network->device)))
			return true;
	}
	return false;
}

static bool is_for_our_device(const struct shfi_roce *roce)
{
	return has_address(roce, roce->rx.route.destination,
			   roce->rx.route.ifindex);
}

static bool is_reply_to(const struct shfi_ip_route *in,
			const struct shfi_ip_route *out)
{
	return shfi_gid_equals(in->source, out->destination) &&
	       shfi_gid_equals(in->destination, out->source) &&
	       in->ifindex == out->ifindex;
}

bool shfi_roce_is_from_peer(struct shfi_channel *channel,
			    const struct shfi_xrc_target *target)
{
	struct shfi_roce *roce = shfi_roce_lane_of(channel)->roce;

	return target->address.reach == SHFI_REACHES_HOST &&
	       is_for_our_device(roce) &&
	       shfi_gid_equals(roce->rx.route.source,
			       target->attr.ah_attr.grh.dgid.raw);
}

/* Connected QPs */

static SHFI_COLD void notify_congestion(struct shfi_qp *qp)
{
	struct shfi_message cnp = {
		.header = { .op = SHFI_OP_CNP,
			    .dest_qp = qp->xrc_target ?: qp->dest_qp }
	};
	struct shfi_roce_flow *flow = shfi_roce_flow_of(qp);
	uint64_t now = shfi_now();

	shfi_qp_count(qp, SHFI_COUNT_ECN_MARKS, 1);
	if (now - flow->notified_at < CNP_INTERVAL)
		return;
	flow->notified_at = now;
	shfi_qp_count(qp, SHFI_COUNT_CNPS_SENT, 1);
	qp->channel->ops->send(qp->channel, qp, &cnp);
}

static SHFI_COLD void heed_congestion(struct shfi_qp *qp)
{
	shfi_qp_count(qp, SHFI_COUNT_CNPS_RECEIVED, 1);
	shfi_flow_slow_down(qp);
	qp->flow->congestion->paced_until = shfi_now() + SHFI_PACING_TIME;
}

static void pass_to_qp(struct shfi_roce *roce, struct shfi_qp *qp)
{
	struct shfi_header *header = &roce->rx.packet.header;

	if (unlikely(header->op == SHFI_OP_CNP)) {
		heed_congestion(qp);
		return;
	}
	/* A packet does not say what its sender's MTU is, but only that it is at least its length. */
	header->mtu_shift = MAX(header->mtu_shift, qp->mtu_shift);
	if (!shfi_op_is_response(header->op))
		shfi_roce_flow_of(qp)->requested_at = roce->rx.charge;
	shfi_qp_receive(qp, &roce->rx.packet);
	if (unlikely(roce->channel.wanted_call.run))
		return;
	count_arrival(roce);
	if (unlikely((roce->rx.route.traffic_class & SHFI_ECN_MASK) ==
		     SHFI_ECN_CONGESTED) &&
	    header->op != SHFI_OP_ACK)
		notify_congestion(qp);
}

/* These return false if no QP here is meant, and the packet is misaddressed. */
static bool deliver_connected(struct shfi_roce *roce)
{
	const struct shfi_header *header = &roce->rx.packet.header;
	struct shfi_channel *channel = lock_lane(roce, header->dest_qp);
	struct shfi_qp_slot *slot =
		shfi_find_slot(&channel->endpoint->qp_table, header->dest_qp);
	struct shfi_qp *qp = shfi_slot_qp(slot, channel);

	if (likely(qp && is_reply_to(&roce->rx.route,
				     &shfi_roce_flow_of(qp)->route))) {
		pass_to_qp(roce, qp);
		return true;
	}
	qp = shfi_xrc_enter(channel, slot, header);
	if (!qp)
		return roce->channel.wanted_call.run ||
		       roce->channel.backlog.wants_repeat;
	pass_to_qp(roce, qp);
	shfi_xrc_leave(qp);
	return true;
}

/* Datagrams */

static bool deliver_datagram(struct shfi_roce *roce, uint32_t qpn)
{
	struct shfi_channel *channel = lock_lane(roce, qpn);
	struct shfi_qp_slot *slot =
		shfi_find_slot(&channel->endpoint->qp_table, qpn);
	struct shfi_qp *qp = slot ? slot->ud_qp : NULL;
	struct shfi_rx_socket *rx = &roce->rx;
	struct ibv_grh grh;

	if (!qp)
		return false;
	count_arrival(roce);
	rx->packet.header.datagram.sl = shfi_network_type(rx->route.source);
	shfi_put_grh((uint8_t *)&grh, &rx->route, rx->size, rx->id);
	if (!shfi_ud_receive(qp, channel, &rx->packet, &grh))
		shfi_count(channel, SHFI_COUNT_RX_REFUSED, 1);
	return true;
}

static bool deliver_multicast(struct shfi_roce *roce)
{
	struct shfi_subscription *group =
		shfi_roce_find_group(roce, roce->rx.route.destination);

	/* If it is from another interface of this host, it has already come by the rings. */
	if (has_address(roce, roce->rx.route.source, 0))
		return true;
	for (uint32_t i = 0; group && i < group->count; i++)
		deliver_datagram(roce, group->qpns[i]);
	return group;
}

/* Batches */

static bool deliver(struct shfi_roce *roce)
{
	struct shfi_header *header = &roce->rx.packet.header;

	header->path.flags = SHFI_PATH_ROUTED;
	if (likely(!shfi_op_is_datagram(header->op)))
		return deliver_connected(roce);
	if (header->dest_qp == SHFI_MULTICAST_QPN)
		return deliver_multicast(roce);
	return is_for_our_device(roce) &&
	       deliver_datagram(roce, header->dest_qp);
}

SHFI_FLAT bool shfi_roce_receive_batch(struct shfi_roce *roce, int fd,
				       bool by_poller)
{
	struct shfi_rx_socket *rx = &roce->rx;

	/* A packet that has waited for a blocking call comes first, with the rest of its batch. */
	if (!rx->has_packet && !shfi_rx_socket_read(rx, fd))
		return false;
	shfi_channel_keep_hot(&roce->channel);
	for (bool more = rx->has_packet || shfi_rx_socket_next(rx); more;
	     more = shfi_rx_socket_next(rx)) {
		if (unlikely(!deliver(roce)))
			shfi_count(&roce->channel, SHFI_COUNT_UDP_MISADDRESSED,
				   1);
		if (!shfi_channel_finish_packet(&roce->channel))
			break;
		roce->attended++;
		if (by_poller || !shfi_is_one_sided(rx->packet.header.op,
						    rx->packet.header.flags))
			continue;
		roce->attended = 0;
		WRITE_ONCE(roce->channel.has_served, true);
	}
	for (; roce->locked_lanes; roce->locked_lanes &= roce->locked_lanes - 1)
		shfi_channel_unlock_nested(
			&roce->lanes[__builtin_ctz(roce->locked_lanes)].channel);
	return true;
}
