// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* QP1 on the wire: management datagrams, as RoCEv2 packets. */
#include "udp.h"

#define UD_SEND_ONLY 0x64

struct packet {
	struct shfi_bth bth;
	__u8 qkey[4];
	__u8 source_qp[4];
	__u8 data[SHFI_MAD_SIZE];
	__u8 icrc[SHFI_ICRC_SIZE];
};

SHFI_ASSERT_SIZE(struct packet, SHFI_MAD_PACKET_SIZE);

/* Builds the packet for @mad, with zeroes in place of the ICRC. */
static void lay_out(__u8 to[SHFI_MAD_PACKET_SIZE], const struct shfi_mad *mad,
		    __u32 psn)
{
	struct packet *packet = (struct packet *)to;

	*packet = (struct packet){ .bth = { .opcode = UD_SEND_ONLY,
					    .flags = SHFI_BTH_MIGRATED } };
	SHFI_PUT(packet->bth.pkey, SHFI_DEFAULT_PKEY);
	SHFI_PUT(packet->bth.dest_qp, 1);
	SHFI_PUT(packet->bth.psn, psn);
	SHFI_PUT(packet->qkey, SHFI_QP1_QKEY);
	SHFI_PUT(packet->source_qp, 1);
	memcpy(packet->data, mad->data, sizeof(packet->data));
}

void shfi_mad_describe(struct shfi_captured_mad *captured,
		       const struct shfi_fabric_device *device,
		       const struct shfi_mad *mad, bool was_received)
{
	captured->record = (struct shfi_record){
		.route = mad->route,
		.framing = device->ifindex ? SHFI_FRAMED_ROCE :
					     SHFI_FRAMED_LOCAL,
		.slid = mad->slid,
		.dlid = mad->dlid,
		.was_received = was_received,
	};
	captured->record.route.source_port = SHFI_ROCE_PORT;
	lay_out(captured->packet, mad, 0);
}

int shfi_udp_send_mad(struct shfi_fabric *fabric, const struct shfi_mad *mad)
{
	struct shfi_fabric_udp *udp = fabric->udp;
	struct shfi_ip_route route = mad->route;
	__u8 packet[SHFI_MAD_PACKET_SIZE];
	struct shfi_udp_control cmsg;

	lay_out(packet, mad, udp->mad_psn++);
	route.source_port = udp->mad_port;
	shfi_icrc_seal(&route, packet, sizeof(packet), 0);
	shfi_cmsg_write(&cmsg, &route, 0);
	return shfi_socket_send(udp->mad_tx_socket, &cmsg, packet,
				sizeof(packet));
}

/* Returns the error counter for what is wrong with the packet, or zero if it is valid. */
static enum shfi_counter find_fault(struct shfi_fabric_udp *udp,
				    const struct shfi_ip_route *route,
				    const struct packet *packet, size_t size)
{
	if (size < SHFI_BTH_SIZE + SHFI_ICRC_SIZE)
		return SHFI_COUNT_UDP_MALFORMED;
	if (SHFI_GET(packet->bth.dest_qp) != 1)
		return SHFI_COUNT_UDP_MISADDRESSED;
	if (size != sizeof(*packet) || packet->bth.opcode != UD_SEND_ONLY)
		return SHFI_COUNT_UDP_MALFORMED;
	if (shfi_icrc_check(&udp->memo, route, (const __u8 *)packet, size, 0) <
	    0)
		return SHFI_COUNT_UDP_CORRUPT;
	if (SHFI_GET(packet->qkey) != SHFI_QP1_QKEY ||
	    !shfi_pkey_is_default(SHFI_GET(packet->bth.pkey)))
		return SHFI_COUNT_UDP_MISADDRESSED;
	return 0;
}

int shfi_udp_receive_mad(struct shfi_fabric *fabric, struct shfi_mad *mad,
			 struct shfi_fabric_device **device)
{
	struct shfi_udp_control cmsg;
	enum shfi_counter fault;
	struct packet packet;
	int size = shfi_socket_receive(fabric->udp->rx_sockets[0].socket, &cmsg,
				       &packet, sizeof(packet));

	if (size < 0)
		return size;
	mad->slid = mad->dlid = 0;
	shfi_cmsg_read(&cmsg, &mad->route);
	*device = shfi_device_for(fabric, &mad->route);
	if (!*device)
		return 0;
	fault = find_fault(fabric->udp, &mad->route, &packet, size);
	/* Local devices never send to one another by UDP, so a local source address is refused. */
	if (!shfi_device_at(fabric, mad->route.destination,
			    mad->route.ifindex) ||
	    shfi_device_at(fabric, mad->route.source, 0))
		fault = SHFI_COUNT_UDP_MISADDRESSED;
	if (fault) {
		(*device)->past->value[fault]++;
		*device = NULL;
	} else {
		memcpy(mad->data, packet.data, sizeof(mad->data));
	}
	return 0;
}
