// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns the packets of shared memory into those of a cable, for the capture file. */
#include "../transport/codec.h"
#include "tap.h"
#include "wrapper.h"

static void turn_around(struct shfi_ip_route *route)
{
	struct shfi_ip_route forward = *route;

	memcpy(route->source, forward.destination, SHFI_GID_SIZE);
	memcpy(route->destination, forward.source, SHFI_GID_SIZE);
}

static void describe_infiniband(const struct shfi_subnet *subnet,
				union shfi_path path,
				const struct shfi_address *address,
				struct shfi_record *record)
{
	uint32_t slid = shfi_path_slid(subnet, path);
	bool is_multicast = shfi_path_is_multicast(path);

	record->framing = address->global || shfi_lid_is_long(slid) ?
				  SHFI_FRAMED_GLOBAL :
				  SHFI_FRAMED_LOCAL;
	record->slid = shfi_short_lid(slid);
	record->dlid =
		is_multicast ?
			path.destination :
			shfi_short_lid(subnet->ports[path.destination].lid |
				       path.destination_bits);
	record->sl = path.sl;
	record->flow_label = address->route.class_and_flow &
			     IB_GRH_FLOWLABEL_MASK;
	record->route.traffic_class = address->route.class_and_flow >> 20;
	record->route.hop_limit = address->route.hop_limit;
	shfi_path_gid(subnet, path.source, path.source_bits,
		      record->route.source);
	if (is_multicast)
		memcpy(record->route.destination, address->route.dgid,
		       SHFI_GID_SIZE);
	else
		shfi_path_gid(subnet, path.destination, path.destination_bits,
			      record->route.destination);
}

static struct shfi_record describe(const struct shfi_channel *channel,
				   const struct shfi_qp *qp,
				   const struct shfi_header *header,
				   bool was_received)
{
	const struct shfi_endpoint_memory *memory = channel->memory;
	bool is_datagram = shfi_op_is_datagram(header->op);
	struct shfi_address address = {};
	struct shfi_record record = { .was_received = was_received,
				      .framing = SHFI_FRAMED_ROCE };

	if (is_datagram) {
		address.route = header->datagram.route;
		address.global = header->op == SHFI_OP_GLOBAL_DATAGRAM;
	} else if (qp) {
		address = qp->primary.address;
	}
	if (!memory->network.device) {
		describe_infiniband(channel->subnet, header->path, &address,
				    &record);
		return record;
	}
	shfi_path_ip_route(&memory->network, &address.route, &record.route);
	record.route.source_port = SHFI_ROCE_PORT;
	/* A datagram brings its sender's route. */
	if (was_received && !is_datagram)
		turn_around(&record.route);
	return record;
}

static void show_path(const struct shfi_subnet *subnet, struct shfi_bth *bth,
		      union shfi_path path)
{
	SHFI_PUT(bth->pkey, shfi_path_pkey(subnet, path));
	if (!(path.flags & SHFI_PATH_MIGRATED))
		bth->flags &= ~SHFI_BTH_MIGRATED;
	bth->congestion = (path.flags & SHFI_PATH_FECN ? SHFI_BTH_FECN : 0) |
			  (path.flags & SHFI_PATH_BECN ? SHFI_BTH_BECN : 0);
}

SHFI_COLD void shfi_capture(struct shfi_channel *channel,
			    const struct shfi_qp *qp,
			    const struct shfi_packet *packet, bool was_received)
{
	struct shfi_header rest = packet->header;
	struct shfi_record record = describe(channel, qp, &rest, was_received);
	uint8_t bytes[SHFI_MOST_CAPTURED];

	if (rest.op == SHFI_OP_PROBE || packet->source ||
	    (rest.path.flags & SHFI_PATH_BARRED))
		return;
	/* A peer that is not being captured puts many MTUs into one entry. */
	for (const char *payload = packet->payload;;) {
		struct shfi_header piece = rest;
		struct shfi_layout layout;

		shfi_header_cut(&piece, 1U << rest.mtu_shift);
		layout = shfi_codec_lay_out(&piece);
		shfi_codec_encode(bytes, layout, &piece);
		show_path(channel->subnet, (struct shfi_bth *)bytes,
			  piece.path);
		memcpy(bytes + layout.payload_offset, payload, piece.length);
		memset(bytes + layout.size - SHFI_ICRC_SIZE, 0, SHFI_ICRC_SIZE);
		shfi_tap(record, bytes, layout.size);
		if (piece.length == rest.length)
			return;
		payload += piece.length;
		shfi_header_skip(&rest, piece.length);
	}
}
