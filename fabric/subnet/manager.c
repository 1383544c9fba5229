// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The built-in subnet manager. It sends no SMPs, but works on the subnet itself: it keeps the LIDs
 * that ports have, brings links to Active, and routes by the fewest hops.
 *
 * Providers read the tables meanwhile, so an entry is only ever replaced by its final value.
 */
#include "management.h"

#define NO_NODE 0xffff
#define UNREACHED 0xffff

/* Room for a sweep, which so cannot fail. */
struct shfi_manager {
	struct shfi_subnet *subnet;
	__u32 top; /* the highest LID in use */
	/* For each LID up to @top: the index of its end port, plus one. */
	__u16 owners[SHFI_FIRST_MULTICAST_LID];
	/* For each port of a switch: the switch that its active link leads to, or NO_NODE. */
	__u16 neighbours[SHFI_MAX_SUBNET_PORTS];
	/* For each node, in the last search: its hops from the root, and its port that leads there. */
	__u16 distances[SHFI_MAX_NODES];
	__u8 uplinks[SHFI_MAX_NODES];
	__u16 queue[SHFI_MAX_NODES];
	/* The table entries for the end ports of one switch, and the port of that switch for each. */
	struct {
		__u16 index;
		__u8 exit;
	} entries[SHFI_LFT_SIZE];
	__u32 entry_count;
};

struct shfi_manager *shfi_manager_create(void)
{
	return shfi_zalloc(sizeof(struct shfi_manager));
}

/* LIDs */

static __u32 first_lid(const struct shfi_subnet_port *port)
{
	return port->lid & ~shfi_path_bits(port);
}

/* Returns false if any of the port's LIDs is another's. */
static bool claim_lids(struct shfi_manager *manager, __u32 index)
{
	const struct shfi_subnet_port *port = &manager->subnet->ports[index];
	__u32 first = first_lid(port), last = first + shfi_path_bits(port);

	for (__u32 lid = first; lid <= last; lid++)
		if (!lid || manager->owners[lid])
			return false;
	for (__u32 lid = first; lid <= last; lid++)
		manager->owners[lid] = index + 1;
	manager->top = last > manager->top ? last : manager->top;
	return true;
}

static void keep_lids(struct shfi_manager *manager, bool of_switches)
{
	struct shfi_subnet *subnet = manager->subnet;
	const struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet)
		if (port->is_of_switch == of_switches && port->lid &&
		    !shfi_lid_is_long(port->lid) &&
		    !claim_lids(manager, port - subnet->ports))
			shfi_port_set_lid(subnet, port - subnet->ports, 0, 0);
}

static void assign_lids(struct shfi_manager *manager)
{
	struct shfi_subnet *subnet = manager->subnet;
	const struct shfi_subnet_port *port;
	/* Without a topology file, the first LIDs are kept for the ports that may yet be added. */
	__u32 next = subnet->topology ? 1 :
					SHFI_MAX_DEVICES * SHFI_MAX_PORTS + 1;

	memset(manager->owners, 0,
	       (manager->top + 1) * sizeof(*manager->owners));
	manager->top = 0;
	/* Programs have been told the LIDs of adapters, so in a clash the switch gives way. */
	keep_lids(manager, false);
	keep_lids(manager, true);
	shfi_for_each_port(port, subnet) {
		if (port->lid || !shfi_is_end_port(port) ||
		    port->state == SHFI_PORT_DOWN)
			continue;
		while (next < SHFI_FIRST_MULTICAST_LID && manager->owners[next])
			next++;
		if (next == SHFI_FIRST_MULTICAST_LID)
			return;
		shfi_port_set_lid(subnet, port - subnet->ports, next, 0);
		claim_lids(manager, port - subnet->ports);
	}
}

static void activate_ports(struct shfi_manager *manager)
{
	struct shfi_subnet *subnet = manager->subnet;
	struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet) {
		const struct shfi_subnet_port *peer =
			port->peer != SHFI_NO_PORT ?
				&subnet->ports[port->peer] :
				NULL;
		bool is_up = peer && port->state != SHFI_PORT_DOWN;

		if (is_up && port->state != SHFI_PORT_ACTIVE) {
			port->mtu = port->mtu_cap < peer->mtu_cap ?
					    port->mtu_cap :
					    peer->mtu_cap;
			port->state = SHFI_PORT_ACTIVE;
		}
		if (shfi_is_end_port(port))
			port->sm_lid =
				shfi_short_lid(subnet->ports[subnet->home].lid);
		manager->neighbours[port - subnet->ports] =
			is_up && peer->is_of_switch ? peer->node : NO_NODE;
	}
}

/* Routes */

/* Breadth first, over the switches that have not been reached yet. */
static void search_from(struct shfi_manager *manager, __u32 root)
{
	const struct shfi_subnet *subnet = manager->subnet;
	__u32 head = 0, tail = 0;

	manager->distances[root] = 0;
	manager->uplinks[root] = 0;
	manager->queue[tail++] = root;
	while (head < tail) {
		__u32 at = manager->queue[head++];
		const struct shfi_subnet_node *node =
			shfi_subnet_node(subnet, at);

		for (__u32 port = node->first_port + 1U;
		     port <= node->first_port + node->ports; port++) {
			__u32 next = manager->neighbours[port];

			if (next == NO_NODE ||
			    manager->distances[next] != UNREACHED)
				continue;
			manager->distances[next] = manager->distances[at] + 1;
			manager->uplinks[next] =
				subnet->ports[subnet->ports[port].peer].number;
			manager->queue[tail++] = next;
		}
	}
}

static void forget_search(struct shfi_manager *manager)
{
	memset(manager->distances, 0xff,
	       manager->subnet->node_count * sizeof(*manager->distances));
}

