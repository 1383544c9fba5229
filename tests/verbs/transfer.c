// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Every operation moves the right bytes, and no others. */
#include "end.h"

/* Around each limit: the entry, the MTU, PIO, a fragment and the eager ring. */
static const size_t sizes[] = { 0,
				1,
				7,
				8,
				24,
				25,
				40,
				41,
				64,
				MTU - 1,
				MTU,
				MTU + 1,
				2 * (size_t)MTU,
				8 * KIB,
				8 * KIB + 1,
				32 * KIB - 1,
				32 * KIB,
				32 * KIB + 1,
				64 * KIB,
				512 * KIB + 1,
				3 * MIB + 5 };

static void transfer(struct end *end, enum ibv_wr_opcode opcode, size_t offset,
		     size_t size)
{
	bool sends = opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM;
	bool immediate = opcode == IBV_WR_SEND_WITH_IMM ||
			 opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool source = end->pair->client != (opcode == IBV_WR_RDMA_READ);
	bool receives = !end->pair->client && (sends || immediate);
	struct ibv_wc wc;

	memset(end->buffer, source ? 0xee : 0, offset + size + 64);
	if (source)
		fill(end->buffer + offset, size, size);
	if (receives)
		post_recv(end, offset, sends ? size + 64 : 0);
	meet_end(end);

	if (end->pair->client) {
		post(end, opcode, offset, size);
		wc = succeed(end);
		assert_int_equal(wc.wr_id, offset);
		assert_int_equal(wc.qp_num, end->qp->qp_num);
		assert_int_equal(wc.opcode, sends  ? IBV_WC_SEND :
					    source ? IBV_WC_RDMA_WRITE :
						     IBV_WC_RDMA_READ);
		assert_true(source || wc.byte_len == size);
	} else if (receives) {
		wc = succeed(end);
		assert_int_equal(wc.wr_id, offset);
		assert_int_equal(wc.opcode, sends ? IBV_WC_RECV :
						    IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.byte_len, size);
		/* rxe says that every RoCE packet has a GRH. */
		assert_int_equal(wc.wc_flags & ~(here.is_roce ? IBV_WC_GRH : 0),
				 immediate ? IBV_WC_WITH_IMM : 0);
		assert_true(!immediate || be32toh(wc.imm_data) == size);
	}
	meet_end(end);
	assert_true(holds(end->buffer + offset, size, size));
	assert_true(source || (is_zero(end->buffer, offset) &&
			       is_zero(end->buffer + offset + size, 64)));
}

static void sweep(struct pair *pair, enum ibv_wr_opcode opcode)
{
	struct end end;

	open_connected(&end, pair);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		transfer(&end, opcode, i * 13, sizes[i]);
	expect_silence(&end, 0);
	finish(&end);
}

PAIR_TEST(send_every_size)
{
	sweep(pair, IBV_WR_SEND);
}

PAIR_TEST(send_with_immediate_every_size)
{
	sweep(pair, IBV_WR_SEND_WITH_IMM);
}

PAIR_TEST(write_every_size)
{
	sweep(pair, IBV_WR_RDMA_WRITE);
}

PAIR_TEST(write_with_immediate_every_size)
{
	sweep(pair, IBV_WR_RDMA_WRITE_WITH_IMM);
}

PAIR_TEST(read_every_size)
{
	sweep(pair, IBV_WR_RDMA_READ);
}

PAIR_TEST(every_mtu_with_a_global_route_and_unlike_service_levels)
{
	struct end end;

	open_connected(&end, pair);
	end.attr.ah_attr.is_global = 1;
	end.attr.ah_attr.sl = pair->client ? 3 : 6;
	if (!here.is_roce)
		assert_int_equal(ibv_query_gid(end.context, 1, 0,
					       &end.attr.ah_attr.grh.dgid),
				 0);
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++) {
		end.attr.path_mtu = mtu;
		reconnect(&end);
		transfer(&end, IBV_WR_SEND, 1, 70001);
		transfer(&end, IBV_WR_RDMA_READ, 2, 70001);
	}
	finish(&end);
}

