// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Correct programs that run their queues to the limit. */
#include "support.h"

/* The send queue, the inline size and the CQ are used as reported, not as asked for. */
static void grants_used_in_full(bool fixed)
{
	struct end *a = OPEN_END(.send_wr = 5, .max_inline = 10);
	struct end *b = PARTNER(a, .recv_cqe = 5);
	int entries = b->recv_cq->cqe < 32 ? b->recv_cq->cqe : 32;
	int depth = a->cap.max_send_wr;

	for (int i = 1; i <= depth; i++)
		post_write(a, piece(a, 0, a->cap.max_inline_data), 64 * KIB,
			   IBV_SEND_INLINE |
				   (i == depth ? IBV_SEND_SIGNALED : 0));
	reap(a->send_cq, 1);
	post_slots(b, entries);
	for (int i = 0; i < entries; i += 4)
		send_slots(a, i, entries - i < 4 ? entries - i : 4);
	pause_ms(60);
	expect_slots(b, 0, entries);
}

/* A CQ of two entries serves queues of 32, which never have more than that due. */
static void cq_smaller_than_queues(bool fixed)
{
	struct end *a = OPEN_END(.one_cq = true, .send_cqe = 2);
	struct end *b = PARTNER(a, .one_cq = true, .send_cqe = 2);

	post_slots(b, 32);
	for (int i = 0; i < 8; i += 2) {
		for (int j = 0; j < 3; j++)
			post_write(a, slot(a, 64), 64 * SLOT, 0);
		send_slots(a, i, 2);
		expect_slots(b, i, 2);
	}
}

/* A refused post is back pressure: the program polls, and tries again. */
static void full_queue_retried(bool fixed)
{
	struct end *a = OPEN_END(.send_wr = 8), *b = PARTNER(a);
	int due = 0;

	post_slots(b, 24);
	for (int i = 0; i < 24; i++) {
		bool signal = i % 4 == 3;
		struct ibv_sge sge = slot(a, i);
		struct ibv_send_wr wr = request(a, IBV_WR_SEND, &sge, 0,
						signal ? IBV_SEND_SIGNALED : 0);
		int error;

		fill(at(a, i), SLOT, i);
		while ((error = try_post(a, &wr))) {
			CHECK(error == ENOMEM && due);
			reap(a->send_cq, 1);
			due--;
		}
		due += signal;
	}
	reap(a->send_cq, due);
	expect_slots(b, 0, 24);
}

/* A slow receiver holds its sender back by RNR, with retries that never run out. */
static void rnr_as_flow_control(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END();

	if (sender) {
		send_slots(e, 0, 3);
		return;
	}
	for (int i = 0; i < 3; i++) {
		pause_ms(15);
		post_slots(e, 1);
		expect_slots(e, i, 1);
	}
}

/* Heartbeats go out whether or not there are receives for them. */
static void datagrams_may_be_lost(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);

	post_slots(b, 1);
	fill(a->buf, 32, 1);
	for (int i = 0; i < 4; i++)
		post_send(a, i, piece(a, 0, 32), IBV_SEND_SIGNALED);
	reap(a->send_cq, 4);
	reap(b->recv_cq, 1);
	verify(b->buf + GRH_SIZE, 32, 1);
}

/* More READs are posted than the agreed depth, and the device holds the rest back. */
static void reads_queue_behind_depth(bool fixed)
{
	struct end *a = OPEN_END(.rd_atomic = 2);
	struct end *b = PARTNER(a, .dest_rd_atomic = 2);

	fill(b->buf, 8 * SLOT, 1);
	for (int i = 0; i < 8; i++)
		post_read(a, slot(a, i), i * SLOT,
			  i == 7 ? IBV_SEND_SIGNALED : 0);
	reap(a->send_cq, 1);
	verify(a->buf, 8 * SLOT, 1);
}

/* A QP is drained by a signalled marker after its move to ERR, and its buffers are then free. */
static void drained_by_marker(bool fixed)
{
	struct end *a = OPEN_END();
	struct ibv_send_wr marker;

	PARTNER(a);
	for (int i = 0; i < 4; i++)
		post_write(a, slot(a, i), i * SLOT, 0);
	set_state(a, IBV_QPS_ERR);
	marker = request(a, IBV_WR_RDMA_WRITE, NULL, 0, IBV_SEND_SIGNALED);
	marker.wr_id = 1;
	TRY(try_post(a, &marker));
	while (!next_wc(a->send_cq).wr_id)
		;
	memset(a->buf, 1, 4 * SLOT);
	TRY(ibv_dereg_mr(a->mr));
	a->mr = NULL;
}

/* The first entry that has failed tells why, and those after it are flushes. */
static void first_error_is_the_cause(bool fixed)
{
	struct end *first = OPEN_END(.one_cq = true);

	for (int round = 0; round < 8; round++) {
		struct end *a = OPEN_END(.one_cq = true, .sibling = first);
		struct end *b = PARTNER(a);

		post_slots(a, 32);
		post_recv(b, 0, piece(b, 0, 1));
		post_send(a, 0, slot(a, 32), IBV_SEND_SIGNALED);
		CHECK(next_wc(a->send_cq).status == IBV_WC_REM_INV_REQ_ERR);
		for (int i = 0; i < 32; i++)
			CHECK(next_wc(a->send_cq).status ==
			      IBV_WC_WR_FLUSH_ERR);
		CHECK(next_wc(b->recv_cq).status == IBV_WC_LOC_LEN_ERR);
	}
}

/* A WRITE of no bytes rings a receive of none, with no elements and no keys. */
static void empty_messages(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	struct ibv_recv_wr receive = {}, *bad;
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(7),
	};
	struct ibv_wc wc;

	TRY(ibv_post_recv(b->qp, &receive, &bad));
	TRY(try_post(a, &wr));
	reap(a->send_cq, 1);
	wc = next_success(b->recv_cq);
	CHECK(wc.wc_flags & IBV_WC_WITH_IMM && be32toh(wc.imm_data) == 7);
}

const struct test_case legal_queue_cases[] = {
	{ "grants-used-in-full", "legal", "none", grants_used_in_full },
	{ "cq-smaller-than-queues", "legal", "none", cq_smaller_than_queues },
	{ "full-queue-retried", "legal", "none", full_queue_retried },
	{ "rnr-as-flow-control", "legal", "none", rnr_as_flow_control },
	{ "datagrams-may-be-lost", "legal", "none", datagrams_may_be_lost },
	{ "reads-queue-behind-depth", "legal", "none",
	  reads_queue_behind_depth },
	{ "drained-by-marker", "legal", "none", drained_by_marker },
	{ "first-error-is-the-cause", "legal", "none",
	  first_error_is_the_cause },
	{ "empty-messages", "legal", "none", empty_messages },
	{},
};
