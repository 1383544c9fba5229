// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completions that outlive the QP, or the state, that they refer to. */
#include "support.h"

/* A closed connection's entries stay in a shared CQ, and are taken for the next one's. */
static void destroyed_on_shared_cq(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	struct end *closing = OPEN_END(.sibling = a), *peer = PARTNER(closing);

	post_slots(peer, 3);
	for (int i = 0; i < 3; i++) {
		fill(at(closing, i), SLOT, i);
		post_send(closing, i, slot(closing, i), IBV_SEND_SIGNALED);
	}
	expect_slots(peer, 0, 3);
	if (fixed)
		reap(closing->send_cq, 3);
	close_end(closing);

	post_slots(b, 1);
	post_send(a, 100, slot(a, 0), IBV_SEND_SIGNALED);
	CHECK(next_success(a->send_cq).wr_id == 100);
	reap(b->recv_cq, 1);
}

/* An empty CQ just after the move to ERR is taken to mean that all is flushed. */
static void flush_assumed_immediate(bool fixed)
{
	struct end *e = OPEN_END();
	int posted = 8;
	struct ibv_wc wc;

	PARTNER(e);
	post_slots(e, posted);
	set_state(e, IBV_QPS_ERR);
	while (posted) {
		if (poll_one(e->recv_cq, &wc))
			posted--;
		else if (!fixed)
			break;
	}
	destroy_qp(e);
	if (posted)
		fail("%d receive buffers never came back", posted);
}

/* A QP is reset and connected again with WRITEs of its first life not polled. */
static void reset_with_writes_unpolled(bool fixed)
{
	struct end *a = OPEN_END(.extended = true), *b = PARTNER(a);

	ibv_wr_start(a->qpx);
	for (int i = 0; i < 2; i++) {
		a->qpx->wr_id = i;
		a->qpx->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_write(a->qpx, a->peer.rkey, a->peer.addr);
		ibv_wr_set_sge(a->qpx, a->mr->lkey, (uintptr_t)a->buf, SLOT);
	}
	TRY(ibv_wr_complete(a->qpx));
	if (fixed)
		reap(a->send_cq, 2);
	pause_ms(10);
	set_state(a, IBV_QPS_RESET);
	set_state(b, IBV_QPS_RESET);
	join(a, b);

	post_slots(b, 1);
	post_send(a, 100, slot(a, 1), IBV_SEND_SIGNALED);
	CHECK(next_success(a->send_cq).wr_id == 100);
	reap(b->recv_cq, 1);
}

/* A QP on an SRQ is destroyed at its first message, with more of its receives in the CQ. */
static void srq_qp_destroyed_early(bool fixed)
{
	struct end *server = OPEN_END(.srq = true), *client = PARTNER(server);
	struct end *closing = OPEN_END(.sibling = server);
	struct end *leaver = PARTNER(closing);

	post_slots(server, 8);
	send_slots(leaver, 0, 3);
	expect_slots(server, 0, fixed ? 3 : 1);
	close_end(closing);

	send_slots(client, 5, 1);
	CHECK(next_success(server->recv_cq).qp_num == server->qp->qp_num);
}

/* A client disconnects and destroys its QP with its last SEND not polled. */
static void disconnect_without_drain(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server);

	if (server) {
		post_slots(e, 1);
		expect_slots(cm_establish(e), 0, 1);
		meet();
		TRY(rdma_ack_cm_event(
			cm_expect(e->id->channel, RDMA_CM_EVENT_DISCONNECTED)));
		rdma_disconnect(e->id);
		return;
	}
	cm_establish(e);
	fill(at(e, 0), SLOT, 0);
	post_send(e, 0, slot(e, 0), IBV_SEND_SIGNALED);
	meet();
	TRY(rdma_disconnect(e->id));
	if (fixed)
		next_wc(e->send_cq);
	destroy_qp(e);
}

const struct test_case unpolled_cases[] = {
	{ "destroyed-on-shared-cq", "unpolled", "warning+provoked",
	  destroyed_on_shared_cq },
	{ "flush-assumed-immediate", "unpolled", "provoked",
	  flush_assumed_immediate },
	{ "reset-with-writes-unpolled", "unpolled", "warning",
	  reset_with_writes_unpolled },
	{ "srq-qp-destroyed-early", "unpolled", "warning+provoked",
	  srq_qp_destroyed_early },
	{ "disconnect-without-drain", "unpolled", "warning",
	  disconnect_without_drain },
	{},
};
