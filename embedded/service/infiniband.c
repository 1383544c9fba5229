// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The InfiniBand devices. An adapter of the subnet becomes one when a program first asks to see it. */
#include <stdlib.h>

#include "service.h"

struct shown_view {
	LIST_ENTRY(shown_view) entry;
	struct shfi_view view;
};

bool shfi_is_infiniband;

/* Those that have a tree. */
static LIST_HEAD(, shown_view) views;
static TAILQ_HEAD(, shfi_adapter) adapters = TAILQ_HEAD_INITIALIZER(adapters);

struct shfi_adapter *shfi_infiniband_adapter(uint32_t node)
{
	return shfi_fabric.devices[node] ?
		       shfi_adapter_of(shfi_fabric.devices[node]) :
		       NULL;
}

static int add_adapter(const struct shfi_view *view, unsigned int position)
{
	struct shfi_adapter *adapter =
		shfi_infiniband_adapter(view->nodes[position]);

	if (!adapter) {
		adapter = calloc(1, sizeof(*adapter));
		if (!adapter)
			return -ENOMEM;
		adapter->position = position;
		shfi_device_init_infiniband(&adapter->device, &shfi_fabric,
					    view->nodes[position]);
		TAILQ_INSERT_TAIL(&adapters, adapter, in_order);
	}
	shfi_add_ports(&adapter->device, view->ports);
	return 0;
}

static int show(const struct shfi_view *view)
{
	struct shown_view *shown;
	int err = 0;

	LIST_FOREACH(shown, &views, entry)
		if (shown->view.devices == view->devices &&
		    shown->view.ports == view->ports &&
		    shown->view.nodes[0] == view->nodes[0])
			return memcmp(shown->view.nodes, view->nodes,
				      sizeof(view->nodes)) ?
				       -ENOTUNIQ :
				       0;
	for (unsigned int i = 0; i < view->devices && !err; i++)
		err = shfi_write_tree(view, i,
				      shfi_fabric.devices[view->nodes[i]]);
	shown = err ? NULL : malloc(sizeof(*shown));
	if (!shown)
		return err ?: -ENOMEM;
	shown->view = *view;
	LIST_INSERT_HEAD(&views, shown, entry);
	return 0;
}

static int resolve_host(const struct shfi_choice *choice,
			struct shfi_view *view)
{
	const struct shfi_subnet *subnet = shfi_fabric.subnet;
	uint32_t count = shfi_find_host(subnet, choice->node, view->nodes,
					SHFI_MAX_DEVICES);

	if (choice->devices > 1 || choice->ports > 1)
		return -EBUSY;
	if (!count || count > SHFI_MAX_DEVICES)
		return count ? -ENOTUNIQ : -ENXIO;
	for (uint32_t i = 0; i < count; i++)
		if (shfi_subnet_node(subnet, view->nodes[i])->type ==
		    SHFI_NODE_SWITCH)
			return -EMEDIUMTYPE;
	view->devices = count;
	return 0;
}

static void resolve_shape(const struct shfi_choice *choice,
			  struct shfi_view *view)
{
	view->ports = choice->ports;
	while (view->devices < (choice->devices ?: SHFI_MAX_DEVICES) &&
	       shfi_subnet_node(shfi_fabric.subnet, view->devices)->ports +
		       choice->ports) {
		view->nodes[view->devices] = view->devices;
		view->devices++;
	}
}

/* A view of one adapter, in the position that it first had. */
static int choose_any(uint32_t nth, struct shfi_view *view,
		      struct shfi_adapter **chosen)
{
	TAILQ_FOREACH(*chosen, &adapters, in_order)
		if (!nth--)
			break;
	if (!*chosen)
		return -ENODEV;
	view->devices = 1;
	view->nodes[0] = shfi_port_of(&(*chosen)->device, 1)->node;
	view->device = (*chosen)->position;
	return 0;
}

int shfi_choose_infiniband(const struct shfi_choice *choice,
			   struct shfi_view *view, struct shfi_adapter **chosen)
{
	int err = 0;

	if (!shfi_fabric.subnet->topology)
		resolve_shape(choice, view);
	else if (choice->of_any_node)
		return choose_any(choice->device, view, chosen);
	else
		err = resolve_host(choice, view);
	for (unsigned int i = 0; i < view->devices && !err; i++)
		err = add_adapter(view, i);
	view->has_tree = choice->devices;
	if (!err && view->has_tree)
		err = show(view);
	if (err || choice->device >= view->devices)
		return err ?: -ENODEV;
	view->device = choice->device;
	*chosen = shfi_infiniband_adapter(view->nodes[view->device]);
	return 0;
}

void shfi_show_port_change(struct shfi_fabric_device *device, uint32_t number,
			   uint32_t events)
{
	uint32_t node = shfi_port_of(device, number)->node;
	const struct shown_view *shown;

	LIST_FOREACH(shown, &views, entry)
		for (unsigned int i = 0; i < shown->view.devices; i++)
			if (shown->view.nodes[i] == node &&
			    number <= shfi_ports_in_view(shfi_fabric.subnet,
							 &shown->view, i))
				shfi_write_port(&shown->view, i, device,
						number);
	shfi_cm_follow_port(device->first_port + number - 1, events);
	/* Linux shows no change of GID on InfiniBand, so that comes after the events that it does show. */
	for (uint32_t event = SHFI_EVENT_GID_CHANGE; event--;)
		if (events >> event & 1)
			shfi_tell_contexts(shfi_adapter_of(device), number,
					   event);
	if (events >> SHFI_EVENT_GID_CHANGE & 1)
		shfi_tell_contexts(shfi_adapter_of(device), number,
				   SHFI_EVENT_GID_CHANGE);
}

void shfi_forget_infiniband(void)
{
	struct shfi_adapter *adapter;
	struct shown_view *shown;

	while ((shown = LIST_FIRST(&views))) {
		LIST_REMOVE(shown, entry);
		free(shown);
	}
	while ((adapter = TAILQ_FIRST(&adapters))) {
		TAILQ_REMOVE(&adapters, adapter, in_order);
		free(adapter);
	}
	shfi_cm_forget_listeners();
	shfi_fabric_drop_subnet(&shfi_fabric);
}
