// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The kernel's calls on RoCE's sockets. */
#include <providers/softhfi/roce/roce.h>

#include "endpoint.h"

static struct socket *socket_of(int fd)
{
	return sock_from_file(shfi_file_of(fd));
}

int shfi_udp_send(int fd, struct shfi_udp_control *control, void *data,
		  size_t size)
{
	return -shfi_kernel_udp_send(socket_of(fd), control, data, size);
}

bool shfi_rx_socket_read(struct shfi_rx_socket *rx, int fd)
{
	struct socket *socket = socket_of(fd);

	rx->index = 0;
	for (rx->count = 0; rx->count < SHFI_DATAGRAMS_AT_ONCE; rx->count++) {
		struct shfi_udp_control *control = &rx->controls[rx->count];
		int size = shfi_kernel_udp_receive(socket, control,
						   rx->buffers[rx->count],
						   SHFI_DATAGRAM_ROOM);

		if (size < 0)
			break;
		rx->messages[rx->count].msg_len = min(size, SHFI_DATAGRAM_ROOM);
		rx->messages[rx->count].msg_hdr.msg_controllen =
			control->control_size;
	}
	return rx->count;
}

int shfi_udp_buffer_size(int fd, uint32_t *size)
{
	*size = READ_ONCE(socket_of(fd)->sk->sk_rcvbuf);
	return 0;
}

uint32_t shfi_udp_drops(int fd)
{
	return shfi_kernel_udp_drops(socket_of(fd));
}

/* Joining takes the RTNL, under which IPoIB takes the endpoint's mutex. */
int shfi_udp_join(int fd, uint32_t ifindex, const uint8_t *gid)
{
	return EOPNOTSUPP;
}

bool shfi_udp_may_segment(void)
{
	return true;
}
