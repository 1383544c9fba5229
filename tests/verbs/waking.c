// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Who is woken, and how often. A busy machine wakes threads for its own reasons, so each test
 * repeats its traffic until one stretch has been undisturbed.
 */
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "inspect.h"
#include "warm.h"

static bool both(struct pair *pair, bool own)
{
	bool other = own;

	trade(pair, &other, sizeof(other));
	return own && other;
}

static void open_on_own_core(struct end *end, struct pair *pair)
{
	pin_to_cpu(pair->client);
	open_connected(end, pair);
}

/* The server sleeps until each comes. */
static void send_with_gaps(struct end *end, int count, double gap)
{
	for (int i = 0; i < count; i++) {
		double until = seconds() + gap;

		if (!end->pair->client) {
			post_recv(end, 0, 8);
			sleep_for_completion(end);
			continue;
		}
		while (seconds() < until)
			;
		post(end, IBV_WR_SEND, 0, 8);
		succeed(end);
	}
}

PAIR_TEST(embedded_a_peer_wakes_a_waiter_and_not_its_progress_thread)
{
	enum {
		MESSAGES = 200
	};
	bool can = is_embedded() && syscall(SYS_futex_waitv, 0, 0, 0, 0, 0) &&
		   errno == EINVAL;
	unsigned long long switches;
	struct end end;

	open_on_own_core(&end, pair);
	do {
		switches = thread_switches();
		send_with_gaps(&end, MESSAGES, 200e-6);
		switches = thread_switches() - switches;
	} while (!both(pair, pair->client || !can || switches < MESSAGES / 2));
	finish(&end);
}

PAIR_TEST(a_waiter_may_turn_to_poll_or_make_no_more_calls)
{
	struct end end;

	open_on_own_core(&end, pair);
	for (int round = 0; round < 50; round++) {
		struct pollfd channel = { end.channel->fd, POLLIN, 0 };

		send_with_gaps(&end, 20, round * 4e-6);
		if (pair->client) {
			fill(end.buffer + 64, 8, round);
			post(&end, IBV_WR_RDMA_WRITE, 64, 8);
			succeed(&end);
		}
		meet_end(&end);
		assert_true(holds(end.buffer + 64, 8, round));

		send_with_gaps(&end, 20, round * 4e-6);
		/* An arming whose entry was polled instead may have left its event. */
		while (is_readable(channel.fd))
			await_cq_event(&end);
		if (!pair->client) {
			post_recv(&end, 0, 8);
			assert_int_equal(ibv_req_notify_cq(end.cq, 0), 0);
		}
		meet_end(&end);
		if (pair->client)
			post(&end, IBV_WR_SEND, 0, 8);
		else
			assert_int_equal(poll(&channel, 1, -1), 1);
		succeed(&end);
	}
	finish(&end);
}

PAIR_TEST(an_idle_armed_cq_on_its_lane_costs_polled_traffic_no_doorbells)
{
	enum {
		ROUNDS = 5000
	};
	struct end end, idle;
	uint64_t doorbells;

	pin_to_cpu(pair->client);
	open_end(&end, pair);
	/* One service level has one lane. */
	end.attr.ah_attr.sl = 1;
	connect_end(&end);
	idle = end;
	idle.cq = ibv_create_cq(end.context, 8, &idle, end.channel, 0);
	idle.init.send_cq = idle.init.recv_cq = idle.cq;
	connect_end(&idle);
	post_recv(&idle, MIB, 8);
	assert_int_equal(ibv_req_notify_cq(idle.cq, 0), 0);
	do {
		doorbells = counter(SHFI_COUNT_DOORBELLS);
		ping_pong(&end, ROUNDS, 8);
		doorbells = counter(SHFI_COUNT_DOORBELLS) - doorbells;
	} while (!both(pair, doorbells < 5));

	/* The CQ is still armed, though the polling stops. */
	if (pair->client)
		post(&idle, IBV_WR_SEND, MIB, 8);
	assert_int_equal(
		poll(&(struct pollfd){ end.channel->fd, POLLIN, 0 }, 1, -1), 1);
	await_cq_event(&idle);
	succeed(&idle);
	meet_end(&idle);
	assert_int_equal(ibv_destroy_qp(idle.qp), 0);
	assert_int_equal(ibv_destroy_cq(idle.cq), 0);
	finish(&end);
}

/* Embedded, direct placement is a system call too. */
static uint64_t system_calls(void)
{
	return counter(SHFI_COUNT_DOORBELLS) +
	       (is_embedded() ? counter(SHFI_COUNT_DIRECT_REQUESTS) : 0);
}

PAIR_TEST(a_target_stays_awake_for_a_series_of_requests_and_then_rests)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE
	};
	enum {
		REQUESTS = 1000
	};
	struct end end;

	open_on_own_core(&end, pair);
	for (size_t i = 0; pair->client && i < ARRAY_SIZE(opcodes);) {
		uint64_t before = system_calls();

		for (int done = 0; done < REQUESTS; done++) {
			post(&end, opcodes[i], 0, 8);
			succeed(&end);
		}
		i += system_calls() - before < REQUESTS / 10;
	}
	meet_end(&end);
	wait_until(thread_rests_for(200000));
	finish(&end);
}

/* A progress thread that stayed awake for the peer's requests would keep its own application off the core. */
PAIR_TEST(streams_of_writes_in_both_directions_starve_neither_end)
{
	struct end end;

	open_on_own_core(&end, pair);
	for (int posted = 0; *pair->shared < 2; posted++) {
		post(&end, IBV_WR_RDMA_WRITE, pair->client * MIB, 64 * KIB);
		if (posted >= DEPTH / 2)
			succeed(&end);
		*pair->shared += posted == 5000;
	}
	for (int left = DEPTH / 2; left; left--)
		succeed(&end);
	finish(&end);
}

#ifndef __SANITIZE_THREAD__
static void *receive_for_ever(void *end)
{
	for (;;) {
		post_recv(end, 0, 8);
		sleep_for_completion(end);
		++*((struct end *)end)->pair->shared;
	}
	return NULL;
}

PAIR_TEST(a_waiter_that_never_has_to_sleep_can_be_cancelled)
{
	pthread_t thread;
	struct end end;

	open_on_own_core(&end, pair);
	while (pair->client && *pair->shared >= 0) {
		double until = seconds() + 5e-6;

		while (seconds() < until)
			;
		post(&end, IBV_WR_SEND, 0, 8);
		while (*pair->shared >= 0 &&
		       !ibv_poll_cq(end.cq, 1, &(struct ibv_wc){}))
			;
	}
	if (!pair->client) {
		assert_int_equal(pthread_create(&thread, NULL, receive_for_ever,
						&end),
				 0);
		wait_until(*pair->shared > 1000);
		assert_int_equal(pthread_cancel(thread), 0);
		assert_int_equal(pthread_join(thread, NULL), 0);
		*pair->shared = -1;
	}
	meet(pair);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
}
#endif
