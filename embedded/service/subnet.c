// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where the service's subnet comes from: the first program's choice, or an earlier service. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "service.h"

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

/* More than the tables of SHFI_MAX_NODES switches. */
#define LARGEST_SUBNET (1 << 29)

/* Memory */

struct subnet_file {
	LIST_ENTRY(subnet_file) entry;
	struct shfi_file *file;
};

static LIST_HEAD(, subnet_file) files;

static struct subnet_file *file_of(const struct shfi_subnet *subnet)
{
	struct subnet_file *found;

	LIST_FOREACH(found, &files, entry)
		if (found->file->mapping == subnet)
			break;
	return found;
}

struct shfi_subnet *shfi_subnet_alloc(size_t size)
{
	struct subnet_file *added = malloc(sizeof(*added));
	struct shfi_file *file =
		added ? shfi_memory_create_unsealed("softhfi-subnet", size) :
			NULL;

	if (!file || shfi_file_map(file, size)) {
		shfi_file_put(file);
		free(added);
		return NULL;
	}
	/* Members may only read it. Linux has that seal from 5.1 on. */
	fcntl(file->fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
	fcntl(file->fd, F_ADD_SEALS, F_SEAL_SEAL);
	added->file = file;
	LIST_INSERT_HEAD(&files, added, entry);
	return file->mapping;
}

void shfi_subnet_free(struct shfi_subnet *subnet)
{
	struct subnet_file *found = file_of(subnet);

	if (!found)
		return;
	LIST_REMOVE(found, entry);
	shfi_file_put(found->file);
	free(found);
}

int shfi_subnet_fd(void)
{
	return file_of(shfi_fabric.subnet)->file->fd;
}

/* Returns the size of a regular file of at most @most bytes, or -1. No other kind can be read without waiting. */
static ssize_t size_of(int fd, size_t most)
{
	struct stat status;

	return !fstat(fd, &status) && S_ISREG(status.st_mode) &&
			       (size_t)status.st_size <= most ?
		       status.st_size :
		       -1;
}

int shfi_read_whole_file(int fd, size_t most, size_t least_room, void **data)
{
	ssize_t size = size_of(fd, most);

	if (size < 0)
		return -EBADMSG;
	*data = calloc(1, MAX((size_t)size, least_room));
	if (!*data)
		return -ENOMEM;
	if (pread(fd, *data, size, 0) == size)
		return (int)size;
	free(*data);
	return -EBADMSG;
}

/* A new subnet */

/* The count of changes in the latest subnet that a member has brought, or zero. */
static uint32_t brought_changes;
/* The subnet's count, for as long as it has had no change that a member's subnet must not undo. */
static uint32_t unspoilt_changes;
/* A manager other than the built-in one was in charge, and has yet to come back. */
static bool awaits_manager;

static const struct shfi_host_ops host_ops = { .receive = shfi_receive_mad,
					       .port_changed =
						       shfi_show_port_change };

static int adopt(struct shfi_subnet *subnet)
{
	shfi_fabric.host = &host_ops;
	brought_changes = 0;
	awaits_manager = false;
	return shfi_fabric_adopt_subnet(&shfi_fabric, subnet);
}

static int power_on(struct shfi_subnet *subnet,
		    const struct shfi_choice *choice)
{
	int err = adopt(subnet);

	if (err)
		return err;
	shfi_subnet_power_on(&shfi_fabric, choice->manager != SHFI_NO_MANAGER);
	unspoilt_changes = subnet->changes;
	return 0;
}

static int load_topology(int fd, const struct shfi_choice *choice)
{
	const struct shfi_subnet *present = shfi_fabric.subnet;
	struct shfi_topology_error error;
	struct shfi_subnet *subnet;
	void *text;
	int size = shfi_read_whole_file(fd, SHFI_MAX_TOPOLOGY_SIZE, 1, &text),
	    err;

	if (size < 0)
		return size;
	if (present) {
		err = present->topology == shfi_topology_hash(text, size) ?
			      0 :
			      -EBUSY;
	} else {
		subnet = shfi_read_topology(text, size, &error);
		err = subnet ? power_on(subnet, choice) : -EBADMSG;
	}
	free(text);
	return err;
}

int shfi_provide_subnet(const struct shfi_choice *choice, int topology_fd)
{
	bool needs_topology = choice->needs_topology || *choice->node;
	struct utsname host;
	int err = topology_fd < 0 ? 0 : load_topology(topology_fd, choice);

	if (!err && !shfi_fabric.subnet) {
		if (!choice->devices || needs_topology)
			return choice->devices ? -ENODATA : -ENODEV;
		uname(&host);
		err = power_on(shfi_subnet_create_single_switch(host.nodename),
			       choice);
	}
	if (err)
		return err;
	if (needs_topology && !shfi_fabric.subnet->topology)
		return choice->needs_topology ? -EBUSY : -ENODATA;
	return choice->manager && (choice->manager == SHFI_BUILT_IN_MANAGER) !=
					  shfi_fabric.subnet->has_manager ?
		       -EBUSY :
		       0;
}

void shfi_add_ports(struct shfi_fabric_device *device, unsigned int count)
{
	bool is_unspoilt = shfi_fabric.subnet->changes == unspoilt_changes;

	shfi_device_add_ports(device, count);
	if (is_unspoilt)
		unspoilt_changes = shfi_fabric.subnet->changes;
}

/* An earlier service's */

/* The member could go on writing to its own, so it is checked and used as a copy. */
static struct shfi_subnet *copy_subnet(int fd)
{
	ssize_t size = size_of(fd, LARGEST_SUBNET);
	struct shfi_subnet *copy = size > 0 ? shfi_subnet_alloc(size) : NULL;

