// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The directory where the users of a fabric meet. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client.h"

void shfi_choose_fabric(struct shfi_fabric_path *fabric, const char *chosen)
{
	*fabric =
		(struct shfi_fabric_path){ .is_default = !chosen || !*chosen,
					   .service = SHFI_INFINIBAND_SERVICE };
	/* Not by TMPDIR or XDG_RUNTIME_DIR: those differ from login to login. */
	if (fabric->is_default)
		snprintf(fabric->directory, sizeof(fabric->directory),
			 "/tmp/softhfi-%u", geteuid());
	else
		snprintf(fabric->directory, sizeof(fabric->directory), "%s",
			 chosen);
}

static void name_roce_service(char name[SHFI_SERVICE_NAME_SIZE])
{
	struct stat network = {};

	stat("/proc/thread-self/ns/net", &network);
	snprintf(name, SHFI_SERVICE_NAME_SIZE, "roce-%ju",
		 (uintmax_t)network.st_ino);
}

bool shfi_is_in_network_of(const struct shfi_fabric_path *fabric)
{
	char name[SHFI_SERVICE_NAME_SIZE];

	if (!*fabric->choice.netdev)
		return true;
	name_roce_service(name);
	return !strcmp(name, fabric->service);
}

void shfi_choose_netdev(struct shfi_fabric_path *fabric, const char *netdev)
{
	if (!netdev || !*netdev)
		return;
	name_roce_service(fabric->service);
	/* A name that is cut short is still too long for any interface. */
	snprintf(fabric->choice.netdev, sizeof(fabric->choice.netdev), "%s",
		 netdev);
}

static uint8_t read_count(const char *text)
{
	if (!text || !*text)
		return 1;
	return text[0] >= '1' && text[0] <= '9' && !text[1] ? text[0] - '0' :
							      UINT8_MAX;
}

void shfi_choose_shape(struct shfi_fabric_path *fabric, const char *devices,
		       const char *ports)
{
	fabric->choice.devices = read_count(devices);
	fabric->choice.ports = read_count(ports);
}

void shfi_choose_subnet(struct shfi_fabric_path *fabric, const char *topology,
			const char *node, const char *manager)
{
	struct shfi_choice *choice = &fabric->choice;

	snprintf(fabric->topology, sizeof(fabric->topology), "%s",
		 topology ?: "");
	choice->needs_topology = !!*fabric->topology;
	/* A name that is cut short is still too long for any node. */
	snprintf(choice->node, sizeof(choice->node), "%s", node ?: "");
	if (!manager || !*manager)
		choice->manager = SHFI_ANY_MANAGER;
	else if (!strcasecmp(manager, "built-in"))
		choice->manager = SHFI_BUILT_IN_MANAGER;
	else
		choice->manager = strcasecmp(manager, "none") ?
					  SHFI_MANAGER_CHOICES :
					  SHFI_NO_MANAGER;
}

int shfi_open_fabric(const struct shfi_fabric_path *fabric, bool create)
{
	int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct stat status;
	int fd;

	if (create && mkdir(fabric->directory, SHFI_TEMPORARY_MODE) &&
	    errno != EEXIST)
		return -errno;

	fd = open(fabric->directory,
		  flags | (fabric->is_default ? O_NOFOLLOW : 0));
	if (fd < 0)
		return -errno;
	if (fabric->is_default &&
	    (fstat(fd, &status) || status.st_uid != geteuid() ||
	     (status.st_mode & 0022))) {
		close(fd);
		return -EPERM;
	}
	return fd;
}
