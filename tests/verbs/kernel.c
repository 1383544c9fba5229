// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The server's QP is the kernel's, and the client's is a process's. They need softhfi_kverbs. */
#include "consumer.h"

#define PAGE (4 * KIB)
#define ODD_OFFSET 1000

/* The server uses its end only for the attributes of the path. */
struct both {
	struct end end;
	struct consumer kernel;
	bool is_kernel;
};

static void connect_both(struct both *both)
{
	struct end *end = &both->end;

	meet(end->pair);
	if (both->is_kernel) {
		connect_kernel_qp(&both->kernel, 0, &end->attr);
	} else {
		move_qp(end, IBV_QPS_RESET);
		move_to_rts(end);
	}
	meet(end->pair);
}

static void open_both(struct both *both, struct pair *pair,
		      enum ibv_qp_type type, uint32_t cq_size, bool has_srq)
{
	struct end *end = &both->end;
	struct remote remote;

	open_end(end, pair);
	end->init.qp_type = type;
	end->attr.qkey = QKEY;
	end->attr.timeout = 14;
	both->is_kernel = !pair->client;
	if (both->is_kernel) {
		open_consumer(&both->kernel, cq_size, has_srq);
		remote = (struct remote){
			both->kernel.address, both->kernel.dma_lkey,
			create_kernel_qp(&both->kernel, 0, type)
		};
	} else {
		end->qp = ibv_create_qp(end->pd, &end->init);
		assert_non_null(end->qp);
		remote = (struct remote){ (uintptr_t)end->buffer, end->mr->rkey,
					  end->qp->qp_num };
		end->ah = type == IBV_QPT_UD ?
				  ibv_create_ah(end->pd, &end->attr.ah_attr) :
				  NULL;
	}
	trade(pair, &remote, sizeof(remote));
	both->kernel.peer = end->peer = remote;
	end->attr.dest_qp_num = remote.qpn;
	connect_both(both);
}

static void open_rc(struct both *both, struct pair *pair)
{
	open_both(both, pair, IBV_QPT_RC, 256, false);
}

static void close_both(struct both *both)
{
	meet(both->end.pair);
	if (both->is_kernel)
		close_consumer(&both->kernel);
}

static void run_in_kernel(struct consumer *kernel, struct consumer_call request,
			  enum ibv_wc_status status)
{
	post_in_kernel(kernel, request);
	expect_in_kernel(kernel, status);
	assert_int_equal(kernel->last.wc.wr_id, request.wr.wr_id);
}

/* The kernel registers a region whose pages lie apart, and the client is given its key. */
static uint32_t share_region(struct both *both, size_t length, int access)
{
	uint32_t key = 0;

	if (both->is_kernel) {
		struct consumer_call request = kernel_registration(
			&both->kernel, 0, ODD_OFFSET, length, true, access);

		run_in_kernel(&both->kernel, request, IBV_WC_SUCCESS);
		key = request.wr.rkey;
	}
	both->end.peer.rkey = key;
	trade(both->end.pair, &both->end.peer.rkey, sizeof(key));
	return key | both->end.peer.rkey;
}

/* Checks that the pages between have stayed empty, too. */
static bool region_holds(const struct consumer *kernel, size_t length,
			 unsigned int seed)
{
	uint8_t *joined = malloc(length);
	bool is_right = true;

	for (size_t at = 0, piece; at < length; at += piece) {
		size_t place = ODD_OFFSET + at, page = place / PAGE * 2;

		piece = MIN(length - at, PAGE - place % PAGE);
		memcpy(joined + at, kernel->arena + page * PAGE + place % PAGE,
		       piece);
		is_right &= is_zero(kernel->arena + (page + 1) * PAGE, PAGE);
	}
	is_right &= holds(joined, length, seed);
	free(joined);
	return is_right;
}

static void serve_each_opcode(struct end *end, size_t size)
{
	fill(end->buffer + 2 * size, size, 3);
	post_recv(end, 0, size);
	meet(end->pair);
	assert_int_equal(succeed(end).byte_len, size);
	post(end, IBV_WR_SEND, 0, size);
	succeed(end);
	meet(end->pair);
	assert_true(holds(end->buffer, size, 1) &&
		    holds(end->buffer + size, size, 2));
}

