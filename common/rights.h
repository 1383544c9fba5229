/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Descriptors that go with a message over a Unix socket. */
#ifndef SHFI_COMMON_RIGHTS_H
#define SHFI_COMMON_RIGHTS_H

#include <string.h>
#include <sys/socket.h>

/* @room is aligned for a header, and has CMSG_SPACE() for @count descriptors. */
static inline void shfi_attach_fds(struct msghdr *message, void *room,
				   const int *fds, size_t count)
{
	size_t size = count * sizeof(*fds);
	struct cmsghdr header = { .cmsg_len = CMSG_LEN(size),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS };

	message->msg_control = room;
	message->msg_controllen = CMSG_SPACE(size);
	memset(room, 0, CMSG_SPACE(size));
	memcpy(room, &header, sizeof(header));
	memcpy((char *)room + CMSG_LEN(0), fds, size);
}

#endif
