// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Automatic path migration. */
#include "subnet.h"

#define SLOT (64 * KIB)
#define SLOTS 8
#define COUNTER (3 * MIB)
#define ROUNDS 150

static struct ibv_qp_attr query(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(
		ibv_query_qp(end->qp, &attr, IBV_QP_PATH_MIG_STATE, &init), 0);
	return attr;
}

static void rearm(struct end *end, int port, uint16_t dlid)
{
	struct ibv_qp_attr attr = { .alt_ah_attr = { .dlid = dlid,
						     .port_num = port },
				    .alt_port_num = port,
				    .alt_timeout = end->attr.timeout,
				    .path_mig_state = IBV_MIG_REARM };

	assert_int_equal(ibv_modify_qp(end->qp, &attr,
				       IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE),
			 0);
	assert_int_equal(query(end).path_mig_state, IBV_MIG_REARM);
	/* Traffic in one direction arms both. */
	write_across(end, IBV_WC_SUCCESS);
	wait_until(query(end).path_mig_state == IBV_MIG_ARMED);
	meet_end(end);
}

static void expect_migration(struct end *end, int port)
{
	struct ibv_qp_attr attr;

	assert_ptr_equal(expect_event(end, IBV_EVENT_PATH_MIG).element.qp,
			 end->qp);
	attr = query(end);
	assert_true(attr.path_mig_state == IBV_MIG_MIGRATED &&
		    attr.port_num == port &&
		    attr.ah_attr.dlid == peer_lid(end, port));
}

static void request_migration(struct end *end)
{
	struct ibv_qp_attr attr = { .path_mig_state = IBV_MIG_MIGRATED };

	if (end->pair->client)
		assert_int_equal(ibv_modify_qp(end->qp, &attr,
					       IBV_QP_PATH_MIG_STATE),
				 0);
}

PAIR_TEST(a_qp_migrates_on_request_and_back_again)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	connect_end(&end);
	for (int port = 2; port; port--) {
		uint64_t before = port_counter(port, "counters/port_rcv_data");

		rearm(&end, port, peer_lid(&end, port));
		request_migration(&end);
		write_across(&end, IBV_WC_SUCCESS);
		expect_migration(&end, port);
		assert_true(pair->client ||
			    port_counter(port, "counters/port_rcv_data") >
				    before);
	}
	finish(&end);
}

PAIR_TEST(unlike_alternate_paths_are_an_error)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	connect_end(&end);
	rearm(&end, 2, peer_lid(&end, pair->client ? 2 : 1));
	request_migration(&end);
	write_across(&end, IBV_WC_RETRY_EXC_ERR);
	expect_event(&end, pair->client ? IBV_EVENT_PATH_MIG :
					  IBV_EVENT_PATH_MIG_ERR);
	assert_false(is_readable(end.context->async_fd));
	finish(&end);
}

/* Each round READs a pattern, counts itself and SENDs. They go on until the server has migrated. */
static void send_stream(struct end *end)
{
	uint64_t *count = (uint64_t *)(end->buffer + COUNTER), left = ROUNDS;

	for (uint64_t round = 0; left; round++) {
		left -= query(end).port_num == 2;
		memset(end->buffer + MIB, 0, SLOT);
		fill(end->buffer, SLOT, round);
		post(end, IBV_WR_RDMA_READ, MIB, SLOT);
		post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, COUNTER, sizeof(*count));
		post(end, IBV_WR_SEND, 0, left ? SLOT : 0);
		for (int i = 0; i < 3; i++)
			succeed(end);
		assert_true(holds(end->buffer + MIB, SLOT, 1));
		assert_int_equal(*count, round);
	}
}

static void receive_stream(struct end *end)
{
	struct ibv_wc wc;

	for (uint64_t round = 0; (wc = succeed(end)).byte_len; round++) {
		assert_true(holds(end->buffer + wc.wr_id, SLOT, round));
		post_recv(end, wc.wr_id, SLOT);
		if (round == ROUNDS) {
			change_port(1, "--state down");
			expect_event(end, IBV_EVENT_PORT_ERR);
		}
	}
}

PAIR_TEST(a_stream_loses_nothing_when_its_port_goes_down)
{
	struct end end;

	open_on_subnet(&end, pair, IBV_QPT_RC);
	connect_end(&end);
	rearm(&end, 2, peer_lid(&end, 2));
	fill(end.buffer + MIB, SLOT, 1);
	for (size_t slot = 0; !pair->client && slot < SLOTS; slot++)
		post_recv(&end, slot * SLOT, SLOT);
	meet_end(&end);
	if (pair->client)
		send_stream(&end);
	else
		receive_stream(&end);
	expect_migration(&end, 2);
	finish(&end);
}
