// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loading and unloading the module. */
#include <linux/module.h>

#include "management.h"
#include "tid.h"

DEFINE_MUTEX(shfi_fabric_mutex);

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
	err = shfi_infiniband_init();
	if (err)
		goto err_client;
	err = shfi_roce_init();
	if (err)
		goto err_infiniband;
	return 0;

err_infiniband:
	shfi_infiniband_exit();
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
	shfi_infiniband_exit();
	shfi_roce_exit();
	ib_unregister_client(&shfi_removal_client);
	shfi_tid_fs_exit();
	shfi_process_exit();
}

module_init(shfi_init);
module_exit(shfi_exit);

MODULE_DESCRIPTION("RDMA adapter in software, with its data path in user space");
MODULE_LICENSE("Dual BSD/GPL");
