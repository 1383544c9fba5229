// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Event queues. Each is a socket that is connected to itself, so the provider can queue a completion
 * event with no help. Events that do not fit there wait in a backlog.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "objects.h"

/* A completion event is the first field alone. */
typedef struct ib_uverbs_async_event_desc record_t;

struct shfi_waiting_event {
	TAILQ_ENTRY(shfi_waiting_event) entry;
	/*
	 * Both are false for an event that was read back from the socket. Such events come first.
	 */
	bool has_source, is_charged;
	LIST_ENTRY(shfi_waiting_event) of_source;
	record_t record;
};

TAILQ_HEAD(backlog, shfi_waiting_event);

struct shfi_channel {
	LIST_ENTRY(shfi_channel) entry, behind_entry;
	size_t record_size;
	/* The application's descriptor. A copy would halve the channels that it can have. */
	int fd;
	ino_t inode;
	unsigned int references;
	struct backlog backlog;
	bool is_behind; /* and so is flushed by the driver's thread */
};

struct shfi_kept_channel {
	SLIST_ENTRY(shfi_kept_channel) entry;
	int fd;
};

/* More events than a socket holds. */
#define MOST_IN_SOCKET 65536
#define BUCKETS 256

static LIST_HEAD(, shfi_channel) channels[BUCKETS], behind;
atomic_uint shfi_queue_searches;

static void discard(struct shfi_channel *channel,
		    struct shfi_waiting_event *event)
{
	TAILQ_REMOVE(&channel->backlog, event, entry);
	if (event->has_source)
		LIST_REMOVE(event, of_source);
	shfi_quota_return(0, SHFI_QUOTA_EVENTS, event->is_charged);
	free(event);
}

/* The application may have closed the descriptor, and opened something else. */
static bool is_still_open(const struct shfi_channel *channel)
{
	struct stat status;

	return !fstat(channel->fd, &status) && S_ISSOCK(status.st_mode) &&
	       status.st_ino == channel->inode;
}

