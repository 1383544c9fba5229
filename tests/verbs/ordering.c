// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Operations take effect in order, and are served by a target that makes no call. */
#include "end.h"

PAIR_TEST(a_target_asleep_in_the_kernel_serves_everything)
{
	struct end end;

	open_connected(&end, pair);
	if (!pair->client) {
		fill(end.buffer + MIB, MIB, 2);
		post_recv(&end, 3 * MIB, 8);
		/* Having polled must not leave it unattended. */
		expect_silence(&end, 0.01);
	}
	meet_end(&end);
	if (pair->client) {
		fill(end.buffer, MIB, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
		post(&end, IBV_WR_RDMA_READ, MIB, MIB);
		post(&end, IBV_WR_ATOMIC_FETCH_AND_ADD, 2 * MIB, 8);
		post(&end, IBV_WR_SEND, 0, 8);
		for (int i = 0; i < 4; i++)
			succeed(&end);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, MIB, 1) &&
		    holds(end.buffer + MIB, MIB, 2));
	assert_true(pair->client || (*(uint64_t *)(end.buffer + 2 * MIB) == 1 &&
				     holds(end.buffer + 3 * MIB, 8, 1)));
	finish(&end);
}

PAIR_TEST(a_request_leaves_though_its_poster_never_calls_again)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		fill(end.buffer, BUFFER_SIZE, 1);
		post(&end, IBV_WR_SEND, 0, BUFFER_SIZE);
	}
	/* It takes the poster's RNR timer, and then many laps of the ring. */
	meet_end(&end);
	if (!pair->client) {
		expect_silence(&end, 0.02);
		post_recv(&end, 0, BUFFER_SIZE);
		succeed(&end);
		assert_true(holds(end.buffer, BUFFER_SIZE, 1));
	}
	finish(&end);
}

static void post_at(struct end *end, enum ibv_wr_opcode opcode, size_t local,
		    size_t remote, size_t length, int flags)
{
	struct request request;

	build(&request, end, opcode, local, length);
	aim(&request, end->peer.address + remote, end->peer.rkey);
	request.wr.send_flags |= flags;
	submit(end, &request);
}

PAIR_TEST(small_requests_do_not_pass_large_ones)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		fill(end.buffer, MIB, 1);
		fill(end.buffer + MIB, 8, 2);
		fill(end.buffer + MIB + 8, 8, 3);
		post_at(&end, IBV_WR_RDMA_WRITE, 0, 0, MIB, 0);
		post_at(&end, IBV_WR_RDMA_WRITE, MIB, MIB - 8, 8, 0);
		post_at(&end, IBV_WR_RDMA_READ, 2 * MIB, 0, MIB, 0);
		post_at(&end, IBV_WR_RDMA_WRITE, MIB + 8, MIB - 8, 8, 0);
		post_at(&end, IBV_WR_ATOMIC_CMP_AND_SWP, 3 * MIB, MIB - 8, 8,
			0);
		assert_int_equal(succeed(&end).wr_id, 0);
		assert_int_equal(succeed(&end).wr_id, MIB);
		assert_int_equal(succeed(&end).wr_id, 2 * MIB);
		assert_int_equal(succeed(&end).wr_id, MIB + 8);
		assert_int_equal(succeed(&end).wr_id, 3 * MIB);
		assert_true(holds(end.buffer + 2 * MIB, MIB - 8, 1));
		assert_true(holds(end.buffer + 3 * MIB - 8, 8, 2));
		assert_true(holds(end.buffer + 3 * MIB, 8, 3));
	}
	finish(&end);
}

PAIR_TEST(a_fenced_request_sends_what_an_earlier_one_fetched)
{
	struct end end;

	open_connected(&end, pair);
	if (!pair->client)
		fill(end.buffer, 8, 1);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		post_at(&end, IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0, 8, 0);
		post_at(&end, IBV_WR_RDMA_WRITE, 0, 64, 8, IBV_SEND_FENCE);
		kill(pair->peer_pid, SIGCONT);
		succeed(&end);
		succeed(&end);
	}
	meet_end(&end);
	assert_true(pair->client || holds(end.buffer + 64, 8, 1));
	finish(&end);
}

PAIR_TEST(the_last_byte_of_a_write_lands_last)
{
	static const size_t sizes[] = { 2,    24,	1025,  4096,
					8200, 32 * KIB, 100001 };
	struct end end;

	open_connected(&end, pair);
	for (unsigned int round = 0; round < 20 * ARRAY_SIZE(sizes); round++) {
		size_t size = sizes[round % ARRAY_SIZE(sizes)];

		memset(end.buffer, pair->client ? 0xff : 0, size);
		meet_end(&end);
		if (pair->client) {
			post(&end, IBV_WR_RDMA_WRITE, 0, size);
			succeed(&end);
			continue;
		}
		while (!peek(end.buffer + size - 1))
			;
		for (size_t i = size - 1; i--;)
			if (peek(end.buffer + i) != 0xff)
				fail_msg("byte %zu of %zu is late", i, size);
		state_of(&end);
	}
	finish(&end);
}

PAIR_TEST(a_completed_write_is_already_there)
{
	struct end end;

	open_connected(&end, pair);
	for (unsigned int round = 1; round < 200; round++) {
		size_t size = (size_t)round * round;

		if (pair->client) {
			memset(end.buffer, (int)round, size);
			post(&end, IBV_WR_RDMA_WRITE, 0, size);
			succeed(&end);
		}
		/* No verb: one could wait for a copy that is under way. */
		meet(pair);
		assert_int_equal(peek(end.buffer + size - 1), round);
		assert_int_equal(peek(end.buffer), round);
		meet(pair);
	}
	finish(&end);
}

PAIR_TEST(a_send_succeeds_only_once_a_receive_has_taken_it)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		fill(end.buffer, 8, 1);
		post(&end, IBV_WR_SEND, 0, 8);
		expect_silence(&end, 0.3);
	}
	meet_end(&end);
	if (!pair->client)
		post_recv(&end, 0, 8);
	succeed(&end);
	assert_true(holds(end.buffer, 8, 1));
	finish(&end);
}

PAIR_TEST(a_receiver_that_exits_at_once_has_acknowledged)
{
	struct end end;

	open_connected(&end, pair);
	for (size_t i = 0; !pair->client && i < DEPTH; i++)
		post_recv(&end, i * 64, 64);
	meet_end(&end);
	if (!pair->client) {
		for (size_t i = 0; i < DEPTH; i++) {
			succeed(&end);
			if (!holds(end.buffer + i * 64, 64, i))
				_exit(EXIT_FAILURE);
		}
		_exit(EXIT_SUCCESS);
	}
	for (size_t i = 0; i < DEPTH; i++) {
		fill(end.buffer + i * 64, 64, i);
		post(&end, IBV_WR_SEND, i * 64, 64);
	}
	await_peer_exit(pair);
	for (size_t i = 0; i < DEPTH; i++)
		assert_int_equal(succeed(&end).wr_id, i * 64);
	close_end(&end);
}
