// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The standard uverbs commands, as the kernel's RDMA core would do them. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "service.h"

#define MAX_OBJECTS (1 << 22)
#define MAX_PARENTS 3

/* In an order in which they can be destroyed. */
enum kind {
	KIND_QP,
	KIND_MR,
	KIND_CQ,
	KIND_PD,
	KINDS
};

struct object {
	enum kind kind;
	uint32_t handle;
	unsigned int children;
	struct object *parents[MAX_PARENTS];
	struct shfi_event_source async, completions;
	union {
		struct shfi_fabric_qp qp;
		uint32_t key;
	};
};

static struct object *find(struct shfi_context *context, enum kind kind,
			   uint32_t handle)
{
	struct object *object = shfi_table_get(&context->objects, handle);

	return object && object->kind == kind ? object : NULL;
}

/* Takes from the fabric what an object of its kind needs. */
static int acquire(struct shfi_context *context, struct object *object,
		   const struct shfi_request *request)
{
	struct shfi_fabric_context *fabric = &context->fabric;

	switch (object->kind) {
	case KIND_QP:
		return shfi_fabric_add_qp(fabric, &request->driver_in.create_qp,
					  request->in.create_qp.qp_type,
					  &object->qp);
	case KIND_MR:
		return shfi_fabric_alloc_key(fabric, &object->key);
	case KIND_CQ:
		return shfi_fabric_charge(fabric, SHFI_RESOURCE_CQ);
	default:
		return shfi_fabric_charge(fabric, SHFI_RESOURCE_PD);
	}
}

static void release(struct shfi_context *context, struct object *object)
{
	struct shfi_fabric_context *fabric = &context->fabric;

	switch (object->kind) {
	case KIND_QP:
		shfi_fabric_remove_qp(&object->qp);
		break;
	case KIND_MR:
		shfi_fabric_free_key(fabric, object->key);
		break;
	case KIND_CQ:
		shfi_fabric_uncharge(fabric, SHFI_RESOURCE_CQ);
		break;
	default:
		shfi_fabric_uncharge(fabric, SHFI_RESOURCE_PD);
	}
}

/* Makes a copy of @model, whose first @parents parents must have been found. */
static int create(struct shfi_exchange *exchange, const struct object *model,
		  int parents, struct object **made)
{
	struct shfi_context *context = *exchange->context;
	struct object *object;
	int err;

	for (int i = 0; i < parents; i++)
		if (!model->parents[i])
			return -EINVAL;
	object = malloc(sizeof(*object));
	if (!object)
		return -ENOMEM;
	*object = *model;
	object->async.channel = context->async;

	err = shfi_table_add(&context->objects, object, &object->handle);
	if (err)
		goto err_free;
	err = acquire(context, object, &exchange->request);
	if (err)
		goto err_table;
	for (int i = 0; i < parents; i++)
		object->parents[i]->children++;
	*made = object;
	return 0;

err_table:
	shfi_table_remove(&context->objects, object->handle);
err_free:
	free(object);
	return err;
}

/* Says in @read how many of its events the application has read. */
static int destroy(struct shfi_context *context, struct object *object,
		   struct ib_uverbs_destroy_cq_resp *read)
{
	if (!object)
		return -EINVAL;
	if (object->children)
		return -EBUSY;
	if (read) {
		read->async_events_reported =
			shfi_withdraw_events(&object->async);
		read->comp_events_reported =
			shfi_withdraw_events(&object->completions);
	}
	if (object->completions.channel)
		shfi_channel_put(object->completions.channel);
	for (int i = 0; i < MAX_PARENTS && object->parents[i]; i++)
		object->parents[i]->children--;
	release(context, object);
	shfi_table_remove(&context->objects, object->handle);
	free(object);
	return 0;
}

void shfi_close_context(struct shfi_context *context)
{
	struct object *object;
	uint32_t handle;

	for (enum kind kind = 0; kind < KINDS; kind++)
		shfi_table_for_each(&context->objects, handle, object)
			if (object->kind == kind)
				destroy(context, object, NULL);
	shfi_table_destroy(&context->objects);
	shfi_channel_put(context->async);
	shfi_fabric_close_context(&context->fabric);
	free(context);
}

static int get_context(struct shfi_exchange *exchange)
{
	struct ib_uverbs_get_context_resp *resp =
		&exchange->reply.out.get_context;
	struct shfi_context *context = calloc(1, sizeof(*context));
	int fd, err;

	if (!context)
		return -ENOMEM;
	err = shfi_fabric_open_context(
		&shfi_fabric, &context->fabric,
		&exchange->request.driver_in.get_context);
	if (err)
		goto err_free;
	fd = shfi_open_async_channel(&context->async);
	if (fd < 0) {
		err = fd;
		goto err_fabric;
	}
	context->objects = SHFI_TABLE(64, MAX_OBJECTS, MAX_OBJECTS - 1);
	*exchange->context = context;
	resp->num_comp_vectors = SHFI_COMP_VECTORS;
	shfi_attach_fd(exchange, fd, &resp->async_fd);
	return 0;

err_fabric:
	shfi_fabric_close_context(&context->fabric);
err_free:
	free(context);
	return err;
}

static int query_device(struct shfi_exchange *exchange)
{
	exchange->reply.out.query_device = (struct ib_uverbs_query_device_resp){
		SHFI_DEVICE_ATTRIBUTES(&shfi_fabric),
		.node_guid = shfi_fabric.guid,
		.max_sge = SHFI_MAX_SGE,
		.phys_port_cnt = 1,
	};
	return 0;
}

