// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The kernel's end of a doorbell. softhfi sees to it that no process can send descriptors there. */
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

	return got > 0 || got == -EAGAIN ? SHFI_RUNG : SHFI_HUNG_UP;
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
