// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Correct uses of buffers that look like changes in flight, or like missing fences. */
#include <pthread.h>

#include "support.h"

/* An inline buffer has no key, and is free once the post returns. */
static void inline_reused(bool fixed)
{
	struct end *a = OPEN_END(.max_inline = 64), *b = PARTNER(a);

	post_slots(b, 4);
	for (int i = 0; i < 4; i++) {
		char *data = malloc(64);
		struct ibv_sge sge = { .addr = (uintptr_t)data, .length = 64 };

		CHECK(data);
		sge.lkey = i % 2 ? a->mr->rkey : 0; /* It is not looked at. */
		fill(data, 64, i);
		post_send(a, i, sge, IBV_SEND_INLINE | IBV_SEND_SIGNALED);
		explicit_bzero(data, 64);
		free(data);
	}
	reap(a->send_cq, 4);
	for (int i = 0; i < 4; i++)
		verify(at(b, next_success(b->recv_cq).wr_id), 64, i);
}

/* An inline setter needs no flag, and its buffer is free before the batch is complete. */
static void inline_setter_reused(bool fixed)
{
	struct end *a = OPEN_END(.extended = true, .max_inline = 64);
	struct end *b = PARTNER(a);
	struct ibv_data_buf list[] = { { a->buf, 24 }, { a->buf + 24, 40 } };

	post_slots(b, 4);
	ibv_wr_start(a->qpx);
	for (int i = 0; i < 4; i++) {
		fill(a->buf, 64, i);
		a->qpx->wr_flags = i == 3 ? IBV_SEND_SIGNALED : 0;
		ibv_wr_send(a->qpx);
		if (i % 2)
			ibv_wr_set_inline_data_list(a->qpx, 2, list);
		else
			ibv_wr_set_inline_data(a->qpx, a->buf, 64);
	}
	memset(a->buf, 0, 64);
	TRY(ibv_wr_complete(a->qpx));
	reap(a->send_cq, 1);
	for (int i = 0; i < 4; i++)
		verify(at(b, next_success(b->recv_cq).wr_id), 64, i);
}

/* One half of a ring is refilled when its last send is polled, with the other in flight. */
static void later_completion_retires(bool fixed)
{
	struct end *a = OPEN_END(.extended = true), *b = PARTNER(a);

	post_slots(b, 16);
	for (int i = 0; i < 16; i++) {
		bool polling = i >= 8 && i % 4 == 0;

		if (polling) {
			start_poll(a->send_cqx);
			CHECK(a->send_cqx->status == IBV_WC_SUCCESS);
		}
		fill(at(a, i % 8), SLOT, i);
		if (polling)
			ibv_end_poll(a->send_cqx);
		post_send(a, 0, slot(a, i % 8),
			  i % 4 == 3 ? IBV_SEND_SIGNALED : 0);
	}
	reap(a->send_cq, 2);
	expect_slots(b, 0, 16);
}

/* Two QPs send one odd-sized source, which is read, while the bytes beside it change. */
static void source_shared(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	struct end *c = OPEN_END(.sibling = a), *d = PARTNER(c);
	char *source = a->buf + 3;

	post_slots(b, 2);
	post_slots(d, 2);
	fill(source, 101, 1);
	for (int i = 0; i < 4; i++) {
		post_send(i % 2 ? a : c, i, piece(a, 3, 101),
			  IBV_SEND_SIGNALED);
		source[-1]++;
		source[101]++;
		verify(source, 101, 1);
	}
	reap(a->send_cq, 4);
	for (int i = 0; i < 4; i++) {
		struct end *e = i % 2 ? b : d;

		verify(at(e, next_success(e->recv_cq).wr_id), 101, 1);
	}
}

/* Requests that were aborted, or refused, hold no buffer. */
static void unposted_source_changed(bool fixed)
{
	struct end *a = OPEN_END(.extended = true), *b = PARTNER(a);
	struct ibv_sge sge = slot(a, 0), *list;
	struct ibv_send_wr wr;

	post_slots(b, 1);
	ibv_wr_start(a->qpx);
	a->qpx->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(a->qpx);
	ibv_wr_set_sge(a->qpx, sge.lkey, sge.addr, sge.length);
	ibv_wr_abort(a->qpx);

	list = calloc(a->cap.max_send_sge + 1, sizeof(*list));
	CHECK(list);
	for (unsigned int i = 0; i <= a->cap.max_send_sge; i++)
		list[i] = piece(a, i, 1);
	wr = request(a, IBV_WR_SEND, list, 0, IBV_SEND_SIGNALED);
	wr.num_sge = a->cap.max_send_sge + 1;
	CHECK(try_post(a, &wr));
	free(list);

	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
}

