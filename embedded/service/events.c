// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Event queues. The application reads a socket, and what does not fit in that
 * waits in a backlog here.
 */
#include <event2/buffer.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

/* A completion event is the first field alone. */
typedef struct ib_uverbs_async_event_desc record_t;

struct shfi_channel {
	LIST_ENTRY(shfi_channel) entry;
	size_t record_size;
	int writer;
	/*
	 * Events are taken back through the reading end. We hold that only
	 * while there are references, so as to see the application close it.
	 */
	unsigned int references;
	int reader;
	ino_t reader_inode;
	struct evbuffer *backlog;
	struct event *writable, *closed;
};

static LIST_HEAD(, shfi_channel) channels;

static void flush(struct shfi_channel *channel)
{
	record_t record;

	while (evbuffer_copyout(channel->backlog, &record,
				channel->record_size) > 0) {
		if (send(channel->writer, &record, channel->record_size,
			 MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
			if (errno == EAGAIN)
				event_add(channel->writable, NULL);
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
	if (channel->closed)
		event_free(channel->closed);
	if (channel->backlog)
		evbuffer_free(channel->backlog);
	close(channel->writer);
	free(channel);
}

static void on_closed(evutil_socket_t fd, short what, void *argument)
{
	struct shfi_channel *channel = argument;

	if (!channel->references)
		free_channel(channel);
}

static int open_channel(size_t record_size, struct shfi_channel **made)
{
	struct shfi_channel *channel;
	struct stat status;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	channel = calloc(1, sizeof(*channel));
	if (!channel) {
		close(ends[1]);
		goto err_reader;
	}
	LIST_INSERT_HEAD(&channels, channel, entry);
	channel->record_size = record_size;
	channel->writer = ends[1];
	channel->backlog = evbuffer_new();
	channel->writable =
		event_new(shfi_loop, ends[1], EV_WRITE, on_writable, channel);
	channel->closed =
		event_new(shfi_loop, ends[1], EV_READ, on_closed, channel);
	if (!channel->backlog || !channel->writable || !channel->closed ||
	    event_add(channel->closed, NULL) || fstat(ends[0], &status)) {
		free_channel(channel);
		goto err_reader;
	}
	channel->reader_inode = status.st_ino;
	*made = channel;
	return ends[0];

err_reader:
	close(ends[0]);
	return -ENOMEM;
}

static bool hold(struct shfi_channel *channel, int reader)
{
	if (!channel->references)
		channel->reader = fcntl(reader, F_DUPFD_CLOEXEC, 0);
	if (channel->reader < 0)
		return false;
	channel->references++;
	return true;
}

int shfi_open_comp_channel(void)
{
	struct shfi_channel *channel;

	return open_channel(sizeof(struct ib_uverbs_comp_event_desc), &channel);
}

int shfi_open_async_channel(struct shfi_channel **channel)
{
	int reader = open_channel(sizeof(record_t), channel);

	if (reader < 0 || hold(*channel, reader))
		return reader;
	close(reader);
	return -EMFILE;
}

struct shfi_channel *shfi_find_comp_channel(int fd)
{
	struct shfi_channel *channel;
	struct stat status;

	if (fstat(fd, &status) || !S_ISSOCK(status.st_mode))
		return NULL;
	LIST_FOREACH(channel, &channels, entry)
		if (channel->reader_inode == status.st_ino &&
		    channel->record_size != sizeof(record_t))
			return hold(channel, fd) ? channel : NULL;
	return NULL;
}

void shfi_channel_put(struct shfi_channel *channel)
{
	if (--channel->references)
		return;
	close(channel->reader);
	event_add(channel->closed, NULL);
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
	size_t size, waiting;
	uint32_t read = source->raised;
	record_t record;

	if (!source->raised)
		return 0;
	size = channel->record_size;
	waiting = evbuffer_get_length(channel->backlog) / size;

	/* The socket's events are the older, so they go to the back first. */
	while (recv(channel->reader, &record, size, MSG_DONTWAIT) ==
		       (ssize_t)size ||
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