static void use_each_opcode(struct consumer *kernel, struct pair *pair,
			    size_t size)
{
	fill(kernel->arena, size, 1);
	fill(kernel->arena + size, size, 2);
	meet(pair);
	run_in_kernel(kernel,
		      kernel_request(kernel, IBV_WR_RDMA_WRITE, size, size),
		      IBV_WC_SUCCESS);
	run_in_kernel(kernel,
		      kernel_request(kernel, IBV_WR_RDMA_READ, 2 * size, size),
		      IBV_WC_SUCCESS);
	run_in_kernel(kernel, kernel_request(kernel, IBV_WR_SEND, 0, size),
		      IBV_WC_SUCCESS);
	assert_int_equal(try_recv_in_kernel(kernel, 0, 3 * size, size), 0);
	expect_in_kernel(kernel, IBV_WC_SUCCESS);
	assert_int_equal(kernel->last.wc.opcode, IBV_WC_RECV);
	assert_int_equal(kernel->last.wc.length, size);
	assert_true(holds(kernel->arena + 2 * size, size, 3) &&
		    holds(kernel->arena + 3 * size, size, 1));
	meet(pair);
}

PAIR_TEST(each_opcode_and_size_in_each_context)
{
	static const size_t sizes[] = { 1, 41, MTU + 1, 8 * KIB + 1,
					256 * KIB };
	struct both both = {};

	open_rc(&both, pair);
	for (; both.kernel.context < CONSUMER_IN_HANDLER; both.kernel.context++)
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
			if (both.is_kernel)
				use_each_opcode(&both.kernel, pair, sizes[i]);
			else
				serve_each_opcode(&both.end, sizes[i]);
	close_both(&both);
}

PAIR_TEST(atomics_work_in_both_directions)
{
	struct both both = {};
	struct request request;

	open_rc(&both, pair);
	share_region(&both, PAGE, ALL_ACCESS);
	if (both.is_kernel) {
		struct consumer_call add = kernel_request(
			&both.kernel, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);

		add.wr.compare_add = 5;
		run_in_kernel(&both.kernel, add, IBV_WC_SUCCESS);
		run_in_kernel(&both.kernel, add, IBV_WC_SUCCESS);
		assert_int_equal(*(uint64_t *)both.kernel.arena, 5);
		meet(pair);
		assert_int_equal(*(uint64_t *)(both.kernel.arena + ODD_OFFSET),
				 9);
	} else {
		build(&request, &both.end, IBV_WR_ATOMIC_CMP_AND_SWP,
		      ODD_OFFSET, 8);
		request.wr.wr.atomic.compare_add = 0;
		request.wr.wr.atomic.swap = 9;
		submit(&both.end, &request);
		succeed(&both.end);
		meet(pair);
		assert_int_equal(*(uint64_t *)both.end.buffer, 10);
	}
	close_both(&both);
}

PAIR_TEST(a_region_is_its_pages_and_ends_with_its_length)
{
	const size_t length = 300 * KIB + 7;
	struct both both = {};
	struct end *end = &both.end;

	open_rc(&both, pair);
	share_region(&both, length, ALL_ACCESS);
	if (!both.is_kernel) {
		fill(end->buffer + ODD_OFFSET, length, 4);
		post(end, IBV_WR_RDMA_WRITE, ODD_OFFSET, length);
		succeed(end);
		memset(end->buffer + ODD_OFFSET, 0, length);
		post(end, IBV_WR_RDMA_READ, ODD_OFFSET, length);
		succeed(end);
		assert_true(holds(end->buffer + ODD_OFFSET, length, 4));
		post(end, IBV_WR_RDMA_WRITE, ODD_OFFSET + 1, length);
		expect(end, IBV_WC_REM_ACCESS_ERR);
	}
	meet(pair);
	if (both.is_kernel) {
		assert_true(region_holds(&both.kernel, length, 4));
		wait_until(state_of_kernel_qp(&both.kernel, 0) == IBV_QPS_ERR);
		assert_int_equal(both.kernel.last.async_events,
				 1 << IBV_EVENT_QP_ACCESS_ERR);
	}
	close_both(&both);
}

/* The client's key reaches nothing, and the two are connected again. */
static void expect_no_access(struct both *both, enum ibv_wr_opcode opcode)
{
	meet(both->end.pair);
	if (!both->is_kernel) {
		post(&both->end, opcode, ODD_OFFSET, 8);
		expect(&both->end, IBV_WC_REM_ACCESS_ERR);
	}
	connect_both(both);
}

