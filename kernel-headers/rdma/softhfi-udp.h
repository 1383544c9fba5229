/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Converts between an IP route and the address and control messages of sendmsg() and recvmsg(). */
#ifndef SHFI_UDP_H
#define SHFI_UDP_H

#include <rdma/softhfi-ip.h>

#ifdef __KERNEL__
#include <linux/in.h>
#include <linux/ipv6.h>
#include <linux/socket.h>
#include <linux/udp.h>
#else
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#endif

union shfi_socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* The peer address and the control messages of one datagram. */
struct shfi_udp_control {
	union shfi_socket_address peer;
	__u32 peer_size, control_size;
	__aligned_u64 control[20];
};

/* Fills in @address for the RoCE port at @gid, and returns the size of the address. */
static inline __u32 shfi_socket_address(union shfi_socket_address *address,
					const __u8 *gid, __u32 ifindex)
{
	memset(address, 0, sizeof(*address));
	/* The two families have the port in the same place. */
	shfi_put_be((__u8 *)&address->ipv4.sin_port, 2, SHFI_ROCE_PORT);
	if (shfi_gid_is_ipv4(gid)) {
		address->any.sa_family = AF_INET;
		memcpy(&address->ipv4.sin_addr, gid + SHFI_IPV4_OFFSET, 4);
		return sizeof(address->ipv4);
	}
	address->any.sa_family = AF_INET6;
	memcpy(&address->ipv6.sin6_addr, gid, SHFI_GID_SIZE);
	address->ipv6.sin6_scope_id = ifindex;
	return sizeof(address->ipv6);
}

static inline void shfi_socket_gid(const union shfi_socket_address *address,
				   __u8 *gid)
{
	if (address->any.sa_family == AF_INET)
		shfi_gid_from_ipv4(gid, &address->ipv4.sin_addr);
	else
		memcpy(gid, &address->ipv6.sin6_addr, SHFI_GID_SIZE);
}

static inline __u16 shfi_socket_port(const union shfi_socket_address *address)
{
	return shfi_get_be((const __u8 *)&address->ipv4.sin_port, 2);
}

static inline void shfi_cmsg_add(struct shfi_udp_control *cmsg, int level,
				 int type, const void *value, size_t size)
{
	struct cmsghdr header = { .cmsg_len = CMSG_LEN(size),
				  .cmsg_level = level,
				  .cmsg_type = type };
	char *end = (char *)cmsg->control + cmsg->control_size;

	memset(end, 0, CMSG_SPACE(size));
	memcpy(end, &header, sizeof(header));
	memcpy(end + CMSG_LEN(0), value, size);
	cmsg->control_size += CMSG_SPACE(size);
}

/* With a nonzero @segment size the datagram is a GSO batch, which the kernel cuts into packets. */
static inline void shfi_cmsg_write(struct shfi_udp_control *cmsg,
				   const struct shfi_ip_route *route,
				   __u16 segment)
{
	int class = route->traffic_class, hops = route->hop_limit;
	bool ipv4 = shfi_gid_is_ipv4(route->destination);
	int level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;

	cmsg->peer_size = shfi_socket_address(&cmsg->peer, route->destination,
					      route->ifindex);
	cmsg->control_size = 0;
	if (ipv4) {
		struct in_pktinfo from = { .ipi_ifindex = (int)route->ifindex };

		memcpy(&from.ipi_spec_dst, route->source + SHFI_IPV4_OFFSET, 4);
		shfi_cmsg_add(cmsg, level, IP_PKTINFO, &from, sizeof(from));
	} else {
		struct in6_pktinfo from = { .ipi6_ifindex =
						    (int)route->ifindex };

		memcpy(&from.ipi6_addr, route->source, SHFI_GID_SIZE);
		shfi_cmsg_add(cmsg, level, IPV6_PKTINFO, &from, sizeof(from));
	}
	if (class)
		shfi_cmsg_add(cmsg, level, ipv4 ? IP_TOS : IPV6_TCLASS, &class,
			      sizeof(class));
	/* Many programs ask for one hop, which Linux overrides for adapters too. */
	if (hops > 1)
		shfi_cmsg_add(cmsg, level, ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hops,
			      sizeof(hops));
	if (segment)
		shfi_cmsg_add(cmsg, IPPROTO_UDP, UDP_SEGMENT, &segment,
			      sizeof(segment));
}

/* Prepares @cmsg for a receive. Afterwards the caller must set control_size to what arrived. */
static inline struct shfi_udp_control *
shfi_cmsg_clear(struct shfi_udp_control *cmsg)
{
	cmsg->peer_size = sizeof(cmsg->peer);
	cmsg->control_size = sizeof(cmsg->control);
	return cmsg;
}

/*
 * The module passes NULL for @data, as kernel_sendmsg() and kernel_recvmsg() take that separately.
 */
static inline struct msghdr shfi_cmsg_message(struct shfi_udp_control *cmsg,
					      struct iovec *data)
{
	return (struct msghdr){
		.msg_name = &cmsg->peer,
		.msg_namelen = cmsg->peer_size,
		.msg_control = cmsg->control,
		.msg_controllen = cmsg->control_size,
#ifndef __KERNEL__
		.msg_iov = data,
		.msg_iovlen = 1,
#endif
	};
}

#define SHFI_CONTROL_KIND(level, type) ((level) << 8 | (type))

/* Fills in @route. Returns the segment size if GRO merged several packets, or else zero. */
static inline __u32 shfi_cmsg_read(const struct shfi_udp_control *cmsg,
				   struct shfi_ip_route *route)
{
	const struct cmsghdr *header;
	__u32 segment = 0;

	memset(route, 0, sizeof(*route));
	shfi_socket_gid(&cmsg->peer, route->source);
	route->source_port = shfi_socket_port(&cmsg->peer);
	for (size_t at = 0; at < cmsg->control_size;
	     at += CMSG_ALIGN(header->cmsg_len)) {
		const void *value =
			(const char *)cmsg->control + at + CMSG_LEN(0);
		const struct in6_pktinfo *ipv6 = value;
		const struct in_pktinfo *ipv4 = value;

		header = (const void *)((const char *)cmsg->control + at);
		switch (SHFI_CONTROL_KIND(header->cmsg_level,
					  header->cmsg_type)) {
		case SHFI_CONTROL_KIND(IPPROTO_IP, IP_PKTINFO):
			shfi_gid_from_ipv4(route->destination, &ipv4->ipi_addr);
			route->ifindex = ipv4->ipi_ifindex;
			break;
		case SHFI_CONTROL_KIND(IPPROTO_IPV6, IPV6_PKTINFO):
			memcpy(route->destination, &ipv6->ipi6_addr,
			       SHFI_GID_SIZE);
			route->ifindex = ipv6->ipi6_ifindex;
			break;
		case SHFI_CONTROL_KIND(IPPROTO_IP, IP_TOS):
			route->traffic_class = *(const __u8 *)value;
			break;
		case SHFI_CONTROL_KIND(IPPROTO_IPV6, IPV6_TCLASS):
			route->traffic_class = *(const int *)value;
			break;
		case SHFI_CONTROL_KIND(IPPROTO_IP, IP_TTL):
		case SHFI_CONTROL_KIND(IPPROTO_IPV6, IPV6_HOPLIMIT):
			route->hop_limit = *(const int *)value;
			break;
		case SHFI_CONTROL_KIND(IPPROTO_UDP, UDP_GRO):
			segment = *(const int *)value;
			break;
		}
	}
	return segment;
}

#endif
