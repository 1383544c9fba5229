// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Endpoints, and the QP numbers that they own. */
#include "fabric.h"

#define QPT_RC 2

static void free_endpoint(struct shfi_fabric_endpoint *endpoint)
{
	for (__u32 run = 0; run < SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE; run++)
		if (endpoint->blocks[run])
			shfi_table_remove(&endpoint->context->fabric->blocks,
					  endpoint->blocks[run]);
	shfi_table_destroy(&endpoint->links);
	shfi_table_destroy(&endpoint->qps);
	shfi_file_put(endpoint->notice);
	shfi_file_put(endpoint->memory);
	shfi_fabric_uncharge(endpoint->context, SHFI_RESOURCE_ENDPOINT);
	shfi_free(endpoint);
}

static int start_endpoint(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_file **bell)
{
	struct shfi_table *endpoints = &endpoint->context->fabric->endpoints;
	struct shfi_file *ends[2];
	int err;

	endpoint->memory = shfi_memory_create(
		"softhfi-endpoint", sizeof(struct shfi_endpoint_memory));
	if (!endpoint->memory)
		return -ENOMEM;
	err = shfi_bell_create(ends);
	if (err)
		return err;
	endpoint->notice = ends[0];
	err = shfi_table_add(endpoints, endpoint, &endpoint->id);
	if (err)
		goto err_bell;
	endpoint->watch = shfi_watch_process(endpoint);
	if (!endpoint->watch) {
		err = -ENOMEM;
		goto err_table;
	}
	*bell = ends[1];
	return 0;

err_table:
	shfi_table_remove(endpoints, endpoint->id);
err_bell:
	shfi_file_put(ends[1]);
	return err;
}

int shfi_fabric_open_endpoint(struct shfi_fabric_context *context,
			      struct shfi_call *call)
{
	int err = shfi_fabric_charge(context, SHFI_RESOURCE_ENDPOINT);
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
	endpoint->links = SHFI_TABLE(16, 2 * SHFI_MAX_LINKS, SHFI_MAX_LINKS);
	endpoint->qps =
		SHFI_TABLE(SHFI_QPN_BLOCK_SIZE, SHFI_QP_SLOTS, SHFI_MAX_QP);
	err = start_endpoint(endpoint, &call->bell);
	if (err) {
		free_endpoint(endpoint);
		return err;
	}
	call->memory = shfi_file_get(endpoint->memory);
	call->resp.open_endpoint.endpoint = endpoint->id;
	call->resp_size = sizeof(call->resp.open_endpoint);
	return 0;
}

void shfi_fabric_close_endpoint(struct shfi_fabric_endpoint *endpoint)
{
	struct shfi_fabric *fabric = endpoint->context->fabric;

	shfi_unwatch_process(endpoint->watch);
	shfi_fabric_drop_links(endpoint);
	shfi_fabric_add_counters(endpoint, &fabric->past);
	shfi_table_remove(&fabric->endpoints, endpoint->id);
	endpoint->id = 0;
	if (!endpoint->qps.count)
		free_endpoint(endpoint);
}

struct shfi_fabric_endpoint *
shfi_fabric_endpoint(struct shfi_fabric_context *context, __u32 id)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&context->fabric->endpoints, id);

	return endpoint && endpoint->context == context ? endpoint : NULL;
}

static int number_qp(struct shfi_fabric_endpoint *endpoint,
		     struct shfi_fabric_qp *qp)
{
	int err = shfi_table_add(&endpoint->qps, qp, &qp->slot);
	__u32 *block;

	if (err)
		return err;
	block = &endpoint->blocks[qp->slot / SHFI_QPN_BLOCK_SIZE];
	if (!*block)
		err = shfi_table_add(&endpoint->context->fabric->blocks,
				     endpoint, block);
	if (err) {
		shfi_table_remove(&endpoint->qps, qp->slot);
		return err;
	}
	qp->qpn = *block * SHFI_QPN_BLOCK_SIZE + qp->slot % SHFI_QPN_BLOCK_SIZE;
	return 0;
}

int shfi_fabric_add_qp(struct shfi_fabric_context *context,
		       const struct shfi_create_qp *request, __u32 type,
		       struct shfi_fabric_qp *qp)
{
	int err;

	if (type != QPT_RC)
		return -EOPNOTSUPP;
	qp->type = type;
	qp->endpoint = shfi_fabric_endpoint(context, request->endpoint);
	if (!qp->endpoint)
		return -EINVAL;
	err = shfi_fabric_charge(context, SHFI_RESOURCE_QP);
	if (err)
		return err;
	err = number_qp(qp->endpoint, qp);
	if (err)
		shfi_fabric_uncharge(context, SHFI_RESOURCE_QP);
	return err;
}

void shfi_fabric_remove_qp(struct shfi_fabric_qp *qp)
{
	struct shfi_fabric_endpoint *endpoint = qp->endpoint;

	shfi_fabric_uncharge(endpoint->context, SHFI_RESOURCE_QP);
	shfi_table_remove(&endpoint->qps, qp->slot);
	if (!endpoint->id && !endpoint->qps.count)
		free_endpoint(endpoint);
}