/* The end port that the switch's port @number reaches with no other switch between, or NULL. */
static const struct shfi_subnet_port *
end_behind(const struct shfi_subnet *subnet,
	   const struct shfi_subnet_node *node, __u32 number)
{
	const struct shfi_subnet_port *port =
		&subnet->ports[node->first_port + number];

	if (!number)
		return port;
	return port->state != SHFI_PORT_DOWN && port->peer != SHFI_NO_PORT &&
			       !subnet->ports[port->peer].is_of_switch ?
		       &subnet->ports[port->peer] :
		       NULL;
}

static void list_entries(struct shfi_manager *manager,
			 const struct shfi_subnet_node *node)
{
	manager->entry_count = 0;
	for (__u32 number = 0; number <= node->ports; number++) {
		const struct shfi_subnet_port *end =
			end_behind(manager->subnet, node, number);
		__u32 first =
			end ? shfi_lft_index(manager->subnet, first_lid(end)) :
			      0;
		__u32 count = first && !shfi_lid_is_long(first) ?
				      shfi_path_bits(end) + 1 :
				      !!first;

		for (__u32 i = 0; i < count; i++) {
			manager->entries[manager->entry_count].index =
				first + i;
			manager->entries[manager->entry_count++].exit = number;
		}
	}
}

/*
 * Spreads the listed entries over the ports that lead towards the root. Every other level of a fat
 * tree goes by the next digit of the LID, or the routes would meet in only a few switches at the top.
 */
static void route_towards_root(struct shfi_manager *manager, __u32 at)
{
	const struct shfi_subnet_node *node =
		shfi_subnet_node(manager->subnet, at);
	__u8 *table = shfi_lft_of(manager->subnet, node);
	__u32 distance = manager->distances[at], count = 0;
	__u8 exits[SHFI_MAX_SWITCH_PORTS];

	for (__u32 number = 1; number <= node->ports; number++) {
		__u32 next = manager->neighbours[node->first_port + number];

		if (next != NO_NODE &&
		    manager->distances[next] + 1U == distance)
			exits[count++] = number;
	}
	for (__u32 i = 0; i < manager->entry_count; i++) {
		__u32 index = manager->entries[i].index;

		if (!distance)
			table[index] = manager->entries[i].exit + 1;
		else if (!count)
			table[index] = 0;
		else
			table[index] =
				exits[(distance % 2 ? index / count : index) %
				      count] +
				1;
	}
}

static bool is_switch(const struct shfi_subnet *subnet, __u32 node)
{
	return shfi_subnet_node(subnet, node)->type == SHFI_NODE_SWITCH;
}

static void route_to(struct shfi_manager *manager, __u32 root)
{
	const struct shfi_subnet *subnet = manager->subnet;

	forget_search(manager);
	search_from(manager, root);
	list_entries(manager, shfi_subnet_node(subnet, root));
	for (__u32 at = 0; at < subnet->node_count; at++)
		if (is_switch(subnet, at))
			route_towards_root(manager, at);
}

/* Empties the entries of the LIDs that lead nowhere any more. It uses up @owners. */
static void trim_tables(struct shfi_manager *manager)
{
	struct shfi_subnet *subnet = manager->subnet;
	struct shfi_subnet_node *node;

	for (__u32 lid = 1; lid <= manager->top; lid++)
		if (manager->owners[lid] &&
		    subnet->ports[manager->owners[lid] - 1].state ==
			    SHFI_PORT_DOWN)
			manager->owners[lid] = 0;
	shfi_for_each_node(node, subnet) {
		__u8 *table = shfi_lft_of(subnet, node);

		if (node->type != SHFI_NODE_SWITCH)
			continue;
		for (__u32 lid = 0; lid <= manager->top; lid++)
			if (!manager->owners[lid] && table[lid])
				table[lid] = 0;
		node->lft_top = manager->top;
	}
}

static bool is_on_spanning_tree(const struct shfi_manager *manager, __u32 index)
{
	const struct shfi_subnet_port *port = &manager->subnet->ports[index];
	__u32 next = manager->neighbours[index];

	return next == NO_NODE ||
	       manager->uplinks[port->node] == port->number ||
	       manager->uplinks[next] ==
		       manager->subnet->ports[port->peer].number;
}

/* One tree, which reaches every adapter, carries all multicasts. */
static void span_switches(struct shfi_manager *manager)
{
	const struct shfi_subnet *subnet = manager->subnet;
	const struct shfi_subnet_node *node;

	forget_search(manager);
	for (__u32 root = 0; root < subnet->node_count; root++)
		if (is_switch(subnet, root) &&
		    manager->distances[root] == UNREACHED)
			search_from(manager, root);
	shfi_for_each_node(node, subnet) {
		__u16 mask[SHFI_MAX_SWITCH_PORTS / 16 + 1] = {};

		if (node->type != SHFI_NODE_SWITCH)
			continue;
		for (__u32 number = 1; number <= node->ports; number++)
			if (is_on_spanning_tree(manager,
						node->first_port + number))
				mask[number / 16] |= 1U << number % 16;
		memcpy(shfi_mft_row(subnet, node, SHFI_MFT_CAP), mask,
		       shfi_mask_words(node) * sizeof(*mask));
	}
}

void shfi_manager_sweep(struct shfi_manager *manager,
			struct shfi_subnet *subnet)
{
	manager->subnet = subnet;
	assign_lids(manager);
	activate_ports(manager);
	span_switches(manager);
	/* The routes of a manager that has left stay, until they need mending. */
	if (!subnet->needs_routing)
		return;
	for (__u32 root = 0; root < subnet->node_count; root++) {
		if (is_switch(subnet, root))
			route_to(manager, root);
		shfi_let_others_run();
	}
	trim_tables(manager);
	subnet->needs_routing = false;
}
