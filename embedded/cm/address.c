// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* IPv4, IPv6 and InfiniBand socket addresses, and their forms in a request. */
#include "cm.h"

#define PORT_BITS 16

size_t shfi_cm_address_size(const union shfi_cm_address *address)
{
	switch (address->family) {
	case AF_INET:
		return sizeof(address->ipv4);
	case AF_INET6:
		return sizeof(address->ipv6);
	case AF_IB:
		return sizeof(address->ib);
	default:
		return 0;
	}
}

uint16_t shfi_cm_port(const union shfi_cm_address *address)
{
	if (address->family == AF_IB)
		return SHFI_GET(address->ib.service_id) &
		       SHFI_GET(address->ib.service_id_mask);
	/* sockaddr_in and sockaddr_in6 have the port at the same offset. */
	return ntohs(address->ipv4.sin_port);
}

void shfi_cm_set_port(union shfi_cm_address *address, uint16_t port)
{
	if (address->family == AF_IB) {
		shfi_put_be(address->ib.service_id + 6, 2, port);
		SHFI_PUT(address->ib.service_id_mask, UINT64_MAX);
	} else {
		address->ipv4.sin_port = htons(port);
	}
}

uint64_t shfi_cm_service_id(const struct shfi_cm_id *id,
			    const union shfi_cm_address *address)
{
	if (address->family == AF_IB)
		return SHFI_GET(address->ib.service_id);
	return (uint64_t)id->port_space << PORT_BITS | shfi_cm_port(address);
}

void shfi_cm_gid_address(union shfi_cm_address *address, const uint8_t *gid,
			 uint16_t pkey, uint64_t service_id)
{
	address->ib = (struct shfi_sockaddr_ib){ .family = AF_IB };
	SHFI_PUT(address->ib.pkey, pkey);
	memcpy(address->ib.gid, gid, SHFI_GID_SIZE);
	SHFI_PUT(address->ib.service_id, service_id);
	SHFI_PUT(address->ib.service_id_mask, UINT64_MAX);
}

static void encode_host(uint8_t host[16], const union shfi_cm_address *address)
{
	if (address->family == AF_INET)
		memcpy(host + SHFI_IPV4_OFFSET, &address->ipv4.sin_addr,
		       sizeof(struct in_addr));
	else
		memcpy(host, &address->ipv6.sin6_addr, sizeof(struct in6_addr));
}

void shfi_cm_encode_ip(struct shfi_cm_ip_header *header,
		       const struct shfi_cm_id *id)
{
	header->ip_version = (id->source.family == AF_INET ? 4 : 6) << 4;
	SHFI_PUT(header->source_port, shfi_cm_port(&id->source));
	encode_host(header->source, &id->source);
	encode_host(header->destination, &id->destination);
}

static void decode_host(union shfi_cm_address *address, unsigned int version,
			const uint8_t host[16], uint16_t port)
{
	memset(address, 0, sizeof(*address));
	address->family = version == 4 ? AF_INET : AF_INET6;
	if (version == 4)
		memcpy(&address->ipv4.sin_addr, host + SHFI_IPV4_OFFSET,
		       sizeof(struct in_addr));
	else
		memcpy(&address->ipv6.sin6_addr, host, sizeof(struct in6_addr));
	shfi_cm_set_port(address, port);
}

bool shfi_cm_decode_ip(const struct shfi_cm_ip_header *header, uint16_t port,
		       union shfi_cm_address *source,
		       union shfi_cm_address *destination)
{
	unsigned int version = shfi_cm_ip_version(header);

	if (version != 4 && version != 6)
		return false;
	decode_host(source, version, header->destination, port);
	decode_host(destination, version, header->source,
		    SHFI_GET(header->source_port));
	return true;
}
