// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reaches the service, and starts it if nobody has. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client.h"

/* An attempt fails only when a service ends just as we connect. */
#define ATTEMPTS 32
/* Of a service that cannot run, or that is killed as it starts. */
#define FAILED_STARTS 4
#define REAPING_TIME_MS 1000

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

/* With SO_PASSCRED, the greeting tells which process the service is. */
static int prepare_connection(int fd)
{
	struct shfi_socket_name name = { .role = SHFI_CONNECTION };

	return shfi_name_socket(fd, &name) ||
	       setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 },
			  sizeof(int));
}

static int dial(const struct shfi_fabric_path *fabric, int directory)
{
	struct sockaddr_un address = service_address(fabric, directory);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (prepare_connection(fd) ||
	    TEMP_FAILURE_RETRY(
		    connect(fd, (struct sockaddr *)&address, sizeof(address))))
		return close_and_fail(fd);
	return fd;
}

int shfi_listen(const struct shfi_fabric_path *fabric, int directory)
{
	struct sockaddr_un address = service_address(fabric, directory);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
			0);

	if (fd < 0)
		return -errno;
	unlink(address.sun_path);
	/* The directory's permissions alone decide who may connect. */
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    chmod(address.sun_path, 0666) || listen(fd, SOMAXCONN))
		return close_and_fail(fd);
	return fd;
}

static bool nobody_there(int err)
{
	return err == -ENOENT || err == -ECONNREFUSED;
}

/* Called with the directory locked. A service that is exiting takes the same lock. */
static int start_service(const struct shfi_fabric_path *fabric, int directory,
			 const char *service)
{
	char *argv[] = { (char *)service, (char *)fabric->directory,
			 (char *)fabric->service, NULL };
	int fd, listener;

	if (access(service, X_OK) || !shfi_is_in_network_of(fabric))
		return -ECHILD;
	listener = shfi_listen(fabric, directory);
	if (listener < 0)
		return listener;
	fd = dial(fabric, directory);
	if (fd >= 0 && shfi_spawn(argv, (int[]){ listener, directory }, 2)) {
		close(fd);
		fd = -ECHILD;
	}
	close(listener);
	return fd;
}

/* One attempt to reach a service. */
struct attempt {
	const char *service; /* the program to start, or NULL */
	bool replaces; /* any service that is running */
	bool has_started;
	struct shfi_greeting greeting;
	struct ucred greeter;
};

/* Returns @fd, or closes it. */
static int await_greeting(int fd, struct attempt *attempt)
{
	struct shfi_greeting *greeting = &attempt->greeting;
	struct shfi_envelope envelope;
	ssize_t got = shfi_receive_message(fd, greeting, sizeof(*greeting),
					   &envelope, 0);

	shfi_close_envelope(&envelope);
	attempt->greeter = envelope.sender;
	if (got == sizeof(*greeting) &&
	    greeting->abi_version == SHFI_ABI_VERSION)
		return fd;
	close(fd);
	if (got <= 0)
		return -ECONNREFUSED;
	return greeting->abi_version ? -EPROTO : -ENFILE;
}

static int try_to_connect(const struct shfi_fabric_path *fabric,
			  struct attempt *attempt)
{
	int directory = shfi_open_fabric(fabric, attempt->service != NULL);
	struct stat status;
	int fd;

	attempt->has_started = false;
	if (directory < 0)
		return directory;
	fd = attempt->replaces ? -ENOENT : dial(fabric, directory);
	if (nobody_there(fd) && attempt->service) {
		/* A service that left meanwhile may have removed the directory. */
		if (!TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) &&
		    !fstat(directory, &status) && status.st_nlink) {
			if (!attempt->replaces)
				fd = dial(fabric, directory);
			attempt->has_started = nobody_there(fd);
			if (attempt->has_started)
				fd = start_service(fabric, directory,
						   attempt->service);
		}
		/* Not left to close(): a child may have inherited the lock. */
		flock(directory, LOCK_UN);
	}
	close(directory);
	return fd < 0 ? fd : await_greeting(fd, attempt);
}

static int keep_trying(const struct shfi_fabric_path *fabric,
		       struct attempt *attempt)
{
	int attempts = attempt->service ? ATTEMPTS : 1, starts = FAILED_STARTS,
	    fd;

	do {
		fd = try_to_connect(fabric, attempt);
		if (nobody_there(fd) && attempt->has_started && !--starts)
			return -ECHILD;
	} while (nobody_there(fd) && --attempts);
	return fd;
}

/* A descendant of ours has started the service, and we have adopted it. */
static bool is_our_orphan(const struct attempt *attempt)
{
	siginfo_t info;

	return attempt->service && !attempt->greeting.stays &&
	       attempt->greeter.pid && shfi_adopts_orphans() &&
	       !waitid(P_PID, attempt->greeter.pid, &info,
		       WEXITED | WNOHANG | WNOWAIT);
}

