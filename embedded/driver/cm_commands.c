// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The commands that librdmacm writes to the rdma_cm node. */
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cm.h"
#include <common/clock.h>

/* A peer on this host mostly answers in less time than it takes to wake two threads. */
#define SPIN_TIME (50 * SHFI_US)

struct command {
	int fd;
	const struct shfi_socket_name *name;
	struct shfi_cm_channel *channel;
	struct shfi_cm_id *id;
	struct shfi_service_call call;
	uint32_t size; /* of @out */
	union {
		uint32_t number; /* a lone handle or count */
		struct rdma_ucm_event_resp event;
		struct rdma_ucm_query_addr_resp query;
	} out;
};

#define IN(command) (&(command)->call.request.cm.in)

/* Whether an interface has this address. The service knows the loopback ones. */
static bool is_local(const void *storage)
{
	const union shfi_cm_address *address = storage;
	struct ifaddrs *interfaces;
	bool found = false;

	if ((address->family != AF_INET && address->family != AF_INET6) ||
	    shfi_cm_is_wildcard(address) || shfi_cm_is_loopback(address) ||
	    getifaddrs(&interfaces))
		return false;
	for (struct ifaddrs *each = interfaces; each && !found;
	     each = each->ifa_next)
		found = each->ifa_addr &&
			shfi_cm_same_host(address,
					  (const void *)each->ifa_addr);
	freeifaddrs(interfaces);
	return found;
}

static int answer(struct command *command, const void *data, size_t size)
{
	memcpy(&command->out, data, size);
	command->size = size;
	return 0;
}

static int answer_number(struct command *command, uint32_t number)
{
	return answer(command, &number, sizeof(number));
}

static int create_id(struct command *command)
{
	int err = shfi_ask(&command->call);
	struct shfi_cm_id *id;

	if (err)
		return err;
	id = shfi_table_get(&shfi_cm_ids, command->call.answer.number);
	if (!id || id->is_claimed)
		return -ENOMEM;
	id->uid = IN(command)->create_id.uid;
	shfi_cm_adopt(command->channel, id);
	return answer_number(command, command->call.answer.number);
}

/* The snapshot follows every change to the id, but not a change to its port. */
static int refresh(struct command *command)
{
	if (command->id->address_changes == shfi_address_changes())
		return 0;
	shfi_cm_begin_call(&command->call, RDMA_USER_CM_CMD_QUERY,
			   command->id->snapshot.handle);
	return shfi_ask(&command->call);
}

static int query(struct command *command)
{
	/* librdmacm then finds the device by its GUID alone. */
	size_t address_size =
		offsetof(struct rdma_ucm_query_addr_resp, ibdev_index);
	const struct shfi_cm_description *id =
		&command->id->snapshot.description;
	uint32_t option = IN(command)->query.option;
	int err = refresh(command);

	if (err)
		return err;
	switch (option) {
	case RDMA_USER_CM_QUERY_ADDR:
		return answer(command, &id->addresses, address_size);
	case RDMA_USER_CM_QUERY_GID:
		return answer(command, &id->gids, address_size);
	case RDMA_USER_CM_QUERY_PATH:
		return answer(command, &id->paths, sizeof(id->paths));
	default:
		return -ENOSYS;
	}
}

static int init_qp_attr(struct command *command)
{
	uint32_t state = IN(command)->init_qp_attr.qp_state;
	struct shfi_cm_qp_attr *qp =
		&command->id->snapshot.description
			 .qp[MIN(state - IBV_QPS_INIT, 3U)];
	int err = state > IBV_QPS_ERR ? -EINVAL : refresh(command);

	if (err || qp->error)
		return err ?: -EINVAL;
	qp->attr.qp_state = state;
	return answer(command, &qp->attr, sizeof(qp->attr));
}

/* The uid is given first, as an event for the id may come with the answer. */
static int accept_peer(struct command *command)
{
	uint64_t old = command->id->uid;
	int err;

	if (IN(command)->accept.conn_param.valid)
		command->id->uid = IN(command)->accept.uid;
	err = shfi_ask(&command->call);
	if (err)
		command->id->uid = old;
	return err;
}

static int join_group(struct command *command)
{
	struct shfi_cm_group *group = calloc(1, sizeof(*group));
	int err;

	if (!group || shfi_table_add(&shfi_cm_groups, group, &group->handle)) {
		free(group);
		return -ENOMEM;
	}
	group->id = command->id;
	group->uid = IN(command)->join_mcast.uid;
	LIST_INSERT_HEAD(&command->id->groups, group, entry);
	command->call.request.cm.option_value = (int32_t)group->handle;
	err = shfi_ask(&command->call) ?: answer_number(command, group->handle);
	if (err)
		shfi_cm_leave_group(group);
	return err;
}

static int leave_group(struct command *command)
{
	struct shfi_cm_group *group =
		shfi_table_get(&shfi_cm_groups, IN(command)->destroy_id.id);

	if (!group || group->id->channel != command->channel)
		return -ENOENT;
	answer_number(command, group->events_reported);
	shfi_cm_begin_call(&command->call, RDMA_USER_CM_CMD_LEAVE_MCAST,
			   group->id->snapshot.handle);
	command->call.request.cm.option_value = (int32_t)group->handle;
	command->call.request.wants_no_answer = true;
	shfi_cm_leave_group(group);
	shfi_tell(&command->call);
	return 0;
}

