/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A timer in the thread's epoll set, which others can put off without waking it. */
#ifndef SHFI_LINK_WATCHDOG_H
#define SHFI_LINK_WATCHDOG_H

#include <stdint.h>

struct shfi_watchdog {
	int fd;
	uint64_t due; /* a hint, for READ_ONCE() */
};

/* Returns zero or a positive errno. Its events have @watchdog as their data. */
int shfi_watchdog_open(struct shfi_watchdog *watchdog, int epoll_fd);
void shfi_watchdog_close(struct shfi_watchdog *watchdog);
/* Any thread may call this, with no lock. */
void shfi_watchdog_set(struct shfi_watchdog *watchdog, uint64_t due);

#endif
