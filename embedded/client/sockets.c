// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The name of a socket of ours is the prefix, and then ROLE/OPENER/NUMBER/SALT. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "client.h"

static const char prefix[] = "\0softhfi/";
#define PREFIX_SIZE (sizeof(prefix) - 1)

int shfi_name_socket(int fd, struct shfi_socket_name *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char *end = address.sun_path + PREFIX_SIZE;

	if (getrandom(&name->salt, sizeof(name->salt), 0) < 0)
		return -errno;
	name->opener = getpid();
	memcpy(address.sun_path, prefix, PREFIX_SIZE);
	end += sprintf(end, "%d/%d/%u/%u", name->role, name->opener,
		       name->number, name->salt);
	return bind(fd, (struct sockaddr *)&address, end - (char *)&address) ?
		       -errno :
		       0;
}

/* Not strtoul(), which a signal handler that calls write() may not use. */
static uint32_t read_field(const char **text)
{
	uint32_t value = 0;

	for (; **text >= '0' && **text <= '9'; ++*text)
		value = 10 * value + (**text - '0');
	*text += **text == '/';
	return value;
}

bool shfi_read_socket_name(int fd, struct shfi_socket_name *name)
{
	struct sockaddr_un address = {};
	const char *text = address.sun_path + PREFIX_SIZE;
	socklen_t size = sizeof(address) - 1;
	int saved_errno = errno;

	if (getsockname(fd, (struct sockaddr *)&address, &size) ||
	    address.sun_family != AF_UNIX ||
	    memcmp(address.sun_path, prefix, PREFIX_SIZE) != 0) {
		errno = saved_errno;
		return false;
	}
	name->role = (int)read_field(&text);
	name->opener = (pid_t)read_field(&text);
	name->number = read_field(&text);
	name->salt = read_field(&text);
	return true;
}

bool shfi_is_connection(int fd)
{
	struct shfi_socket_name name;

	return shfi_read_socket_name(fd, &name) && name.role == SHFI_CONNECTION;
}
