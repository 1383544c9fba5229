// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Takes a sound packet to the QP that it is for, if its addresses are right. */
#include "../transport/codec.h"
#include "../transport/ud.h"
#include "../transport/xrc.h"
#include "roce.h"

/* As adapters do by default. */
#define CNP_INTERVAL (50 * SHFI_US)

static void refuse(struct shfi_roce *roce)
{
	shfi_count(&roce->carrier.wire, SHFI_COUNT_UDP_MISADDRESSED, 1);
}

static void count_arrival(struct shfi_roce *roce,
			  const struct shfi_packet *packet)
{
	shfi_count(&roce->carrier.wire, SHFI_COUNT_RX_PACKETS, 1);
	shfi_count(&roce->carrier.wire, SHFI_COUNT_RX_BYTES, packet->length);
}

static SHFI_COLD void notify_congestion(struct shfi_flow *flow)
{
	struct shfi_udp_flow *udp = shfi_udp_flow_of(flow);
	struct shfi_qp *qp = flow->qp;
	struct shfi_packet cnp = { .op = SHFI_OP_CNP,
				   .dest_qp = qp->xrc_target ?: qp->dest_qp };
	uint64_t now = shfi_now();

	shfi_count(qp->wire, SHFI_COUNT_ECN_MARKS, 1);
	if (now - udp->notified_at < CNP_INTERVAL)
		return;
	udp->notified_at = now;
	shfi_count(qp->wire, SHFI_COUNT_CNPS_SENT, 1);
	shfi_flow_say(flow, &cnp);
}

static SHFI_COLD void heed_congestion(struct shfi_flow *flow)
{
	shfi_count(flow->qp->wire, SHFI_COUNT_CNPS_RECEIVED, 1);
	shfi_flow_slow_down(flow);
	flow->course->congestion.paced_until = shfi_now() + SHFI_PACING_TIME;
}

static void take_packet(struct shfi_roce *roce, struct shfi_flow *flow,
			struct shfi_packet *packet)
{
	if (unlikely(packet->op == SHFI_OP_CNP)) {
		heed_congestion(flow);
		return;
	}
	count_arrival(roce, packet);
	if (unlikely((roce->receiver.current.route.traffic_class &
		      SHFI_ECN_MASK) == SHFI_ECN_CONGESTED) &&
	    packet->op != SHFI_OP_ACK)
		notify_congestion(flow);
	packet->mtu_shift = MAX(packet->mtu_shift, flow->qp->mtu_shift);
	/* An application that gets no completion may not be polling. */
	if (!roce->by_poller && packet->op != SHFI_OP_SEND &&
	    !shfi_op_is_response(packet->op) &&
	    !(packet->flags & SHFI_IMMEDIATE))
		WRITE_ONCE(roce->attended, 0);
	if (!shfi_op_is_response(packet->op))
		shfi_udp_flow_of(flow)->requested_at = roce->receiver.charge;
	if (!roce->engine.time)
		shfi_engine_note_time(&roce->engine);
	shfi_flow_receive(flow, packet);
}

static bool is_reply_to(const struct shfi_ip_route *in,
			const struct shfi_ip_route *out)
{
	return shfi_gid_equals(in->source, out->destination) &&
	       shfi_gid_equals(in->destination, out->source) &&
	       in->ifindex == out->ifindex;
}

static bool is_for_our_device(const struct shfi_roce *roce)
{
	const struct shfi_ip_route *route = &roce->receiver.current.route;

	return shfi_roce_has_address(roce->network, route->destination,
				     route->ifindex);
}

static void deliver_datagram(struct shfi_roce *roce, uint32_t qpn)
{
	struct shfi_binding *binding =
		shfi_slot_ud_qp(shfi_qp_slot(roce->carrier.directory, qpn));
	struct shfi_inbound *inbound = &roce->receiver.current;
	struct ibv_grh grh;

	if (!binding) {
		refuse(roce);
		return;
	}
	count_arrival(roce, &inbound->packet);
	inbound->packet.datagram.sl = shfi_network_type(inbound->route.source);
	shfi_put_grh((uint8_t *)&grh, &inbound->route, inbound->size,
		     inbound->id);
	if (!shfi_carrier_deliver_datagram(&roce->carrier, binding,
					   &inbound->packet, &grh))
		shfi_count(&roce->carrier.wire, SHFI_COUNT_RX_REFUSED, 1);
}

static void deliver_multicast(struct shfi_roce *roce)
{
	const struct shfi_ip_route *route = &roce->receiver.current.route;
	uint32_t place = 0, qpn;

	/* From another interface of this host, it has come by the rings. */
	if (shfi_roce_has_address(roce->network, route->source, 0))
		return;
	while ((qpn = shfi_roce_next_subscriber(roce, route->destination,
						&place)))
		deliver_datagram(roce, qpn);
	if (!place)
		refuse(roce);
}

void shfi_roce_deliver(struct shfi_receiver *receiver)
{
	struct shfi_roce *roce =
		container_of(receiver, struct shfi_roce, receiver);
	struct shfi_packet *packet = &receiver->current.packet;
	struct shfi_qp_slot *slot =
		shfi_qp_slot(roce->carrier.directory, packet->dest_qp);

	if (roce->attended < UINT8_MAX)
		WRITE_ONCE(roce->attended, roce->attended + 1);
	if (unlikely(shfi_op_is_datagram(packet->op))) {
		if (packet->dest_qp == SHFI_MULTICAST_QPN)
			deliver_multicast(roce);
		else if (is_for_our_device(roce))
			deliver_datagram(roce, packet->dest_qp);
		else
			refuse(roce);
	} else if (likely(slot && READ_ONCE(slot->carrier) == &roce->carrier &&
			  is_reply_to(&receiver->current.route,
				      &shfi_udp_flow_of(slot->binding->flow)
					       ->route))) {
		take_packet(roce, slot->binding->flow, packet);
	} else if (!shfi_xrc_deliver(&roce->carrier, slot, packet)) {
		refuse(roce);
	}
}

bool shfi_roce_is_from_peer(struct shfi_carrier *carrier,
			    const struct shfi_target *target)
{
	struct shfi_roce *roce = shfi_roce_of(carrier);

	return target->address.reach == SHFI_REACHES_HOST &&
	       is_for_our_device(roce) &&
	       shfi_gid_equals(roce->receiver.current.route.source,
			       target->attr.ah_attr.grh.dgid.raw);
}

/* An XRC target's responder gets its flow from its first packet. */
void shfi_roce_deliver_to_stand_in(struct shfi_carrier *carrier,
				   struct shfi_binding *binding,
				   const struct shfi_packet *packet)
{
	struct shfi_roce *roce = shfi_roce_of(carrier);
	const struct shfi_ip_route *in = &roce->receiver.current.route;
	struct shfi_ip_route out = { .ifindex = in->ifindex,
				     .traffic_class = in->traffic_class };
	struct shfi_packet request = *packet;
	struct shfi_flow *flow = binding->flow;

	if (!flow) {
		memcpy(out.source, in->destination, SHFI_GID_SIZE);
		memcpy(out.destination, in->source, SHFI_GID_SIZE);
		if (shfi_roce_open_flow(roce, binding, &out,
					binding->qp.dest_qp, &flow))
			return;
		shfi_flow_attach(flow, binding);
	}
	take_packet(roce, flow, &request);
}
