// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The ibv_wr_*() and ibv_start_poll() APIs, and resizing CQs. */
#include <pthread.h>
#include <time.h>

#include "end.h"

#define ALL_OPS ((IBV_QP_EX_WITH_TSO - 1) | IBV_QP_EX_WITH_ATOMIC_WRITE)

static struct ibv_qp_ex *open_extended(struct end *end, struct pair *pair)
{
	struct ibv_qp_ex *qp;

	open_end(end, pair);
	end->send_ops = ALL_OPS;
	connect_end(end);
	qp = ibv_qp_to_qp_ex(end->qp);
	assert_non_null(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static void set_piece(struct ibv_qp_ex *qp, struct end *end, size_t offset,
		      size_t length)
{
	ibv_wr_set_sge(qp, end->mr->lkey, (uintptr_t)end->buffer + offset,
		       length);
}

static void post_one_of_each(struct ibv_qp_ex *qp, struct end *end)
{
	struct ibv_data_buf halves[] = { { end->buffer, 100 },
					 { end->buffer + 100, 56 } };
	struct ibv_sge list[] = { piece(end, 0, 7),
				  piece(end, 7, 100 * KIB - 7) };
	uint64_t address = end->peer.address, word = 5;
	uint32_t rkey = end->peer.rkey;

	ibv_wr_start(qp);
	ibv_wr_send_imm(qp, htobe32(42));
	ibv_wr_set_inline_data_list(qp, 2, halves);
	ibv_wr_rdma_write(qp, rkey, address + MIB);
	ibv_wr_set_sge_list(qp, 2, list);
	ibv_wr_rdma_read(qp, rkey, address + MIB);
	set_piece(qp, end, MIB, 100 * KIB);
	ibv_wr_atomic_write(qp, rkey, address + 2 * MIB, &word);
	word = 0;
	ibv_wr_atomic_fetch_add(qp, rkey, address + 2 * MIB, 10);
	set_piece(qp, end, 2 * MIB, 8);
	ibv_wr_atomic_cmp_swp(qp, rkey, address + 2 * MIB, 15, 99);
	set_piece(qp, end, 2 * MIB + 8, 8);
	ibv_wr_rdma_write_imm(qp, 0, 0, htobe32(43));
	assert_int_equal(ibv_wr_complete(qp), 0);
}

PAIR_TEST(a_batch_does_every_operation_in_order)
{
	static const enum ibv_wc_opcode opcodes[] = {
		IBV_WC_SEND,	     IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
		IBV_WC_ATOMIC_WRITE, IBV_WC_FETCH_ADD,	IBV_WC_COMP_SWAP,
		IBV_WC_RDMA_WRITE
	};
	struct end end;
	struct ibv_qp_ex *qp = open_extended(&end, pair);
	const uint64_t *words = (const uint64_t *)(end.buffer + 2 * MIB);

	if (pair->client) {
		fill(end.buffer, 100 * KIB, 1);
		post_one_of_each(qp, &end);
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
			assert_int_equal(succeed(&end).opcode, opcodes[i]);
		assert_true(words[0] == 5 && words[1] == 15);
	} else {
		post_recv(&end, 0, 156);
		post_recv(&end, 0, 0);
		assert_int_equal(be32toh(succeed(&end).imm_data), 42);
		assert_int_equal(be32toh(succeed(&end).imm_data), 43);
		assert_int_equal(words[0], 99);
	}
	assert_true(holds(end.buffer, 156, 1) &&
		    holds(end.buffer + MIB, 100 * KIB, 1));
	finish(&end);
}

static void start_with_a_write(struct ibv_qp_ex *qp, struct end *end)
{
	ibv_wr_start(qp);
	ibv_wr_rdma_write(qp, end->peer.rkey, end->peer.address + MIB);
	set_piece(qp, end, 0, 8);
}

PAIR_TEST(a_batch_that_fails_or_is_aborted_posts_nothing)
{
	struct end end;
	struct ibv_qp_ex *qp = open_extended(&end, pair);

	fill(end.buffer, 8, 1);
	start_with_a_write(qp, &end);
	ibv_wr_abort(qp);

	start_with_a_write(qp, &end);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, end.buffer,
			       end.init.cap.max_inline_data + 1);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);

