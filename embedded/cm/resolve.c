// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Address resolution: choosing the source and destination addresses of an active id. */
#include "cm.h"

static void set_host(const struct shfi_cm_id *id, union shfi_cm_address *to,
		     const union shfi_cm_address *from)
{
	uint16_t port = shfi_cm_port(to);

	if (to->family == AF_IB) {
		memcpy(to->ib.gid, id->route.source, SHFI_GID_SIZE);
		SHFI_PUT(to->ib.pkey, shfi_cm_pkey(id));
		return;
	}
	if (!shfi_cm_is_wildcard(from) && !shfi_cm_is_multicast(from))
		*to = *from;
	else if (to->family == AF_INET)
		to->ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		to->ipv6.sin6_addr = in6addr_loopback;
	shfi_cm_set_port(to, port);
}

/* On InfiniBand, and on loopback, both ends have the destination's address. */
static void set_source(struct shfi_cm_id *id,
		       const union shfi_cm_address *destination)
{
	union shfi_cm_address own = *destination;

	if (id->device->ifindex &&
	    shfi_cm_has_gid(destination, id->route.destination)) {
		if (own.family == AF_INET)
			memcpy(&own.ipv4.sin_addr,
			       id->route.source + SHFI_IPV4_OFFSET,
			       sizeof(own.ipv4.sin_addr));
		else
			memcpy(&own.ipv6.sin6_addr, id->route.source,
			       SHFI_GID_SIZE);
	}
	set_host(id, &id->source, &own);
}

/* RoCE reaches other hosts by IP, and InfiniBand other ports by their GIDs. */
static bool is_in_reach(const struct shfi_cm_id *id,
			const union shfi_cm_address *destination, bool is_local)
{
	if (shfi_cm_is_multicast(destination) ||
	    shfi_cm_is_ours(id, destination, is_local))
		return true;
	if (destination->family != AF_IB)
		return id->ifindex;
	return !id->ifindex &&
	       shfi_find_port_by_gid(shfi_fabric.subnet, destination->ib.gid) !=
		       SHFI_NO_PORT;
}

int shfi_cm_resolve(struct shfi_cm_id *id,
		    const struct shfi_cm_request *request)
{
	const union shfi_cm_address *source =
		(const void *)&request->in.resolve_addr.src_addr;
	const union shfi_cm_address *destination =
		(const void *)&request->in.resolve_addr.dst_addr;
	union shfi_cm_address wildcard = { .ib.family = destination->family };
	int err = 0;

	if (id->state == SHFI_CM_IDLE)
		err = shfi_cm_bind(id, source->family ? source : &wildcard,
				   request->source_is_local);
	if (err)
		return err;
	if (id->state != SHFI_CM_BOUND ||
	    id->source.family != destination->family)
		return -EINVAL;
	if (!is_in_reach(id, destination, request->destination_is_local))
		err = -EHOSTUNREACH;
	else if (id->ifindex)
		err = shfi_cm_find_route(id, destination, &id->route);
	else
		shfi_cm_find_ports(id, destination);
	if (err) {
		shfi_cm_raise(id, SHFI_CM_ADDR_ERROR, err);
		return 0;
	}
	memcpy(&id->destination, destination,
	       shfi_cm_address_size(destination));
	if (shfi_cm_is_for_any_host(&id->source))
		set_source(id, destination);
	if (shfi_cm_is_for_any_host(destination))
		set_host(id, &id->destination, &id->source);
	id->has_device = true;
	id->state = SHFI_CM_ADDRESSED;
	shfi_cm_raise(id, SHFI_CM_ADDR_RESOLVED, 0);
	return 0;
}
