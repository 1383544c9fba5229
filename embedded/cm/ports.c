// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Binding ids to ports, and finding the listener for a request. */
#include "cm.h"

#define PORTS 65536
#define SERVICE(space, port) ((uint32_t)(space)*PORTS + (port))

/* Linux's default range. */
#define FIRST_EPHEMERAL 32768
#define EPHEMERAL_PORTS 28232

#define BUCKETS 1024

/* The bound ids of all port spaces, hashed by port. */
static LIST_HEAD(, shfi_cm_id) holders[BUCKETS];

/*
 * For each IP port, one more than the subnet's port of its last listener. It outlasts the listener, as
 * some servers listen anew for each connection, while their client is already resolving its route.
 */
static uint16_t last_listeners[PORTS];
static bool has_had_listener;

static void note_listener(const struct shfi_cm_id *id)
{
	if (id->ifindex || id->state != SHFI_CM_LISTENING)
		return;
	last_listeners[id->service % PORTS] = id->port + 1;
	has_had_listener = true;
}

void shfi_cm_forget_listeners(void)
{
	if (has_had_listener)
		memset(last_listeners, 0, sizeof(last_listeners));
	has_had_listener = false;
}

bool shfi_cm_is_for_any_host(const union shfi_cm_address *address)
{
	return shfi_cm_is_wildcard(address) ||
	       (address->family == AF_IB && shfi_cm_is_loopback(address));
}

static bool keeps_to_family(const struct shfi_cm_id *id, sa_family_t family)
{
	return id->family_only < 0 ? family == AF_INET : id->family_only;
}

static int check_port(const struct shfi_cm_id *id,
		      const union shfi_cm_address *address, uint32_t service,
		      bool may_share)
{
	const struct shfi_cm_id *other;

	LIST_FOREACH(other, &holders[service % BUCKETS], port_entry) {
		if (other == id || other->service != service ||
		    (may_share && other->reuses_address &&
		     other->state != SHFI_CM_LISTENING))
			continue;
		/* Nodes share the machine's IP addresses, but each has its own service IDs. */
		if (address->family == AF_IB && other->source.family == AF_IB &&
		    !id->ifindex && !shfi_cm_sees_port(other, id->port) &&
		    !shfi_cm_sees_port(id, other->port))
			continue;
		if (other->source.family != address->family &&
		    keeps_to_family(id, address->family) &&
		    keeps_to_family(other, other->source.family))
			continue;
		if (shfi_cm_is_for_any_host(address) ||
		    shfi_cm_is_for_any_host(&other->source))
			return -EADDRNOTAVAIL;
		if (shfi_cm_same_host(address, &other->source))
			return -EADDRINUSE;
	}
	return !id->service && shfi_may_be_absentees(SHFI_RESERVED_PORT,
						     service % PORTS) ?
		       -EADDRINUSE :
		       0;
}

static bool is_held(uint16_t port)
{
	const struct shfi_cm_id *id;

	LIST_FOREACH(id, &holders[port % BUCKETS], port_entry)
		if (id->service % PORTS == port)
			return true;
	return shfi_may_be_absentees(SHFI_RESERVED_PORT, port);
}

/* Ports are allocated cyclically, so that one which was freed is the last to be used again. */
static uint16_t find_free_port(void)
{
	static unsigned int next;

	/* A stopped process may still have ports from an earlier service. */
	next = next ?: shfi_random();

	for (int tries = 0; tries < EPHEMERAL_PORTS; tries++) {
		uint16_t port = FIRST_EPHEMERAL + next++ % EPHEMERAL_PORTS;

		if (!is_held(port))
			return port;
	}
	return 0;
}

/* An AF_IB address may name the port space itself. Returns zero if the id cannot use that space. */
static uint16_t choose_space(const struct shfi_cm_id *id,
			     const union shfi_cm_address *address)
{
	static const uint16_t spaces[] = { RDMA_PS_IB, RDMA_PS_TCP,
					   RDMA_PS_UDP };
	uint64_t mask = SHFI_GET(address->ib.service_id_mask) / PORTS;
	uint64_t wanted = SHFI_GET(address->ib.service_id) / PORTS & mask;

	if (address->family != AF_IB)
		return id->port_space;
	for (size_t i = 0; i < sizeof(spaces) / sizeof(*spaces); i++)
		if ((id->port_space == RDMA_PS_IB ||
		     id->port_space == spaces[i]) &&
		    wanted == (spaces[i] & mask))
			return spaces[i];
	return 0;
}

