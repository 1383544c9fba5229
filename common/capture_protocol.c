// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "capture_protocol.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "rights.h"
#include "spawn.h"

/* Traffic waits for the file, but not for ever. */
#define TIMEOUT_SECONDS 10

bool shfi_capture_await(int fd, char answer[SHFI_ANSWER_SIZE])
{
	long got = TEMP_FAILURE_RETRY(syscall(
		SYS_recvfrom, fd, answer, SHFI_ANSWER_SIZE - 1, 0, NULL, NULL));

	if (got > 0)
		answer[got] = '\0';
	else
		snprintf(answer, SHFI_ANSWER_SIZE, SHFI_CAPTURE_PROGRAM " %s",
			 got && errno == EAGAIN ?
				 "does not answer" :
				 "is missing, or has been killed");
	return !*answer;
}

int shfi_capture_connect(const char *program, const char *how, const char *file,
			 char answer[SHFI_ANSWER_SIZE])
{
	const char *argv[] = { program, how, file, NULL };
	struct timeval timeout = { .tv_sec = TIMEOUT_SECONDS };
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		snprintf(answer, SHFI_ANSWER_SIZE, "%m");
		return -1;
	}
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	err = shfi_spawn((char *const *)argv, &ends[1], 1);
	syscall(SYS_close, ends[1]);
	if (err)
		snprintf(answer, SHFI_ANSWER_SIZE, "%s", strerror(-err));
	else if (shfi_capture_await(ends[0], answer))
		return ends[0];
	syscall(SYS_close, ends[0]);
	return -1;
}

static bool send_message(int fd, const struct msghdr *message)
{
	return syscall(SYS_sendmsg, fd, message, MSG_DONTWAIT | MSG_NOSIGNAL) >=
	       0;
}

bool shfi_capture_send(int fd, struct shfi_record record, const void *packet,
		       size_t size)
{
	struct iovec pieces[] = { { &record, sizeof(record) },
				  { (void *)packet, size } };
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	record.time = now.tv_sec * 1000000000ULL + now.tv_nsec;
	return send_message(fd, &(struct msghdr){ .msg_iov = pieces,
						  .msg_iovlen = 2 });
}

bool shfi_capture_bring(int fd, int source)
{
	_Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(source))];
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 },
				  .msg_iovlen = 1 };

	shfi_attach_fds(&message, room, &source, 1);
	return send_message(fd, &message);
}
