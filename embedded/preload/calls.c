// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls on an open node, which would otherwise reach the kernel's RDMA core. */
#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "preload.h"

static bool is_node(int fd, struct shfi_socket_name *name)
{
	return shfi_read_socket_name(fd, name) && name->role <= SHFI_CM_NODE;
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
