// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Faults injected through SOFTHFI_FAULT, which each process sets for itself. */
#include "end.h"

#define DATAGRAMS 48
#define SLOT 64

static void ask_for(const char *faults)
{
	assert_return_code(setenv("SOFTHFI_FAULT", faults, 1), errno);
}

/* The client WRITEs five pieces, of which only the first two are to arrive. */
static void write_past_a_breakdown(struct end *end, enum ibv_wc_status third)
{
	if (end->pair->client) {
		fill(end->buffer, 5 * KIB, 1);
		for (size_t i = 0; i < 5; i++)
			post(end, IBV_WR_RDMA_WRITE, i * KIB, KIB);
		assert_int_equal(succeed(end).wr_id, 0);
		assert_int_equal(succeed(end).wr_id, KIB);
		assert_int_equal(expect(end, third).wr_id, 2 * KIB);
		assert_int_equal(expect(end, IBV_WC_WR_FLUSH_ERR).wr_id,
				 3 * KIB);
		assert_int_equal(expect(end, IBV_WC_WR_FLUSH_ERR).wr_id,
				 4 * KIB);
	}
	meet_end(end);
	assert_int_equal(state_of(end),
			 end->pair->client ? IBV_QPS_ERR : IBV_QPS_RTS);
	if (!end->pair->client) {
		assert_true(holds(end->buffer, 2 * KIB, 1));
		assert_true(is_zero(end->buffer + 2 * KIB, 3 * KIB));
	}
}

PAIR_TEST(the_nth_request_fails_with_the_given_status)
{
	struct end end;

	ask_for(pair->client ? "fail=3:rem_access_err" : "");
	open_connected(&end, pair);
	write_past_a_breakdown(&end, IBV_WC_REM_ACCESS_ERR);
	reconnect(&end);
	ping_pong(&end, 10, 8);
	finish(&end);
}

PAIR_TEST(an_aborted_batch_does_not_count_towards_the_nth)
{
	struct ibv_qp_ex *qp;
	struct end end;

	ask_for(pair->client ? "fail=3:rem_access_err" : "");
	open_end(&end, pair);
	end.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
	connect_end(&end);
	qp = ibv_qp_to_qp_ex(end.qp);
	ibv_wr_start(qp);
	for (int i = 0; i < 4; i++) {
		ibv_wr_send(qp);
		ibv_wr_set_sge_list(qp, 0, NULL);
	}
	ibv_wr_abort(qp);
	write_past_a_breakdown(&end, IBV_WC_REM_ACCESS_ERR);
	finish(&end);
}

PAIR_TEST(a_qp_is_put_in_error_and_its_neighbour_is_not)
{
	struct end end, another;

	ask_for(pair->client ? "qp-error=3" : "");
	open_connected(&end, pair);
	connect_another(&another, &end);
	write_past_a_breakdown(&end, IBV_WC_WR_FLUSH_ERR);
	if (pair->client)
		assert_ptr_equal(
			expect_event(&end, IBV_EVENT_QP_FATAL).element.qp,
			end.qp);
	ping_pong(&another, 10, 8);
	assert_int_equal(ibv_destroy_qp(another.qp), 0);
	finish(&end);
}

PAIR_TEST(a_fatal_event_fails_every_qp_of_one_process)
{
	struct end end, another, datagrams;

	ask_for(pair->client ? "device-fatal=1" : "");
	open_connected(&end, pair);
	connect_another(&another, &end);
	datagrams = end;
	datagrams.init.qp_type = IBV_QPT_UD;
	connect_end(&datagrams);
	if (pair->client) {
		post_recv(&another, 0, KIB);
		post_recv(&datagrams, 0, KIB);
		post(&end, IBV_WR_RDMA_WRITE, 0, KIB);
		expect_event(&end, IBV_EVENT_DEVICE_FATAL);
		for (int i = 0; i < 3; i++)
			expect(&end, IBV_WC_WR_FLUSH_ERR);
	}
	meet_end(&end);
	assert_int_equal(state_of(&another),
			 pair->client ? IBV_QPS_ERR : IBV_QPS_RTS);
	assert_true(pair->client || !is_readable(end.context->async_fd));
	meet_end(&end);
	assert_int_equal(ibv_destroy_qp(another.qp), 0);
	assert_int_equal(ibv_destroy_qp(datagrams.qp), 0);
	finish(&end);
}

static void exchange_everything(struct end *end, unsigned int round)
{
	const size_t length = 100 * KIB + round, counter = 3 * MIB;
	bool sends = end->pair->client == round % 2;

	if (!sends)
		post_recv(end, MIB, length);
	meet_end(end);
	if (sends) {
		fill(end->buffer, length, round);
		post(end, IBV_WR_RDMA_WRITE, 0, length);
		succeed(end);
		memset(end->buffer, 0, length);
		post(end, IBV_WR_RDMA_READ, 0, length);
		succeed(end);
		post(end, IBV_WR_ATOMIC_FETCH_AND_ADD,
		     counter + sizeof(uint64_t) * round, sizeof(uint64_t));
		post(end, IBV_WR_SEND, 0, length);
		succeed(end);
	}
	succeed(end);
	assert_true(holds(end->buffer + (sends ? 0 : MIB), length, round));
	assert_int_equal(((uint64_t *)(end->buffer + counter))[round], !sends);
	meet_end(end);
}

