// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The service is started by the first user of a fabric, which passes it the listening socket and
 * the directory. It removes its files and exits once the last user has gone. It may also end at
 * any other moment, and its members then start the next.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

struct event_base *shfi_loop;
struct shfi_fabric shfi_fabric;
struct shfi_reservations shfi_reservations;
char shfi_tree_name[NAME_MAX];
bool shfi_stays;

static const struct timeval retry_time = { .tv_usec = 10000 };
/* Lets a program that is removing the directory finish, before the members make it again. */
static const struct timeval cleaning_time = { .tv_usec = 20000 };
/* For a user who has no inotify instance left. */
static const struct timeval checking_time = { .tv_sec = 1 };

static struct event *retrying, *checking;
static bool is_terminated;
static const char *directory_path;
static char socket_name[NAME_MAX], socket_path[PATH_MAX + NAME_MAX];
static struct stat own_socket;

static int take_caller(void)
{
	return accept4(SHFI_LISTENER_FD, NULL, NULL,
		       SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static void admit(void)
{
	static const struct shfi_greeting refusal;
	/* One descriptor must stay free, or no request could bring the socket for its answer. */
	int spare = dup(shfi_reservations.directory), fd;
	bool is_full = true;

	if (spare >= 0) {
		while ((fd = take_caller()) >= 0)
			shfi_add_connection(fd);
		is_full = errno == EMFILE || errno == ENFILE;
		close(spare);
	}
	while (is_full && (fd = take_caller()) >= 0) {
		send(fd, &refusal, sizeof(refusal), MSG_NOSIGNAL);
		close(fd);
	}
}

/* Returns zero while new programs can reach us, and otherwise the status to exit with. */
static int look_at_socket(void)
{
	struct stat status;

	if (stat(socket_path, &status))
		return errno == ENOENT || errno == ENOTDIR ? SHFI_EXIT_CLEANED :
							     0;
	return status.st_ino == own_socket.st_ino &&
			       status.st_dev == own_socket.st_dev ?
		       0 :
		       SHFI_EXIT_REPLACED;
}

/* With the directory locked, so that no new service starts meanwhile. */
static void remove_files(void)
{
	struct stat status;

	if (look_at_socket() == SHFI_EXIT_REPLACED)
		return;
	unlink(socket_name);
	/* Members go on reading the tree while they start the next service. */
	if (!TAILQ_EMPTY(&shfi_members))
		return;
	shfi_remove_tree("");
	if (!stat(".", &status) &&
	    (status.st_mode & ALLPERMS & ~S_ISGID) == SHFI_TEMPORARY_MODE)
		rmdir(directory_path);
}

static bool is_wanted(void)
{
	return shfi_stays || shfi_connection_count ||
	       !TAILQ_EMPTY(&shfi_members);
}

/* Returns true once the service has removed its files. */
static bool leave_if_unused(void)
{
	int directory = shfi_reservations.directory;

	if (is_wanted() && !is_terminated)
		return false;
	/* Do not block: the process that holds the lock may have been stopped. */
	if (flock(directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		evtimer_add(retrying, &retry_time);
		return false;
	}
	/* Not by way of closing the members, whose providers would take their device for gone. */
	if (is_terminated) {
		remove_files();
		_exit(EXIT_SUCCESS);
	}
	admit();
	if (is_wanted()) {
		flock(directory, LOCK_UN);
		return false;
	}
	shfi_drop_claim();
	remove_files();
	return true;
}

static void on_caller(evutil_socket_t fd, short what, void *unused)
{
	admit();
}

static void on_signal(evutil_socket_t signo, short what, void *unused)
{
	is_terminated = true;
}

static void check_socket(evutil_socket_t fd, short what, void *unused)
{
	int status = look_at_socket();

	if (!status)
		return;
	if (!flock(shfi_reservations.directory, LOCK_EX | LOCK_NB))
		remove_files();
	_exit(status);
}

static void on_directory_change(evutil_socket_t fd, short what, void *unused)
{
	char events[4096];

	if (read(fd, events, sizeof(events)) > 0 &&
	    !evtimer_pending(checking, NULL))
		evtimer_add(checking, &cleaning_time);
}

/* Returns the watch, or NULL if a timer does instead. */
static struct event *watch_directory(void)
{
	int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	struct event *watch = NULL;

	if (fd >= 0 &&
	    inotify_add_watch(fd, ".",
			      IN_DELETE | IN_MOVED_FROM | IN_MOVE_SELF) >= 0)
		watch = shfi_watch_fd(fd, on_directory_change, NULL);
	checking = event_new(shfi_loop, -1, watch ? 0 : EV_PERSIST,
			     check_socket, NULL);
	if (!checking)
		errx(EXIT_FAILURE, "no memory");
	/* Once in any case, for what has happened before the watch began. */
	evtimer_add(checking, watch ? &cleaning_time : &checking_time);
	return watch;
}

/* By a member that is absent, or by QPs that have outlived their endpoint. */
static bool is_block_reserved(uint32_t block)
{
	return shfi_is_reserved(&shfi_reservations, SHFI_RESERVED_BLOCK, block);
}

static void furnish_directory(const char *name)
{
	snprintf(socket_name, sizeof(socket_name), "%s" SHFI_SOCKET_SUFFIX,
		 name);
	snprintf(socket_path, sizeof(socket_path), "%s/%s", directory_path,
		 socket_name);
	snprintf(shfi_tree_name, sizeof(shfi_tree_name), "%s" SHFI_TREE_SUFFIX,
		 name);
	stat(socket_name, &own_socket);
	shfi_fabric_init(&shfi_fabric, true);
	shfi_fabric.is_block_reserved = is_block_reserved;
	/* The members may know links and lists of groups from an earlier service. */
	shfi_fabric.last_link = (uint64_t)shfi_random() << 32;
	shfi_fabric.group_changes = shfi_random();
	shfi_is_infiniband = !strcmp(name, SHFI_INFINIBAND_SERVICE);
	/* A service that was killed may have left its tree behind. */
	if (!shfi_begin_grace(socket_path))
		shfi_remove_tree("");
}

/* A program that comes just as the last has gone is to find a new subnet, as it would a moment later. */
static void forget_subnet_if_unused(void)
{
	if (!shfi_is_infiniband || !shfi_fabric.subnet || shfi_stays ||
	    shfi_viewer_count || !TAILQ_EMPTY(&shfi_members) ||
	    shfi_anyone_is_absent())
		return;
	shfi_forget_infiniband();
	if (!look_at_socket())
		shfi_remove_tree("");
}

int main(int argc, char **argv)
{
	static char path[PATH_MAX];
	struct event *listening, *terminating, *watch;

	shfi_stays = argc == 4 && !strcmp(argv[3], SHFI_STAY_OPTION);
	if (argc != 3 + shfi_stays || fchdir(SHFI_DIRECTORY_FD))
		errx(EXIT_FAILURE,
		     "this program is started by \"softhfi run\" when needed, or by \"softhfi serve\"");
	directory_path = getcwd(path, sizeof(path)) ?: argv[1];
	shfi_shed_inheritance(2);
	if (!shfi_stays)
		shfi_shed_scheduling();
	/* Reopen the directory, as the inherited descriptor shares its flock() with our starter. */
	shfi_reservations =
		(struct shfi_reservations){ open(".", O_RDONLY | O_DIRECTORY),
					    argv[2] };
	close(SHFI_DIRECTORY_FD);
	shfi_loop = event_base_new();
	if (!shfi_loop)
		return EXIT_FAILURE;
	furnish_directory(argv[2]);
	watch = watch_directory();
	shfi_close_standard_streams();

	listening = shfi_watch_fd(SHFI_LISTENER_FD, on_caller, NULL);
	terminating = evsignal_new(shfi_loop, SIGTERM, on_signal, NULL);
	retrying = evtimer_new(shfi_loop, on_caller, NULL);
	if (!retrying || !listening || !terminating ||
	    event_add(terminating, NULL))
		return EXIT_FAILURE;
	do {
		event_base_loop(shfi_loop, EVLOOP_ONCE);
		shfi_flush();
		forget_subnet_if_unused();
	} while (!leave_if_unused());

	event_free(retrying);
	event_free(checking);
	event_free(terminating);
	shfi_close_watched(listening);
	shfi_close_watched(watch);
	shfi_close_adapters();
	shfi_forget_infiniband();
	shfi_fabric_destroy(&shfi_fabric);
	return EXIT_SUCCESS;
}
