// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Puts a packet into the outlet that it belongs to. */
#include "roce.h"
#include <common/log.h>

/* The first is always open, and serves where no other is to be had. */
static struct shfi_outlet *outlet_for(struct shfi_roce *roce, uint32_t dest_qp)
{
	struct shfi_outlet *outlet =
		&roce->datagrams[(dest_qp >> SHFI_QPN_BLOCK_BITS) %
				 SHFI_DATAGRAM_OUTLETS];

	if (unlikely(!outlet->port) && !roce->lacks_outlets)
		roce->lacks_outlets =
			shfi_roce_open_outlet(roce, outlet, false);
	return outlet->port ? outlet : roce->datagrams;
}

static enum shfi_send_result emit_datagram(struct shfi_roce *roce,
					   const struct shfi_outbound *outbound)
{
	struct shfi_outlet *outlet =
		outlet_for(roce, outbound->header->dest_qp);
	struct shfi_ip_route route;

	if (!shfi_roce_route(roce->network, &outbound->header->datagram.route,
			     &route)) {
		shfi_count(&roce->carrier.wire, SHFI_COUNT_UDP_SEND_ERRORS, 1);
		return shfi_refuse(
			SHFI_SENT,
			"dropped a datagram, as its source GID has been removed");
	}
	if (!shfi_outlet_retry(&roce->sender, outlet))
		return SHFI_BLOCKED;
	route.source_port = outlet->port;
	return shfi_sender_add(&roce->sender, outlet, &route, outbound) ?
		       SHFI_SENT :
		       SHFI_FAULT;
}

enum shfi_send_result shfi_roce_emit(struct shfi_carrier *carrier,
				     const struct shfi_outbound *outbound)
{
	struct shfi_roce *roce = shfi_roce_of(carrier);
	struct shfi_flow *flow = outbound->flow;

	WRITE_ONCE(roce->hot, true);
	if (!flow)
		return emit_datagram(roce, outbound);
	return shfi_sender_add(&roce->sender, &shfi_remote_of(flow)->outlet,
			       &shfi_udp_flow_of(flow)->route, outbound) ?
		       SHFI_SENT :
		       SHFI_FAULT;
}

bool shfi_roce_has_room(struct shfi_carrier *carrier, struct shfi_flow *flow)
{
	return !flow || !shfi_remote_of(flow)->outlet.held_count;
}

void shfi_roce_flush(struct shfi_carrier *carrier)
{
	struct shfi_roce *roce = shfi_roce_of(carrier);
	uint64_t now;

	shfi_sender_flush(&roce->sender);
	if (likely(!roce->sender.choked))
		return;
	now = shfi_now();
	if (now >= roce->retry_at) {
		roce->sender.choked = !shfi_roce_retry_outlets(roce);
		roce->retry_at = now + SHFI_RETRY_INTERVAL;
	}
	shfi_carrier_wake_at(carrier, roce->retry_at);
}
