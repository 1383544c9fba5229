// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Local keys used as remote ones and the reverse, which works where they are equal. */
#include "support.h"

/* The target gives its peer the lkey to write with. */
static void lkey_advertised(bool fixed)
{
	bool writer = split();
	struct end *e = OPEN_END();

	e->self.rkey = fixed ? e->mr->rkey : e->mr->lkey;
	join_remote(e);
	if (writer) {
		meet();
		fill(at(e, 8), 32 * KIB, 1);
		post_write(e, piece(e, 8 * SLOT, 32 * KIB), 8 * SLOT, 0);
		send_slots(e, 0, 1);
		meet();
		return;
	}
	post_slots(e, 1);
	meet();
	meet();
	expect_slots(e, 0, 1);
	verify(at(e, 8), 32 * KIB, 1);
}

/* A server puts its lkey in the private data of its accept, and the client reads with it. */
static void lkey_in_private_data(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server, .extended = true);

	if (server) {
		fill(e->buf, SLOT, 1);
		e->self.rkey = fixed ? e->mr->rkey : e->mr->lkey;
		cm_establish(e);
		return;
	}
	cm_establish(e);
	ibv_wr_start(e->qpx);
	e->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_read(e->qpx, e->peer.rkey, e->peer.addr);
	ibv_wr_set_sge(e->qpx, e->mr->lkey, (uintptr_t)e->buf, SLOT);
	TRY(ibv_wr_complete(e->qpx));
	reap(e->send_cq, 1);
	verify(e->buf, SLOT, 1);
}

/* A datagram's payload, its second element, has the rkey. */
static void rkey_in_gather_list(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);
	struct ibv_sge list[] = { piece(a, 0, 16), piece(a, 16, 100) };
	struct ibv_send_wr wr =
		request(a, IBV_WR_SEND, list, 0, IBV_SEND_SIGNALED);

	wr.num_sge = 2;
	list[1].lkey = fixed ? a->mr->lkey : a->mr->rkey;
	post_slots(b, 1);
	fill(a->buf, 116, 1);
	TRY(try_post(a, &wr));
	reap(a->send_cq, 1);
	reap(b->recv_cq, 1);
	verify(b->buf + GRH_SIZE, 116, 1);
}

/* An SRQ's buffers are posted with the rkey, since it is the peer that fills them. */
static void rkey_in_receive(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .srq = true);
	struct ibv_sge sge = slot(b, 0);

	sge.lkey = fixed ? b->mr->lkey : b->mr->rkey;
	post_recv(b, 0, sge);
	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
}

/* An atomic's result goes to a buffer that is named by its rkey. */
static void rkey_for_atomic_result(bool fixed)
{
	struct end *a = OPEN_END(.extended = true), *b = PARTNER(a);

	*(uint64_t *)b->buf = 41;
	ibv_wr_start(a->qpx);
	a->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_fetch_add(a->qpx, a->peer.rkey, a->peer.addr, 1);
	ibv_wr_set_sge(a->qpx, fixed ? a->mr->lkey : a->mr->rkey,
		       (uintptr_t)a->buf, 8);
	TRY(ibv_wr_complete(a->qpx));
	reap(a->send_cq, 1);
	CHECK(*(uint64_t *)a->buf == 41);
}

const struct test_case key_cases[] = {
	{ "lkey-advertised", "wrong-key", "error+provoked", lkey_advertised },
	{ "lkey-in-private-data", "wrong-key", "error+provoked",
	  lkey_in_private_data },
	{ "rkey-in-gather-list", "wrong-key", "error+provoked",
	  rkey_in_gather_list },
	{ "rkey-in-receive", "wrong-key", "error+provoked", rkey_in_receive },
	{ "rkey-for-atomic-result", "wrong-key", "error+provoked",
	  rkey_for_atomic_result },
	{},
};