static bool try_send(struct shfi_channel *channel, const record_t *record)
{
	return send(channel->fd, record, channel->record_size,
		    MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static void set_behind(struct shfi_channel *channel, bool is_behind)
{
	if (is_behind && !channel->is_behind) {
		LIST_INSERT_HEAD(&behind, channel, behind_entry);
		shfi_wake_driver();
	} else if (!is_behind && channel->is_behind) {
		LIST_REMOVE(channel, behind_entry);
	}
	channel->is_behind = is_behind;
}

static void discard_backlog(struct shfi_channel *channel)
{
	struct shfi_waiting_event *event, *next;

	for (event = TAILQ_FIRST(&channel->backlog); event; event = next) {
		next = TAILQ_NEXT(event, entry);
		discard(channel, event);
	}
	set_behind(channel, false);
}

/* Returns false if the channel has been closed. */
static bool flush(struct shfi_channel *channel)
{
	struct shfi_waiting_event *event, *next;

	if (!is_still_open(channel)) {
		discard_backlog(channel);
		return false;
	}
	for (event = TAILQ_FIRST(&channel->backlog);
	     event && try_send(channel, &event->record); event = next) {
		next = TAILQ_NEXT(event, entry);
		discard(channel, event);
	}
	set_behind(channel, event);
	return true;
}

bool shfi_flush_events(void)
{
	struct shfi_channel *channel, *next;

	for (channel = LIST_FIRST(&behind); channel; channel = next) {
		next = LIST_NEXT(channel, behind_entry);
		flush(channel);
	}
	return !LIST_EMPTY(&behind);
}

void shfi_events_after_fork(void)
{
	while (!LIST_EMPTY(&behind))
		discard_backlog(LIST_FIRST(&behind));
}

static bool is_connected_to_itself(int fd)
{
	struct sockaddr_un own = {}, peer = {};
	socklen_t own_size = sizeof(own), peer_size = sizeof(peer);

	return !getsockname(fd, (struct sockaddr *)&own, &own_size) &&
	       !getpeername(fd, (struct sockaddr *)&peer, &peer_size) &&
	       own.sun_family == AF_UNIX && own_size > sizeof(own.sun_family) &&
	       !memcmp(&own, &peer, sizeof(own));
}

struct shfi_channel *shfi_find_channel(int fd, size_t record_size)
{
	struct shfi_channel *channel;
	struct stat status;

	if (fstat(fd, &status) || !S_ISSOCK(status.st_mode))
		return NULL;
	LIST_FOREACH(channel, &channels[status.st_ino % BUCKETS], entry) {
		if (channel->inode != status.st_ino)
			continue;
		if (channel->record_size != record_size)
			return NULL;
		channel->references++;
		return channel;
	}
	channel = is_connected_to_itself(fd) ? malloc(sizeof(*channel)) : NULL;
	if (!channel)
		return NULL;
	*channel = (struct shfi_channel){ .record_size = record_size,
					  .fd = fd,
					  .inode = status.st_ino,
					  .references = 1 };
	TAILQ_INIT(&channel->backlog);
	LIST_INSERT_HEAD(&channels[status.st_ino % BUCKETS], channel, entry);
	return channel;
}

void shfi_channel_put(struct shfi_channel *channel)
{
	if (--channel->references)
		return;
	discard_backlog(channel);
	LIST_REMOVE(channel, entry);
	free(channel);
}

/* Returns false if the event is dropped. */
static bool post(struct shfi_channel *channel, struct shfi_event_source *source,
		 record_t record)
{
	struct shfi_waiting_event *event;

	if (!flush(channel))
		return false;
	/*
	 * An event that fits in the socket takes no quota, so a flood elsewhere loses no wake-up.
	 */
	if (TAILQ_EMPTY(&channel->backlog) && try_send(channel, &record))
		return true;
	event = calloc(1, sizeof(*event));
	if (!event || shfi_quota_take(0, SHFI_QUOTA_EVENTS, 1)) {
		free(event);
		return false;
	}
	event->record = record;
	event->is_charged = true;
	event->has_source = source;
	if (source)
		LIST_INSERT_HEAD(&source->waiting, event, of_source);
	TAILQ_INSERT_TAIL(&channel->backlog, event, entry);
	set_behind(channel, true);
	return true;
}

void shfi_raise(struct shfi_event_source *source, uint32_t type)
{
	if (source->channel)
		source->raised +=
			post(source->channel, source,
			     (record_t){ .element = source->user_handle,
					 .event_type = type });
}

void shfi_raise_on_port(struct shfi_channel *channel, unsigned int port,
			uint32_t type)
{
	if (channel)
		post(channel, NULL,
		     (record_t){ .element = port, .event_type = type });
}

/* Puts the socket's events at the front of the backlog. */
static void take_back(struct shfi_channel *channel)
{
	struct backlog taken = TAILQ_HEAD_INITIALIZER(taken);

	for (int i = 0; i < MOST_IN_SOCKET; i++) {
		struct shfi_waiting_event *event = calloc(1, sizeof(*event));

		if (!event ||
		    recv(channel->fd, &event->record, channel->record_size,
			 MSG_DONTWAIT) != (ssize_t)channel->record_size) {
			free(event);
			break;
		}
		TAILQ_INSERT_TAIL(&taken, event, entry);
	}
	TAILQ_CONCAT(&taken, &channel->backlog, entry);
	TAILQ_CONCAT(&channel->backlog, &taken, entry);
}

/* Wakes every waiter on a completion channel, and makes each later read return zero. */
static void end_socket(int fd)
{
	record_t record;

	/* Its remaining events name CQs that have been destroyed. */
	for (int i = 0; i < MOST_IN_SOCKET &&
			recv(fd, &record, sizeof(record), MSG_DONTWAIT) > 0;
	     i++)
		;
	/*
	 * A datagram socket reports its end only to a read that may block. The flag is cleared
	 * first, as the shutdown wakes pollers, which then read at once.
	 */
	fcntl(fd, F_SETFL, 0);
	shutdown(fd, SHUT_RDWR);
}

void shfi_end_channel(struct shfi_channel *channel)
{
	if (channel->references == 1 && is_still_open(channel))
		end_socket(channel->fd);
	shfi_channel_put(channel);
}

void shfi_keep_channel(struct shfi_context *context, int fd)
{
	struct shfi_kept_channel *kept = malloc(sizeof(*kept));

	if (kept && (kept->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0) {
		SLIST_INSERT_HEAD(&context->kept_channels, kept, entry);
		return;
	}
	free(kept);
	end_socket(fd);
}

void shfi_release_kept_channels(struct shfi_context *context, bool ends_them)
{
	struct shfi_kept_channel *kept;

	while ((kept = SLIST_FIRST(&context->kept_channels))) {
		SLIST_REMOVE_HEAD(&context->kept_channels, entry);
		if (ends_them)
			end_socket(kept->fd);
		close(kept->fd);
		free(kept);
	}
}

uint32_t shfi_withdraw_events(struct shfi_event_source *source)
{
	struct shfi_channel *channel = source->channel;
	struct shfi_waiting_event *event, *next;
	uint32_t read = source->raised;

	for (event = LIST_FIRST(&source->waiting); event; event = next) {
		next = LIST_NEXT(event, of_source);
		discard(channel, event);
		read--;
	}
	if (!channel || (!read && !shfi_driver.has_forked) ||
	    !is_still_open(channel))
		return read;
	shfi_queue_searches++;
	take_back(channel);
	for (event = TAILQ_FIRST(&channel->backlog);
	     event && !event->is_charged; event = next) {
		next = TAILQ_NEXT(event, entry);
		if (event->record.element == source->user_handle) {
			discard(channel, event);
			/* A forked child may have raised it. */
			read -= read > 0;
		}
	}
	flush(channel);
	shfi_queue_searches++;
	return read;
}

void shfi_forget_source(struct shfi_event_source *source)
{
	struct shfi_waiting_event *event;

	LIST_FOREACH(event, &source->waiting, of_source)
		event->has_source = false;
}
