// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The lifetimes of rdma_cm channels, ids and events, and what the service says of them. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cm.h"
#include <common/capture_protocol.h>

#define CM_TABLE                                                   \
	{                                                          \
		.min_size = 1024, .max_size = 2 * SHFI_CM_MAX_IDS, \
		.limit = SHFI_CM_MAX_IDS                           \
	}

struct shfi_table shfi_cm_ids = CM_TABLE, shfi_cm_groups = CM_TABLE;

static unsigned int channel_count;
static int capture_fd = -1;

void shfi_cm_begin_call(struct shfi_service_call *call, uint32_t command,
			uint32_t handle)
{
	shfi_begin_call(call, SHFI_DO_CM);
	call->request.cm.command = command;
	call->request.handle = handle;
}

static void tell(uint32_t command, uint32_t handle, bool waits)
{
	struct shfi_service_call call;

	shfi_cm_begin_call(&call, command, handle);
	call.request.wants_no_answer = !waits;
	shfi_tell(&call);
}

static void reserve_port(struct shfi_cm_id *id, uint16_t port)
{
	if (port == id->reserved_port)
		return;
	if (id->reserved_port)
		shfi_hold_number(SHFI_RESERVED_PORT, id->reserved_port, false);
	if (port)
		shfi_hold_number(SHFI_RESERVED_PORT, port, true);
	id->reserved_port = port;
}

/* For an id that has no channel, and so no events or groups. */
static void free_id(struct shfi_cm_id *id)
{
	uint32_t handle = id->snapshot.handle;
	/* The application may expect such a port to be free at once. */
	bool waits = id->reserved_port;

	shfi_table_remove(&shfi_cm_ids, handle);
	reserve_port(id, 0);
	free(id);
	tell(RDMA_USER_CM_CMD_DESTROY_ID, handle, waits);
}

/* Events */

