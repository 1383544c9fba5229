// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reaches the service, and starts it if nobody has. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "client.h"
#include <common/clock.h>

#define SPIN_TIME (25 * SHFI_US)

/* An attempt fails only when a service exits just as we connect. */
#define ATTEMPTS 32

/*
 * A connection has an abstract name, by which any holder can recognise it, its device and
 * the process that opened it: the prefix, and then DEVICE/PID/RANDOM.
 */
static const char name_prefix[] = "\0softhfi/";
#define NAME_PREFIX_SIZE (sizeof(name_prefix) - 1)

/* What follows the prefix, or NULL if @fd is no connection. */
static const char *read_name(int fd, struct sockaddr_un *name)
{
	socklen_t size = sizeof(*name) - 1;

	*name = (struct sockaddr_un){};
	if (getsockname(fd, (struct sockaddr *)name, &size) ||
	    name->sun_family != AF_UNIX ||
	    memcmp(name->sun_path, name_prefix, NAME_PREFIX_SIZE) != 0)
		return NULL;
	return name->sun_path + NAME_PREFIX_SIZE;
}

int shfi_connection_device(int fd)
{
	struct sockaddr_un name;
	const char *fields = read_name(fd, &name);

	return fields ? *fields - '0' : -1;
}

bool shfi_is_own_connection(int fd)
{
	struct sockaddr_un name;
	const char *fields = read_name(fd, &name);

	return fields && strtol(fields + strlen("0/"), NULL, 10) == getpid();
}

static int name_connection(int fd, unsigned int device)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	char *unique = name.sun_path + NAME_PREFIX_SIZE;
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) < 0)
		return -1;
	memcpy(name.sun_path, name_prefix, NAME_PREFIX_SIZE);
	unique += sprintf(unique, "%u/%d/%016llx", device, getpid(),
			  (unsigned long long)random);
	return bind(fd, (struct sockaddr *)&name, unique - (char *)&name);
}

static struct sockaddr_un service_address(const struct shfi_fabric_path *fabric,
					  int directory)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t room = sizeof(address.sun_path);

	/* A socket's path is limited to about a hundred bytes. */
	if ((size_t)snprintf(address.sun_path, room, "%s/%s" SHFI_SOCKET_SUFFIX,
			     fabric->directory, fabric->service) >= room)
		snprintf(address.sun_path, room,
			 "/proc/self/fd/%d/%s" SHFI_SOCKET_SUFFIX, directory,
			 fabric->service);
	return address;
}

static int close_and_fail(int fd)
{
	int err = -errno;

	close(fd);
	return err;
}

static int dial(const struct shfi_fabric_path *fabric,
		const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (name_connection(fd, fabric->choice.device) ||
	    TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)address,
				       sizeof(*address))))
		return close_and_fail(fd);
	return fd;
}

static int listen_at(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
			0);

	if (fd < 0)
		return -errno;
	unlink(address->sun_path);
	/* The directory's permissions alone decide who may connect. */
	if (bind(fd, (const struct sockaddr *)address, sizeof(*address)) ||
	    chmod(address->sun_path, 0666) || listen(fd, SOMAXCONN))
		return close_and_fail(fd);
	return fd;
}

static bool nobody_there(int err)
{
	return err == -ENOENT || err == -ECONNREFUSED;
}

/* Called with the directory locked. A service that is exiting takes the same lock. */
static int start_service(const struct shfi_fabric_path *fabric,
			 const struct sockaddr_un *address, int directory,
			 const char *service)
{
	char *argv[] = { (char *)service, (char *)fabric->directory,
			 (char *)fabric->service, NULL };
	int fd, listener;

	if (access(service, X_OK))
		return -ECHILD;
	listener = listen_at(address);
	if (listener < 0)
		return listener;
	fd = dial(fabric, address);
	if (fd >= 0 && shfi_spawn(argv, (int[]){ listener, directory }, 2)) {
		close(fd);
		fd = -ECHILD;
	}
	close(listener);
	return fd;
}

