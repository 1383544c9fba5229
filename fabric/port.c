// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What "softhfi port" shows of any port of the subnet, and does to it. */
#include "subnet/management.h"

#define OF_CABLE                                                     \
	(SHFI_CHANGE_CABLE | SHFI_CHANGE_WIDTH | SHFI_CHANGE_SPEED | \
	 SHFI_CHANGE_MTU)

static bool overlap(const struct shfi_subnet_port *port, __u32 lid, __u8 lmc)
{
	return shfi_port_has_lid(port, lid) ||
	       (port->lid && port->lid >> lmc == lid >> lmc);
}

/* Without a topology file nobody has chosen the switch's LID, so the built-in manager gives it another. */
static bool is_taken(const struct shfi_subnet *subnet, __u32 by, __u32 lid,
		     __u8 lmc)
{
	const struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet)
		if (port != &subnet->ports[by] && overlap(port, lid, lmc) &&
		    (!port->is_of_switch || subnet->topology ||
		     !subnet->is_self_managed))
			return true;
	return false;
}

void shfi_device_add_ports(struct shfi_fabric_device *device, __u32 count)
{
	struct shfi_fabric *fabric = device->fabric;
	struct shfi_subnet *subnet = fabric->subnet;
	struct shfi_subnet_node *node =
		shfi_node_of(subnet, device->first_port);

	if (count <= node->ports || count > node->room)
		return;
	shfi_subnet_begin(fabric);
	while (node->ports < count) {
		__u32 port = node->first_port + node->ports++, lid = port + 1;

		while (is_taken(subnet, port, lid, 0))
			lid++;
		if (subnet->has_manager)
			shfi_port_set_lid(subnet, port, lid, 0);
		shfi_port_enable(fabric, port, true);
	}
	shfi_subnet_commit(fabric);
	shfi_device_follow_node(device);
}

static int find_port(const struct shfi_fabric_device *device,
		     struct shfi_port_change *change, __u32 *port)
{
	const struct shfi_subnet *subnet = device->fabric->subnet;
	__u16 node = subnet->ports[device->first_port].node;
	__u32 count = 1;

	change->node[sizeof(change->node) - 1] = '\0';
	if (*change->node)
		count = device->ifindex ?
				0 :
				shfi_find_nodes(subnet, change->node, &node, 1);
	if (count != 1)
		return count ? -ENOTUNIQ : -ENXIO;
	*port = shfi_node_port(shfi_subnet_node(subnet, node), change->number);
	return *port == SHFI_NO_PORT ? -ENOENT : 0;
}

static struct shfi_port_settings settings_of(const struct shfi_subnet *subnet,
					     __u32 index)
{
	const struct shfi_subnet_port *end =
		&subnet->ports[shfi_end_port(subnet, index)];
	const struct shfi_subnet_port *port = &subnet->ports[index];
	struct shfi_port_settings settings = {
		.lid = end->lid,
		.lmc = end->lmc,
		.symbol_errors = port->counters[SHFI_SYMBOL_ERRORS],
		.speed = port->speed,
		.width = port->width,
		.mtu = port->mtu,
		.state = port->state,
		.is_unplugged = port->is_unplugged,
		.controls_congestion = port->controls_congestion,
	};

	memcpy(settings.pkeys, port->pkeys, sizeof(settings.pkeys));
	return settings;
}

int shfi_fabric_report_port(struct shfi_fabric_device *device,
			    struct shfi_call *call)
{
	const struct shfi_subnet *subnet = device->fabric->subnet;
	struct shfi_port_report *report = &call->resp.port;
	const struct shfi_subnet_port *port;
	__u32 index;
	int err = find_port(device, &call->request.port, &index);

	if (err)
		return err;
	port = &subnet->ports[index];
	report->guid = device->ifindex ? device->guid : port->guid;
	report->settings = settings_of(subnet, index);
	report->is_of_switch = port->is_of_switch;
	if (!device->active)
		report->settings.state = SHFI_PORT_DOWN;
	if (port->peer != SHFI_NO_PORT && subnet->topology) {
		memcpy(report->peer_node,
		       shfi_node_of(subnet, port->peer)->description,
		       sizeof(report->peer_node));
		report->peer_number = subnet->ports[port->peer].number;
	}
	if (!device->ifindex)
		device = device->fabric->devices[port->node];
	if (device && shfi_device_has_port(device, port->number))
		shfi_port_counters(device, port->number, &report->counters);
	call->resp_size = sizeof(*report);
	return 0;
}

/* Fills in the LID or the LMC, if only the other is to change. */
static int check_lids(const struct shfi_subnet *subnet, __u32 end,
		      struct shfi_port_change *change)
{
	struct shfi_port_settings *to = &change->to;

