// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Direct placement is taken, and moves the same bytes as the ring would. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "inspect.h"
#include "warm.h"

static const size_t long_sizes[] = { LONG, LONG + 1, MIB - 3,
				     MIB,  MIB + 1,  3 * MIB + 77 };

/* Three unequal pieces with gaps between them, at odd addresses. */
static void scatter(struct end *end, struct ibv_sge list[3], size_t length)
{
	list[0] = piece(end, 1, 13);
	list[1] = piece(end, 101, length - 13 - 5);
	list[2] = piece(end, 200 + length, 5);
}

static void gather(const struct ibv_sge list[3], uint8_t *to)
{
	for (int i = 0; i < 3; i++)
		to = mempcpy(to, (void *)(uintptr_t)list[i].addr,
			     list[i].length);
}

PAIR_TEST(long_writes_and_reads_send_no_packet)
{
	uint8_t *expected = map_memory(BUFFER_SIZE);
	uint8_t *found = map_memory(BUFFER_SIZE);
	struct request request;
	struct ibv_sge list[3];
	struct end end;

	open_warm(&end, pair);
	for (size_t i = 0; i < ARRAY_SIZE(long_sizes); i++) {
		size_t length = long_sizes[i];

		fill(end.buffer, BUFFER_SIZE, i);
		scatter(&end, list, length);
		gather(list, expected);
		memset(end.buffer, 0, pair->client ? 0 : BUFFER_SIZE);
		meet_end(&end);
		build(&request, &end, IBV_WR_RDMA_WRITE, 3, length);
		request.wr.sg_list = list;
		request.wr.num_sge = 3;
		assert_true(!pair->client || goes_direct(&end, &request));
		meet_end(&end);
		if (pair->client) {
			memset(end.buffer, 0, BUFFER_SIZE);
			request.wr.opcode = IBV_WR_RDMA_READ;
			assert_true(goes_direct(&end, &request));
			gather(list, found);
		} else {
			assert_true(is_zero(end.buffer, 3));
			assert_true(is_zero(end.buffer + 3 + length,
					    BUFFER_SIZE - 3 - length));
			memcpy(found, end.buffer + 3, length);
		}
		assert_int_equal(memcmp(found, expected, length), 0);
		meet_end(&end);
	}
	finish(&end);
}

static void fetch_every_size(struct pair *pair, enum ibv_wr_opcode opcode)
{
	struct end end;

	open_warm(&end, pair);
	for (size_t i = 0; i < ARRAY_SIZE(long_sizes); i++) {
		uint64_t before = counter(SHFI_COUNT_FETCHED_BYTES);
		size_t length = long_sizes[i];

		if (pair->client)
			fill(end.buffer + 5, length, i);
		else
			post_recv(&end, 5, length);
		meet_end(&end);
		if (pair->client)
			post(&end, opcode, 5, length);
		assert_int_equal(succeed(&end).byte_len, length);
		assert_true(holds(end.buffer + 5, length, i));
		assert_true(is_zero(end.buffer + 5 + length, 64));
		/* A short remainder comes by value. */
		if (!pair->client)
			assert_in_range(counter(SHFI_COUNT_FETCHED_BYTES) -
						before,
					length - 77, length);
	}
	finish(&end);
}

PAIR_TEST(long_sends_are_fetched)
{
	fetch_every_size(pair, IBV_WR_SEND);
}

PAIR_TEST(long_writes_with_immediate_are_fetched)
{
	fetch_every_size(pair, IBV_WR_RDMA_WRITE_WITH_IMM);
}

PAIR_TEST(a_long_send_opens_no_tid_mapping_on_a_region_with_no_remote_rights)
{
	struct end end;
	int count;

	open_connected(&end, pair);
	assert_int_equal(ibv_dereg_mr(end.mr), 0);
	end.mr = register_memory(&end, end.buffer, BUFFER_SIZE,
				 IBV_ACCESS_LOCAL_WRITE);
	ping_pong(&end, 30, MIB);
	assert_null(find_mapping("softhfi-tid", &count));
	finish(&end);
}

