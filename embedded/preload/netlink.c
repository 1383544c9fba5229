// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * RDMA netlink. The program gets a routing socket, so that binding, options and poll() need no help.
 * What it sends goes to the service, and the answer waits here until it is received.
 */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"

#define MOST_SOCKETS 64
/* A million QPs take less. */
#define MOST_ANSWER_SIZE (1 << 28)

ssize_t __recv_chk(int fd, void *data, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *data, size_t size, size_t room, int flags,
		       struct sockaddr *from, socklen_t *from_size);

/* There is no lock, as send() and recv() may be called by a signal handler. */
struct netlink_socket {
	/* Its inode above its descriptor. Zero if the place is free, and CHANGING in between. */
	_Atomic uint64_t key;
	char *answers;
	size_t size, received;
};

#define CHANGING UINT64_MAX

static struct netlink_socket sockets[MOST_SOCKETS];
static atomic_uint places_used;

static uint64_t key_of(int fd)
{
	int saved_errno = errno;
	struct stat status;
	bool is_socket = !shfi_real_stat(fd, "", &status, AT_EMPTY_PATH) &&
			 S_ISSOCK(status.st_mode);

	errno = saved_errno;
	return is_socket ? (uint64_t)status.st_ino << 32 | (uint32_t)fd : 0;
}

static void drop_answers(struct netlink_socket *netlink)
{
	free(netlink->answers);
	netlink->answers = NULL;
	netlink->size = netlink->received = 0;
}

/* close() is not hooked, so a place is freed when its descriptor is found to be something else. */
static bool is_open(struct netlink_socket *netlink, uint64_t key)
{
	if (key == key_of((int)key))
		return true;
	if (atomic_compare_exchange_strong(&netlink->key, &key, CHANGING)) {
		if (netlink->answers)
			drop_answers(netlink);
		netlink->key = 0;
	}
	return false;
}

static struct netlink_socket *find_socket(int fd)
{
	for (unsigned int i = 0; i < places_used; i++) {
		uint64_t key = sockets[i].key;

		if (key && key != CHANGING && (int)key == fd &&
		    is_open(&sockets[i], key))
			return &sockets[i];
	}
	return NULL;
}

static bool add_socket(int fd)
{
	for (unsigned int i = 0; i < MOST_SOCKETS; i++) {
		uint64_t key = sockets[i].key, none = 0;

		if (key == CHANGING || (key && is_open(&sockets[i], key)) ||
		    !atomic_compare_exchange_strong(&sockets[i].key, &none,
						    key_of(fd)))
			continue;
		for (unsigned int used = places_used;
		     used <= i &&
		     !atomic_compare_exchange_weak(&places_used, &used, i + 1);)
			;
		return true;
	}
	return false;
}

SHFI_EXPORT int socket(int domain, int type, int protocol)
{
	int fd;

	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	shfi_load_provider_if_needed();
	fd = NEXT(socket)(domain, type, NETLINK_ROUTE);
	if (fd < 0 || add_socket(fd))
		return fd;
	close(fd);
	errno = EMFILE;
	return -1;
}

/* The kernel's acknowledgement of an empty message makes the socket readable while answers wait. */
static void make_readable(int fd)
{
	struct nlmsghdr nothing = { .nlmsg_len = sizeof(nothing),
				    .nlmsg_type = NLMSG_NOOP,
				    .nlmsg_flags = NLM_F_ACK };

	NEXT(sendto)(fd, &nothing, sizeof(nothing), 0, NULL, 0);
}

static int keep_answer(struct netlink_socket *netlink, int file)
{
	off_t size = lseek(file, 0, SEEK_END);
	char *longer;

	if (size <= 0)
		return 0;
	longer = size + netlink->size > MOST_ANSWER_SIZE ?
			 NULL :
			 realloc(netlink->answers, netlink->size + size);
	if (!longer)
		return -ENOBUFS;
	netlink->answers = longer;
	if (pread(file, longer + netlink->size, size, 0) != size)
		return -EIO;
	netlink->size += size;
	return 0;
}

static int ask(struct netlink_socket *netlink, int fd,
	       struct shfi_service_request *request)
{
	struct sockaddr_nl own = {};
	struct shfi_envelope received;
	struct nlmsghdr header;
	int err;

	/* This comes first, as it also gives an unbound socket its port. */
	if (!netlink->size)
		make_readable(fd);
	getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
	request->netlink.port = own.nl_pid;
	memcpy(&header, request->netlink.message, sizeof(header));
	if (header.nlmsg_type ==
	    RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV))
		shfi_check_for_libibverbs();
	err = shfi_ask_as_visitor(request, &received);
	if (!err) {
		err = received.fd_count ?
			      keep_answer(netlink, received.fds[0]) :
			      -EIO;
		shfi_close_envelope(&received);
	}
	if (!netlink->size)
		NEXT(recvfrom)(fd, NULL, 0, MSG_DONTWAIT, NULL, NULL);
	return err;
}

