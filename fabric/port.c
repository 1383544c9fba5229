// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The ports of InfiniBand devices: what a subnet manager would set. */
#include "fabric.h"

static bool overlap(const struct shfi_subnet_port *a,
		    const struct shfi_subnet_port *b)
{
	return shfi_port_has_lid(a, b->lid) || shfi_port_has_lid(b, a->lid);
}

static bool is_taken(const struct shfi_fabric *fabric,
		     const struct shfi_subnet_port *wanted,
		     const struct shfi_subnet_port *by)
{
	for (int id = 0; id < SHFI_SUBNET_PORTS; id++)
		if (&fabric->subnet.ports[id] != by &&
		    overlap(&fabric->subnet.ports[id], wanted))
			return true;
	return false;
}

void shfi_device_add_ports(struct shfi_fabric_device *device, __u32 count)
{
	if (count <= device->ports)
		return;
	while (device->ports < count) {
		struct shfi_subnet_port *port =
			shfi_port_of(device, ++device->ports);

		*port = (struct shfi_subnet_port){
			.guid = device->guid,
			.lid = device->first_port + device->ports,
			.active = true,
			.pkeys = { SHFI_DEFAULT_PKEY }
		};
		((__u8 *)&port->guid)[sizeof(port->guid) - 1] +=
			device->ports - 1;
		while (is_taken(device->fabric, port, port))
			port->lid++;
	}
	shfi_fabric_tell_all(device->fabric);
}

static struct shfi_subnet_port changed(struct shfi_subnet_port port,
				       const struct shfi_port_change *change)
{
	if (change->mask & SHFI_CHANGE_STATE)
		port.active = !!change->to.active;
	if (change->mask & SHFI_CHANGE_LID)
		port.lid = change->to.lid;
	if (change->mask & SHFI_CHANGE_LMC)
		port.lmc = change->to.lmc;
	if (change->mask & SHFI_CHANGE_PKEYS)
		memcpy(port.pkeys, change->to.pkeys, sizeof(port.pkeys));
	if (change->mask & SHFI_CHANGE_CONGESTION_CONTROL)
		port.controls_congestion = !!change->to.controls_congestion;
	return port;
}

static __u32 events_of(const struct shfi_subnet_port *old,
		       const struct shfi_subnet_port *new)
{
	__u32 events = 0;

	if (old->active != new->active)
		events |= 1U << (new->active ? SHFI_EVENT_PORT_ACTIVE :
					       SHFI_EVENT_PORT_ERR);
	if (old->lid != new->lid || old->lmc != new->lmc)
		events |= 1U << SHFI_EVENT_LID_CHANGE;
	if (old->lid != new->lid &&
	    (shfi_lid_is_long(old->lid) || shfi_lid_is_long(new->lid)))
		events |= 1U << SHFI_EVENT_GID_CHANGE;
	if (memcmp(old->pkeys, new->pkeys, sizeof(old->pkeys)) != 0)
		events |= 1U << SHFI_EVENT_PKEY_CHANGE;
	return events;
}

int shfi_device_change_port(struct shfi_fabric_device *device,
			    struct shfi_call *call)
{
	const struct shfi_port_change *change = &call->request.port;
	struct shfi_subnet_port *port, wanted;

	if (device->ifindex)
		return -EOPNOTSUPP;
	if (!call->may_administer)
		return -EPERM;
	if (!shfi_device_has_port(device, change->number))
		return -ENOENT;
	port = shfi_port_of(device, change->number);
	wanted = changed(*port, change);
	if (!wanted.lid || wanted.lid >= SHFI_FIRST_LONG_MULTICAST_LID ||
	    wanted.lmc > SHFI_MAX_LMC || (wanted.lid & shfi_path_bits(&wanted)))
		return -EINVAL;
	if (is_taken(device->fabric, &wanted, port))
		return -EADDRINUSE;
	call->port_events = events_of(port, &wanted);
	*port = wanted;
	shfi_fabric_tell_all(device->fabric);
	return 0;
}