PAIR_TEST(a_target_that_is_stopped_is_still_written_and_read)
{
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		warm_up(&end, IBV_WR_RDMA_WRITE, 8);
		stop_peer(pair);
		for (size_t length = 1; length <= BUFFER_SIZE; length *= 4) {
			fill(end.buffer, length, length);
			post(&end, IBV_WR_RDMA_WRITE, 0, length);
			succeed(&end);
			memset(end.buffer, 0, length);
			post(&end, IBV_WR_RDMA_READ, 0, length);
			succeed(&end);
			assert_true(holds(end.buffer, length, length));
		}
		kill(pair->peer_pid, SIGCONT);
	}
	finish(&end);
}

PAIR_TEST(so_is_one_for_which_another_qp_has_used_up_the_credit)
{
	struct end end, other;

	open_end(&end, pair);
	/* One service level has one lane. */
	end.attr.ah_attr.sl = 1;
	connect_end(&end);
	connect_another(&other, &end);
	if (pair->client) {
		warm_up(&end, IBV_WR_RDMA_WRITE, LONG);
		stop_peer(pair);
		post(&other, IBV_WR_RDMA_WRITE, MIB, 2 * MIB);
		expect_silence(&end, 0.02);
		post(&end, IBV_WR_RDMA_WRITE, 0, LONG);
		assert_int_equal(succeed(&end).wr_id, 0);
		kill(pair->peer_pid, SIGCONT);
		assert_int_equal(succeed(&end).wr_id, MIB);
	}
	meet_end(&end);
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	finish(&end);
}

PAIR_TEST(a_long_write_ends_though_its_poster_never_calls_again)
{
	struct end end;

	open_warm(&end, pair);
	if (pair->client) {
		/* Long enough for its own thread to be asleep. */
		usleep(100000);
		fill(end.buffer, BUFFER_SIZE, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
	} else {
		wait_until(peek(end.buffer + BUFFER_SIZE - 1));
	}
	meet_end(&end);
	assert_true(holds(end.buffer, BUFFER_SIZE, 1));
	if (pair->client) {
		succeed(&end);
		assert_true(counter(SHFI_COUNT_DIRECT_BYTES) >= BUFFER_SIZE);
	}
	finish(&end);
}

/* Which is faster depends on the machine. Through a TID mapping, there is no contest. */
PAIR_TEST(by_system_call_a_long_stream_tries_the_ring_as_well)
{
	struct end end;

	pin_to_cpu(pair->client);
	open_warm(&end, pair);
	for (unsigned int round = 0; round < 4; round++) {
		if (pair->client) {
			fill(end.buffer, MIB, round);
			for (int i = 0; i < 32; i++) {
				post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
				succeed(&end);
			}
		}
		meet_end(&end);
		assert_true(holds(end.buffer, MIB, round));
		meet_end(&end);
	}
	/* A target that sleeps is reached directly in any case. */
	while (!pair->client && !*pair->shared)
		assert_int_equal(ibv_poll_cq(end.cq, 1, &(struct ibv_wc){}), 0);
	while (pair->client && is_embedded() &&
	       counter(SHFI_COUNT_SDMA_RING_BYTES) < 16 * MIB) {
		post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
		succeed(&end);
	}
	*pair->shared = true;
	assert_true(!pair->client ||
		    counter(SHFI_COUNT_DIRECT_BYTES) >= 16 * MIB);
	finish(&end);
}

/* Through a TID mapping, one core is as fast as the memory. */
PAIR_TEST(by_system_call_both_cores_copy_and_the_end_lands_last)
{
	struct end end;
	bool more = true;

	pin_to_cpu(pair->client);
	open_warm(&end, pair);
	for (unsigned int round = 1; more; round++) {
		uint64_t wanted = is_embedded() ? 10 * LONG : 0;
		uint8_t value = round % UINT8_MAX + 1;
		struct ibv_wc wc;

		if (pair->client) {
			memset(end.buffer, value, MIB);
			post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
			succeed(&end);
		} else {
			while (!peek(end.buffer + MIB - 1))
				assert_int_equal(ibv_poll_cq(end.cq, 1, &wc),
						 0);
			/* Only samples, as a lane that is left for long goes cold. */
			for (size_t at = MIB; at; at -= MIB / 8)
				assert_int_equal(peek(end.buffer + at - 9),
						 value);
			/* Our own thread may have been the one to help. */
			show_order(&end);
			memset(end.buffer, 0, MIB);
			more = round < 5 ||
			       counter(SHFI_COUNT_HELPED_BYTES) < wanted;
		}
		meet_end(&end);
		trade(pair, pair->client ? &more : &(bool){ more },
		      sizeof(more));
	}
	finish(&end);
}

PAIR_TEST(a_tid_entry_gives_no_more_than_its_key)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		ptrdiff_t offset;
	} cases[] = { { IBV_WR_RDMA_READ, -1 },
		      { IBV_WR_RDMA_READ, 1 },
		      { IBV_WR_RDMA_WRITE, 0 } };
	/* With the module, only whole pages go direct. */
	const size_t start = is_embedded() ? 100 : getpagesize();
	struct request request;
	struct ibv_mr *mr;
	struct end end;
	uint32_t rkey;

	open_connected(&end, pair);
	mr = register_memory(&end, end.buffer + start, LONG,
			     IBV_ACCESS_REMOTE_READ);
	rkey = mr->rkey;
	trade(pair, &rkey, sizeof(rkey));
	if (!pair->client)
		fill(end.buffer, MIB, 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		reconnect(&end);
		if (!pair->client)
			continue;
		build(&request, &end, IBV_WR_RDMA_READ, start, LONG);
		aim(&request, end.peer.address + start, rkey);
		while (!goes_direct(&end, &request))
			;
		memset(end.buffer, 0, MIB);
		request.wr.opcode = cases[i].opcode;
		aim(&request, end.peer.address + start + cases[i].offset, rkey);
		submit(&end, &request);
		expect(&end, IBV_WC_REM_ACCESS_ERR);
		assert_true(is_zero(end.buffer, MIB));
	}
	meet_end(&end);
	assert_true(pair->client || holds(end.buffer, MIB, 1));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