bool shfi_cm_is_ours(const struct shfi_cm_id *id,
		     const union shfi_cm_address *address, bool is_local)
{
	if (shfi_cm_is_wildcard(address) || shfi_cm_is_loopback(address))
		return true;
	return address->family == AF_IB || id->device->ifindex ?
		       shfi_cm_is_on_device(id, address) :
		       is_local;
}

void shfi_cm_hold_port(struct shfi_cm_id *id)
{
	LIST_INSERT_HEAD(&holders[id->service % BUCKETS], id, port_entry);
	note_listener(id);
}

int shfi_cm_bind(struct shfi_cm_id *id, const union shfi_cm_address *address,
		 bool is_local)
{
	uint16_t space = choose_space(id, address);
	uint16_t port;
	int err;

	if (!shfi_cm_address_size(address))
		return -EAFNOSUPPORT;
	if (id->state != SHFI_CM_IDLE)
		return -EINVAL;
	if (!space)
		return -EPROTONOSUPPORT;
	port = shfi_cm_port(address) ?: find_free_port();
	if (!port || !shfi_cm_is_ours(id, address, is_local))
		return -EADDRNOTAVAIL;
	if (!id->ifindex)
		shfi_cm_choose_port(id, address);
	err = check_port(id, address, SERVICE(space, port), id->reuses_address);
	if (err)
		return err;

	id->service = SERVICE(space, port);
	shfi_cm_hold_port(id);
	memcpy(&id->source, address, shfi_cm_address_size(address));
	if (address->family == AF_IB)
		SHFI_PUT(id->source.ib.service_id, id->service);
	shfi_cm_set_port(&id->source, port);
	/*
	 * On RoCE a loopback address binds to no device, or libfabric would offer that address to
	 * other hosts.
	 */
	id->has_device = !shfi_cm_is_for_any_host(address) &&
			 !(id->device->ifindex && shfi_cm_is_loopback(address));
	id->state = SHFI_CM_BOUND;
	return 0;
}

void shfi_cm_release_port(struct shfi_cm_id *id)
{
	if (id->service)
		LIST_REMOVE(id, port_entry);
}

int shfi_cm_listen(struct shfi_cm_id *id, int backlog)
{
	int err = 0;

	if (id->state == SHFI_CM_IDLE)
		err = shfi_cm_bind(id,
				   &(union shfi_cm_address){ .ipv4.sin_family =
								     AF_INET },
				   true);
	else if (id->state != SHFI_CM_BOUND)
		err = -EINVAL;
	if (!err)
		err = check_port(id, &id->source, id->service, false);
	if (err)
		return err;
	id->state = SHFI_CM_LISTENING;
	note_listener(id);
	id->backlog = backlog > 0 && backlog < SHFI_CM_MAX_BACKLOG ?
			      backlog :
			      SHFI_CM_MAX_BACKLOG;
	return 0;
}

static bool listens_for(const struct shfi_cm_id *id,
			const union shfi_cm_address *address)
{
	if (id->source.family == AF_IB)
		return true;
	if (!address)
		return false;
	if (!shfi_cm_is_wildcard(&id->source))
		return shfi_cm_same_host(&id->source, address);
	return id->source.family == address->family ||
	       !keeps_to_family(id, id->source.family);
}

static bool listens_at(const struct shfi_cm_id *id, uint32_t port)
{
	if (id->ifindex)
		return true;
	if (!id->has_device)
		return shfi_cm_sees_port(id, port);
	return id->source.family == AF_IB ?
		       port == id->port :
		       shfi_cm_sees_port(id, port) &&
			       port - id->device->first_port <
				       id->device->ports;
}

uint32_t shfi_cm_listening_port(uint16_t space,
				const union shfi_cm_address *address)
{
	uint16_t port = shfi_cm_port(address);
	const struct shfi_cm_id *id;

	LIST_FOREACH(id, &holders[SERVICE(space, port) % BUCKETS], port_entry)
		if (id->state == SHFI_CM_LISTENING &&
		    id->service == SERVICE(space, port) &&
		    listens_for(id, address))
			return id->port;
	return last_listeners[port] ? last_listeners[port] - 1U : SHFI_NO_PORT;
}

struct shfi_cm_id *shfi_cm_find_listener(const struct shfi_cm_msg *msg,
					 uint64_t service_id,
					 const union shfi_cm_address *address)
{
	struct shfi_cm_id *id;

	LIST_FOREACH(id, &holders[service_id % BUCKETS], port_entry)
		if (id->state == SHFI_CM_LISTENING &&
		    id->service == service_id && listens_for(id, address) &&
		    listens_at(id, msg->to))
			break;
	return id;
}