static int query_port(struct shfi_exchange *exchange)
{
	if (exchange->request.in.query_port.port_num != SHFI_PORT)
		return -EINVAL;
	exchange->reply.out.query_port = (struct ib_uverbs_query_port_resp){
		SHFI_PORT_ATTRIBUTES,
		.link_layer = IBV_LINK_LAYER_INFINIBAND,
	};
	return 0;
}

static int alloc_pd(struct shfi_exchange *exchange)
{
	struct object *pd;
	int err = create(exchange, &(struct object){ .kind = KIND_PD }, 0, &pd);

	if (!err)
		exchange->reply.out.alloc_pd.pd_handle = pd->handle;
	return err;
}

static int reg_mr(struct shfi_exchange *exchange)
{
	struct object *mr, model = {
		.kind = KIND_MR,
		.parents = { find(*exchange->context, KIND_PD,
				  exchange->request.in.reg_mr.pd_handle) },
	};
	int err = create(exchange, &model, 1, &mr);

	if (!err)
		exchange->reply.out.reg_mr = (struct ib_uverbs_reg_mr_resp){
			.mr_handle = mr->handle,
			.lkey = mr->key,
			.rkey = mr->key,
		};
	return err;
}

static int create_comp_channel(struct shfi_exchange *exchange)
{
	int fd = shfi_open_comp_channel();

	if (fd < 0)
		return fd;
	shfi_attach_fd(exchange, fd,
		       &exchange->reply.out.create_comp_channel.fd);
	return 0;
}

static int create_cq(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_cq *request =
		&exchange->request.in.create_cq;
	struct object *cq, model = {
		.kind = KIND_CQ,
		.async.user_handle = request->user_handle,
		.completions.user_handle = request->user_handle,
	};
	int err;

	if (request->comp_channel >= 0) {
		if (exchange->received.fd_count == 2)
			model.completions.channel = shfi_find_comp_channel(
				exchange->received.fds[1]);
		if (!model.completions.channel)
			return -EBADF;
	}
	err = create(exchange, &model, 0, &cq);
	if (!err) {
		exchange->reply.out.create_cq.cq_handle = cq->handle;
		exchange->reply.out.create_cq.cqe = request->cqe;
	} else if (model.completions.channel) {
		shfi_channel_put(model.completions.channel);
	}
	return err;
}

static int create_qp(struct shfi_exchange *exchange)
{
	const struct ib_uverbs_create_qp *request =
		&exchange->request.in.create_qp;
	struct shfi_context *context = *exchange->context;
	struct object *qp, model = {
		.kind = KIND_QP,
		.parents = { find(context, KIND_PD, request->pd_handle),
			     find(context, KIND_CQ, request->send_cq_handle),
			     find(context, KIND_CQ, request->recv_cq_handle) },
		.async.user_handle = request->user_handle,
	};
	int err = create(exchange, &model, 3, &qp);

	if (!err) {
		exchange->reply.out.create_qp.qp_handle = qp->handle;
		exchange->reply.out.create_qp.qpn = qp->qp.qpn;
		exchange->reply.driver_out.create_qp.slot = qp->qp.slot;
	}
	return err;
}

static int destroy_qp(struct shfi_exchange *exchange)
{
	struct shfi_context *context = *exchange->context;
	struct ib_uverbs_destroy_cq_resp read = {};
	int err = destroy(context,
			  find(context, KIND_QP,
			       exchange->request.in.destroy_qp.qp_handle),
			  &read);

	exchange->reply.out.destroy_qp.events_reported =
		read.async_events_reported;
	return err;
}

int shfi_do_standard(struct shfi_exchange *exchange)
{
	const struct shfi_request *request = &exchange->request;
	struct shfi_context *context = *exchange->context;

	if (request->selector == IB_USER_VERBS_CMD_GET_CONTEXT)
		return context ? -EINVAL : get_context(exchange);
	if (!context)
		return -EINVAL;

	switch (request->selector) {
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(exchange);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		return query_port(exchange);
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return alloc_pd(exchange);
	case IB_USER_VERBS_CMD_DEALLOC_PD:
		return destroy(context,
			       find(context, KIND_PD,
				    request->in.dealloc_pd.pd_handle),
			       NULL);
	case IB_USER_VERBS_CMD_REG_MR:
		return reg_mr(exchange);
	case IB_USER_VERBS_CMD_DEREG_MR:
		return destroy(context,
			       find(context, KIND_MR,
				    request->in.dereg_mr.mr_handle),
			       NULL);
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		return create_comp_channel(exchange);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(exchange);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy(context,
			       find(context, KIND_CQ,
				    request->in.destroy_cq.cq_handle),
			       &exchange->reply.out.destroy_cq);
	case IB_USER_VERBS_CMD_CREATE_QP:
		return create_qp(exchange);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy_qp(exchange);
	default:
		return -EOPNOTSUPP;
	}
}

int shfi_do_event(struct shfi_exchange *exchange)
{
	const struct shfi_request *request = &exchange->request;
	uint32_t type = request->driver_in.event.type;
	struct object *object = NULL;

	if (request->method == SHFI_METHOD_CQ_EVENT &&
	    shfi_fabric_is_cq_event(type))
		object = find(*exchange->context, KIND_CQ, request->selector);
	else if (request->method == SHFI_METHOD_QP_EVENT &&
		 shfi_fabric_is_qp_event(type))
		object = find(*exchange->context, KIND_QP, request->selector);
	if (!object)
		return -EINVAL;
	shfi_raise(type == SHFI_EVENT_COMPLETION ? &object->completions :
						   &object->async,
		   type);
	return 0;
}