PAIR_TEST(lists_are_gathered_and_scattered_at_any_alignment)
{
	static const size_t cuts[2][6] = { { 1, 0, 40000, 63, 4097, 55839 },
					   { 70001, 5, 0, 29990, 3, 1 } };
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_READ };
	const size_t *cut = cuts[pair->client], total = 100000,
		     stride = 128 * KIB + 1;
	struct ibv_sge list[6];
	struct request request;
	struct end end;
	uint8_t *flat;

	open_connected(&end, pair);
	flat = end.buffer + 2 * MIB;
	fill(flat, total, 5);
	for (size_t i = 0, at = 0; i < 6; at += cut[i++]) {
		list[i] = piece(&end, (5 - i) * stride, cut[i]);
		if (pair->client)
			memcpy(end.buffer + (5 - i) * stride, flat + at,
			       cut[i]);
	}
	if (!pair->client)
		post_recv_list(&end, 0, list, 6);
	meet_end(&end);

	for (size_t i = 0; pair->client && i < ARRAY_SIZE(opcodes); i++) {
		if (opcodes[i] == IBV_WR_RDMA_READ)
			memset(end.buffer, 0, MIB);
		build(&request, &end, opcodes[i], 3 * MIB, 0);
		request.wr.sg_list = list;
		request.wr.num_sge = 6;
		submit(&end, &request);
		succeed(&end);
	}
	meet_end(&end);
	if (!pair->client) {
		assert_int_equal(succeed(&end).byte_len, total);
		assert_true(holds(end.buffer + 3 * MIB, total, 5));
	}
	for (size_t i = 0, at = 0; i < 6; at += cut[i++]) {
		assert_memory_equal(end.buffer + (5 - i) * stride, flat + at,
				    cut[i]);
		assert_int_equal(end.buffer[(5 - i) * stride + cut[i]], 0);
	}
	finish(&end);
}

PAIR_TEST(inline_data_is_taken_at_once_and_needs_no_key)
{
	struct request request;
	uint8_t data[256];
	struct end end;

	open_connected(&end, pair);
	for (size_t size = 1; pair->client && size <= sizeof(data); size *= 2) {
		struct ibv_sge halves[] = { { (uintptr_t)data, size / 2, 0 },
					    { (uintptr_t)data + size / 2,
					      size - size / 2, 0 } };

		fill(data, size, size);
		build(&request, &end, IBV_WR_SEND, 0, 0);
		request.wr.sg_list = halves;
		request.wr.num_sge = 2;
		request.wr.send_flags |= IBV_SEND_INLINE;
		submit(&end, &request);
		memset(data, 0, size);
	}
	/* No receive was posted, so every one of them is sent again. */
	meet_end(&end);
	for (size_t size = 1; size <= sizeof(data); size *= 2) {
		if (!pair->client)
			post_recv(&end, 0, size);
		succeed(&end);
		assert_true(pair->client || holds(end.buffer, size, size));
	}
	finish(&end);
}

PAIR_TEST(unsignaled_requests_are_retired_by_a_later_completion)
{
	struct request request;
	struct end end;

	open_connected(&end, pair);
	for (int lap = 0; pair->client && lap < 4; lap++) {
		fill(end.buffer, DEPTH, lap);
		for (size_t i = 0; i < DEPTH; i++) {
			build(&request, &end, IBV_WR_RDMA_WRITE, i, 1);
			request.wr.send_flags =
				i == DEPTH - 1 ? IBV_SEND_SIGNALED : 0;
			submit(&end, &request);
		}
		assert_int_equal(try_post(&end, &request), ENOMEM);
		assert_int_equal(succeed(&end).wr_id, DEPTH - 1);
		expect_silence(&end, 0);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, DEPTH, 3));
	finish(&end);
}

PAIR_TEST(sq_sig_all_signals_a_write_of_nothing_with_no_key)
{
	struct request request = { .wr = { .wr_id = 9,
					   .opcode = IBV_WR_RDMA_WRITE } };
	struct end end;

	open_end(&end, pair);
	end.init.sq_sig_all = 1;
	connect_end(&end);
	submit(&end, &request);
	assert_int_equal(succeed(&end).wr_id, 9);
	finish(&end);
}

