/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the switches and cables of a subnet do to a packet. No packet really visits them: a provider
 * or a back end walks the tables, and then delivers straight to where the walk has ended.
 */
#ifndef SHFI_FORWARDING_H
#define SHFI_FORWARDING_H

#include <rdma/softhfi-subnet.h>

#define SHFI_MAX_HOPS 64

/* What switches look at in a packet. */
struct shfi_lrh {
	__u32 dlid; /* it may be a long one */
	__u16 pkey; /* or zero to pass every partition's filter */
	__u8 sl;
	__u8 is_smp;
};

/* The ports by which a packet has left a node. */
struct shfi_hops {
	__u32 count;
	__u16 exits[SHFI_MAX_HOPS];
};

/* The LID that an address leads to, or zero. @dgid is NULL if it has no GRH. */
static inline __u32 shfi_resolve_dlid(const struct shfi_subnet *subnet,
				      __u16 dlid, const __u8 *dgid)
{
	for (__u32 slot = 0; dgid && slot < subnet->long_port_count; slot++) {
		__u32 index = subnet->long_ports[slot];

		if (index != SHFI_NO_PORT &&
		    shfi_port_has_gid(&subnet->ports[index], dgid))
			return shfi_lid_in_gid(dgid) ?:
						       subnet->ports[index].lid;
	}
	return shfi_lid_is_long(dlid) ? 0 : dlid;
}

/* The entry of the forwarding tables for @lid, or zero. */
static inline __u32 shfi_lft_index(const struct shfi_subnet *subnet, __u32 lid)
{
	if (!shfi_lid_is_long(lid))
		return lid;
	for (__u32 slot = 0; slot < subnet->long_port_count; slot++) {
		__u32 index = subnet->long_ports[slot];

		if (index != SHFI_NO_PORT &&
		    shfi_port_has_lid(&subnet->ports[index], lid))
			return SHFI_FIRST_MULTICAST_LID + slot;
	}
	return 0;
}

static inline bool shfi_port_passes(const struct shfi_subnet_port *port,
				    struct shfi_lrh lrh, __u8 direction)
{
	if (lrh.is_smp)
		return port->state > SHFI_PORT_DOWN;
	return port->state == SHFI_PORT_ACTIVE &&
	       (!lrh.pkey || !(port->enforces & direction) ||
		shfi_find_pkey(port, lrh.pkey) >= 0);
}

/* Returns the port at the far end of the cable in @exit, or SHFI_NO_PORT if the packet is dropped. */
static inline __u32 shfi_cross_cable(const struct shfi_subnet *subnet,
				     __u32 exit, struct shfi_lrh lrh)
{
	const struct shfi_subnet_port *port = &subnet->ports[exit];
	__u8 vl = port->sl_to_vl[lrh.sl / 2 % 8] >> (lrh.sl % 2 ? 0 : 4) & 15;

	if (port->peer == SHFI_NO_PORT ||
	    (vl == SHFI_MANAGEMENT_VL && !lrh.is_smp) ||
	    !shfi_port_passes(port, lrh, SHFI_ENFORCES_OUTBOUND) ||
	    !shfi_port_passes(&subnet->ports[port->peer], lrh,
			      SHFI_ENFORCES_INBOUND))
		return SHFI_NO_PORT;
	return port->peer;
}

/* The port by which the switch of @port forwards a packet, or SHFI_NO_PORT. */
static inline __u32 shfi_switch_exit(const struct shfi_subnet *subnet,
				     __u32 port, __u32 lft_index)
{
	const struct shfi_subnet_node *node = shfi_node_of(subnet, port);

	if (lft_index > node->lft_top && lft_index < SHFI_FIRST_MULTICAST_LID)
		return SHFI_NO_PORT;
	return shfi_node_port(node, shfi_lft_of(subnet, node)[lft_index] - 1U);
}

/*
 * Follows a unicast packet from port @at. Returns the port by which it enters the node that has its
 * DLID, or SHFI_NO_PORT if it is dropped on the way.
 */
static inline __u32 shfi_forward(const struct shfi_subnet *subnet, __u32 at,
				 struct shfi_lrh lrh, struct shfi_hops *hops)
{
	__u32 lft_index = shfi_lft_index(subnet, lrh.dlid);

