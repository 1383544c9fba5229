// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The commands of the rdma_cm node. */
#include <infiniband/verbs.h>

#include "cm.h"

#define MAX_ACK_TIMEOUT 31

static int answer_number(struct shfi_cm_reply *reply, uint32_t number)
{
	reply->out.number = number;
	reply->size = sizeof(number);
	return 0;
}

static int create_id(struct shfi_cm_channel *channel,
		     const struct rdma_ucm_create_id *request,
		     struct shfi_cm_reply *reply)
{
	uint8_t qp_type = request->qp_type;
	struct shfi_cm_id *id;

	if (request->ps == RDMA_PS_TCP)
		qp_type = IBV_QPT_RC;
	else if (request->ps == RDMA_PS_UDP || request->ps == RDMA_PS_IPOIB)
		qp_type = IBV_QPT_UD;
	else if (request->ps != RDMA_PS_IB)
		return -EINVAL;
	id = shfi_cm_create_id(channel->device, request->ps, qp_type);
	if (!id)
		return -ENOMEM;
	id->uid = request->uid;
	shfi_cm_adopt(channel, id);
	return answer_number(reply, id->handle);
}

static int leave_group(struct shfi_cm_channel *channel, uint32_t handle,
		       struct shfi_cm_reply *reply)
{
	struct shfi_cm_group *group = shfi_cm_find_group(handle);

	if (!group || group->id->channel != channel)
		return -ENOENT;
	answer_number(reply, group->events_reported);
	shfi_cm_leave(group);
	return 0;
}

static int resolve_route(struct shfi_cm_id *id)
{
	if (id->state != SHFI_CM_ADDRESSED)
		return -EINVAL;
	id->state = SHFI_CM_ROUTED;
	shfi_cm_raise(id, SHFI_CM_ROUTE_RESOLVED, 0);
	return 0;
}

static int set_option(struct shfi_cm_id *id,
		      const struct rdma_ucm_set_option *option, int value)
{
	bool is_byte = option->optlen == sizeof(uint8_t);
	bool is_int = option->optlen == sizeof(int);

	/* There is only one path, so the path record that the application gives is ignored. */
	if (option->level == RDMA_OPTION_IB &&
	    option->optname == RDMA_OPTION_IB_PATH)
		return resolve_route(id);
	if (option->level != RDMA_OPTION_ID)
		return -ENOSYS;
	switch (option->optname) {
	case RDMA_OPTION_ID_TOS:
		if (!is_byte)
			return -EINVAL;
		/*
		 * The type of service goes into the path, so it has no effect once the route is
		 * resolved.
		 */
		if (id->state < SHFI_CM_ROUTED)
			id->type_of_service = value;
		return 0;
	case RDMA_OPTION_ID_REUSEADDR:
		if (!is_int || (id->state != SHFI_CM_IDLE &&
				(!value || id->state == SHFI_CM_LISTENING)))
			return -EINVAL;
		id->reuses_address = value;
		return 0;
	case RDMA_OPTION_ID_AFONLY:
		if (!is_int || id->state > SHFI_CM_BOUND)
			return -EINVAL;
		id->family_only = !!value;
		return 0;
	case RDMA_OPTION_ID_ACK_TIMEOUT:
		if (!is_byte || value > MAX_ACK_TIMEOUT ||
		    (id->qp_type != IBV_QPT_RC &&
		     id->qp_type != IBV_QPT_XRC_SEND))
			return -EINVAL;
		id->ack_timeout = value;
		return 0;
	default:
		return -ENOSYS;
	}
}

static int accept_peer(struct shfi_cm_id *id,
		       const struct rdma_ucm_accept *request)
{
	int err = shfi_cm_accept(id, &request->conn_param);

	if (!err && request->conn_param.valid)
		id->uid = request->uid;
	return err;
}

static int reject_peer(struct shfi_cm_id *id,
		       const struct rdma_ucm_reject *request)
{
	enum shfi_cm_reason reason = request->reason ?: SHFI_REJ_CONSUMER;

	if (reason != SHFI_REJ_CONSUMER && reason != SHFI_REJ_VENDOR_OPTION)
		return -EINVAL;
	return shfi_cm_reject(id, reason, request->private_data,
			      request->private_data_len);
}

static int migrate(struct shfi_cm_id *id, uint64_t cookie,
		   struct shfi_cm_reply *reply)
{
	struct shfi_cm_channel *to = shfi_cm_find_channel(cookie);

	if (!to)
		return -ENOENT;
	shfi_cm_migrate(id, to);
	return answer_number(reply, id->events_reported);
}

static int act_on(struct shfi_cm_id *id, const struct shfi_cm_request *request,
		  struct shfi_cm_reply *reply)
{
	const typeof(request->in) *in = &request->in;

