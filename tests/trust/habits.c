// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What programs do that other software devices have got wrong. */
#include <rdma/rdma_cma.h>
#include <rdma/softhfi-abi.h>
#include <sys/time.h>
#include <time.h>

#include "../verbs/warm.h"

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

PAIR_TEST(waiting_for_a_receive_without_end_takes_little_cpu)
{
	double before, start;
	struct end end;

	open_end(&end, pair);
	end.attr.min_rnr_timer = 12;
	connect_end(&end);
	before = cpu_seconds();
	start = seconds();
	if (pair->client) {
		post(&end, IBV_WR_SEND, 0, 8);
	} else {
		wait_until(counter(SHFI_COUNT_RX_REFUSED) > 200);
		post_recv(&end, 0, 8);
	}
	sleep_for_completion(&end);
	/* A thread that spun would take all of it. */
	assert_true(!pair->client ||
		    cpu_seconds() - before < (seconds() - start) * 0.75);
	finish(&end);
}

PAIR_TEST(a_slow_receiver_gets_all_in_order_and_the_counter_says_why)
{
	struct end end;

	open_connected(&end, pair);
	for (size_t i = 0; pair->client && i < DEPTH; i++) {
		fill(end.buffer + i * MTU, MTU, i);
		post(&end, IBV_WR_SEND, i * MTU, MTU);
	}
	for (size_t i = 0; i < DEPTH; i++) {
		uint64_t refused = counter(SHFI_COUNT_RX_REFUSED);

		if (!pair->client) {
			wait_until(counter(SHFI_COUNT_RX_REFUSED) > refused);
			post_recv(&end, i * MTU, MTU);
		}
		assert_int_equal(succeed(&end).wr_id, i * MTU);
		assert_true(holds(end.buffer + i * MTU, MTU, i));
	}
	assert_true(!pair->client || counter(SHFI_COUNT_RNR_NAKS) >= DEPTH / 2);
	finish(&end);
}

PAIR_TEST(the_inline_size_that_is_granted_can_be_sent)
{
	static const uint32_t wishes[] = { 0, SHFI_MAX_INLINE };
	struct request request;
	struct end end;

	for (size_t i = 0; i < ARRAY_SIZE(wishes); i++) {
		size_t granted;

		open_end(&end, pair);
		end.init.cap.max_inline_data = wishes[i];
		connect_end(&end);
		granted = end.init.cap.max_inline_data;
		assert_true(granted >= MAX(wishes[i], 64U));
		fill(end.buffer, granted, pair->client);
		post_recv(&end, MIB, granted);
		build(&request, &end, IBV_WR_SEND, 0, granted);
		request.wr.send_flags |= IBV_SEND_INLINE;
		submit(&end, &request);
		succeed(&end);
		succeed(&end);
		assert_true(holds(end.buffer + MIB, granted, !pair->client));
		finish(&end);
	}
}

static void take_note(int signo)
{
}

/* As under a profiler. The handler does not ask for calls to be restarted. */
PAIR_TEST(set_up_is_not_interrupted_by_signals)
{
	struct itimerval often = { { 0, 1000 }, { 0, 1000 } };
	struct end end, twin;

	assert_false(sigaction(SIGALRM,
			       &(struct sigaction){ .sa_handler = take_note },
			       NULL) ||
		     setitimer(ITIMER_REAL, &often, NULL));
	for (int round = 0; round < 40; round++) {
		open_end(&end, pair);
		twin = end;
		join_here(&end, &twin);
		assert_int_equal(ibv_destroy_qp(twin.qp), 0);
		close_end(&end);
	}
}

static const size_t around_the_mtu[] = { 0,	  1,	       MTU - 1,	 MTU,
					 MTU + 1, 4 * MTU - 1, 4UL * MTU };

