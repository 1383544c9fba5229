// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the state and addresses of a network interface. */
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "service.h"

/* IFF_LOWER_UP: the interface has a carrier. Unlike IFF_RUNNING, this does not lag. */
#define LOWER_UP 0x10000

static int read_link(struct shfi_interface *interface)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	struct ifreq mtu = {}, mac = {};

	if (fd < 0)
		return -errno;
	memcpy(mtu.ifr_name, interface->name, sizeof(mtu.ifr_name));
	memcpy(mac.ifr_name, interface->name, sizeof(mac.ifr_name));
	err = ioctl(fd, SIOCGIFMTU, &mtu) || ioctl(fd, SIOCGIFHWADDR, &mac) ?
		      -errno :
		      0;
	close(fd);
	interface->mtu = mtu.ifr_mtu;
	memcpy(interface->mac, mac.ifr_hwaddr.sa_data, sizeof(interface->mac));
	return err;
}

/* An IPv4 address may come under a label, such as eth0:1. */
static bool is_of(const struct ifaddrs *entry, const char *name)
{
	size_t length = strcspn(entry->ifa_name, ":");

	return length == strlen(name) &&
	       !strncmp(entry->ifa_name, name, length);
}

static int read_addresses(struct shfi_interface *interface)
{
	struct ifaddrs *entries;

	if (getifaddrs(&entries))
		return -errno;
	for (struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		const struct sockaddr *address = entry->ifa_addr;

		if (!is_of(entry, interface->name))
			continue;
		interface->up = entry->ifa_flags & LOWER_UP;
		if (address &&
		    (address->sa_family == AF_INET ||
		     address->sa_family == AF_INET6) &&
		    interface->gid_count < SHFI_ROCE_GID_TABLE_LEN)
			shfi_socket_gid(
				(const void *)address,
				interface->gids[interface->gid_count++]);
	}
	freeifaddrs(entries);
	return 0;
}

int shfi_read_interface(const char *name, struct shfi_interface *interface)
{
	*interface = (struct shfi_interface){ .index = if_nametoindex(name) };
	if (!interface->index)
		return -errno;
	/* A label or an alternative name would give one interface two devices. */
	if (!if_indextoname(interface->index, interface->name) ||
	    strcmp(name, interface->name) != 0)
		return -ENODEV;
	return read_link(interface) ?: read_addresses(interface);
}
