// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The files that the preload shows in place of sysfs and /dev/infiniband. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

#define VERBS "sys/class/infiniband_verbs/"
#define NODE VERBS SHFI_NODE_NAME "/"
#define DEVICE "sys/class/infiniband/" SHFI_DEVICE_NAME "/"
#define PORT DEVICE "ports/1/"

/* While a tree is being written. */
static const struct shfi_fabric_device *device;
static int first_error;

/* A reader sees the old file or the new, and never half of one. */
static void put_file(const char *name, mode_t mode, const char *text)
{
	char path[PATH_MAX], draft[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s/%s", shfi_tree_name, device->netdev,
		 name);
	snprintf(draft, sizeof(draft), "%s/%s/draft", shfi_tree_name,
		 device->netdev);
	for (char *slash = strchr(path, '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0 || dprintf(fd, "%s", text) < 0 || rename(draft, path)) {
		first_error = first_error ?: errno;
		unlink(draft);
	}
	if (fd >= 0)
		close(fd);
}

static __attribute__((format(printf, 2, 3))) void put(const char *name,
						      const char *format, ...)
{
	char text[64];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	put_file(name, 0444, text);
}

/* GUIDs and GIDs: groups of four hex digits. */
static void put_groups(const char *name, const void *data, size_t size)
{
	const uint8_t *bytes = data;
	char text[48], *end = text;

	for (size_t i = 0; i < size; i += 2)
		end += sprintf(end, "%s%02x%02x", i ? ":" : "", bytes[i],
			       bytes[i + 1]);
	put(name, "%s\n", text);
}

static void put_gids(void)
{
	char name[PATH_MAX];
	uint8_t gid[16];

	for (int index = 0; index < SHFI_GIDS_OF(device); index++) {
		shfi_device_gid(device, index, gid);
		snprintf(name, sizeof(name), PORT "gids/%d", index);
		put_groups(name, gid, sizeof(gid));
		snprintf(name, sizeof(name), PORT "gid_attrs/types/%d", index);
		put(name, device->ifindex ? "RoCE v2\n" : "IB/RoCE v1\n");
		snprintf(name, sizeof(name), PORT "gid_attrs/ndevs/%d", index);
		if (device->ifindex)
			put(name, "%s\n", device->netdev);
	}
}

static void put_port(void)
{
	put(PORT "link_layer", device->ifindex ? "Ethernet\n" : "InfiniBand\n");
	if (device->active) {
		put(PORT "state", "%d: ACTIVE\n", SHFI_PORT_ACTIVE);
		put(PORT "phys_state", "%d: LinkUp\n", SHFI_PHYS_LINK_UP);
	} else {
		put(PORT "state", "%d: DOWN\n", SHFI_PORT_DOWN);
		put(PORT "phys_state", "%d: Disabled\n", SHFI_PHYS_DISABLED);
	}
	put(PORT "rate", "100 Gb/sec (4X EDR)\n");
	put(PORT "lid", "0x%x\n", SHFI_LID_OF(device));
	put(PORT "lid_mask_count", "0\n");
	put(PORT "sm_lid", "0x%x\n", SHFI_LID_OF(device));
	put(PORT "sm_sl", "0\n");
	put(PORT "cap_mask", "0x00000000\n");
	put(PORT "pkeys/0", "%#06x\n", SHFI_DEFAULT_PKEY);
	put_gids();
}

int shfi_write_tree(const struct shfi_fabric_device *of)
{
	char name[PATH_MAX];

	device = of;
	first_error = 0;

	put(VERBS "abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
	put(NODE "abi_version", "%d\n", SHFI_ABI_VERSION);
	put(NODE "ibdev", "%s\n", SHFI_DEVICE_NAME);
	put(NODE "dev", "%d:%d\n", SHFI_NODE_MAJOR, SHFI_NODE_MINOR);

	put(DEVICE "node_type", "1: CA\n");
	put(DEVICE "node_desc", "%s\n", SHFI_NODE_DESCRIPTION);
	put(DEVICE "board_id", "%s\n", SHFI_BOARD_ID);
	put(DEVICE "device/modalias", "platform:softhfi\n");
	put_groups(DEVICE "node_guid", &device->guid, sizeof(device->guid));
	put_groups(DEVICE "sys_image_guid", &device->guid,
		   sizeof(device->guid));
	put_port();

	/* On InfiniBand every address works, and lo is the interface that is always there. */
	snprintf(name, sizeof(name), DEVICE "device/net/%s/dev_port",
		 device->ifindex ? device->netdev : "lo");
	put(name, "0\n");
	put_file("dev/infiniband/" SHFI_NODE_NAME, 0666, "");
	put_file("dev/infiniband/" SHFI_CM_NODE_NAME, 0666, "");
	return first_error;
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *position)
{
	remove(path);
	return 0;
}

void shfi_remove_tree(const char *netdev)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", shfi_tree_name,
		 *netdev ? "/" : "", netdev);
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