	start_with_a_write(qp, &end);
	for (int i = 0; i < DEPTH; i++)
		ibv_wr_send(qp);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);

	ibv_wr_start(qp);
	set_piece(qp, &end, 0, 8);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);

	post(&end, IBV_WR_RDMA_WRITE, 8, 0);
	assert_int_equal(succeed(&end).wr_id, 8);
	meet_end(&end);
	assert_true(is_zero(end.buffer + MIB, 8));
	finish(&end);
}

PAIR_TEST(a_misaligned_atomic_write_changes_nothing)
{
	struct end end;
	struct ibv_qp_ex *qp = open_extended(&end, pair);

	if (pair->client) {
		ibv_wr_start(qp);
		ibv_wr_atomic_write(qp, end.peer.rkey, end.peer.address + 4,
				    "12345678");
		assert_int_equal(ibv_wr_complete(qp), 0);
		expect(&end, IBV_WC_REM_INV_REQ_ERR);
	}
	meet_end(&end);
	assert_true(is_zero(end.buffer, 16));
	finish(&end);
}

PAIR_TEST(only_qps_that_asked_are_extended_and_only_as_their_type_allows)
{
	struct ibv_qp_init_attr_ex init;
	struct end end;

	open_connected(&end, pair);
	assert_null(ibv_qp_to_qp_ex(end.qp));
	init = (struct ibv_qp_init_attr_ex){
		.send_cq = end.cq,
		.recv_cq = end.cq,
		.qp_type = IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = end.pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};
	expect_failure(ibv_create_qp_ex(end.context, &init), EOPNOTSUPP);
	init.qp_type = IBV_QPT_RC;
	init.send_ops_flags = IBV_QP_EX_WITH_TSO;
	expect_failure(ibv_create_qp_ex(end.context, &init), EOPNOTSUPP);
	finish(&end);
}

enum {
	THREADS = 3,
	ADDITIONS = 2000
};

static void *add_by_both_apis(void *argument)
{
	struct end *end = argument;
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	for (int i = 0; i < ADDITIONS; i += 2) {
		ibv_wr_start(qp);
		ibv_wr_atomic_fetch_add(qp, end->peer.rkey, end->peer.address,
					1);
		set_piece(qp, end, 0, 8);
		assert_int_equal(ibv_wr_complete(qp), 0);
		post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
		succeed(end);
		succeed(end);
	}
	return NULL;
}

PAIR_TEST(threads_share_one_qp_and_one_cq)
{
	pthread_t threads[THREADS];
	struct end end;

	open_extended(&end, pair);
	for (int i = 0; pair->client && i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL,
						add_by_both_apis, &end),
				 0);
	for (int i = 0; pair->client && i < THREADS; i++)
		pthread_join(threads[i], NULL);
	meet_end(&end);
	assert_true(pair->client ||
		    *(uint64_t *)end.buffer == THREADS * ADDITIONS);
	finish(&end);
}

static struct ibv_cq_ex *use_extended_cq(struct end *end,
					 struct ibv_cq_init_attr_ex attr)
{
	struct ibv_cq_ex *cq = ibv_create_cq_ex(end->context, &attr);

	assert_non_null(cq);
	assert_int_equal(ibv_destroy_cq(end->cq), 0);
	end->cq = end->init.send_cq = end->init.recv_cq = ibv_cq_ex_to_cq(cq);
	return cq;
}

static uint64_t device_time(struct end *end)
{
	struct ibv_values_ex values = { .comp_mask =
						IBV_VALUES_MASK_RAW_CLOCK };

	assert_int_equal(ibv_query_rt_values_ex(end->context, &values), 0);
	return values.raw_clock.tv_nsec;
}

