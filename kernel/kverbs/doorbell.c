// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The kernel's end of a doorbell. A descriptor that a peer sends over it is dropped, and a kernel
 * thread leaves that to a work queue, so it cannot make the progress thread wait.
 */
#include <providers/softhfi/shm/doorbell.h>

#include "endpoint.h"

#define RINGS_AT_ONCE 256

void shfi_doorbell_open(struct shfi_doorbell *doorbell, int fd)
{
	doorbell->fd = fd;
	atomic_store(&doorbell->halted, false);
}

void shfi_doorbell_send(int fd)
{
	struct msghdr message = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };

	kernel_sendmsg(sock_from_file(shfi_file_of(fd)), &message,
		       &(struct kvec){ &(char){ 0 }, 1 }, 1, 1);
}

enum shfi_ringing shfi_doorbell_read(int fd)
{
	char rings[RINGS_AT_ONCE];
	struct msghdr message = {};
	int got = kernel_recvmsg(sock_from_file(shfi_file_of(fd)), &message,
				 &(struct kvec){ rings, sizeof(rings) }, 1,
				 sizeof(rings), MSG_DONTWAIT);

	if (got <= 0)
		return got == -EAGAIN ? SHFI_RUNG : SHFI_HUNG_UP;
	return message.msg_flags & MSG_CTRUNC ? SHFI_SENT_FDS : SHFI_RUNG;
}

void shfi_doorbell_drop(int fd)
{
	if (fd >= 0)
		kernel_sock_shutdown(sock_from_file(shfi_file_of(fd)),
				     SHUT_RDWR);
	shfi_close_socket(fd);
}

void shfi_doorbell_close(struct shfi_doorbell *doorbell)
{
	shfi_doorbell_drop(doorbell->fd);
	doorbell->fd = -1;
}
