// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Requests that depend on an earlier READ, and have no fence. */
#include "support.h"

/* What a READ fetches is sent on by the next request. */
static void read_then_send(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	fill(at(b, 8), SLOT, 0);
	post_slots(b, 1);
	post_read(a, slot(a, 0), 8 * SLOT, 0);
	post_send(a, 0, slot(a, 0),
		  IBV_SEND_SIGNALED | (fixed ? IBV_SEND_FENCE : 0));
	reap(a->send_cq, 1);
	expect_slots(b, 0, 1);
}

/* A large remote log is read, and its tail is cleared by the next request. */
static void read_then_clear(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server);
	const size_t size = 128 * KIB;

	if (server)
		fill(e->buf, size, 1);
	cm_establish(e);
	if (server)
		return;
	post_read(e, piece(e, 0, size), 0, IBV_SEND_SIGNALED);
	post_write(e, piece(e, size, 8), size - 8,
		   IBV_SEND_SIGNALED | (fixed ? IBV_SEND_FENCE : 0));
	reap(e->send_cq, 2);
	verify(e->buf, size, 1);
}

/* A batch copies remote memory by READ and WRITE, with the fence on the READ. */
static void fence_on_wrong_request(bool fixed)
{
	struct end *a = OPEN_END(.extended = true), *b = PARTNER(a);
	const size_t size = 8 * KIB;

	fill(b->buf + size, size, 1);
	post_slots(b, 1);
	ibv_wr_start(a->qpx);
	a->qpx->wr_flags = fixed ? 0 : IBV_SEND_FENCE;
	ibv_wr_rdma_read(a->qpx, a->peer.rkey, a->peer.addr + size);
	ibv_wr_set_sge(a->qpx, a->mr->lkey, (uintptr_t)a->buf + size, size);
	a->qpx->wr_flags = fixed ? IBV_SEND_FENCE : 0;
	ibv_wr_rdma_write(a->qpx, a->peer.rkey, a->peer.addr + 2 * size);
	ibv_wr_set_sge(a->qpx, a->mr->lkey, (uintptr_t)a->buf + size, size);
	TRY(ibv_wr_complete(a->qpx));
	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
	verify(b->buf + 2 * size, size, 1);
}

/* A chain's last SEND gathers a version word that its first request reads. */
static void gather_overlaps_read(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	struct ibv_sge version = piece(a, SLOT, 8), other = slot(a, 4);
	struct ibv_sge list[] = { piece(a, 0, 64), version };
	struct ibv_send_wr chain[] = {
		request(a, IBV_WR_RDMA_READ, &version, 8 * SLOT, 0),
		request(a, IBV_WR_RDMA_WRITE, &other, 9 * SLOT, 0),
		request(a, IBV_WR_SEND, list, 0,
			IBV_SEND_SIGNALED | (fixed ? IBV_SEND_FENCE : 0)),
	};

	chain[0].next = &chain[1];
	chain[1].next = &chain[2];
	chain[2].num_sge = 2;
	fill(at(b, 8), 8, 1);
	post_slots(b, 1);
	TRY(try_post(a, chain));
	reap(a->send_cq, 1);
	reap(b->recv_cq, 1);
	verify(b->buf + 64, 8, 1);
}

/* A remote value is swapped by a READ of the old one and an inline WRITE of the new. */
static void swap_by_inline_write(bool fixed)
{
	bool target = split();
	struct end *e = REMOTE_END(.max_inline = 16);
	char value[16];
	struct ibv_sge sge = { .addr = (uintptr_t)value,
			       .length = sizeof(value) };

	if (target)
		fill(e->buf, sizeof(value), 0);
	meet();
	for (int i = 0; !target && i < 3; i++) {
		fill(value, sizeof(value), i + 1);
		post_read(e, piece(e, 0, sizeof(value)), 0, 0);
		post_write(e, sge, 0,
			   IBV_SEND_INLINE | IBV_SEND_SIGNALED |
				   (fixed ? IBV_SEND_FENCE : 0));
		reap(e->send_cq, 1);
		verify(e->buf, sizeof(value), i);
	}
}

const struct test_case fence_cases[] = {
	{ "read-then-send", "fence", "error+provoked", read_then_send },
	{ "read-then-clear", "fence", "error+provoked", read_then_clear },
	{ "fence-on-wrong-request", "fence", "error+provoked",
	  fence_on_wrong_request },
	{ "gather-overlaps-read", "fence", "error+provoked",
	  gather_overlaps_read },
	{ "swap-by-inline-write", "fence", "error+provoked",
	  swap_by_inline_write },
	{},
};