static void *poll_and_recycle(void *arg)
{
	struct end *e = arg;

	for (int i = 0; i < 8; i++)
		memset(at(e, next_success(e->send_cq).wr_id), 0, SLOT);
	return NULL;
}

/* One thread posts, and another polls and clears each buffer. */
static void recycled_by_poller(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	pthread_t poller;

	post_slots(b, 8);
	TRY(pthread_create(&poller, NULL, poll_and_recycle, a));
	for (int i = 0; i < 8; i++) {
		fill(at(a, i), SLOT, i);
		post_send(a, i, slot(a, i), IBV_SEND_SIGNALED);
	}
	TRY(pthread_join(poller, NULL));
	expect_slots(b, 0, 8);
}

/* A source is filled by a READ that a fence, its own or an earlier one, waits for. */
static void fenced_after_read(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	fill(at(b, 8), SLOT, 0);
	fill(at(b, 9), SLOT, 1);
	post_slots(b, 2);
	post_read(a, piece(a, 0, 2 * SLOT), 8 * SLOT, 0);
	post_send(a, 0, slot(a, 0), IBV_SEND_FENCE);
	post_send(a, 1, slot(a, 1), IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	expect_slots(b, 0, 2);
}

/* No fence is needed beside a READ's bytes, before a READ, or once it has been polled. */
static void unfenced_beside_read(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	fill(b->buf + 101, 99, 1);
	fill(a->buf + 200, 50, 2);
	post_read(a, piece(a, 101, 99), 101, 0);
	post_write(a, piece(a, 200, 50), 200, 0);
	post_write(a, piece(a, 0, 101), 0, 0);
	post_read(a, piece(a, 1000, 50), 200, IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	verify(a->buf + 101, 99, 1);
	verify(a->buf + 1000, 50, 2);
	post_write(a, piece(a, 101, 99), 101, IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
}

/* A READ and a WRITE have the same remote address, in regions over different memory. */
static void same_iova_other_region(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 64 * KIB;
	struct ibv_mr *mrs[2];

	for (int i = 0; i < 2; i++) {
		mrs[i] = ibv_reg_mr_iova(b->pd, b->buf + i * size, size,
					 0x100000, ALL_ACCESS);
		CHECK(mrs[i]);
	}
	fill(b->buf, SLOT, 1);
	a->peer.addr = 0x100000;
	a->peer.rkey = mrs[0]->rkey;
	post_read(a, slot(a, 0), 0, 0);
	a->peer.rkey = mrs[1]->rkey;
	post_write(a, slot(a, 1), 0, IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	verify(at(a, 0), SLOT, 1);
	TRY(ibv_dereg_mr(mrs[0]));
	TRY(ibv_dereg_mr(mrs[1]));
}

/* Datagrams fit exactly, share a place for their GRH, and are echoed from where they land. */
static void datagrams_echoed_in_place(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);

	for (int i = 1; i <= 3; i++) {
		struct ibv_sge list[] = { piece(b, 0, GRH_SIZE), slot(b, i) };
		struct ibv_recv_wr wr = { .wr_id = i,
					  .sg_list = list,
					  .num_sge = 2 };
		struct ibv_recv_wr *bad;

		TRY(ibv_post_recv(b->qp, &wr, &bad));
	}
	for (int i = 1; i <= 3; i++) {
		post_recv(a, 0, piece(a, 8 * SLOT - GRH_SIZE, GRH_SIZE + SLOT));
		send_slots(a, i, 1);
		post_send(b, i, slot(b, next_success(b->recv_cq).wr_id),
			  IBV_SEND_SIGNALED);
		reap(a->recv_cq, 1);
		verify(at(a, 8), SLOT, i);
	}
	reap(b->send_cq, 3);
}

const struct test_case legal_buffer_cases[] = {
	{ "inline-reused", "legal", "none", inline_reused },
	{ "inline-setter-reused", "legal", "none", inline_setter_reused },
	{ "later-completion-retires", "legal", "none",
	  later_completion_retires },
	{ "source-shared", "legal", "none", source_shared },
	{ "unposted-source-changed", "legal", "none", unposted_source_changed },
	{ "recycled-by-poller", "legal", "none", recycled_by_poller },
	{ "fenced-after-read", "legal", "none", fenced_after_read },
	{ "unfenced-beside-read", "legal", "none", unfenced_beside_read },
	{ "same-iova-other-region", "legal", "none", same_iova_other_region },
	{ "datagrams-echoed-in-place", "legal", "none",
	  datagrams_echoed_in_place },
	{},
};
