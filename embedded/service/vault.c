// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The vault is a queue in which RoCE's receive sockets lie in flight, in the order of their slots.
 * Every member has it, so no socket closes when the service dies. If one did, the kernel would move
 * another into its slot, and the filter would steer packets to the wrong process.
 */
#include <fcntl.h>
#include <unistd.h>

#include "../../fabric/udp.h"
#include "service.h"

static int vault = -1;
static uint32_t count;

int shfi_vault_fd(void)
{
	return vault;
}

int shfi_fill_vault(void)
{
	struct shfi_fabric_udp *udp = shfi_fabric.udp;

	if (vault < 0) {
		int fd = shfi_open_queue();

		if (fd < 0)
			return fd;
		vault = fd;
		setsockopt(vault, SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 20 },
			   sizeof(int));
	}
	for (; count < udp->rx_socket_count; count++)
		if (shfi_send_message(
			    vault, "", 1,
			    &(struct shfi_envelope){
				    .fd_count = 1,
				    .fds = { shfi_socket_fd(
					    udp->rx_sockets[count].socket) } },
			    MSG_DONTWAIT) < 0)
			return -ENFILE;
	return 0;
}

/* A peek gives a copy of the descriptor, and moves on to the next message. */
static int peek_at_sockets(struct shfi_socket **sockets, uint32_t most)
{
	struct shfi_envelope envelope;
	char byte;

	if (setsockopt(vault, SOL_SOCKET, SO_PEEK_OFF, &(int){ 0 },
		       sizeof(int)))
		return -errno;
	while (count < most &&
	       shfi_receive_message(vault, &byte, 1, &envelope,
				    MSG_PEEK | MSG_DONTWAIT) > 0) {
		if (envelope.fd_count != 1) {
			shfi_close_envelope(&envelope);
			return -ENFILE;
		}
		sockets[count] =
			(struct shfi_socket *)shfi_file_wrap(envelope.fds[0]);
		if (!sockets[count])
			return -ENOMEM;
		count++;
	}
	return count ? 0 : -EINVAL;
}

int shfi_open_vault(int fd)
{
	struct shfi_socket *sockets[SHFI_MAX_STEERED_BLOCKS + 1] = {};
	int family = 0, err;

	vault = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	err = vault < 0 ? -ENFILE :
			  peek_at_sockets(sockets, ARRAY_SIZE(sockets));
	if (!err) {
		getsockopt(shfi_socket_fd(sockets[0]), SOL_SOCKET, SO_DOMAIN,
			   &family, &(socklen_t){ sizeof(family) });
		err = shfi_udp_reopen(&shfi_fabric, family, sockets, count);
	} else {
		while (count)
			shfi_socket_put(sockets[--count]);
	}
	if (err)
		shfi_close_vault();
	return err;
}

void shfi_close_vault(void)
{
	if (vault >= 0)
		close(vault);
	vault = -1;
	count = 0;
}
