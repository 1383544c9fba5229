// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The calls that would otherwise reach the kernel's RDMA core. */
#include <errno.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/ioctl.h>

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

	/* A thread cannot be cancelled in the real one. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	err = shfi_forward_ioctl(fd, argument);
	pthread_setcancelstate(cancel_state, NULL);
	if (!err)
		return 0;
	errno = err;
	return -1;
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