static void offer_token(struct shfi_cm_channel *channel)
{
	if (!channel->has_token && !TAILQ_EMPTY(&channel->events))
		channel->has_token = send(channel->fd, "", 1,
					  MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void shfi_cm_update_token(struct shfi_cm_channel *channel, int fd)
{
	char token;

	if (channel->has_token && TAILQ_EMPTY(&channel->events)) {
		recv(fd, &token, 1, MSG_DONTWAIT);
		channel->has_token = false;
	}
}

struct shfi_cm_event *
shfi_cm_queue_event(struct shfi_cm_id *id,
		    const struct rdma_ucm_event_resp *resp)
{
	struct shfi_cm_event *event = malloc(sizeof(*event));

	if (!event)
		return NULL;
	*event = (struct shfi_cm_event){ .owner = id, .resp = *resp };
	TAILQ_INSERT_TAIL(&id->channel->events, event, entry);
	TAILQ_INSERT_TAIL(&id->events, event, of_owner);
	offer_token(id->channel);
	return event;
}

static void unqueue(struct shfi_cm_event *event)
{
	TAILQ_REMOVE(&event->owner->channel->events, event, entry);
	TAILQ_REMOVE(&event->owner->events, event, of_owner);
	event->owner->unread_requests -= !!event->child;
}

bool shfi_cm_next_event(struct shfi_cm_channel *channel,
			struct rdma_ucm_event_resp *resp)
{
	struct shfi_cm_event *event = TAILQ_FIRST(&channel->events);

	if (!event)
		return false;
	unqueue(event);
	*resp = event->resp;
	resp->uid = event->group ? event->group->uid : event->owner->uid;
	event->owner->events_reported++;
	if (event->group)
		event->group->events_reported++;
	if (event->child) {
		shfi_cm_adopt(channel, event->child);
		/* A backlog limits only the requests of other hosts. */
		if (*shfi_driver.fabric.choice.netdev)
			tell(SHFI_CM_TOOK_REQUEST,
			     event->owner->snapshot.handle, false);
	}
	free(event);
	return true;
}

/* Removes the unread events of @group or, if @group is NULL, all unread events of @id. */
static void withdraw_events(struct shfi_cm_id *id, struct shfi_cm_group *group)
{
	struct shfi_cm_event *event, *next;

	for (event = TAILQ_FIRST(&id->events); event; event = next) {
		next = TAILQ_NEXT(event, of_owner);
		if (group && event->group != group)
			continue;
		unqueue(event);
		if (event->child)
			free_id(event->child);
		free(event);
	}
}

/* Ids */

void shfi_cm_adopt(struct shfi_cm_channel *channel, struct shfi_cm_id *id)
{
	id->channel = channel;
	id->is_claimed = true;
	LIST_INSERT_HEAD(&channel->ids, id, entry);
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

void shfi_cm_leave_group(struct shfi_cm_group *group)
{
	withdraw_events(group->id, group);
	LIST_REMOVE(group, entry);
	shfi_table_remove(&shfi_cm_groups, group->handle);
	free(group);
}

void shfi_cm_destroy_id(struct shfi_cm_id *id)
{
	struct shfi_cm_group *group, *next;

	for (group = LIST_FIRST(&id->groups); group; group = next) {
		next = LIST_NEXT(group, entry);
		shfi_cm_leave_group(group);
	}
	withdraw_events(id, NULL);
	if (id->channel)
		LIST_REMOVE(id, entry);
	free_id(id);
}

/* Channels */

struct shfi_cm_channel *shfi_cm_open_channel(int fd)
{
	struct shfi_cm_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->fd = fd;
	TAILQ_INIT(&channel->events);
	if (!channel_count++)
		shfi_cm_begin_capture();
	return channel;
}

void shfi_cm_close_channel(struct shfi_cm_channel *channel)
{
	struct shfi_cm_id *id, *next;

	for (id = LIST_FIRST(&channel->ids); id; id = next) {
		next = LIST_NEXT(id, entry);
		shfi_cm_destroy_id(id);
	}
	free(channel);
	if (!--channel_count && capture_fd >= 0) {
		close(capture_fd);
		capture_fd = -1;
	}
}

void shfi_cm_after_fork(void)
{
	struct shfi_cm_id *id;
	uint32_t handle;

	shfi_table_for_each(&shfi_cm_ids, handle, id)
		shfi_cm_destroy_id(id);
}

void shfi_abandon_cm(void)
{
	shfi_table_destroy(&shfi_cm_ids);
	shfi_table_destroy(&shfi_cm_groups);
	channel_count = 0;
	capture_fd = -1;
}

/* The service's notices. librdmacm trusts the sizes in them, so those are bounded here. */

/* Of the device in view that has @guid. */
static unsigned int count_ports(__u64 guid)
{
	const struct shfi_view *view = &shfi_driver.fabric.view;

	for (unsigned int device = 0; !*view->netdev && device < view->devices;
	     device++)
		if (!memcmp(&shfi_subnet_node(shfi_driver.subnet,
					      view->nodes[device])
				     ->guid,
			    &guid, sizeof(guid)))
			return shfi_ports_in_view(shfi_driver.subnet, view,
						  device);
	return 1;
}

static void bound_addresses(struct rdma_ucm_query_addr_resp *resp)
{
	resp->port_num = MIN(resp->port_num	     ?:
				     resp->node_guid ? 1U :
						       0U,
			     count_ports(resp->node_guid));
	resp->src_size = MIN(resp->src_size, sizeof(union shfi_cm_address));
	resp->dst_size = MIN(resp->dst_size, sizeof(union shfi_cm_address));
}

static struct shfi_cm_id *add_id(uint32_t handle)
{
	struct shfi_cm_id *id = calloc(1, sizeof(*id));

	if (!id || shfi_table_put(&shfi_cm_ids, id, handle)) {
		free(id);
		tell(RDMA_USER_CM_CMD_DESTROY_ID, handle, false);
		return NULL;
	}
	TAILQ_INIT(&id->events);
	return id;
}

void shfi_cm_take_snapshot(const struct shfi_cm_snapshot *snapshot)
{
	struct shfi_cm_id *id =
		snapshot->is_new ?
			add_id(snapshot->handle) :
			shfi_table_get(&shfi_cm_ids, snapshot->handle);

	if (!id)
		return;
	reserve_port(id, id->is_bound || snapshot->is_listening ?
				 snapshot->port :
				 0);
	id->snapshot = *snapshot;
	id->address_changes = shfi_address_changes();
	bound_addresses(&id->snapshot.description.addresses);
	bound_addresses(&id->snapshot.description.gids);
	id->snapshot.description.paths.count =
		!!id->snapshot.description.paths.count;
}

static void take_request(struct shfi_cm_id *listener,
			 const struct rdma_ucm_event_resp *resp)
{
	struct shfi_cm_id *child = shfi_table_get(&shfi_cm_ids, resp->id);
	struct shfi_cm_event *event;

	if (!child || child->is_claimed)
		return;
	event = listener ? shfi_cm_queue_event(listener, resp) : NULL;
	if (!event) {
		shfi_cm_destroy_id(child);
		return;
	}
	event->child = child;
	child->is_claimed = true;
	listener->unread_requests++;
}

void shfi_cm_take_event(const struct shfi_cm_notice *notice)
{
	struct shfi_cm_id *id = shfi_table_get(&shfi_cm_ids, notice->owner);
	uint32_t type = notice->resp.event;
	struct shfi_cm_group *group = NULL;
	struct shfi_cm_event *event;

	if (id && (!id->channel || !id->uid))
		id = NULL;
	if (type == SHFI_CM_CONNECT_REQUEST)
		return take_request(id, &notice->resp);
	if (type == SHFI_CM_MULTICAST_JOIN || type == SHFI_CM_MULTICAST_ERROR) {
		group = shfi_table_get(&shfi_cm_groups, notice->resp.id);
		if (!group || group->id != id)
			return;
	}
	event = id && type < SHFI_CM_USER ?
			shfi_cm_queue_event(id, &notice->resp) :
			NULL;
	if (event)
		event->group = group;
}

/* Restoring */

static int send_capture(void)
{
	struct shfi_service_call call;

	if (capture_fd < 0)
		return 0;
	shfi_begin_call(&call, SHFI_DO_CAPTURE);
	call.sent =
		(struct shfi_envelope){ .fd_count = 1, .fds = { capture_fd } };
	return shfi_tell(&call) == -ECONNRESET ? -ECONNRESET : 0;
}

void shfi_cm_begin_capture(void)
{
	const char *file = secure_getenv(SHFI_CAPTURE_VARIABLE);
	char program[PATH_MAX], refusal[SHFI_ANSWER_SIZE];

	if (!file || !*file)
		return;
	shfi_find_beside(program, SHFI_CAPTURE_PROGRAM);
	capture_fd = shfi_capture_connect(program, SHFI_CAPTURE_APPEND, file,
					  refusal);
	send_capture();
}

int shfi_cm_restore(void)
{
	struct shfi_service_call call;
	struct shfi_cm_id *id;
	uint32_t handle;
	int err = send_capture();

	shfi_table_for_each(&shfi_cm_ids, handle, id) {
		shfi_begin_call(&call, SHFI_DO_RESTORE_CM_ID);
		call.request.wants_no_answer = true;
		call.request.cm_id.record = id->snapshot.record;
		call.request.cm_id.unread = id->unread_requests;
		err = err ?: shfi_tell(&call);
	}
	return err;
}
