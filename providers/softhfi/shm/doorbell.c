// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A peer can pass descriptors over a doorbell socket, and dropping the last reference to one may
 * block: a TCP socket lingers for as long as the peer has set. Linux does not linger for a thread
 * that is exiting, so the descriptors are received only by a thread that then exits.
 */
#include "doorbell.h"

#include <common/system.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_FDS_IN_MESSAGE 253
#define RINGS_AT_ONCE 256
/* More messages than a socket holds. */
#define MOST_MESSAGES 65536

/* Otherwise a read would drop urgent data unseen, and close any descriptors sent with it. */
static void keep_urgent_data_in_line(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));
}

void shfi_doorbell_open(struct shfi_doorbell *doorbell, int fd)
{
	if (fd >= 0)
		keep_urgent_data_in_line(fd);
	doorbell->fd = fd;
	atomic_store(&doorbell->halted, false);
}

void shfi_doorbell_send(int fd)
{
	SHFI_UNCANCELLED(send(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL));
}

enum shfi_ringing shfi_doorbell_read(int fd)
{
	char rings[RINGS_AT_ONCE];
	struct msghdr message = { .msg_iov = &(struct iovec){ rings,
							      sizeof(rings) },
				  .msg_iovlen = 1 };
	ssize_t got = recvmsg(fd, &message, MSG_DONTWAIT | MSG_PEEK);

	if (got <= 0)
		return got && (errno == EAGAIN || errno == EINTR) ?
			       SHFI_RUNG :
			       SHFI_HUNG_UP;
	if (message.msg_flags & MSG_CTRUNC)
		return SHFI_SENT_FDS;
	recv(fd, rings, got, MSG_DONTWAIT);
	return SHFI_RUNG;
}

static void *take_fds_and_exit(void *argument)
{
	unsigned int fd = *(int *)argument;
	char rings[RINGS_AT_ONCE],
		room[CMSG_SPACE(MOST_FDS_IN_MESSAGE * sizeof(int))];
	struct msghdr message = { .msg_iov = &(struct iovec){ rings,
							      sizeof(rings) },
				  .msg_iovlen = 1,
				  .msg_control = room,
				  .msg_controllen = sizeof(room) };

	/* Take a private descriptor table with only @fd in it; our exit closes what arrives. */
	if (shfi_close_range(fd + 1, ~0U, CLOSE_RANGE_UNSHARE) ||
	    (fd && shfi_close_range(0, fd - 1, 0)))
		return NULL;
	return recvmsg((int)fd, &message, MSG_DONTWAIT) > 0 ? argument : NULL;
}

static bool discard_fds(int fd)
{
	void *done = NULL;
	sigset_t all, saved;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	if (!pthread_create(&thread, NULL, take_fds_and_exit, &fd))
		pthread_join(thread, &done);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	return done;
}

void shfi_doorbell_drop(int fd)
{
	if (fd < 0)
		return;
	shutdown(fd, SHUT_RDWR);
	keep_urgent_data_in_line(fd);
	for (int i = 0; i < MOST_MESSAGES; i++) {
		enum shfi_ringing heard = shfi_doorbell_read(fd);

		if (heard == SHFI_HUNG_UP ||
		    (heard == SHFI_SENT_FDS && !discard_fds(fd)))
			break;
	}
	close(fd);
}

void shfi_doorbell_close(struct shfi_doorbell *doorbell)
{
	unsigned int attempt = 0;

	/* Acquire: pairs with ring() in lane.c. */
	while (atomic_load_explicit(&doorbell->ringers, memory_order_acquire))
		shfi_back_off(attempt++);
	shfi_doorbell_drop(doorbell->fd);
	doorbell->fd = -1;
}
