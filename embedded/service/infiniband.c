// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The InfiniBand devices. There are as many as any program has asked to see. */
#include <sys/param.h>
#include <sys/utsname.h>

#include "service.h"

struct shfi_adapter *shfi_first_adapter;

static struct shfi_adapter adapters[SHFI_MAX_DEVICES];
static bool has_tree[SHFI_MAX_DEVICES][SHFI_MAX_PORTS];

/* The count of changes in the latest settings that a member has brought; or, after a change here, the most. */
static uint32_t known_changes;

static int write_view(unsigned int devices, unsigned int ports)
{
	struct shfi_choice view = { .devices = devices, .ports = ports };
	int err = 0;

	for (unsigned int i = 0; i < devices && !err; i++)
		err = shfi_write_tree(&view, &adapters[i].device);
	has_tree[devices - 1][ports - 1] = !err;
	return err;
}

static struct shfi_fabric_device *add_device(unsigned int index)
{
	struct utsname host;

	uname(&host);
	if (!adapters[index].device.fabric)
		shfi_device_init_infiniband(&adapters[index].device,
					    &shfi_fabric, host.nodename, index);
	return &adapters[index].device;
}

static int add_view(unsigned int devices, unsigned int ports)
{
	uint32_t changes = shfi_fabric.subnet.changes;

	for (unsigned int i = 0; i < devices; i++)
		shfi_device_add_ports(add_device(i), ports);
	if (changes != shfi_fabric.subnet.changes)
		shfi_send_settings_to_all();
	return write_view(devices, ports);
}

void shfi_open_infiniband(void)
{
	shfi_first_adapter = adapters;
	shfi_device_add_ports(add_device(0), 1);
}

struct shfi_adapter *shfi_infiniband_adapter(unsigned int index)
{
	return adapters[index].device.fabric ? &adapters[index] : NULL;
}

int shfi_choose_infiniband(const struct shfi_choice *choice,
			   struct shfi_adapter **chosen)
{
	int err = 0;

	if (choice->devices > SHFI_MAX_DEVICES ||
	    choice->ports > SHFI_MAX_PORTS ||
	    !choice->devices != !choice->ports)
		return -EINVAL;
	if (choice->devices &&
	    !has_tree[choice->devices - 1][choice->ports - 1])
		err = add_view(choice->devices, choice->ports);
	if (err)
		return err;
	if (choice->device >= (choice->devices ?: SHFI_MAX_DEVICES) ||
	    !adapters[choice->device].device.fabric)
		return -ENODEV;
	*chosen = &adapters[choice->device];
	return 0;
}

static void show_subnet(void)
{
	for (unsigned int devices = 1; devices <= SHFI_MAX_DEVICES; devices++)
		for (unsigned int ports = 1; ports <= SHFI_MAX_PORTS; ports++)
			if (has_tree[devices - 1][ports - 1])
				write_view(devices, ports);
	shfi_send_settings_to_all();
}

/* The GUIDs too, as this service may be in a container that has another host name. */
void shfi_restore_subnet(const struct shfi_subnet *subnet)
{
	bool is_new = memcmp(subnet->ports, shfi_fabric.subnet.ports,
			     sizeof(subnet->ports)) != 0;

	if (subnet->changes <= known_changes)
		return;
	known_changes = subnet->changes;
	shfi_fabric.subnet.changes =
		MAX(shfi_fabric.subnet.changes, subnet->changes);
	if (!is_new)
		return;
	for (unsigned int place = 0; place < SHFI_SUBNET_PORTS; place++) {
		unsigned int number = place % SHFI_MAX_PORTS + 1;
		struct shfi_fabric_device *device;

		if (!subnet->ports[place].lid)
			continue;
		device = add_device(place / SHFI_MAX_PORTS);
		device->ports = MAX(device->ports, number);
		if (number == 1)
			device->guid = subnet->ports[place].guid;
		*shfi_port_of(device, number) = subnet->ports[place];
	}
	shfi_fabric_tell_all(&shfi_fabric);
	show_subnet();
}

void shfi_show_port_change(struct shfi_adapter *adapter, unsigned int port,
			   uint32_t events)
{
	known_changes = UINT32_MAX;
	show_subnet();
	for (; events; events &= events - 1)
		shfi_tell_contexts(adapter, port, __builtin_ctz(events));
}
