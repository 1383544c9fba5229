// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The physical state of links. */
#include "management.h"

static __u8 widest(__u8 widths)
{
	__u8 best = 0;

	for (__u32 width = SHFI_WIDTH_1X; width <= SHFI_WIDTH_2X; width <<= 1)
		if ((widths & width) &&
		    (!best || shfi_lanes_of(width) > shfi_lanes_of(best)))
			best = width;
	return best;
}

static __u8 widths_of(const struct shfi_subnet_port *port)
{
	return port->widths_enabled & port->widths_of_cable;
}

static __u16 speeds_of(const struct shfi_subnet_port *port)
{
	return port->speeds_enabled & port->speeds_of_cable;
}

static bool may_link(const struct shfi_subnet_port *port)
{
	return port->phys_state != SHFI_PHYS_DISABLED && !port->is_unplugged;
}

/* A switch tells its manager of each link that comes or goes. */
static void note_change(struct shfi_fabric *fabric,
			const struct shfi_subnet_port *port)
{
	struct shfi_subnet *subnet = fabric->subnet;
	struct shfi_subnet_node *node = shfi_subnet_node(subnet, port->node);

	subnet->needs_routing = true;
	if (!port->is_of_switch)
		return;
	node->has_port_changed = true;
	subnet->ports[node->first_port].owes_trap = fabric->owes_traps = true;
}

static void take_down(struct shfi_fabric *fabric, struct shfi_subnet_port *port)
{
	if (port->state != SHFI_PORT_DOWN) {
		port->link_losses++;
		port->counters[SHFI_LINK_DOWNED]++;
		note_change(fabric, port);
	}
	port->state = SHFI_PORT_DOWN;
	if (port->phys_state != SHFI_PHYS_DISABLED)
		port->phys_state = SHFI_PHYS_POLLING;
}

static void bring_up(struct shfi_fabric *fabric, struct shfi_subnet_port *port,
		     const struct shfi_subnet_port *peer)
{
	port->width = widest(widths_of(port) & widths_of(peer));
	port->speed =
		1U << (31 - __builtin_clz(speeds_of(port) & speeds_of(peer)));
	port->state = SHFI_PORT_INIT;
	port->phys_state = SHFI_PHYS_LINK_UP;
	note_change(fabric, port);
}

void shfi_port_train(struct shfi_fabric *fabric, __u32 index)
{
	struct shfi_subnet_port *port = &fabric->subnet->ports[index], *peer;

	if (port->peer == SHFI_NO_PORT)
		return;
	peer = &fabric->subnet->ports[port->peer];
	take_down(fabric, port);
	take_down(fabric, peer);
	if (!may_link(port) || !may_link(peer) ||
	    !widest(widths_of(port) & widths_of(peer)) ||
	    !(speeds_of(port) & speeds_of(peer)))
		return;
	bring_up(fabric, port, peer);
	bring_up(fabric, peer, port);
}

void shfi_port_enable(struct shfi_fabric *fabric, __u32 index, bool is_enabled)
{
	fabric->subnet->ports[index].phys_state =
		is_enabled ? SHFI_PHYS_POLLING : SHFI_PHYS_DISABLED;
	shfi_port_train(fabric, index);
}
