// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Inline sizes and READ depths that are used without having been agreed. */
#include "support.h"

/* Small messages are sent inline on a QP that asked for no inline data. */
static void inline_never_requested(bool fixed)
{
	struct end *a = OPEN_END(.max_inline = fixed ? 48 : 0), *b = PARTNER(a);

	post_slots(b, 1);
	fill(a->buf, 48, 1);
	post_send(a, 0, piece(a, 0, 48), IBV_SEND_INLINE | IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	reap(b->recv_cq, 1);
	verify(b->buf, 48, 1);
}

/* The inline size that is asked for covers a datagram's payload, but not its header. */
static void inline_header_not_counted(bool fixed)
{
	char message[16 + 32];
	struct ibv_data_buf list[] = { { message, 16 }, { message + 16, 32 } };
	struct end *a = OPEN_END(.type = IBV_QPT_UD, .extended = true,
				 .max_inline = fixed ? 16 + 32 : 32);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);

	post_slots(b, 1);
	fill(message, sizeof(message), 1);
	ibv_wr_start(a->qpx);
	a->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(a->qpx);
	ibv_wr_set_ud_addr(a->qpx, a->ah, a->peer.qpn, QKEY);
	ibv_wr_set_inline_data_list(a->qpx, 2, list);
	TRY(ibv_wr_complete(a->qpx));
	reap(a->send_cq, 1);
	reap(b->recv_cq, 1);
	verify(b->buf + GRH_SIZE, sizeof(message), 1);
}

/* The inline limit is another adapter's, and a refused post is repeated without the flag. */
static void inline_limit_hard_coded(bool fixed)
{
	struct end *a = OPEN_END(.max_inline = 64), *b = PARTNER(a);
	const uint32_t limit = fixed ? a->cap.max_inline_data : 400;
	struct ibv_sge sge = slot(a, 0);
	struct ibv_send_wr wr = request(
		a, IBV_WR_SEND, &sge, 0,
		IBV_SEND_SIGNALED | (SLOT <= limit ? IBV_SEND_INLINE : 0));

	post_slots(b, 1);
	fill(at(a, 0), SLOT, 0);
	if (try_post(a, &wr))
		post_send(a, 0, sge, IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	expect_slots(b, 0, 1);
}

/* A client keeps eight READs in flight to a server that has room for one. */
static void reads_exceed_peer_depth(bool fixed)
{
	bool server = split();
	struct end *e = REMOTE_END(.rd_atomic = fixed || server ? 1 : 8,
				   .dest_rd_atomic = 1);
	const size_t size = 16 * KIB;
	struct ibv_send_wr chain[8];
	struct ibv_sge sges[8];

	if (server)
		fill(e->buf, 8 * size, 1);
	meet();
	if (server)
		return;
	for (int i = 0; i < 8; i++) {
		sges[i] = piece(e, i * size, size);
		chain[i] = request(e, IBV_WR_RDMA_READ, &sges[i], i * size,
				   i == 7 ? IBV_SEND_SIGNALED : 0);
		chain[i].next = i == 7 ? NULL : &chain[i + 1];
	}
	TRY(try_post(e, chain));
	reap(e->send_cq, 1);
	verify(e->buf, 8 * size, 1);
}

/* The target's two depths are mixed up, so it takes fewer atomics than are sent at once. */
static void depths_swapped(bool fixed)
{
	struct end *a =
		OPEN_END(.extended = true, .rd_atomic = 6, .dest_rd_atomic = 2);
	uint64_t *results = (uint64_t *)a->buf;

	PARTNER(a, .rd_atomic = fixed ? 2 : 6, .dest_rd_atomic = fixed ? 6 : 2);
	ibv_wr_start(a->qpx);
	for (int i = 0; i < 6; i++) {
		a->qpx->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_atomic_fetch_add(a->qpx, a->peer.rkey, a->peer.addr, 1);
		ibv_wr_set_sge(a->qpx, a->mr->lkey, (uintptr_t)&results[i], 8);
	}
	TRY(ibv_wr_complete(a->qpx));
	reap(a->send_cq, 6);
	for (uint64_t i = 0; i < 6; i++)
		CHECK(results[i] == i);
}

/* The READ depth is above the peer's, though this run has one READ in flight at a time. */
static void depth_mismatch_latent(bool fixed)
{
	struct end *a = OPEN_END(.rd_atomic = fixed ? 2 : 16);
	struct end *b = PARTNER(a, .dest_rd_atomic = 2);

	fill(b->buf, SLOT, 1);
	for (int i = 0; i < 3; i++) {
		post_read(a, slot(a, i), 0, IBV_SEND_SIGNALED);
		reap(a->send_cq, 1);
		verify(at(a, i), SLOT, 1);
	}
}

const struct test_case grant_cases[] = {
	{ "inline-never-requested", "grant", "warning+provoked",
	  inline_never_requested },
	{ "inline-header-not-counted", "grant", "warning+provoked",
	  inline_header_not_counted },
	{ "inline-limit-hard-coded", "grant", "error",
	  inline_limit_hard_coded },
	{ "reads-exceed-peer-depth", "grant", "error+provoked",
	  reads_exceed_peer_depth },
	{ "depths-swapped", "grant", "error+provoked", depths_swapped },
	{ "depth-mismatch-latent", "grant", "missed", depth_mismatch_latent },
	{},
};
