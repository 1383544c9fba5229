/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * RoCEv2's invariant CRC. On IPv4 it covers the header's id, which a UDP socket
 * neither sets nor shows. A sender knows what Linux will choose, and a receiver
 * solves for it.
 */
#ifndef SHFI_ICRC_H
#define SHFI_ICRC_H

#include <rdma/softhfi-ip.h>

#ifdef __KERNEL__
#include <linux/crc32.h>
#define shfi_crc32(crc, data, size) (~crc32_le(~(crc), data, size))
#else
#include <libdeflate.h>
#define shfi_crc32 libdeflate_crc32
#endif

/* Polynomials, with the lowest power in the highest bit. */
#define SHFI_CRC_POLYNOMIAL 0xedb88320U
#define SHFI_CRC_ONE 0x80000000U
#define SHFI_CRC_INVERSE_X 0xdb710641U

#define SHFI_ICRC_MEMOS 16

/*
 * Caches shfi_icrc_factor() by packet size, as it costs as much as checking a packet. Starts
 * zeroed.
 */
struct shfi_icrc_memo {
	__u32 sizes[SHFI_ICRC_MEMOS], factors[SHFI_ICRC_MEMOS];
};

/* @size is that of the UDP payload, which holds a BTH and an ICRC at least. */
static inline __u32 shfi_icrc(const struct shfi_ip_route *route,
			      const __u8 *packet, size_t size, __u16 id)
{
	enum {
		NO_LRH = 8,
		SHORT = 48
	};
	__u8 headers[NO_LRH + SHFI_GRH_SIZE + SHFI_UDP_HEADER_SIZE + SHORT];
	__u8 *ip = shfi_put_ip_header(headers + NO_LRH, route, size, id);
	__u8 *udp = headers + NO_LRH + SHFI_GRH_SIZE;
	__u8 *bth = udp + SHFI_UDP_HEADER_SIZE;
	size_t covered = size - SHFI_ICRC_SIZE;
	/*
	 * A CRC call on a few bytes is slow, so a short packet goes in one call with the headers.
	 */
	size_t copied = covered <= SHORT ? covered : SHFI_BTH_SIZE;
	__u32 crc;

	/* What a router may change counts as all ones. */
	memset(ip - NO_LRH, 0xff, NO_LRH);
	if (udp - ip == SHFI_IPV4_HEADER_SIZE) {
		ip[1] = ip[8] = ip[10] = ip[11] = 0xff;
	} else {
		ip[0] |= 0x0f;
		ip[1] = ip[2] = ip[3] = ip[7] = 0xff;
	}
	shfi_put_be(udp, 2, route->source_port);
	shfi_put_be(udp + 2, 2, SHFI_ROCE_PORT);
	shfi_put_be(udp + 4, 2, SHFI_UDP_HEADER_SIZE + size);
	shfi_put_be(udp + 6, 2, 0xffff);
	memcpy(bth, packet, copied);
	((struct shfi_bth *)bth)->congestion = 0xff;

	crc = shfi_crc32(0U, ip - NO_LRH, bth + copied - (ip - NO_LRH));
	if (copied < covered)
		crc = shfi_crc32(crc, packet + copied, covered - copied);
	return crc;
}

static inline void shfi_icrc_seal(const struct shfi_ip_route *route,
				  __u8 *packet, size_t size, __u16 id)
{
	shfi_put_be(packet + size - SHFI_ICRC_SIZE, SHFI_ICRC_SIZE,
		    __builtin_bswap32(shfi_icrc(route, packet, size, id)));
}

/* Updates the ICRC of a packet for a different IPv4 id. An ICRC that was wrong stays wrong. */
static inline void shfi_icrc_renumber(const struct shfi_ip_route *route,
				      __u8 *packet, size_t size, __u16 old_id,
				      __u16 id)
{
	__u8 *icrc = packet + size - SHFI_ICRC_SIZE;
	__u32 change = shfi_icrc(route, packet, size, old_id) ^
		       shfi_icrc(route, packet, size, id);

	shfi_put_be(icrc, SHFI_ICRC_SIZE,
		    shfi_get_be(icrc, SHFI_ICRC_SIZE) ^
			    __builtin_bswap32(change));
}

static inline __u32 shfi_crc_multiply(__u32 a, __u32 b)
{
	__u32 product = 0;

	for (; a; a <<= 1) {
		product ^= -(a >> 31) & b;
		b = b >> 1 ^ (-(b & 1) & SHFI_CRC_POLYNOMIAL);
	}
	return product;
}

/* The polynomial that runs a CRC backwards, from the end of the packet to the IPv4 id. */
static inline __u32 shfi_icrc_factor(struct shfi_icrc_memo *memo, size_t size)
{
	size_t bits = 8 * (SHFI_IPV4_HEADER_SIZE - 4 + SHFI_UDP_HEADER_SIZE +
			   size - SHFI_ICRC_SIZE);
	__u32 factor = SHFI_CRC_ONE, power = SHFI_CRC_INVERSE_X;
	size_t slot = size / 4 % SHFI_ICRC_MEMOS;

	if (memo->sizes[slot] == size)
		return memo->factors[slot];
	for (; bits; bits >>= 1) {
		if (bits & 1)
			factor = shfi_crc_multiply(factor, power);
		power = shfi_crc_multiply(power, power);
	}
	memo->sizes[slot] = size;
	memo->factors[slot] = factor;
	return factor;
}

/* Returns the id that makes the ICRC right, or -1. It is quickest if that is @guess. */
static inline int shfi_icrc_check(struct shfi_icrc_memo *memo,
				  const struct shfi_ip_route *route,
				  const __u8 *packet, size_t size, __u16 guess)
{
	__u32 difference =
		shfi_icrc(route, packet, size, guess) ^
		__builtin_bswap32(shfi_get_be(packet + size - SHFI_ICRC_SIZE,
					      SHFI_ICRC_SIZE));

	if (!difference)
		return guess;
	if (!shfi_gid_is_ipv4(route->destination))
		return -1;
	/*
	 * A CRC is linear, so this gives the difference in the four header bytes that start at the
	 * id.
	 */
	difference =
		shfi_crc_multiply(difference, shfi_icrc_factor(memo, size));
	return difference >> 16 ? -1 :
				  guess ^ (int)((difference & 0xff) << 8 |
						difference >> 8);
}

#endif
