// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each member is told of its ids: snapshots, and events. */
#include <stdlib.h>
#include <unistd.h>

#include "cm.h"

struct shfi_cm_user *shfi_cm_user_of(struct shfi_member *member)
{
	struct shfi_cm_user *user = member->cm;

	if (user || !(user = malloc(sizeof(*user))))
		return user;
	*user = (struct shfi_cm_user){
		.member = member,
		.capture_fd = -1,
		.ids = SHFI_TABLE(1024, 2 * SHFI_CM_MAX_IDS, SHFI_CM_MAX_IDS)
	};
	TAILQ_INIT(&user->changed);
	return member->cm = user;
}

int shfi_cm_begin_capture(struct shfi_exchange *exchange)
{
	struct shfi_cm_user *user = shfi_cm_user_of(exchange->member);

	if (!user)
		return -ENOMEM;
	if (user->capture_fd >= 0)
		close(user->capture_fd);
	user->capture_fd = shfi_take_fd(exchange);
	return 0;
}

unsigned int shfi_cm_lossy_users;

int shfi_cm_set_loss(struct shfi_exchange *exchange)
{
	struct shfi_cm_user *user = shfi_cm_user_of(exchange->member);
	const struct shfi_cm_loss *loss = &exchange->request->control.loss;

	if (!user)
		return -ENOMEM;
	shfi_cm_lossy_users += !!loss->chance - !!user->loss.chance;
	user->loss = *loss;
	return 0;
}

bool shfi_cm_loses_message_of(uint32_t number)
{
	struct shfi_member *member;

	TAILQ_FOREACH(member, &shfi_members, entry)
		if (member->number == number)
			return member->cm && shfi_cm_is_lost(&member->cm->loss);
	return false;
}

void shfi_cm_lose_member(struct shfi_member *member)
{
	struct shfi_cm_user *user = member->cm;
	struct shfi_cm_id *id;
	uint32_t handle;

	if (!user)
		return;
	shfi_table_for_each(&user->ids, handle, id)
		shfi_cm_destroy_id(id);
	if (user->capture_fd >= 0)
		close(user->capture_fd);
	shfi_cm_lossy_users -= !!user->loss.chance;
	shfi_table_destroy(&user->ids);
	free(user);
	member->cm = NULL;
	shfi_cm_deliver();
}

void shfi_cm_touch(struct shfi_cm_id *id)
{
	if (id->is_changed)
		TAILQ_REMOVE(&id->user->changed, id, changed_entry);
	TAILQ_INSERT_TAIL(&id->user->changed, id, changed_entry);
	id->is_changed = true;
	shfi_want_flush(id->user->member);
}

void shfi_cm_untouch(struct shfi_cm_id *id)
{
	struct shfi_cm_event *event;

	while ((event = STAILQ_FIRST(&id->events))) {
		STAILQ_REMOVE_HEAD(&id->events, entry);
		free(event);
	}
	if (id->is_changed)
		TAILQ_REMOVE(&id->user->changed, id, changed_entry);
	id->is_changed = false;
}

static struct rdma_ucm_event_resp *queue(struct shfi_cm_id *owner,
					 struct shfi_cm_id *subject,
					 enum shfi_cm_event_type type,
					 int status)
{
	/* As in Linux, an id gets no events until the application has given it a uid. */
	struct shfi_cm_event *event = owner->uid ? calloc(1, sizeof(*event)) :
						   NULL;

	shfi_cm_touch(subject);
	if (!event)
		return NULL;
	if (shfi_cm_arriving)
		shfi_cm_capture(owner, shfi_cm_arriving, true);
	event->notice.owner = owner->handle;
	event->notice.resp.id = subject->handle;
	event->notice.resp.event = type;
	event->notice.resp.status = status;
	STAILQ_INSERT_TAIL(&subject->events, event, entry);
	return &event->notice.resp;
}

struct rdma_ucm_event_resp *
shfi_cm_raise(struct shfi_cm_id *id, enum shfi_cm_event_type type, int status)
{
	static struct rdma_ucm_event_resp nowhere;

	return queue(id, id, type, status) ?: &nowhere;
}

struct rdma_ucm_event_resp *shfi_cm_raise_request(struct shfi_cm_id *listener,
						  struct shfi_cm_id *child)
{
	return queue(listener, child, SHFI_CM_CONNECT_REQUEST, 0);
}

/*
 * An id's state goes in one message with the events that led to it, and with any answer that
 * follows. So a member never restores a state whose events, or whose command's result, it lacks.
 */
static void publish_id(struct shfi_member *member, struct shfi_cm_id *id)
{
	size_t size = SHFI_NOTICE_SIZE(cm_id) + SHFI_NOTICE_SIZE(answer);
	struct shfi_cm_snapshot *snapshot;
	struct shfi_cm_event *event;

	STAILQ_FOREACH(event, &id->events, entry)
	size += SHFI_NOTICE_SIZE(cm_event);
	shfi_keep_together(member, size);
	snapshot = SHFI_NOTIFY(member, CM_ID, cm_id);
	snapshot->handle = id->handle;
	snapshot->is_new = !id->is_known_to_member;
	snapshot->is_listening = id->state == SHFI_CM_LISTENING;
	snapshot->port = id->service;
	memcpy(&snapshot->record, &id->record, sizeof(id->record));
	shfi_cm_describe(id, &snapshot->description);
	id->is_known_to_member = true;
	STAILQ_FOREACH(event, &id->events, entry)
	*SHFI_NOTIFY(member, CM_EVENT, cm_event) = event->notice;
	shfi_cm_untouch(id);
}

void shfi_cm_publish(struct shfi_member *member)
{
	while (member->cm && !TAILQ_EMPTY(&member->cm->changed))
		publish_id(member, TAILQ_FIRST(&member->cm->changed));
}
