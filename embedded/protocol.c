// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <common/rights.h>

void shfi_name_view(const struct shfi_choice *choice,
		    char name[SHFI_VIEW_NAME_SIZE])
{
	if (*choice->netdev)
		snprintf(name, SHFI_VIEW_NAME_SIZE, "%s", choice->netdev);
	else
		snprintf(name, SHFI_VIEW_NAME_SIZE, "%ux%u", choice->devices,
			 choice->ports);
}

union ancillary {
	struct cmsghdr header;
	char room[CMSG_SPACE(SHFI_MAX_FDS * sizeof(int)) +
		  CMSG_SPACE(sizeof(struct ucred))];
};

ssize_t shfi_send_message(int fd, const void *data, size_t size,
			  const struct shfi_envelope *envelope, int flags)
{
	struct iovec piece = { (void *)data, size };
	struct msghdr message = { .msg_iov = &piece, .msg_iovlen = 1 };
	union ancillary ancillary;

	if (envelope->fd_count)
		shfi_attach_fds(&message, &ancillary, envelope->fds,
				envelope->fd_count);
	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, flags | MSG_NOSIGNAL));
}

static void take_fds(struct shfi_envelope *envelope,
		     const struct cmsghdr *header)
{
	for (size_t at = CMSG_LEN(0); at < header->cmsg_len;
	     at += sizeof(int)) {
		int fd;

		memcpy(&fd, (const char *)header + at, sizeof(fd));
		if (envelope->fd_count < SHFI_MAX_FDS)
			envelope->fds[envelope->fd_count++] = fd;
		else
			close(fd);
	}
}

ssize_t shfi_receive_message(int fd, void *data, size_t size,
			     struct shfi_envelope *envelope, int flags)
{
	struct iovec piece = { data, size };
	union ancillary ancillary;
	struct msghdr message = {
		.msg_iov = &piece,
		.msg_iovlen = 1,
		.msg_control = &ancillary,
		.msg_controllen = sizeof(ancillary),
	};
	ssize_t got = TEMP_FAILURE_RETRY(
		recvmsg(fd, &message, flags | MSG_CMSG_CLOEXEC));

	*envelope = (struct shfi_envelope){ .sender.uid = (uid_t)-1 };
	if (got < 0)
		return got;
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header)) {
		if (header->cmsg_type == SCM_RIGHTS)
			take_fds(envelope, header);
		else if (header->cmsg_type == SCM_CREDENTIALS)
			memcpy(&envelope->sender, (char *)header + CMSG_LEN(0),
			       sizeof(envelope->sender));
	}
	return got;
}

void shfi_close_envelope(struct shfi_envelope *envelope)
{
	while (envelope->fd_count)
		close(envelope->fds[--envelope->fd_count]);
}

void shfi_end_comp_channel(int fd)
{
	/*
	 * A datagram socket reports its end only to a read that may block. The flag is cleared
	 * first, as the shutdown wakes pollers, which then read at once.
	 */
	fcntl(fd, F_SETFL, 0);
	shutdown(fd, SHUT_RDWR);
}
