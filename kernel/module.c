// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The module's life, and that of its InfiniBand device. */
#include <linux/module.h>
#include <linux/utsname.h>

#include "management.h"
#include "window.h"

DEFINE_MUTEX(shfi_fabric_mutex);

static struct shfi_fabric fabric;
static struct shfi_device *device;

static int add_infiniband(void)
{
	int err;

	device = shfi_device_alloc(PLATFORM_DEVID_NONE);
	if (IS_ERR(device))
		return (int)PTR_ERR(device);
	shfi_fabric_init(&fabric, false);
	shfi_device_init_infiniband(&device->fabric, &fabric,
				    init_utsname()->nodename);
	err = shfi_device_register(device, SHFI_DEVICE_NAME);
	if (err)
		goto err_free;
	err = shfi_holder_create(&device->ib);
	if (err)
		goto err_unregister;
	return 0;

err_unregister:
	ib_unregister_device(&device->ib);
err_free:
	platform_device_unregister(device->parent);
	ib_dealloc_device(&device->ib);
	shfi_fabric_destroy(&fabric);
	return err;
}

static void remove_infiniband(void)
{
	shfi_holder_destroy();
	ib_unregister_device(&device->ib);
	platform_device_unregister(device->parent);
	ib_dealloc_device(&device->ib);
	shfi_fabric_destroy(&fabric);
}

static int __init shfi_init(void)
{
	int err = shfi_process_init();

	if (err)
		return err;
	err = shfi_view_init();
	if (err)
		goto err_process;
	err = add_infiniband();
	if (err)
		goto err_view;
	err = shfi_roce_init();
	if (err)
		goto err_infiniband;
	return 0;

err_infiniband:
	remove_infiniband();
err_view:
	shfi_view_exit();
err_process:
	shfi_process_exit();
	return err;
}

static void __exit shfi_exit(void)
{
	/* First, as the core is then told to remove all that are ours. */
	remove_infiniband();
	shfi_roce_exit();
	shfi_view_exit();
	shfi_process_exit();
}

module_init(shfi_init);
module_exit(shfi_exit);

MODULE_DESCRIPTION("RDMA adapter in software, with its data path in user space");
MODULE_LICENSE("Dual BSD/GPL");
