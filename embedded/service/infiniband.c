// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The InfiniBand devices. There are as many as any program has asked to see. */
#include <sys/utsname.h>

#include "service.h"

struct shfi_adapter *shfi_first_adapter;

static struct shfi_adapter adapters[SHFI_MAX_DEVICES];
static bool has_tree[SHFI_MAX_DEVICES][SHFI_MAX_PORTS];

static int write_view(unsigned int devices, unsigned int ports)
{
	struct shfi_choice view = { .devices = devices, .ports = ports };
	int err = 0;

	for (unsigned int i = 0; i < devices && !err; i++)
		err = shfi_write_tree(&view, &adapters[i].device);
	has_tree[devices - 1][ports - 1] = !err;
	return err;
}

static int add_view(unsigned int devices, unsigned int ports)
{
	struct utsname host;

	uname(&host);
	for (unsigned int i = 0; i < devices; i++) {
		if (!adapters[i].device.fabric)
			shfi_device_init_infiniband(&adapters[i].device,
						    &shfi_fabric, host.nodename,
						    i);
		shfi_device_add_ports(&adapters[i].device, ports);
	}
	return write_view(devices, ports);
}

int shfi_open_infiniband(void)
{
	shfi_first_adapter = adapters;
	return add_view(1, 1);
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
		return -err;
	if (choice->device >= (choice->devices ?: SHFI_MAX_DEVICES) ||
	    !adapters[choice->device].device.fabric)
		return -ENODEV;
	*chosen = &adapters[choice->device];
	return 0;
}

void shfi_show_port_change(struct shfi_adapter *adapter, unsigned int port,
			   uint32_t events)
{
	for (unsigned int devices = 1; devices <= SHFI_MAX_DEVICES; devices++)
		for (unsigned int ports = 1; ports <= SHFI_MAX_PORTS; ports++)
			if (has_tree[devices - 1][ports - 1])
				write_view(devices, ports);
	for (; events; events &= events - 1)
		shfi_tell_contexts(adapter, port, __builtin_ctz(events));
}