PAIR_TEST(compare_and_swap_swaps_only_on_a_match)
{
	static const uint64_t compares[] = { 1, 0x1122334455667788,
					     0x1122334455667788 };
	struct request request;
	struct end end;
	uint64_t *words;

	open_connected(&end, pair);
	words = (uint64_t *)end.buffer;
	words[0] = compares[1];
	meet_end(&end);
	for (size_t i = 0; pair->client && i < 3; i++) {
		build(&request, &end, IBV_WR_ATOMIC_CMP_AND_SWP, 8, 8);
		aim(&request, end.peer.address, end.peer.rkey);
		request.wr.wr.atomic.compare_add = compares[i];
		request.wr.wr.atomic.swap = 100 + i;
		submit(&end, &request);
		assert_int_equal(succeed(&end).opcode, IBV_WC_COMP_SWAP);
		assert_int_equal(words[1], i < 2 ? compares[1] : 101);
	}
	meet_end(&end);
	assert_true(pair->client || words[0] == 101);
	finish(&end);
}

PAIR_TEST(fetch_and_add_is_atomic_against_the_processor)
{
	const uint64_t rounds = 20, own = 1ULL << 32;
	uint64_t *words, added = 0;
	struct request request;
	struct end end;

	open_connected(&end, pair);
	words = (uint64_t *)end.buffer;
	for (uint64_t round = 0; pair->client && round < rounds; round++) {
		for (size_t i = 0; i < DEPTH; i++) {
			build(&request, &end, IBV_WR_ATOMIC_FETCH_AND_ADD,
			      8 * i, 8);
			aim(&request, end.peer.address, end.peer.rkey);
			submit(&end, &request);
		}
		for (size_t i = 0; i < DEPTH; i++) {
			assert_int_equal(succeed(&end).opcode,
					 IBV_WC_FETCH_ADD);
			assert_int_equal((uint32_t)words[i], round * DEPTH + i);
		}
	}
	while (!pair->client && !is_readable(pair->socket)) {
		__atomic_fetch_add(words, own, __ATOMIC_RELAXED);
		added += own;
	}
	meet_end(&end);
	assert_true(pair->client || words[0] == added + rounds * DEPTH);
	finish(&end);
}

/* More than a lane has entries or descriptors for, so that QPs wait their turn. */
PAIR_TEST(many_qps_share_a_link_in_both_directions)
{
	enum {
		QPS = 160,
		EACH = 16,
		BULK = 9000,
		SLOT = 10240
	};
	static struct end ends[QPS];
	struct end end;

	open_end(&end, pair);
	for (size_t q = 0; q < QPS; q++) {
		connect_another(&ends[q], &end);
		fill(end.buffer + q * SLOT, SLOT, q);
		post_recv(&ends[q], 2 * MIB + q * SLOT, BULK);
		for (size_t i = 0; i < EACH; i++)
			post_recv(&ends[q], 2 * MIB + q * SLOT + BULK + i * 8,
				  8);
	}
	meet(pair);
	if (pair->client)
		stop_peer(pair);
	for (size_t q = 0; q < QPS; q++) {
		post(&ends[q], IBV_WR_SEND, q * SLOT, BULK);
		for (size_t i = 0; i < EACH; i++)
			post(&ends[q], IBV_WR_SEND, q * SLOT + BULK + i * 8, 8);
	}
	if (pair->client)
		kill(pair->peer_pid, SIGCONT);
	for (int i = 0; i < 2 * QPS * (EACH + 1); i++)
		succeed(&end);
	meet(pair);
	for (size_t q = 0; q < QPS; q++) {
		assert_true(holds(end.buffer + 2 * MIB + q * SLOT,
				  BULK + EACH * 8, q));
		assert_int_equal(ibv_destroy_qp(ends[q].qp), 0);
	}
	finish(&end);
}

PAIR_TEST(a_qp_can_be_its_own_peer)
{
	struct end end;

	here.peer_gid = here.own_gid;

	open_end(&end, pair);
	introduce(&end);
	end.attr.dest_qp_num = end.qp->qp_num;
	move_to_rts(&end);
	fill(end.buffer, 2 * MIB, 1);
	post_recv(&end, 2 * MIB, 2 * MIB);
	post(&end, IBV_WR_SEND, 0, 2 * MIB);
	succeed(&end);
	succeed(&end);
	assert_true(holds(end.buffer + 2 * MIB, 2 * MIB, 1));
	finish(&end);
}
