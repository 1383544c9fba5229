// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The QP state machine, and what may be posted in each state. */
#include "end.h"

static void reach(struct end *end, enum ibv_qp_state state)
{
	move_qp(end, IBV_QPS_RESET);
	for (enum ibv_qp_state next = IBV_QPS_INIT;
	     next <= state && next <= IBV_QPS_SQD; next++)
		move_qp(end, next);
	if (state == IBV_QPS_ERR)
		move_qp(end, state);
}

PAIR_TEST(only_the_specified_transitions_are_allowed)
{
	/* By the state before, then RESET, INIT, RTR, RTS, SQD, SQE and ERR. */
	static const char *const allowed[] = { "YY.....", "YYY...Y", "Y..Y..Y",
					       "Y..YY.Y", "Y..YY.Y", NULL,
					       "Y.....Y" };
	static const int masks[] = { 0, TO_INIT, TO_RTR, TO_RTS, 0, 0, 0 };
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	for (int from = 0; from <= IBV_QPS_ERR; from++) {
		for (int to = 0; allowed[from] && to <= IBV_QPS_ERR; to++) {
			int mask = IBV_QP_STATE |
				   (to == from + 1 ? masks[to] : 0);
			bool good = allowed[from][to] == 'Y';

			reach(&end, from);
			end.attr.qp_state = to;
			assert_int_equal(ibv_modify_qp(end.qp, &end.attr, mask),
					 good ? 0 : EINVAL);
			assert_int_equal(state_of(&end), good ? to : from);
		}
	}
	finish(&end);
}

PAIR_TEST(a_missing_or_stray_attribute_is_refused)
{
	static const int masks[] = { TO_INIT, TO_RTR, TO_RTS };
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	for (int from = IBV_QPS_RESET; from < IBV_QPS_RTS; from++) {
		end.attr.qp_state = from + 1;
		for (int bit = 2; bit <= IBV_QP_DEST_QPN; bit *= 2)
			if (masks[from] & bit)
				assert_int_equal(
					ibv_modify_qp(end.qp, &end.attr,
						      masks[from] & ~bit),
					EINVAL);
		assert_int_equal(ibv_modify_qp(end.qp, &end.attr,
					       masks[from] | IBV_QP_QKEY),
				 EINVAL);
		assert_int_equal(ibv_modify_qp(end.qp, &end.attr,
					       masks[from] | 1 << 30),
				 EINVAL);
		assert_int_equal(state_of(&end), from);
		move_qp(&end, from + 1);
	}
	meet_end(&end);
	ping_pong(&end, 2, 8);
	finish(&end);
}

#define REFUSES(end, mask, field, value)                                 \
	do {                                                             \
		struct ibv_qp_attr wrong = (end)->attr;                  \
                                                                         \
		wrong.qp_state = state_of(end) + 1;                      \
		wrong.field = (value);                                   \
		assert_int_equal(ibv_modify_qp((end)->qp, &wrong, mask), \
				 EINVAL);                                \
	} while (0)

PAIR_TEST(values_out_of_range_are_refused_and_the_rest_read_back)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	REFUSES(&end, TO_INIT, port_num, 2);
	REFUSES(&end, TO_INIT, pkey_index, 1000);
	REFUSES(&end, TO_INIT, qp_state, 77);
	move_qp(&end, IBV_QPS_INIT);
	REFUSES(&end, TO_RTR, path_mtu, 0);
	REFUSES(&end, TO_RTR, path_mtu, IBV_MTU_4096 + 1);
	REFUSES(&end, TO_RTR, ah_attr.port_num, 0);
	REFUSES(&end, TO_RTR, ah_attr.sl, 16);
	REFUSES(&end, TO_RTR, dest_qp_num, 1 << 24);
	REFUSES(&end, TO_RTR, max_dest_rd_atomic, 17);
	REFUSES(&end, TO_RTR, min_rnr_timer, 32);
	move_qp(&end, IBV_QPS_RTR);
	REFUSES(&end, TO_RTS, timeout, 32);
	REFUSES(&end, TO_RTS, retry_cnt, 8);
	REFUSES(&end, TO_RTS, rnr_retry, 8);
	REFUSES(&end, TO_RTS, max_rd_atomic, 17);
	REFUSES(&end, TO_RTS | IBV_QP_CUR_STATE, cur_qp_state, IBV_QPS_INIT);
	move_qp(&end, IBV_QPS_RTS);
	end.attr.min_rnr_timer = 9;
	assert_int_equal(ibv_modify_qp(end.qp, &end.attr, IBV_QP_MIN_RNR_TIMER),
			 0);

	assert_int_equal(ibv_query_qp(end.qp, &attr, TO_INIT | TO_RTR | TO_RTS,
				      &init),
			 0);
	end.attr.cur_qp_state = IBV_QPS_RTS;
	end.attr.cap = end.init.cap;
	assert_memory_equal(&attr, &end.attr,
			    offsetof(struct ibv_qp_attr, alt_port_num));
	assert_memory_equal(&init.cap, &end.init.cap, sizeof(init.cap));
	assert_ptr_equal(init.send_cq, end.cq);
	finish(&end);
}