static void send_with_invalidate(struct end *end, uint32_t key,
				 enum ibv_wc_status status)
{
	struct request request;

	build(&request, end, IBV_WR_SEND_WITH_INV, 0, 8);
	request.wr.invalidate_rkey = key;
	submit(end, &request);
	expect(end, status);
}

PAIR_TEST(the_local_dma_key_is_no_rkey)
{
	struct both both = {};

	open_rc(&both, pair);
	expect_no_access(&both, IBV_WR_RDMA_READ);
	expect_no_access(&both, IBV_WR_RDMA_WRITE);
	expect_no_access(&both, IBV_WR_ATOMIC_FETCH_AND_ADD);
	if (both.is_kernel) {
		assert_int_equal(try_recv_in_kernel(&both.kernel, 0, 0, 8), 0);
		expect_in_kernel(&both.kernel, IBV_WC_LOC_ACCESS_ERR);
	} else {
		send_with_invalidate(&both.end, both.end.peer.rkey,
				     IBV_WC_REM_ACCESS_ERR);
	}
	close_both(&both);
}

PAIR_TEST(either_end_may_invalidate_a_region)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;
	struct consumer_call request;
	uint32_t key, next;

	open_rc(&both, pair);
	key = share_region(&both, PAGE, ALL_ACCESS);
	if (both.is_kernel) {
		assert_int_equal(try_recv_in_kernel(kernel, 0, 0, 8), 0);
		expect_in_kernel(kernel, IBV_WC_SUCCESS);
		assert_int_equal(kernel->last.wc.flags, KERNEL_WC_WITH_INV);
		assert_int_equal(kernel->last.wc.imm, key);
	} else {
		send_with_invalidate(&both.end, key, IBV_WC_SUCCESS);
	}
	expect_no_access(&both, IBV_WR_RDMA_READ);

	/* The last registration's key is no key of the next. */
	next = share_region(&both, PAGE, ALL_ACCESS);
	both.end.peer.rkey = key;
	expect_no_access(&both, IBV_WR_RDMA_READ);

	both.end.peer.rkey = next;
	if (both.is_kernel) {
		request = kernel_request(kernel, IBV_WR_LOCAL_INV, 0, 0);
		request.wr.imm = next;
		run_in_kernel(kernel, request, IBV_WC_SUCCESS);
	}
	expect_no_access(&both, IBV_WR_RDMA_READ);

	share_region(&both, PAGE, IBV_ACCESS_REMOTE_READ);
	expect_no_access(&both, IBV_WR_RDMA_WRITE);
	close_both(&both);
}

PAIR_TEST(a_region_that_is_valid_or_of_another_pd_is_not_registered)
{
	struct both both = {};

	open_rc(&both, pair);
	share_region(&both, PAGE, ALL_ACCESS);
	for (uint32_t mr = 0; mr < CONSUMER_MRS; mr += CONSUMER_MRS - 1) {
		if (both.is_kernel)
			run_in_kernel(&both.kernel,
				      kernel_registration(&both.kernel, mr, 0,
							  PAGE, false,
							  ALL_ACCESS),
				      IBV_WC_MW_BIND_ERR);
		connect_both(&both);
	}
	close_both(&both);
}

/* The first SEND meets no receive, so all that follows it goes again, but for the registration. */
PAIR_TEST(a_registration_is_done_once_and_completes_in_order)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;
	struct consumer_call requests[4];

	open_rc(&both, pair);
	if (!both.is_kernel) {
		meet(pair);
		expect_silence(&both.end, 0.1);
		for (int i = 0; i < 2; i++) {
			post_recv(&both.end, 0, PAGE);
			succeed(&both.end);
		}
		assert_true(holds(both.end.buffer, PAGE, 6));
		close_both(&both);
		return;
	}
	fill(kernel->arena + PAGE, PAGE, 6);
	requests[0] = kernel_request(kernel, IBV_WR_SEND, 0, 8);
	requests[1] = kernel_registration(kernel, 0, PAGE, PAGE, false, 0);
	requests[2] = kernel_request(kernel, IBV_WR_SEND, PAGE, PAGE);
	requests[3] = kernel_request(kernel, IBV_WR_LOCAL_INV, 0, 0);
	requests[2].wr.lkey = requests[3].wr.imm = requests[1].wr.rkey;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		requests[i].wr.wr_id = i;
		post_in_kernel(kernel, requests[i]);
	}
	meet(pair);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		expect_in_kernel(kernel, IBV_WC_SUCCESS);
		assert_int_equal(kernel->last.wc.wr_id, i);
	}
	close_both(&both);
}

