// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Every kind of request to the service, with allocations that fail. */
#include <rdma/ib_user_ioctl_cmds.h>

#include "../trust/orders.h"
#include "service.h"

static struct shfi_subnet_port first_port;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	start_service("");
	first_port = shfi_fabric.subnet.ports[0];
	return 0;
}

static void give(unsigned int client, struct orders *orders,
		 struct shfi_request *request, struct input *input)
{
	bool names_fd = request->selector == IB_USER_VERBS_CMD_CREATE_CQ ||
			request->selector == IB_USER_VERBS_CMD_OPEN_XRCD;
	int named_fd = one_in(input, 16) ? newest_descriptor() :
		       names_fd		 ? orders->channel :
					   -1;
	/* A flood of events fills their socket. */
	int repeats = request->object == SHFI_OBJECT_DRIVER &&
				      request->method > SHFI_METHOD_CONTROL &&
				      request->method <=
					      SHFI_METHOD_XRCD_EVENT &&
				      one_in(input, 64) ?
			      300 :
			      1;
	struct shfi_reply reply;

	run_short(input);
	while (repeats--)
		if (!ask(client, request, sizeof(*request), named_fd, &reply,
			 sizeof(reply)) ||
		    reply.error)
			return;
	learn(orders, request, &reply);
	if (request->object == UVERBS_OBJECT_DEVICE &&
	    request->selector == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL)
		orders->channel = newest_descriptor();
}

static void open_context(unsigned int client, struct orders *orders,
			 struct input *input)
{
	struct shfi_request requests[] = {
		{ .method = UVERBS_METHOD_GET_CONTEXT,
		  .driver_in.get_context.abi_version =
			  about(input, SHFI_ABI_VERSION) },
		{ .object = UVERBS_OBJECT_ASYNC_EVENT },
		{ .selector = IB_USER_VERBS_CMD_ALLOC_PD },
		{ .selector = IB_USER_VERBS_CMD_CREATE_CQ,
		  .in.create_cq.comp_channel = -1 },
		{ SHFI_OBJECT_DRIVER, SHFI_METHOD_CONTROL,
		  .driver_in.control.op = SHFI_OPEN_ENDPOINT },
	};

	*orders = (struct orders){ .channel = -1 };
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		give(client, orders, &requests[i], input);
}

/* No view but the first, as each would stay, and slow all later inputs. */
static void choose_badly(unsigned int client, struct input *input)
{
	struct shfi_choice choice = { .counters = "port_rcv*" };
	int32_t error;

	garble(input, &choice, sizeof(choice));
	choice.devices = ONE_OF(input, 1, 0, SHFI_MAX_DEVICES + 1);
	choice.ports = ONE_OF(input, 1, 0, SHFI_MAX_PORTS + 1);
	ask(client, &choice,
	    about(input, sizeof(choice)) % (sizeof(choice) + 1), -1, &error,
	    sizeof(error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct orders orders[CLIENTS];

	connect_clients();
	for (unsigned int client = 0; client < CLIENTS; client++)
		open_context(client, &orders[client], &input);
	while (input.left) {
		unsigned int client = one_in(&input, 4),
			     kind = below(&input, 64);
		struct order order;

		if (kind < 40) {
			order = next_order(&orders[client], &input);
			give(client, &orders[client], &order.request, &input);
			memcpy(orders[!client].known[QPN] + 2,
			       orders[client].known[QPN], sizeof(uint64_t));
		} else if (kind < 63) {
			give_cm_order(&input);
		} else {
			choose_badly(client, &input);
		}
	}
	disconnect_clients();
	shfi_fabric.subnet.ports[0] = first_port;
	return 0;
}
