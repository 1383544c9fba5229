// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Puts a packet into the headers of its link. ERF lets one file hold both kinds. */
#include <endian.h>
#include <rdma/softhfi-icrc.h>

#include "capture.h"

#define ERF_ETHERNET 2
#define ERF_INFINIBAND 21
#define ERF_VARYING_LENGTH 4
#define ERF_ETHERNET_PADDING 2

#define NEXT_IS_BTH 2
#define NEXT_IS_GRH 3
#define GRH_NEXT_IS_BTH 0x1b
#define VCRC_SIZE 2

struct erf_header {
	uint64_t time; /* little-endian seconds, with 32 bits of fraction */
	uint8_t type, flags;
	uint8_t record_length[2], losses[2], wire_length[2];
};

struct lrh {
	uint8_t lane_and_version, sl_and_next;
	uint8_t dlid[2], words[2], slid[2];
};

struct grh {
	uint8_t version_class_and_flow[4];
	uint8_t length[2];
	uint8_t next, hop_limit;
	uint8_t source[SHFI_GID_SIZE], destination[SHFI_GID_SIZE];
};

struct ethernet_header {
	uint8_t destination[6], source[6], type[2];
};

struct udp_header {
	uint8_t source[2], destination[2], length[2], checksum[2];
};

static uint8_t *put_infiniband(uint8_t *to,
			       const struct shfi_captured_packet *captured)
{
	const struct shfi_record *record = &captured->record;
	size_t grh_size =
		record->framing == SHFI_FRAMED_GLOBAL ? sizeof(struct grh) : 0;
	struct lrh lrh = { .sl_and_next =
				   record->sl << 4 |
				   (grh_size ? NEXT_IS_GRH : NEXT_IS_BTH) };
	struct grh grh = { .next = GRH_NEXT_IS_BTH,
			   .hop_limit = record->route.hop_limit };

	SHFI_PUT(lrh.dlid, record->dlid);
	SHFI_PUT(lrh.slid, record->slid);
	SHFI_PUT(lrh.words, (sizeof(lrh) + grh_size + captured->size) / 4);
	SHFI_PUT(grh.version_class_and_flow,
		 6U << 28 | record->route.traffic_class << 20 |
			 record->flow_label);
	SHFI_PUT(grh.length, captured->size);
	memcpy(grh.source, record->route.source, SHFI_GID_SIZE);
	memcpy(grh.destination, record->route.destination, SHFI_GID_SIZE);

	to = mempcpy(mempcpy(to, &lrh, sizeof(lrh)), &grh, grh_size);
	to = mempcpy(to, captured->packet, captured->size);
	memset(to, 0, VCRC_SIZE);
	return to + VCRC_SIZE;
}

/* A socket shows no Ethernet addresses, so they are left zero. */
static uint8_t *put_roce(uint8_t *to,
			 const struct shfi_captured_packet *captured)
{
	const struct shfi_record *record = &captured->record;
	bool is_ipv4 = shfi_gid_is_ipv4(record->route.destination);
	size_t ip_size = is_ipv4 ? SHFI_IPV4_HEADER_SIZE : SHFI_GRH_SIZE;
	struct ethernet_header ethernet = {};
	struct udp_header udp = {};
	uint8_t ip[SHFI_GRH_SIZE];

	SHFI_PUT(ethernet.type, is_ipv4 ? 0x0800 : 0x86dd);
	shfi_put_grh(ip, &record->route, captured->size, record->ip_id);
	SHFI_PUT(udp.source, record->route.source_port);
	SHFI_PUT(udp.destination, SHFI_ROCE_PORT);
	SHFI_PUT(udp.length, sizeof(udp) + captured->size);

	to = mempcpy(to, &ethernet, sizeof(ethernet));
	to = mempcpy(to, ip + sizeof(ip) - ip_size, ip_size);
	to = mempcpy(to, &udp, sizeof(udp));
	memcpy(to, captured->packet, captured->size);
	if (!record->has_icrc)
		shfi_icrc_seal(&record->route, to, captured->size,
			       record->ip_id);
	return to + captured->size;
}

size_t shfi_frame(uint8_t to[SHFI_MOST_FRAMED],
		  const struct shfi_captured_packet *captured)
{
	uint64_t seconds = captured->record.time / SHFI_NS_PER_SECOND;
	uint64_t rest = captured->record.time % SHFI_NS_PER_SECOND;
	bool is_roce = captured->record.framing == SHFI_FRAMED_ROCE;
	struct erf_header header = {
		.time = htole64(seconds << 32 |
				(rest << 32) / SHFI_NS_PER_SECOND),
		.type = is_roce ? ERF_ETHERNET : ERF_INFINIBAND,
		.flags = ERF_VARYING_LENGTH,
	};
	uint8_t *start = to + sizeof(header) +
			 (is_roce ? ERF_ETHERNET_PADDING : 0),
		*end;

	memset(to, 0, start - to);
	end = is_roce ? put_roce(start, captured) :
			put_infiniband(start, captured);
	SHFI_PUT(header.record_length, end - to);
	SHFI_PUT(header.wire_length, end - start);
	memcpy(to, &header, sizeof(header));
	return end - to;
}