static ssize_t send_request(struct netlink_socket *netlink, int fd,
			    const struct iovec *parts, size_t count)
{
	struct shfi_service_request request;
	int saved_errno = errno, err;

	shfi_begin_request(&request, SHFI_DO_NETLINK);
	for (size_t i = 0; i < count; i++) {
		if (parts[i].iov_len >
		    sizeof(request.netlink.message) - request.netlink.size) {
			errno = EMSGSIZE;
			return -1;
		}
		memcpy(request.netlink.message + request.netlink.size,
		       parts[i].iov_base, parts[i].iov_len);
		request.netlink.size += parts[i].iov_len;
	}
	err = ask(netlink, fd, &request);
	errno = err ? -err : saved_errno;
	return err ? -1 : (ssize_t)request.netlink.size;
}

/* Each message is a datagram of its own. Its length comes from the service, and so is checked. */
static ssize_t receive_answer(struct netlink_socket *netlink, int fd,
			      struct msghdr *message, int flags)
{
	static const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	const char *next = netlink->answers + netlink->received;
	size_t length = netlink->size - netlink->received, copied = 0;
	struct nlmsghdr header = {};

	memcpy(&header, next, MIN(sizeof(header), length));
	length = MIN(length, NLMSG_ALIGN(MAX((size_t)header.nlmsg_len,
					     sizeof(header))));
	for (size_t i = 0; i < message->msg_iovlen && copied < length; i++) {
		size_t part = MIN(message->msg_iov[i].iov_len, length - copied);

		if (part)
			memcpy(message->msg_iov[i].iov_base, next + copied,
			       part);
		copied += part;
	}
	if (message->msg_name)
		memcpy(message->msg_name, &kernel,
		       MIN(sizeof(kernel), message->msg_namelen));
	message->msg_namelen = message->msg_name ? sizeof(kernel) : 0;
	message->msg_controllen = 0;
	message->msg_flags = copied < length ? MSG_TRUNC : 0;
	if (!(flags & MSG_PEEK))
		netlink->received += length;
	if (netlink->received == netlink->size) {
		drop_answers(netlink);
		NEXT(recvfrom)(fd, NULL, 0, MSG_DONTWAIT, NULL, NULL);
	}
	return (ssize_t)(flags & MSG_TRUNC ? length : copied);
}

SHFI_EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	struct netlink_socket *netlink = find_socket(fd);

	return netlink ? send_request(netlink, fd, message->msg_iov,
				      message->msg_iovlen) :
			 NEXT(sendmsg)(fd, message, flags);
}

SHFI_EXPORT ssize_t sendto(int fd, const void *data, size_t size, int flags,
			   __CONST_SOCKADDR_ARG to, socklen_t to_size)
{
	struct netlink_socket *netlink = find_socket(fd);

	return netlink ?
		       send_request(netlink, fd,
				    &(struct iovec){ (void *)data, size }, 1) :
		       NEXT(sendto)(fd, data, size, flags, to, to_size);
}

SHFI_EXPORT ssize_t send(int fd, const void *data, size_t size, int flags)
{
	return find_socket(fd) ? sendto(fd, data, size, flags, NULL, 0) :
				 NEXT(send)(fd, data, size, flags);
}

/* With no answer waiting, the routing socket blocks or fails just as the real one would. */
static struct netlink_socket *find_answered(int fd)
{
	struct netlink_socket *netlink = find_socket(fd);

	return netlink && netlink->size ? netlink : NULL;
}

SHFI_EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	struct netlink_socket *netlink = find_answered(fd);

	return netlink ? receive_answer(netlink, fd, message, flags) :
			 NEXT(recvmsg)(fd, message, flags);
}

SHFI_EXPORT ssize_t recvfrom(int fd, void *data, size_t size, int flags,
			     __SOCKADDR_ARG from, socklen_t *from_size)
{
	struct netlink_socket *netlink = find_answered(fd);
	struct msghdr message = { .msg_name = from_size ? from.__sockaddr__ :
							  NULL,
				  .msg_iov = &(struct iovec){ data, size },
				  .msg_iovlen = 1 };
	ssize_t result;

	if (!netlink)
		return NEXT(recvfrom)(fd, data, size, flags, from, from_size);
	if (from_size)
		message.msg_namelen = *from_size;
	result = receive_answer(netlink, fd, &message, flags);
	if (from_size && message.msg_name)
		*from_size = message.msg_namelen;
	return result;
}

SHFI_EXPORT ssize_t recv(int fd, void *data, size_t size, int flags)
{
	return find_answered(fd) ? recvfrom(fd, data, size, flags, NULL, NULL) :
				   NEXT(recv)(fd, data, size, flags);
}

SHFI_EXPORT ssize_t __recv_chk(int fd, void *data, size_t size, size_t room,
			       int flags)
{
	return size <= room && find_answered(fd) ?
		       recv(fd, data, size, flags) :
		       NEXT(__recv_chk)(fd, data, size, room, flags);
}

SHFI_EXPORT ssize_t __recvfrom_chk(int fd, void *data, size_t size, size_t room,
				   int flags, struct sockaddr *from,
				   socklen_t *from_size)
{
	return size <= room && find_answered(fd) ?
		       recvfrom(fd, data, size, flags, from, from_size) :
		       NEXT(__recvfrom_chk)(fd, data, size, room, flags, from,
					    from_size);
}
