// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Loading and unloading the module, and the fabric's mutex. */
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "management.h"
#include "tid.h"

static DEFINE_MUTEX(fabric_mutex);
static unsigned int holders_allocation_flags;

/*
 * The kernel's QPs wait for this mutex. Reclaim that wrote to a disk of theirs, or returned an NFS
 * delegation over them, would therefore never end, so no allocation under it may start I/O.
 */
void shfi_lock_fabric(void)
{
	mutex_lock(&fabric_mutex);
	holders_allocation_flags = memalloc_noio_save();
}

void shfi_unlock_fabric(void)
{
	memalloc_noio_restore(holders_allocation_flags);
	mutex_unlock(&fabric_mutex);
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
