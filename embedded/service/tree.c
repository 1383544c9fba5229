// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The files that the preload shows in place of sysfs and /dev/infiniband. */
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <rdma/ib_user_mad.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "../../fabric/counters.h"
#include "service.h"

/* The state of the tree that is being written. */
static struct shfi_fabric_device *device;
static char view_name[SHFI_VIEW_NAME_SIZE];
static char directory[192]; /* in the view */
static int first_error;

#define TEXT_SIZE 2560
#define go_to(...) snprintf(directory, sizeof(directory), __VA_ARGS__)

/* As in Linux, a device's files lie under its parent, and each class has links to them. */
#define PARENT_NAME SHFI_PARENT_STEM "%1$u"
#define PARENT_IN_SYS "devices/platform/" PARENT_NAME
#define DEVICE_IN_SYS PARENT_IN_SYS "/infiniband/" SHFI_DEVICE_STEM "%1$u"
#define NODE_IN_SYS PARENT_IN_SYS "/infiniband_verbs/" SHFI_NODE_STEM "%1$u"

#define MOST_CORES 8192

static unsigned int device_index(void)
{
	return device->first_port / SHFI_MAX_PORTS;
}

static bool holds(const char *path, const char *text)
{
	char found[TEXT_SIZE];
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : read(fd, found, sizeof(found));

	if (fd >= 0)
		close(fd);
	return size == (ssize_t)strlen(text) && !memcmp(found, text, size);
}

static void make_path(char path[PATH_MAX], const char *name)
{
	snprintf(path, PATH_MAX, "%s/%s/%s/%s", shfi_tree_name, view_name,
		 directory, name);
}

/* Whoever may write to the fabric's directory may start the next service, which rewrites the tree. */
static void make_parents(char *path)
{
	struct stat fabric = {};

	stat(".", &fabric);
	for (char *slash = strchr(path, '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755 | (fabric.st_mode & 0022));
		*slash = '/';
	}
}

/*
 * Replaces the file atomically. A file whose content is already right is left alone, because
 * libibverbs takes a device whose directory has changed for a different device.
 */
static void put_file(const char *name, mode_t mode, const char *text)
{
	char path[PATH_MAX], draft[PATH_MAX];
	int fd;

	make_path(path, name);
	if (holds(path, text))
		return;
	make_parents(path);
	snprintf(draft, sizeof(draft), "%s/draft-%d", shfi_tree_name, getpid());
	unlink(draft);
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0 || dprintf(fd, "%s", text) < 0 || rename(draft, path)) {
		first_error = first_error ?: -errno;
		unlink(draft);
	}
	if (fd >= 0)
		close(fd);
}

