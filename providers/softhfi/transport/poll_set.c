// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "poll_set.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

int shfi_poll_set_add_fd(struct shfi_poll_set *set, int fd,
			 struct shfi_fd_handler *handler)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = handler };

	return epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

void shfi_poll_set_listen(struct shfi_poll_set *set, int fd,
			  struct shfi_fd_handler *handler, bool listens)
{
	struct epoll_event event = { .events = listens ? EPOLLIN : 0,
				     .data.ptr = handler };

	epoll_ctl(set->epoll_fd, EPOLL_CTL_MOD, fd, &event);
}

void shfi_poll_set_remove_fd(struct shfi_poll_set *set, int fd)
{
	epoll_ctl(set->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

SHFI_SIDE_PATH void shfi_wake_thread(struct shfi_poll_set *set)
{
	SHFI_UNCANCELLED(eventfd_write(set->wake_fd, 1));
}
