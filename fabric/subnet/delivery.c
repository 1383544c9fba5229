// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Gives each MAD to whoever answers for its destination: an agent of the fabric, or a host. */
#include "management.h"

#define GENERIC_URGENT 0x81
#define GENERIC_INFORMATION 0x84
#define TRAP_LINK_CHANGED 128
#define TRAP_CAPABILITIES_CHANGED 144

/* The device that a port belongs to, or NULL. */
static struct shfi_fabric_device *device_at(const struct shfi_fabric *fabric,
					    __u32 index)
{
	const struct shfi_subnet_port *port = &fabric->subnet->ports[index];
	struct shfi_fabric_device *device = fabric->devices[port->node];

	return device && shfi_device_has_port(device, port->number) ? device :
								      NULL;
}

static bool is_for_agent(const struct shfi_subnet *subnet, __u32 port,
			 const struct shfi_mad_header *mad)
{
	return shfi_sma_takes(subnet, port, mad) ||
	       (mad->class == SHFI_CLASS_PERFORMANCE &&
		shfi_mad_is_get_or_set(mad));
}

/* A port's own endpoints have counted these. */
static void add_violations(struct shfi_fabric *fabric, __u32 asked,
			   struct shfi_smp *smp)
{
	__u32 port = shfi_sma_port(fabric->subnet, asked, smp), pkey, qkey;
	struct shfi_fabric_device *device = device_at(fabric, port);
	struct shfi_port_info *info = (void *)smp->data;

	if (!device)
		return;
	shfi_port_violations(device, port - device->first_port + 1, &pkey,
			     &qkey);
	SHFI_PUT(info->pkey_violations, pkey < 0xffff ? pkey : 0xffff);
	SHFI_PUT(info->qkey_violations, qkey < 0xffff ? qkey : 0xffff);
}

/* For a MAD whose header is already that of the response. */
static void answer(struct shfi_fabric *fabric,
		   struct shfi_fabric_device *device, __u32 port,
		   struct shfi_mad_header *mad, bool is_set)
{
	struct shfi_smp *smp = (struct shfi_smp *)mad;
	__u16 status;

	if (mad->class == SHFI_CLASS_PERFORMANCE) {
		status = shfi_pma_answer(fabric, device, port, mad, is_set);
	} else {
		status = is_set ? shfi_sma_set(fabric, port, smp) :
				  shfi_sma_get(fabric->subnet, port, smp);
		if (!status && SHFI_GET(mad->attribute) == SHFI_PORT_INFO)
			add_violations(fabric, port, smp);
	}
	shfi_mad_set_status(mad, status);
}

static bool is_admitted(const struct shfi_subnet *subnet, __u32 port,
			const struct shfi_mad_header *mad)
{
	return !shfi_class_is_smp(mad->class) ||
	       shfi_sma_admits(subnet, port, (const struct shfi_smp *)mad);
}

bool shfi_mad_process(struct shfi_fabric_device *device, __u32 number,
		      void *data)
{
	struct shfi_fabric *fabric = device->fabric;
	__u32 port = device->first_port + number - 1;
	struct shfi_mad_header *mad = data;
	bool is_set = mad->method == SHFI_MAD_SET;

	if (!is_for_agent(fabric->subnet, port, mad) ||
	    !is_admitted(fabric->subnet, port, mad))
		return false;
	/* Any host can send to a RoCE device, so that only reports its counters. */
	if (device->ifindex && (is_set || mad->class != SHFI_CLASS_PERFORMANCE))
		return false;
	shfi_mad_turn(mad, 0);
	answer(fabric, device, port, mad, is_set);
	return true;
}

static bool give_to_host(struct shfi_fabric *fabric,
			 struct shfi_mad_packet *packet)
{
	struct shfi_fabric_device *device =
		device_at(fabric, packet->address.port);

	/* No LRH can say where a request from a long LID has come from. */
	if (packet->address.long_lid && !shfi_mad_is_response(packet->data))
		packet->address.has_grh = true;
	return device && fabric->host && fabric->host->receive(device, packet);
}

static void send_response(struct shfi_fabric *fabric,
			  struct shfi_mad_packet *packet)
{
	if (shfi_mad_route(fabric->subnet, &packet->address, packet->data))
		give_to_host(fabric, packet);
}