/* A TID entry covers no more than one zone. */
PAIR_TEST(a_request_may_cross_from_one_zone_into_the_next)
{
	uint64_t iova = 5ULL * SHFI_MAX_TID_SIZE - MIB - getpagesize();
	struct request request;
	struct ibv_mr *mr;
	struct end end;
	uint32_t rkey;

	open_connected(&end, pair);
	mr = ibv_reg_mr_iova(end.pd, end.buffer, BUFFER_SIZE, iova, ALL_ACCESS);
	assert_non_null(mr);
	rkey = mr->rkey;
	trade(pair, &rkey, sizeof(rkey));
	build(&request, &end, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
	aim(&request, iova, rkey);
	if (pair->client) {
		while (!goes_direct(&end, &request))
			;
		fill(end.buffer, BUFFER_SIZE, 1);
		assert_true(goes_direct(&end, &request));
	}
	meet_end(&end);
	assert_true(holds(end.buffer, BUFFER_SIZE, 1));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(there_may_be_more_keys_than_tid_entries)
{
	enum {
		KEYS = 300,
		PASSES = 8
	};
	const size_t page = getpagesize();
	struct ibv_mr *regions[KEYS];
	struct request request;
	uint32_t rkeys[KEYS];
	struct end end;

	open_connected(&end, pair);
	/* With large pages, the usual buffer would be too small. */
	ibv_dereg_mr(end.mr);
	munmap(end.buffer, BUFFER_SIZE);
	end.buffer = map_memory(MAX(KEYS * page, BUFFER_SIZE));
	end.mr = register_memory(&end, end.buffer, KEYS * page, ALL_ACCESS);
	end.peer.address = (uintptr_t)end.buffer;
	trade(pair, &end.peer.address, sizeof(end.peer.address));
	for (size_t i = 0; i < KEYS; i++) {
		regions[i] = register_memory(&end, end.buffer + i * page, page,
					     ALL_ACCESS);
		rkeys[i] = regions[i]->rkey;
	}
	trade(pair, rkeys, sizeof(rkeys));
	if (pair->client) {
		fill(end.buffer, KEYS * page, 1);
		for (size_t i = 0; i < (size_t)KEYS * PASSES; i++) {
			size_t offset =
				i % KEYS * page + i / KEYS * (page / PASSES);

			build(&request, &end, IBV_WR_RDMA_WRITE, offset,
			      page / PASSES);
			aim(&request, end.peer.address + offset,
			    rkeys[i % KEYS]);
			submit(&end, &request);
			succeed(&end);
			/* Embedded, a series with no gaps would take the ring. */
			usleep(200);
		}
		assert_true(counter(SHFI_COUNT_DIRECT_REQUESTS) > KEYS);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, KEYS * page, 1));
	for (size_t i = 0; i < KEYS; i++)
		assert_int_equal(ibv_dereg_mr(regions[i]), 0);
	finish(&end);
}

/* A change to the QP revokes the TID entry, and a fork must leave it alone. */
PAIR_TEST(an_atomic_is_done_once_while_its_tid_entry_comes_and_goes)
{
	uint64_t done = 0;
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		for (; !is_readable(pair->socket); done++) {
			post(&end, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
			succeed(&end);
			assert_int_equal(*(uint64_t *)end.buffer, done);
		}
		assert_int_equal(!counter(SHFI_COUNT_DIRECT_REQUESTS),
				 is_embedded());
	}
	for (int round = 0; round < 40 && !pair->client; round++) {
		uint64_t *word = (uint64_t *)end.buffer;
		uint64_t seen = __atomic_load_n(word, __ATOMIC_SEQ_CST);

		wait_until(__atomic_load_n(word, __ATOMIC_SEQ_CST) > seen + 20);
		if (round % 2)
			assert_int_equal(ibv_modify_qp(end.qp, &end.attr,
						       IBV_QP_ACCESS_FLAGS),
					 0);
		else if (!fork())
			_exit(0);
		wait(NULL);
	}
	trade(pair, &done, sizeof(done));
	meet_end(&end);
	assert_true(pair->client || *(uint64_t *)end.buffer == done);
	finish(&end);
}

PAIR_TEST(a_bad_key_late_in_the_list_changes_nothing_at_the_target)
{
	struct request request;
	struct ibv_sge list[3];
	struct end end;

	open_connected(&end, pair);
	if (pair->client) {
		warm_up(&end, IBV_WR_RDMA_WRITE, 8);
		fill(end.buffer, KIB, 1);
		scatter(&end, list, 100);
		list[2].lkey++;
		build(&request, &end, IBV_WR_RDMA_WRITE, 0, 100);
		request.wr.sg_list = list;
		request.wr.num_sge = 3;
		submit(&end, &request);
		expect(&end, IBV_WC_LOC_PROT_ERR);
	}
	meet_end(&end);
	assert_true(pair->client || is_zero(end.buffer, KIB));
	finish(&end);
}

PAIR_TEST(draining_waits_for_a_write_that_has_begun)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD,
				     .en_sqd_async_notify = 1 };
	struct end end;

	open_warm(&end, pair);
	if (pair->client) {
		fill(end.buffer, BUFFER_SIZE, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, BUFFER_SIZE);
		assert_int_equal(
			ibv_modify_qp(end.qp, &drain,
				      IBV_QP_STATE |
					      IBV_QP_EN_SQD_ASYNC_NOTIFY),
			0);
		expect_event(&end, IBV_EVENT_SQ_DRAINED);
	}
	meet_end(&end);
	assert_true(holds(end.buffer, BUFFER_SIZE, 1));
	if (pair->client)
		succeed(&end);
	finish(&end);
}

/* The write is what tells the server to stop sending. */
PAIR_TEST(a_write_goes_on_while_long_sends_come_in)
{
	struct end end;

	open_warm(&end, pair);
	for (int i = 0; i < DEPTH && pair->client; i++)
		post_recv(&end, 3 * MIB, MIB);
	meet_end(&end);
	if (pair->client) {
		fill(end.buffer, 3 * MIB, 1);
		succeed(&end);
		post(&end, IBV_WR_RDMA_WRITE, 0, 3 * MIB);
		while (succeed(&end).opcode == IBV_WC_RECV)
			post_recv(&end, 3 * MIB, MIB);
	} else {
		for (int i = 0; i < DEPTH / 2; i++)
			post(&end, IBV_WR_SEND, 3 * MIB, MIB);
		while (!peek(end.buffer + 3 * MIB - 1)) {
			struct ibv_wc wc;

			if (ibv_poll_cq(end.cq, 1, &wc))
				post(&end, IBV_WR_SEND, 3 * MIB, MIB);
		}
	}
	meet_end(&end);
	assert_true(holds(end.buffer, 3 * MIB, 1));
	move_qp(&end, IBV_QPS_RESET);
	finish(&end);
}