/* Starts a service that wait() does not see, or the application could wait for the orphan for ever. */
static int replace_orphan(const struct shfi_fabric_path *fabric,
			  struct attempt *attempt, int old)
{
	struct pollfd hung_up = { .fd = old };
	pid_t orphan = attempt->greeter.pid;
	int fd;

	attempt->replaces = true;
	fd = keep_trying(fabric, attempt);
	if (fd < 0)
		return old;
	if (TEMP_FAILURE_RETRY(poll(&hung_up, 1, REAPING_TIME_MS)) > 0)
		TEMP_FAILURE_RETRY(waitpid(orphan, NULL, 0));
	close(old);
	return fd;
}

int shfi_reach_service(const struct shfi_fabric_path *fabric,
		       const char *service, struct shfi_service_traits *traits)
{
	struct attempt attempt = { .service = service };
	int fd = keep_trying(fabric, &attempt);

	if (fd >= 0 && is_our_orphan(&attempt))
		fd = replace_orphan(fabric, &attempt, fd);
	traits->is_trusted = fd >= 0 && (!attempt.greeter.uid ||
					 attempt.greeter.uid == geteuid() ||
					 attempt.greeter.uid == getuid());
	return fd;
}

/* Sends @request with one end of a new socket pair, and returns the other. @file may be -1. */
static int send_with_socket(int fd, const struct shfi_service_request *request,
			    int file)
{
	int ends[2], err = 0;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	if ((request->op == SHFI_DO_ADD_CONNECTION &&
	     prepare_connection(ends[0])) ||
	    shfi_send_message(
		    fd, request, sizeof(*request),
		    &(struct shfi_envelope){ .fd_count = 1 + (file >= 0),
					     .fds = { ends[1], file } },
		    0) < 0)
		err = shfi_is_hang_up(errno) ? -ECONNRESET : -errno;
	close(ends[1]);
	if (err)
		close(ends[0]);
	return err ?: ends[0];
}

/*
 * Watches the connection as well as the socket for the answer. If the service dies, that socket may
 * stay open, in a child that another thread has forked.
 */
static bool await_message(int fd, int mailbox)
{
	struct pollfd watched[] = { { mailbox, POLLIN, 0 }, { fd, 0, 0 } };

	return TEMP_FAILURE_RETRY(poll(watched, 2, -1)) < 0 ||
	       watched[0].revents;
}

int shfi_connect_through(int fd)
{
	struct shfi_service_request request;
	int added;

	shfi_begin_request(&request, SHFI_DO_ADD_CONNECTION);
	added = send_with_socket(fd, &request, -1);
	if (added < 0)
		return added;
	if (!await_message(fd, added)) {
		close(added);
		return -ECONNRESET;
	}
	added = await_greeting(added, &(struct attempt){});
	return added == -ECONNREFUSED ? -ECONNRESET : added;
}

static int exchange(int fd, const struct shfi_service_request *request,
		    int file, struct shfi_answer *answer,
		    struct shfi_envelope *received)
{
	int mailbox = send_with_socket(fd, request, file), err = -ECONNRESET;
	struct shfi_envelope envelope = {};

	if (mailbox < 0)
		return mailbox;
	if (await_message(fd, mailbox) &&
	    shfi_receive_message(mailbox, answer, sizeof(*answer), &envelope,
				 0) == sizeof(*answer))
		err = shfi_error_of(answer, &envelope);
	close(mailbox);
	if (received && !err)
		*received = envelope;
	else
		shfi_close_envelope(&envelope);
	return err;
}

int shfi_exchange(int fd, const struct shfi_service_request *request,
		  struct shfi_answer *answer, struct shfi_envelope *received)
{
	return exchange(fd, request, -1, answer, received);
}

int shfi_choose_view(int fd, struct shfi_fabric_path *fabric)
{
	struct shfi_service_request request;
	struct shfi_answer answer;
	int err = -ENODATA;

	shfi_begin_request(&request, SHFI_DO_CHOOSE);
	request.choice = fabric->choice;
	if (!fabric->compares_topology)
		err = exchange(fd, &request, -1, &answer, NULL);
	if (err == -ENODATA && *fabric->topology) {
		int file = open(fabric->topology,
				O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (file < 0)
			return errno == EMFILE ? -EMFILE : -EBADMSG;
		err = exchange(fd, &request, file, &answer, NULL);
		close(file);
	}
	if (!err)
		fabric->view = answer.chosen.view;
	return err;
}

int shfi_connect(struct shfi_fabric_path *fabric, const char *service)
{
	int err = -ECONNRESET;

	for (int i = 0; i < ATTEMPTS && err == -ECONNRESET; i++) {
		int fd = shfi_reach_service(fabric, service,
					    &(struct shfi_service_traits){});

		if (fd < 0)
			return fd;
		err = shfi_choose_view(fd, fabric);
		if (!err)
			return fd;
		close(fd);
	}
	return err;
}
