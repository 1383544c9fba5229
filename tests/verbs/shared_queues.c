// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Shared receive queues. */
#include "end.h"

#define SLOT (256 * KIB)

static void open_shared(struct end *end, struct end *other, struct pair *pair,
			enum ibv_qp_type type)
{
	open_typed(end, pair, type);
	add_srq(end, 8);
	connect_another(other, end);
	connect_end(end);
}

static void finish_both(struct end *end, struct end *other)
{
	meet_end(end);
	assert_int_equal(ibv_destroy_srq(end->init.srq), EBUSY);
	assert_int_equal(ibv_destroy_qp(other->qp), 0);
	finish(end);
}

static void interleave(struct pair *pair, enum ibv_qp_type type, size_t length)
{
	size_t skip = type == IBV_QPT_UD ? GRH : 0;
	struct end end, other;

	open_shared(&end, &other, pair, type);
	for (size_t i = 0; i < 8; i++) {
		if (pair->client)
			fill(end.buffer + i * SLOT, length + i, length + i);
		else
			post_recv(&end, i * SLOT, SLOT);
	}
	meet_end(&end);
	for (size_t i = 0; pair->client && i < 8; i++)
		post(i % 2 ? &other : &end, IBV_WR_SEND, i * SLOT, length + i);
	for (size_t i = 0; i < 8; i++) {
		struct ibv_wc wc = succeed(&end);
		size_t sent = wc.byte_len - (pair->client ? 0 : skip);

		assert_int_equal(
			wc.qp_num,
			((sent - length) % 2 ? other : end).qp->qp_num);
		assert_true(pair->client ||
			    holds(end.buffer + wc.wr_id + skip, sent, sent));
	}
	finish_both(&end, &other);
}

PAIR_TEST(rc_qps_share_receives_for_messages_that_interleave)
{
	interleave(pair, IBV_QPT_RC, 200 * KIB);
}

static size_t most_in_a_socket(void)
{
	FILE *file = fopen("/proc/sys/net/core/rmem_max", "r");
	char text[32];

	assert_non_null(file);
	assert_non_null(fgets(text, sizeof(text), file));
	fclose(file);
	return strtoul(text, NULL, 10);
}

/* Nothing holds a UC sender back on RoCE, so all eight messages have to fit in the receiver's socket. */
PAIR_TEST(uc_qps_share_receives)
{
	size_t most = here.is_roce ? most_in_a_socket() / 16 : SIZE_MAX;

	interleave(pair, IBV_QPT_UC, most < 200 * KIB ? most : 200 * KIB);
}

PAIR_TEST(ud_qps_share_receives)
{
	interleave(pair, IBV_QPT_UD, 1000);
}

static void send_one(struct end *end, size_t wr_id)
{
	meet_end(end);
	if (end->pair->client)
		post(end, IBV_WR_SEND, wr_id, 1);
	assert_int_equal(succeed(end).wr_id, wr_id);
}

PAIR_TEST(the_limit_event_comes_once_when_the_queue_falls_below_it)
{
	struct ibv_srq_attr attr = { .srq_limit = 9 };
	struct end end, other;
	struct ibv_srq *srq;

	open_shared(&end, &other, pair, IBV_QPT_RC);
	srq = end.init.srq;
	for (size_t i = 0; i < 5; i++)
		post_recv(&end, i, 1);
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL);
	attr.srq_limit = 3;
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0);
	for (size_t i = 0; i < 5; i++) {
		send_one(&end, i);
		if (!pair->client && i == 2)
			assert_ptr_equal(
				expect_event(&end, IBV_EVENT_SRQ_LIMIT_REACHED)
					.element.srq,
				srq);
		assert_int_equal(ibv_query_srq(srq, &attr), 0);
		assert_int_equal(attr.srq_limit, pair->client || i < 2 ? 3 : 0);
		assert_false(is_readable(end.context->async_fd));
	}
	finish_both(&end, &other);
}

PAIR_TEST(resizing_keeps_what_is_posted)
{
	struct ibv_recv_wr *bad, empty = {};
	struct ibv_srq_attr attr = { .max_wr = 7 };
	struct end end, other;

	open_shared(&end, &other, pair, IBV_QPT_RC);
	for (size_t i = 0; i < 8; i++)
		post_recv(&end, i, 1);
	assert_int_equal(ibv_post_srq_recv(end.init.srq, &empty, &bad), ENOMEM);
	assert_int_equal(ibv_post_recv(end.qp, &empty, &bad), EINVAL);
	assert_int_equal(ibv_modify_srq(end.init.srq, &attr, IBV_SRQ_MAX_WR),
			 EINVAL);
	send_one(&end, 0);
	attr.max_wr = 100;
	assert_int_equal(ibv_modify_srq(end.init.srq, &attr, IBV_SRQ_MAX_WR),
			 0);
	for (size_t i = 8; i < 100; i++)
		post_recv(&end, i, 1);
	for (size_t i = 1; i < 100; i++)
		send_one(&end, i);
	finish_both(&end, &other);
}

PAIR_TEST(an_empty_queue_makes_the_sender_wait)
{
	struct end end, other;

	open_shared(&end, &other, pair, IBV_QPT_RC);
	if (pair->client)
		post(&end, IBV_WR_SEND, 0, 8);
	expect_silence(&end, 0.05);
	meet_end(&end);
	post_recv(&end, 0, 8);
	succeed(&end);
	finish_both(&end, &other);
}

PAIR_TEST(a_qp_in_error_says_last_wqe_once_and_leaves_the_receives_to_others)
{
	struct end end, other;

	open_shared(&end, &other, pair, IBV_QPT_RC);
	post_recv(&end, 0, 1);
	post_recv(&end, 1, 1);
	meet_end(&end);
	if (pair->client) {
		post(&other, IBV_WR_SEND, 0, 2);
		expect(&end, IBV_WC_REM_INV_REQ_ERR);
	} else {
		assert_int_equal(expect(&end, IBV_WC_LOC_LEN_ERR).qp_num,
				 other.qp->qp_num);
	}
	assert_ptr_equal(
		expect_event(&end, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
		other.qp);
	move_qp(&other, IBV_QPS_ERR);
	send_one(&end, 1);

	meet_end(&end);
	move_qp(&end, IBV_QPS_ERR);
	assert_ptr_equal(
		expect_event(&end, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
		end.qp);
	expect_silence(&end, 0.02);
	assert_false(is_readable(end.context->async_fd));
	finish_both(&end, &other);
}
