// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Orders that nobody promises: between QPs, and within a message. */
#include <pthread.h>

#include "support.h"

/* Data is written on one QP, and announced on another. */
static void notice_on_other_qp(bool fixed)
{
	struct end *from[2], *to[2];
	const size_t size = 4 * KIB;

	for (int i = 0; i < 2; i++) {
		from[i] = OPEN_END();
		to[i] = PARTNER(from[i]);
		post_slots(to[i], 4);
	}
	for (int i = 0; i < 4; i++) {
		int data = i % 2, control = fixed ? data : !data;

		fill(from[data]->buf + size, size, i);
		post_write(from[data], piece(from[data], size, size), size,
			   IBV_SEND_SIGNALED);
		pause_ms(2);
		post_send(from[control], i, slot(from[control], 0),
			  IBV_SEND_SIGNALED);
		reap(to[control]->recv_cq, 1);
		verify(to[data]->buf + size, size, i);
		reap(from[data]->send_cq, 1);
		reap(from[control]->send_cq, 1);
	}
}

/* Messages are striped over two QPs into one SRQ, and taken to arrive as they were sent. */
static void stripes_arrive_in_order(bool fixed)
{
	struct end *server = OPEN_END(.srq = true);
	struct end *second = OPEN_END(.sibling = server);
	struct end *rails[] = { PARTNER(server), PARTNER(second) };
	int arrived[2] = {};

	post_slots(server, 6);
	for (int i = 0; i < 6; i++) {
		fill(at(rails[i % 2], i), SLOT, i);
		post_send(rails[i % 2], i, slot(rails[i % 2], i),
			  IBV_SEND_SIGNALED);
		pause_ms(2);
	}
	for (int i = 0; i < 6; i++) {
		struct ibv_wc wc = next_success(server->recv_cq);
		int rail = wc.qp_num == second->qp->qp_num;

		verify(at(server, wc.wr_id), SLOT,
		       fixed ? 2 * arrived[rail]++ + rail : i);
	}
	reap(rails[0]->send_cq, 3);
	reap(rails[1]->send_cq, 3);
}

/* Of two READs on two QPs with one CQ, the first to complete is taken to be the first posted. */
static void shared_cq_taken_as_fifo(bool fixed)
{
	struct end *rails[2], *peers[2];

	rails[0] = OPEN_END(.extended = true);
	rails[1] = OPEN_END(.extended = true, .sibling = rails[0]);
	peers[0] = PARTNER(rails[0]);
	peers[1] = PARTNER(rails[1]);
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 2; i++) {
			int rail = (round + i) % 2;
			struct end *e = rails[rail];

			fill(at(peers[rail], 0), SLOT, 2 * round + rail);
			ibv_wr_start(e->qpx);
			e->qpx->wr_id = rail;
			e->qpx->wr_flags = IBV_SEND_SIGNALED;
			ibv_wr_rdma_read(e->qpx, e->peer.rkey, e->peer.addr);
			ibv_wr_set_sge(e->qpx, e->mr->lkey, (uintptr_t)e->buf,
				       SLOT);
			TRY(ibv_wr_complete(e->qpx));
			pause_ms(2);
		}
		for (int i = 0; i < 2; i++) {
			struct ibv_wc wc = next_success(rails[0]->send_cq);
			int rail = fixed ? (int)wc.wr_id : (round + i) % 2;

			verify(rails[rail]->buf, SLOT, 2 * round + rail);
		}
	}
}

/* Writes a record, with immediate data for a target that waits for a completion. */
static void write_record(struct end *e, size_t offset, size_t size, int seed,
			 bool notify)
{
	struct ibv_sge sge = piece(e, offset, size);
	struct ibv_send_wr wr = request(
		e, notify ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
		&sge, offset, IBV_SEND_SIGNALED);

	fill(e->buf + offset, size, seed);
	TRY(try_post(e, &wr));
	reap(e->send_cq, 1);
}

/* The target spins on a record's header, and takes it that the body has come too. */
static void header_as_flag(bool fixed)
{
	bool writer = split();
	struct end *e = REMOTE_END();
	const size_t size = 2 * KIB;

	if (!writer)
		post_slots(e, 4);
	for (int i = 1; i <= 4; i++) {
		meet();
		if (writer) {
			write_record(e, i * size, size, i, fixed);
			continue;
		}
		if (fixed)
			reap(e->recv_cq, 1);
		else
			spin_until_set(e->buf + i * size);
		verify(e->buf + i * size, size, i);
	}
}

struct reader {
	struct end *end;
	bool fixed;
};

#define RECORD (32 * KIB)
#define TRAILER 64

static void *read_records(void *arg)
{
	struct reader *r = arg;

	for (int i = 1; i <= 4; i++) {
		char *record = r->end->buf + i * RECORD;

		if (r->fixed)
			reap(r->end->recv_cq, 1);
		else
			spin_until_set(record + RECORD - TRAILER);
		verify(record, RECORD, i);
	}
	return NULL;
}

/* A thread spins on a flag that is near the end of a large WRITE, but has padding after it. */
static void padded_trailer_as_flag(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	struct reader reader = { b, fixed };
	pthread_t thread;

	post_slots(b, 4);
	TRY(pthread_create(&thread, NULL, read_records, &reader));
	for (int i = 1; i <= 4; i++)
		write_record(a, i * RECORD, RECORD, i, fixed);
	TRY(pthread_join(thread, NULL));
}

const struct test_case order_cases[] = {
	{ "notice-on-other-qp", "order", "provoked", notice_on_other_qp },
	{ "stripes-arrive-in-order", "order", "provoked",
	  stripes_arrive_in_order },
	{ "shared-cq-taken-as-fifo", "order", "provoked",
	  shared_cq_taken_as_fifo },
	{ "header-as-flag", "order", "provoked", header_as_flag },
	{ "padded-trailer-as-flag", "order", "provoked",
	  padded_trailer_as_flag },
	{},
};
