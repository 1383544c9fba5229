// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The InfiniBand subnet and its devices, as the module's parameters describe them. */
#include <linux/file.h>
#include <linux/module.h>
#include <linux/utsname.h>

#include "management.h"

/* Each costs the MAD layer about a megabyte. */
#define MOST_DEVICES 1024

static unsigned int devices = 1, ports = 1;
module_param(devices, uint, 0444);
MODULE_PARM_DESC(devices, "InfiniBand devices, from 1 to 8");
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "Ports of each, from 1 to 4");

static char *topology = "", *node = "", *manager = "built-in";
module_param(topology, charp, 0444);
MODULE_PARM_DESC(topology,
		 "The path of a topology file, in ibnetdiscover's format");
module_param(node, charp, 0444);
MODULE_PARM_DESC(
	node,
	"The hosts of the topology whose adapters become devices, with commas between");
module_param(manager, charp, 0444);
MODULE_PARM_DESC(
	manager,
	"built-in, or none to leave the ports in Init for a subnet manager");

static struct shfi_fabric fabric;
static struct shfi_device *added[MOST_DEVICES];
static unsigned int added_count, registered_count;

static const char *check_parameters(void)
{
	if (!devices || devices > SHFI_MAX_DEVICES || !ports ||
	    ports > SHFI_MAX_PORTS)
		return "devices must be from 1 to " SHFI_VALUE_OF(
			SHFI_MAX_DEVICES) ", and ports from 1 to " SHFI_VALUE_OF(SHFI_MAX_PORTS);
	if (strcasecmp(manager, "built-in") != 0 &&
	    strcasecmp(manager, "none") != 0)
		return "manager must be built-in or none";
	if (*topology && (devices > 1 || ports > 1))
		return "topology says what adapters and ports there are, so leave out devices and ports";
	return *node && !*topology ? "node needs a topology" : NULL;
}

/* Returns its size. One byte past the limit is enough for the parser to refuse it. */
static ssize_t read_file(const char *path, char **text)
{
	struct file *file = filp_open(path, O_RDONLY | O_NONBLOCK, 0);
	ssize_t size = -EINVAL;
	loff_t position = 0;

	if (IS_ERR(file))
		return PTR_ERR(file);
	if (S_ISREG(file_inode(file)->i_mode)) {
		size = min_t(loff_t, i_size_read(file_inode(file)),
			     SHFI_MAX_TOPOLOGY_SIZE) +
		       1;
		*text = shfi_zalloc(size);
		size = *text ? kernel_read(file, *text, size, &position) :
			       -ENOMEM;
	}
	fput(file);
	return size;
}

static int load_topology(void)
{
	struct shfi_topology_error error;
	char *text = NULL;
	ssize_t size = read_file(topology, &text);
	struct shfi_subnet *subnet =
		size < 0 ? NULL : shfi_read_topology(text, size, &error);

	shfi_free(text);
	if (size < 0) {
		pr_err("softhfi: topology %s: error %zd; it must be a regular file\n",
		       topology, size);
		return (int)size;
	}
	if (subnet)
		return shfi_fabric_adopt_subnet(&fabric, subnet);
	if (error.line)
		pr_err("softhfi: topology %s:%u: %s\n", topology, error.line,
		       error.text);
	else
		pr_err("softhfi: topology %s: %s\n", topology, error.text);
	return -EINVAL;
}

static int add_device(u32 index)
{
	struct shfi_device *device;

	if (fabric.devices[index])
		return 0;
	device = shfi_device_alloc(added_count ? PLATFORM_DEVID_AUTO :
						 PLATFORM_DEVID_NONE);
	if (IS_ERR(device))
		return (int)PTR_ERR(device);
	shfi_device_init_infiniband(&device->fabric, &fabric, index);
	if (!*topology)
		shfi_device_add_ports(&device->fabric, ports);
	added[added_count++] = device;
	return 0;
}

static int add_host(const char *name)
{
	static u16 found[MOST_DEVICES];
	u32 room = MOST_DEVICES - added_count;
	u32 count = shfi_find_host(fabric.subnet, name, found, room);
	const char *problem = !count ? "the topology has none of that name" :
			      count > room ?
				       "there may be at most " SHFI_VALUE_OF(
					       MOST_DEVICES) " devices" :
				       NULL;
	int err = 0;

	for (u32 i = 0; i < count && !problem && !err; i++) {
		if (shfi_subnet_node(fabric.subnet, found[i])->type ==
		    SHFI_NODE_SWITCH)
			problem = "it is a switch";
		else
			err = add_device(found[i]);
	}
	if (problem)
		pr_err("softhfi: node '%s': %s\n", name, problem);
	return problem ? -EINVAL : err;
}

static int add_hosts(void)
{
	char *list = kstrdup(node, GFP_KERNEL), *rest = list;
	int err = list ? 0 : -ENOMEM;

	while (rest && !err)
		err = add_host(strim(strsep(&rest, ",")));
	kfree(list);
	return err;
}

/* Nothing else can reach the fabric yet, so this needs no mutex. */
static int build_subnet(void)
{
	int err = *topology ?
			  load_topology() :
			  shfi_fabric_adopt_subnet(
				  &fabric, shfi_subnet_create_single_switch(
						   init_utsname()->nodename));

	if (err)
		return err;
	shfi_subnet_power_on(&fabric, strcasecmp(manager, "none") != 0);
	if (*topology)
		return add_hosts();
	while (!err && added_count < devices)
		err = add_device(added_count);
	return err;
}

static int register_devices(void)
{
	for (; registered_count < added_count; registered_count++) {
		char name[IB_DEVICE_NAME_MAX];
		int err;

		snprintf(name, sizeof(name), SHFI_DEVICE_STEM "%u",
			 registered_count);
		err = shfi_device_register(added[registered_count], name);
		if (err)
			return err;
	}
	return 0;
}

/* A MAD or a change from one device may reach any other, so none is freed until all are quiet. */
static void remove_devices(void)
{
	for (unsigned int i = 0; i < registered_count; i++)
		shfi_announce_removal(added[i]);
	while (registered_count)
		ib_unregister_device(&added[--registered_count]->ib);
	shfi_flush_mads();
	shfi_flush_port_events();
	while (added_count) {
		platform_device_unregister(added[--added_count]->parent);
		ib_dealloc_device(&added[added_count]->ib);
	}
	shfi_fabric_destroy(&fabric);
}

int shfi_infiniband_init(void)
{
	const char *problem = check_parameters();
	int err;

	if (problem) {
		pr_err("softhfi: %s\n", problem);
		return -EINVAL;
	}
	shfi_fabric_init(&fabric, false);
	fabric.host = &shfi_host_ops;
	err = build_subnet()		 ?:
		      register_devices() ?:
					   shfi_holder_create(&added[0]->ib);
	if (err)
		remove_devices();
	return err;
}

void shfi_infiniband_exit(void)
{
	shfi_holder_destroy();
	remove_devices();
}
