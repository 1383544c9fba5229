// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The files that the preload shows in place of sysfs and /dev/infiniband. */
#include <endian.h>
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

static int first_error;

static int create_file(const char *name, mode_t mode)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), SHFI_TREE_NAME "/%s", name);
	for (char *slash = strchr(path, '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		first_error = first_error ?: errno;
	return fd;
}

static __attribute__((format(printf, 2, 3))) void put(const char *name,
						      const char *format, ...)
{
	int fd = create_file(name, 0444);
	va_list args;

	if (fd < 0)
		return;
	va_start(args, format);
	if (vdprintf(fd, format, args) < 0)
		first_error = first_error ?: errno;
	va_end(args);
	close(fd);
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

	for (int index = 0; index < SHFI_GID_TABLE_LEN; index++) {
		shfi_fabric_gid(&shfi_fabric, index, gid);
		snprintf(name, sizeof(name), PORT "gids/%d", index);
		put_groups(name, gid, sizeof(gid));
		snprintf(name, sizeof(name), PORT "gid_attrs/types/%d", index);
		put(name, "IB/RoCE v1\n");
	}
}

static void put_port(void)
{
	put(PORT "link_layer", "InfiniBand\n");
	put(PORT "state", "%d: ACTIVE\n", SHFI_PORT_ACTIVE);
	put(PORT "phys_state", "%d: LinkUp\n", SHFI_PHYS_LINK_UP);
	put(PORT "rate", "100 Gb/sec (4X EDR)\n");
	put(PORT "lid", "%#x\n", SHFI_LID);
	put(PORT "lid_mask_count", "0\n");
	put(PORT "sm_lid", "%#x\n", SHFI_LID);
	put(PORT "sm_sl", "0\n");
	put(PORT "cap_mask", "0x00000000\n");
	put(PORT "pkeys/0", "%#06x\n", SHFI_DEFAULT_PKEY);
	put_gids();
}

static void put_node(const char *name)
{
	int fd = create_file(name, 0666);

	if (fd >= 0)
		close(fd);
}

int shfi_plant_tree(void)
{

	/* A service that was killed has left its own. */
	shfi_remove_tree();

	put(VERBS "abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
	put(NODE "abi_version", "%d\n", SHFI_ABI_VERSION);
	put(NODE "ibdev", "%s\n", SHFI_DEVICE_NAME);
	put(NODE "dev", "%d:%d\n", SHFI_NODE_MAJOR, SHFI_NODE_MINOR);

	put(DEVICE "node_type", "1: CA\n");
	put(DEVICE "node_desc", "%s\n", SHFI_NODE_DESCRIPTION);
	put(DEVICE "board_id", "%s\n", SHFI_BOARD_ID);
	put(DEVICE "device/modalias", "platform:softhfi\n");
	put_groups(DEVICE "node_guid", &shfi_fabric.guid,
		   sizeof(shfi_fabric.guid));
	put_groups(DEVICE "sys_image_guid", &shfi_fabric.guid,
		   sizeof(shfi_fabric.guid));
	put_port();

	/* Every address works, and this is the one interface that is always there. */
	put(DEVICE "device/net/lo/dev_port", "0\n");
	put_node("dev/infiniband/" SHFI_NODE_NAME);
	put_node("dev/infiniband/" SHFI_CM_NODE_NAME);
	return first_error;
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *position)
{
	remove(path);
	return 0;
}

void shfi_remove_tree(void)
{
	nftw(SHFI_TREE_NAME, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
