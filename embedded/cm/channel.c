// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Event channels: each open rdma_cm node, with its ids and their events. */
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "cm.h"

static LIST_HEAD(, shfi_cm_channel) channels;

struct shfi_cm_channel *shfi_cm_open_channel(int fd,
					     struct shfi_fabric_device *device)
{
	struct shfi_cm_channel *channel = calloc(1, sizeof(*channel));

	if (!channel ||
	    getrandom(&channel->cookie, sizeof(channel->cookie), 0) < 0) {
		free(channel);
		return NULL;
	}
	channel->device = device;
	channel->fd = fd;
	channel->capture_fd = -1;
	TAILQ_INIT(&channel->events);
	LIST_INSERT_HEAD(&channels, channel, entry);
	return channel;
}

void shfi_cm_begin_capture(struct shfi_cm_channel *channel, int fd)
{
	if (channel->capture_fd >= 0)
		close(channel->capture_fd);
	channel->capture_fd = fd;
}

void shfi_cm_close_channel(struct shfi_cm_channel *channel)
{
	while (!LIST_EMPTY(&channel->ids))
		shfi_cm_destroy_id(LIST_FIRST(&channel->ids));
	shfi_cm_begin_capture(channel, -1);
	LIST_REMOVE(channel, entry);
	free(channel);
	shfi_cm_deliver();
}

struct shfi_cm_channel *shfi_cm_find_channel(uint64_t cookie)
{
	struct shfi_cm_channel *channel;

	LIST_FOREACH(channel, &channels, entry)
		if (channel->cookie == cookie)
			break;
	return channel;
}

void shfi_cm_adopt(struct shfi_cm_channel *channel, struct shfi_cm_id *id)
{
	id->channel = channel;
	LIST_INSERT_HEAD(&channel->ids, id, entry);
}

static void offer_token(struct shfi_cm_channel *channel)
{
	if (!channel->token_is_out && !TAILQ_EMPTY(&channel->events))
		channel->token_is_out = send(channel->fd, "", 1,
					     MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void shfi_cm_token_taken(struct shfi_cm_channel *channel)
{
	channel->token_is_out = false;
	offer_token(channel);
}

struct shfi_cm_event *shfi_cm_raise(struct shfi_cm_id *id,
				    enum shfi_cm_event_type type, int status)
{
	static struct shfi_cm_event nowhere;
	/* As in Linux, an id gets no events until the application has given it a uid. */
	struct shfi_cm_event *event = id->uid ? calloc(1, sizeof(*event)) :
						NULL;

	if (!event)
		return &nowhere;
	if (shfi_cm_arriving)
		shfi_cm_capture(id, shfi_cm_arriving, true);
	event->owner = id;
	event->resp.uid = id->uid;
	event->resp.id = id->handle;
	event->resp.event = type;
	event->resp.status = status;
	TAILQ_INSERT_TAIL(&id->channel->events, event, entry);
	TAILQ_INSERT_TAIL(&id->events, event, of_owner);
	offer_token(id->channel);
	return event;
}

static void unqueue(struct shfi_cm_event *event)
{
	TAILQ_REMOVE(&event->owner->channel->events, event, entry);
	TAILQ_REMOVE(&event->owner->events, event, of_owner);
}

struct shfi_cm_id *shfi_cm_take_event(struct shfi_cm_channel *channel,
				      struct rdma_ucm_event_resp *resp)
{
	struct shfi_cm_event *event = TAILQ_FIRST(&channel->events);
	struct shfi_cm_id *subject;

	if (!event)
		return NULL;
	subject = event->child ?: event->owner;
	unqueue(event);
	*resp = event->resp;
	event->owner->events_reported++;
	if (event->group)
		event->group->events_reported++;
	if (event->child) {
		event->owner->unread--;
		shfi_cm_adopt(channel, event->child);
	}
	free(event);
	return subject;
}

void shfi_cm_withdraw_events(struct shfi_cm_id *id, struct shfi_cm_group *group)
{
	struct shfi_cm_event *event, *next;

	for (event = TAILQ_FIRST(&id->events); event; event = next) {
		next = TAILQ_NEXT(event, of_owner);
		if (group && event->group != group)
			continue;
		unqueue(event);
		if (event->child)
			shfi_cm_destroy_id(event->child);
		free(event);
	}
}

void shfi_cm_migrate(struct shfi_cm_id *id, struct shfi_cm_channel *to)
{
	struct shfi_cm_channel *from = id->channel;
	struct shfi_cm_event *event;

	if (from == to)
		return;
	TAILQ_FOREACH(event, &id->events, of_owner) {
		TAILQ_REMOVE(&from->events, event, entry);
		TAILQ_INSERT_TAIL(&to->events, event, entry);
	}
	LIST_REMOVE(id, entry);
	shfi_cm_adopt(to, id);
	offer_token(to);
}