	if (copy && pread(fd, copy, size, 0) == size &&
	    shfi_subnet_is_sound(copy, size) && !copy->is_roce &&
	    (copy->topology || copy->node_count > SHFI_MAX_DEVICES))
		return copy;
	shfi_subnet_free(copy);
	return NULL;
}

int shfi_restore_subnet(int fd)
{
	struct shfi_subnet *subnet = shfi_fabric.subnet, *copy = NULL, theirs;
	bool is_unspoilt = !subnet || subnet->changes == unspoilt_changes;
	int err = 0;

	if (pread(fd, &theirs, sizeof(theirs), 0) != sizeof(theirs) ||
	    (subnet && (subnet->topology != theirs.topology ||
			subnet->size != theirs.size)))
		return -ESTALE;
	if (!subnet || (is_unspoilt && theirs.changes > brought_changes)) {
		copy = copy_subnet(fd);
		if (!copy)
			return -ESTALE;
		/* A member that was stopped may know of later changes than this service began with. */
		err = subnet ? shfi_fabric_replace_subnet(&shfi_fabric, copy) :
			       adopt(copy);
		if (err)
			return err;
		subnet = shfi_fabric.subnet;
		brought_changes = theirs.changes;
		if (subnet->has_manager && !subnet->is_self_managed &&
		    !awaits_manager && shfi_is_unsettled()) {
			awaits_manager = true;
			shfi_fabric.other_managers++;
		}
	}
	/* The member's providers are to look their paths up again. */
	shfi_subnet_begin(&shfi_fabric);
	subnet->changes = MAX(subnet->changes, theirs.changes);
	shfi_subnet_commit(&shfi_fabric);
	if (is_unspoilt)
		unspoilt_changes = subnet->changes;
	return 0;
}

void shfi_settle_subnet(void)
{
	if (!awaits_manager || !shfi_fabric.subnet)
		return;
	awaits_manager = false;
	shfi_subnet_begin(&shfi_fabric);
	shfi_fabric.other_managers--;
	shfi_subnet_commit(&shfi_fabric);
}
