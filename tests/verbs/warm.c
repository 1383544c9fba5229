// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "warm.h"

#include "inspect.h"

#define WARMING_REQUESTS 1000

bool is_embedded(void)
{
	int count;

	return find_mapping("libsofthfi-preload", &count);
}

/* The library's thread may be counting meanwhile. */
__attribute__((no_sanitize("thread"))) uint64_t counter(enum shfi_counter which)
{
	int count;
	const volatile struct shfi_endpoint_memory *memory =
		find_mapping("softhfi-endpoint", &count);
	uint64_t sum = 0;

	assert_int_equal(count, 1);
	for (uint32_t lane = 0; lane < memory->lanes_used; lane++)
		sum += memory->lanes[0][lane].value[which];
	for (uint32_t slot = 1; slot <= memory->paths_used; slot++)
		sum += memory->paths[slot].counters.value[which];
	return sum;
}

bool goes_direct(struct end *end, struct request *request)
{
	uint64_t before = counter(SHFI_COUNT_DIRECT_REQUESTS);

	submit(end, request);
	succeed(end);
	return counter(SHFI_COUNT_DIRECT_REQUESTS) > before;
}

void warm_up(struct end *end, enum ibv_wr_opcode opcode, size_t length)
{
	struct request request;
	int left = WARMING_REQUESTS;

	build(&request, end, opcode, 0, length);
	while (!goes_direct(end, &request))
		assert_true(--left);
}

void open_warm(struct end *end, struct pair *pair)
{
	open_connected(end, pair);
	if (pair->client)
		warm_up(end, IBV_WR_RDMA_READ, LONG);
	meet_end(end);
}
