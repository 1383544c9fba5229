// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Failing, and running a case in two processes. */
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "support.h"

static int peer_socket = -1;
static pid_t child_pid;

static int child_status(void)
{
	int status;

	if (!child_pid)
		return 0;
	alarm(0); /* The child has its own. */
	if (waitpid(child_pid, &status, 0) < 0)
		return 1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void fail(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "misuse: %s\n", text);
	if (peer_socket >= 0)
		shutdown(peer_socket, SHUT_RDWR);
	child_status();
	exit(1);
}

/* The variable names a network namespace. */
static void go_to_other_host(void)
{
	const char *host = getenv("MISUSE_OTHER_HOST");

	if (host)
		TRY(setns(open(host, O_RDONLY | O_CLOEXEC), CLONE_NEWNET));
}

bool split(void)
{
	int sockets[2];
	pid_t pid;

	TRY(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	pid = fork();
	CHECK(pid >= 0);
	child_pid = pid;
	peer_socket = sockets[!pid];
	close(sockets[!!pid]);
	if (!pid) {
		alarm(PATIENCE);
		go_to_other_host();
	}
	return !pid;
}

void tell(const void *data, size_t size)
{
	if (send(peer_socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		fail("the other process has gone");
}

void hear(void *data, size_t size)
{
	if (recv(peer_socket, data, size, MSG_WAITALL) != (ssize_t)size)
		fail("the other process has gone");
}

void meet(void)
{
	char token = 0;

	tell(&token, 1);
	hear(&token, 1);
}

int finish(void)
{
	if (peer_socket >= 0)
		meet();
	close_all();
	return child_status();
}

void pause_ms(int ms)
{
	struct timespec time = { ms / 1000, ms % 1000 * 1000000L };

	while (nanosleep(&time, &time) && errno == EINTR)
		;
}
