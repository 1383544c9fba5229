// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Lays a subnet out in its block of memory, with every port as it is at power-on. */
#include "subnet.h"

#define SINGLE_SWITCH_PORTS 36
#define SUBNET_TIMEOUT 18
#define COMMON_CAPABILITIES                                          \
	(SHFI_PORT_HAS_TRAPS | SHFI_PORT_HAS_SL_MAPPING |            \
	 SHFI_PORT_HAS_SYSTEM_GUID | SHFI_PORT_HAS_EXTENDED_SPEEDS | \
	 SHFI_PORT_HAS_CAPABILITIES_2 | SHFI_PORT_HAS_CAPABILITY_NOTICE)

static __u32 places_of(const struct shfi_subnet_node *node)
{
	return node->room + (node->type == SHFI_NODE_SWITCH);
}

static __u32 tables_size(const struct shfi_subnet_node *node)
{
	return node->type == SHFI_NODE_SWITCH ?
		       SHFI_LFT_SIZE + (SHFI_MFT_CAP + 1) *
					       shfi_mask_words(node) *
					       sizeof(__u16) :
		       0;
}

static __u32 offset_of_nodes(__u32 port_count)
{
	return sizeof(struct shfi_subnet) +
	       port_count * sizeof(struct shfi_subnet_port);
}

void shfi_port_set_rate(struct shfi_subnet_port *port, __u8 width, __u16 speed)
{
	port->width = width;
	port->speed = speed;
	/* Only the ports of the speeds from HDR on have two lanes, and only Mellanox's have FDR10. */
	port->widths_supported =
		width == SHFI_WIDTH_2X ? width | SHFI_WIDTH_1X : 2 * width - 1;
	port->speeds_supported = ((speed - 1) & ~SHFI_SPEED_FDR10) | speed;
	port->widths_enabled = port->widths_supported;
	port->speeds_enabled = port->speeds_supported;
}

static void init_port(struct shfi_subnet_port *port,
		      const struct shfi_subnet_node *node, __u32 number)
{
	struct shfi_port_info *info = shfi_kept_info(port);
	__u8 *guid = (__u8 *)&port->guid;

	port->guid = node->guid;
	port->peer = SHFI_NO_PORT;
	port->number = number;
	port->is_of_switch = node->type == SHFI_NODE_SWITCH;
	if (!port->is_of_switch)
		shfi_put_be(guid, 8, shfi_get_be(guid, 8) + number - 1);
	/* Port 0 of a switch has no link to wait for. */
	port->state = number ? SHFI_PORT_DOWN : SHFI_PORT_ACTIVE;
	port->phys_state = number ? SHFI_PHYS_POLLING : SHFI_PHYS_LINK_UP;
	port->mtu = port->mtu_cap = SHFI_MTU_4096;
	port->pkeys[0] = SHFI_DEFAULT_PKEY;
	SHFI_PUT(port->sl_to_vl, 0x0123012301230123ULL);
	shfi_port_set_rate(port, SHFI_WIDTH_4X, SHFI_SPEED_EDR);
	port->widths_of_cable = 0xff;
	port->speeds_of_cable = 0xffff;
	info->phys_state_and_default = SHFI_PHYS_POLLING;
	info->vls_and_enforcement = SHFI_FOUR_VLS << 4;
	if (!shfi_is_end_port(port))
		return;
	SHFI_PUT(port->gid_prefix, SHFI_SUBNET_PREFIX);
	info->reregister_and_timeout = SUBNET_TIMEOUT;
	port->capabilities =
		COMMON_CAPABILITIES |
		(port->is_of_switch ?
			 SHFI_PORT_HAS_MFT_TOP :
			 SHFI_PORT_HAS_CM | SHFI_PORT_HAS_REREGISTRATION);
}

struct shfi_subnet *shfi_subnet_create(const struct shfi_subnet_node *nodes,
				       __u32 count)
{
	__u32 ports = 0, tables = 0, offset;
	struct shfi_subnet_node *node;
	struct shfi_subnet *subnet;

	for (__u32 i = 0; i < count; i++) {
		ports += places_of(&nodes[i]);
		tables += tables_size(&nodes[i]);
	}
	offset = offset_of_nodes(ports) + count * sizeof(*nodes);
	subnet = shfi_subnet_alloc(offset + tables);
	if (!subnet)
		return NULL;
	subnet->size = offset + tables;
	subnet->nodes = offset_of_nodes(ports);
	subnet->node_count = count;
	subnet->home = SHFI_NO_PORT;
	memcpy(shfi_subnet_node(subnet, 0), nodes, count * sizeof(*nodes));
	shfi_for_each_node(node, subnet) {
		node->first_port = subnet->port_count;
		node->tables = offset;
		offset += tables_size(node);
		if (node->type == SHFI_NODE_SWITCH &&
		    subnet->home == SHFI_NO_PORT)
			subnet->home = node->first_port;
		for (__u32 number = node->type != SHFI_NODE_SWITCH;
		     number <= node->room; number++) {
			struct shfi_subnet_port *port =
				&subnet->ports[subnet->port_count++];

			port->node = node - shfi_subnet_node(subnet, 0);
			init_port(port, node, number);
		}
	}
	if (subnet->home == SHFI_NO_PORT)
		subnet->home = 0;
	return subnet;
}

void shfi_subnet_add_cable(struct shfi_subnet *subnet, __u32 a, __u32 b)
{
	subnet->ports[a].peer = b;
	subnet->ports[b].peer = a;
}

