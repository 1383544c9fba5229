/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* GIDs as IP addresses, and the IP header of a RoCEv2 packet. */
#ifndef SHFI_IP_H
#define SHFI_IP_H

#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <stdbool.h>
#include <string.h>
#endif
#include <linux/types.h>

#define SHFI_ROCE_PORT 4791
#define SHFI_GID_SIZE 16
#define SHFI_IPV4_OFFSET 12

#define SHFI_GRH_SIZE 40
#define SHFI_IPV4_HEADER_SIZE 20
#define SHFI_UDP_HEADER_SIZE 8
#define SHFI_BTH_SIZE 12
#define SHFI_DETH_SIZE 8
#define SHFI_ICRC_SIZE 4

#define SHFI_PROTOCOL_UDP 17
#define SHFI_DONT_FRAGMENT 0x4000

static inline void shfi_put_be(__u8 *to, size_t size, __u64 value)
{
	for (; size--; value >>= 8)
		to[size] = (__u8)value;
}

static inline __u64 shfi_get_be(const __u8 *from, size_t size)
{
	__u64 value = 0;

	while (size--)
		value = value << 8 | *from++;
	return value;
}

/* For fields that are arrays of bytes, most significant first. */
#define SHFI_PUT(field, value) shfi_put_be(field, sizeof(field), value)
#define SHFI_GET(field) shfi_get_be(field, sizeof(field))

/* InfiniBand's base transport header. */
struct shfi_bth {
	__u8 opcode;
	__u8 flags; /* solicited, migrated, pad and version: 7, 6, 5:4 and 3:0 */
	__u8 pkey[2];
	__u8 congestion;
	__u8 dest_qp[3];
	__u8 ack_request; /* 7 */
	__u8 psn[3];
};

#define SHFI_BTH_MIGRATED 0x40
#define SHFI_BTH_FECN 0x80
#define SHFI_BTH_BECN 0x40

/* Whether @pkey is the default partition's, as either a full or a limited member. */
static inline bool shfi_pkey_is_default(__u16 pkey)
{
	return (pkey & 0x7fff) == 0x7fff;
}

/* What a packet's IP and UDP headers say, and the interface that it takes. */
struct shfi_ip_route {
	__u8 source[SHFI_GID_SIZE];
	__u8 destination[SHFI_GID_SIZE];
	__u32 ifindex;
	__u16 source_port;
	__u8 traffic_class;
	__u8 hop_limit;
};

static inline bool shfi_gid_equals(const __u8 *a, const __u8 *b)
{
	return !memcmp(a, b, SHFI_GID_SIZE);
}

static inline bool shfi_gid_is_ipv4(const __u8 *gid)
{
	return !memcmp(gid, "\0\0\0\0\0\0\0\0\0\0\xff\xff", SHFI_IPV4_OFFSET);
}

static inline void shfi_gid_from_ipv4(__u8 *gid, const void *address)
{
	memset(gid, 0, SHFI_IPV4_OFFSET);
	shfi_put_be(gid + SHFI_IPV4_OFFSET - 2, 2, 0xffff);
	memcpy(gid + SHFI_IPV4_OFFSET, address, 4);
}

static inline bool shfi_gid_is_multicast(const __u8 *gid)
{
	return shfi_gid_is_ipv4(gid) ? gid[SHFI_IPV4_OFFSET] >> 4 == 0xe :
				       gid[0] == 0xff;
}

static inline bool shfi_gid_is_link_local(const __u8 *gid)
{
	return gid[0] == 0xfe && gid[1] >> 6 == 2;
}

/*
 * Writes the IP header for @size bytes of UDP payload so that it ends where @area
 * does, with no checksum. Returns where it begins.
 */
static inline __u8 *shfi_put_ip_header(__u8 area[SHFI_GRH_SIZE],
				       const struct shfi_ip_route *route,
				       size_t size, __u16 id)
{
	__u8 *ipv4 = area + SHFI_GRH_SIZE - SHFI_IPV4_HEADER_SIZE;

	size += SHFI_UDP_HEADER_SIZE;
	if (!shfi_gid_is_ipv4(route->destination)) {
		shfi_put_be(area, 4, 6U << 28 | route->traffic_class << 20);
		shfi_put_be(area + 4, 2, size);
		area[6] = SHFI_PROTOCOL_UDP;
		area[7] = route->hop_limit;
		memcpy(area + 8, route->source, SHFI_GID_SIZE);
		memcpy(area + 24, route->destination, SHFI_GID_SIZE);
		return area;
	}
	ipv4[0] = 4 << 4 | SHFI_IPV4_HEADER_SIZE / 4;
	ipv4[1] = route->traffic_class;
	shfi_put_be(ipv4 + 2, 2, SHFI_IPV4_HEADER_SIZE + size);
	shfi_put_be(ipv4 + 4, 2, id);
	shfi_put_be(ipv4 + 6, 2, SHFI_DONT_FRAGMENT);
	ipv4[8] = route->hop_limit;
	ipv4[9] = SHFI_PROTOCOL_UDP;
	shfi_put_be(ipv4 + 10, 2, 0);
	memcpy(ipv4 + 12, route->source + SHFI_IPV4_OFFSET, 4);
	memcpy(ipv4 + 16, route->destination + SHFI_IPV4_OFFSET, 4);
	return ipv4;
}

/* Writes what a UD receive holds in place of a GRH. Readers recognise IPv4 by its checksum. */
static inline void shfi_put_grh(__u8 area[SHFI_GRH_SIZE],
				const struct shfi_ip_route *route, size_t size,
				__u16 id)
{
	__u8 *header = shfi_put_ip_header(area, route, size, id);
	__u32 sum = 0;

	if (header == area)
		return;
	memset(area, 0, header - area);
	for (int at = 0; at < SHFI_IPV4_HEADER_SIZE; at += 2)
		sum += shfi_get_be(header + at, 2);
	sum = (sum & 0xffff) + (sum >> 16);
	shfi_put_be(header + 10, 2, ~(sum + (sum >> 16)));
}

#endif
