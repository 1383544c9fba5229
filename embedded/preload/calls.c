// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls on an open node, which would otherwise reach the kernel's RDMA core. */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "preload.h"

ssize_t __read_chk(int fd, void *data, size_t size, size_t room);

static bool is_node(int fd, struct shfi_socket_name *name)
{
	return shfi_read_socket_name(fd, name) && name->role < SHFI_CONNECTION;
}

static bool is_umad_node(int fd, struct shfi_socket_name *name)
{
	return shfi_has_opened_umad && is_node(fd, name) &&
	       shfi_role_is_umad(name->role);
}

static ssize_t conclude(int err, int saved_errno, ssize_t result)
{
	errno = err ? -err : saved_errno;
	return err ? -1 : result;
}

SHFI_EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct shfi_socket_name name;
	int saved_errno = errno;
	void *argument;
	va_list rest;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (_IOC_TYPE(request) == RDMA_IOCTL_MAGIC && is_umad_node(fd, &name))
		return (int)conclude(shfi_umad_ioctl(&name, request, argument),
				     saved_errno, 0);
	if (request != RDMA_VERBS_IOCTL || !is_node(fd, &name))
		return NEXT(ioctl)(fd, request, argument);
	return (int)conclude(shfi_node_ioctl(&name, argument), saved_errno, 0);
}

SHFI_EXPORT ssize_t write(int fd, const void *data, size_t size)
{
	struct shfi_socket_name name;
	int saved_errno = errno;

	if (!shfi_has_opened_node || !is_node(fd, &name))
		return NEXT(write)(fd, data, size);
	return conclude(shfi_node_write(fd, &name, data, size), saved_errno,
			(ssize_t)size);
}

SHFI_EXPORT ssize_t read(int fd, void *data, size_t size)
{
	struct shfi_socket_name name;
	int saved_errno = errno;
	ssize_t got;

	if (!is_umad_node(fd, &name))
		return NEXT(read)(fd, data, size);
	got = shfi_umad_read(fd, &name, data, size);
	return conclude(got < 0 ? (int)got : 0, saved_errno, got);
}

SHFI_EXPORT ssize_t __read_chk(int fd, void *data, size_t size, size_t room)
{
	return size <= room ? read(fd, data, size) :
			      NEXT(__read_chk)(fd, data, size, room);
}

/* glibc gives a constructor the arguments of main(), even before it has set its own variables. */
static __attribute__((constructor)) void init(int count, char **arguments,
					      char **environment)
{
	shfi_keep_environment(environment);
}

/* A program built with AddressSanitizer refuses to start behind any preload. */
SHFI_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
