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
static unsigned int position; /* of @device in the view */
static unsigned int port_count;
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
	static const char *const states[] = { "NOP", "DOWN", "INIT", "ARMED",
					      "ACTIVE" };
	static const char *const phys_states[] = { "<unknown>",
						   "Sleep",
						   "Polling",
						   "Disabled",
						   "PortConfigurationTraining",
						   "LinkUp" };
	const struct shfi_subnet_port *port = shfi_port_of(device, number);
	struct ib_uverbs_query_port_resp shown = { SHFI_PORT_ATTRIBUTES(
		device, number) };
	char name[32];

	go_to("sys/" DEVICE_IN_SYS "/ports/%2$u", position, number);
	put("link_layer", device->ifindex ? "Ethernet\n" : "InfiniBand\n");
	put("state", "%d: %s\n", shown.state,
	    states[shown.state % ARRAY_SIZE(states)]);
	put("phys_state", "%d: %s\n", shown.phys_state,
	    phys_states[shown.phys_state % ARRAY_SIZE(phys_states)]);
	put("rate", "%g Gb/sec (%uX %s)\n",
	    shfi_link_mbps(port->width, port->speed) / 1000.0,
	    shfi_lanes_of(port->width), shfi_speed_name(port->speed));
	put("lid", "0x%x\n", shown.lid);
	put("lid_mask_count", "%u\n", shown.lmc);
	put("sm_lid", "0x%x\n", shown.sm_lid);
	put("sm_sl", "%u\n", shown.sm_sl);
	put("cap_mask", "0x%08x\n", shown.port_cap_flags);
	for (int index = 0; index < SHFI_PKEYS_OF(device); index++) {
		snprintf(name, sizeof(name), "pkeys/%d", index);
		put(name, "0x%04x\n", port->pkeys[index]);
	}
	put_gids(number);
	/* The counter files are written when a program looks at them. */
	put("counters/VL15_dropped", "0\n");
	put("hw_counters/lifespan", "0\n");
}

static void begin(const struct shfi_view *view, unsigned int at,
		  struct shfi_fabric_device *of)
{
	shfi_name_view(view, view_name);
	device = of;
	position = at;
	port_count = shfi_ports_in_view(shfi_fabric.subnet, view, at);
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
	put("node_desc", "%s\n", shfi_device_description(device));
	put("board_id", "%s\n", SHFI_BOARD_ID);
	put("hca_type", "softhfi\n");
	put("hw_rev", "1\n");
	put("fw_ver", SHFI_FIRMWARE_VERSION "\n");
	put("uevent", "NAME=" SHFI_DEVICE_STEM "%u\n", index);
	put_groups("node_guid", &device->guid, sizeof(device->guid));
	put_groups("sys_image_guid", &device->system_guid,
		   sizeof(device->system_guid));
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

static void put_mad_node(const char *stem, unsigned int nth, unsigned int minor,
			 unsigned int port)
{
	char name[32];

	snprintf(name, sizeof(name), "%s%u", stem, nth);
	go_to("sys/" PARENT_IN_SYS "/infiniband_mad/%2$s", position, name);
	put("ibdev", SHFI_DEVICE_STEM "%u\n", position);
	put("port", "%u\n", port);
	put("dev", "%d:%u\n", SHFI_NODE_MAJOR, minor);
	go_to("sys/class/infiniband_mad");
	put_link(name, "../../" PARENT_IN_SYS "/infiniband_mad/%2$s", position,
		 name);
	go_to("dev/infiniband");
	put_file(name, 0666, "");
}

int shfi_write_tree(const struct shfi_view *view, unsigned int at,
		    struct shfi_fabric_device *of)
{
	unsigned int nth = 0;

	begin(view, at, of);
	for (unsigned int earlier = 0; earlier < at; earlier++)
		nth += shfi_ports_in_view(shfi_fabric.subnet, view, earlier);
	for (unsigned int port = 1; port <= port_count; port++, nth++) {
		put_port(port);
		if (device->ifindex)
			continue;
		put_mad_node(SHFI_UMAD_STEM, nth, nth, port);
		put_mad_node(SHFI_ISSM_STEM, nth, SHFI_ISSM_MINOR + nth, port);
	}
	put_parent(position);
	put_device(position);
	put_nodes(position);
	return first_error;
}

int shfi_write_port(const struct shfi_view *view, unsigned int at,
		    struct shfi_fabric_device *of, unsigned int number)
{
	begin(view, at, of);
	put_port(number);
	return first_error;
}

static void put_counter(const char *pattern, const char *name, uint64_t value)
{
	if (!fnmatch(pattern, name, 0))
		put(name, "%ju\n", (uintmax_t)value);
}

static void put_standard_counters(const char *pattern, unsigned int port)
{
	static const char *const names[SHFI_PORT_COUNTERS] = {
		[SHFI_SYMBOL_ERRORS] = "symbol_error",
		[SHFI_LINK_DOWNED] = "link_downed",
		[SHFI_RCV_ERRORS] = "port_rcv_errors",
		[SHFI_XMIT_DISCARDS] = "port_xmit_discards",
		[SHFI_XMIT_CONSTRAINT_ERRORS] = "port_xmit_constraint_errors",
		[SHFI_RCV_CONSTRAINT_ERRORS] = "port_rcv_constraint_errors",
		[SHFI_XMIT_BYTES] = "port_xmit_data",
		[SHFI_RCV_BYTES] = "port_rcv_data",
		[SHFI_XMIT_PACKETS] = "port_xmit_packets",
		[SHFI_RCV_PACKETS] = "port_rcv_packets",
		[SHFI_UNICAST_XMIT_PACKETS] = "unicast_xmit_packets",
		[SHFI_UNICAST_RCV_PACKETS] = "unicast_rcv_packets",
		[SHFI_MULTICAST_XMIT_PACKETS] = "multicast_xmit_packets",
		[SHFI_MULTICAST_RCV_PACKETS] = "multicast_rcv_packets",
	};
	static const char *const always_zero[] = {
		"excessive_buffer_overrun_errors",
		"link_error_recovery",
		"local_link_integrity_errors",
		"port_rcv_remote_physical_errors",
		"port_rcv_switch_relay_errors",
		"port_xmit_wait",
	};
	__u64 values[SHFI_PORT_COUNTERS];

	shfi_read_port_counters(&shfi_fabric, device,
				device->first_port + port - 1, values);
	for (int counter = 0; counter < SHFI_PORT_COUNTERS; counter++)
		put_counter(pattern, names[counter],
			    shfi_counter_as_shown(counter, values[counter]));
	for (size_t i = 0; i < ARRAY_SIZE(always_zero); i++)
		put_counter(pattern, always_zero[i], 0);
}

int shfi_write_counters(const struct shfi_view *view, unsigned int at,
			struct shfi_fabric_device *of, const char *pattern)
{
	struct shfi_counters counters;

	begin(view, at, of);
	for (unsigned int port = 1; port <= port_count; port++) {
		go_to("sys/" DEVICE_IN_SYS "/ports/%2$u/counters", position,
		      port);
		put_standard_counters(pattern, port);
		shfi_port_counters(device, port, &counters);
		go_to("sys/" DEVICE_IN_SYS "/ports/%2$u/hw_counters", position,
		      port);
		for (int counter = 0; counter < SHFI_COUNTERS; counter++)
			put_counter(pattern, shfi_counter_name(counter),
				    counters.value[counter]);
	}
	return first_error;
}

static int remove_entry(const char *path, const struct stat *status, int type,
			struct FTW *walk)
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