/* Returns @fd, or closes it. */
static int await_greeting(int fd)
{
	struct shfi_greeting greeting = {};
	ssize_t got =
		TEMP_FAILURE_RETRY(recv(fd, &greeting, sizeof(greeting), 0));

	if (got == sizeof(greeting) && greeting.abi_version == SHFI_ABI_VERSION)
		return fd;
	close(fd);
	if (got <= 0)
		return -ECONNREFUSED;
	return greeting.abi_version ? -EPROTO : -ENFILE;
}

static int try_to_connect(const struct shfi_fabric_path *fabric,
			  const char *service)
{
	int directory = shfi_open_fabric(fabric, service != NULL);
	struct sockaddr_un address;
	bool started = false;
	int fd;

	if (directory < 0)
		return directory;
	address = service_address(fabric, directory);
	fd = dial(fabric, &address);
	if (nobody_there(fd) && service) {
		struct stat status;

		/* A service that left meanwhile may have removed the directory. */
		if (!TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) &&
		    !fstat(directory, &status) && status.st_nlink) {
			fd = dial(fabric, &address);
			started = nobody_there(fd);
			if (started)
				fd = start_service(fabric, &address, directory,
						   service);
		}
		/* Not left to close(): a child may have inherited the lock. */
		flock(directory, LOCK_UN);
	}
	close(directory);
	if (fd < 0)
		return fd;
	fd = await_greeting(fd);
	return started && nobody_there(fd) ? -ECHILD : fd;
}

int shfi_send_choice(int fd, const struct shfi_choice *choice)
{
	struct shfi_envelope envelope = {};
	int32_t refusal = 0;

	return shfi_exchange(fd, choice, sizeof(*choice), -1, &refusal, sizeof(refusal), &envelope) ?:
		       refusal;
}

int shfi_connect(const struct shfi_fabric_path *fabric, const char *service)
{
	int attempts = service ? ATTEMPTS : 1;
	int fd, err;

	do
		fd = try_to_connect(fabric, service);
	while (nobody_there(fd) && --attempts);
	if (fd < 0)
		return fd;
	err = shfi_send_choice(fd, &fabric->choice);
	if (err)
		close(fd);
	return err ? -err : fd;
}

/* The service mostly answers in less time than it takes to wake an idle core. */
static bool is_answered_at_once(struct pollfd *mailbox)
{
	uint64_t end = shfi_now() + SPIN_TIME;

	while (poll(mailbox, 1, 0) <= 0)
		if (shfi_now() >= end)
			return false;
	return true;
}

/*
 * Watches the connection as well as the reply socket. If the service dies, the reply socket may
 * stay open, in a child that another thread has forked.
 */
static ssize_t await_reply(int fd, int mailbox, void *reply, size_t size,
			   struct shfi_envelope *received)
{
	struct pollfd watched[] = { { mailbox, POLLIN, 0 }, { fd, 0, 0 } };
	bool ready = is_answered_at_once(watched) ||
		     TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0;

	return shfi_receive_message(mailbox, reply, size, received,
				    ready ? MSG_DONTWAIT : 0);
}

int shfi_exchange(int fd, const void *request, size_t request_size,
		  int named_fd, void *reply, size_t reply_size,
		  struct shfi_envelope *received)
{
	struct shfi_envelope sent = {};
	int mailbox[2];
	int err = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, mailbox))
		return errno;
	sent.fds[sent.fd_count++] = mailbox[1];
	if (named_fd >= 0)
		sent.fds[sent.fd_count++] = named_fd;
	if (shfi_send_message(fd, request, request_size, &sent, 0) < 0)
		err = errno;
	close(mailbox[1]);
	if (!err && await_reply(fd, mailbox[0], reply, reply_size, received) !=
			    (ssize_t)reply_size)
		err = EIO;
	close(mailbox[0]);
	/* As from a kernel device that has been removed. */
	return err == EPIPE || err == ECONNRESET || err == ENOTCONN ? EIO : err;
}
