// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The system calls on the sockets that the back end has lent. */
#include <common/log.h>
#include <linux/sock_diag.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "roce.h"

int shfi_udp_send(int fd, struct shfi_udp_control *control, void *data,
		  size_t size)
{
	struct iovec piece = { data, size };
	struct msghdr message = shfi_cmsg_message(control, &piece);

	/* Not through libc, which would let the thread be cancelled here. */
	return syscall(SYS_sendmsg, fd, &message, MSG_DONTWAIT) < 0 ? errno : 0;
}

bool shfi_rx_socket_read(struct shfi_rx_socket *rx, int fd)
{
	/* The kernel changes only the messages that it fills. */
	for (int i = 0; i < SHFI_DATAGRAMS_AT_ONCE &&
			(i < rx->count || !rx->rooms[i].iov_base);
	     i++) {
		rx->rooms[i] =
			(struct iovec){ rx->buffers[i], SHFI_DATAGRAM_ROOM };
		rx->messages[i].msg_hdr = shfi_cmsg_message(
			shfi_cmsg_clear(&rx->controls[i]), &rx->rooms[i]);
	}
	/* Not through libc, which would let the thread be cancelled here. */
	rx->count = (int)syscall(SYS_recvmmsg, fd, rx->messages,
				 SHFI_DATAGRAMS_AT_ONCE, MSG_DONTWAIT, NULL);
	rx->index = 0;
	return rx->count > 0;
}

int shfi_udp_buffer_size(int fd, uint32_t *size)
{
	return getsockopt(fd, SOL_SOCKET, SO_RCVBUF, size,
			  &(socklen_t){ sizeof(*size) }) ?
		       errno :
		       0;
}

uint32_t shfi_udp_drops(int fd)
{
	uint32_t values[SK_MEMINFO_VARS] = {};
	socklen_t size = sizeof(values);

	getsockopt(fd, SOL_SOCKET, SO_MEMINFO, values, &size);
	return values[SK_MEMINFO_DROPS];
}

/* The back end does not do this, as the module could not take the lock that joining needs. */
int shfi_udp_join(int fd, uint32_t ifindex, const uint8_t *gid)
{
	struct group_req request = { .gr_interface = ifindex };

	shfi_socket_address((union shfi_socket_address *)&request.gr_group, gid,
			    0);
	return setsockopt(fd, shfi_gid_is_ipv4(gid) ? IPPROTO_IP : IPPROTO_IPV6,
			  MCAST_JOIN_GROUP, &request, sizeof(request)) ?
		       errno :
		       0;
}

bool shfi_udp_may_segment(void)
{
	const char *setting = getenv("SOFTHFI_SEGMENTATION") ?: "";
	bool is_off = !strcasecmp(setting, "off");

	if (*setting && !is_off && strcasecmp(setting, "on") != 0)
		shfi_error(
			"SOFTHFI_SEGMENTATION is '%s', but must be on or off",
			setting);
	return !is_off;
}
