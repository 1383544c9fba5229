// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "objects.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static struct shfi_table contexts = { .min_size = 4,
				      .max_size = 2 * SHFI_USER_CONTEXTS,
				      .limit = SHFI_USER_CONTEXTS + 1 };
/* Those of all contexts, so that a handle is also a place in the ledger. */
static struct shfi_table objects = { .min_size = 64,
				     .max_size = SHFI_MAX_HANDLES,
				     .limit = SHFI_MAX_HANDLES - 1 };

/* Objects */

struct shfi_object *shfi_find(struct shfi_exchange *exchange,
			      enum shfi_kind kind, uint32_t handle)
{
	struct shfi_object *object = shfi_table_get(&objects, handle);

	return object && object->kind == kind &&
			       object->context == exchange->node->context ?
		       object :
		       NULL;
}

void shfi_add_parent(struct shfi_exchange *exchange, struct shfi_object *model,
		     enum shfi_kind kind, uint32_t handle)
{
	model->parents[model->parent_count++] =
		shfi_find(exchange, kind, handle);
}

static bool has_qp_number(const struct shfi_object *object)
{
	return object->kind == SHFI_KIND_QP ||
	       (object->kind == SHFI_KIND_SRQ && object->type == IBV_SRQT_XRC);
}

void shfi_enter_in_ledger(const struct shfi_object *object)
{
	struct shfi_ledger *ledger = shfi_driver.ledger;
	struct shfi_ledger_entry entry = { .kind = object->kind,
					   .type = object->type,
					   .context = object->context->number,
					   .users = object->children,
					   .size = object->size };

	if (!ledger || object->creator != shfi_driver.pid)
		return;
	if (object->parent_count && object->parents[0]->kind == SHFI_KIND_PD)
		entry.pd = object->parents[0]->handle;
	if (object->kind == SHFI_KIND_TARGET)
		entry.qpn = object->target.qpn;
	if (object->kind == SHFI_KIND_QP) {
		entry.qpn = object->qp.qpn;
		entry.endpoint = shfi_endpoint_of(&object->qp)->number;
		entry.slot = object->qp.slot;
	}
	ledger->entries[object->handle] = entry;
	ledger->end = objects.size;
}

static void count_as_child(const struct shfi_object *object, int step)
{
	for (unsigned int i = 0; i < object->parent_count; i++) {
		object->parents[i]->children += step;
		shfi_enter_in_ledger(object->parents[i]);
	}
}

static enum shfi_resource resource_of(enum shfi_kind kind)
{
	static const uint8_t resources[SHFI_KINDS] = {
		[SHFI_KIND_SRQ] = SHFI_RESOURCE_SRQ,
		[SHFI_KIND_MW] = SHFI_RESOURCE_MW,
		[SHFI_KIND_MR] = SHFI_RESOURCE_MR,
		[SHFI_KIND_CQ] = SHFI_RESOURCE_CQ,
		[SHFI_KIND_PD] = SHFI_RESOURCE_PD
	};

	return resources[kind];
}

static int acquire(struct shfi_exchange *exchange, struct shfi_object *object)
{
	struct shfi_fabric_context *fabric = &object->context->fabric;

	if (object->kind == SHFI_KIND_QP && object->type == SHFI_QPT_SRQ)
		return -EINVAL;
	if (has_qp_number(object))
		return shfi_add_qp(
			object, exchange->request.driver_in.create_qp.endpoint,
			object->kind == SHFI_KIND_QP ? object->type :
						       SHFI_QPT_SRQ);
	switch (object->kind) {
	case SHFI_KIND_TARGET:
		return shfi_open_target(exchange, object);
	case SHFI_KIND_XRCD:
		return shfi_open_domain(exchange, object);
	case SHFI_KIND_MW:
	case SHFI_KIND_MR:
		return shfi_fabric_alloc_key(fabric, resource_of(object->kind),
					     &object->key);
	default:
		return shfi_fabric_charge(fabric, resource_of(object->kind));
	}
}

static void release(struct shfi_object *object)
{
	struct shfi_fabric_context *fabric = &object->context->fabric;

	if (has_qp_number(object))
		shfi_remove_qp(object);
	else if (object->kind == SHFI_KIND_TARGET ||
		 object->kind == SHFI_KIND_XRCD)
		shfi_close_xrc(object);
	else if (object->kind == SHFI_KIND_MW || object->kind == SHFI_KIND_MR)
		shfi_fabric_free_key(fabric, resource_of(object->kind),
				     object->key);
	else
		shfi_fabric_uncharge(fabric, resource_of(object->kind));
}

