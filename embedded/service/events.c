// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Event queues. The application reads a socket, and what does not fit in that
 * waits in a backlog here. A completion channel is a socket connected to itself,
 * so that the provider can queue an event with no word to us.
 */
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "service.h"

/* A completion event is the first field alone. */
typedef struct ib_uverbs_async_event_desc record_t;

struct shfi_channel {
	LIST_ENTRY(shfi_channel) entry;
	size_t record_size;
	int writer;
	int reader; /* events are taken back through it */
	ino_t reader_inode;
	unsigned int references;
	struct evbuffer *backlog;
	struct event *writable;
};

/* A socket is writable only when nearly empty, which the provider may never let it be. */
static const struct timeval retry_time = { .tv_usec = 1000 };

/* More than a socket holds. Its owner could otherwise keep us reading for ever. */
#define MOST_IN_SOCKET 65536

static LIST_HEAD(, shfi_channel) channels;

static void flush(struct shfi_channel *channel)
{
	record_t record;

	while (evbuffer_copyout(channel->backlog, &record,
				channel->record_size) > 0) {
		if (send(channel->writer, &record, channel->record_size,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
			if (errno == EAGAIN)
				event_add(channel->writable, &retry_time);
			return;
		}
		evbuffer_drain(channel->backlog, channel->record_size);
	}
}

static void on_writable(evutil_socket_t fd, short what, void *channel)
{
	flush(channel);
}

static void free_channel(struct shfi_channel *channel)
{
	LIST_REMOVE(channel, entry);
	if (channel->writable)
		event_free(channel->writable);
	if (channel->backlog)
		evbuffer_free(channel->backlog);
	if (channel->reader >= 0)
		close(channel->reader);
	close(channel->writer);
	free(channel);
}

/* Takes over @writer, and keeps a copy of @reader. */
static struct shfi_channel *add_channel(size_t record_size, int writer,
					int reader)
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
	channel->writer = writer;
	channel->reader = fcntl(reader, F_DUPFD_CLOEXEC, 0);
	channel->backlog = evbuffer_new();
	channel->writable =
		event_new(shfi_loop, writer, EV_WRITE, on_writable, channel);
	if (!channel->backlog || !channel->writable ||
	    fstat(channel->reader, &status)) {
		free_channel(channel);
		return NULL;
	}
	channel->reader_inode = status.st_ino;
	return channel;
}

int shfi_open_async_channel(struct shfi_channel **channel)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	*channel = add_channel(sizeof(record_t), ends[1], ends[0]);
	if (*channel)
		return ends[0];
	close(ends[0]);
	return -ENOMEM;
}

/* Being connected, it takes nothing from any other socket. */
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
	/* For a moment, anyone could have sent to it. */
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

struct shfi_channel *shfi_find_comp_channel(int fd)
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
	return add_channel(sizeof(struct ib_uverbs_comp_event_desc),
			   fcntl(fd, F_DUPFD_CLOEXEC, 0), fd);
}

void shfi_channel_put(struct shfi_channel *channel)
{
	if (!--channel->references)
		free_channel(channel);
}

void shfi_raise(struct shfi_event_source *source, uint32_t type)
{
	record_t record = { .element = source->user_handle,
			    .event_type = type };
	struct shfi_channel *channel = source->channel;

	if (channel &&
	    !evbuffer_add(channel->backlog, &record, channel->record_size)) {
		source->raised++;
		flush(channel);
	}
}

uint32_t shfi_withdraw_events(struct shfi_event_source *source)
{
	struct shfi_channel *channel = source->channel;
	size_t size, waiting, in_socket = MOST_IN_SOCKET;
	uint32_t read = source->raised;
	record_t record;

	if (!source->raised)
		return 0;
	size = channel->record_size;
	waiting = evbuffer_get_length(channel->backlog) / size;

	/* The socket's events are the older, so they go to the back first. */
	while ((in_socket && in_socket-- &&
		recv(channel->reader, &record, size, MSG_DONTWAIT) ==
			(ssize_t)size) ||
	       (waiting && waiting-- &&
		evbuffer_remove(channel->backlog, &record, size) > 0)) {
		if (record.element == source->user_handle)
			read--;
		else
			evbuffer_add(channel->backlog, &record, size);
	}
	flush(channel);
	return read;
}