static void init_node(struct shfi_subnet_node *node, __u8 type, __u8 room,
		      __u64 guid, const char *description)
{
	node->type = type;
	node->room = room;
	node->vendor = SHFI_OUI;
	node->device_id = SHFI_PART_ID;
	shfi_put_be((__u8 *)&node->guid, sizeof(node->guid), guid);
	node->system_guid = node->guid;
	memcpy(node->description, description, strlen(description));
}

struct shfi_subnet *shfi_subnet_create_single_switch(const char *host_name)
{
	struct shfi_subnet_node *nodes =
		shfi_zalloc((SHFI_MAX_DEVICES + 1) * sizeof(*nodes));
	struct shfi_subnet *subnet;
	__u32 hash = 0;
	__u64 guid;

	if (!nodes)
		return NULL;
	while (*host_name)
		hash = 31 * hash + (__u8)*host_name++;
	/*
	 * Linux's SRP target listens on its adapter's GUID as a service ID, and those that begin with
	 * 0x02 are reserved. This prefix is locally administered too.
	 */
	guid = (__u64)(SHFI_OUI | 0x100000) << 40 | (__u64)hash << 8;
	for (__u32 i = 0; i < SHFI_MAX_DEVICES; i++)
		init_node(&nodes[i], SHFI_NODE_CA, SHFI_MAX_PORTS,
			  guid | i << 4 | 1, SHFI_ADAPTER_DESCRIPTION);
	init_node(&nodes[SHFI_MAX_DEVICES], SHFI_NODE_SWITCH,
		  SINGLE_SWITCH_PORTS, guid | 0xf0, "switch");
	nodes[SHFI_MAX_DEVICES].ports = SINGLE_SWITCH_PORTS;
	subnet = shfi_subnet_create(nodes, SHFI_MAX_DEVICES + 1);
	shfi_free(nodes);
	for (__u32 i = 0; subnet && i < SHFI_MAX_DEVICES * SHFI_MAX_PORTS;
	     i++) {
		shfi_subnet_add_cable(subnet, i, subnet->home + 1 + i);
		subnet->ports[i].phys_state = SHFI_PHYS_DISABLED;
	}
	return subnet;
}

struct shfi_subnet *shfi_subnet_create_roce(void)
{
	struct shfi_subnet_node node = { .ports = 1 };
	struct shfi_subnet *subnet;

	init_node(&node, SHFI_NODE_CA, 1, 0, SHFI_ADAPTER_DESCRIPTION);
	subnet = shfi_subnet_create(&node, 1);
	if (!subnet)
		return NULL;
	subnet->is_roce = true;
	subnet->ports->state = SHFI_PORT_ACTIVE;
	subnet->ports->phys_state = SHFI_PHYS_LINK_UP;
	subnet->ports->capabilities = SHFI_PORT_HAS_CM;
	return subnet;
}

static bool are_sound_ports(const struct shfi_subnet *subnet,
			    const struct shfi_subnet_node *node)
{
	bool is_switch = node->type == SHFI_NODE_SWITCH;

	for (__u32 i = 0; i < places_of(node); i++) {
		__u32 index = node->first_port + i;
		const struct shfi_subnet_port *port = &subnet->ports[index];

		if (shfi_subnet_node(subnet, port->node) != node ||
		    port->is_of_switch != is_switch ||
		    port->number != i + !is_switch)
			return false;
		if (port->peer != SHFI_NO_PORT &&
		    (!port->number || port->peer >= subnet->port_count ||
		     subnet->ports[port->peer].peer != index))
			return false;
	}
	return true;
}

static bool is_sound_header(const struct shfi_subnet *subnet, size_t size)
{
	if (size < sizeof(*subnet) || subnet->size != size ||
	    subnet->node_count > SHFI_MAX_NODES ||
	    subnet->port_count > SHFI_MAX_SUBNET_PORTS ||
	    subnet->nodes != offset_of_nodes(subnet->port_count) ||
	    subnet->nodes + subnet->node_count *
				    sizeof(struct shfi_subnet_node) >
		    size ||
	    subnet->home >= subnet->port_count ||
	    subnet->first_host >= subnet->node_count ||
	    subnet->long_port_count > SHFI_MAX_LONG_LIDS)
		return false;
	for (__u32 slot = 0; slot < subnet->long_port_count; slot++)
		if (subnet->long_ports[slot] != SHFI_NO_PORT &&
		    subnet->long_ports[slot] >= subnet->port_count)
			return false;
	return true;
}

bool shfi_subnet_is_sound(const struct shfi_subnet *subnet, size_t size)
{
	const struct shfi_subnet_node *node;
	__u32 ports = 0;
	size_t offset;

	if (!is_sound_header(subnet, size))
		return false;
	offset = subnet->nodes + subnet->node_count * sizeof(*node);
	shfi_for_each_node(node, subnet) {
		if (node->first_port != ports || node->tables != offset ||
		    !node->room || node->room > SHFI_MAX_SWITCH_PORTS ||
		    node->ports > node->room ||
		    node->description[SHFI_NAME_SIZE - 1] ||
		    node->id[SHFI_NAME_SIZE - 1])
			return false;
		ports += places_of(node);
		offset += tables_size(node);
		if (ports > subnet->port_count ||
		    !are_sound_ports(subnet, node))
			return false;
	}
	return ports == subnet->port_count && offset == size &&
	       shfi_is_end_port(&subnet->ports[subnet->home]);
}
