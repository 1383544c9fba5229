// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The RoCE devices: one for each interface of the service's network namespace that a
 * program has chosen.
 */
#include <infiniband/verbs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../../fabric/udp.h"
#include "service.h"

/* A program may keep its socket for a moment after the last service has left. */
#define PORT_ATTEMPTS 50
#define PORT_PAUSE_US 20000

static TAILQ_HEAD(, shfi_adapter) adapters = TAILQ_HEAD_INITIALIZER(adapters);
static struct event *changes;

static int write_tree(struct shfi_fabric_device *device)
{
	struct shfi_view view = { .devices = 1, .ports = 1 };

	memcpy(view.netdev, device->netdev, sizeof(device->netdev));
	return shfi_write_tree(&view, 0, device);
}

static int place_in(const struct shfi_interface *interface, const uint8_t *gid)
{
	for (int i = 0; i < interface->gid_count; i++)
		if (shfi_gid_equals(interface->gids[i], gid))
			return i;
	return -1;
}

/* An address keeps its index. The first is for a link-local one, as in Linux. */
static bool follow_addresses(struct shfi_fabric_device *device,
			     const struct shfi_interface *interface)
{
	bool changed = false;

	for (int index = 0; index < SHFI_ROCE_GID_TABLE_LEN; index++) {
		const struct shfi_ip_address *address =
			shfi_device_address(device, index);

		if (address && place_in(interface, address->gid) < 0) {
			shfi_device_remove_address(device, index);
			changed = true;
		}
	}
	for (int i = 0; i < interface->gid_count; i++) {
		int index = !shfi_gid_is_link_local(interface->gids[i]);

		while (shfi_device_address(device, index))
			index++;
		if (shfi_device_find_gid(device, interface->gids[i]) < 0 &&
		    index < SHFI_ROCE_GID_TABLE_LEN)
			changed |= !shfi_device_add_address(device, index,
							    interface->gids[i],
							    device->ifindex);
	}
	return changed;
}

static int follow(struct shfi_adapter *adapter,
		  struct shfi_interface *interface)
{
	struct shfi_fabric_device *device = &adapter->device;
	bool has_link_local = false, readdressed, toggled;
	uint8_t mtu = device->mtu;
	int err = 0;

	for (int i = 0; i < interface->gid_count; i++)
		has_link_local |= shfi_gid_is_link_local(interface->gids[i]);
	if (!has_link_local && interface->gid_count < SHFI_ROCE_GID_TABLE_LEN)
		shfi_device_default_gid(
			device, interface->gids[interface->gid_count++]);
	readdressed = follow_addresses(device, interface);
	toggled = shfi_device_follow(device, interface->name, interface->mtu,
				     interface->up);
	if (readdressed || toggled || mtu != device->mtu)
		err = write_tree(device);
	if (readdressed)
		shfi_send_settings_to_all();
	if (readdressed)
		shfi_tell_contexts(adapter, SHFI_PORT, IBV_EVENT_GID_CHANGE);
	if (toggled)
		shfi_tell_contexts(adapter, SHFI_PORT,
				   device->active ? IBV_EVENT_PORT_ACTIVE :
						    IBV_EVENT_PORT_ERR);
	return err;
}

/* The adapter is not freed, because contexts and CM ids still point to it. */
static void retire(struct shfi_adapter *adapter)
{
	shfi_remove_tree(adapter->device.netdev);
	shfi_device_remove(&adapter->device);
	shfi_send_settings_to_all();
	shfi_tell_contexts(adapter, SHFI_PORT, IBV_EVENT_DEVICE_FATAL);
	shfi_cm_lose_device(&adapter->device);
}

static void follow_all(void)
{
	struct shfi_interface interface;
	struct shfi_adapter *adapter;

	TAILQ_FOREACH(adapter, &adapters, in_order) {
		int err;

		if (adapter->device.gone)
			continue;
		err = shfi_read_interface(adapter->device.netdev, &interface);
		if (err == -ENODEV ||
		    (!err && interface.index != adapter->device.ifindex))
			retire(adapter);
		else if (!err)
			follow(adapter, &interface);
	}
}

/* A netlink message is only the cue to read every interface again, so no change can be missed. */
static void on_change(evutil_socket_t fd, short what, void *unused)
{
	char ignored;

	for (int i = 0; i < SOMAXCONN; i++)
		if (recv(fd, &ignored, sizeof(ignored), MSG_DONTWAIT) < 0)
			break;
	follow_all();
}

