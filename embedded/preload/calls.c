// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that would otherwise reach the kernel's RDMA core. */
#include <errno.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "preload.h"

SHFI_EXPORT int ioctl(int fd, unsigned long request, ...)
{
	int err, cancel_state;
	void *argument;
	va_list rest;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (request != RDMA_VERBS_IOCTL || !shfi_is_connection(fd))
		return NEXT(ioctl)(fd, request, argument);

	/* The real ioctl() is not a cancellation point, so this must not be one either. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = shfi_forward_ioctl(fd, argument);
	pthread_setcancelstate(cancel_state, NULL);
	if (!err)
		return 0;
	errno = err;
	return -1;
}

SHFI_EXPORT ssize_t write(int fd, const void *data, size_t size)
{
	int err, saved = errno;

	if (!__atomic_load_n(&shfi_has_opened_cm, __ATOMIC_RELAXED) ||
	    !shfi_is_cm_command(data, size) || !shfi_is_connection(fd)) {
		errno = saved;
		return NEXT(write)(fd, data, size);
	}
	err = shfi_forward_cm_command(fd, data);
	errno = err ?: saved;
	return err ? -1 : (ssize_t)size;
}

/* If RDMA netlink answers, even with no devices, libibverbs skips sysfs. */
SHFI_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	errno = EPROTONOSUPPORT;
	return -1;
}

/* A program built with AddressSanitizer refuses to start behind any preload. */
SHFI_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
