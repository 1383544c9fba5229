// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's own methods, and the one standard method that libibverbs needs. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <sys/param.h>
#include <unistd.h>

#include "objects.h"

static bool is_for_endpoint(uint32_t op)
{
	return op >= SHFI_CLOSE_ENDPOINT && op <= SHFI_OPEN_GROUP &&
	       op != SHFI_FIND_PATH;
}

static bool lends_socket(uint32_t op)
{
	return op >= SHFI_OPEN_RX_SOCKET && op <= SHFI_OPEN_GROUP;
}

/* The service gives the slot of a receive socket in the place of its port. */
static int take_socket(struct shfi_endpoint *endpoint,
		       struct shfi_service_call *call,
		       struct shfi_socket_resp *resp)
{
	if (call->received.fd_count != 1)
		return -EIO;
	resp->attachment = (struct shfi_attachment){
		.memory_fd = -1,
		.sock_fd = call->received.fds[--call->received.fd_count]
	};
	if (call->request.control.op == SHFI_OPEN_RX_SOCKET) {
		endpoint->rx_slot = resp->port;
		shfi_hold_number(SHFI_RESERVED_RX_SLOT, endpoint->rx_slot,
				 true);
	}
	return 0;
}

static int control_in_service(struct shfi_exchange *exchange, uint32_t number)
{
	const struct shfi_control *request =
		&exchange->request.driver_in.control;
	union shfi_control_resp *resp = &exchange->reply.driver_out.control;
	struct shfi_context *context = exchange->node->context;
	struct shfi_endpoint *endpoint;
	struct shfi_service_call call;
	int err;

	shfi_begin_call(&call, SHFI_DO_CONTROL);
	call.request.context = context->number;
	call.request.endpoint = number;
	call.request.control = *request;
	if (request->op == SHFI_DROP_LINK) {
		shfi_tell(&call);
		return 0;
	}
	err = shfi_ask(&call);
	if (err)
		return err == -EAGAIN && request->op == SHFI_CONNECT ?
			       SHFI_TRY_AGAIN :
			       err;
	*resp = call.answer.control;
	/* A new service may have refused the endpoint during the call. */
	endpoint = shfi_find_endpoint(context, number);
	if (number && !endpoint)
		err = -ENODEV;
	else if (request->op == SHFI_CONNECT)
		err = shfi_await_link(endpoint, resp->connect.link);
	else if (request->op == SHFI_LOSE_CM_MESSAGES)
		resp->attachment = (struct shfi_attachment){ .memory_fd = -1,
							     .sock_fd = -1 };
	else if (lends_socket(request->op))
		err = take_socket(endpoint, &call, &resp->socket);
	shfi_close_envelope(&call.received);
	return err;
}

static int control(struct shfi_exchange *exchange)
{
	const struct shfi_control *request =
		&exchange->request.driver_in.control;
	union shfi_control_resp *resp = &exchange->reply.driver_out.control;
	struct shfi_context *context = exchange->node->context;
	struct shfi_endpoint *endpoint =
		shfi_find_endpoint(context, request->endpoint);

	if (is_for_endpoint(request->op) && !endpoint)
		return -EINVAL;
	switch (request->op) {
	case SHFI_QUERY_CONTEXT:
		resp->context.identity = context->fabric.identity;
		return 0;
	case SHFI_OPEN_ENDPOINT:
		return shfi_open_endpoint(context, &resp->open_endpoint);
	case SHFI_CLOSE_ENDPOINT:
		shfi_close_endpoint(endpoint, false);
		return 0;
	case SHFI_ACCEPT_LINK:
		return shfi_accept_link(endpoint, &resp->accept_link);
	case SHFI_DROP_LINK:
		if (!shfi_forget_link(endpoint, request->link))
			return -ENOENT;
		break;
	case SHFI_OPEN_CM_TAP:
		return -EOPNOTSUPP;
	}
	return control_in_service(
		exchange, is_for_endpoint(request->op) ? request->endpoint : 0);
}

static int raise_event(struct shfi_exchange *exchange, enum shfi_kind kind)
{
	const struct shfi_event *event = &exchange->request.driver_in.event;
	struct shfi_object *object =
		shfi_find(exchange, kind, exchange->request.selector);

	if (!object ||
	    !shfi_fabric_may_raise(exchange->request.method, event->type))
		return -EINVAL;
	if (kind == SHFI_KIND_XRCD)
		return shfi_raise_on_target(object, *event);
	shfi_raise(event->type == SHFI_EVENT_COMPLETION ? &object->completions :
							  &object->async,
		   event->type);
	return 0;
}

/* A context's events go to its first queue. Each ibv_import_device() opens another, which stays silent. */
static int open_event_queue(struct shfi_exchange *exchange)
{
	struct shfi_context *context = exchange->node->context;
	int fd = shfi_open_queue();

	if (fd < 0)
		return fd;
	if (!context->async &&
	    !(context->async = shfi_find_channel(
		      fd, sizeof(struct ib_uverbs_async_event_desc)))) {
		close(fd);
		return -ENOMEM;
	}
	exchange->reply.out.number = fd;
	return 0;
}

int shfi_do_method(struct shfi_exchange *exchange)
{
	struct shfi_object *object;

	if (exchange->request.object == UVERBS_OBJECT_ASYNC_EVENT)
		return open_event_queue(exchange);

	switch (exchange->request.method) {
	case SHFI_METHOD_CONTROL:
		return control(exchange);
	case SHFI_METHOD_MAP_XRCD:
		object = shfi_find(exchange, SHFI_KIND_XRCD,
				   exchange->request.selector);
		return object ? shfi_map_domain(object,
						&exchange->reply.driver_out
							 .control.attachment) :
				-EINVAL;
	case SHFI_METHOD_MR_KEY:
		object = shfi_find(exchange, SHFI_KIND_MR,
				   exchange->request.selector);
		exchange->reply.driver_out.key = object ? object->key : 0;
		return object ? 0 : -ENOENT;
	case SHFI_METHOD_CQ_EVENT:
		return raise_event(exchange, SHFI_KIND_CQ);
	case SHFI_METHOD_QP_EVENT:
		return raise_event(exchange, SHFI_KIND_QP);
	case SHFI_METHOD_SRQ_EVENT:
		return raise_event(exchange, SHFI_KIND_SRQ);
	case SHFI_METHOD_XRCD_EVENT:
		return raise_event(exchange, SHFI_KIND_XRCD);
	default:
		return -EPROTONOSUPPORT;
	}
}
