// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* RoCE devices. "rdma link add" creates them, and each tracks the state of its netdev. */
#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/rdma_netlink.h>

#include "management.h"

/* Serialises "rdma link add", so that two devices cannot be added to one netdev. */
static DEFINE_MUTEX(adding_mutex);

static int shfi_add_gid(const struct ib_gid_attr *attr, void **context)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the RCU macros size a pointer */
	const struct net_device *netdev =
		rcu_dereference_protected(attr->ndev, true);
	int err;

	LOCKED(err = shfi_device_add_address(to_fabric_device(attr->device),
					     attr->index, attr->gid.raw,
					     netdev->ifindex));
	return err;
}

static int shfi_del_gid(const struct ib_gid_attr *attr, void **context)
{
	LOCKED(shfi_device_remove_address(to_fabric_device(attr->device),
					  attr->index));
	return 0;
}

static void shfi_dealloc_link(struct ib_device *ib)
{
	struct shfi_device *device = to_shfi_device(ib);

	if (device->fabric.fabric) {
		LOCKED(shfi_device_remove(&device->fabric));
		shfi_pernet_put(device->fabric.fabric);
	}
	kobject_put(device->interfaces);
	platform_device_unregister(device->parent);
}

static const struct ib_device_ops shfi_roce_ops = {
	.add_gid = shfi_add_gid,
	.dealloc_driver = shfi_dealloc_link,
	.del_gid = shfi_del_gid,
};

/* Returns true if the port's state has changed. */
static bool follow(struct ib_device *ib, const struct net_device *netdev)
{
	bool changed;

	LOCKED(changed = shfi_device_follow(
		       to_fabric_device(ib), netdev->name, netdev->mtu,
		       netif_running(netdev) && netif_carrier_ok(netdev)));
	return changed;
}

static int set_up(struct shfi_device *device, struct net_device *netdev)
{
	struct shfi_fabric *fabric = shfi_pernet_get(dev_net(netdev));
	u8 mac[ETH_ALEN] = {};

	if (PTR_ERR(fabric) == -EADDRINUSE)
		pr_notice(
			"softhfi: UDP port 4791 is taken where %s is, by rxe or by \"softhfi run --netdev\"\n",
			netdev->name);
	if (IS_ERR(fabric))
		return (int)PTR_ERR(fabric);
	memcpy(mac, netdev->dev_addr,
	       min_t(size_t, netdev->addr_len, sizeof(mac)));
	shfi_device_init_roce(&device->fabric, fabric, netdev->ifindex, mac);
	follow(&device->ib, netdev);

	/* Programs look for the netdev in device/net/ in sysfs, where a hardware adapter has it. */
	device->interfaces =
		kobject_create_and_add("net", &device->parent->dev.kobj);
	if (!device->interfaces)
		return -ENOMEM;
	return sysfs_create_link(device->interfaces, &netdev->dev.kobj, netdev->name) ?:
		       ib_device_set_netdev(&device->ib, netdev, SHFI_PORT);
}

/* A device gets no netdev events until it is registered, so look at the netdev again now. */
static int check_interface(struct net_device *netdev)
{
	struct ib_device *ib = ib_device_get_by_netdev(netdev, SHFI_DRIVER_ID);
	bool addressed;

	if (!ib)
		return -ENODEV;
	follow(ib, netdev);
	LOCKED(addressed = shfi_device_is_addressed(to_fabric_device(ib)));
	if (addressed && netdev->reg_state == NETREG_REGISTERED) {
		ib_device_put(ib);
		return 0;
	}
	pr_notice("softhfi: %s has no IP address, or only a link-local one\n",
		  netdev->name);
	ib_unregister_device_and_put(ib);
	return -EADDRNOTAVAIL;
}

static int add_link(const char *name, struct net_device *netdev)
{
	struct ib_device *existing =
		ib_device_get_by_netdev(netdev, SHFI_DRIVER_ID);
	struct shfi_device *device;
	int err;

	if (existing) {
		ib_device_put(existing);
		return -EEXIST;
	}
	device = shfi_device_alloc(PLATFORM_DEVID_AUTO);
	if (IS_ERR(device))
		return (int)PTR_ERR(device);
	ib_set_device_ops(&device->ib, &shfi_roce_ops);
	err = set_up(device, netdev) ?: shfi_device_register(device, name);
	if (err)
		ib_dealloc_device(&device->ib);
	return err ?: check_interface(netdev);
}

static int shfi_newlink(const char *name, struct net_device *netdev)
{
	int err;

	mutex_lock(&adding_mutex);
	err = add_link(name, netdev);
	mutex_unlock(&adding_mutex);
	return err;
}

static struct rdma_link_ops link_ops = {
	.type = "softhfi",
	.newlink = shfi_newlink,
};

static int on_interface_event(struct notifier_block *block, unsigned long kind,
			      void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct ib_device *ib = ib_device_get_by_netdev(netdev, SHFI_DRIVER_ID);
	struct ib_event event = { .device = ib, .element.port_num = SHFI_PORT };

	if (!ib)
		return NOTIFY_DONE;
	if (kind == NETDEV_UNREGISTER) {
		ib_unregister_device_queued(ib);
	} else if (follow(ib, netdev)) {
		event.event = to_fabric_device(ib)->active ?
				      IB_EVENT_PORT_ACTIVE :
				      IB_EVENT_PORT_ERR;
		shfi_dispatch_port_event(&event);
	}
	ib_device_put(ib);
	return NOTIFY_OK;
}

static struct notifier_block interface_notifier = {
	.notifier_call = on_interface_event,
};

int shfi_roce_init(void)
{
	int err = register_netdevice_notifier(&interface_notifier);

	if (!err)
		rdma_link_register(&link_ops);
	return err;
}

void shfi_roce_exit(void)
{
	rdma_link_unregister(&link_ops);
	ib_unregister_driver(SHFI_DRIVER_ID);
	unregister_netdevice_notifier(&interface_notifier);
}

MODULE_ALIAS_RDMA_LINK("softhfi");
