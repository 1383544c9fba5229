// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* On InfiniBand: which port an id uses, which its peer, and the path that the SA gives between them. */
#include <infiniband/verbs.h>

#include "cm.h"

/* For an id that is restored while it asks. */
#define USUAL_TIMEOUT_MS 2000

static uint32_t nth_port_of(const struct shfi_cm_id *id, unsigned int nth)
{
	return shfi_nth_port(shfi_fabric.subnet, &id->user->member->caller.view,
			     nth);
}

#define for_each_port_of(id, port) \
	for (unsigned int nth = 0; \
	     ((port) = nth_port_of(id, nth)) != SHFI_NO_PORT; nth++)

static const struct shfi_subnet_port *port_at(uint32_t index)
{
	return &shfi_fabric.subnet->ports[index];
}

bool shfi_cm_sees_port(const struct shfi_cm_id *id, uint32_t port)
{
	return shfi_view_has_port(shfi_fabric.subnet,
				  &id->user->member->caller.view, port);
}

void shfi_cm_use_port(struct shfi_cm_id *id, uint32_t port)
{
	id->port = port;
	id->device = shfi_fabric.devices[port_at(port)->node];
}

uint32_t shfi_cm_own_port(const struct shfi_cm_id *id, const uint8_t *gid)
{
	uint32_t port;

	for_each_port_of(id, port)
		if (shfi_port_has_gid(port_at(port), gid))
			break;
	return port;
}

/* The first that is active, and a member of the partition if @pkey names one. */
static uint32_t first_usable_port(const struct shfi_cm_id *id, uint16_t pkey)
{
	uint32_t port;

	for_each_port_of(id, port)
		if (port_at(port)->state == SHFI_PORT_ACTIVE &&
		    (!pkey || shfi_find_pkey(port_at(port), pkey) >= 0))
			return port;
	return nth_port_of(id, 0);
}

static bool names_port(const union shfi_cm_address *address)
{
	return address->family == AF_IB && !shfi_cm_is_for_any_host(address) &&
	       !shfi_cm_is_multicast(address);
}

void shfi_cm_choose_port(struct shfi_cm_id *id,
			 const union shfi_cm_address *source)
{
	id->pkey = source->family == AF_IB ? SHFI_GET(source->ib.pkey) : 0;
	shfi_cm_use_port(id, names_port(source) ?
				     shfi_cm_own_port(id, source->ib.gid) :
				     first_usable_port(id, id->pkey));
}

static void set_peer_port(struct shfi_cm_id *id, uint32_t port)
{
	id->peer_port = port;
	if (port != SHFI_NO_PORT)
		shfi_port_gid(port_at(port), id->route.destination);
}

/* All nodes have the machine's IP addresses, so it is the listener that tells which of them is meant. */
static void find_listening_node(struct shfi_cm_id *id,
				const union shfi_cm_address *destination)
{
	uint32_t port = shfi_cm_listening_port(id->port_space, destination);

	if (port == SHFI_NO_PORT || (shfi_cm_sees_port(id, port) &&
				     port_at(port)->state != SHFI_PORT_ACTIVE))
		port = id->port;
	set_peer_port(id, port);
}

void shfi_cm_find_ports(struct shfi_cm_id *id,
			const union shfi_cm_address *destination)
{
	if (!id->has_device) {
		id->pkey = destination->family == AF_IB ?
				   SHFI_GET(destination->ib.pkey) :
				   0;
		shfi_cm_use_port(id, first_usable_port(id, id->pkey));
	}
	id->route = (struct shfi_ip_route){};
	shfi_port_gid(port_at(id->port), id->route.source);
	if (names_port(destination)) {
		memcpy(id->route.destination, destination->ib.gid,
		       SHFI_GID_SIZE);
		set_peer_port(id, shfi_find_port_by_gid(shfi_fabric.subnet,
							destination->ib.gid));
	} else if (destination->family == AF_IB) {
		set_peer_port(id, id->port);
	} else {
		find_listening_node(id, destination);
	}
}

