// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The commands of the rdma_cm node that a process cannot do by itself. */
#include <infiniband/verbs.h>

#include "cm.h"

static int create_id(struct shfi_exchange *exchange, struct shfi_cm_user *user)
{
	const struct rdma_ucm_create_id *request =
		&exchange->request->cm.in.create_id;
	struct shfi_adapter *adapter =
		shfi_adapter_in_view(exchange->caller, 0);
	uint8_t qp_type = request->qp_type;
	struct shfi_cm_id *id;

	if (request->ps == RDMA_PS_TCP)
		qp_type = IBV_QPT_RC;
	else if (request->ps == RDMA_PS_UDP || request->ps == RDMA_PS_IPOIB)
		qp_type = IBV_QPT_UD;
	else if (request->ps != RDMA_PS_IB)
		return -EINVAL;
	if (!adapter)
		return -ENODEV;
	id = shfi_cm_create_id(user, &adapter->device, request->ps, qp_type);
	if (!id)
		return -ENOMEM;
	id->uid = request->uid;
	exchange->answer.number = id->handle;
	return 0;
}

/* No service records are registered, so the subnet administrator finds none. */
static int resolve_service(struct shfi_cm_id *id)
{
	if (id->state != SHFI_CM_BOUND || !id->has_device)
		return -EINVAL;
	if (id->ifindex)
		return -EOPNOTSUPP;
	shfi_cm_raise(id, SHFI_CM_ADDRINFO_ERROR, -ENOENT);
	return 0;
}

static int resolve_route(struct shfi_cm_id *id, uint32_t timeout_ms)
{
	if (id->state != SHFI_CM_ADDRESSED || id->asks_for_path)
		return -EINVAL;
	if (!id->ifindex) {
		shfi_cm_ask_for_path(id, timeout_ms);
		return 0;
	}
	shfi_cm_assume_path(id);
	id->state = SHFI_CM_ROUTED;
	shfi_cm_raise(id, SHFI_CM_ROUTE_RESOLVED, 0);
	return 0;
}

static int set_option(struct shfi_cm_id *id,
		      const struct rdma_ucm_set_option *option, int value)
{
	bool is_byte = option->optlen == sizeof(uint8_t);
	bool is_int = option->optlen == sizeof(int);

	/* The path record that the application gives is ignored, and the route is resolved anew. */
	if (option->level == RDMA_OPTION_IB &&
	    option->optname == RDMA_OPTION_IB_PATH)
		return resolve_route(id, 0);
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
		if (!is_byte || value > SHFI_CM_MAX_ACK_TIMEOUT ||
		    (id->qp_type != IBV_QPT_RC &&
		     id->qp_type != IBV_QPT_XRC_SEND))
			return -EINVAL;
		id->ack_timeout = value;
		id->has_own_ack_timeout = true;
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

static int act_on(struct shfi_cm_id *id, const struct shfi_cm_request *request)
{
	const typeof(request->in) *in = &request->in;

	switch (request->command) {
	case RDMA_USER_CM_CMD_DESTROY_ID:
		shfi_cm_destroy_id(id);
		return 0;
	case RDMA_USER_CM_CMD_BIND:
		return shfi_cm_bind(id, (const void *)&in->bind.addr,
				    request->source_is_local);
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		return shfi_cm_resolve(id, request);
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return resolve_route(id, in->resolve_route.timeout_ms);
	case SHFI_CM_RESOLVE_IB_SERVICE:
		return resolve_service(id);
	case RDMA_USER_CM_CMD_QUERY:
		return 0; /* the snapshot has the answer */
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
		return shfi_cm_join(id, &in->join_mcast, request->option_value);
	case RDMA_USER_CM_CMD_LEAVE_MCAST:
		shfi_cm_leave(id, request->option_value);
		return 0;
	case RDMA_USER_CM_CMD_SET_OPTION:
		return set_option(id, &in->set_option, request->option_value);
	case SHFI_CM_TOOK_REQUEST:
		id->unread -= id->unread > 0;
		return 0;
	default:
		return -ENOSYS;
	}
}

int shfi_cm_command(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct shfi_cm_user *user = shfi_cm_user_of(exchange->member);
	struct shfi_cm_id *id;
	int err = -ENOENT;

	if (!user)
		return -ENOMEM;
	exchange->answer.number = request->handle;
	if (request->cm.command == RDMA_USER_CM_CMD_CREATE_ID)
		err = create_id(exchange, user);
	else if ((id = shfi_table_get(&user->ids, request->handle)))
		err = act_on(id, &request->cm);
	shfi_cm_deliver();
	/* Last, so that its snapshot goes with the answer. The command may have destroyed it. */
	id = shfi_table_get(&user->ids, exchange->answer.number);
	if (id && !request->wants_no_answer)
		shfi_cm_touch(id);
	return err;
}