PAIR_TEST(a_peer_without_faults_gets_everything_once)
{
	struct end end;

	ask_for(pair->client ?
			"drop=3%, duplicate=10%, reorder=10%, corrupt=2%, seed=3" :
			"");
	open_end(&end, pair);
	end.attr.timeout = 14;
	connect_end(&end);
	for (unsigned int round = 0; round < 20; round++)
		exchange_everything(&end, round);
	finish(&end);
}

PAIR_TEST(total_loss_exceeds_the_retries)
{
	struct end end;

	ask_for(pair->client ? "drop=1" : "");
	open_end(&end, pair);
	end.attr.timeout = 10;
	connect_end(&end);
	if (pair->client) {
		fill(end.buffer, KIB, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, KIB);
		expect(&end, IBV_WC_RETRY_EXC_ERR);
	}
	meet_end(&end);
	assert_true(pair->client || is_zero(end.buffer, KIB));
	finish(&end);
}

PAIR_TEST(a_delay_holds_back_each_direction)
{
	struct end end;
	double start;

	ask_for("delay=20ms");
	open_end(&end, pair);
	end.attr.timeout = 18;
	connect_end(&end);
	start = seconds();
	post(&end, IBV_WR_RDMA_READ, pair->client * KIB, 8);
	succeed(&end);
	assert_true(seconds() - start >= 0.04);
	finish(&end);
}

struct arrivals {
	size_t count;
	uint8_t numbers[2 * DATAGRAMS];
};

/* Each end sends datagrams numbered from 1, in one list, and notes which come. */
static struct arrivals trade_datagrams(struct pair *pair, const char *faults)
{
	struct request requests[DATAGRAMS];
	struct arrivals arrivals = {};
	struct ibv_wc wc;
	struct end end;

	ask_for(faults);
	open_typed(&end, pair, IBV_QPT_UD);
	end.init.cap.max_recv_wr = sizeof(arrivals.numbers);
	connect_end(&end);
	for (size_t i = 0; i < sizeof(arrivals.numbers); i++)
		post_recv(&end, MIB + i * SLOT, SLOT);
	for (size_t i = 0; i < DATAGRAMS; i++) {
		end.buffer[i] = i + 1;
		build(&requests[i], &end, IBV_WR_SEND, i, 1);
		requests[i].wr.next = i + 1 < DATAGRAMS ? &requests[i + 1].wr :
							  NULL;
	}
	meet_end(&end);
	submit(&end, requests);
	meet_end(&end);
	/* That no more will come has no condition. */
	for (double end_time = seconds() + 0.5; seconds() < end_time;
	     usleep(1000))
		while (ibv_poll_cq(end.cq, 1, &wc)) {
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
			if (wc.opcode == IBV_WC_RECV)
				arrivals.numbers[arrivals.count++] =
					end.buffer[wc.wr_id + GRH];
		}
	finish(&end);
	return arrivals;
}

static bool are_alike_at_both_ends(struct pair *pair, struct arrivals own)
{
	struct arrivals other = own;

	trade(pair, &other, sizeof(other));
	return !memcmp(own.numbers, other.numbers, sizeof(own.numbers));
}

PAIR_TEST(one_seed_picks_the_same_faults)
{
	struct arrivals arrivals =
		trade_datagrams(pair, "drop=0.2,duplicate=0.2,seed=7");
	unsigned int copies[DATAGRAMS + 1] = {}, lost = 0, doubled = 0;

	for (size_t i = 0; i < arrivals.count; i++)
		copies[arrivals.numbers[i]]++;
	for (size_t number = 1; number <= DATAGRAMS; number++) {
		lost += copies[number] == 0;
		doubled += copies[number] == 2;
	}
	assert_in_range(lost, 2, DATAGRAMS / 2);
	assert_in_range(doubled, 2, DATAGRAMS / 2);
	assert_true(are_alike_at_both_ends(pair, arrivals));
}

PAIR_TEST(another_seed_picks_others)
{
	assert_false(are_alike_at_both_ends(
		pair,
		trade_datagrams(pair, pair->client ? "corrupt=0.3,seed=1" :
						     "corrupt=0.3,seed=2")));
}

PAIR_TEST(reordering_loses_nothing)
{
	struct arrivals arrivals = trade_datagrams(pair, "reorder=0.5");
	unsigned int sum = 0, overtaken = 0;

	for (size_t i = 0; i < arrivals.count; i++) {
		sum += arrivals.numbers[i];
		overtaken += i && arrivals.numbers[i] < arrivals.numbers[i - 1];
	}
	assert_int_equal(arrivals.count, DATAGRAMS);
	assert_int_equal(sum, DATAGRAMS * (DATAGRAMS + 1) / 2);
	assert_in_range(overtaken, 1, DATAGRAMS / 2);
}

/* A response's second packet makes the client ask again, and its first then comes after all. */
PAIR_TEST(reads_end_though_their_responses_are_late_and_lost)
{
	struct end end;

	ask_for(pair->client ? "" : "drop=0.25,reorder=1,seed=5");
	open_end(&end, pair);
	end.attr.timeout = 14;
	connect_end(&end);
	fill(end.buffer, 2 * KIB, 1);
	meet_end(&end);
	for (int round = 0; pair->client && round < 12; round++) {
		memset(end.buffer, 0, 2 * KIB);
		post(&end, IBV_WR_RDMA_READ, 0, 2 * KIB);
		succeed(&end);
		assert_true(holds(end.buffer, 2 * KIB, 1));
	}
	finish(&end);
}