PAIR_TEST(datagrams_of_every_size)
{
	struct end end;

	open_typed(&end, pair, IBV_QPT_UD);
	connect_end(&end);
	for (size_t i = 0; i < ARRAY_SIZE(around_the_mtu); i++) {
		size_t size = around_the_mtu[i];

		fill(end.buffer, size, i);
		post_recv(&end, MIB, GRH + size);
		meet_end(&end);
		post(&end, IBV_WR_SEND, 0, size);
		succeed(&end);
		succeed(&end);
		assert_true(holds(end.buffer + MIB + GRH, size, i));
	}
	finish(&end);
}

PAIR_TEST(sends_with_invalidate_of_every_size)
{
	struct request request;
	struct ibv_mw *window;
	struct end end;

	open_end(&end, pair);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
	end.mr = register_memory(&end, end.buffer, BUFFER_SIZE,
				 ALL_ACCESS | IBV_ACCESS_MW_BIND);
	connect_end(&end);
	window = ibv_alloc_mw(end.pd, IBV_MW_TYPE_2);
	for (size_t i = 0; i < ARRAY_SIZE(around_the_mtu); i++) {
		uint32_t own = (window->rkey & ~0xffU) | (i + 1), other = own;
		size_t size = around_the_mtu[i];

		build(&request, &end, IBV_WR_BIND_MW, 0, 0);
		request.wr.bind_mw = (typeof(request.wr.bind_mw)){
			window,
			own,
			{ end.mr, (uintptr_t)end.buffer, 8,
			  IBV_ACCESS_REMOTE_READ }
		};
		submit(&end, &request);
		succeed(&end);
		fill(end.buffer, size, i);
		post_recv(&end, MIB, size);
		trade(pair, &other, sizeof(other));
		build(&request, &end, IBV_WR_SEND_WITH_INV, 0, size);
		request.wr.invalidate_rkey = other;
		submit(&end, &request);
		for (int both = 0; both < 2; both++) {
			struct ibv_wc wc = succeed(&end);

			assert_true(wc.opcode == IBV_WC_SEND ||
				    (wc.invalidated_rkey == own &&
				     wc.byte_len == size));
		}
		assert_true(holds(end.buffer + MIB, size, i));
	}
	assert_int_equal(ibv_dealloc_mw(window), 0);
	finish(&end);
}

static struct rdma_cm_id *await(struct rdma_event_channel *channel,
				enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_return_code(rdma_get_cm_event(channel, &event), errno);
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

PAIR_TEST(one_process_connects_to_itself_by_address)
{
	struct sockaddr_in address = { AF_INET, 0, {}, {} };
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *listener, *caller, *callee;
	struct ibv_send_wr *bad, send = { .opcode = IBV_WR_RDMA_WRITE,
					  .send_flags = IBV_SEND_SIGNALED };

	assert_false(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) ||
		     rdma_bind_addr(listener, (struct sockaddr *)&address) ||
		     rdma_listen(listener, 1));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	address.sin_port = rdma_get_src_port(listener);
	assert_false(rdma_create_id(channel, &caller, NULL, RDMA_PS_TCP) ||
		     rdma_resolve_addr(caller, NULL,
				       (struct sockaddr *)&address, 10000));
	assert_false(rdma_resolve_route(
		await(channel, RDMA_CM_EVENT_ADDR_RESOLVED), 10000));
	assert_false(
		rdma_create_qp(await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED),
			       NULL, &attr) ||
		rdma_connect(caller, NULL));
	callee = await(channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	attr.send_cq = attr.recv_cq = NULL;
	assert_false(rdma_create_qp(callee, NULL, &attr) ||
		     rdma_accept(callee, NULL));
	await(channel, RDMA_CM_EVENT_ESTABLISHED);
	await(channel, RDMA_CM_EVENT_ESTABLISHED);
	assert_int_equal(ibv_post_send(caller->qp, &send, &bad), 0);
	assert_int_equal(next_completion(caller->send_cq).status,
			 IBV_WC_SUCCESS);
	_exit(EXIT_SUCCESS);
}