PAIR_TEST(posting_too_early_or_too_much_is_refused)
{
	struct ibv_recv_wr receives[DEPTH + 1] = {}, *bad;
	struct request request;
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	build(&request, &end, IBV_WR_SEND, 0, 8);
	for (size_t i = 0; i < DEPTH; i++)
		receives[i] = (struct ibv_recv_wr){ .wr_id = i,
						    .next = &receives[i + 1] };
	assert_int_equal(ibv_post_recv(end.qp, receives, &bad), EINVAL);
	assert_ptr_equal(bad, receives);
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= IBV_QPS_RTS;
	     next++) {
		assert_int_equal(try_post(&end, &request), EINVAL);
		move_qp(&end, next);
	}

	assert_int_equal(ibv_post_recv(end.qp, receives, &bad), ENOMEM);
	assert_ptr_equal(bad, &receives[DEPTH]);
	receives[0].num_sge = (int)end.init.cap.max_recv_sge + 1;
	assert_int_equal(ibv_post_recv(end.qp, receives, &bad), EINVAL);
	assert_ptr_equal(bad, receives);

	request.wr.num_sge = (int)end.init.cap.max_send_sge + 1;
	assert_int_equal(try_post(&end, &request), EINVAL);
	request.wr.num_sge = -1;
	assert_int_equal(try_post(&end, &request), EINVAL);
	build(&request, &end, IBV_WR_SEND, 0, end.init.cap.max_inline_data + 1);
	request.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(try_post(&end, &request), EINVAL);
	build(&request, &end, IBV_WR_TSO, 0, 8);
	assert_int_equal(try_post(&end, &request), EINVAL);

	/* The receives before the refused one stayed posted. */
	move_qp(&end, IBV_QPS_ERR);
	for (size_t i = 0; i < DEPTH; i++)
		assert_int_equal(expect(&end, IBV_WC_WR_FLUSH_ERR).wr_id, i);
	expect_silence(&end, 0);
	finish(&end);
}

PAIR_TEST(an_error_flushes_what_was_posted_before_and_after)
{
	struct end end;

	open_connected(&end, pair);
	for (size_t i = 0; pair->client && i < 6; i++) {
		if (i == 3)
			move_qp(&end, IBV_QPS_ERR);
		post(&end, IBV_WR_SEND, i, 1);
	}
	for (size_t i = 0; pair->client && i < 7; i++) {
		struct ibv_wc wc;

		if (i == 6)
			post_recv(&end, i, 1);
		wc = expect(&end, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(wc.wr_id, i);
		assert_int_equal(wc.qp_num, end.qp->qp_num);
	}
	finish(&end);
}

PAIR_TEST(reset_and_destroy_take_back_the_qps_own_completions)
{
	struct end end, other;

	open_connected(&end, pair);
	connect_another(&other, &end);
	for (int destroy = 0; destroy < 2; destroy++) {
		move_qp(&end, IBV_QPS_ERR);
		move_qp(&other, IBV_QPS_ERR);
		post_recv(&end, 1, 1);
		post_recv(&other, 2, 1);
		post(&end, IBV_WR_SEND, 3, 1);
		if (destroy) {
			assert_int_equal(ibv_destroy_qp(end.qp), 0);
		} else {
			move_qp(&end, IBV_QPS_RESET);
			move_qp(&end, IBV_QPS_INIT);
		}
		assert_int_equal(expect(&end, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
		expect_silence(&end, 0);
	}
	finish(&other);
}

PAIR_TEST(a_request_sent_too_early_is_retried_and_establishes_the_connection)
{
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	if (pair->client) {
		end.attr.timeout = 16;
		move_to_rts(&end);
		fill(end.buffer, 8, 1);
		post(&end, IBV_WR_SEND, 0, 8);
		expect_silence(&end, 0.05);
	}
	meet_end(&end);
	if (!pair->client) {
		move_qp(&end, IBV_QPS_INIT);
		post_recv(&end, 0, 8);
		move_qp(&end, IBV_QPS_RTR);
		assert_ptr_equal(
			expect_event(&end, IBV_EVENT_COMM_EST).element.qp,
			end.qp);
	}
	succeed(&end);
	assert_true(holds(end.buffer, 8, 1));
	finish(&end);
}

PAIR_TEST(a_draining_queue_finishes_what_it_began_and_starts_nothing)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD,
				     .en_sqd_async_notify = 1 };
	struct ibv_qp_attr resume = { .qp_state = IBV_QPS_RTS };
	struct ibv_qp_init_attr init;
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		fill(end.buffer, 2 * MIB, 1);
		stop_peer(pair);
		post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
		assert_int_equal(
			ibv_modify_qp(end.qp, &drain,
				      IBV_QP_STATE |
					      IBV_QP_EN_SQD_ASYNC_NOTIFY),
			0);
		post(&end, IBV_WR_RDMA_WRITE, MIB, MIB);
		assert_int_equal(
			ibv_query_qp(end.qp, &drain, IBV_QP_STATE, &init), 0);
		assert_true(drain.sq_draining);
		kill(pair->peer_pid, SIGCONT);

		expect_event(&end, IBV_EVENT_SQ_DRAINED);
		assert_int_equal(succeed(&end).wr_id, 0);
		expect_silence(&end, 0.05);
		assert_int_equal(ibv_modify_qp(end.qp, &end.attr,
					       IBV_QP_AV | IBV_QP_TIMEOUT),
				 0);
		assert_int_equal(ibv_modify_qp(end.qp, &resume, IBV_QP_STATE),
				 0);
		assert_int_equal(succeed(&end).wr_id, MIB);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, 2 * MIB, 1));
	finish(&end);
}

PAIR_TEST(what_was_sent_before_a_reset_is_not_executed_after_it)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC,
						  IBV_QPT_UD };
	struct end end;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		open_typed(&end, pair, types[i]);
		connect_end(&end);
		reset_with_unread_sends(&end);
		finish(&end);
	}
}