	switch (request->command) {
	case RDMA_USER_CM_CMD_DESTROY_ID:
		answer_number(reply, id->events_reported);
		shfi_cm_destroy_id(id);
		return 0;
	case RDMA_USER_CM_CMD_BIND:
		return shfi_cm_bind(id, (const void *)&in->bind.addr,
				    request->source_is_local);
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		return shfi_cm_resolve(id, request);
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return resolve_route(id);
	case RDMA_USER_CM_CMD_QUERY:
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return 0; /* the description has the answer */
	case RDMA_USER_CM_CMD_CONNECT:
		return shfi_cm_connect(id, &in->connect.conn_param);
	case RDMA_USER_CM_CMD_LISTEN:
		return shfi_cm_listen(id, (int)in->listen.backlog);
	case RDMA_USER_CM_CMD_ACCEPT:
		return accept_peer(id, &in->accept);
	case RDMA_USER_CM_CMD_REJECT:
		return reject_peer(id, &in->reject);
	case RDMA_USER_CM_CMD_DISCONNECT:
		return shfi_cm_disconnect(id);
	case RDMA_USER_CM_CMD_NOTIFY:
		return in->notify.event == IBV_EVENT_COMM_EST ?
			       shfi_cm_establish(id) :
			       -EINVAL;
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		reply->size = sizeof(reply->out.number);
		return shfi_cm_join(id, &in->join_mcast, &reply->out.number);
	case RDMA_USER_CM_CMD_SET_OPTION:
		return set_option(id, &in->set_option, request->option_value);
	default:
		return migrate(id, request->cookie, reply);
	}
}

#define NAMES_ID(command, member)      \
	[RDMA_USER_CM_CMD_##command] = \
		offsetof(struct shfi_cm_request, in.member.id)

/*
 * The offset of the id's handle in each command. The older commands that take only IP addresses are
 * missing: librdmacm uses them only if it cannot bind an InfiniBand address.
 */
static const size_t id_offsets[] = {
	NAMES_ID(DESTROY_ID, destroy_id),
	NAMES_ID(BIND, bind),
	NAMES_ID(RESOLVE_ADDR, resolve_addr),
	NAMES_ID(RESOLVE_ROUTE, resolve_route),
	NAMES_ID(QUERY, query),
	NAMES_ID(CONNECT, connect),
	NAMES_ID(LISTEN, listen),
	NAMES_ID(ACCEPT, accept),
	NAMES_ID(REJECT, reject),
	NAMES_ID(DISCONNECT, disconnect),
	NAMES_ID(INIT_QP_ATTR, init_qp_attr),
	NAMES_ID(NOTIFY, notify),
	NAMES_ID(JOIN_MCAST, join_mcast),
	NAMES_ID(SET_OPTION, set_option),
	NAMES_ID(MIGRATE_ID, migrate_id),
};

static int dispatch(struct shfi_cm_channel *channel,
		    const struct shfi_cm_request *request,
		    struct shfi_cm_reply *reply)
{
	uint32_t command = request->command, handle;
	struct shfi_cm_id *id;

	switch (command) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		return create_id(channel, &request->in.create_id, reply);
	case RDMA_USER_CM_CMD_LEAVE_MCAST:
		return leave_group(channel, request->in.destroy_id.id, reply);
	case SHFI_CM_FIND_LISTENER:
		return shfi_cm_report_listener(channel->device,
					       request->in.listen.id, reply);
	case SHFI_CM_ASK_COOKIE:
		reply->out.cookie = channel->cookie;
		return 0;
	case RDMA_USER_CM_CMD_GET_EVENT:
		reply->size = sizeof(reply->out.event);
		id = shfi_cm_take_event(channel, &reply->out.event);
		shfi_cm_token_taken(channel);
		reply->description.handle = id ? id->handle : 0;
		return id ? 0 : -EAGAIN;
	case SHFI_CM_TOOK_TOKEN:
		shfi_cm_token_taken(channel);
		return 0;
	}
	if (command >= sizeof(id_offsets) / sizeof(*id_offsets) ||
	    !id_offsets[command])
		return -ENOSYS;
	memcpy(&handle, (const char *)request + id_offsets[command],
	       sizeof(handle));
	id = shfi_table_get(&shfi_cm_ids, handle);
	if (!id || id->channel != channel)
		return -ENOENT;
	reply->description.handle = handle;
	return act_on(id, request, reply);
}

void shfi_cm_command(struct shfi_cm_channel *channel,
		     const struct shfi_cm_request *request,
		     struct shfi_cm_reply *reply)
{
	const struct shfi_cm_id *id;

	reply->error = -dispatch(channel, request, reply);
	shfi_cm_deliver();
	/*
	 * Look the id up again: the command may have destroyed it, or migrated it to another
	 * channel.
	 */
	id = shfi_table_get(&shfi_cm_ids, reply->description.handle);
	if (id && id->channel == channel)
		shfi_cm_describe(id, &reply->description);
	else
		reply->description.handle = 0;
	reply->token_is_stale = channel->token_is_out &&
				TAILQ_EMPTY(&channel->events);
}
