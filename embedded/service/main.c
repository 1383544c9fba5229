// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The service is started by the first user of a fabric, which passes it the listening socket and
 * the directory. It removes its files and exits once the last user has gone.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

struct event_base *shfi_loop;
struct shfi_fabric shfi_fabric;
char shfi_tree_name[NAME_MAX];

static const struct timeval retry_time = { .tv_usec = 10000 };

static struct event *retrying;
static bool is_terminated;
static unsigned int users;
static int directory_fd;
static const char *directory_path;
static char socket_name[NAME_MAX];

static void user_left(void);

static int take_caller(void)
{
	return accept4(SHFI_LISTENER_FD, NULL, NULL,
		       SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void admit(void)
{
	static const struct shfi_greeting refusal;
	/* One descriptor must stay free, or no request could bring the socket for its reply. */
	int spare = dup(directory_fd), fd;
	bool is_full = true;

	if (spare >= 0) {
		while ((fd = take_caller()) >= 0)
			users += shfi_serve(fd, user_left);
		is_full = errno == EMFILE || errno == ENFILE;
		close(spare);
	}
	while (is_full && (fd = take_caller()) >= 0) {
		send(fd, &refusal, sizeof(refusal), MSG_NOSIGNAL);
		close(fd);
	}
}

/* With the directory locked, so that no new service starts meanwhile. */
static void remove_files(void)
{
	struct stat status;

	unlink(socket_name);
	shfi_remove_tree("");
	if (!stat(".", &status) &&
	    (status.st_mode & ALLPERMS & ~S_ISGID) == SHFI_TEMPORARY_MODE)
		rmdir(directory_path);
}

static void leave_if_unused(void)
{
	if (users && !is_terminated)
		return;
	/* Do not block: the process that holds the lock may have been stopped. */
	if (flock(directory_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		evtimer_add(retrying, &retry_time);
		return;
	}
	if (is_terminated) {
		remove_files();
		_exit(EXIT_SUCCESS);
	}
	admit();
	if (users) {
		flock(directory_fd, LOCK_UN);
		return;
	}
	remove_files();
	event_base_loopbreak(shfi_loop);
}

static void user_left(void)
{
	users--;
	leave_if_unused();
}

static void on_caller(evutil_socket_t fd, short what, void *unused)
{
	admit();
	leave_if_unused();
}

static void on_signal(evutil_socket_t signo, short what, void *unused)
{
	is_terminated = true;
	leave_if_unused();
}

static void furnish_directory(const char *name)
{
	int err = 0;

	snprintf(socket_name, sizeof(socket_name), "%s" SHFI_SOCKET_SUFFIX,
		 name);
	snprintf(shfi_tree_name, sizeof(shfi_tree_name), "%s" SHFI_TREE_SUFFIX,
		 name);
	/* A service that was killed may have left its tree behind. */
	shfi_remove_tree("");
	shfi_fabric_init(&shfi_fabric, true);
	if (!strcmp(name, SHFI_INFINIBAND_SERVICE))
		err = shfi_open_infiniband();
	if (err) {
		remove_files();
		errx(EXIT_FAILURE, "cannot write to %s: %s", directory_path,
		     strerror(err));
	}
}

int main(int argc, char **argv)
{
	static char path[PATH_MAX];
	struct event *listening, *terminating;

	if (argc != 3 || fchdir(SHFI_DIRECTORY_FD))
		errx(EXIT_FAILURE,
		     "this program is started by \"softhfi run\", when needed");
	directory_path = getcwd(path, sizeof(path)) ?: argv[1];
	shfi_shed_inheritance(2);
	furnish_directory(argv[2]);
	shfi_close_standard_streams();

	/* Reopen the directory, as the inherited descriptor shares its flock() with our starter. */
	directory_fd = open(".", O_RDONLY | O_DIRECTORY);
	close(SHFI_DIRECTORY_FD);

	shfi_loop = event_base_new();
	if (!shfi_loop)
		return EXIT_FAILURE;
	listening = event_new(shfi_loop, SHFI_LISTENER_FD, EV_READ | EV_PERSIST,
			      on_caller, NULL);
	terminating = evsignal_new(shfi_loop, SIGTERM, on_signal, NULL);
	retrying = evtimer_new(shfi_loop, on_caller, NULL);
	if (!retrying || !listening || !terminating ||
	    event_add(listening, NULL) || event_add(terminating, NULL))
		return EXIT_FAILURE;
	event_base_dispatch(shfi_loop);

	event_free(retrying);
	event_free(terminating);
	event_free(listening);
	shfi_close_adapters();
	shfi_fabric_destroy(&shfi_fabric);
	return EXIT_SUCCESS;
}
