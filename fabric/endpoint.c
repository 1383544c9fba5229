// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Endpoints, and the QP numbers that they own. */
#include "udp.h"

static void free_endpoint(struct shfi_fabric_endpoint *endpoint)
{
	shfi_numbers_destroy(&endpoint->numbers);
	shfi_file_put(endpoint->numbers.memory);
	shfi_table_destroy(&endpoint->links);
	shfi_file_put(endpoint->notice);
	shfi_fabric_uncharge(endpoint->context, SHFI_RESOURCE_ENDPOINT);
	shfi_free(endpoint);
}

static int start_endpoint(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call)
{
	struct shfi_table *endpoints = &endpoint->context->fabric->endpoints;
	struct shfi_file *ends[2];
	int err;

	endpoint->numbers.memory = shfi_memory_create(
		"softhfi-endpoint", sizeof(struct shfi_endpoint_memory));
	if (!endpoint->numbers.memory)
		return -ENOMEM;
	err = shfi_doorbell_create(ends);
	if (err)
		return err;
	endpoint->notice = ends[0];
	err = shfi_table_add(endpoints, endpoint, &endpoint->id);
	if (err)
		goto err_doorbell;
	if (!endpoint->context->is_kernel &&
	    !(endpoint->watch = shfi_watch_process(endpoint, call))) {
		err = -ENOMEM;
		goto err_table;
	}
	call->doorbell = ends[1];
	return 0;

err_table:
	shfi_table_remove(endpoints, endpoint->id);
err_doorbell:
	shfi_file_put(ends[1]);
	return err;
}

int shfi_fabric_open_endpoint(struct shfi_fabric_context *context,
			      struct shfi_call *call)
{
	int err = context->device->gone ?
			  -ENODEV :
			  shfi_fabric_charge(context, SHFI_RESOURCE_ENDPOINT);
	struct shfi_fabric_endpoint *endpoint;

	if (err)
		return err;
	endpoint = shfi_zalloc(sizeof(*endpoint));
	if (!endpoint) {
		shfi_fabric_uncharge(context, SHFI_RESOURCE_ENDPOINT);
		return -ENOMEM;
	}
	endpoint->context = context;
	endpoint->pid = call->pid;
	endpoint->uid = call->uid;
	endpoint->links = SHFI_TABLE(16, 2 * SHFI_MAX_LINKS,
				     context->is_kernel ? SHFI_KERNEL_LINKS :
							  SHFI_MAX_LINKS);
	endpoint->numbers.fabric = context->fabric;
	endpoint->numbers.endpoint = endpoint;
	endpoint->numbers.uid = context->uid;
	endpoint->numbers.rotation = shfi_random();
	endpoint->numbers.qps = SHFI_QP_TABLE;
	err = start_endpoint(endpoint, call);
	if (err) {
		free_endpoint(endpoint);
		return err;
	}
	shfi_device_tell(endpoint, false);
	call->memory = shfi_file_get(endpoint->numbers.memory);
	call->resp.open_endpoint.endpoint = endpoint->id;
	call->resp.open_endpoint.direct_route =
		shfi_fabric_direct_route(context->fabric);
	call->resp.open_endpoint.subnet_size = context->fabric->subnet->size;
	call->resp_size = sizeof(call->resp.open_endpoint);
	return 0;
}

void shfi_fabric_close_endpoint(struct shfi_fabric_endpoint *endpoint)
{
	struct shfi_fabric *fabric = endpoint->context->fabric;

	if (endpoint->watch)
		shfi_unwatch_process(endpoint->watch);
	/* Tell the provider: its process may live on, and losing a link does not fail idle QPs. */
	shfi_device_tell(endpoint, true);
	shfi_fabric_drop_links(endpoint);
	if (endpoint->rx_slot)
		shfi_udp_take_back(endpoint);
	shfi_fabric_keep_counters(endpoint);
	shfi_table_remove(&fabric->endpoints, endpoint->id);
	endpoint->id = 0;
	/*
	 * Drop the doorbell now. The process may have sent the context's own descriptor down it,
	 * which would keep the context open for ever.
	 */
	shfi_file_put(endpoint->notice);
	endpoint->notice = NULL;
	if (!endpoint->numbers.qps.count)
		free_endpoint(endpoint);
}

struct shfi_fabric_endpoint *
shfi_fabric_endpoint(struct shfi_fabric_context *context, __u32 id)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&context->fabric->endpoints, id);

	return endpoint && endpoint->context == context ? endpoint : NULL;
}

int shfi_fabric_add_qp(struct shfi_fabric_context *context,
		       const struct shfi_create_qp *request, __u32 type,
		       struct shfi_fabric_qp *qp)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_fabric_endpoint(context, request->endpoint);

	return shfi_numbers_add_charged(
		context, endpoint ? &endpoint->numbers : NULL, type, qp);
}

void shfi_fabric_remove_qp(struct shfi_fabric_qp *qp)
{
	struct shfi_fabric_endpoint *endpoint = qp->owner->endpoint;

	shfi_fabric_detach_all(qp);
	shfi_numbers_remove_charged(endpoint->context, qp);
	if (!endpoint->id && !qp->owner->qps.count)
		free_endpoint(endpoint);
}
