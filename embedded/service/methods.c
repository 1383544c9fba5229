// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The driver's own methods, and the one standard method that libibverbs needs. */
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>

#include "objects.h"

static void attach_file(struct shfi_exchange *exchange, struct shfi_file *file,
			int32_t *field)
{
	int fd;

	*field = -1;
	if (!file)
		return;
	fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0)
		shfi_attach_fd(exchange, fd, field);
	else
		exchange->reply.driver_out.control.attachment.error = errno;
	shfi_file_put(file);
}

static int call_fabric(struct shfi_exchange *exchange)
{
	union shfi_control_resp *resp = &exchange->reply.driver_out.control;
	struct shfi_object *xrcd =
		shfi_find(exchange, SHFI_KIND_XRCD, exchange->request.selector);
	struct shfi_call call = {
		.pid = exchange->received.sender.pid,
		.uid = exchange->received.sender.uid,
		/* All who share a fabric trust one another. */
		.may_administer = true,
		.request = exchange->request.driver_in.control,
	};
	int err = -EINVAL;

	if (exchange->request.method == SHFI_METHOD_CONTROL)
		err = shfi_fabric_control(&(*exchange->context)->fabric, &call);
	else if (xrcd)
		err = shfi_fabric_map_xrcd(shfi_domain_fabric(xrcd->domain),
					   &call);
	if (err)
		return err;
	if (call.port_events)
		shfi_show_port_change(exchange->adapter,
				      call.request.port.number,
				      call.port_events);
	memcpy(resp, &call.resp, call.resp_size);
	if (call.memory || call.doorbell) {
		attach_file(exchange, call.memory, &resp->attachment.memory_fd);
		attach_file(exchange, call.doorbell, &resp->attachment.sock_fd);
	}
	return 0;
}

static int tell_key(struct shfi_exchange *exchange)
{
	struct shfi_object *mr =
		shfi_find(exchange, SHFI_KIND_MR, exchange->request.selector);

	if (!mr)
		return -ENOENT;
	exchange->reply.driver_out.key = mr->key;
	return 0;
}

static int raise_event(struct shfi_exchange *exchange, enum shfi_kind kind)
{
	const struct shfi_event *event = &exchange->request.driver_in.event;
	struct shfi_object *object =
		shfi_find(exchange, kind, exchange->request.selector);

	if (!object ||
	    !shfi_fabric_may_raise(exchange->request.method, event->type))
		return -EINVAL;
	if (kind != SHFI_KIND_XRCD)
		shfi_raise(event->type == SHFI_EVENT_COMPLETION ?
				   &object->completions :
				   &object->async,
			   event->type);
	else if (shfi_domain_fabric(object->domain)->numbers.uid ==
		 exchange->received.sender.uid)
		shfi_raise_on_target(object->domain, event);
	return 0;
}

/*
 * A context's events go to its first async queue. Each ibv_import_device() opens another queue,
 * which only has to stay silent, so a completion channel with no CQ serves for it.
 */
static int open_event_queue(struct shfi_exchange *exchange)
{
	struct shfi_context *context = *exchange->context;
	int fd = context->async ? shfi_open_comp_channel() :
				  shfi_open_async_channel(context->fabric.uid,
							  &context->async);

	if (fd < 0)
		return fd;
	shfi_attach_fd(exchange, fd, &exchange->reply.out.number);
	return 0;
}

int shfi_do_method(struct shfi_exchange *exchange)
{
	if (exchange->request.object == UVERBS_OBJECT_ASYNC_EVENT)
		return open_event_queue(exchange);

	switch (exchange->request.method) {
	case SHFI_METHOD_CONTROL:
	case SHFI_METHOD_MAP_XRCD:
		return call_fabric(exchange);
	case SHFI_METHOD_MR_KEY:
		return tell_key(exchange);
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
