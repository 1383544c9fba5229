// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The connection that keeps the service running, from the first time this process looks for RDMA.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"
#include <common/capture_protocol.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shfi_fabric_path fabric;
static char service[PATH_MAX];
static int presence = -1;
static int explained;

bool shfi_has_opened_cm;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void init(void)
{
	shfi_choose_fabric(&fabric, getenv(SHFI_FABRIC_VARIABLE));
	shfi_choose_netdev(&fabric, getenv(SHFI_NETDEV_VARIABLE));
	shfi_choose_shape(&fabric, getenv(SHFI_DEVICES_VARIABLE),
			  getenv(SHFI_PORTS_VARIABLE));
	shfi_find_beside(service, SHFI_SERVICE_NAME);
	pthread_atfork(lock, unlock, unlock);
}

/* With the mutex held. */
static int connect_or_explain(const char *path)
{
	int fd;

	fabric.choice.device = path ? shfi_node_device(path) : 0;
	fd = shfi_connect(&fabric, service);

	if (fd >= 0)
		return fd;
	if (explained != fd)
		shfi_explain_fabric(&fabric, fd);
	explained = fd;
	errno = -fd;
	return -1;
}

/* The application may have closed the descriptor, or the service been killed. */
static int keep_presence(void)
{
	struct pollfd hung_up = { .fd = presence };
	bool ours = presence >= 0 && shfi_is_connection(presence);

	if (ours && poll(&hung_up, 1, 0) <= 0)
		return presence;
	if (ours)
		close(presence);
	presence = connect_or_explain(NULL);
	return presence;
}

/* Counters change all the time, so their files are written when they are looked at. */
static int prepare(const char *path)
{
	const char *counters = strstr(path, "counters"),
		   *name = strrchr(path, '/') + 1;
	struct shfi_choice refresh = fabric.choice;

	if (keep_presence() < 0)
		return -1;
	if (counters) {
		snprintf(refresh.counters, sizeof(refresh.counters), "%s",
			 name > counters && *name && *name != '.' ? name : "*");
		shfi_send_choice(presence, &refresh);
	}
	return 0;
}

static int with_service(int (*action)(const char *path), const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int result, cancel_state;

	pthread_once(&once, init);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	lock();
	result = action(path);
	unlock();
	pthread_setcancelstate(cancel_state, NULL);
	return result;
}

const char *shfi_redirect(const char *path, char buffer[PATH_MAX])
{
	char view[SHFI_VIEW_NAME_SIZE];

	if (with_service(prepare, path) < 0)
		return NULL;
	shfi_name_view(&fabric.choice, view);
	if (snprintf(buffer, PATH_MAX, "%s/%s" SHFI_TREE_SUFFIX "/%s%s",
		     fabric.directory, fabric.service, view, path) < PATH_MAX)
		return buffer;
	errno = ENAMETOOLONG;
	return NULL;
}

/* If there is to be a capture and it cannot begin, the provider will say why. */
static int connect_to_cm(const char *path)
{
	static const struct shfi_cm_request request = {
		.command = SHFI_CM_CAPTURE
	};
	const char *file = secure_getenv(SHFI_CAPTURE_VARIABLE);
	char program[PATH_MAX], refusal[SHFI_ANSWER_SIZE];
	int fd = connect_or_explain(path), capture;
	struct shfi_cm_reply reply;

	if (fd < 0 || !file || !*file)
		return fd;
	shfi_find_beside(program, SHFI_CAPTURE_PROGRAM);
	capture = shfi_capture_connect(program, SHFI_CAPTURE_APPEND, file,
				       refusal);
	if (capture < 0)
		return fd;
	shfi_exchange(fd, &request, sizeof(request), capture, &reply,
		      sizeof(reply), &(struct shfi_envelope){});
	close(capture);
	return fd;
}

int shfi_open_node(const char *path, int flags)
{
	int fd = with_service(shfi_is_cm_path(path) ? connect_to_cm :
						      connect_or_explain,
			      path);

	/* Relaxed: whatever hands the descriptor to another thread orders this too. */
	if (shfi_is_cm_path(path))
		__atomic_store_n(&shfi_has_opened_cm, true, __ATOMIC_RELAXED);

	if (fd >= 0 && !(flags & O_CLOEXEC))
		fcntl(fd, F_SETFD, 0);
	return fd;
}
