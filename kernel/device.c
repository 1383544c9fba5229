// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The module, and its device as the RDMA core sees it. */
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/utsname.h>

#include "management.h"
#include "window.h"

DEFINE_MUTEX(shfi_fabric_mutex);
struct shfi_fabric shfi_fabric;

struct shfi_device {
	struct ib_device ib;
};

static struct platform_device *parent;
static struct shfi_device *device;

static int shfi_query_device(struct ib_device *ib, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		SHFI_DEVICE_ATTRIBUTES(&shfi_fabric),
		.kernel_cap_flags = IBK_ON_DEMAND_PAGING | IBK_LOCAL_DMA_LKEY,
		.max_send_sge = SHFI_MAX_SGE,
		.max_recv_sge = SHFI_MAX_SGE,
	};
	return 0;
}

static int shfi_query_port(struct ib_device *ib, u32 port,
			   struct ib_port_attr *attr)
{
	*attr = (struct ib_port_attr){
		SHFI_PORT_ATTRIBUTES,
		.subnet_prefix = SHFI_SUBNET_PREFIX,
	};
	return 0;
}

static int shfi_get_port_immutable(struct ib_device *ib, u32 port,
				   struct ib_port_immutable *immutable)
{
	immutable->pkey_tbl_len = SHFI_PKEY_TABLE_LEN;
	immutable->gid_tbl_len = SHFI_GID_TABLE_LEN;
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB &
				    ~RDMA_CORE_CAP_IB_SMI;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int shfi_query_gid(struct ib_device *ib, u32 port, int index,
			  union ib_gid *gid)
{
	shfi_fabric_gid(&shfi_fabric, index, gid->raw);
	return 0;
}

static int shfi_query_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
	if (index >= SHFI_PKEY_TABLE_LEN)
		return -EINVAL;
	*pkey = SHFI_DEFAULT_PKEY;
	return 0;
}

static ssize_t board_id_show(struct device *dev, struct device_attribute *attr,
			     char *buffer)
{
	return sysfs_emit(buffer, "%s\n", SHFI_BOARD_ID);
}
static DEVICE_ATTR_RO(board_id);

static struct attribute *shfi_attributes[] = {
	&dev_attr_board_id.attr,
	NULL,
};

static const struct attribute_group shfi_attribute_group = {
	.attrs = shfi_attributes,
};

static const struct ib_device_ops shfi_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = SHFI_DRIVER_ID,
	.uverbs_abi_ver = SHFI_ABI_VERSION,

	.device_group = &shfi_attribute_group,
	.get_port_immutable = shfi_get_port_immutable,
	.query_device = shfi_query_device,
	.query_gid = shfi_query_gid,
	.query_pkey = shfi_query_pkey,
	.query_port = shfi_query_port,
};

static int register_device(void)
{
	struct ib_device *ib;
	int err;

	device = ib_alloc_device(shfi_device, ib);
	if (!device)
		return -ENOMEM;
	ib = &device->ib;
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = shfi_fabric.guid;
	strscpy(ib->node_desc, SHFI_NODE_DESCRIPTION, sizeof(ib->node_desc));
	ib->phys_port_cnt = 1;
	ib->num_comp_vectors = SHFI_COMP_VECTORS;
	ib->dev.parent = &parent->dev;
	ib->driver_def = shfi_methods;
	ib_set_device_ops(ib, &shfi_device_ops);
	ib_set_device_ops(ib, &shfi_context_ops);
	ib_set_device_ops(ib, &shfi_memory_ops);
	ib_set_device_ops(ib, &shfi_queue_ops);
	ib_set_device_ops(ib, &shfi_gsi_ops);

	err = ib_register_device(ib, SHFI_DEVICE_NAME, NULL);
	if (err)
		ib_dealloc_device(ib);
	return err;
}

static void unregister_device(void)
{
	ib_unregister_device(&device->ib);
	ib_dealloc_device(&device->ib);
}

static int __init shfi_init(void)
{
	int err = shfi_process_init();

	if (err)
		return err;
	err = shfi_view_init();
	if (err)
		goto err_process;
	shfi_fabric_init(&shfi_fabric, init_utsname()->nodename, false);

	/* Its modalias lets libibverbs match a device that has been renamed. */
	parent = platform_device_register_simple("softhfi", PLATFORM_DEVID_NONE,
						 NULL, 0);
	if (IS_ERR(parent)) {
		err = PTR_ERR(parent);
		goto err_view;
	}
	err = register_device();
	if (err)
		goto err_parent;
	err = shfi_holder_create(&device->ib);
	if (err)
		goto err_device;
	return 0;

err_device:
	unregister_device();
err_parent:
	platform_device_unregister(parent);
err_view:
	shfi_view_exit();
err_process:
	shfi_process_exit();
	return err;
}

static void __exit shfi_exit(void)
{
	shfi_holder_destroy();
	unregister_device();
	platform_device_unregister(parent);
	shfi_view_exit();
	shfi_process_exit();
	shfi_fabric_destroy(&shfi_fabric);
}

module_init(shfi_init);
module_exit(shfi_exit);

MODULE_DESCRIPTION("RDMA adapter in software, with its data path in user space");
MODULE_LICENSE("Dual BSD/GPL");
