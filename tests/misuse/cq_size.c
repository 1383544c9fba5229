// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* CQs that are given more entries than they were made for. */
#include "support.h"

/* One CQ is sized for a window of receives, and takes a send's completion as well. */
static void send_not_counted(bool fixed)
{
	struct end *a = OPEN_END(.one_cq = true, .send_cqe = fixed ? 11 : 10);
	struct end *b = PARTNER(a);

	post_slots(a, 10);
	post_slots(b, 1);
	post_send(a, 100, slot(a, 16), IBV_SEND_SIGNALED);
	reap(b->recv_cq, 1);
	send_slots(b, 0, 10);
	pause_ms(60);
	reap(a->send_cq, 11);
}

/* The CQ behind an SRQ is sized for one client's burst, and three burst at once. */
static void sized_for_one_client(bool fixed)
{
	struct end *server = OPEN_END(.srq = true, .recv_cqe = fixed ? 27 : 9);

	post_slots(server, 27);
	for (int i = 0; i < 3; i++) {
		struct end *e = i ? OPEN_END(.sibling = server) : server;

		send_slots(PARTNER(e), 0, 9);
	}
	pause_ms(60);
	reap(server->recv_cq, 27);
}

/* The CQ is sized for the signalled requests, but a flush completes them all. */
static void flush_overruns(bool fixed)
{
	struct end *e = OPEN_END(.send_cqe = fixed ? 32 : 4);

	PARTNER(e);
	set_state(e, IBV_QPS_ERR);
	for (int i = 1; i <= 32; i++)
		post_write(e, slot(e, 0), 0, i % 8 ? 0 : IBV_SEND_SIGNALED);
	pause_ms(60);
	for (int i = 0; i < 32; i++)
		CHECK(next_wc(e->send_cq).status == IBV_WC_WR_FLUSH_ERR);
}

/* A batch of WRITEs has grown from five to seven, and its extended CQ has not. */
static void batch_outgrew_cq(bool fixed)
{
	bool writer = split();
	struct end *e = REMOTE_END(.extended = true, .send_cqe = fixed ? 7 : 5);

	if (!writer)
		return;
	ibv_wr_start(e->qpx);
	for (int i = 0; i < 7; i++) {
		e->qpx->wr_id = i;
		e->qpx->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(e->qpx, e->peer.rkey,
				  e->peer.addr + i * SLOT);
		ibv_wr_set_sge(e->qpx, e->mr->lkey, (uintptr_t)e->buf, SLOT);
	}
	TRY(ibv_wr_complete(e->qpx));
	pause_ms(100);
	for (uint64_t i = 0; i < 7; i++) {
		start_poll(e->send_cqx);
		CHECK(e->send_cqx->status == IBV_WC_SUCCESS &&
		      e->send_cqx->wr_id == i);
		ibv_end_poll(e->send_cqx);
	}
}

const struct test_case cq_size_cases[] = {
	{ "send-not-counted", "cq-size", "warning+provoked", send_not_counted },
	{ "sized-for-one-client", "cq-size", "error+provoked",
	  sized_for_one_client },
	{ "flush-overruns", "cq-size", "error+provoked", flush_overruns },
	{ "batch-outgrew-cq", "cq-size", "warning+provoked", batch_outgrew_cq },
	{},
};
