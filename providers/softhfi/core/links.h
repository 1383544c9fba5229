/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* How an endpoint gets its links from the back end, and gives them up. */
#ifndef SHFI_CORE_LINKS_H
#define SHFI_CORE_LINKS_H

#include <sys/epoll.h>

#include "endpoint.h"
#include <common/command.h>

static inline unsigned int shfi_link_count(struct shfi_endpoint *endpoint)
{
	return shfi_watch_lane_count(&endpoint->watch) / SHFI_LANES;
}

static inline int shfi_listen_to(struct shfi_endpoint *endpoint, int fd,
				 void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	return epoll_ctl(endpoint->epoll_fd, EPOLL_CTL_ADD, fd, &event) ?
		       errno :
		       0;
}

/* Closing would not do: the back end and forked children share the socket. */
static inline void shfi_stop_listening_to(struct shfi_endpoint *endpoint,
					  int fd)
{
	epoll_ctl(endpoint->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

static inline void shfi_tell_back_end(struct shfi_endpoint *endpoint,
				      enum shfi_control_op op, uint64_t link)
{
	struct shfi_control request = { .op = op,
					.endpoint = endpoint->id,
					.link = link };

	shfi_control(endpoint->cmd_fd, request, (struct shfi_buffer){});
}

/* With the endpoint's mutex held. The first returns the last error, if any link could not be taken. */
int shfi_accept_links(struct shfi_endpoint *endpoint);
void shfi_close_link(struct shfi_endpoint *endpoint, struct shfi_link *link);

#endif
