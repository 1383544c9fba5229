// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "watchdog.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "../util/clock.h"
#include "../util/compiler.h"

int shfi_watchdog_open(struct shfi_watchdog *watchdog, int epoll_fd)
{
	/* By its edges, so that it need not be read. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET,
				     .data.ptr = watchdog };

	watchdog->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (watchdog->fd < 0 ||
	    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, watchdog->fd, &event))
		return errno;
	return 0;
}

void shfi_watchdog_close(struct shfi_watchdog *watchdog)
{
	if (watchdog->fd >= 0)
		SHFI_UNCANCELLED(close(watchdog->fd));
}

void shfi_watchdog_set(struct shfi_watchdog *watchdog, uint64_t due)
{
	struct itimerspec setting = {
		.it_value = { .tv_sec = (time_t)(due / SHFI_SECOND),
			      .tv_nsec = (long)(due % SHFI_SECOND) }
	};

	WRITE_ONCE(watchdog->due, due);
	timerfd_settime(watchdog->fd, TFD_TIMER_ABSTIME, &setting, NULL);
}
