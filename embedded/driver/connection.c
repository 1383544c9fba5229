// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's state and mutex, and the connection that keeps the service running. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "member.h"

/* A request fails in this way only if the service ends during it. */
#define ATTEMPTS 32

struct shfi_driver shfi_driver = { .connection = -1,
				   .commands = -1,
				   .reservations.directory = -1,
				   .kept_file = -1 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static SHFI_THREAD_LOCAL volatile int
	depth; /* nonzero while this thread has or awaits the mutex */
static char service[PATH_MAX];
static bool has_chosen_view;
static int explained;

/* The view's directory, kept open by root, which may have no way to it once it has become another user. */
static struct {
	int fd;
	struct stat status;
} kept_tree = { .fd = -1 };

static const char *const variables[] = {
	SHFI_FABRIC_VARIABLE, SHFI_NETDEV_VARIABLE,   SHFI_DEVICES_VARIABLE,
	SHFI_PORTS_VARIABLE,  SHFI_TOPOLOGY_VARIABLE, SHFI_NODE_VARIABLE,
	SHFI_MANAGER_VARIABLE
};
/* Copies, as a program may write its title over its environment. */
static char first_values[ARRAY_SIZE(variables)][PATH_MAX];

void shfi_keep_environment(char **environment)
{
	for (; environment && *environment; environment++) {
		for (size_t i = 0;
		     **environment == 'S' && i < ARRAY_SIZE(variables); i++) {
			size_t length = strlen(variables[i]);

			if (!strncmp(*environment, variables[i], length) &&
			    (*environment)[length] == '=')
				memccpy(first_values[i],
					*environment + length + 1, 0,
					PATH_MAX - 1);
		}
	}
}

bool shfi_environment_is_cleared(void)
{
	return !getenv("RDMAV_DRIVERS");
}

static const char *value_of(size_t variable)
{
	return getenv(variables[variable])	     ?:
		       shfi_environment_is_cleared() ? first_values[variable] :
						       NULL;
}

static void lock(void)
{
	depth++;
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
	depth--;
}

bool shfi_is_reentered(void)
{
	return depth;
}

/* A child that a signal handler forks in the middle of a call can only exit or exec. */
static void before_fork(void)
{
	if (depth)
		depth++;
	else
		lock();
	shfi_driver.has_forked = true;
}

static void in_parent(void)
{
	if (depth > 1)
		depth--;
	else
		unlock();
}

static void in_child(void)
{
	if (depth == 1) {
		shfi_driver.pid = getpid();
		shfi_nodes_after_fork();
	}
	in_parent();
}

static void init(void)
{
	struct shfi_fabric_path *fabric = &shfi_driver.fabric;

	shfi_choose_fabric(fabric, value_of(0));
	shfi_choose_netdev(fabric, value_of(1));
	shfi_choose_shape(fabric, value_of(2), value_of(3));
	shfi_choose_subnet(fabric, value_of(4), value_of(5), value_of(6));
	shfi_driver.reservations.service = fabric->service;
	shfi_driver.pid = getpid();
	shfi_find_beside(service, SHFI_SERVICE_NAME);
	pthread_atfork(before_fork, in_parent, in_child);
}

int shfi_lock_driver(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_once(&once, init);
	lock();
	return cancel_state;
}

void shfi_unlock_driver(int cancel_state)
{
	shfi_join_stopped_thread(unlock);
	pthread_setcancelstate(cancel_state, NULL);
}

int shfi_explain_once(int err)
{
	if (explained != err)
		shfi_explain_fabric(&shfi_driver.fabric, err);
	explained = err;
	return err;
}

int shfi_keep_connection(bool is_own)
{
	struct pollfd hung_up = { .fd = shfi_driver.connection };
	struct shfi_socket_name name;
	int fd = -ECONNRESET;

	/* The application may have closed the descriptor, and opened something else. */
	if (hung_up.fd >= 0 && shfi_read_socket_name(hung_up.fd, &name) &&
	    name.role == SHFI_CONNECTION) {
		bool is_inherited = name.opener != shfi_driver.pid;

		if (poll(&hung_up, 1, 0) <= 0) {
			if (!is_own || !is_inherited)
				return hung_up.fd;
			fd = shfi_connect_through(hung_up.fd);
		} else if (shfi_driver.number) {
			/* What the last service has offered, its peers may be using. */
			shfi_take_offers();
			fd = shfi_driver.offers_error ?: fd;
		}
		if (fd < 0 && fd != -ECONNRESET)
			return fd;
		close(hung_up.fd);
	}
	if (fd < 0)
		fd = shfi_reach_service(&shfi_driver.fabric, service,
					&shfi_driver.service);
	shfi_driver.connection = fd < 0 ? -1 : fd;
	has_chosen_view = false;
	return fd;
}

/* A member comes back first, as the service answers nobody else until it has. */
static int keep_view(void)
{
	int fd = shfi_keep_connection(false), err;

	if (fd < 0 || has_chosen_view)
		return fd;
	if (shfi_driver.number) {
		shfi_read_notices();
		err = shfi_join();
		if (err)
			return err;
	}
	err = shfi_choose_view(shfi_driver.connection, &shfi_driver.fabric);
	has_chosen_view = !err;
	return err ?: shfi_driver.connection;
}

/* With no @request it only makes sure of the view. */
static int visit(const struct shfi_service_request *request,
		 struct shfi_envelope *received)
{
	struct shfi_answer answer;
	int err = -ECONNRESET;

