// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Route resolution: the source and destination GIDs of an id's packets. */
#include <unistd.h>

#include "cm.h"

static void gid_of(const union shfi_cm_address *address, uint8_t *gid)
{
	if (address->family == AF_INET)
		shfi_gid_from_ipv4(gid, &address->ipv4.sin_addr);
	else
		memcpy(gid, shfi_cm_long_host(address), SHFI_GID_SIZE);
}

bool shfi_cm_has_gid(const union shfi_cm_address *address, const uint8_t *gid)
{
	uint8_t own[SHFI_GID_SIZE];

	gid_of(address, own);
	return shfi_gid_equals(own, gid);
}

bool shfi_cm_is_on_device(const struct shfi_cm_id *id,
			  const union shfi_cm_address *address)
{
	uint8_t gid[SHFI_GID_SIZE];

	gid_of(address, gid);
	return id->ifindex ? shfi_device_find_gid(id->device, gid) >= 0 :
			     shfi_cm_own_port(id, gid) != SHFI_NO_PORT;
}

/* Lets the kernel choose the source address, as it would for any socket on the interface. */
static int choose_source(struct shfi_ip_route *route)
{
	union shfi_socket_address address;
	socklen_t size = shfi_socket_address(&address, route->destination,
					     route->ifindex);
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0),
	    err = 0;

	if (fd < 0)
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &route->ifindex,
		       sizeof(route->ifindex)) ||
	    connect(fd, &address.any, size) ||
	    getsockname(fd, &address.any, &size))
		err = -errno;
	close(fd);
	shfi_socket_gid(&address, route->source);
	return err;
}

int shfi_cm_find_route(const struct shfi_cm_id *id,
		       const union shfi_cm_address *destination,
		       struct shfi_ip_route *route)
{
	int err = 0;

	*route = (struct shfi_ip_route){ .ifindex = id->device->ifindex };
	if (destination->family == AF_IB || shfi_cm_is_wildcard(destination) ||
	    shfi_cm_is_loopback(destination)) {
		shfi_device_gid(id->device, SHFI_PORT, 0, route->source);
		shfi_device_gid(id->device, SHFI_PORT, 0, route->destination);
		return 0;
	}
	gid_of(destination, route->destination);
	if (!shfi_cm_is_wildcard(&id->source))
		gid_of(&id->source, route->source);
	else if (shfi_cm_is_on_device(id, destination))
		gid_of(destination, route->source);
	else
		err = choose_source(route);
	if (!err && (shfi_device_find_gid(id->device, route->source) < 0 ||
		     shfi_gid_is_ipv4(route->source) !=
			     shfi_gid_is_ipv4(route->destination)))
		err = -ENETUNREACH;
	return err;
}

struct shfi_ip_route shfi_cm_reverse(const struct shfi_ip_route *route)
{
	struct shfi_ip_route reverse = { .ifindex = route->ifindex };

	memcpy(reverse.source, route->destination, SHFI_GID_SIZE);
	memcpy(reverse.destination, route->source, SHFI_GID_SIZE);
	return reverse;
}

void shfi_cm_assume_path(struct shfi_cm_id *id)
{
	const struct shfi_subnet_port *ports = shfi_fabric.subnet->ports;
	struct shfi_path_record *path = &id->path;

	*path = (struct shfi_path_record){
		.hop_limit = id->ifindex ? SHFI_CM_HOP_LIMIT : 0,
		.traffic_class = id->type_of_service,
		.reversible_and_count = SHFI_REVERSIBLE,
		.mtu = SHFI_EXACTLY | id->mtu,
		.rate = SHFI_EXACTLY | SHFI_RATE_100_GBPS,
		.lifetime = SHFI_EXACTLY | SHFI_PACKET_LIFETIME
	};
	SHFI_PUT(path->service_id, shfi_cm_service_id(id, &id->destination));
	memcpy(path->sgid, id->route.source, SHFI_GID_SIZE);
	memcpy(path->dgid, id->route.destination, SHFI_GID_SIZE);
	SHFI_PUT(path->slid, shfi_short_lid(ports[id->port].lid));
	SHFI_PUT(path->dlid, shfi_short_lid(ports[id->peer_port].lid));
	SHFI_PUT(path->pkey, shfi_cm_pkey(id));
}

/* As in Linux, an InfiniBand path has a GRH if its hop limit is above one. */
void shfi_cm_address_vector(const struct shfi_cm_id *id,
			    const struct shfi_ip_route *route,
			    struct ib_uverbs_ah_attr *attr)
{
	const struct shfi_path_record *path = &id->path;

	attr->dlid = SHFI_GET(path->dlid);
	attr->src_path_bits =
		SHFI_GET(path->slid) &
		shfi_path_bits(&shfi_fabric.subnet->ports[id->port]);
	attr->sl = SHFI_GET(path->qos_class_and_sl) & 15;
	attr->static_rate = path->rate & SHFI_SELECTED_VALUE ?:
							       SHFI_RATE_100_GBPS;
	attr->port_num = shfi_cm_port_number(id);
	if (!id->ifindex && path->hop_limit <= 1)
		return;
	attr->is_global = true;
	memcpy(attr->grh.dgid, route->destination, SHFI_GID_SIZE);
	attr->grh.sgid_index =
		id->ifindex ? shfi_device_find_gid(id->device, route->source) :
			      0;
	attr->grh.hop_limit = id->ifindex ? SHFI_CM_HOP_LIMIT : path->hop_limit;
	attr->grh.traffic_class = id->type_of_service;
}
