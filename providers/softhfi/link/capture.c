// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "capture.h"

#include "../capture/tap.h"
#include "../roce/codec.h"
#include "../roce/roce.h"
#include "link.h"

static void turn_around(struct shfi_ip_route *route)
{
	struct shfi_ip_route forward = *route;

	memcpy(route->source, forward.destination, SHFI_GID_SIZE);
	memcpy(route->destination, forward.source, SHFI_GID_SIZE);
}

static struct shfi_record describe(const struct shfi_link *link,
				   const struct shfi_binding *binding,
				   const struct shfi_packet *packet,
				   bool was_received)
{
	bool is_datagram = shfi_op_is_datagram(packet->op);
	struct shfi_address address =
		is_datagram ?
			(struct shfi_address){
				.route = packet->datagram.route,
				.sl = packet->datagram.sl,
				.global = packet->op == SHFI_OP_GLOBAL_DATAGRAM
			} :
			binding->address;
	struct shfi_record record = { .was_received = was_received };

	if (link->port->is_roce) {
		record.framing = SHFI_FRAMED_ROCE;
		shfi_roce_route(link->network, &address.route, &record.route);
		record.route.source_port = SHFI_ROCE_PORT;
	} else {
		record.framing = address.global ? SHFI_FRAMED_GLOBAL :
						  SHFI_FRAMED_LOCAL;
		record.slid = record.dlid = link->port->lid;
		record.sl = address.sl;
		record.flow_label = address.route.class_and_flow &
				    IB_GRH_FLOWLABEL_MASK;
		record.route.traffic_class = address.route.class_and_flow >> 20;
		record.route.hop_limit = address.route.hop_limit;
		memcpy(record.route.source, link->port->gid.raw, SHFI_GID_SIZE);
		memcpy(record.route.destination, address.route.dgid,
		       SHFI_GID_SIZE);
	}
	/* A datagram brings its sender's route. */
	if (was_received && !is_datagram)
		turn_around(&record.route);
	return record;
}

SHFI_COLD void shfi_lane_capture(struct shfi_lane *lane,
				 const struct shfi_binding *binding,
				 const struct shfi_packet *packet,
				 bool was_received)
{
	struct shfi_record record =
		describe(shfi_link_of(lane), binding, packet, was_received);
	uint32_t mtu = 1U << packet->mtu_shift, done = 0;
	struct shfi_packet piece = *packet;
	uint8_t bytes[SHFI_MOST_CAPTURED];

	if (packet->op == SHFI_OP_PROBE || packet->source)
		return;
	/* A peer that is not being captured puts many MTUs into one entry. */
	do {
		struct shfi_layout layout;

		piece.length = MIN(packet->length - done, mtu);
		piece.flags = packet->flags & ~(done ? SHFI_FIRST : 0) &
			      ~(done + piece.length < packet->length ?
					SHFI_FLAGS_OF_LAST :
					0);
		layout = shfi_roce_lay_out(&piece);
		shfi_roce_encode(bytes, layout, &piece, 0);
		if (piece.length)
			memcpy(bytes + layout.payload_offset,
			       (const char *)packet->payload + done,
			       piece.length);
		memset(bytes + layout.size - SHFI_ICRC_SIZE, 0, SHFI_ICRC_SIZE);
		shfi_tap(record, bytes, layout.size);
		done += piece.length;
		piece.psn = (piece.psn + 1) & SHFI_PSN_MASK;
	} while (done < packet->length);
}
