// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Every kind of request to the service, with allocations that fail. */
#include "service.h"

static struct shfi_subnet *first_subnet;

/* This takes too long to be left to the inputs. */
static void report_endless_ledger(void)
{
	struct order order = { .request.op = SHFI_DO_CONTROL };

	begin_input();
	join_clients(PLAIN);
	pwrite(clients->ledger, &(uint32_t){ UINT32_MAX }, sizeof(uint32_t), 0);
	order.request.control.op = SHFI_REPORT_QPS;
	order.request.control.endpoint =
		shfi_find_endpoint(shfi_find_member(clients->number), 1)->id;
	assert_true(ask_on_connection(clients, &order, sizeof(order.request)));
	end_input();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	start_service("");
	rehearse();
	first_subnet = malloc(shfi_fabric.subnet->size);
	memcpy(first_subnet, shfi_fabric.subnet, shfi_fabric.subnet->size);
	report_endless_ledger();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };

	begin_input();
	join_clients(&input);
	while (input.left)
		give_order(&input);
	end_input();
	/* The service relies on this count never going back. */
	first_subnet->changes = shfi_fabric.subnet->changes + 1;
	memcpy(shfi_fabric.subnet, first_subnet, first_subnet->size);
	return 0;
}