static int watch_interfaces(void)
{
	struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
				      .nl_groups = RTMGRP_LINK |
						   RTMGRP_IPV4_IFADDR |
						   RTMGRP_IPV6_IFADDR };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0)
		return -errno;
	if (!bind(fd, (struct sockaddr *)&groups, sizeof(groups)))
		changes = shfi_watch_fd(fd, on_change, NULL);
	if (changes)
		return 0;
	close(fd);
	return -ENOMEM;
}

static int begin_serving_port(void)
{
	int err = shfi_fill_vault() ?: shfi_cm_open_wire();

	if (err) {
		shfi_close_vault();
		shfi_udp_close(&shfi_fabric);
	}
	return err;
}

static int take_port(void)
{
	int attempts = PORT_ATTEMPTS, err;

	/* All who share a fabric trust one another. */
	while ((err = shfi_udp_open(&shfi_fabric, true)) == -EADDRINUSE &&
	       --attempts)
		usleep(PORT_PAUSE_US);
	return err ?: begin_serving_port();
}

/* @settings, if given, say in which slots the device's addresses were. Address handles name those. */
static int add_adapter(struct shfi_interface *interface,
		       const struct shfi_fabric_settings *settings,
		       struct shfi_adapter **added)
{
	int err = shfi_fabric.subnet ?
			  0 :
			  shfi_fabric_adopt_subnet(&shfi_fabric,
						   shfi_subnet_create_roce());
	struct shfi_adapter *adapter = err ? NULL : calloc(1, sizeof(*adapter));

	if (!adapter)
		return -ENOMEM;
	shfi_device_init_roce(&adapter->device, &shfi_fabric, interface->index,
			      interface->mac);
	for (int slot = 0; settings && slot < SHFI_MAX_ADDRESSES; slot++) {
		const struct shfi_ip_address *address =
			&settings->addresses[slot];

		if (address->device != interface->index ||
		    address->gid_index >= SHFI_ROCE_GID_TABLE_LEN ||
		    shfi_fabric.udp->addresses[slot].device)
			continue;
		shfi_fabric.udp->addresses[slot] = *address;
		shfi_fabric.udp->devices[slot] = &adapter->device;
	}
	err = follow(adapter, interface);
	if (!err && !settings && !shfi_device_is_addressed(&adapter->device))
		err = -EADDRNOTAVAIL;
	if (err) {
		retire(adapter);
		free(adapter);
		return err;
	}
	TAILQ_INSERT_HEAD(&adapters, adapter, in_order);
	*added = adapter;
	return 0;
}

int shfi_choose_netdev_adapter(const char *netdev, struct shfi_adapter **chosen)
{
	struct shfi_interface interface;
	int err = changes ? 0 : watch_interfaces();

	if (err)
		return err;
	follow_all();
	TAILQ_FOREACH(*chosen, &adapters, in_order)
		if (!(*chosen)->device.gone &&
		    !strcmp((*chosen)->device.netdev, netdev))
			return 0;
	err = shfi_read_interface(netdev, &interface);
	if (!err && !shfi_fabric.udp)
		err = take_port();
	return err ?: add_adapter(&interface, NULL, chosen);
}

static bool has_adapter(uint32_t ifindex)
{
	struct shfi_adapter *adapter;

	TAILQ_FOREACH(adapter, &adapters, in_order)
		if (adapter->device.ifindex == ifindex)
			break;
	return adapter;
}

int shfi_restore_roce(int vault, const struct shfi_fabric_settings *settings)
{
	struct shfi_interface interface;
	struct shfi_adapter *adapter;
	char name[IF_NAMESIZE];
	int err;

	if (!shfi_fabric.udp) {
		err = shfi_open_vault(vault) ?: begin_serving_port();
		if (err)
			return err;
		/* A listener that has yet to be restored must not be missed. */
		shfi_cm_hear_wire(false);
	}
	for (int slot = 0; slot < SHFI_MAX_ADDRESSES; slot++) {
		uint32_t ifindex = settings->addresses[slot].device;

		if (ifindex && !has_adapter(ifindex) &&
		    if_indextoname(ifindex, name) &&
		    !shfi_read_interface(name, &interface))
			add_adapter(&interface, settings, &adapter);
	}
	return 0;
}

void shfi_close_adapters(void)
{
	struct shfi_adapter *adapter, *next;

	if (shfi_fabric.udp)
		shfi_cm_close_wire();
	shfi_close_vault();
	shfi_close_watched(changes);
	for (adapter = TAILQ_FIRST(&adapters); adapter; adapter = next) {
		next = TAILQ_NEXT(adapter, in_order);
		free(adapter);
	}
}