/* The response leaves before a Set takes effect, or none would come from a port that is being disabled. */
static void give_to_agent(struct shfi_fabric *fabric,
			  struct shfi_mad_packet *packet)
{
	struct shfi_mad_header *mad = packet->data;
	bool is_set = mad->method == SHFI_MAD_SET, has_left;
	__u32 port = packet->address.port;

	if (!is_admitted(fabric->subnet, port, mad))
		return;
	packet->size = SHFI_MAD_SIZE;
	shfi_mad_turn(mad, 0);
	has_left = shfi_mad_route(fabric->subnet, &packet->address, mad);
	answer(fabric, fabric->devices[fabric->subnet->ports[port].node], port,
	       mad, is_set);
	if (has_left)
		give_to_host(fabric, packet);
	else
		send_response(fabric, packet);
}

static bool is_for_built_in_sa(const struct shfi_subnet *subnet, __u32 port,
			       const struct shfi_mad_header *mad)
{
	return subnet->is_self_managed && mad->class == SHFI_CLASS_SA &&
	       shfi_end_port(subnet, port) == subnet->home &&
	       !shfi_mad_is_response(mad);
}

void shfi_mad_send(struct shfi_fabric *fabric, struct shfi_mad_packet *packet)
{
	const struct shfi_subnet *subnet = fabric->subnet;
	struct shfi_mad_header *mad = packet->data;

	if (mad->base_version != SHFI_MAD_BASE_VERSION ||
	    !shfi_mad_route(subnet, &packet->address, mad))
		return;
	if (is_for_agent(subnet, packet->address.port, mad)) {
		give_to_agent(fabric, packet);
	} else if (is_for_built_in_sa(subnet, packet->address.port, mad)) {
		if (!shfi_sa_answer(fabric, packet))
			return;
		send_response(fabric, packet);
		shfi_free(packet->data);
	} else if (!give_to_host(fabric, packet) &&
		   shfi_mad_is_get_or_set(mad)) {
		packet->size = SHFI_MAD_SIZE;
		shfi_mad_turn(mad, SHFI_MAD_UNSUPPORTED);
		send_response(fabric, packet);
	}
}

/* A switch reports a link, and an adapter its capabilities. A trap that is lost is not repeated. */
static void send_trap(struct shfi_fabric *fabric, __u32 index)
{
	const struct shfi_subnet_port *port = &fabric->subnet->ports[index];
	struct shfi_smp smp = { .header = { .base_version =
						    SHFI_MAD_BASE_VERSION,
					    .class = SHFI_CLASS_LID_ROUTED,
					    .class_version = 1,
					    .method = SHFI_MAD_TRAP } };
	struct shfi_mad_packet packet = { .address = { .port = index,
						       .lid = port->sm_lid,
						       .sl = shfi_sm_sl(port) },
					  .size = sizeof(smp),
					  .data = &smp };
	struct shfi_trap *trap = (struct shfi_trap *)smp.data;

	SHFI_PUT(smp.header.attribute, SHFI_NOTICE);
	SHFI_PUT(smp.header.transaction, fabric->subnet->changes);
	SHFI_PUT(trap->producer, shfi_node_of(fabric->subnet, index)->type);
	SHFI_PUT(trap->issuer_lid, shfi_short_lid(port->lid));
	if (port->is_of_switch) {
		trap->type = GENERIC_URGENT;
		SHFI_PUT(trap->number, TRAP_LINK_CHANGED);
		SHFI_PUT(trap->switch_lid, shfi_short_lid(port->lid));
	} else {
		trap->type = GENERIC_INFORMATION;
		SHFI_PUT(trap->number, TRAP_CAPABILITIES_CHANGED);
		SHFI_PUT(trap->lid, shfi_short_lid(port->lid));
		SHFI_PUT(trap->capabilities, port->capabilities);
	}
	shfi_mad_send(fabric, &packet);
}

void shfi_send_traps(struct shfi_fabric *fabric)
{
	struct shfi_subnet *subnet = fabric->subnet;

	fabric->owes_traps = false;
	for (__u32 index = 0; index < subnet->port_count; index++) {
		struct shfi_subnet_port *port = &subnet->ports[index];

		if (!port->owes_trap)
			continue;
		port->owes_trap = false;
		if (fabric->other_managers && port->lid)
			send_trap(fabric, index);
	}
}