	if (!(change->mask & SHFI_CHANGE_LID))
		to->lid = subnet->ports[end].lid;
	if (!(change->mask & SHFI_CHANGE_LMC))
		to->lmc = subnet->ports[end].lmc;
	if (!(change->mask & (SHFI_CHANGE_LID | SHFI_CHANGE_LMC)))
		return 0;
	if (!to->lid || to->lid >= SHFI_FIRST_LONG_MULTICAST_LID ||
	    to->lmc > SHFI_MAX_LMC || to->lid % (1U << to->lmc))
		return -EINVAL;
	/* A port is told its manager's LID in 16 bits. */
	if (shfi_lid_is_long(to->lid) &&
	    (subnet->ports[end].is_of_switch || end == subnet->home))
		return -ERANGE;
	return is_taken(subnet, end, to->lid, to->lmc) ? -EADDRINUSE : 0;
}

static int check_cable(const struct shfi_subnet_port *port,
		       const struct shfi_port_change *change)
{
	const struct shfi_port_settings *to = &change->to;
	__u8 widths = port->widths_supported;

	if ((change->mask & OF_CABLE) && port->peer == SHFI_NO_PORT)
		return -ENOLINK;
	if ((change->mask & SHFI_CHANGE_STATE) && !port->number)
		return -ENOLINK;
	if (widths & SHFI_WIDTH_4X)
		widths |= SHFI_WIDTH_2X;
	if (((change->mask & SHFI_CHANGE_WIDTH) && !(to->width & widths)) ||
	    ((change->mask & SHFI_CHANGE_SPEED) &&
	     !(to->speed & port->speeds_supported)) ||
	    ((change->mask & SHFI_CHANGE_MTU) &&
	     (!to->mtu || to->mtu > SHFI_MTU_4096)))
		return -ERANGE;
	return 0;
}

/* For each end. */
static void change_cable(struct shfi_subnet_port *port,
			 const struct shfi_port_change *change)
{
	const struct shfi_port_settings *to = &change->to;

	if (change->mask & SHFI_CHANGE_CABLE)
		port->is_unplugged = !!to->is_unplugged;
	if (change->mask & SHFI_CHANGE_WIDTH) {
		port->widths_supported |= to->width & SHFI_WIDTH_2X;
		port->widths_enabled |= to->width & SHFI_WIDTH_2X;
		port->widths_of_cable = to->width | SHFI_WIDTH_1X;
		if (to->width & (SHFI_WIDTH_8X | SHFI_WIDTH_12X))
			port->widths_of_cable |= SHFI_WIDTH_4X;
	}
	if (change->mask & SHFI_CHANGE_SPEED)
		port->speeds_of_cable = to->speed | (to->speed - 1);
	if (change->mask & SHFI_CHANGE_MTU)
		port->mtu = port->mtu_cap = to->mtu;
}

static int apply(struct shfi_fabric *fabric, __u32 index,
		 const struct shfi_port_change *change)
{
	struct shfi_subnet *subnet = fabric->subnet;
	struct shfi_subnet_port *port = &subnet->ports[index];
	const struct shfi_port_settings *to = &change->to;
	bool is_enabled = to->state != SHFI_PORT_DOWN;

	if (!shfi_port_set_lid(subnet, shfi_end_port(subnet, index), to->lid,
			       to->lmc))
		return -ENOSPC;
	if (change->mask & SHFI_CHANGE_PKEYS)
		memcpy(port->pkeys, to->pkeys, sizeof(port->pkeys));
	if (change->mask & SHFI_CHANGE_CONGESTION_CONTROL)
		port->controls_congestion = !!to->controls_congestion;
	if (change->mask & SHFI_CHANGE_SYMBOL_ERRORS)
		port->counters[SHFI_SYMBOL_ERRORS] += to->symbol_errors;
	if (change->mask & OF_CABLE) {
		change_cable(port, change);
		change_cable(&subnet->ports[port->peer], change);
		shfi_port_train(fabric, index);
	}
	if ((change->mask & SHFI_CHANGE_STATE) &&
	    is_enabled == (port->phys_state == SHFI_PHYS_DISABLED))
		shfi_port_enable(fabric, index, is_enabled);
	return 0;
}

int shfi_device_change_port(struct shfi_fabric_device *device,
			    struct shfi_call *call)
{
	struct shfi_port_change *change = &call->request.port;
	struct shfi_fabric *fabric = device->fabric;
	__u32 port;
	int err;

	if (device->ifindex)
		return *change->node ? -ENXIO : -EOPNOTSUPP;
	err = find_port(device, change, &port);
	if (!err && !call->may_administer)
		err = -EPERM;
	if (!err)
		err = check_lids(fabric->subnet, shfi_end_port(fabric->subnet, port), change) ?:
			      check_cable(&fabric->subnet->ports[port], change);
	if (err)
		return err;
	shfi_subnet_begin(fabric);
	err = apply(fabric, port, change);
	shfi_subnet_commit(fabric);
	return err;
}