int shfi_create(struct shfi_exchange *exchange, const struct shfi_object *model,
		struct shfi_object **made)
{
	struct shfi_context *context = exchange->node->context;
	struct shfi_object *object;
	int err;

	for (unsigned int i = 0; i < model->parent_count; i++)
		if (!model->parents[i])
			return -EINVAL;
	object = malloc(sizeof(*object));
	if (!object)
		return -ENOMEM;
	*object = *model;
	object->context = context;
	object->creator = shfi_driver.pid;
	object->async.channel = context->async;

	err = shfi_table_add(&objects, object, &object->handle);
	if (err)
		goto err_free;
	err = acquire(exchange, object);
	if (err)
		goto err_table;
	LIST_INSERT_HEAD(&context->objects[object->kind], object, entry);
	count_as_child(object, 1);
	shfi_enter_in_ledger(object);
	*made = object;
	return 0;

err_table:
	shfi_table_remove(&objects, object->handle);
err_free:
	free(object);
	return err;
}

/* It leaves the table first, as an event for it may come during a call to the service. */
static void free_object(struct shfi_object *object,
			void (*put)(struct shfi_channel *channel))
{
	shfi_table_remove(&objects, object->handle);
	LIST_REMOVE(object, entry);
	if (shfi_driver.ledger)
		shfi_driver.ledger->entries[object->handle].kind =
			SHFI_KIND_NONE;
	shfi_forget_source(&object->async);
	shfi_forget_source(&object->completions);
	if (object->completions.channel)
		put(object->completions.channel);
	count_as_child(object, -1);
	release(object);
	free(object);
}

int shfi_destroy(struct shfi_exchange *exchange, struct shfi_object *object)
{
	struct shfi_reply *reply = &exchange->reply;

	if (!object)
		return -ENOENT;
	if (object->children ||
	    (object->kind == SHFI_KIND_QP && !LIST_EMPTY(&object->attachments)))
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
	free_object(object, shfi_channel_put);
	return 0;
}

/* Contexts */

static void begin_context_call(struct shfi_service_call *call,
			       enum shfi_service_op op,
			       const struct shfi_context *context)
{
	shfi_begin_call(call, op);
	call->request.context = context->number;
	call->request.device.index = context->device;
	call->request.device.ifindex = context->ifindex;
}

void shfi_close_context(struct shfi_context *context)
{
	struct shfi_endpoint *endpoint;
	struct shfi_service_call call;
	uint32_t number;

	for (enum shfi_kind kind = 0; kind < SHFI_KINDS; kind++) {
		struct shfi_object *object, *next;

		for (object = LIST_FIRST(&context->objects[kind]); object;
		     object = next) {
			next = LIST_NEXT(object, entry);
			free_object(object, shfi_end_channel);
		}
	}
	shfi_table_for_each(&shfi_endpoints, number, endpoint)
		if (endpoint->context == context)
			shfi_close_endpoint(endpoint, false);
	shfi_release_kept_channels(context, true);
	if (context->number)
		shfi_table_remove(&contexts, context->number);
	begin_context_call(&call, SHFI_DO_CLOSE_CONTEXT, context);
	if (context->is_open)
		shfi_tell(&call);
	if (context->async)
		shfi_channel_put(context->async);
	if (context->last_port_event != MAP_FAILED)
		munmap(context->last_port_event,
		       sizeof(*context->last_port_event));
	shfi_table_destroy(&context->fabric.keys);
	free(context);
}