	shfi_abandon_if_closed();
	for (int i = 0; i < ATTEMPTS && err == -ECONNRESET; i++) {
		int fd = keep_view();

		if (fd < 0 && fd != -ECONNRESET)
			return shfi_explain_once(fd);
		if (fd >= 0)
			err = request ? shfi_exchange(fd, request, &answer,
						      received) :
					0;
	}
	return err;
}

int shfi_ask_as_visitor(const struct shfi_service_request *request,
			struct shfi_envelope *received)
{
	int cancel_state, err;

	if (shfi_is_reentered())
		return -EIO;
	cancel_state = shfi_lock_driver();
	err = visit(request, received);
	shfi_unlock_driver(cancel_state);
	return err;
}

static bool has_kept_tree(void)
{
	struct stat status;

	return kept_tree.fd >= 0 && !fstat(kept_tree.fd, &status) &&
	       status.st_dev == kept_tree.status.st_dev &&
	       status.st_ino == kept_tree.status.st_ino;
}

static void keep_tree(const char *root)
{
	bool has_one = has_kept_tree();
	struct stat status;

	if (stat(root, &status) ||
	    (has_one && status.st_ino == kept_tree.status.st_ino))
		return;
	if (has_one)
		close(kept_tree.fd);
	kept_tree.fd = open(root, O_PATH | O_CLOEXEC);
	kept_tree.status = status;
}

int shfi_find_tree(char root[PATH_MAX])
{
	const struct shfi_fabric_path *fabric = &shfi_driver.fabric;
	char view[SHFI_VIEW_NAME_SIZE];
	int cancel_state, err;

	if (shfi_is_reentered())
		return -EIO;
	cancel_state = shfi_lock_driver();
	err = visit(NULL, NULL);
	shfi_name_view(&fabric->view, view);
	if (!err &&
	    snprintf(root, PATH_MAX, "%s/%s" SHFI_TREE_SUFFIX "/%s",
		     fabric->directory, fabric->service, view) >= PATH_MAX)
		err = -ENAMETOOLONG;
	if (!err && !geteuid())
		keep_tree(root);
	else if (!err && has_kept_tree())
		snprintf(root, PATH_MAX, "/proc/self/fd/%d", kept_tree.fd);
	shfi_unlock_driver(cancel_state);
	return err;
}