	for (hops->count = 0; lft_index && at != SHFI_NO_PORT;) {
		const struct shfi_subnet_port *end =
			&subnet->ports[shfi_end_port(subnet, at)];
		__u32 exit = at;

		/* A port loops back what it sends to itself, whatever the tables say. */
		if (shfi_port_has_lid(end, lrh.dlid))
			return lrh.is_smp || end->state == SHFI_PORT_ACTIVE ?
				       at :
				       SHFI_NO_PORT;
		if (end->is_of_switch)
			exit = shfi_switch_exit(subnet, at, lft_index);
		else if (hops->count)
			break;
		if (exit == SHFI_NO_PORT || hops->count == SHFI_MAX_HOPS)
			break;
		hops->exits[hops->count++] = exit;
		at = shfi_cross_cable(subnet, exit, lrh);
	}
	return SHFI_NO_PORT;
}

/* The lesser of @mtu and the MTUs of the links on the way. */
static inline __u8 shfi_narrowest_mtu(const struct shfi_subnet *subnet,
				      const struct shfi_hops *hops, __u8 mtu)
{
	for (__u32 hop = 0; hop < hops->count; hop++) {
		__u8 of_link = subnet->ports[hops->exits[hop]].mtu;

		mtu = of_link < mtu ? of_link : mtu;
	}
	return mtu;
}

/* A walk of a multicast tree, depth first. */
struct shfi_flood {
	struct shfi_lrh lrh;
	__u32 source; /* until the packet has left it */
	__u32 depth;
	__u32 cables_left; /* ends the walk of tables that have a loop */
	struct {
		__u16 entrance;
		__u16 next; /* the number of the next port to try */
	} switches[SHFI_MAX_HOPS];
};

static inline void shfi_flood_begin(const struct shfi_subnet *subnet,
				    struct shfi_flood *flood, __u32 source,
				    struct shfi_lrh lrh)
{
	flood->lrh = lrh;
	flood->source = source;
	flood->depth = 0;
	flood->cables_left = subnet->port_count;
}

/* The next port by which a switch on the walk forwards the packet, or SHFI_NO_PORT. */
static inline __u32 shfi_flood_exit(const struct shfi_subnet *subnet,
				    struct shfi_flood *flood)
{
	__u32 row = flood->lrh.dlid - SHFI_FIRST_MULTICAST_LID;

	if (subnet->is_self_managed)
		row = SHFI_MFT_CAP;
	else if (row >= SHFI_MFT_CAP)
		return SHFI_NO_PORT;
	for (; flood->depth; flood->depth--) {
		__u32 entrance = flood->switches[flood->depth - 1].entrance;
		__u16 *next = &flood->switches[flood->depth - 1].next;
		const struct shfi_subnet_node *node =
			shfi_node_of(subnet, entrance);
		const __u16 *mask = shfi_mft_row(subnet, node, row);

		while (*next <= node->ports) {
			__u32 number = (*next)++;

			if ((mask[number / 16] >> number % 16 & 1) &&
			    node->first_port + number != entrance)
				return node->first_port + number;
		}
	}
	return SHFI_NO_PORT;
}

/* Returns the next port at which a copy of the packet arrives, or SHFI_NO_PORT at the end. */
static inline __u32 shfi_flood_next(const struct shfi_subnet *subnet,
				    struct shfi_flood *flood)
{
	while (flood->cables_left) {
		__u32 exit = flood->source != SHFI_NO_PORT ?
				     flood->source :
				     shfi_flood_exit(subnet, flood);
		__u32 at;

		if (exit == SHFI_NO_PORT)
			break;
		flood->source = SHFI_NO_PORT;
		flood->cables_left--;
		at = shfi_cross_cable(subnet, exit, flood->lrh);
		if (at == SHFI_NO_PORT)
			continue;
		if (subnet->ports[at].is_of_switch &&
		    flood->depth < SHFI_MAX_HOPS) {
			flood->switches[flood->depth].entrance = at;
			flood->switches[flood->depth++].next = 1;
		}
		return at;
	}
	return SHFI_NO_PORT;
}

#endif