static __attribute__((format(printf, 2, 3))) void
put_link(const char *name, const char *format, ...)
{
	char path[PATH_MAX], target[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(target, sizeof(target), format, args);
	va_end(args);
	make_path(path, name);
	make_parents(path);
	if (symlink(target, path) && errno != EEXIST)
		first_error = first_error ?: -errno;
}

static __attribute__((format(printf, 2, 3))) void put(const char *name,
						      const char *format, ...)
{
	char text[TEXT_SIZE];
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

static void put_gids(unsigned int port)
{
	char name[32];
	uint8_t gid[16];

	for (int index = 0; index < SHFI_GIDS_OF(device); index++) {
		shfi_device_gid(device, port, index, gid);
		snprintf(name, sizeof(name), "gids/%d", index);
		put_groups(name, gid, sizeof(gid));
		snprintf(name, sizeof(name), "gid_attrs/types/%d", index);
		put(name, device->ifindex ? "RoCE v2\n" : "IB/RoCE v1\n");
		snprintf(name, sizeof(name), "gid_attrs/ndevs/%d", index);
		if (device->ifindex)
			put(name, "%s\n", device->netdev);
	}
}

static void put_port(unsigned int number)
{
	const struct shfi_subnet_port *port = shfi_port_of(device, number);
	char name[32];

	go_to("sys/" DEVICE_IN_SYS "/ports/%2$u", device_index(), number);
	put("link_layer", device->ifindex ? "Ethernet\n" : "InfiniBand\n");
	if (shfi_port_is_active(device, number)) {
		put("state", "%d: ACTIVE\n", SHFI_PORT_ACTIVE);
		put("phys_state", "%d: LinkUp\n", SHFI_PHYS_LINK_UP);
	} else {
		put("state", "%d: DOWN\n", SHFI_PORT_DOWN);
		put("phys_state", "%d: Disabled\n", SHFI_PHYS_DISABLED);
	}
	put("rate", "100 Gb/sec (4X EDR)\n");
	put("lid", "0x%x\n", SHFI_LID_AT(device, number));
	put("lid_mask_count", "%u\n", port->lmc);
	put("sm_lid", "0x%x\n", SHFI_SM_LID_OF(device));
	put("sm_sl", "0\n");
	put("cap_mask", "0x%08x\n", SHFI_PORT_CM_SUP);
	for (int index = 0; index < SHFI_PKEYS_OF(device); index++) {
		snprintf(name, sizeof(name), "pkeys/%d", index);
		put(name, "0x%04x\n", port->pkeys[index]);
	}
	put_gids(number);
	/* The counter files are written when a program looks at them. */
	put("counters/symbol_error", "0\n");
	put("hw_counters/lifespan", "0\n");
}

static void begin(const struct shfi_choice *view, struct shfi_fabric_device *of)
{
	shfi_name_view(view, view_name);
	device = of;
	first_error = 0;
}

/* The device is as near to one core as to any other. */
static void put_cores(void)
{
	int cores = MIN(get_nprocs_conf(), MOST_CORES);
	char mask[TEXT_SIZE], *end = mask;

	end += sprintf(end, "%x", ~0U >> (-cores % 32 + 32) % 32);
	for (int left = (cores - 1) / 32; left; left--)
		end += sprintf(end, ",ffffffff");
	put("local_cpus", "%s\n", mask);
	put("local_cpulist", cores > 1 ? "0-%d\n" : "%d\n", cores - 1);
	put("numa_node", "-1\n");
}

static void put_parent(unsigned int index)
{
	char name[64];

	go_to("sys/" PARENT_IN_SYS, index);
	put("modalias", "platform:softhfi\n");
	put("uevent", "DRIVER=softhfi\nMODALIAS=platform:softhfi\n");
	put_cores();
	/*
	 * On InfiniBand every address is the first device's, and lo is the one interface that
	 * always exists.
	 */
	snprintf(name, sizeof(name), "net/%s/dev_port",
		 device->ifindex ? device->netdev : "lo");
	if (!index)
		put(name, "0\n");
}

static void put_device(unsigned int index)
{
	char name[32];

	go_to("sys/" DEVICE_IN_SYS, index);
	put("node_type", "1: CA\n");
	put("node_desc", "%s\n", SHFI_NODE_DESCRIPTION);
	put("board_id", "%s\n", SHFI_BOARD_ID);
	put("hca_type", "softhfi\n");
	put("hw_rev", "1\n");
	put("fw_ver", SHFI_FIRMWARE_VERSION "\n");
	put("uevent", "NAME=" SHFI_DEVICE_STEM "%u\n", index);
	put_groups("node_guid", &device->guid, sizeof(device->guid));
	put_groups("sys_image_guid", &device->guid, sizeof(device->guid));
	put_link("device", "../../../" PARENT_NAME, index);
	put_link("subsystem", "../../../../../class/infiniband");
	go_to("sys/class/infiniband");
	snprintf(name, sizeof(name), SHFI_DEVICE_STEM "%u", index);
	put_link(name, "../../" DEVICE_IN_SYS, index);
}

static void put_nodes(unsigned int index)
{
	char name[32];

	snprintf(name, sizeof(name), SHFI_NODE_STEM "%u", index);
	go_to("sys/" NODE_IN_SYS, index);
	put("abi_version", "%d\n", SHFI_ABI_VERSION);
	put("ibdev", SHFI_DEVICE_STEM "%u\n", index);
	put("dev", "%d:%u\n", SHFI_NODE_MAJOR, SHFI_NODE_MINOR + index);
	put_link("device", "../../../" PARENT_NAME, index);
	put_link("subsystem", "../../../../../class/infiniband_verbs");
	go_to("sys/class/infiniband_verbs");
	put("abi_version", "%d\n", IB_USER_VERBS_ABI_VERSION);
	put_link(name, "../../" NODE_IN_SYS, index);
	go_to("sys/class/infiniband_mad");
	put("abi_version", "%d\n", IB_USER_MAD_ABI_VERSION);

	go_to("dev/infiniband");
	put_file(name, 0666, "");
	put_file(SHFI_CM_NODE_NAME, 0666, "");
}

int shfi_write_tree(const struct shfi_choice *view,
		    struct shfi_fabric_device *of)
{
	begin(view, of);
	for (unsigned int port = 1; port <= view->ports; port++)
		put_port(port);
	put_parent(device_index());
	put_device(device_index());
	put_nodes(device_index());
	return first_error;
}

static void put_counter(const char *pattern, const char *name, uint64_t value)
{
	if (!fnmatch(pattern, name, 0))
		put(name, "%ju\n", (uintmax_t)value);
}

static void put_standard_counters(const char *pattern,
				  struct shfi_standard_counters standard)
{
	static const char *const about_cables[] = {
		"VL15_dropped",
		"excessive_buffer_overrun_errors",
		"link_downed",
		"link_error_recovery",
		"local_link_integrity_errors",
		"port_rcv_remote_physical_errors",
		"port_rcv_switch_relay_errors",
		"port_xmit_wait",
	};

#define PUT(name) put_counter(pattern, #name, standard.name)
	PUT(port_xmit_data);
	PUT(port_rcv_data);
	PUT(port_xmit_packets);
	PUT(port_rcv_packets);
	PUT(multicast_xmit_packets);
	PUT(multicast_rcv_packets);
	put_counter(pattern, "unicast_xmit_packets",
		    standard.port_xmit_packets -
			    standard.multicast_xmit_packets);
	put_counter(pattern, "unicast_rcv_packets",
		    standard.port_rcv_packets - standard.multicast_rcv_packets);
	PUT(port_xmit_discards);
	PUT(port_rcv_errors);
	PUT(port_xmit_constraint_errors);
	PUT(port_rcv_constraint_errors);
	for (size_t i = 0; i < sizeof(about_cables) / sizeof(*about_cables);
	     i++)
		put_counter(pattern, about_cables[i], 0);
}

int shfi_write_counters(const struct shfi_choice *view,
			struct shfi_fabric_device *of, const char *pattern)
{
	struct shfi_counters counters;

	begin(view, of);
	for (unsigned int port = 1; port <= view->ports; port++) {
		shfi_port_counters(device, port, &counters);
		go_to("sys/" DEVICE_IN_SYS "/ports/%2$u/counters",
		      device_index(), port);
		put_standard_counters(pattern,
				      shfi_standard_counters(&counters));
		go_to("sys/" DEVICE_IN_SYS "/ports/%2$u/hw_counters",
		      device_index(), port);
		for (int counter = 0; counter < SHFI_COUNTERS; counter++)
			put_counter(pattern, shfi_counter_name(counter),
				    counters.value[counter]);
	}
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