int shfi_open_context(struct shfi_exchange *exchange)
{
	struct shfi_service_call call;
	struct shfi_context *context;
	int err;

	if (exchange->request.driver_in.get_context.abi_version !=
	    SHFI_ABI_VERSION)
		return -EPROTO;
	context = calloc(1, sizeof(*context));
	if (!context)
		return -ENOMEM;
	shfi_context_init(&context->fabric, 0);
	context->device = exchange->node->name.role;
	context->last_port_event = mmap(NULL, sizeof(*context->last_port_event),
					PROT_READ | PROT_WRITE,
					MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	err = context->last_port_event == MAP_FAILED ?
		      -ENOMEM :
		      shfi_table_add(&contexts, context, &context->number);
	begin_context_call(&call, SHFI_DO_OPEN_CONTEXT, context);
	if (err || (err = shfi_ask(&call))) {
		shfi_close_context(context);
		return err;
	}
	context->attributes = call.answer.device.attributes;
	context->ifindex = call.answer.device.ifindex;
	context->is_open = true;
	exchange->node->context = context;
	return 0;
}

void shfi_lose_device(struct shfi_context *context)
{
	shfi_raise_on_port(context->async, SHFI_PORT, IBV_EVENT_DEVICE_FATAL);
}

static int restore_context(struct shfi_context *context)
{
	/* A domain goes before its targets. */
	static const enum shfi_kind order[] = { SHFI_KIND_XRCD,
						SHFI_KIND_TARGET,
						SHFI_KIND_QP };
	struct shfi_service_call call;
	struct shfi_object *object;
	int err;

	begin_context_call(&call, SHFI_DO_OPEN_CONTEXT, context);
	err = shfi_tell(&call);
	if (err == -ECONNRESET)
		return err;
	if (err) {
		shfi_complain(
			"the new service has refused a context of this process: %s",
			strerror(-err));
		context->is_open = false;
		shfi_lose_device(context);
	}
	err = shfi_restore_endpoints(context);
	for (size_t i = 0; i < ARRAY_SIZE(order) && context->is_open; i++)
		LIST_FOREACH(object, &context->objects[order[i]], entry)
			err = err ?:
				      object->kind == SHFI_KIND_QP ?
				      shfi_restore_attachments(object) :
				      shfi_restore_xrc(object);
	for (enum shfi_kind kind = 0; kind < SHFI_KINDS; kind++)
		LIST_FOREACH(object, &context->objects[kind], entry)
			shfi_enter_in_ledger(object);
	return err;
}

int shfi_restore_contexts(void)
{
	struct shfi_context *context;
	uint32_t number;
	int err = 0;

	shfi_table_for_each(&contexts, number, context)
		if (context->is_open)
			err = err ?: restore_context(context);
	return err;
}

/* The service must not raise an event for which libibverbs would take the port for a pointer. */
void shfi_take_port_event(const struct shfi_notice *notice)
{
	struct shfi_context *context =
		shfi_table_get(&contexts, notice->port_event.context);
	uint32_t type = notice->port_event.type;
	uint64_t last;

	if (!context || ((type < SHFI_EVENT_DEVICE_FATAL ||
			  type > SHFI_EVENT_PKEY_CHANGE) &&
			 type != SHFI_EVENT_GID_CHANGE))
		return;
	/* Of the processes that share the context, the first to hear of an event queues it. */
	last = *context->last_port_event;
	while (last < notice->port_event.time)
		if (atomic_compare_exchange_weak(context->last_port_event,
						 &last,
						 notice->port_event.time))
			return shfi_raise_on_port(
				context->async, notice->port_event.port, type);
}

void shfi_take_target_event(const struct shfi_notice *notice)
{
	struct shfi_object *target =
		shfi_table_get(&objects, notice->target_event.handle);

	if (target && target->kind == SHFI_KIND_TARGET &&
	    shfi_fabric_may_raise(SHFI_METHOD_XRCD_EVENT,
				  notice->target_event.type))
		shfi_raise(&target->async, notice->target_event.type);
}

void shfi_objects_after_fork(void)
{
	struct shfi_endpoint *endpoint;
	struct shfi_context *context;
	struct shfi_object *target;
	uint32_t number;

	shfi_events_after_fork();
	shfi_table_for_each(&shfi_endpoints, number, endpoint)
		if (shfi_endpoint_is_open(endpoint))
			shfi_close_endpoint(endpoint, true);
	shfi_table_for_each(&contexts, number, context) {
		shfi_release_kept_channels(context, false);
		LIST_FOREACH(target, &context->objects[SHFI_KIND_TARGET],
			     entry) {
			if (target->target.qpn)
				shfi_hold_number(SHFI_RESERVED_BLOCK,
						 target->target.qpn /
							 SHFI_QPN_BLOCK_SIZE,
						 false);
			target->target.qpn = 0;
		}
	}
}

void shfi_abandon_objects(void)
{
	shfi_events_after_fork();
	shfi_table_destroy(&shfi_endpoints);
	shfi_table_destroy(&objects);
	shfi_table_destroy(&contexts);
}
