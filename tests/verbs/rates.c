// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Static rates, rate limits, and the lanes of service levels. */
#include "end.h"

/* What a sender may catch up. */
#define SLACK 0.001

/* No message arrives sooner than @bits_per_second allows, counting from before the first is posted. */
static void stream(struct end *end, double bits_per_second, size_t length)
{
	double start = seconds();

	for (int i = 0; !end->pair->client && i < DEPTH / 2; i++)
		post_recv(end, 0, length + GRH);
	meet_end(end);
	for (int i = 0; end->pair->client && i < DEPTH / 2; i++)
		post(end, IBV_WR_SEND, 0, length);
	for (int i = 1; i <= DEPTH / 2; i++) {
		succeed(end);
		assert_true(8.0 * i * length <=
			    bits_per_second * (seconds() - start + SLACK));
	}
}

static void limit(struct pair *pair, enum ibv_qp_type type)
{
	struct ibv_qp_rate_limit_attr attr = { .rate_limit = 2000 };
	struct end end;

	open_typed(&end, pair, type);
	connect_end(&end);
	assert_int_equal(ibv_modify_qp_rate_limit(end.qp, &attr), 0);
	stream(&end, 2e6, 1000);
	finish(&end);
}

PAIR_TEST(a_limit_paces_a_connection)
{
	limit(pair, IBV_QPT_RC);
}

PAIR_TEST(a_limit_paces_datagrams)
{
	limit(pair, IBV_QPT_UD);
}

PAIR_TEST(infiniband_keeps_to_a_static_rate)
{
	struct end end;

	open_end(&end, pair);
	end.attr.ah_attr.static_rate = IBV_RATE_2_5_GBPS;
	connect_end(&end);
	stream(&end, 2.5e9, 2 * MIB);
	finish(&end);
}

PAIR_TEST(infiniband_has_a_lane_for_each_service_level)
{
	struct end stalled, others[5];

	open_typed(&stalled, pair, IBV_QPT_UC);
	stalled.attr.ah_attr.sl = 1;
	connect_end(&stalled);
	/* So many that one would share its lane, if their numbers chose. */
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		others[i] = stalled;
		others[i].attr.ah_attr.sl = 2 + i % 2;
		connect_end(&others[i]);
	}
	if (pair->client) {
		stop_peer(pair);
		post(&stalled, IBV_WR_RDMA_WRITE, 0, 2 * MIB);
		for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
			post(&others[i], IBV_WR_RDMA_WRITE, 0, 64 * KIB);
			assert_int_equal(succeed(&stalled).qp_num,
					 others[i].qp->qp_num);
		}
		expect_silence(&stalled, 0);
		kill(pair->peer_pid, SIGCONT);
		succeed(&stalled);
	}
	meet_end(&stalled);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_int_equal(ibv_destroy_qp(others[i].qp), 0);
	finish(&stalled);
}

PAIR_TEST(a_higher_limit_frees_what_waits)
{
	struct ibv_qp_rate_limit_attr attr = { .rate_limit = 1 };
	struct end end;

	open_connected(&end, pair);
	assert_int_equal(ibv_modify_qp_rate_limit(end.qp, &attr), 0);
	post(&end, IBV_WR_RDMA_WRITE, pair->client * MIB, MIB);
	expect_silence(&end, 0.02);
	attr.rate_limit = 1000000;
	assert_int_equal(ibv_modify_qp_rate_limit(end.qp, &attr), 0);
	succeed(&end);
	finish(&end);
}
