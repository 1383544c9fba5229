// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* This process's endpoints, the numbers of their QPs, and those QPs' multicast groups. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"

#define PAUSE_US 1000
#define MOST_PAUSES 1000

struct shfi_attachment_record {
	LIST_ENTRY(shfi_attachment_record) entry;
	struct shfi_group group;
};

struct shfi_table shfi_endpoints = { .min_size = 4,
				     .max_size = 2 * SHFI_USER_ENDPOINTS,
				     .limit = SHFI_USER_ENDPOINTS + 1 };

static void begin_call(struct shfi_service_call *call, enum shfi_service_op op,
		       const struct shfi_endpoint *endpoint)
{
	shfi_begin_call(call, op);
	call->request.context = endpoint->context->number;
	call->request.endpoint = endpoint->number;
}

struct shfi_endpoint *shfi_find_endpoint(const struct shfi_context *context,
					 uint32_t number)
{
	struct shfi_endpoint *endpoint =
		shfi_table_get(&shfi_endpoints, number);

	return shfi_endpoint_is_open(endpoint) && endpoint->context == context ?
		       endpoint :
		       NULL;
}

void shfi_ring_endpoint(uint32_t number)
{
	struct shfi_endpoint *endpoint =
		shfi_table_get(&shfi_endpoints, number);

	if (shfi_endpoint_is_open(endpoint))
		send(endpoint->notice_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Blocks, for the fabric's shfi_numbers_add() */

int shfi_block_take(struct shfi_numbers *numbers, __u32 *block)
{
	struct shfi_service_call call;
	int err;

	begin_call(&call, SHFI_DO_TAKE_BLOCK,
		   container_of(numbers, struct shfi_endpoint, numbers));
	call.request.block.run = block - numbers->blocks;
	err = shfi_ask(&call);
	if (err)
		return err;
	/* The provider indexes a table by it. */
	if (!call.answer.number || call.answer.number >= SHFI_QPN_BLOCKS)
		return -EIO;
	for (size_t run = 0; run < ARRAY_SIZE(numbers->blocks); run++)
		if (numbers->blocks[run] == call.answer.number)
			return -EIO;
	*block = call.answer.number;
	shfi_hold_number(SHFI_RESERVED_BLOCK, *block, true);
	return 0;
}

/* The service has taken it back with the endpoint. */
void shfi_block_give_back(struct shfi_numbers *numbers, __u32 *block)
{
	shfi_hold_number(SHFI_RESERVED_BLOCK, *block, false);
	*block = 0;
}

/* Endpoints */

static void free_if_done(struct shfi_endpoint *endpoint)
{
	if (shfi_endpoint_is_open(endpoint) || endpoint->numbers.qps.count)
		return;
	shfi_numbers_destroy(&endpoint->numbers);
	shfi_fabric_uncharge(&endpoint->context->fabric,
			     SHFI_RESOURCE_ENDPOINT);
	shfi_table_remove(&shfi_endpoints, endpoint->number);
	free(endpoint);
}

static void close_in_service(const struct shfi_endpoint *endpoint)
{
	struct shfi_service_call call;

	begin_call(&call, SHFI_DO_CONTROL, endpoint);
	call.request.control.op = SHFI_CLOSE_ENDPOINT;
	shfi_tell(&call);
}

void shfi_close_endpoint(struct shfi_endpoint *endpoint, bool is_inherited)
{
	int notice_fd = endpoint->notice_fd;

	close(endpoint->memory_fd);
	endpoint->memory_fd = endpoint->notice_fd = -1;
	shfi_forget_links(endpoint, !is_inherited);
	if (endpoint->rx_slot)
		shfi_hold_number(SHFI_RESERVED_RX_SLOT, endpoint->rx_slot,
				 false);
	if (!is_inherited) {
		close_in_service(endpoint);
		/* Any that came meanwhile are hung up. */
		shfi_take_offers();
	}
	close(notice_fd);
	free_if_done(endpoint);
}

/* Gives the provider its end of a doorbell, and a copy of the memory. */
static int equip(struct shfi_endpoint *endpoint, int memory_fd,
		 struct shfi_attachment *attachment)
{
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	attachment->memory_fd = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);
	if (attachment->memory_fd < 0) {
		err = -errno;
		close(ends[0]);
		close(ends[1]);
		return err;
	}
	/* Otherwise the context's own descriptor could be sent down it, and keep the context open. */
	shutdown(ends[0], SHUT_RD);
	attachment->sock_fd = ends[1];
	endpoint->notice_fd = ends[0];
	endpoint->memory_fd = memory_fd;
	return 0;
}

int shfi_open_endpoint(struct shfi_context *context,
		       struct shfi_open_endpoint_resp *resp)
{
	int err = shfi_fabric_charge(&context->fabric, SHFI_RESOURCE_ENDPOINT);
	struct shfi_endpoint *endpoint;
	struct shfi_service_call call;

	if (err)
		return err;
	endpoint = calloc(1, sizeof(*endpoint));
	if (!endpoint ||
	    shfi_table_add(&shfi_endpoints, endpoint, &endpoint->number)) {
		free(endpoint);
		shfi_fabric_uncharge(&context->fabric, SHFI_RESOURCE_ENDPOINT);
		return -ENOMEM;
	}
	endpoint->context = context;
	endpoint->memory_fd = endpoint->notice_fd = -1;
	endpoint->numbers.rotation = shfi_random();
	endpoint->numbers.qps = SHFI_QP_TABLE;
	TAILQ_INIT(&endpoint->offered);
	TAILQ_INIT(&endpoint->accepted);

	begin_call(&call, SHFI_DO_OPEN_ENDPOINT, endpoint);
	err = shfi_ask(&call) ?:
		      call.received.fd_count == 1 ?
		      equip(endpoint, call.received.fds[0], &resp->attachment) :
		      -EIO;
	if (err) {
		shfi_close_envelope(&call.received);
		close_in_service(endpoint);
		free_if_done(endpoint);
		return err;
	}
	resp->endpoint = endpoint->number;
	resp->direct_route = SHFI_DIRECT_BY_CALL;
	resp->subnet_address = (uintptr_t)shfi_driver.subnet;
	return 0;
}

static int restore_endpoint(struct shfi_endpoint *endpoint)
{
	struct shfi_service_call call;
	int err;

	begin_call(&call, SHFI_DO_OPEN_ENDPOINT, endpoint);
	call.request.rx_slot = endpoint->rx_slot;
	call.sent = (struct shfi_envelope){ .fd_count = 1,
					    .fds = { endpoint->memory_fd } };
	/* The service's descriptors may be used up for a moment, by others who are joining. */
	for (int pauses = 0;
	     (err = shfi_tell(&call)) == -ENFILE && pauses < MOST_PAUSES;
	     pauses++)
		usleep(PAUSE_US);
	for (size_t run = 0; run < ARRAY_SIZE(endpoint->numbers.blocks) && !err;
	     run++) {
		if (!endpoint->numbers.blocks[run])
			continue;
		begin_call(&call, SHFI_DO_TAKE_BLOCK, endpoint);
		call.request.block.run = run;
		call.request.block.number = endpoint->numbers.blocks[run];
		err = shfi_tell(&call);
	}
	return err ?: shfi_restore_links(endpoint);
}

/* The provider then fails the endpoint's QPs. */
static void lose_endpoint(struct shfi_endpoint *endpoint, int err)
{
	uint32_t gone = true;

	if (endpoint->context->is_open) {
		shfi_complain(
			"the new service has refused QPs of this process: %s",
			strerror(-err));
		shfi_lose_device(endpoint->context);
	}
	pwrite(endpoint->memory_fd, &gone, sizeof(gone),
	       offsetof(struct shfi_endpoint_memory, network.gone));
	shfi_ring_endpoint(endpoint->number);
	shfi_close_endpoint(endpoint, false);
}

int shfi_restore_endpoints(struct shfi_context *context)
{
	struct shfi_endpoint *endpoint;
	uint32_t number;

	shfi_table_for_each(&shfi_endpoints, number, endpoint) {
		int err = shfi_find_endpoint(context, number) ?
				  restore_endpoint(endpoint) :
				  0;

		if (err == -ECONNRESET)
			return err;
		if (err)
			lose_endpoint(endpoint, err);
	}
	return 0;
}

/* QPs */

int shfi_add_qp(struct shfi_object *object, uint32_t number, uint32_t type)
{
	/* The lease is seen to first, as an endpoint with no QP may be lost during that call. */
	int err = shfi_quota_take(0, SHFI_QUOTA_QPS, 1);
	struct shfi_endpoint *endpoint =
		shfi_find_endpoint(object->context, number);

	if (!err)
		shfi_quota_return(0, SHFI_QUOTA_QPS, 1);
	return shfi_numbers_add_charged(&object->context->fabric,
					endpoint ? &endpoint->numbers : NULL,
					type, &object->qp);
}

static int change_attachment(int (*make)(struct shfi_service_call *call),
			     enum shfi_service_op op,
			     const struct shfi_object *qp,
			     const struct shfi_group *group)
{
	struct shfi_service_call call;

	if (!shfi_endpoint_is_open(shfi_endpoint_of(&qp->qp)))
		return -EINVAL;
	begin_call(&call, op, shfi_endpoint_of(&qp->qp));
	call.request.attachment.group = *group;
	call.request.attachment.qpn = qp->qp.qpn;
	return make(&call);
}

static void detach(struct shfi_object *qp,
		   struct shfi_attachment_record *record)
{
	LIST_REMOVE(record, entry);
	/* A new service knows nothing of it, but answers only once senders have dropped their lists. */
	change_attachment(shfi_ask, SHFI_DO_DETACH, qp, &record->group);
	free(record);
}

void shfi_remove_qp(struct shfi_object *object)
{
	struct shfi_attachment_record *record, *next;

	for (record = LIST_FIRST(&object->attachments); record; record = next) {
		next = LIST_NEXT(record, entry);
		detach(object, record);
	}
	shfi_numbers_remove_charged(&object->context->fabric, &object->qp);
	free_if_done(shfi_endpoint_of(&object->qp));
}

static struct shfi_attachment_record *
find_attachment(struct shfi_object *qp, const struct shfi_group *group)
{
	struct shfi_attachment_record *record;

	LIST_FOREACH(record, &qp->attachments, entry)
		if (!memcmp(&record->group, group, sizeof(*group)))
			break;
	return record;
}

int shfi_attach_qp(struct shfi_object *qp, const struct shfi_group *group)
{
	struct shfi_attachment_record *record;
	int err;

	if (qp->type != SHFI_QPT_UD)
		return -EINVAL;
	if (find_attachment(qp, group))
		return 0;
	record = malloc(sizeof(*record));
	err = record ? change_attachment(shfi_ask, SHFI_DO_ATTACH, qp, group) :
		       -ENOMEM;
	if (err) {
		free(record);
		return err;
	}
	record->group = *group;
	LIST_INSERT_HEAD(&qp->attachments, record, entry);
	return 0;
}

int shfi_detach_qp(struct shfi_object *qp, const struct shfi_group *group)
{
	struct shfi_attachment_record *record = find_attachment(qp, group);

	if (record)
		detach(qp, record);
	return record ? 0 : -EINVAL;
}

int shfi_restore_attachments(struct shfi_object *qp)
{
	struct shfi_attachment_record *record;

	LIST_FOREACH(record, &qp->attachments, entry)
		if (change_attachment(shfi_tell, SHFI_DO_ATTACH, qp,
				      &record->group) == -ECONNRESET)
			return -ECONNRESET;
	return 0;
}
