// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completion counters, which libibverbs has from release 65 on. */
#include "warm.h"

#ifdef HAVE_RELEASE_65

#define OP(name) IBV_QP_ATTACH_COMP_CNTR_OP_##name

static struct ibv_comp_cntr *make_counter(struct end *end,
					  enum ibv_comp_cntr_type type)
{
	struct ibv_comp_cntr *counter = ibv_create_comp_cntr(
		end->context,
		&(struct ibv_comp_cntr_init_attr){ .type = type });

	assert_non_null(counter);
	return counter;
}

static int attach(struct end *end, struct ibv_comp_cntr *counter, uint32_t ops)
{
	return ibv_qp_attach_comp_cntr(
		end->qp, counter,
		&(struct ibv_qp_attach_comp_cntr_attr){ .op_mask = ops });
}

static uint64_t count_of(struct ibv_comp_cntr *counter, bool of_errors)
{
	uint64_t count;

	assert_int_equal((of_errors ? ibv_read_err_comp_cntr :
				      ibv_read_comp_cntr)(counter, &count),
			 0);
	return count;
}

static void await_count(struct ibv_comp_cntr *counter, uint64_t wanted)
{
	while (count_of(counter, false) < wanted)
		;
	assert_int_equal(count_of(counter, false), wanted);
}

static void post_unsignalled(struct end *end, enum ibv_wr_opcode opcode,
			     size_t length)
{
	struct request request;

	build(&request, end, opcode, 0, length);
	request.wr.send_flags = 0;
	submit(end, &request);
}

/* With no poll at either end. The long WRITEs would otherwise be placed directly. */
PAIR_TEST(a_count_stands_for_data_that_has_arrived)
{
	static const size_t lengths[] = { 8, MIB, 8, MIB, MIB, 3000 };
	struct ibv_comp_cntr *requests, *bytes;
	uint64_t total = 0;
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	requests = make_counter(&end, IBV_COMP_CNTR_TYPE_WRS);
	bytes = make_counter(&end, IBV_COMP_CNTR_TYPE_BYTES);
	assert_int_equal(attach(&end, requests, OP(RDMA_WRITE) | OP(SEND)), 0);
	assert_int_equal(attach(&end, bytes,
				OP(REMOTE_RDMA_WRITE) | OP(RECV) |
					OP(RDMA_READ)),
			 0);
	move_to_rts(&end);
	for (unsigned int i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		size_t length = lengths[i / 2];

		if (!pair->client && i % 2)
			post_recv(&end, 0, MIB);
		meet_end(&end);
		if (pair->client) {
			fill(end.buffer, length, i);
			post_unsignalled(
				&end, i % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
				length);
			await_count(requests, i + 1);
		} else {
			await_count(bytes, total += length);
			assert_true(holds(end.buffer, length, i));
		}
	}
	if (pair->client) {
		memset(end.buffer, 0, 3000);
		post_unsignalled(&end, IBV_WR_RDMA_READ, 3000);
		await_count(bytes, 3000);
		assert_true(
			holds(end.buffer, 3000, 2 * ARRAY_SIZE(lengths) - 1));
	}
	assert_int_equal(count_of(requests, true) + count_of(bytes, true), 0);
	finish(&end);
}

PAIR_TEST(datagrams_and_flushed_requests_are_counted)
{
	struct ibv_comp_cntr *counter;
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	introduce(&end);
	counter = make_counter(&end, IBV_COMP_CNTR_TYPE_WRS);
	assert_int_equal(attach(&end, counter, OP(SEND) | OP(RECV)), 0);
	move_to_rts(&end);
	for (size_t i = 1; i <= 3; i++)
		post_recv(&end, i * KIB, KIB);
	meet_end(&end);
	post_unsignalled(&end, IBV_WR_SEND, 8);
	await_count(counter, 2);
	move_qp(&end, IBV_QPS_ERR);
	post_unsignalled(&end, IBV_WR_SEND, 8);
	assert_int_equal(count_of(counter, true), 3);
	assert_int_equal(count_of(counter, false), 2);
	finish(&end);
}

PAIR_TEST(a_counter_keeps_to_its_manual_page)
{
	struct ibv_comp_cntr *counter, *other;
	struct ibv_comp_cntr_caps caps;
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	assert_int_equal(ibv_query_comp_cntr_caps(end.context, &caps), 0);
	counter = make_counter(&end, IBV_COMP_CNTR_TYPE_WRS);
	other = make_counter(&end, IBV_COMP_CNTR_TYPE_WRS);
	assert_false(ibv_set_comp_cntr(counter, caps.max_value) ||
		     ibv_inc_comp_cntr(counter, 3) ||
		     ibv_set_err_comp_cntr(counter, 5) ||
		     ibv_inc_err_comp_cntr(counter, 2));
	assert_int_equal(count_of(counter, false), 2);
	assert_int_equal(count_of(counter, true), 7);

	assert_int_equal(attach(&end, counter, ~caps.supported_qp_attach_ops),
			 EOPNOTSUPP);
	assert_int_equal(attach(&end, counter, OP(SEND)), 0);
	assert_int_equal(attach(&end, other, OP(SEND) | OP(RECV)), EBUSY);
	move_to_rts(&end);
	assert_int_equal(attach(&end, other, OP(RECV)), EINVAL);
	assert_int_equal(ibv_destroy_comp_cntr(other), 0);
	assert_int_equal(ibv_destroy_comp_cntr(counter), EBUSY);
	assert_int_equal(ibv_destroy_qp(end.qp), 0);
	assert_int_equal(ibv_destroy_comp_cntr(counter), 0);
}

#endif
