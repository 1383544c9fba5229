// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "topology": prints a subnet as a topology file, as a graph for Graphviz, or as a summary. */
#include "topology.h"

#include <err.h>

#define DEFAULT_RADIX 36

/* In the short form, which ibsim reads too. */
static void print_file(const struct shfi_subnet *subnet)
{
	const struct shfi_subnet_port *port;

	shfi_for_each_port(port, subnet) {
		const struct shfi_subnet_node *node =
			shfi_subnet_node(subnet, port->node);

		if (port == &subnet->ports[node->first_port])
			printf("%s\t%u \"%s\"\n",
			       port->is_of_switch ? "Switch" : "Hca",
			       node->ports, node->id);
		if (port->peer != SHFI_NO_PORT)
			printf("[%u]\t\"%s\"[%u]\n", port->number,
			       shfi_node_of(subnet, port->peer)->id,
			       subnet->ports[port->peer].number);
		if (port->number == node->ports)
			putchar('\n');
	}
}

/* Graphviz would take a backslash for an escape, and an ampersand for an entity. */
static void print_label(const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putchar('\\');
		putchar(*text);
		if (*text == '&')
			fputs("amp;", stdout);
	}
}

/* Fills in how many cables each node is from the nearest adapter. */
static void find_levels(const struct shfi_subnet *subnet, uint16_t *levels)
{
	uint16_t queue[SHFI_MAX_NODES];
	uint32_t end = 0;

	for (uint32_t index = 0; index < subnet->node_count; index++) {
		levels[index] = shfi_subnet_node(subnet, index)->type ==
						SHFI_NODE_SWITCH ?
					UINT16_MAX :
					0;
		if (!levels[index])
			queue[end++] = index;
	}
	for (uint32_t at = 0; at < end; at++) {
		const struct shfi_subnet_node *node =
			shfi_subnet_node(subnet, queue[at]);

		for (uint32_t number = 1; number <= node->ports; number++) {
			uint32_t peer =
				subnet->ports[shfi_node_port(node, number)].peer;

			if (peer == SHFI_NO_PORT ||
			    levels[subnet->ports[peer].node] != UINT16_MAX)
				continue;
			levels[subnet->ports[peer].node] =
				levels[queue[at]] + 1;
			queue[end++] = subnet->ports[peer].node;
		}
	}
}

/* dot puts the first node of an edge above the second. */
static void print_graph(const struct shfi_subnet *subnet)
{
	static uint16_t levels[SHFI_MAX_NODES];

	find_levels(subnet, levels);
	puts("graph subnet {\n\tranksep=1.5;\n\tedge [fontsize=8, labeldistance=1.5];");
	for (uint32_t index = 0; index < subnet->node_count; index++) {
		const struct shfi_subnet_node *node =
			shfi_subnet_node(subnet, index);

		printf("\tn%u [shape=%s, label=\"", index,
		       node->type == SHFI_NODE_SWITCH ? "box" : "ellipse");
		print_label(node->description);
		puts("\"];");
	}
	for (uint32_t index = 0; index < subnet->port_count; index++) {
		const struct shfi_subnet_port *upper = &subnet->ports[index],
					      *lower;

		if (upper->peer == SHFI_NO_PORT)
			continue;
		lower = &subnet->ports[upper->peer];
		if (levels[upper->node] != levels[lower->node] ?
			    levels[upper->node] > levels[lower->node] :
			    index < upper->peer)
			printf("\tn%u -- n%u [taillabel=%u, headlabel=%u];\n",
			       upper->node, lower->node, upper->number,
			       lower->number);
	}
	puts("}");
}

static void print_summary(const struct shfi_subnet *subnet)
{
	const struct shfi_subnet_port *port;
	unsigned int switches = 0, ends = 0;

	shfi_for_each_port(port, subnet) {
		switches += !port->number;
		ends += port->peer != SHFI_NO_PORT;
	}
	printf("adapters %u, switches %u, cables %u\n",
	       subnet->node_count - switches, switches, ends / 2);
}

static struct shfi_subnet *make_tree(const struct shfi_options *options)
{
	long radix = options->radix ?
			     shfi_need_number("--radix", options->radix, 4,
					      SHFI_MAX_SWITCH_PORTS) :
			     DEFAULT_RADIX;

	if (radix % 2)
		errx(EXIT_TROUBLE,
		     "--radix must be even, as half of a switch's ports lead up");
	return shfi_make_fat_tree(shfi_need_number("--hosts", options->hosts, 1,
						   SHFI_MAX_NODES),
				  radix);
}

int shfi_topology(const struct shfi_options *options)
{
	const char *path = *options->command;
	struct shfi_subnet *subnet;

	if (path ? options->hosts || options->radix : !options->hosts)
		errx(EXIT_TROUBLE,
		     "topology takes either --hosts, to make a fat tree, or the name of a file");
	subnet = path ? shfi_load_topology(path) : make_tree(options);
	if (options->graphviz)
		print_graph(subnet);
	else if (path)
		print_summary(subnet);
	else
		print_file(subnet);
	shfi_subnet_free(subnet);
	return EXIT_SUCCESS;
}