PAIR_TEST(extended_completions_have_every_field_and_the_time)
{
	uint64_t stamps = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			  IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
	struct ibv_poll_cq_attr plain = {};
	struct ibv_cq_ex *cq;
	uint64_t before;
	struct end end;
	time_t today;

	open_typed(&end, pair, IBV_QPT_UD);
	cq = use_extended_cq(
		&end,
		(struct ibv_cq_init_attr_ex){
			.cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS | stamps });
	connect_end(&end);
	assert_int_equal(ibv_start_poll(cq, &plain), ENOENT);
	post_recv(&end, 64, 100);
	before = device_time(&end);
	today = time(NULL);
	meet_end(&end);
	if (pair->client)
		post(&end, IBV_WR_SEND_WITH_IMM, 64, 9);

	wait_until(!ibv_start_poll(cq, &plain));
	assert_true(cq->status == IBV_WC_SUCCESS && cq->wr_id == 64);
	assert_int_equal(ibv_wc_read_opcode(cq),
			 pair->client ? IBV_WC_SEND : IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_qp_num(cq), end.qp->qp_num);
	assert_in_range(ibv_wc_read_completion_ts(cq), before,
			device_time(&end));
	assert_in_range(ibv_wc_read_completion_wallclock_ns(cq) / 1000000000,
			today, time(NULL) + 1);
	if (!pair->client) {
		assert_int_equal(ibv_wc_read_byte_len(cq), GRH + 9);
		assert_int_equal(ibv_wc_read_wc_flags(cq),
				 IBV_WC_WITH_IMM |
					 (here.is_roce ? IBV_WC_GRH : 0));
		assert_int_equal(be32toh(ibv_wc_read_imm_data(cq)), 9);
		assert_int_equal(ibv_wc_read_src_qp(cq), end.peer.qpn);
		assert_int_equal(ibv_wc_read_slid(cq), end.attr.ah_attr.dlid);
	}
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	finish(&end);
}

PAIR_TEST(a_cq_that_ignores_overruns_keeps_the_newest)
{
	struct end end;

	open_end(&end, pair);
	use_extended_cq(&end,
			(struct ibv_cq_init_attr_ex){
				.cqe = 3,
				.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
				.flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN });
	connect_end(&end);
	move_qp(&end, IBV_QPS_ERR);
	for (size_t i = 0; i < 200; i++)
		post_recv(&end, i, 1);
	for (int i = 200 - end.cq->cqe; i < 200; i++)
		assert_int_equal(expect(&end, IBV_WC_WR_FLUSH_ERR).wr_id, i);
	assert_false(is_readable(end.context->async_fd));
	finish(&end);
}

PAIR_TEST(resizing_keeps_entries_that_wait_and_that_are_arriving)
{
	struct end end;

	open_connected(&end, pair);
	for (int round = 0; round < 20; round++) {
		for (size_t i = 0; i < DEPTH; i++) {
			if (pair->client)
				post(&end, IBV_WR_SEND, i, 1);
			else
				post_recv(&end, i, 1);
			assert_int_equal(
				ibv_resize_cq(end.cq, i % 2 ? DEPTH : 1000), 0);
		}
		for (size_t i = 0; i < DEPTH; i++)
			assert_int_equal(succeed(&end).wr_id, i);
	}
	meet_end(&end);
	move_qp(&end, IBV_QPS_ERR);
	for (size_t i = 0; i < 10; i++)
		post_recv(&end, i, 1);
	assert_int_equal(ibv_resize_cq(end.cq, 9), EINVAL);
	assert_int_equal(ibv_resize_cq(end.cq, 10), 0);
	assert_in_range(end.cq->cqe, 10, 20);
	for (size_t i = 0; i < 10; i++)
		assert_int_equal(expect(&end, IBV_WC_WR_FLUSH_ERR).wr_id, i);
	finish(&end);
}
