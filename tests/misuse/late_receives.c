// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Messages that arrive before there is a receive for them. */
#include "support.h"

/* The receiver says that it is ready before it posts, and endless retries hide that. */
static void ready_before_posting(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END();

	if (sender) {
		meet();
		send_slots(e, 0, 1);
		return;
	}
	if (fixed)
		post_slots(e, 1);
	meet();
	pause_ms(100);
	if (!fixed)
		post_slots(e, 1);
	expect_slots(e, 0, 1);
}

/* A server posts its first receive just after rdma_accept, and RNR is not retried. */
static void posted_after_accept(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server, .no_rnr_retry = true);

	if (!server) {
		send_slots(cm_establish(e), 0, 1);
		return;
	}
	if (fixed)
		post_slots(e, 1);
	cm_start(e);
	if (!fixed)
		post_slots(e, 1);
	cm_await_established(e);
	expect_slots(e, 0, 1);
}

/* An SRQ is stocked for one client's window, though two clients have that many credits. */
static void srq_understocked(bool fixed)
{
	struct end *server = OPEN_END(.srq = true);
	struct end *second = OPEN_END(.sibling = server);
	struct end *clients[] = { PARTNER(server), PARTNER(second) };

	post_slots(server, fixed ? 8 : 4);
	for (int i = 0; i < 8; i++)
		post_send(clients[i % 2], i, slot(clients[i % 2], 0),
			  IBV_SEND_SIGNALED);
	pause_ms(60);
	for (int i = 0; i < 8; i++) {
		int index = next_success(server->recv_cq).wr_id;

		post_recv(server, index, slot(server, index));
	}
	reap(clients[0]->send_cq, 4);
	reap(clients[1]->send_cq, 4);
}

/* A WRITE with immediate data is not counted as using a receive, and RNR is not retried. */
static void immediate_needs_receive(bool fixed)
{
	struct end *a = OPEN_END(.no_rnr_retry = true), *b = PARTNER(a);
	struct ibv_sge sge = slot(a, 8);
	struct ibv_send_wr wr = request(a, IBV_WR_RDMA_WRITE_WITH_IMM, &sge,
					8 * SLOT, IBV_SEND_SIGNALED);

	post_slots(b, fixed ? 2 : 1);
	send_slots(a, 0, 1);
	fill(at(a, 8), SLOT, 8);
	TRY(try_post(a, &wr));
	reap(a->send_cq, 1);
	reap(b->recv_cq, 2);
	verify(at(b, 8), SLOT, 8);
}

/* The first datagram finds no receive, and only the sender's repeat gets through. */
static void first_datagram_dropped(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END(.type = IBV_QPT_UD);

	if (sender) {
		fill(e->buf, 64, 1);
		for (int i = 0; i < 2; i++) {
			meet();
			post_send(e, i, piece(e, 0, 64), IBV_SEND_SIGNALED);
			reap(e->send_cq, 1);
			meet();
		}
		return;
	}
	if (fixed)
		post_slots(e, 2);
	meet();
	meet();
	pause_ms(60);
	if (!fixed)
		post_slots(e, 1);
	meet();
	meet();
	reap(e->recv_cq, fixed ? 2 : 1);
	verify(at(e, 0) + GRH_SIZE, 64, 1);
}

const struct test_case late_receive_cases[] = {
	{ "ready-before-posting", "late-receive", "warning",
	  ready_before_posting },
	{ "posted-after-accept", "late-receive", "provoked",
	  posted_after_accept },
	{ "srq-understocked", "late-receive", "warning", srq_understocked },
	{ "immediate-needs-receive", "late-receive", "error+provoked",
	  immediate_needs_receive },
	{ "first-datagram-dropped", "late-receive", "warning",
	  first_datagram_dropped },
	{},
};