uint16_t shfi_cm_pkey(const struct shfi_cm_id *id)
{
	return id->pkey ?: port_at(id->port)->pkeys[0];
}

uint8_t shfi_cm_port_number(const struct shfi_cm_id *id)
{
	return port_at(id->port)->number;
}

static void on_path(struct shfi_sa_request *request, int err,
		    const void *record)
{
	struct shfi_cm_id *id =
		container_of(request, struct shfi_cm_id, path_request);
	const struct shfi_path_record *path = record;

	id->asks_for_path = false;
	if (err) {
		shfi_cm_raise(id, SHFI_CM_ROUTE_ERROR, err);
		return;
	}
	id->path = *path;
	id->pkey = SHFI_GET(path->pkey);
	id->mtu = path->mtu & SHFI_SELECTED_VALUE;
	/* A round trip, and the adapter's delay. */
	if (!id->has_own_ack_timeout)
		id->ack_timeout =
			MIN((path->lifetime & SHFI_SELECTED_VALUE) + 2,
			    SHFI_CM_MAX_ACK_TIMEOUT);
	id->state = SHFI_CM_ROUTED;
	shfi_cm_raise(id, SHFI_CM_ROUTE_RESOLVED, 0);
}

/* An IP address is in the partition of the first P_Key, as on IPoIB. For an AF_IB address with none, the SA chooses. */
void shfi_cm_ask_for_path(struct shfi_cm_id *id, uint32_t timeout_ms)
{
	uint16_t pkey = id->destination.family == AF_IB ?
				id->pkey :
				shfi_cm_pkey(id) | SHFI_FULL_MEMBER;
	struct shfi_path_record path = { .reversible_and_count =
						 SHFI_REVERSIBLE | 1,
					 .traffic_class = id->type_of_service };
	struct shfi_sa_question question = {
		.port = id->port,
		.method = SHFI_MAD_GET,
		.attribute = SHFI_PATH_RECORD,
		.components = SHFI_PATH_SERVICE_ID | SHFI_PATH_DGID |
			      SHFI_PATH_SGID | SHFI_PATH_IS_REVERSIBLE |
			      SHFI_PATH_COUNT | SHFI_PATH_TRAFFIC_CLASS |
			      (pkey ? SHFI_PATH_PKEY : 0),
		.record = &path,
		.size = sizeof(path),
		.timeout_ms = timeout_ms ?: USUAL_TIMEOUT_MS
	};

	if (id->destination.family != AF_IB)
		find_listening_node(id, &id->destination);
	if (id->destination.family == AF_INET) {
		question.components |= SHFI_PATH_QOS_CLASS;
		SHFI_PUT(path.qos_class_and_sl, id->type_of_service << 4);
	}
	SHFI_PUT(path.service_id, shfi_cm_service_id(id, &id->destination));
	SHFI_PUT(path.pkey, pkey);
	memcpy(path.sgid, id->route.source, SHFI_GID_SIZE);
	memcpy(path.dgid, id->route.destination, SHFI_GID_SIZE);
	id->asks_for_path = true;
	id->path_request.done = on_path;
	shfi_sa_send(&question, &id->path_request);
}

bool shfi_cm_gets_through(const struct shfi_cm_msg *msg)
{
	const struct shfi_subnet *subnet = shfi_fabric.subnet;
	struct shfi_mad_header mad = { .class = SHFI_CLASS_CM };
	struct shfi_mad_address address = { .port = msg->from };
	int pkey_index;

	if (msg->from >= subnet->port_count || msg->to >= subnet->port_count)
		return false;
	pkey_index = shfi_find_pkey(port_at(msg->from), msg->pkey);
	address.pkey_index = pkey_index;
	address.long_lid = port_at(msg->to)->lid;
	return pkey_index >= 0 && shfi_mad_route(subnet, &address, &mad) &&
	       address.port == msg->to;
}
