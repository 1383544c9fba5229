// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Send queues that fill up because their slots are not freed by polling. */
#include "support.h"

/* Inline datagrams need no completion for their buffers, so none is ever asked for. */
static void never_signalled(bool fixed)
{
	struct end *a =
		OPEN_END(.type = IBV_QPT_UD, .send_wr = 8, .max_inline = 32);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);

	post_slots(b, 24);
	for (int i = 1; i <= 24; i++) {
		bool signal = fixed && i % 8 == 0;

		post_send(a, i, piece(a, 0, 32),
			  IBV_SEND_INLINE | (signal ? IBV_SEND_SIGNALED : 0));
		if (signal)
			reap(a->send_cq, 1);
	}
	reap(b->recv_cq, 24);
}

/* One WRITE in 24 is signalled, on a queue that holds 8. */
static void interval_exceeds_depth(bool fixed)
{
	struct end *a = OPEN_END(.extended = true, .send_wr = 8);
	const int interval = fixed ? 8 : 24;

	PARTNER(a);
	for (int i = 1; i <= 24; i++) {
		bool signal = i % interval == 0;

		ibv_wr_start(a->qpx);
		a->qpx->wr_flags = signal ? IBV_SEND_SIGNALED : 0;
		ibv_wr_rdma_write(a->qpx, a->peer.rkey, a->peer.addr + i * 8);
		ibv_wr_set_sge(a->qpx, a->mr->lkey, (uintptr_t)a->buf, 8);
		TRY(ibv_wr_complete(a->qpx));
		if (signal)
			reap(a->send_cq, 1);
	}
}

/* Two QPs take turns and share the count of requests, so one gets every signal. */
static void signal_count_shared(bool fixed)
{
	struct end *rails[2];
	int counts[2] = {};

	rails[0] = OPEN_END(.send_wr = 8);
	rails[1] = OPEN_END(.send_wr = 8, .sibling = rails[0]);
	PARTNER(rails[0]);
	PARTNER(rails[1]);
	for (int i = 0; i < 32; i++) {
		struct end *e = rails[i % 2];
		bool signal = ++counts[fixed ? i % 2 : 0] % 8 == 0;

		post_write(e, slot(e, 0), 0, signal ? IBV_SEND_SIGNALED : 0);
		if (signal)
			reap(e->send_cq, 1);
	}
}

/* The peer's reply is taken to mean that the request's completion is ready to poll. */
static void reply_taken_for_credit(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server, .send_wr = 4);
	int unpolled = 0;
	struct ibv_wc wc;

	post_slots(e, 4);
	cm_establish(e);
	for (int i = 0; i < 4; i++) {
		if (server) {
			reap(e->recv_cq, 1);
			send_slots(e, 8 + i, 1);
			continue;
		}
		/* A call takes the whole queue: its arguments, then a SEND. */
		for (unsigned int j = 1; j < e->cap.max_send_wr; j++)
			post_write(e, slot(e, 16), (16 + j) * SLOT, 0);
		post_send(e, i, slot(e, 16), IBV_SEND_SIGNALED);
		unpolled++;
		expect_slots(e, 8 + i, 1);
		do {
			unpolled -= poll_one(e->send_cq, &wc);
		} while (fixed && unpolled);
	}
	reap(e->send_cq, unpolled);
}

/* A chain that is signalled only at its end is longer than the queue. */
static void chain_longer_than_queue(bool fixed)
{
	struct end *a = OPEN_END(.send_wr = fixed ? 12 : 8), *b = PARTNER(a);
	struct ibv_send_wr chain[12];
	struct ibv_sge sges[12];

	post_slots(b, 12);
	for (int i = 0; i < 12; i++) {
		fill(at(a, i), SLOT, i);
		sges[i] = slot(a, i);
		chain[i] = request(a, IBV_WR_SEND, &sges[i], 0,
				   i == 11 ? IBV_SEND_SIGNALED : 0);
		chain[i].next = i == 11 ? NULL : &chain[i + 1];
	}
	TRY(try_post(a, chain));
	reap(a->send_cq, 1);
	expect_slots(b, 0, 12);
}

const struct test_case send_queue_cases[] = {
	{ "never-signalled", "send-queue", "error+provoked", never_signalled },
	{ "interval-exceeds-depth", "send-queue", "error+provoked",
	  interval_exceeds_depth },
	{ "signal-count-shared", "send-queue", "error+provoked",
	  signal_count_shared },
	{ "reply-taken-for-credit", "send-queue", "provoked",
	  reply_taken_for_credit },
	{ "chain-longer-than-queue", "send-queue", "error+provoked",
	  chain_longer_than_queue },
	{},
};
