// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The doctor's checks of the embedded back end. */
#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../fabric/attributes.h"
#include "doctor.h"

/* Returns a connection, which keeps the service, or a negative number. */
static int check_fabric(const char *directory, const char *chosen)
{
	char *service = shfi_format("%s/" SHFI_SERVICE_NAME, directory);
	struct shfi_fabric_path fabric;
	int fd;

	shfi_choose_fabric(&fabric, chosen);
	shfi_choose_shape(&fabric, NULL, NULL);
	fd = shfi_connect(&fabric, service);
	free(service);
	if (fd >= 0)
		shfi_fine("fabric", "%s", fabric.directory);
	else
		shfi_fault("fabric", shfi_fabric_remedy(&fabric, fd), "%s: %s",
			   fabric.directory, shfi_fabric_problem(&fabric, fd));
	return fd;
}

/* From child to parent, which Yama treats as it does two unrelated programs. */
static int try_to_reach_a_process(void)
{
	char from = 0, to;
	struct iovec remote = { &from, 1 }, local = { &to, 1 };
	pid_t child = fork();
	int status;

	if (!child)
		_exit(process_vm_readv(getppid(), &local, 1, &remote, 1, 0) <
					      0 ||
				      process_vm_writev(getppid(), &local, 1,
							&remote, 1, 0) < 0 ?
			      errno :
			      0);
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : ENOSYS;
}

static void check_direct_placement(void)
{
	int err = try_to_reach_a_process();
	char scope[8];

	shfi_read_line("/proc/sys/kernel/yama/ptrace_scope", scope,
		       sizeof(scope));
	if (!err)
		shfi_fine("direct placement", "allowed");
	else if (err == EPERM && *scope > '0')
		shfi_note("direct placement",
			  "sudo sysctl kernel.yama.ptrace_scope=0",
			  "forbidden by Yama, so all data takes the rings");
	else
		shfi_note(
			"direct placement",
			"allow process_vm_readv and process_vm_writev in the seccomp or security profile",
			"forbidden (%s), so all data takes the rings",
			strerror(err));
}

void shfi_check_embedded(const char *directory,
			 const struct shfi_options *options)
{
	int fd;

	shfi_begin_section("Embedded back end");
	if (!shfi_can_preload_from(directory)) {
		shfi_fault("preload", "move softhfi", SHFI_CANNOT_PRELOAD,
			   directory);
		return;
	}
	fd = check_fabric(directory, shfi_chosen_fabric(options));
	if (fd < 0)
		return;
	/* The transfer is one between InfiniBand addresses, on whatever subnet the fabric has. */
	unsetenv(SHFI_NETDEV_VARIABLE);
	unsetenv(SHFI_TOPOLOGY_VARIABLE);
	unsetenv(SHFI_NODE_VARIABLE);
	unsetenv(SHFI_MANAGER_VARIABLE);
	shfi_enter_embedded(options);
	if (shfi_check_transfer(directory, SHFI_DEVICE_NAME,
				"install softhfi again")) {
		shfi_fine("lock limit", "does not apply");
		check_direct_placement();
	}
	close(fd);
}
