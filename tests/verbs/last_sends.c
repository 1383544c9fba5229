// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* An adapter acknowledges a SEND before its receiver can know of it. */
#include <stdatomic.h>

#include "end.h"

#define ROUNDS 30

static void work_for(double duration)
{
	for (double until = seconds() + duration; seconds() < until;)
		;
}

/* Both ends call it. When it returns, the server has polled the client's SEND. */
static void send_last(struct end *end, int round)
{
	/* Traffic in both directions is what would let an ACK wait for a reply. */
	ping_pong(end, 1 + round % 3 * 10, 8);
	if (!end->pair->client)
		post_recv(end, 0, 8);
	meet_end(end);
	if (end->pair->client)
		post(end, IBV_WR_SEND, 0, 8);
	else
		succeed(end);
}

static void leave_rts(struct pair *pair, enum ibv_qp_state state)
{
	struct ibv_wc wc;
	struct end end;

	open_connected(&end, pair);
	for (int round = 0; round < ROUNDS; round++) {
		send_last(&end, round);
		meet_end(&end);
		if (pair->client) {
			move_qp(&end, state);
			/* A reset takes the QP's completions with it, as on ConnectX. */
			if (state == IBV_QPS_ERR)
				succeed(&end);
			assert_int_equal(ibv_poll_cq(end.cq, 1, &wc), 0);
		}
		reconnect(&end);
	}
	finish(&end);
}

PAIR_TEST(one_that_was_taken_is_not_flushed)
{
	leave_rts(pair, IBV_QPS_ERR);
}

PAIR_TEST(one_that_was_taken_does_not_fail_by_a_reset)
{
	leave_rts(pair, IBV_QPS_RESET);
}

static void end_after_receiving(struct pair *pair, enum ending ending)
{
	static struct end end;

	open_connected(&end, pair);
	send_last(&end, 2);
	if (!pair->client)
		end_process(pair, ending);
	succeed(&end);
	close_end(&end);
}

PAIR_TEST(one_succeeds_though_its_receiver_exits_at_once)
{
	end_after_receiving(pair, BY_QUICK_EXIT);
}

PAIR_TEST(one_succeeds_though_its_receiver_calls_exec_at_once)
{
	end_after_receiving(pair, BY_EXEC);
}

PAIR_TEST(one_succeeds_though_its_receiver_is_killed_at_once)
{
	end_after_receiving(pair, BY_SIGNAL);
}

PAIR_TEST(by_ring_the_very_next_poll_has_one_that_was_taken)
{
	struct ibv_wc wc;
	struct end end;

	open_connected(&end, pair);
	for (int round = 0; round < ROUNDS; round++) {
		send_last(&end, round);
		meet_end(&end);
		/* An adapter's ACK too would take some microseconds. */
		work_for(3e-6);
		assert_int_equal(ibv_poll_cq(end.cq, 1, &wc), pair->client);
		meet_end(&end);
	}
	finish(&end);
}

/* The server says that it has taken each by a flag, which the client reads after its poll. */
PAIR_TEST(by_ring_a_poll_that_gave_up_the_core_looks_again)
{
	int late_rounds = 0;
	struct ibv_wc wc;
	struct end end;

	pin_to_cpu(0);
	open_connected(&end, pair);
	for (int round = 0; round < 4 * ROUNDS; round++) {
		bool was_late = false;

		if (!pair->client) {
			post_recv(&end, 0, 8);
			meet_end(&end);
			succeed(&end);
			atomic_store(pair->shared, round + 1);
			continue;
		}
		meet_end(&end);
		post(&end, IBV_WR_SEND, 0, 8);
		while (!ibv_poll_cq(end.cq, 1, &wc)) {
			was_late |= atomic_load(pair->shared) == round + 1;
			work_for(5e-6);
		}
		late_rounds += was_late;
	}
	/* Preemption just after a poll has the same effect, on any adapter. */
	assert_in_range(late_rounds, 0, ROUNDS);
	finish(&end);
}