PAIR_TEST(a_qp_in_error_flushes_what_was_and_is_posted)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_rc(&both, pair);
	for (int round = 0; both.is_kernel && round < 2; round++) {
		assert_int_equal(try_recv_in_kernel(kernel, 0, 0, 8), 0);
		if (!round)
			move_kernel_qp(kernel, 0, &both.end.attr, IBV_QPS_ERR);
		expect_in_kernel(kernel, IBV_WC_WR_FLUSH_ERR);
		run_in_kernel(kernel,
			      kernel_request(kernel, IBV_WR_RDMA_WRITE, 8, 0),
			      IBV_WC_WR_FLUSH_ERR);
	}
	close_both(&both);
}

static int arm_kernel(struct consumer *kernel, uint32_t flags)
{
	return call_kernel(kernel, (struct consumer_call){ .op = CONSUMER_ARM,
							   .value = flags });
}

static void send_one(struct both *both, unsigned int flags)
{
	struct request request;

	meet(both->end.pair);
	if (!both->is_kernel) {
		build(&request, &both->end, IBV_WR_SEND, 0, 8);
		request.wr.send_flags |= flags;
		submit(&both->end, &request);
		succeed(&both->end);
	}
	meet(both->end.pair);
	/* This waits for the end of the progress thread's turn, and so for its events. */
	if (both->is_kernel)
		state_of_kernel_qp(&both->kernel, 0);
}

PAIR_TEST(a_cq_fires_as_it_was_armed_and_its_handler_may_post)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_rc(&both, pair);
	if (both.is_kernel) {
		for (int i = 0; i < 3; i++)
			assert_int_equal(try_recv_in_kernel(kernel, 0, 0, 8),
					 0);
		assert_int_equal(
			arm_kernel(kernel, ARM_SOLICITED | REPORT_MISSED), 0);
		kernel->context = CONSUMER_IN_HANDLER;
		post_in_kernel(kernel,
			       kernel_request(kernel, IBV_WR_SEND, 0, 24));
		kernel->context = CONSUMER_IN_TASK;
	}
	send_one(&both, 0);
	assert_int_equal(kernel->last.cq_events, 0);
	send_one(&both, IBV_SEND_SOLICITED);
	assert_int_equal(kernel->last.cq_events, both.is_kernel);
	send_one(&both, IBV_SEND_SOLICITED);
	assert_int_equal(kernel->last.cq_events, both.is_kernel);
	if (both.is_kernel) {
		assert_int_equal(arm_kernel(kernel, ARM_ANY | REPORT_MISSED),
				 1);
		for (int i = 0; i < 4; i++) {
			if (i == 3)
				meet(pair);
			expect_in_kernel(kernel, IBV_WC_SUCCESS);
		}
		wait_until(arm_kernel(kernel, ARM_ANY | REPORT_MISSED) ||
			   kernel->last.cq_events == 2);
		assert_false(poll_kernel(kernel));
	} else {
		meet(pair);
		post_recv(&both.end, 0, 24);
		assert_int_equal(succeed(&both.end).byte_len, 24);
	}
	close_both(&both);
}

/* As on an adapter, a request keeps its place until its completion, or a later one, is polled. */
PAIR_TEST(a_send_queue_is_full_until_it_is_polled)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_rc(&both, pair);
	if (both.is_kernel) {
		struct consumer_call write =
			kernel_request(kernel, IBV_WR_RDMA_WRITE, 0, 8);

		for (int i = 1; i <= CONSUMER_DEPTH; i++) {
			write.wr.flags =
				i == CONSUMER_DEPTH ? IBV_SEND_SIGNALED : 0;
			post_in_kernel(kernel, write);
		}
		wait_until(arm_kernel(kernel, ARM_ANY | REPORT_MISSED));
		assert_int_equal(call_kernel(kernel, write), -ENOMEM);
		expect_in_kernel(kernel, IBV_WC_SUCCESS);
		run_in_kernel(kernel, write, IBV_WC_SUCCESS);
	}
	close_both(&both);
}

