// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Peers that die, stall or break the protocol. */
#include <sys/syscall.h>

#include "../../providers/softhfi/shm/ring.h"
#include "end.h"
#include "inspect.h"

static bool has_link(void)
{
	int count;

	return find_mapping("softhfi-link", &count);
}

static __attribute__((noreturn)) void wait_to_be_killed(struct pair *pair)
{
	expect_own_death(pair, SIGKILL);
	meet(pair);
	for (;;)
		pause();
}

static void kill_peer(struct pair *pair)
{
	assert_return_code(kill(pair->peer_pid, SIGKILL), errno);
	await_peer_exit(pair);
}

static void kill_with_requests_outstanding(struct pair *pair, uint8_t timeout)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	struct end end, others[ARRAY_SIZE(opcodes)];
	int descriptors;
	double start;

	open_end(&end, pair);
	end.attr.timeout = timeout;
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		connect_another(&others[i], &end);
	if (!pair->client)
		wait_to_be_killed(pair);

	meet(pair);
	descriptors = count_descriptors();
	stop_peer(pair);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		post(&others[i], opcodes[i], 0, 2 * MIB);
	/* For retry_budget(): when the peer has ended, a timeout of 0 counts as 14. */
	end.attr.timeout = timeout ?: 14;
	start = seconds();
	kill_peer(pair);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		expect(&end, IBV_WC_RETRY_EXC_ERR);
		assert_true(seconds() - start >= retry_budget(&end));
	}
	wait_until(!has_link() && count_descriptors() == descriptors - 1);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		assert_int_equal(ibv_destroy_qp(others[i].qp), 0);
	close_end(&end);
}

PAIR_TEST(death_fails_what_is_outstanding_and_leaves_nothing)
{
	kill_with_requests_outstanding(pair, 13);
}

PAIR_TEST(death_fails_even_a_qp_that_would_wait_for_ever)
{
	kill_with_requests_outstanding(pair, 0);
}

static void outlive(struct pair *pair, enum ending ending)
{
	static struct end end;
	double start;

	open_connected(&end, pair);
	if (!pair->client)
		end_process(pair, ending);
	post_recv(&end, 0, 8);
	wait_until(!has_link());
	expect_silence(&end, 1.3);
	assert_false(is_readable(end.context->async_fd));
	assert_int_equal(state_of(&end), IBV_QPS_RTS);
	start = seconds();
	post(&end, IBV_WR_SEND, 0, 8);
	expect(&end, IBV_WC_RETRY_EXC_ERR);
	assert_true(seconds() - start >= retry_budget(&end));
	expect(&end, IBV_WC_WR_FLUSH_ERR);
	close_end(&end);
}

PAIR_TEST(death_shows_only_on_the_next_send)
{
	outlive(pair, BY_SIGNAL);
}

PAIR_TEST(an_orderly_exit_shows_only_on_the_next_send)
{
	outlive(pair, BY_EXIT);
}

PAIR_TEST(an_exec_shows_only_on_the_next_send)
{
	outlive(pair, BY_EXEC);
}

/* As ibv_srq_pingpong does, which sends a few messages more than its peer waits for. */
PAIR_TEST(a_send_to_one_that_has_ended_can_still_be_flushed)
{
	static struct end end;

	open_end(&end, pair);
	end.attr.timeout = 31;
	connect_end(&end);
	if (!pair->client)
		end_process(pair, BY_EXIT);
	wait_until(!has_link());
	post(&end, IBV_WR_SEND, 0, 8);
	expect_silence(&end, 0.05);
	assert_int_equal(state_of(&end), IBV_QPS_RTS);
	move_qp(&end, IBV_QPS_ERR);
	expect(&end, IBV_WC_WR_FLUSH_ERR);
	close_end(&end);
}

/* Each client is a context of this process, which has a link like any other. */
PAIR_TEST(death_leaves_no_link_to_the_qps_that_are_kept)
{
	struct end end, kept[40];
	const struct shfi_endpoint_memory *memory;
	int count;

	open_end(&end, pair);
	end.attr.timeout = 8;
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		struct end client;

		kept[i] = end;
		open_end(&client, pair);
		join_here(&kept[i], &client);
		close_end(&client);
		wait_until(!has_link());
	}
	memory = find_mapping("softhfi-endpoint", &count);
	/* The one that they share, one that is closing, and the next client's. */
	assert_in_range(memory->lanes_used, SHFI_LANES, 3 * SHFI_LANES);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		assert_int_equal(state_of(&kept[i]), IBV_QPS_RTS);
		post(&kept[i], IBV_WR_SEND, 0, 8);
		expect(&end, IBV_WC_RETRY_EXC_ERR);
		assert_int_equal(ibv_destroy_qp(kept[i].qp), 0);
	}
	close_end(&end);
}

static void kill_parent_of_living_child(struct pair *pair,
					pid_t (*make_child)(void))
{
	struct end end;
	pid_t child = 0;

	open_connected(&end, pair);
	if (!pair->client) {
		child = make_child();
		while (!child)
			syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	}
	trade(pair, &child, sizeof(child));
	if (!pair->client)
		wait_to_be_killed(pair);

	meet(pair);
	kill_peer(pair);
	post(&end, IBV_WR_RDMA_WRITE, 0, 8);
	expect(&end, IBV_WC_RETRY_EXC_ERR);
	assert_return_code(kill(child, 0), errno);
	close_end(&end);
}

