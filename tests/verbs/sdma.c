// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Whatever route a long message takes, the SDMA engine moves it. Between two hosts, that is RoCE. */
#include <sys/prctl.h>

#include "warm.h"

#define MESSAGES 20

static uint64_t at_both_ends(struct end *end, enum shfi_counter which)
{
	uint64_t own = counter(which), other = own;

	trade(end->pair, &other, sizeof(other));
	return own + other;
}

/* The engine counts a fragment just after its bytes have left, so the count may trail them. */
static void await_count(struct end *end, enum shfi_counter which,
			uint64_t least)
{
	wait_until(at_both_ends(end, which) >= least);
}

static void move_message(struct end *end, enum ibv_wr_opcode opcode,
			 unsigned int seed)
{
	bool is_client = end->pair->client;
	bool receives = !is_client && opcode == IBV_WR_SEND;

	if (is_client != (opcode == IBV_WR_RDMA_READ))
		fill(end->buffer, LONG, seed);
	if (receives)
		post_recv(end, 0, LONG);
	meet_end(end);
	if (is_client)
		post(end, opcode, 0, LONG);
	if (is_client || receives)
		succeed(end);
	meet_end(end);
	assert_true(holds(end->buffer, LONG, seed));
}

/* @route counts the bytes that take the route that is meant. If packets can be lost, some go twice. */
static void move_messages(struct end *end, enum ibv_wr_opcode opcode,
			  enum shfi_counter route, bool may_repeat)
{
	uint64_t by_pio = at_both_ends(end, SHFI_COUNT_PIO_BYTES);

	if (here.is_roce) {
		route = SHFI_COUNT_UDP_TX_BYTES;
		may_repeat = true;
	}
	for (unsigned int i = 0; i < MESSAGES; i++) {
		uint64_t descriptors =
			at_both_ends(end, SHFI_COUNT_SDMA_DESCRIPTORS);
		uint64_t bytes = at_both_ends(end, SHFI_COUNT_SDMA_BYTES);
		uint64_t by_route = at_both_ends(end, route);

		move_message(end, opcode, i + opcode);
		await_count(end, SHFI_COUNT_SDMA_DESCRIPTORS, descriptors + 1);
		await_count(end, SHFI_COUNT_SDMA_BYTES, bytes + LONG);
		await_count(end, route, by_route + LONG);
		if (may_repeat)
			continue;
		assert_int_equal(at_both_ends(end, SHFI_COUNT_SDMA_DESCRIPTORS),
				 descriptors + 1);
		assert_int_equal(at_both_ends(end, SHFI_COUNT_SDMA_BYTES),
				 bytes + LONG);
	}
	assert_int_equal(at_both_ends(end, SHFI_COUNT_PIO_BYTES), by_pio);
}

static void move_by_ring(struct end *end, bool may_repeat)
{
	move_messages(end, IBV_WR_SEND, SHFI_COUNT_SDMA_RING_BYTES, may_repeat);
	move_messages(end, IBV_WR_RDMA_WRITE, SHFI_COUNT_SDMA_RING_BYTES,
		      may_repeat);
	move_messages(end, IBV_WR_RDMA_READ, SHFI_COUNT_SDMA_RING_BYTES,
		      may_repeat);
	assert_int_equal(at_both_ends(end, SHFI_COUNT_DIRECT_BYTES) +
				 at_both_ends(end, SHFI_COUNT_FETCHED_BYTES),
			 0);
}

PAIR_TEST(eager_descriptors_are_counted)
{
	struct end end;

	open_end(&end, pair);
	assert_return_code(prctl(PR_SET_DUMPABLE, 0), errno);
	connect_end(&end);
	assert_return_code(prctl(PR_SET_DUMPABLE, 1), errno);
	move_by_ring(&end, false);
	finish(&end);
}

PAIR_TEST(so_are_those_of_an_unreliable_qp)
{
	struct end end;

	open_typed(&end, pair, IBV_QPT_UC);
	connect_end(&end);
	move_messages(&end, IBV_WR_SEND, SHFI_COUNT_SDMA_RING_BYTES, false);
	finish(&end);
}

PAIR_TEST(so_are_those_that_meet_faults)
{
	struct end end;

	assert_return_code(setenv("SOFTHFI_FAULT", "drop=1%", 1), errno);
	open_connected(&end, pair);
	move_by_ring(&end, true);
	assert_true(at_both_ends(&end, SHFI_COUNT_INJECTED_FAULTS));
	finish(&end);
}

PAIR_TEST(so_is_direct_placement)
{
	struct end end;

	open_warm(&end, pair);
	move_messages(&end, IBV_WR_RDMA_WRITE, SHFI_COUNT_DIRECT_BYTES, false);
	move_messages(&end, IBV_WR_RDMA_READ, SHFI_COUNT_DIRECT_BYTES, false);
	move_messages(&end, IBV_WR_SEND, SHFI_COUNT_FETCHED_BYTES, false);
	finish(&end);
}
