// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Event queues. The application reads events from a socket, and those that do not fit there wait in
 * a backlog in the service. A completion channel is a socket connected to itself, so that the
 * provider can queue an event without calling the service.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "service.h"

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
	LIST_ENTRY(shfi_channel) entry;
	size_t record_size;
	int writer;
	/* The service's copy, to read events back and withdraw them. */
	int reader;
	ino_t reader_inode;
	unsigned int references;
	struct backlog backlog;
	/* The user who is charged for events that go straight into the backlog. */
	uint32_t uid;
	struct event *writable;
	/* After the context has ended, waits for the last reader to go. */
	struct event *deserted;
};

/*
 * Retry on a timer too: a socket polls writable only when it is nearly empty, and the provider may
 * never let it become so.
 */
static const struct timeval retry_time = { .tv_usec = 1000 };

/* More events than a socket holds. Without a bound, its owner could keep us reading for ever. */
#define MOST_IN_SOCKET 65536

static LIST_HEAD(, shfi_channel) channels;

static void discard(struct shfi_channel *channel,
		    struct shfi_waiting_event *event)
{
	TAILQ_REMOVE(&channel->backlog, event, entry);
	if (event->has_source)
		LIST_REMOVE(event, of_source);
	shfi_quota_return(channel->uid, SHFI_QUOTA_EVENTS, event->is_charged);
	free(event);
}