PAIR_TEST(an_overrun_fails_the_cq_and_its_qp)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_both(&both, pair, IBV_QPT_RC, 2, false);
	if (both.is_kernel) {
		for (int i = 0; i < 3; i++)
			post_in_kernel(kernel,
				       kernel_request(kernel, IBV_WR_RDMA_WRITE,
						      0, 8));
		wait_until(state_of_kernel_qp(kernel, 0) == IBV_QPS_ERR);
		assert_int_equal(kernel->last.async_events,
				 1 << IBV_EVENT_CQ_ERR |
					 1 << IBV_EVENT_QP_FATAL);
	}
	close_both(&both);
}

/* Or one peer that dies could ruin a CQ that the core has pooled. */
PAIR_TEST(flushes_do_not_overrun_a_cq)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_both(&both, pair, IBV_QPT_RC, 2, false);
	if (both.is_kernel) {
		for (int i = 0; i < CONSUMER_DEPTH; i++)
			assert_int_equal(try_recv_in_kernel(kernel, 0, i, 8),
					 0);
		move_kernel_qp(kernel, 0, &both.end.attr, IBV_QPS_ERR);
		assert_int_equal(kernel->last.async_events, 0);
		for (int i = 0; i < CONSUMER_DEPTH; i++) {
			expect_in_kernel(kernel, IBV_WC_WR_FLUSH_ERR);
			assert_int_equal(kernel->last.wc.wr_id, i);
		}
	}
	close_both(&both);
}

PAIR_TEST(an_srq_has_a_limit_and_a_last_wqe)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_both(&both, pair, IBV_QPT_RC, 256, true);
	if (both.is_kernel) {
		for (int i = 0; i < 3; i++)
			assert_int_equal(
				try_recv_in_kernel(kernel, 0, 8 * i, 8), 0);
		assert_int_equal(call_kernel(kernel,
					     (struct consumer_call){
						     .op = CONSUMER_LIMIT_SRQ,
						     .value = 2 }),
				 0);
	}
	for (int i = 0; i < 2; i++) {
		send_one(&both, 0);
		if (!both.is_kernel)
			continue;
		expect_in_kernel(kernel, IBV_WC_SUCCESS);
		assert_int_equal(kernel->last.wc.wr_id, 8 * i);
		assert_int_equal(kernel->last.async_events,
				 i << IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	if (both.is_kernel) {
		move_kernel_qp(kernel, 0, &both.end.attr, IBV_QPS_ERR);
		assert_true(kernel->last.async_events &
			    1 << IBV_EVENT_QP_LAST_WQE_REACHED);
		assert_false(poll_kernel(kernel));
	}
	close_both(&both);
}

/* A process's own datagrams would wait a quarter of a second for the ring, which holds fewer than these. */
PAIR_TEST(datagrams_never_wait_for_a_process)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;

	open_both(&both, pair, IBV_QPT_UD, 256, false);
	if (both.is_kernel) {
		stop_peer(pair);
		for (int i = 0; i < 600; i++) {
			post_in_kernel(kernel,
				       kernel_request(kernel, IBV_WR_SEND, 0,
						      8));
			/* A change to the QP first starts on all that has been posted. */
			assert_int_equal(
				call_kernel(kernel,
					    (struct consumer_call){
						    .op = CONSUMER_TOUCH_QP }),
				0);
			assert_true(poll_kernel(kernel));
		}
		kill(pair->peer_pid, SIGCONT);
	}
	close_both(&both);
}

PAIR_TEST(datagrams_go_both_ways)
{
	struct both both = {};
	struct consumer *kernel = &both.kernel;
	struct end *end = &both.end;

	open_both(&both, pair, IBV_QPT_UD, 256, false);
	if (both.is_kernel) {
		kernel->context = CONSUMER_IN_INTERRUPT;
		assert_int_equal(try_recv_in_kernel(kernel, 0, 0, GRH + MTU),
				 0);
		meet(pair);
		expect_in_kernel(kernel, IBV_WC_SUCCESS);
		assert_int_equal(kernel->last.wc.length, GRH + MTU);
		assert_int_equal(kernel->last.wc.src_qp, kernel->peer.qpn);
		run_in_kernel(kernel,
			      kernel_request(kernel, IBV_WR_SEND, GRH, MTU),
			      IBV_WC_SUCCESS);
	} else {
		fill(end->buffer, MTU, 7);
		post_recv(end, PAGE, GRH + MTU);
		meet(pair);
		post(end, IBV_WR_SEND, 0, MTU);
		succeed(end);
		succeed(end);
		assert_true(holds(end->buffer + PAGE + GRH, MTU, 7));
	}
	close_both(&both);
}
