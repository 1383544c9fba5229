// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The driver's thread, which runs while a node is open. It reads the service's notices, sees nodes
 * close, retries what had no room, and goes to a new service as soon as the last has ended.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "member.h"
#include <common/threads.h>

#define EVENTS_AT_ONCE 32
/* A socket polls writable only when it is nearly empty, which it may never become. */
#define FLUSH_MS 1
#define OFFERS_MS 10
#define FIRST_JOIN_MS 10
#define LONGEST_JOIN_MS 5000

struct thread {
	pthread_t id;
	sem_t started;
	int epoll_fd;
	struct shfi_watched wake_up;
	struct shfi_thread listed;
};

static struct thread *running, *stopped;
static struct shfi_watched notices = { .fd = -1 };
static unsigned int muters;

int shfi_watch(struct shfi_watched *watched, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watched };

	return running && epoll_ctl(running->epoll_fd, EPOLL_CTL_ADD,
				    watched->fd, &event) ?
		       -errno :
		       0;
}

/* Closing would not do, as a child may have a copy of the descriptor. */
void shfi_unwatch(struct shfi_watched *watched)
{
	if (running)
		epoll_ctl(running->epoll_fd, EPOLL_CTL_DEL, watched->fd, NULL);
}

static void on_notices(struct shfi_watched *watched)
{
	shfi_read_notices();
}

void shfi_watch_notices(void)
{
	notices = (struct shfi_watched){ shfi_driver.commands, on_notices };
	shfi_watch(&notices, muters ? 0 : EPOLLIN);
}

void shfi_unwatch_notices(void)
{
	if (notices.fd >= 0)
		shfi_unwatch(&notices);
	notices.fd = -1;
}

void shfi_mute_notices(bool is_muted)
{
	struct epoll_event event = { .events = is_muted ? 0 : EPOLLIN,
				     .data.ptr = &notices };

	if (!(is_muted ? muters++ : --muters) && running && notices.fd >= 0)
		epoll_ctl(running->epoll_fd, EPOLL_CTL_MOD, notices.fd, &event);
}

void shfi_wake_driver(void)
{
	if (running)
		eventfd_write(running->wake_up.fd, 1);
}

static void on_wake_up(struct shfi_watched *watched)
{
	eventfd_read(watched->fd, &(eventfd_t){ 0 });
}

/* One event at a time, as handling it may free what another would name. */
void shfi_work(void)
{
	struct epoll_event event;

	for (int i = 0; i < EVENTS_AT_ONCE && running &&
			epoll_wait(running->epoll_fd, &event, 1, 0) > 0;
	     i++) {
		struct shfi_watched *watched = event.data.ptr;

		watched->handle(watched);
	}
}

/* Returns how long the thread may sleep. */
static int retry(void)
{
	static int join_ms = FIRST_JOIN_MS;
	static uint64_t next_join;

	if (shfi_driver.offers_error)
		shfi_take_offers();
	if (shfi_driver.commands < 0 && shfi_now() >= next_join) {
		join_ms = shfi_join() ? MIN(2 * join_ms, LONGEST_JOIN_MS) :
					FIRST_JOIN_MS;
		next_join = shfi_driver.commands < 0 ?
				    shfi_now() + join_ms * SHFI_MS :
				    0;
	}
	if (shfi_flush_events())
		return FLUSH_MS;
	if (shfi_driver.offers_error)
		return OFFERS_MS;
	return shfi_driver.commands < 0 ? join_ms : -1;
}

/* Of two timeouts for poll(). As an unsigned number, -1 is the longest. */
static int sooner(int a, int b)
{
	return (unsigned int)a < (unsigned int)b ? a : b;
}

static void free_thread(struct thread *thread)
{
	if (thread->epoll_fd >= 0)
		close(thread->epoll_fd);
	if (thread->wake_up.fd >= 0)
		close(thread->wake_up.fd);
	free(thread);
}

static void *run(void *argument)
{
	struct thread *thread = argument;
	struct pollfd ready = { thread->epoll_fd, POLLIN, 0 };
	bool is_wanted = true;
	int timeout = 0;

	shfi_thread_begin(&thread->listed, "softhfi-driver",
			  thread->wake_up.fd);
	sem_post(&thread->started);
	while (is_wanted && !shfi_thread_is_last(&thread->listed, &timeout)) {
		int cancel_state;

		poll(&ready, 1, timeout);
		cancel_state = shfi_lock_driver();
		shfi_abandon_if_closed();
		if (running == thread) {
			shfi_work();
			/* It has seen the last node close. Whoever closed that finds our descriptors gone. */
			if (stopped == thread) {
				stopped = NULL;
				shfi_thread_end(&thread->listed);
				free_thread(thread);
				pthread_detach(pthread_self());
				shfi_unlock_driver(cancel_state);
				return NULL;
			}
		}
		is_wanted = running == thread && !(ready.revents & POLLNVAL);
		if (is_wanted) {
			timeout = shfi_umad_run_timers();
			timeout = sooner(timeout, retry());
		}
		shfi_unlock_driver(cancel_state);
	}
	shfi_thread_end(&thread->listed);
	return NULL;
}

static int create(struct thread *thread)
{
	sigset_t all, saved;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = pthread_create(&thread->id, NULL, run, thread);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	/* Its start may hold an allocator's locks, which a forked child would never see released. */
	if (!err)
		TEMP_FAILURE_RETRY(sem_wait(&thread->started));
	return -err;
}

int shfi_start_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct shfi_node *node;
	uint32_t number;
	int err;

	if (running)
		return 0;
	pthread_once(&once, shfi_threads_init);
	shfi_note_application_thread();
	running = calloc(1, sizeof(*running));
	if (!running)
		return -ENOMEM;
	sem_init(&running->started, 0, 0);
	running->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	running->wake_up =
		(struct shfi_watched){ eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				       on_wake_up };
	err = running->epoll_fd < 0 || running->wake_up.fd < 0 ?
		      -errno :
		      shfi_watch(&running->wake_up, EPOLLIN);
	shfi_table_for_each(&shfi_nodes, number, node)
		err = err ?: shfi_watch(&node->end, 0);
	if (!err)
		err = create(running);
	if (err) {
		free_thread(running);
		running = NULL;
	}
	return err;
}

void shfi_stop_thread(void)
{
	shfi_wake_driver();
	stopped = running;
	running = NULL;
}

void shfi_join_stopped_thread(void (*unlock)(void))
{
	struct thread *thread = stopped;

	stopped = NULL;
	unlock();
	if (!thread)
		return;
	pthread_join(thread->id, NULL);
	free_thread(thread);
}

void shfi_forget_thread(void)
{
	shfi_threads_forget();
	if (running)
		free_thread(running);
	running = NULL;
	muters = 0;
}

/* It may stay in its poll() for good. */
void shfi_abandon_thread(void)
{
	if (running)
		running->listed.wake_fd = -1;
	running = NULL;
	notices.fd = -1;
}