PAIR_TEST(a_killed_parent_is_dead_though_its_child_lives)
{
	kill_parent_of_living_child(pair, fork);
}

static pid_t fork_without_handlers(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

PAIR_TEST(a_killed_parent_is_dead_though_its_child_holds_every_descriptor)
{
	kill_parent_of_living_child(pair, fork_without_handlers);
}

/* Two QPs of two contexts of this process. */
static void talk_to_someone_else(struct end *end)
{
	struct end near = *end, far;

	open_end(&far, end->pair);
	join_here(&near, &far);

	fill(near.buffer + 3 * MIB, MIB, 7);
	post_recv(&far, 0, MIB);
	post(&near, IBV_WR_SEND, 3 * MIB, MIB);
	assert_int_equal(succeed(&near).qp_num, near.qp->qp_num);
	succeed(&far);
	assert_true(holds(far.buffer, MIB, 7));
	assert_int_equal(ibv_destroy_qp(near.qp), 0);
	close_end(&far);
}

PAIR_TEST(a_stopped_peer_is_not_dead_and_holds_up_nobody)
{
	struct end end;

	open_end(&end, pair);
	end.attr.timeout = 1;
	end.attr.retry_cnt = 0;
	connect_end(&end);
	if (pair->client) {
		fill(end.buffer, 2 * MIB, 1);
		stop_peer(pair);
		post(&end, IBV_WR_RDMA_WRITE, 0, 2 * MIB);
		talk_to_someone_else(&end);
		expect_silence(&end, 0.3);
		kill(pair->peer_pid, SIGCONT);
		succeed(&end);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, 2 * MIB, 1));
	finish(&end);
}

PAIR_TEST(a_peer_stopped_while_it_answers_a_read_is_not_dead)
{
	struct end end;

	open_end(&end, pair);
	end.attr.timeout = 1;
	end.attr.retry_cnt = 0;
	connect_end(&end);
	if (!pair->client)
		fill(end.buffer, BUFFER_SIZE, 1);
	stall_a_read(&end);
	if (pair->client) {
		await_stop(pair->peer_pid);
		expect_silence(&end, 0.5);
		kill(pair->peer_pid, SIGCONT);
		succeed(&end);
		assert_true(holds(end.buffer, BUFFER_SIZE, 1));
	} else {
		change_places(pair);
	}
	finish(&end);
}

/* Points the first packet of every ring, which follows its path, far outside its eager buffers. */
static void spoil_first_packets(struct shfi_link_memory *link)
{
	for (int ring = 0; ring < 2 * SHFI_LANES; ring++) {
		struct shfi_entry_body *body =
			&link->rings[ring / 2][ring % 2].entries[1].body;

		body->head.length_and_line = UINT32_MAX;
	}
}

PAIR_TEST(garbage_halts_its_link_and_no_other)
{
	struct end end;
	int count;

	open_connected(&end, pair);
	meet_end(&end);
	if (pair->client) {
		stop_peer(pair);
		post(&end, IBV_WR_RDMA_WRITE, 0, 8);
		spoil_first_packets(find_mapping("softhfi-link", &count));
		kill(pair->peer_pid, SIGCONT);
		expect(&end, IBV_WC_RETRY_EXC_ERR);
	}
	wait_until(!has_link());
	assert_true(is_zero(end.buffer, 8));
	if (!pair->client)
		expect_event(&end, IBV_EVENT_QP_FATAL);
	talk_to_someone_else(&end);

	/* The same two can start afresh. */
	reconnect(&end);
	ping_pong(&end, 10, 100);
	finish(&end);
}

static void open_with_captured_client(struct end *end, struct pair *pair)
{
	char file[] = "/tmp/verbs-tests-XXXXXX";

	assert_return_code(close(mkstemp(file)), errno);
	setenv("SOFTHFI_CAPTURE", pair->client ? file : "", 1);
	open_end(end, pair);
	unlink(file);
}

/* A captured QP times its ACKs, as one with faults does. */
PAIR_TEST(a_stopped_peer_of_a_captured_qp_is_not_dead)
{
	struct end end;

	open_with_captured_client(&end, pair);
	end.attr.timeout = 12;
	connect_end(&end);
	if (pair->client) {
		fill(end.buffer, MIB, 1);
		stop_peer(pair);
		post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
		expect_silence(&end, 0.4);
		kill(pair->peer_pid, SIGCONT);
		succeed(&end);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, MIB, 1));
	finish(&end);
}

/* Its packets outlive the QP, and are captured when they leave. */
PAIR_TEST(a_stopped_peer_gets_what_a_captured_qp_left_behind)
{
	struct end end, doomed;

	open_with_captured_client(&end, pair);
	end.attr.ah_attr.sl = 1;
	end.attr.timeout = 18;
	connect_end(&end);
	doomed = end;
	doomed.init.qp_type = IBV_QPT_UC;
	connect_end(&doomed);
	if (pair->client) {
		stop_peer(pair);
		post(&doomed, IBV_WR_RDMA_WRITE, 2 * MIB, MIB);
		expect_silence(&end, 0.2);
		assert_int_equal(ibv_destroy_qp(doomed.qp), 0);
		kill(pair->peer_pid, SIGCONT);
	}
	ping_pong(&end, 3, 8);
	assert_true(pair->client || !ibv_destroy_qp(doomed.qp));
	finish(&end);
}
