// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Traffic for a network that the caller spoils. These run only with VERBS_HOSTS. */
#include "end.h"

#define SLOT (512 * KIB)
#define SLOTS 3
#define COUNTER (BUFFER_SIZE - sizeof(uint64_t))

/* Quicker than fill(), and no two words of the whole stream are alike. */
static void stamp(uint8_t *bytes, uint64_t round)
{
	for (size_t i = 0; i < SLOT / sizeof(uint64_t); i++)
		((uint64_t *)bytes)[i] = round << 32 | i;
}

static bool is_stamped(const uint8_t *bytes, uint64_t round)
{
	uint64_t wrong = 0;

	for (size_t i = 0; i < SLOT / sizeof(uint64_t); i++)
		wrong |= ((const uint64_t *)bytes)[i] ^ (round << 32 | i);
	return !wrong;
}

/* Each round WRITEs a slot, READs it back, counts itself, and SENDs what it read. */
static void send_rounds(struct end *end, uint64_t rounds)
{
	struct request request;

	for (uint64_t round = 0; round < rounds; round++) {
		stamp(end->buffer, round);
		post(end, IBV_WR_RDMA_WRITE, 0, SLOT);
		build(&request, end, IBV_WR_RDMA_READ, SLOT, SLOT);
		aim(&request, end->peer.address, end->peer.rkey);
		submit(end, &request);
		post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, COUNTER,
		     sizeof(uint64_t));
		post(end, IBV_WR_SEND, SLOT, SLOT);
		for (int i = 0; i < 4; i++)
			succeed(end);
		assert_int_equal(*(uint64_t *)(end->buffer + COUNTER), round);
	}
}

static void receive_rounds(struct end *end, uint64_t rounds)
{
	for (size_t slot = 1; slot <= SLOTS; slot++)
		post_recv(end, slot * SLOT, SLOT);
	for (uint64_t round = 0; round < rounds; round++) {
		struct ibv_wc wc = succeed(end);

		assert_int_equal(wc.byte_len, SLOT);
		assert_true(is_stamped(end->buffer + wc.wr_id, round));
		post_recv(end, wc.wr_id, SLOT);
	}
}

static void stream(struct pair *pair, size_t bytes)
{
	uint64_t rounds = howmany(bytes, 3 * SLOT);
	struct end end;

	pair->terms->extra_seconds = 200;
	open_end(&end, pair);
	end.attr.path_mtu = IBV_MTU_4096;
	end.attr.timeout = 15;
	connect_end(&end);
	if (pair->client)
		send_rounds(&end, rounds);
	else
		receive_rounds(&end, rounds);
	meet_end(&end);
	expect_silence(&end, 0.02);
	assert_int_equal(*(uint64_t *)(end.buffer + COUNTER),
			 rounds - pair->client);
	finish(&end);
}

PAIR_TEST(a_gibibyte_arrives_intact_and_once)
{
	stream(pair, 1024 * MIB);
}

PAIR_TEST(some_mebibytes_arrive_intact_and_once)
{
	stream(pair, 24 * MIB);
}

PAIR_TEST(total_loss_ends_within_the_retry_budget)
{
	struct end end;
	double start;

	open_end(&end, pair);
	end.attr.timeout = 16;
	end.attr.retry_cnt = 3;
	connect_end(&end);
	ping_pong(&end, 10, 8);
	let_caller_act(&end);
	start = seconds();
	post(&end, pair->client ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 0, MIB);
	post(&end, IBV_WR_SEND, 0, 8);
	expect(&end, IBV_WC_RETRY_EXC_ERR);
	/* One more retry would add a quarter. */
	assert_in_range((seconds() - start) / retry_budget(&end) * 100, 100,
			124);
	expect(&end, IBV_WC_WR_FLUSH_ERR);
	finish(&end);
}

/* The client's interface is removed. */
PAIR_TEST(losing_the_interface_fails_every_qp)
{
	struct end end, datagrams, local;

	open_end(&end, pair);
	end.attr.timeout = pair->client ? 0 : 14;
	connect_end(&end);
	datagrams = local = end;
	datagrams.init.qp_type = IBV_QPT_UD;
	connect_end(&datagrams);
	introduce(&local);
	local.attr.dest_qp_num = local.qp->qp_num;
	local.attr.ah_attr.grh.dgid = here.own_gid;
	move_to_rts(&local);
	ping_pong(&end, 10, 8);
	if (pair->client) {
		/* It finds no receive, and waits for ever. */
		post(&end, IBV_WR_SEND, 0, MIB);
		post_recv(&datagrams, 0, KIB);
		post_recv(&local, 0, KIB);
	}
	let_caller_act(&end);
	if (!pair->client) {
		post(&end, IBV_WR_SEND, 0, 8);
		expect(&end, IBV_WC_RETRY_EXC_ERR);
	}
	for (int i = 0; pair->client && i < 3; i++)
		expect(&end, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(ibv_destroy_qp(datagrams.qp), 0);
	assert_int_equal(ibv_destroy_qp(local.qp), 0);
	finish(&end);
}
