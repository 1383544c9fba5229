// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "objects.h"

#include <stdlib.h>

#define MAX_OBJECTS (1 << 22)

struct shfi_object *shfi_find(struct shfi_exchange *exchange,
			      enum shfi_kind kind, uint32_t handle)
{
	struct shfi_object *object =
		shfi_table_get(&(*exchange->context)->objects, handle);

	return object && object->kind == kind ? object : NULL;
}

void shfi_add_parent(struct shfi_exchange *exchange, struct shfi_object *model,
		     enum shfi_kind kind, uint32_t handle)
{
	model->parents[model->parent_count++] =
		shfi_find(exchange, kind, handle);
}

static bool is_xrc_srq(const struct shfi_object *srq)
{
	return srq->parent_count > 1;
}

static int acquire(struct shfi_exchange *exchange, struct shfi_object *object)
{
	struct shfi_fabric_context *fabric = &(*exchange->context)->fabric;
	const struct shfi_request *request = &exchange->request;
	const struct shfi_create_qp *owner = &request->driver_in.create_qp;

	switch (object->kind) {
	case SHFI_KIND_QP:
		if (request->in.create_qp.qp_type == SHFI_QPT_SRQ)
			return -EINVAL;
		return shfi_fabric_add_qp(fabric, owner,
					  request->in.create_qp.qp_type,
					  &object->qp);
	case SHFI_KIND_TARGET:
		return shfi_open_target(exchange, object);
	case SHFI_KIND_SRQ:
		if (is_xrc_srq(object))
			return shfi_fabric_add_qp(fabric, owner, SHFI_QPT_SRQ,
						  &object->qp);
		return shfi_fabric_charge(fabric, SHFI_RESOURCE_SRQ);
	case SHFI_KIND_MW:
		return shfi_fabric_alloc_key(fabric, SHFI_RESOURCE_MW,
					     &object->key);
	case SHFI_KIND_MR:
		return shfi_fabric_alloc_key(fabric, SHFI_RESOURCE_MR,
					     &object->key);
	case SHFI_KIND_CQ:
		return shfi_fabric_charge(fabric, SHFI_RESOURCE_CQ);
	case SHFI_KIND_XRCD:
		return shfi_open_domain(exchange, object);
	default:
		return shfi_fabric_charge(fabric, SHFI_RESOURCE_PD);
	}
}

static void release(struct shfi_fabric_context *fabric,
		    struct shfi_object *object)
{
	switch (object->kind) {
	case SHFI_KIND_QP:
		shfi_fabric_remove_qp(&object->qp);
		break;
	case SHFI_KIND_TARGET:
		shfi_close_target(object);
		break;
	case SHFI_KIND_SRQ:
		if (is_xrc_srq(object))
			shfi_fabric_remove_qp(&object->qp);
		else
			shfi_fabric_uncharge(fabric, SHFI_RESOURCE_SRQ);
		break;
	case SHFI_KIND_MW:
		shfi_fabric_free_key(fabric, SHFI_RESOURCE_MW, object->key);
		break;
	case SHFI_KIND_MR:
		shfi_fabric_free_key(fabric, SHFI_RESOURCE_MR, object->key);
		break;
	case SHFI_KIND_CQ:
		shfi_fabric_uncharge(fabric, SHFI_RESOURCE_CQ);
		break;
	case SHFI_KIND_XRCD:
		shfi_put_domain(object->domain);
		break;
	default:
		shfi_fabric_uncharge(fabric, SHFI_RESOURCE_PD);
	}
}

int shfi_create(struct shfi_exchange *exchange, const struct shfi_object *model,
		struct shfi_object **made)
{
	struct shfi_context *context = *exchange->context;
	struct shfi_object *object;
	int err;

	for (unsigned int i = 0; i < model->parent_count; i++)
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
	err = acquire(exchange, object);
	if (err)
		goto err_table;
	for (unsigned int i = 0; i < model->parent_count; i++)
		model->parents[i]->children++;
	*made = object;
	return 0;

err_table:
	shfi_table_remove(&context->objects, object->handle);
err_free:
	free(object);
	return err;
}

static void free_object(struct shfi_context *context,
			struct shfi_object *object,
			void (*put)(struct shfi_channel *channel))
{
	shfi_forget_source(&object->async);
	shfi_forget_source(&object->completions);
	if (object->completions.channel)
		put(object->completions.channel);
	for (unsigned int i = 0; i < object->parent_count; i++)
		object->parents[i]->children--;
	release(&context->fabric, object);
	shfi_table_remove(&context->objects, object->handle);
	free(object);
}

int shfi_destroy(struct shfi_exchange *exchange, struct shfi_object *object)
{
	struct shfi_reply *reply = &exchange->reply;

	if (!object)
		return -EINVAL;
	if (object->children ||
	    (object->kind == SHFI_KIND_QP && object->qp.groups))
		return -EBUSY;
	if (object->kind == SHFI_KIND_CQ) {
		if (object->completions.channel)
			object->completions.raised +=
				exchange->request.driver_in.destroy_cq
					.own_events;
		reply->out.destroy_cq.comp_events_reported =
			shfi_withdraw_events(&object->completions);
		reply->out.destroy_cq.async_events_reported =
			shfi_withdraw_events(&object->async);
	} else {
		reply->out.number = shfi_withdraw_events(&object->async);
	}
	free_object(*exchange->context, object, shfi_channel_put);
	return 0;
}

int shfi_open_context(struct shfi_exchange *exchange)
{
	struct shfi_context *context = calloc(1, sizeof(*context));
	int err;

	if (!context)
		return -ENOMEM;
	err = shfi_fabric_open_context(&exchange->adapter->device,
				       &context->fabric,
				       &exchange->request.driver_in.get_context,
				       exchange->received.sender.uid);
	if (err) {
		free(context);
		return err;
	}
	context->ports = exchange->ports;
	context->objects = SHFI_TABLE(64, MAX_OBJECTS, MAX_OBJECTS - 1);
	LIST_INSERT_HEAD(&exchange->adapter->contexts, context, entry);
	*exchange->context = context;
	return 0;
}

void shfi_close_context(struct shfi_context *context)
{
	struct shfi_object *object;
	uint32_t handle;

	for (enum shfi_kind kind = 0; kind < SHFI_KINDS; kind++)
		shfi_table_for_each(&context->objects, handle, object)
			if (object->kind == kind)
				free_object(context, object, shfi_end_channel);
	LIST_REMOVE(context, entry);
	shfi_table_destroy(&context->objects);
	if (context->async)
		shfi_retire_async_channel(context->async);
	shfi_fabric_close_context(&context->fabric);
	free(context);
}
