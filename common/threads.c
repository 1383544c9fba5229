// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "threads.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/softhfi-hooks.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "system.h"
#include "tsan.h"

/* Linux does not report a thread's exit, so /proc is polled, at growing intervals. */
#define FIRST_INTERVAL (10 * SHFI_MS)
#define LONGEST_INTERVAL SHFI_SECOND

struct shfi_threads {
	pthread_mutex_t mutex;
	LIST_HEAD(, shfi_thread) own;
	_Atomic pid_t
		changer; /* the thread that is changing their priorities, or zero */
	pthread_key_t known_key;
	bool is_ready; /* the key exists */
	/* Live application threads that have called shfi_note_application_thread(). */
	atomic_uint known;
};

/* The provider and the preload each have this code, and share the list of whichever came first. */
static struct shfi_threads *threads =
	&(struct shfi_threads){ .mutex = PTHREAD_MUTEX_INITIALIZER };

/* Scheduling */

/* Zero for a thread that is not real-time. */
static int priority_of(pid_t id)
{
	struct sched_param parameters = {};

	sched_getparam(id, &parameters);
	return parameters.sched_priority;
}

static bool rise_above(pid_t own, int priority)
{
	return priority_of(own) > priority ||
	       !sched_setscheduler(own, SCHED_FIFO,
				   &(struct sched_param){ priority + 1 });
}

/*
 * A spinning real-time thread, @other, would starve our thread on its core. So raise @own one
 * priority above @other or, where that is not allowed, move @own to cores that @other cannot use.
 */
static void keep_ahead(pid_t own, pid_t other, int priority)
{
	cpu_set_t cores;

	if (rise_above(own, priority) ||
	    sched_getaffinity(other, sizeof(cores), &cores))
		return;
	for (size_t i = 0; i < sizeof(cores); i++)
		((unsigned char *)&cores)[i] ^= UCHAR_MAX;
	sched_setaffinity(own, sizeof(cores), &cores);
}

static bool is_own(pid_t id)
{
	struct shfi_thread *thread;

	LIST_FOREACH(thread, &threads->own, entry)
		if (thread->id == id)
			break;
	return thread;
}

static void keep_ahead_of_all(void)
{
	DIR *tasks = opendir("/proc/self/task");
	struct shfi_thread *thread;
	struct dirent *task;

	if (!tasks)
		return;
	while ((task = readdir(tasks))) {
		pid_t id = atoi(task->d_name);
		int priority = id && !is_own(id) ? priority_of(id) : 0;

		if (priority)
			LIST_FOREACH(thread, &threads->own, entry)
				keep_ahead(thread->id, id, priority);
	}
	closedir(tasks);
}

/* The hook in struct shfi_hooks. @priority is what a thread is about to get; zero afterwards. */
static void change_scheduling(int priority)
{
	struct shfi_thread *thread;

	/* The preload reports our own changes too. */
	if (threads->changer == shfi_gettid())
		return;
	pthread_mutex_lock(&threads->mutex);
	threads->changer = shfi_gettid();
	if (!priority)
		SHFI_UNCANCELLED(keep_ahead_of_all());
	else
		LIST_FOREACH(thread, &threads->own, entry)
			rise_above(thread->id, priority);
	threads->changer = 0;
	pthread_mutex_unlock(&threads->mutex);
}

/* Lifetimes */

static void on_known_thread_end(void *unused)
{
	struct shfi_thread *thread;

	if (--threads->known)
		return;
	pthread_mutex_lock(&threads->mutex);
	LIST_FOREACH(thread, &threads->own, entry)
		SHFI_UNCANCELLED(eventfd_write(thread->wake_fd, 1));
	pthread_mutex_unlock(&threads->mutex);
}

void shfi_note_application_thread(void)
{
	static SHFI_THREAD_LOCAL int noted_priority;
	int priority = priority_of(0);

	if (!pthread_getspecific(threads->known_key) &&
	    !pthread_setspecific(threads->known_key, &threads->known_key))
		threads->known++;
	if (priority > noted_priority)
		change_scheduling(0);
	noted_priority = priority;
}

/* A main thread that has exited stays a zombie until the rest exit, and counts in num_threads. */
static bool are_all_threads_own(void)
{
	int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC), others = 0;
	struct shfi_thread *thread;
	char text[512] = "", state = 0;
	const char *fields;

	if (fd < 0)
		return false;
	pthread_mutex_lock(&threads->mutex);
	fields = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') :
							NULL;
	if (fields)
		sscanf(fields,
		       ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d",
		       &state, &others);
	LIST_FOREACH(thread, &threads->own, entry)
		others--;
	pthread_mutex_unlock(&threads->mutex);
	close(fd);
	return state == 'Z' && others == 1;
}

bool shfi_thread_is_last(struct shfi_thread *thread, int *timeout)
{
	uint64_t now;
	int wait;

	if (likely(threads->known)) {
		thread->interval = thread->next_look = 0;
		return false;
	}
	now = shfi_now();
	if (now >= thread->next_look) {
		if (are_all_threads_own())
			return true;
		thread->interval = MIN(2 * thread->interval ?: FIRST_INTERVAL,
				       LONGEST_INTERVAL);
		thread->next_look = now + thread->interval;
	}
	wait = (int)howmany(thread->next_look - now, SHFI_MS);
	if (*timeout < 0 || *timeout > wait)
		*timeout = wait;
	return false;
}

void shfi_thread_begin(struct shfi_thread *thread, const char *name,
		       int wake_fd)
{
	shfi_tsan_ignore(true);
	pthread_setname_np(pthread_self(), name);
	thread->id = shfi_gettid();
	thread->wake_fd = wake_fd;
	pthread_mutex_lock(&threads->mutex);
	LIST_INSERT_HEAD(&threads->own, thread, entry);
	pthread_mutex_unlock(&threads->mutex);
	change_scheduling(0);
}

void shfi_thread_end(struct shfi_thread *thread)
{
	pthread_mutex_lock(&threads->mutex);
	LIST_REMOVE(thread, entry);
	pthread_mutex_unlock(&threads->mutex);
	shfi_tsan_ignore(false);
}

void shfi_threads_init(void)
{
	struct shfi_hooks *hooks = dlsym(RTLD_DEFAULT, SHFI_HOOKS_SYMBOL);

	if (hooks && hooks->threads) {
		threads = hooks->threads;
		return;
	}
	threads->is_ready =
		!pthread_key_create(&threads->known_key, on_known_thread_end);
	if (hooks) {
		hooks->threads = threads;
		hooks->change_scheduling = change_scheduling;
	}
}

void shfi_threads_forget(void)
{
	if (!threads->is_ready)
		return;
	pthread_mutex_init(&threads->mutex, NULL);
	LIST_INIT(&threads->own);
	threads->changer = 0;
	threads->known = !!pthread_getspecific(threads->known_key);
}
