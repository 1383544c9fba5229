// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Handles threads that wait for an event while another thread tears down. In Linux a completion
 * channel ends with its context, and a read of it then fails with EIO. That holds even after
 * ibv_destroy_comp_channel(), as a blocked read keeps the channel. Here the channel is a socket: a
 * descriptor must be kept in order to shut it down, and its reads then return zero, not an error.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pages.h"

struct channel {
	LIST_ENTRY(channel) entry;
	/* These two pointers are only compared, never followed. */
	const struct ibv_comp_channel *ibv;
	const struct ibv_context *context;
	int fd;
	ino_t inode;
	uint64_t serial;
	bool is_destroyed; /* and @fd is our own, kept for the sake of a waiter */
};

/* A thread that has ever waited. It joins the list once, so that a wait takes no lock. */
struct waiter {
	LIST_ENTRY(waiter) entry;
	bool is_listed;
	const struct ibv_comp_channel *_Atomic awaited;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(channel_list, channel) channels;
static _Atomic uint64_t last_serial;
static LIST_HEAD(, waiter) waiters;
static _Thread_local struct waiter self;
static pthread_key_t on_thread_exit;
static bool has_key;

/* Returns the thread's cancel state, for unlock(). */
static int lock(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	return cancel_state;
}

static void unlock(int cancel_state)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

static bool is_awaited(const struct channel *channel)
{
	const struct waiter *waiter;

	LIST_FOREACH(waiter, &waiters, entry)
		if (waiter->awaited == channel->ibv)
			return true;
	return false;
}

/* The application may have closed the descriptor, and opened something else. */
static bool is_still_open(const struct channel *channel)
{
	struct stat status;

	return !fstat(channel->fd, &status) && S_ISSOCK(status.st_mode) &&
	       status.st_ino == channel->inode;
}

static void release(struct channel *channel)
{
	if (channel->is_destroyed && is_still_open(channel))
		close(channel->fd);
	free(channel);
}

static void forget_deserted_channels(void)
{
	struct channel *channel, *next;

	for (channel = LIST_FIRST(&channels); channel; channel = next) {
		next = LIST_NEXT(channel, entry);
		if (channel->is_destroyed && !is_awaited(channel)) {
			LIST_REMOVE(channel, entry);
			release(channel);
		}
	}
}

/* A waiter that is cancelled comes here too. */
static void leave(void *unused)
{
	int cancel_state = lock();

	LIST_REMOVE(&self, entry);
	self.is_listed = false;
	forget_deserted_channels();
	unlock(cancel_state);
}

static void before_fork(void)
{
	pthread_mutex_lock(&mutex);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&mutex);
}

/* After fork(): only the parent may end the channels, and no waiting thread exists in the child. */
static void in_child(void)
{
	struct channel *channel, *next;

	for (channel = LIST_FIRST(&channels); channel; channel = next) {
		next = LIST_NEXT(channel, entry);
		release(channel);
	}
	LIST_INIT(&channels);
	LIST_INIT(&waiters);
	if (self.is_listed)
		LIST_INSERT_HEAD(&waiters, &self, entry);
	pthread_mutex_unlock(&mutex);
}

static __attribute__((constructor)) void init(void)
{
	has_key = !pthread_key_create(&on_thread_exit, leave);
	pthread_atfork(before_fork, in_parent, in_child);
}

static void join(void)
{
	int cancel_state;

	if (!has_key || pthread_setspecific(on_thread_exit, &self))
		return;
	cancel_state = lock();
	LIST_INSERT_HEAD(&waiters, &self, entry);
	self.is_listed = true;
	unlock(cancel_state);
}

SHFI_EXPORT struct ibv_comp_channel *
ibv_create_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *ibv = VERB(ibv_create_comp_channel)(context);
	struct channel *channel;
	struct stat status;
	int cancel_state;

	if (!ibv || fstat(ibv->fd, &status))
		return ibv;
	channel = malloc(sizeof(*channel));
	if (!channel)
		return ibv;
	*channel = (struct channel){ .ibv = ibv,
				     .context = context,
				     .fd = ibv->fd,
				     .inode = status.st_ino };
	cancel_state = lock();
	channel->serial = ++last_serial;
	LIST_INSERT_HEAD(&channels, channel, entry);
	unlock(cancel_state);
	return ibv;
}

SHFI_EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	typeof(&ibv_destroy_comp_channel) destroy =
		VERB(ibv_destroy_comp_channel);
	int cancel_state = lock(), kept = -1, err;
	struct channel *channel;

	LIST_FOREACH(channel, &channels, entry)
		if (channel->ibv == ibv && !channel->is_destroyed)
			break;
	if (channel && is_awaited(channel))
		kept = fcntl(ibv->fd, F_DUPFD_CLOEXEC, 0);
	/* With the lock held, as the next channel may get the same address. */
	err = destroy(ibv);
	if (channel && !err) {
		channel->fd = kept;
		channel->is_destroyed = true;
		forget_deserted_channels();
	} else if (kept >= 0) {
		close(kept);
	}
	unlock(cancel_state);
	if (err)
		errno = err;
	return err;
}