static int write_event(struct command *command)
{
	const typeof(IN(command)->write_event) *request =
		&IN(command)->write_event;
	struct rdma_ucm_event_resp resp = { .id = request->id,
					    .event = request->event,
					    .status = request->status };

	if (request->event != SHFI_CM_USER &&
	    request->event != SHFI_CM_INTERNAL)
		return -EINVAL;
	memcpy(&resp.param, &request->argument, sizeof(request->argument));
	return shfi_cm_queue_event(command->id, &resp) ? 0 : -ENOMEM;
}

/* The command is written to the new channel, and names the id's present one. */
static int migrate(struct command *command)
{
	int old_fd = (int)IN(command)->migrate_id.fd;
	struct shfi_cm_id *id =
		shfi_table_get(&shfi_cm_ids, IN(command)->migrate_id.id);
	struct shfi_socket_name name;
	struct shfi_node *old = shfi_read_socket_name(old_fd, &name) ?
					shfi_find_node(&name) :
					NULL;

	if (!old || !old->channel)
		return -EINVAL;
	if (!id || id->channel != old->channel)
		return -ENOENT;
	shfi_cm_migrate(id, command->channel);
	shfi_cm_update_token(old->channel, old_fd);
	return answer_number(command, id->events_reported);
}

static int act_on_id(struct command *command)
{
	struct shfi_cm_id *id = command->id;

	switch (command->call.request.cm.command) {
	case RDMA_USER_CM_CMD_DESTROY_ID:
		answer_number(command, id->events_reported);
		shfi_cm_destroy_id(id);
		return 0;
	case RDMA_USER_CM_CMD_QUERY:
		return query(command);
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return init_qp_attr(command);
	case RDMA_USER_CM_CMD_ACCEPT:
		return accept_peer(command);
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		return join_group(command);
	case SHFI_CM_WRITE_EVENT:
		return write_event(command);
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		/* Otherwise a program could repeat a failing call, and queue events without limit. */
		if (!TAILQ_EMPTY(&id->events) &&
		    TAILQ_FIRST(&id->events)->resp.event < SHFI_CM_USER)
			return -EBUSY;
		break;
	case RDMA_USER_CM_CMD_BIND:
		id->is_bound = true;
		break;
	}
	return shfi_ask(&command->call);
}

#define NAMES_ID(command, member) \
	[command] = offsetof(struct shfi_cm_request, in.member.id)

/*
 * The offset of the id's handle in each command. The older commands that take only IP addresses are
 * missing: librdmacm uses them only if it cannot bind an InfiniBand address.
 */
static const size_t id_offsets[] = {
	NAMES_ID(RDMA_USER_CM_CMD_DESTROY_ID, destroy_id),
	NAMES_ID(RDMA_USER_CM_CMD_BIND, bind),
	NAMES_ID(RDMA_USER_CM_CMD_RESOLVE_ADDR, resolve_addr),
	NAMES_ID(RDMA_USER_CM_CMD_RESOLVE_ROUTE, resolve_route),
	NAMES_ID(RDMA_USER_CM_CMD_QUERY, query),
	NAMES_ID(RDMA_USER_CM_CMD_CONNECT, connect),
	NAMES_ID(RDMA_USER_CM_CMD_LISTEN, listen),
	NAMES_ID(RDMA_USER_CM_CMD_ACCEPT, accept),
	NAMES_ID(RDMA_USER_CM_CMD_REJECT, reject),
	NAMES_ID(RDMA_USER_CM_CMD_DISCONNECT, disconnect),
	NAMES_ID(RDMA_USER_CM_CMD_INIT_QP_ATTR, init_qp_attr),
	NAMES_ID(RDMA_USER_CM_CMD_NOTIFY, notify),
	NAMES_ID(RDMA_USER_CM_CMD_JOIN_MCAST, join_mcast),
	NAMES_ID(RDMA_USER_CM_CMD_SET_OPTION, set_option),
	NAMES_ID(SHFI_CM_RESOLVE_IB_SERVICE, resolve_route),
	NAMES_ID(SHFI_CM_WRITE_EVENT, write_event),
};

static int dispatch(struct command *command)
{
	struct shfi_service_request *request = &command->call.request;
	uint32_t number = request->cm.command;

	switch (number) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		return create_id(command);
	case RDMA_USER_CM_CMD_LEAVE_MCAST:
		return leave_group(command);
	case RDMA_USER_CM_CMD_MIGRATE_ID:
		return migrate(command);
	case RDMA_USER_CM_CMD_GET_EVENT:
		command->size = sizeof(command->out.event);
		if (TAILQ_EMPTY(&command->channel->events))
			shfi_read_notices();
		return shfi_cm_next_event(command->channel,
					  &command->out.event) ?
			       0 :
			       -EAGAIN;
	}
	if (number >= ARRAY_SIZE(id_offsets) || !id_offsets[number])
		return number >= ARRAY_SIZE(id_offsets) ? -EINVAL : -ENOSYS;
	memcpy(&request->handle,
	       (const char *)&request->cm + id_offsets[number],
	       sizeof(request->handle));
	command->id = shfi_table_get(&shfi_cm_ids, request->handle);
	return command->id && command->id->channel == command->channel ?
		       act_on_id(command) :
		       -ENOENT;
}

