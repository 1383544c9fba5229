// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The doctor's checks of the kernel module. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "doctor.h"
#include "probe.h"

#define PARENT "/sys/devices/platform/softhfi"
#define CM_NODE "/dev/infiniband/rdma_cm"
#define NAME_SIZE 64
#define MODE_FIX \
	"give it mode 0666, as the kernel does, and find the udev rule that changed that"

/* What MPI and libfabric register before they send anything. */
#define COMFORTABLE_LOCK_LIMIT (64 << 20)

/* The name of the module's device of a class, such as "net". */
static bool find_child(const char *class, char name[NAME_SIZE])
{
	char *pattern = shfi_format(PARENT "/%s/*", class);
	glob_t found;
	bool exists = !glob(pattern, 0, NULL, &found);

	if (exists)
		snprintf(name, NAME_SIZE, "%s", basename(*found.gl_pathv));
	globfree(&found);
	free(pattern);
	return exists;
}

static bool check_version(const char *node)
{
	char *path =
		shfi_format(PARENT "/infiniband_verbs/%s/abi_version", node);
	char version[16];

	shfi_read_line(path, version, sizeof(version));
	free(path);
	if (strtol(version, NULL, 10) == SHFI_ABI_VERSION)
		return shfi_fine("module", "loaded");
	return shfi_fault(
		"module",
		"install both from one release, then: sudo rmmod softhfi && sudo modprobe softhfi",
		"it is from another release: its ABI is %s, and the provider's %d",
		version, SHFI_ABI_VERSION);
}

/* A container sees the module of its host, and may well not be meant to use it. */
static bool check_node(const char *node)
{
	char *path = shfi_format("/dev/infiniband/%s", node);
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd >= 0) {
		shfi_fine("permissions", "%s", path);
		close(fd);
	} else if (errno == EACCES) {
		shfi_fault("permissions", MODE_FIX, "%s: %s", path,
			   strerror(errno));
	} else {
		shfi_note(
			"permissions",
			"to use the module in a container: --device /dev/infiniband",
			"%s: %s", path, strerror(errno));
	}
	free(path);
	return fd >= 0;
}

static bool may_lock_without_limit(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3,
						   0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective &
		CAP_TO_MASK(CAP_IPC_LOCK));
}

static bool check_lock_limit(void)
{
	static const char fix[] =
		"put '* - memlock unlimited' in /etc/security/limits.d/rdma.conf and log in again; for a container, --ulimit memlock=-1";
	struct rlimit limit;
	unsigned long long kibibytes;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	kibibytes = limit.rlim_cur >> 10;
	if (limit.rlim_cur == RLIM_INFINITY || may_lock_without_limit())
		return shfi_fine("lock limit", "none");
	if (limit.rlim_cur >= COMFORTABLE_LOCK_LIMIT)
		return shfi_fine("lock limit", "%llu KiB", kibibytes);
	if (limit.rlim_cur < SHFI_PROBE_LOCKED_MEMORY)
		return shfi_fault("lock limit", fix,
				  "%llu KiB is too little to register buffers",
				  kibibytes);
	shfi_note("lock limit", fix,
		  "%llu KiB is enough for small programs, but not for MPI",
		  kibibytes);
	return true;
}

static bool has_address(const char *interface)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *one = all; one; one = one->ifa_next)
		found |= !strcmp(one->ifa_name, interface) &&
			 (one->ifa_flags & IFF_UP) && one->ifa_addr &&
			 one->ifa_addr->sa_family == AF_INET;
	freeifaddrs(all);
	return found;
}

static void check_connections(void)
{
	char holder[NAME_SIZE] = "shfi0";
	char *fix;

	find_child("net", holder);
	fix = shfi_format(
		"sudo systemctl restart softhfi-holder@%s, or give it one with ip(8)",
		holder);
	if (access(CM_NODE, R_OK | W_OK))
		shfi_fault("connections",
			   errno == EACCES ?
				   MODE_FIX :
				   "on the host: sudo modprobe rdma_ucm",
			   CM_NODE ": %s", strerror(errno));
	else if (!if_nametoindex(holder))
		shfi_note("connections",
			  "for librdmacm in a container: --network host",
			  "%s is not in this network namespace", holder);
	else if (!has_address(holder))
		shfi_fault(
			"connections", fix,
			"%s is down or has no IPv4 address, which librdmacm needs",
			holder);
	else
		shfi_fine("connections", "%s has an address", holder);
	free(fix);
}

static void check_device(const char *directory, const char *device)
{
	char *fix = shfi_format(
		"put the line 'driver %s/" SHFI_PROVIDER_NAME
		"' in /etc/libibverbs.d/softhfi.driver, or that path in RDMAV_DRIVERS",
		directory);

	if (shfi_check_transfer(directory, device, fix))
		check_connections();
	free(fix);
}

void shfi_check_module(const char *directory)
{
	char device[NAME_SIZE], node[NAME_SIZE];

	shfi_begin_section("Kernel module");
	if (!find_child("infiniband", device))
		shfi_note(
			"module",
			"if you want it: sudo systemctl enable --now softhfi; if that fails, see \"dkms status\"",
			"not loaded; \"softhfi run\" does not need it");
	else if (strstr(getenv("LD_PRELOAD") ?: "", SHFI_PRELOAD_NAME))
		shfi_note(
			"module",
			"run the doctor outside \"softhfi run\" and \"softhfi env\"",
			"loaded, but hidden by the embedded back end");
	else if (!find_child("infiniband_verbs", node))
		shfi_fault("module", "sudo modprobe ib_uverbs",
			   "%s has no device node", device);
	else if (check_version(node) && check_node(node) && check_lock_limit())
		check_device(directory, device);
}