static bool try_send(struct shfi_channel *channel, const record_t *record)
{
	return send(channel->writer, record, channel->record_size,
		    MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static void flush(struct shfi_channel *channel)
{
	struct shfi_waiting_event *event, *next;

	for (event = TAILQ_FIRST(&channel->backlog); event; event = next) {
		next = TAILQ_NEXT(event, entry);
		if (!try_send(channel, &event->record)) {
			if (errno == EAGAIN)
				event_add(channel->writable, &retry_time);
			return;
		}
		discard(channel, event);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *channel)
{
	flush(channel);
}

static void discard_backlog(struct shfi_channel *channel)
{
	struct shfi_waiting_event *event, *next;

	for (event = TAILQ_FIRST(&channel->backlog); event; event = next) {
		next = TAILQ_NEXT(event, entry);
		discard(channel, event);
	}
}

static void free_channel(struct shfi_channel *channel)
{
	discard_backlog(channel);
	LIST_REMOVE(channel, entry);
	if (channel->deserted)
		event_free(channel->deserted);
	if (channel->writable)
		event_free(channel->writable);
	if (channel->reader >= 0)
		close(channel->reader);
	close(channel->writer);
	free(channel);
}

/* Takes over @writer, and keeps a copy of @reader. */
static struct shfi_channel *add_channel(uint32_t uid, size_t record_size,
					int writer, int reader)
{
	struct shfi_channel *channel = writer < 0 ? NULL :
						    calloc(1, sizeof(*channel));
	struct stat status;

	if (!channel) {
		close(writer);
		return NULL;
	}
	LIST_INSERT_HEAD(&channels, channel, entry);
	channel->record_size = record_size;
	channel->references = 1;
	channel->uid = uid;
	channel->writer = writer;
	channel->reader = fcntl(reader, F_DUPFD_CLOEXEC, 0);
	TAILQ_INIT(&channel->backlog);
	channel->writable =
		event_new(shfi_loop, writer, EV_WRITE, on_writable, channel);
	if (!channel->writable || fstat(channel->reader, &status)) {
		free_channel(channel);
		return NULL;
	}
	channel->reader_inode = status.st_ino;
	return channel;
}

int shfi_open_async_channel(uint32_t uid, struct shfi_channel **channel)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	*channel = add_channel(uid, sizeof(record_t), ends[1], ends[0]);
	if (*channel)
		return ends[0];
	close(ends[0]);
	return -ENOMEM;
}

/* The socket is connected to itself, so it accepts nothing from any other socket. */
int shfi_open_comp_channel(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	struct sockaddr *address = (struct sockaddr *)&name;
	socklen_t size = sizeof(name);
	char stray;

	if (fd < 0)
		return -errno;
	if (bind(fd, address, sizeof(name.sun_family)) ||
	    getsockname(fd, address, &size) || connect(fd, address, size)) {
		err = -errno;
		close(fd);
		return err;
	}
	/* Between bind() and connect(), any process could have sent to the socket. */
	while (recv(fd, &stray, sizeof(stray), MSG_DONTWAIT) >= 0)
		;
	return fd;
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

struct shfi_channel *shfi_find_comp_channel(uint32_t uid, int fd)
{
	struct shfi_channel *channel;
	struct stat status;

	if (fstat(fd, &status) || !is_connected_to_itself(fd))
		return NULL;
	LIST_FOREACH(channel, &channels, entry) {
		if (channel->reader_inode == status.st_ino) {
			channel->references++;
			return channel;
		}
	}
	return add_channel(uid, sizeof(struct ib_uverbs_comp_event_desc),
			   fcntl(fd, F_DUPFD_CLOEXEC, 0), fd);
}

void shfi_channel_put(struct shfi_channel *channel)
{
	if (!--channel->references)
		free_channel(channel);
}

/* Returns false if the event is dropped. */
static bool post(struct shfi_channel *channel, struct shfi_event_source *source,
		 record_t record)
{
	struct shfi_waiting_event *event;

	flush(channel);
	/*
	 * An event that fits in the socket takes no quota, so a flood elsewhere loses no wake-up.
	 */
	if (TAILQ_EMPTY(&channel->backlog) && try_send(channel, &record))
		return true;
	event = calloc(1, sizeof(*event));
	if (!event || shfi_quota_take(channel->uid, SHFI_QUOTA_EVENTS, 1)) {
		free(event);
		return false;
	}
	event->record = record;
	event->is_charged = true;
	event->has_source = source;
	if (source)
		LIST_INSERT_HEAD(&source->waiting, event, of_source);
	TAILQ_INSERT_TAIL(&channel->backlog, event, entry);
	event_add(channel->writable, &retry_time);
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
		    recv(channel->reader, &event->record, channel->record_size,
			 MSG_DONTWAIT) != (ssize_t)channel->record_size) {
			free(event);
			break;
		}
		TAILQ_INSERT_TAIL(&taken, event, entry);
	}
	TAILQ_CONCAT(&taken, &channel->backlog, entry);
	TAILQ_CONCAT(&channel->backlog, &taken, entry);
}

void shfi_end_channel(struct shfi_channel *channel)
{
	/* The channel's remaining events name CQs that have been destroyed. */
	if (channel->references == 1) {
		take_back(channel);
		shfi_end_comp_channel(channel->reader);
	}
	shfi_channel_put(channel);
}

static void on_deserted(evutil_socket_t fd, short what, void *channel)
{
	free_channel(channel);
}

void shfi_retire_async_channel(struct shfi_channel *channel)
{
	discard_backlog(channel);
	event_del(channel->writable);
	close(channel->reader);
	channel->reader = -1;
	channel->deserted = event_new(shfi_loop, channel->writer, EV_READ,
				      on_deserted, channel);
	if (!channel->deserted || event_add(channel->deserted, NULL))
		free_channel(channel);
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
	if (!read)
		return 0;
	take_back(channel);
	for (event = TAILQ_FIRST(&channel->backlog);
	     event && !event->is_charged; event = next) {
		next = TAILQ_NEXT(event, entry);
		if (event->record.element == source->user_handle) {
			discard(channel, event);
			read--;
		}
	}
	flush(channel);
	return read;
}

void shfi_forget_source(struct shfi_event_source *source)
{
	struct shfi_waiting_event *event;

	LIST_FOREACH(event, &source->waiting, of_source)
		event->has_source = false;
}
