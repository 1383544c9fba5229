// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loading and unloading the module, which creates and removes the InfiniBand devices. */
#include <linux/module.h>
#include <linux/utsname.h>

#include "management.h"
#include "tid.h"

DEFINE_MUTEX(shfi_fabric_mutex);

static unsigned int devices = 1, ports = 1;
module_param(devices, uint, 0444);
MODULE_PARM_DESC(devices, "InfiniBand devices, from 1 to 8");
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "Ports of each, from 1 to 4");

static struct shfi_fabric fabric;
static struct shfi_device *added[SHFI_MAX_DEVICES];
static unsigned int added_count;

static void free_device(struct shfi_device *device)
{
	platform_device_unregister(device->parent);
	ib_dealloc_device(&device->ib);
}

static int add_device(void)
{
	struct shfi_device *device = shfi_device_alloc(
		added_count ? PLATFORM_DEVID_AUTO : PLATFORM_DEVID_NONE);
	char name[IB_DEVICE_NAME_MAX];
	int err;

	if (IS_ERR(device))
		return (int)PTR_ERR(device);
	shfi_device_init_infiniband(&device->fabric, &fabric,
				    init_utsname()->nodename, added_count);
	LOCKED(shfi_device_add_ports(&device->fabric, ports));
	device->ib.phys_port_cnt = ports;
	snprintf(name, sizeof(name), SHFI_DEVICE_STEM "%u", added_count);
	err = shfi_device_register(device, name);
	if (err)
		free_device(device);
	else
		added[added_count++] = device;
	return err;
}

static void remove_devices(void)
{
	while (added_count) {
		ib_unregister_device(&added[--added_count]->ib);
		free_device(added[added_count]);
	}
	shfi_fabric_destroy(&fabric);
}

static int add_infiniband(void)
{
	int err = 0;

	if (!devices || devices > SHFI_MAX_DEVICES || !ports ||
	    ports > SHFI_MAX_PORTS) {
		pr_err("softhfi: devices must be from 1 to %d, and ports from 1 to %d\n",
		       SHFI_MAX_DEVICES, SHFI_MAX_PORTS);
		return -EINVAL;
	}
	shfi_fabric_init(&fabric, false);
	while (!err && added_count < devices)
		err = add_device();
	if (!err)
		err = shfi_holder_create(&added[0]->ib);
	if (err)
		remove_devices();
	return err;
}

static void remove_infiniband(void)
{
	shfi_holder_destroy();
	remove_devices();
}

static int __init shfi_init(void)
{
	int err = shfi_process_init();

	if (err)
		return err;
	err = shfi_tid_fs_init();
	if (err)
		goto err_process;
	err = ib_register_client(&shfi_removal_client);
	if (err)
		goto err_tid_fs;
	err = add_infiniband();
	if (err)
		goto err_client;
	err = shfi_roce_init();
	if (err)
		goto err_infiniband;
	return 0;

err_infiniband:
	remove_infiniband();
err_client:
	ib_unregister_client(&shfi_removal_client);
err_tid_fs:
	shfi_tid_fs_exit();
err_process:
	shfi_process_exit();
	return err;
}

static void __exit shfi_exit(void)
{
	/* First, because shfi_roce_exit() has the core unregister every device of this driver. */
	remove_infiniband();
	shfi_roce_exit();
	ib_unregister_client(&shfi_removal_client);
	shfi_tid_fs_exit();
	shfi_process_exit();
}

module_init(shfi_init);
module_exit(shfi_exit);

MODULE_DESCRIPTION("RDMA adapter in software, with its data path in user space");
MODULE_LICENSE("Dual BSD/GPL");
