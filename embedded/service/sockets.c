// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UDP sockets, for the fabric. They are files like its others. */
#include <fcntl.h>
#include <linux/filter.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../fabric/udp.h"
#include "service.h"

int shfi_socket_fd(struct shfi_socket *socket)
{
	return ((struct shfi_file *)socket)->fd;
}

/* All who share a fabric trust one another. */
bool shfi_socket_is_for_caller(struct shfi_fabric *fabric)
{
	return true;
}

/* Only sockets of one owner can share a port, and root may have taken over from another user's service. */
static bool give_same_owner(int fd, struct shfi_socket *first)
{
	struct stat status;

	return !fstat(shfi_socket_fd(first), &status) &&
	       (status.st_uid == geteuid() || !fchown(fd, status.st_uid, -1));
}

int shfi_socket_create(struct shfi_fabric *fabric, int family,
		       unsigned int flags, struct shfi_socket **made)
{
	int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if ((flags & SHFI_SOCKET_SHARES_PORT) && fabric->udp->rx_socket_count &&
	    !give_same_owner(fd, fabric->udp->rx_sockets[0].socket)) {
		close(fd);
		return -EADDRINUSE;
	}
	*made = (struct shfi_socket *)shfi_file_wrap(fd);
	return *made ? 0 : -ENOMEM;
}

void shfi_socket_put(struct shfi_socket *socket)
{
	shfi_file_put((struct shfi_file *)socket);
}

struct shfi_file *shfi_socket_file(struct shfi_socket *socket)
{
	return shfi_file_get((struct shfi_file *)socket);
}

int shfi_socket_set(struct shfi_socket *socket, int level, int name, int value)
{
	return setsockopt(shfi_socket_fd(socket), level, name, &value,
			  sizeof(value)) ?
		       -errno :
		       0;
}

int shfi_socket_bind(struct shfi_socket *socket,
		     union shfi_socket_address *address, __u32 size)
{
	int fd = shfi_socket_fd(socket);

	if (bind(fd, &address->any, size) ||
	    getsockname(fd, &address->any, &size))
		return -errno;
	return shfi_socket_port(address);
}

bool shfi_socket_unbind(struct shfi_socket *socket)
{
	return false;
}

int shfi_socket_steer(struct shfi_socket *socket, struct sock_filter *filter,
		      __u16 length)
{
	struct sock_fprog program = { length, filter };

	return setsockopt(shfi_socket_fd(socket), SOL_SOCKET,
			  SO_ATTACH_REUSEPORT_CBPF, &program, sizeof(program)) ?
		       -errno :
		       0;
}

int shfi_socket_send(struct shfi_socket *socket, struct shfi_udp_control *cmsg,
		     void *data, size_t size)
{
	struct iovec piece = { data, size };
	struct msghdr message = shfi_cmsg_message(cmsg, &piece);

	return sendmsg(shfi_socket_fd(socket), &message, MSG_DONTWAIT) < 0 ?
		       -errno :
		       0;
}

int shfi_socket_receive(struct shfi_socket *socket,
			struct shfi_udp_control *cmsg, void *data, size_t room)
{
	struct iovec piece = { data, room };
	struct msghdr message =
		shfi_cmsg_message(shfi_cmsg_clear(cmsg), &piece);
	ssize_t size = recvmsg(shfi_socket_fd(socket), &message,
			       MSG_DONTWAIT | MSG_TRUNC);

	cmsg->control_size = message.msg_controllen;
	return size < 0 ? -errno : (int)size;
}
