// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Once a key, a QP or a buffer is given back, no byte moves through it. */
#include <sys/mman.h>

#include "end.h"

#define CHUNK (256 * KIB)

/* Keeps the queue full until a request fails, and returns how. */
static enum ibv_wc_status stream_until_error(struct end *end,
					     enum ibv_wr_opcode opcode)
{
	struct ibv_wc wc;

	for (int i = 0; i < 8; i++)
		post(end, opcode, 0, CHUNK);
	while ((wc = next_completion(end->cq)).status == IBV_WC_SUCCESS)
		post(end, opcode, 0, CHUNK);
	for (int i = 1; i < 8; i++)
		expect(end, IBV_WC_WR_FLUSH_ERR);
	return wc.status;
}

static void race_writes(struct pair *pair, void (*revoke)(struct end *end),
			enum ibv_wc_status status)
{
	for (int round = 0; round < 5; round++) {
		struct end end;

		open_end(&end, pair);
		end.attr.timeout = 8;
		connect_end(&end);
		if (pair->client) {
			fill(end.buffer, CHUNK, 1);
			assert_int_equal(stream_until_error(&end,
							    IBV_WR_RDMA_WRITE),
					 status);
		} else {
			wait_until(peek(end.buffer));
			revoke(&end);
			memset(end.buffer, 0, CHUNK);
		}
		meet_end(&end);
		assert_true(pair->client || is_zero(end.buffer, CHUNK));
		finish(&end);
	}
}

static void deregister(struct end *end)
{
	assert_int_equal(ibv_dereg_mr(end->mr), 0);
	end->mr = NULL;
}

static void destroy_qp(struct end *end)
{
	assert_int_equal(ibv_destroy_qp(end->qp), 0);
	end->qp = NULL;
}

static void flush(struct end *end)
{
	post_recv(end, 0, 8);
	move_qp(end, IBV_QPS_ERR);
	expect(end, IBV_WC_WR_FLUSH_ERR);
}

PAIR_TEST(no_write_lands_after_dereg_mr)
{
	race_writes(pair, deregister, IBV_WC_REM_ACCESS_ERR);
}

PAIR_TEST(no_write_lands_after_destroy_qp)
{
	race_writes(pair, destroy_qp, IBV_WC_RETRY_EXC_ERR);
}

PAIR_TEST(no_write_lands_after_a_flush)
{
	race_writes(pair, flush, IBV_WC_RETRY_EXC_ERR);
}

/* The message is longer than the ring, and its receiver stopped half way. */
static void revoke_source(struct pair *pair, void (*revoke)(struct end *end))
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		memset(end.buffer, 1, BUFFER_SIZE);
		stop_peer(pair);
		post(&end, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
		revoke(&end);
		memset(end.buffer, 2, BUFFER_SIZE);
		kill(pair->peer_pid, SIGCONT);
		if (end.qp)
			expect(&end, IBV_WC_LOC_PROT_ERR);
	} else {
		wait_until(peek(end.buffer));
		expect_silence(&end, 0.1);
	}
	meet_end(&end);
	assert_true(pair->client || !memchr(end.buffer, 2, BUFFER_SIZE));
	finish(&end);
}

PAIR_TEST(nothing_is_gathered_after_dereg_mr)
{
	revoke_source(pair, deregister);
}

PAIR_TEST(nothing_is_gathered_after_destroy_qp)
{
	revoke_source(pair, destroy_qp);
}

static void revoke_during_read(struct pair *pair,
			       void (*revoke)(struct end *end),
			       enum ibv_wc_status status)
{
	struct end end;

	open_connected(&end, pair);
	if (!pair->client)
		memset(end.buffer, 1, BUFFER_SIZE);
	stall_a_read(&end);
	if (pair->client) {
		expect(&end, status);
		assert_null(memchr(end.buffer, 2, BUFFER_SIZE));
	} else {
		revoke(&end);
		memset(end.buffer, 2, BUFFER_SIZE);
		kill(pair->peer_pid, SIGCONT);
	}
	finish(&end);
}

PAIR_TEST(nothing_is_read_after_dereg_mr)
{
	revoke_during_read(pair, deregister, IBV_WC_REM_ACCESS_ERR);
}

static void forbid_reads(struct end *end)
{
	struct ibv_qp_attr attr = { .qp_access_flags =
					    IBV_ACCESS_REMOTE_WRITE };

	assert_int_equal(ibv_modify_qp(end->qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
}

PAIR_TEST(nothing_is_read_after_the_qp_loses_access)
{
	revoke_during_read(pair, forbid_reads, IBV_WC_REM_INV_REQ_ERR);
}

PAIR_TEST(nothing_is_read_after_destroy_qp)
{
	revoke_during_read(pair, destroy_qp, IBV_WC_RETRY_EXC_ERR);
}

PAIR_TEST(unmapped_on_demand_memory_fails_the_request_and_crashes_nobody)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		bool at_client;
		enum ibv_wc_status status;
	} cases[] = {
		{ IBV_WR_RDMA_WRITE, false, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_RDMA_READ, false, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, false, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_RDMA_WRITE, true, IBV_WC_LOC_PROT_ERR },
		{ IBV_WR_RDMA_READ, true, IBV_WC_LOC_PROT_ERR },
	};
	struct end end;

	open_end(&end, pair);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
	end.mr = register_memory(&end, end.buffer, BUFFER_SIZE,
				 ALL_ACCESS | IBV_ACCESS_ON_DEMAND);
	connect_end(&end);
	/* As good as unmapped, and no later mapping can take the addresses. */
	assert_return_code(mprotect(end.buffer + (pair->client ? MIB : 0), MIB,
				    PROT_NONE),
			   errno);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		enum ibv_wr_opcode opcode = cases[i / 2].opcode;

		reconnect(&end);
		if (!pair->client)
			continue;
		post(&end, opcode, cases[i / 2].at_client ? MIB : 0,
		     i % 2 && opcode != IBV_WR_ATOMIC_FETCH_AND_ADD ? CHUNK :
								      8);
		expect(&end, cases[i / 2].status);
	}
	finish(&end);
}
