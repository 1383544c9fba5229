// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <unistd.h>

#include <common/rights.h>

#define PAUSE_US 1000
#define MOST_PAUSES 10000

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
	int pauses = flags & MSG_DONTWAIT ? 0 : MOST_PAUSES;
	ssize_t sent;

	if (envelope->fd_count)
		shfi_attach_fds(&message, &ancillary, envelope->fds,
				envelope->fd_count);
	/* Linux limits a user's descriptors in flight, and a burst of link offers can reach that. */
	while ((sent = TEMP_FAILURE_RETRY(
			sendmsg(fd, &message, flags | MSG_NOSIGNAL))) < 0 &&
	       errno == ETOOMANYREFS && pauses--)
		usleep(PAUSE_US);
	return sent;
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
	envelope->is_cut = message.msg_flags & MSG_CTRUNC;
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

int shfi_open_queue(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	struct sockaddr *address = (struct sockaddr *)&name;
	socklen_t size = sizeof(name);
	char stray;

	if (fd < 0)
		return -errno;
	if (bind(fd, address, sizeof(name.sun_family)) ||
	    getsockname(fd, address, &size) || connect(fd, address, size)) {
		err = -errno;
		close(fd);
		return err;
	}
	/* Between bind() and connect(), any process could have sent to the socket. */
	while (recv(fd, &stray, sizeof(stray), MSG_DONTWAIT) >= 0)
		;
	return fd;
}

int shfi_file_holding(const void *data, size_t size)
{
	int fd = memfd_create("softhfi-message", MFD_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (pwrite(fd, data, size, 0) == (ssize_t)size)
		return fd;
	close(fd);
	return -ENOMEM;
}