/* With the mutex held. */
static int perform(struct command *command)
{
	struct shfi_node *node = shfi_find_node(command->name);
	int err;

	/* Linux serves only the opener's credentials, and fork() gives a child its own. */
	if (!node || command->name->opener != shfi_driver.pid)
		return -EACCES;
	command->channel = node->channel;
	err = dispatch(command);
	shfi_cm_update_token(node->channel, command->fd);
	return err;
}

/* Reads the service's notices in place of the driver's thread, for a moment. */
static int spin_for_event(struct command *command, int *cancel_state)
{
	uint64_t end = shfi_now() + SPIN_TIME;
	int err = -EAGAIN;

	shfi_mute_notices(true);
	while (err == -EAGAIN && shfi_now() < end) {
		shfi_unlock_driver(*cancel_state);
		sched_yield();
		*cancel_state = shfi_lock_driver();
		err = perform(command);
	}
	shfi_mute_notices(false);
	return err;
}

static int perform_locked(struct command *command, bool may_spin)
{
	int cancel_state = shfi_lock_driver(), err = perform(command);

	if (err == -EAGAIN && may_spin &&
	    !(fcntl(command->fd, F_GETFL) & O_NONBLOCK))
		err = spin_for_event(command, &cancel_state);
	shfi_unlock_driver(cancel_state);
	return err;
}

/* Blocking, signals and cancellation are all those of the recv(). */
static int await_event(struct command *command)
{
	int err = perform_locked(command, true);
	char token;

	while (err == -EAGAIN) {
		ssize_t got = recv(command->fd, &token, 1, MSG_PEEK);

		if (got <= 0)
			return got ? -errno : -EIO;
		err = perform_locked(command, false);
	}
	return err;
}

static void close_copy(void *fd)
{
	close(*(int *)fd);
}

/*
 * In Linux a reader keeps its channel from the start of its call, even if the descriptor is closed.
 * So the copy is made before any wait, even that for the mutex.
 */
static int get_event(struct command *command)
{
	int copy = fcntl(command->fd, F_DUPFD_CLOEXEC, 0), err;

	/* It has been closed since this call began, so no event will ever come. */
	if (copy < 0 && errno == EBADF)
		return pause() ? -errno : 0;
	if (copy < 0)
		return await_event(command);
	command->fd = copy;
	pthread_cleanup_push(close_copy, &copy);
	err = await_event(command);
	pthread_cleanup_pop(false);
	SHFI_UNCANCELLED(close(copy));
	return err;
}

/* Adds what only the caller can work out. */
static void complete_request(struct shfi_cm_request *request)
{
	const struct rdma_ucm_set_option *option = &request->in.set_option;
	const void *value = (const void *)(uintptr_t)option->optval;

	switch (request->command) {
	case RDMA_USER_CM_CMD_BIND:
		request->source_is_local = is_local(&request->in.bind.addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		request->source_is_local =
			is_local(&request->in.resolve_addr.src_addr);
		request->destination_is_local =
			is_local(&request->in.resolve_addr.dst_addr);
		break;
	case RDMA_USER_CM_CMD_SET_OPTION:
		if (option->optlen == sizeof(uint8_t))
			request->option_value = *(const uint8_t *)value;
		else if (option->optlen == sizeof(int32_t))
			memcpy(&request->option_value, value, sizeof(int32_t));
		break;
	}
}

int shfi_cm_write(int fd, const struct shfi_socket_name *name, const void *data,
		  size_t size)
{
	struct command command;
	struct shfi_cm_request *request = &command.call.request.cm;
	struct rdma_ucm_cmd_hdr header;
	uint64_t response;
	int err;

	if (size < sizeof(header))
		return -EINVAL;
	memcpy(&header, data, sizeof(header));
	if (header.in > size - sizeof(header))
		return -EINVAL;
	command.fd = fd;
	command.name = name;
	command.size = 0;
	shfi_cm_begin_call(&command.call, header.cmd, 0);
	memcpy(&request->in, (const char *)data + sizeof(header),
	       MIN(header.in, sizeof(request->in)));
	/* Every other command that has a response begins with its address. */
	response = header.cmd == RDMA_USER_CM_CMD_CREATE_ID ?
			   request->in.create_id.response :
			   request->in.query.response;
	SHFI_UNCANCELLED(complete_request(request));
	err = header.cmd == RDMA_USER_CM_CMD_GET_EVENT ?
		      get_event(&command) :
		      perform_locked(&command, false);
	if (!err && command.size)
		memcpy((void *)(uintptr_t)response, &command.out,
		       MIN(command.size, header.out));
	return err;
}