static void take_channels(const struct ibv_context *context,
			  struct channel_list *taken)
{
	struct channel *channel, *next;

	pthread_mutex_lock(&mutex);
	for (channel = LIST_FIRST(&channels); channel; channel = next) {
		next = LIST_NEXT(channel, entry);
		if (channel->context == context) {
			LIST_REMOVE(channel, entry);
			LIST_INSERT_HEAD(taken, channel, entry);
		}
	}
	pthread_mutex_unlock(&mutex);
}

SHFI_EXPORT int ibv_close_device(struct ibv_context *context)
{
	struct channel_list taken = LIST_HEAD_INITIALIZER(taken);
	struct channel *channel, *next;
	int cancel_state, result;

	take_channels(context, &taken);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	for (channel = LIST_FIRST(&taken); channel; channel = next) {
		next = LIST_NEXT(channel, entry);
		/* Only the driver knows when the context ends, as an importer may share it. */
		if (is_still_open(channel))
			shfi_end_with_context(context->cmd_fd, channel->fd);
		release(channel);
	}
	pthread_setcancelstate(cancel_state, NULL);
	result = VERB(ibv_close_device)(context);
	shfi_end_closed_nodes();
	return result;
}

/* When the socket is shut down, libibverbs fails but leaves errno at the zero that we set. */
static int wait_for(int (*read)(void *argument), void *argument)
{
	unsigned int searches = shfi_queue_searches;
	int saved_errno = errno, result = read(argument);

	/* The queue may have seemed empty only because the driver was searching it. */
	if (result && errno == EAGAIN &&
	    (searches % 2 || searches != shfi_queue_searches))
		result = shfi_read_settled_queue(read, argument);
	if (!result)
		errno = saved_errno;
	else if (!errno)
		errno = EIO;
	return result;
}

struct cq_event_call {
	typeof(&ibv_get_cq_event) get;
	struct ibv_comp_channel *channel;
	struct ibv_cq **cq;
	void **cq_context;
};

static int read_cq_event(void *argument)
{
	struct cq_event_call *call = argument;

	errno = 0;
	return call->get(call->channel, call->cq, call->cq_context);
}

/* What is left to read of a channel that may have been destroyed; or -1 if its context has ended. */
static int fd_of_orphan(const struct ibv_comp_channel *ibv, uint64_t newest)
{
	int cancel_state = lock(), fd;
	struct channel *channel;

	/* Others may have had the same address, before the wait began and since. The newest is first. */
	LIST_FOREACH(channel, &channels, entry)
		if (channel->ibv == ibv && channel->serial <= newest)
			break;
	fd = channel ? channel->fd : -1;
	unlock(cancel_state);
	return fd;
}

/* Lets the provider wait first, as peers can wake it in one step. Returns zero or an errno. */
static int wait_in_provider(const struct ibv_comp_channel *ibv, int *fd,
			    struct ibv_cq **cq)
{
	typeof(*softhfi_hooks.wait_for_event) *wait =
		softhfi_hooks.wait_for_event;
	uint64_t newest = last_serial;
	int saved_errno = errno;
	enum shfi_wait_result result = wait ? wait(ibv, *fd, cq) :
					      SHFI_WAIT_OVER;

	errno = saved_errno;
	if (result == SHFI_WAIT_INTERRUPTED)
		return EINTR;
	if (result == SHFI_WAIT_ORPHANED &&
	    (*fd = fd_of_orphan(ibv, newest)) < 0)
		return EIO;
	return 0;
}

SHFI_EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel,
				 struct ibv_cq **cq, void **cq_context)
{
	/* Another thread may free the channel while this one waits. */
	struct ibv_comp_channel copy = { .context = channel->context,
					 .fd = channel->fd };
	struct cq_event_call call = { VERB(ibv_get_cq_event), &copy, cq,
				      cq_context };
	struct ibv_cq *raised = NULL;
	int result = -1, err;

	/* The read is a cancellation point, but a busy channel may never come to it. */
	pthread_testcancel();
	if (!self.is_listed)
		join();
	self.awaited = channel;
	err = wait_in_provider(channel, &copy.fd, &raised);
	if (raised) {
		*cq = raised;
		*cq_context = raised->cq_context;
		result = 0;
	} else if (err) {
		errno = err;
	} else {
		result = wait_for(read_cq_event, &call);
	}
	self.awaited = NULL;
	return result;
}

struct async_event_call {
	typeof(&ibv_get_async_event) get;
	struct ibv_context *context;
	struct ibv_async_event *event;
};

static int read_async_event(void *argument)
{
	struct async_event_call *call = argument;

	errno = 0;
	return call->get(call->context, call->event);
}

SHFI_EXPORT int ibv_get_async_event(struct ibv_context *context,
				    struct ibv_async_event *event)
{
	struct async_event_call call = { VERB(ibv_get_async_event), context,
					 event };

	shfi_read_settled_queue(NULL, NULL);
	return wait_for(read_async_event, &call);
}
