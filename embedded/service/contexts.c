// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The members' contexts, the quota that they lease, and the driver's own commands. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "../../fabric/udp.h"
#include "service.h"

static struct shfi_context *find_context(struct shfi_exchange *exchange)
{
	return shfi_table_get(&exchange->member->contexts,
			      exchange->request->context);
}

int shfi_open_context(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct shfi_adapter *adapter =
		shfi_adapter_in_view(exchange->caller, request->device.index);
	struct shfi_member *member = exchange->member;
	struct shfi_context *context;
	int err;

	if (!adapter || (request->restores &&
			 request->device.ifindex != adapter->device.ifindex))
		return -ENODEV;
	context = calloc(1, sizeof(*context));
	if (!context)
		return -ENOMEM;
	err = shfi_fabric_open_context(
		&adapter->device, &context->fabric,
		&(struct shfi_get_context){ .abi_version = SHFI_ABI_VERSION },
		exchange->received.sender.uid);
	if (!err && (err = shfi_table_put(&member->contexts, context,
					  request->context)))
		shfi_fabric_close_context(&context->fabric);
	if (err) {
		free(context);
		return err;
	}
	context->member = member;
	context->number = request->context;
	LIST_INSERT_HEAD(&adapter->contexts, context, entry);
	exchange->answer.device.ifindex = adapter->device.ifindex;
	exchange->answer.device.attributes =
		(struct ib_uverbs_query_device_resp){
			SHFI_DEVICE_ATTRIBUTES(&adapter->device),
			.node_guid = adapter->device.guid,
			.max_sge = SHFI_MAX_SGE,
			.phys_port_cnt =
				shfi_ports_seen(&member->caller, adapter),
		};
	return 0;
}

void shfi_free_context(struct shfi_context *context)
{
	shfi_fabric_close_context(&context->fabric);
	shfi_table_remove(&context->member->contexts, context->number);
	LIST_REMOVE(context, entry);
	free(context);
}

int shfi_close_context(struct shfi_exchange *exchange)
{
	struct shfi_context *context = find_context(exchange);

	if (context)
		shfi_free_context(context);
	return context ? 0 : -ENODEV;
}

int shfi_query_port(struct shfi_exchange *exchange)
{
	struct ib_uverbs_query_port_resp *port = &exchange->answer.port;
	struct shfi_context *context = find_context(exchange);
	unsigned int number = exchange->request->port;
	struct shfi_fabric_device *device;

	if (!context)
		return -ENODEV;
	device = context->fabric.device;
	if (!number ||
	    number > shfi_ports_seen(exchange->caller, shfi_adapter_of(device)))
		return -EINVAL;
	*port = (struct ib_uverbs_query_port_resp){
		SHFI_PORT_ATTRIBUTES(device, number),
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	shfi_port_violations(device, number, &port->bad_pkey_cntr,
			     &port->qkey_viol_cntr);
	if (device->ifindex) {
		port->link_layer = IBV_LINK_LAYER_ETHERNET;
		port->port_cap_flags |= IBV_PORT_IP_BASED_GIDS;
		port->flags = IBV_QPF_GRH_REQUIRED;
	}
	return 0;
}

int shfi_lease(struct shfi_exchange *exchange)
{
	struct shfi_member *member = exchange->member;
	uint32_t quota = exchange->request->lease.quota;

	if (quota != SHFI_QUOTA_QPS && quota != SHFI_QUOTA_OBJECTS)
		return -EINVAL;
	return shfi_quota_change(member->credentials.uid, quota,
				 &member->leased[quota],
				 exchange->request->lease.amount);
}

/* Members make their endpoints and accept their links in other ways. */
static int call_fabric(struct shfi_exchange *exchange,
		       struct shfi_fabric_context *context,
		       struct shfi_call *call)
{
	struct shfi_fabric_endpoint *endpoint =
		exchange->member ?
			shfi_find_endpoint(exchange->member,
					   exchange->request->endpoint) :
			NULL;

	if (call->request.op == SHFI_OPEN_ENDPOINT ||
	    call->request.op == SHFI_ACCEPT_LINK)
		return -EOPNOTSUPP;
	if (call->request.op == SHFI_REPORT_QPS)
		return shfi_report_qps(call);
	if (call->request.op == SHFI_CONNECT)
		return endpoint ? shfi_connect_endpoint(endpoint, call) :
				  -EINVAL;
	if (exchange->request->endpoint)
		call->request.endpoint = endpoint ? endpoint->id : 0;
	return shfi_fabric_control(context, call);
}

/* A socket is lent only once it is safe from the service's death. */
static int lend_socket(struct shfi_exchange *exchange, struct shfi_call *call)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&shfi_fabric.endpoints, call->request.endpoint);
	int err = shfi_fill_vault() ?:
			  shfi_attach_copy(exchange, call->doorbell->fd);

	shfi_file_put(call->doorbell);
	if (call->request.op == SHFI_OPEN_RX_SOCKET)
		call->resp.socket.port = endpoint->rx_slot;
	return err;
}

int shfi_do_control(struct shfi_exchange *exchange)
{
	struct shfi_adapter *adapter = exchange->caller->adapter;
	/* A connection has no context, and so can only report, and change ports. */
	struct shfi_fabric_context none = { .fabric = &shfi_fabric },
				   *context = &none;
	struct shfi_call call = {
		.pid = exchange->received.sender.pid,
		.uid = exchange->received.sender.uid,
		/* All who share a fabric trust one another. */
		.may_administer = true,
		.request = exchange->request->control,
	};
	int err;

	if (exchange->member && call.request.op == SHFI_LOSE_CM_MESSAGES)
		return shfi_cm_set_loss(exchange);
	if (!exchange->member)
		none.device = &adapter->device;
	else if (find_context(exchange))
		context = &find_context(exchange)->fabric;
	else
		return -ENODEV;
	err = call_fabric(exchange, context, &call);
	if (!err && call.doorbell)
		err = lend_socket(exchange, &call);
	memcpy(&exchange->answer.control, &call.resp, call.resp_size);
	return err;
}
