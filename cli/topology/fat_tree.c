// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Makes a non-blocking fat tree, with as few levels as its hosts need. The lower half of a switch's
 * ports lead down, and the upper half up. At the top, all lead down.
 */
#include <err.h>
#include <sys/param.h>

#include "topology.h"

struct tree {
	struct shfi_subnet *subnet;
	unsigned int half; /* of the radix */
	/* The nodes stand in the subnet in this order. */
	unsigned int hosts, leaves, spines, cores;
	unsigned int
		pods; /* groups of leaves that share their spines, or zero with fewer than three levels */
};

/* With two, the tree survives the loss of a switch. */
static unsigned int switches_above(unsigned int count)
{
	return MAX(2, howmany(count, 2));
}

static void plan(struct tree *tree)
{
	tree->leaves = howmany(tree->hosts, tree->half);
	if (tree->leaves > 2 * tree->half) {
		tree->pods = howmany(tree->leaves, tree->half);
		tree->spines = tree->pods * tree->half;
		tree->cores = switches_above(tree->pods) * tree->half;
	} else if (tree->leaves > 1) {
		tree->spines = switches_above(tree->leaves);
	}
}

static struct shfi_subnet_node *name_nodes(struct shfi_subnet_node *node,
					   const char *stem, unsigned int count,
					   unsigned int ports)
{
	for (unsigned int i = 0; i < count; i++, node++) {
		node->type = ports > 1 ? SHFI_NODE_SWITCH : SHFI_NODE_CA;
		node->ports = node->room = ports;
		snprintf(node->id, sizeof(node->id), "%s%u", stem, i);
		memcpy(node->description, node->id, sizeof(node->id));
	}
	return node;
}

static void create_nodes(struct tree *tree)
{
	unsigned int switches = tree->leaves + tree->spines + tree->cores,
		     radix = 2 * tree->half;
	struct shfi_subnet_node *nodes, *next;

	if (tree->pods > radix)
		errx(EXIT_TROUBLE,
		     "three levels of switches with %u ports have room for %u hosts; raise --radix",
		     radix, radix * tree->half * tree->half);
	if (tree->hosts + switches > SHFI_MAX_NODES ||
	    tree->hosts + switches * (radix + 1) > SHFI_MAX_SUBNET_PORTS)
		errx(EXIT_TROUBLE,
		     "with its %u switches, that is more than the %d nodes or %d ports that a subnet may have",
		     switches, SHFI_MAX_NODES, SHFI_MAX_SUBNET_PORTS);
	nodes = calloc(tree->hosts + switches, sizeof(*nodes));
	if (!nodes)
		err(EXIT_TROUBLE, NULL);
	next = name_nodes(nodes, "h", tree->hosts, 1);
	next = name_nodes(next, "leaf", tree->leaves, radix);
	next = name_nodes(next, "spine", tree->spines, radix);
	name_nodes(next, "core", tree->cores, radix);
	tree->subnet = shfi_subnet_create(nodes, tree->hosts + switches);
	if (!tree->subnet)
		err(EXIT_TROUBLE, NULL);
	free(nodes);
}

static void add_cable(const struct tree *tree, unsigned int lower,
		      unsigned int lower_port, unsigned int upper,
		      unsigned int upper_port)
{
	struct shfi_subnet *subnet = tree->subnet;

	shfi_subnet_add_cable(
		subnet,
		shfi_node_port(shfi_subnet_node(subnet, lower), lower_port),
		shfi_node_port(shfi_subnet_node(subnet, upper), upper_port));
}

/* Deals the uplinks of the @nth switch of a group out to the @count switches from @first_upper on. */
static void add_uplinks(const struct tree *tree, unsigned int lower,
			unsigned int nth, unsigned int first_upper,
			unsigned int count)
{
	for (unsigned int uplink = 0; uplink < tree->half; uplink++) {
		unsigned int dealt = nth * tree->half + uplink;

		add_cable(tree, lower, tree->half + uplink + 1,
			  first_upper + dealt % count, dealt / count + 1);
	}
}

struct shfi_subnet *shfi_make_fat_tree(unsigned int hosts, unsigned int radix)
{
	struct tree tree = { .hosts = hosts, .half = radix / 2 };
	unsigned int half = tree.half, first_spine, first_core;

	plan(&tree);
	create_nodes(&tree);
	first_spine = hosts + tree.leaves;
	first_core = first_spine + tree.spines;
	for (unsigned int host = 0; host < hosts; host++)
		add_cable(&tree, host, 1, hosts + host / half, host % half + 1);
	for (unsigned int leaf = 0; tree.spines && leaf < tree.leaves; leaf++) {
		if (tree.pods)
			add_uplinks(&tree, hosts + leaf, leaf % half,
				    first_spine + leaf / half * half, half);
		else
			add_uplinks(&tree, hosts + leaf, leaf, first_spine,
				    tree.spines);
	}
	/* The spines that have the same place in their pods share a group of cores. */
	for (unsigned int spine = 0; tree.pods && spine < tree.spines; spine++)
		add_uplinks(&tree, first_spine + spine, spine / half,
			    first_core +
				    spine % half * switches_above(tree.pods),
			    switches_above(tree.pods));
	return tree.subnet;
}
