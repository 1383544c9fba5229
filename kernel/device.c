// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A device, as the RDMA core sees it. */
#include <linux/module.h>
#include <linux/pci.h>

#include "management.h"

/* Global flush, persistent flush and atomic write, which Linux names from 6.2 on. */
#define FLUSH_AND_ATOMIC_WRITE GENMASK_ULL(40, 38)

static bool is_roce(struct ib_device *ib)
{
	return to_fabric_device(ib)->ifindex;
}

static int shfi_query_device(struct ib_device *ib, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		SHFI_DEVICE_ATTRIBUTES(to_fabric_device(ib)),
		.kernel_cap_flags = IBK_ON_DEMAND_PAGING | IBK_LOCAL_DMA_LKEY |
				    (is_roce(ib) ? IBK_ALLOW_USER_UNREG : 0),
		.max_send_sge = SHFI_MAX_SGE,
		.max_recv_sge = SHFI_MAX_SGE,
		.max_fast_reg_page_list_len = SHFI_MAX_FAST_REG_PAGES,
	};
	/* The CM allows FLUSH on a QP only if the device reports these capabilities. */
	attr->device_cap_flags |= FLUSH_AND_ATOMIC_WRITE;
	return 0;
}

static int shfi_query_port(struct ib_device *ib, u32 port,
			   struct ib_port_attr *attr)
{
	struct shfi_fabric_device *device = to_fabric_device(ib);

	shfi_lock_fabric();
	*attr = (struct ib_port_attr){
		SHFI_PORT_ATTRIBUTES(device, port),
		.ip_gids = is_roce(ib),
		.subnet_prefix =
			SHFI_GET(shfi_port_of(device, port)->gid_prefix),
	};
	shfi_port_violations(device, port, &attr->bad_pkey_cntr,
			     &attr->qkey_viol_cntr);
	shfi_unlock_fabric();
	return 0;
}

static int shfi_get_port_immutable(struct ib_device *ib, u32 port,
				   struct ib_port_immutable *immutable)
{
	immutable->pkey_tbl_len = SHFI_PKEYS_OF(to_fabric_device(ib));
	immutable->gid_tbl_len = SHFI_GIDS_OF(to_fabric_device(ib));
	immutable->core_cap_flags = is_roce(ib) ?
					    RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP :
					    RDMA_CORE_PORT_IBA_IB;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static enum rdma_link_layer shfi_get_link_layer(struct ib_device *ib, u32 port)
{
	return is_roce(ib) ? IB_LINK_LAYER_ETHERNET : IB_LINK_LAYER_INFINIBAND;
}

/* For InfiniBand only: the core keeps RoCE's table itself. */
static int shfi_query_gid(struct ib_device *ib, u32 port, int index,
			  union ib_gid *gid)
{
	shfi_device_gid(to_fabric_device(ib), port, index, gid->raw);
	return 0;
}

static int shfi_query_pkey(struct ib_device *ib, u32 port, u16 index, u16 *pkey)
{
	if (index >= SHFI_PKEYS_OF(to_fabric_device(ib)))
		return -EINVAL;
	*pkey = shfi_port_of(to_fabric_device(ib), port)->pkeys[index];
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
	.get_link_layer = shfi_get_link_layer,
	.get_port_immutable = shfi_get_port_immutable,
	.query_device = shfi_query_device,
	.query_gid = shfi_query_gid,
	.query_pkey = shfi_query_pkey,
	.query_port = shfi_query_port,
};

/*
 * A device's parent, whose modalias lets libibverbs match the provider, whatever the device is
 * named. SMC takes the parent of any RDMA device for the member of a struct pci_dev, and shows
 * every user the vendor and device that it finds before it. @no_pci_identity is what it finds here.
 */
struct parent {
	u8 no_pci_identity[offsetof(struct pci_dev, dev)];
	struct platform_device platform;
};

static void parent_release(struct device *dev)
{
	kfree(container_of(dev, struct parent, platform.dev));
}

static struct platform_device *parent_register(int id)
{
	struct parent *parent = kzalloc(sizeof(*parent), GFP_KERNEL);
	int error;

	if (!parent)
		return ERR_PTR(-ENOMEM);
	parent->platform.name = "softhfi";
	parent->platform.id = id;
	parent->platform.dev.release = parent_release;
	error = platform_device_register(&parent->platform);
	if (error) {
		platform_device_put(&parent->platform);
		return ERR_PTR(error);
	}
	return &parent->platform;
}

struct shfi_device *shfi_device_alloc(int parent_id)
{
	struct platform_device *parent = parent_register(parent_id);
	struct shfi_device *device;

	if (IS_ERR(parent))
		return ERR_CAST(parent);
	device = ib_alloc_device(shfi_device, ib);
	if (!device) {
		platform_device_unregister(parent);
		return ERR_PTR(-ENOMEM);
	}
	device->parent = parent;
	device->ib.phys_port_cnt = 1;
	return device;
}

int shfi_device_register(struct shfi_device *device, const char *name)
{
	struct ib_device *ib = &device->ib;

	ib->phys_port_cnt = device->fabric.ports;
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = device->fabric.guid;
	memcpy(ib->node_desc, shfi_device_description(&device->fabric),
	       sizeof(ib->node_desc));
	ib->num_comp_vectors = (int)num_possible_cpus();
	ib->dev.parent = &device->parent->dev;
	ib->local_dma_lkey = SHFI_LOCAL_DMA_LKEY;
	ib->driver_def = shfi_methods;
	ib_set_device_ops(ib, &shfi_device_ops);
	ib_set_device_ops(ib, &shfi_context_ops);
	ib_set_device_ops(ib, &shfi_counter_ops);
	ib_set_device_ops(ib, &shfi_memory_ops);
	ib_set_device_ops(ib, &shfi_queue_ops);
	ib_set_device_ops(ib, &shfi_mad_ops);
	ib_set_device_ops(ib, &shfi_consumer_ops);
	ib_set_device_ops(ib, &shfi_kernel_cq_ops);

	return ib_register_device(ib, name, NULL);
}
