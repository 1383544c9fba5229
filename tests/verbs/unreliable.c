// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* UC QPs, and what they share with UD ones. */
#include "end.h"

static void open_uc(struct end *end, struct pair *pair)
{
	open_typed(end, pair, IBV_QPT_UC);
	connect_end(end);
}

PAIR_TEST(uc_sends_and_writes_of_every_size)
{
	static const size_t sizes[] = { 0,   1,	      41,	    MTU - 1,
					MTU, MTU + 1, 32 * KIB + 1, MIB + 3 };
	struct end end;

	open_uc(&end, pair);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		if (pair->client) {
			fill(end.buffer, sizes[i], i);
			fill(end.buffer + 2 * MIB, sizes[i], i + 100);
		} else {
			post_recv(&end, 0, sizes[i]);
			post_recv(&end, 0, 0);
		}
		meet_end(&end);
		if (pair->client) {
			post(&end, IBV_WR_SEND, 0, sizes[i]);
			post(&end, IBV_WR_RDMA_WRITE_WITH_IMM, 2 * MIB,
			     sizes[i]);
		}
		assert_int_equal(succeed(&end).byte_len, sizes[i]);
		assert_int_equal(succeed(&end).opcode,
				 pair->client ? IBV_WC_RDMA_WRITE :
						IBV_WC_RECV_RDMA_WITH_IMM);
		assert_true(holds(end.buffer, sizes[i], i) &&
			    holds(end.buffer + 2 * MIB, sizes[i], i + 100));
	}
	finish(&end);
}

PAIR_TEST(uc_drops_what_it_cannot_take_and_carries_on)
{
	struct request request;
	struct end end;

	open_uc(&end, pair);
	if (pair->client) {
		fill(end.buffer, MIB, 1);
		post(&end, IBV_WR_SEND, 0, 100 * KIB);
		build(&request, &end, IBV_WR_RDMA_WRITE, 0, 100 * KIB);
		request.wr.wr.rdma.rkey++;
		submit(&end, &request);
		post(&end, IBV_WR_RDMA_WRITE, 512 * KIB, 1);
		for (int i = 0; i < 3; i++)
			succeed(&end);
	} else {
		wait_until(peek(end.buffer + 512 * KIB));
		assert_true(is_zero(end.buffer, 512 * KIB));
		assert_false(is_readable(end.context->async_fd));
	}
	meet_end(&end);
	post_recv(&end, 2 * MIB, 8);
	meet_end(&end);
	post(&end, IBV_WR_SEND, 0, 8);
	succeed(&end);
	succeed(&end);
	finish(&end);
}

PAIR_TEST(uc_and_rc_do_not_understand_each_other)
{
	struct end end;

	open_typed(&end, pair, pair->client ? IBV_QPT_RC : IBV_QPT_UC);
	end.attr.timeout = 8;
	connect_end(&end);
	fill(end.buffer + 8 * pair->client, 8, 1);
	post(&end, IBV_WR_RDMA_WRITE, 8 * pair->client, 8);
	expect(&end, pair->client ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
	meet_end(&end);
	assert_true(is_zero(end.buffer + 8 * !pair->client, 8));
	finish(&end);
}

static void send_error_spares_receives(struct pair *pair, enum ibv_qp_type type)
{
	struct ibv_qp_attr resume = { .qp_state = IBV_QPS_RTS };
	struct request request;
	struct end end;

	open_typed(&end, pair, type);
	connect_end(&end);
	post_recv(&end, MIB, 100);
	if (pair->client) {
		build(&request, &end, IBV_WR_SEND, 0, 8);
		request.sge.lkey++;
		submit(&end, &request);
		post(&end, IBV_WR_SEND, 0, 8);
		expect(&end, IBV_WC_LOC_PROT_ERR);
		expect(&end, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(state_of(&end), IBV_QPS_SQE);
	}
	meet_end(&end);
	if (pair->client) {
		assert_int_equal(succeed(&end).opcode, IBV_WC_RECV);
		assert_int_equal(ibv_modify_qp(end.qp, &resume, IBV_QP_STATE),
				 0);
	}
	post(&end, IBV_WR_SEND, 0, 8);
	succeed(&end);
	if (!pair->client)
		succeed(&end);
	finish(&end);
}

PAIR_TEST(a_uc_send_error_spares_the_receives)
{
	send_error_spares_receives(pair, IBV_QPT_UC);
}

PAIR_TEST(a_ud_send_error_spares_the_receives)
{
	send_error_spares_receives(pair, IBV_QPT_UD);
}

static void short_receive_fails_receiver(struct pair *pair,
					 enum ibv_qp_type type, size_t room)
{
	struct end end;

	open_typed(&end, pair, type);
	connect_end(&end);
	if (!pair->client)
		post_recv(&end, 0, room);
	meet_end(&end);
	if (pair->client) {
		fill(end.buffer, 100, 1);
		post(&end, IBV_WR_SEND, 0, 100);
	}
	expect(&end, pair->client ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR);
	assert_true(pair->client || (is_zero(end.buffer, 200) &&
				     state_of(&end) == IBV_QPS_ERR));
	finish(&end);
}

PAIR_TEST(a_short_uc_receive_fails_the_receiver_alone)
{
	short_receive_fails_receiver(pair, IBV_QPT_UC, 99);
}

PAIR_TEST(a_ud_receive_needs_room_for_the_grh)
{
	short_receive_fails_receiver(pair, IBV_QPT_UD, GRH + 99);
}

static void dead_peer_is_not_noticed(struct pair *pair, enum ibv_qp_type type)
{
	struct end end;

	open_typed(&end, pair, type);
	connect_end(&end);
	if (pair->client) {
		await_peer_exit(pair);
		for (int i = 0; i < 1000; i++) {
			post(&end, IBV_WR_SEND, 0, 4 * KIB);
			succeed(&end);
		}
	}
	close_end(&end);
}

PAIR_TEST(uc_sends_to_a_peer_that_has_left_succeed)
{
	dead_peer_is_not_noticed(pair, IBV_QPT_UC);
}

PAIR_TEST(datagrams_to_a_peer_that_has_left_succeed)
{
	dead_peer_is_not_noticed(pair, IBV_QPT_UD);
}
