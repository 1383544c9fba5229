// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The members' endpoints: their memory, their blocks of QP numbers and their multicast QPs. */
#include <stdlib.h>
#include <unistd.h>

#include "../../fabric/udp.h"
#include "service.h"

/* The service knows of a QP only while that is attached to a group. */
struct shfi_attached_qp {
	struct shfi_fabric_qp qp;
	LIST_ENTRY(shfi_attached_qp) entry;
};

struct shfi_fabric_endpoint *shfi_find_endpoint(struct shfi_member *member,
						uint32_t number)
{
	struct shfi_process_watch *watch =
		shfi_table_get(&member->endpoints, number);

	return watch ? watch->endpoint : NULL;
}

/* An endpoint ends with its member, so there is nothing more to watch. */
struct shfi_process_watch *
shfi_watch_process(struct shfi_fabric_endpoint *endpoint,
		   struct shfi_call *call)
{
	call->watch->endpoint = endpoint;
	return call->watch;
}

static void forget_qp(struct shfi_attached_qp *attached)
{
	shfi_fabric_detach_all(&attached->qp);
	LIST_REMOVE(attached, entry);
	free(attached);
}

void shfi_unwatch_process(struct shfi_process_watch *watch)
{
	struct shfi_attached_qp *attached, *next;

	for (attached = LIST_FIRST(&watch->attached); attached;
	     attached = next) {
		next = LIST_NEXT(attached, entry);
		forget_qp(attached);
	}
	shfi_table_remove(&watch->member->endpoints, watch->number);
	free(watch);
}

static int restore(struct shfi_exchange *exchange,
		   struct shfi_fabric_endpoint *endpoint)
{
	struct shfi_file *memory = shfi_memory_wrap(
		shfi_take_fd(exchange), sizeof(struct shfi_endpoint_memory));
	uint32_t slot = exchange->request->rx_slot;
	struct shfi_fabric_udp *udp = shfi_fabric.udp;

	if (!memory)
		return -EINVAL;
	shfi_file_put(endpoint->numbers.memory);
	endpoint->numbers.memory = memory;
	/* Its counters include those of links that have long gone. */
	endpoint->links_ever = SHFI_MAX_LANES / SHFI_LANES;
	if (slot && (!udp || slot >= udp->rx_socket_count))
		return -ENODEV;
	endpoint->rx_slot = slot;
	if (slot)
		udp->rx_sockets[slot].lent = true;
	shfi_memory_set(memory,
			offsetof(struct shfi_endpoint_memory, group_changes),
			++shfi_fabric.group_changes);
	shfi_device_tell(endpoint, false);
	return 0;
}

/* The service keeps no descriptor for an endpoint: it maps the memory, and rings by a notice. */
static int equip(struct shfi_exchange *exchange,
		 struct shfi_fabric_endpoint *endpoint)
{
	int err = exchange->request->restores ? restore(exchange, endpoint) : 0;
	struct shfi_file *memory = endpoint->numbers.memory;

	close(shfi_file_give_up_fd(endpoint->notice));
	endpoint->notice->member = exchange->member;
	endpoint->notice->endpoint = exchange->request->endpoint;
	if (!err)
		err = shfi_file_map(memory,
				    offsetof(struct shfi_endpoint_memory,
					     sdma_rings));
	if (err)
		return err;
	if (exchange->request->restores)
		close(shfi_file_give_up_fd(memory));
	else
		shfi_attach_fd(exchange, shfi_file_give_up_fd(memory));
	return 0;
}

int shfi_open_endpoint(struct shfi_exchange *exchange)
{
	struct shfi_member *member = exchange->member;
	struct shfi_context *context =
		shfi_table_get(&member->contexts, exchange->request->context);
	struct shfi_call call = { .pid = exchange->received.sender.pid,
				  .uid = exchange->received.sender.uid };
	uint32_t number = exchange->request->endpoint;
	int err;

	if (!context)
		return -ENODEV;
	call.watch = calloc(1, sizeof(*call.watch));
	err = call.watch ?
		      shfi_table_put(&member->endpoints, call.watch, number) :
		      -ENOMEM;
	if (err) {
		free(call.watch);
		return err;
	}
	call.watch->member = member;
	call.watch->number = number;
	err = shfi_fabric_open_endpoint(&context->fabric, &call);
	if (err) {
		shfi_unwatch_process(call.watch);
		return err;
	}
	shfi_file_put(call.memory);
	shfi_file_put(call.doorbell);
	err = equip(exchange, call.watch->endpoint);
	if (err)
		shfi_fabric_close_endpoint(call.watch->endpoint);
	return err;
}

int shfi_take_block(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	struct shfi_fabric_endpoint *endpoint =
		shfi_find_endpoint(exchange->member, request->endpoint);
	uint32_t *block;
	int err;

	if (!endpoint ||
	    request->block.run >= ARRAY_SIZE(endpoint->numbers.blocks))
		return -EINVAL;
	block = &endpoint->numbers.blocks[request->block.run];
	if (*block)
		return -EEXIST;
	err = request->restores ? shfi_block_restore(&endpoint->numbers, block,
						     request->block.number) :
				  shfi_block_take(&endpoint->numbers, block);
	exchange->answer.number = *block;
	return err;
}

static struct shfi_attached_qp *find_qp(struct shfi_fabric_endpoint *endpoint,
					uint32_t qpn)
{
	struct shfi_attached_qp *attached;

	LIST_FOREACH(attached, &endpoint->watch->attached, entry)
		if (attached->qp.qpn == qpn)
			return attached;
	attached = calloc(1, sizeof(*attached));
	if (!attached)
		return NULL;
	attached->qp = (struct shfi_fabric_qp){ .owner = &endpoint->numbers,
						.qpn = qpn,
						.type = SHFI_QPT_UD };
	LIST_INSERT_HEAD(&endpoint->watch->attached, attached, entry);
	return attached;
}

int shfi_change_attachment(struct shfi_exchange *exchange)
{
	const struct shfi_service_request *request = exchange->request;
	const struct shfi_group *group = &request->attachment.group;
	struct shfi_fabric_endpoint *endpoint =
		shfi_find_endpoint(exchange->member, request->endpoint);
	struct shfi_attached_qp *attached;
	int err;

	if (!endpoint || shfi_fabric_owner(&shfi_fabric,
					   request->attachment.qpn) != endpoint)
		return -EINVAL;
	attached = find_qp(endpoint, request->attachment.qpn);
	if (!attached)
		return -ENOMEM;
	err = (request->op == SHFI_DO_ATTACH ? shfi_fabric_attach :
					       shfi_fabric_detach)(
		&attached->qp, group->gid, group->lid);
	if (!attached->qp.groups)
		forget_qp(attached);
	return err;
}
