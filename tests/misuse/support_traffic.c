// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Posting, polling, waiting and checking data. */
#include <sched.h>

#include "support.h"

/* Never zero, and different at every offset for seeds that differ by under 251. */
static unsigned char pattern(size_t offset, int seed)
{
	return 1 + (offset + offset / 251 + seed * 37) % 251;
}

void fill(void *data, size_t length, int seed)
{
	unsigned char *bytes = data;

	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern(i, seed);
}

void verify(const void *data, size_t length, int seed)
{
	const unsigned char *bytes = data;

	for (size_t i = 0; i < length; i++) {
		unsigned char byte = bytes[i];

		if (byte != pattern(i, seed))
			fail("byte %zu of message %d is %#x, not %#x", i, seed,
			     byte, pattern(i, seed));
	}
}

char *at(struct end *e, int index)
{
	return e->buf + index * SLOT;
}

struct ibv_sge piece(struct end *e, size_t offset, size_t length)
{
	return (struct ibv_sge){ (uintptr_t)e->buf + offset, length,
				 e->mr->lkey };
}

struct ibv_sge slot(struct end *e, int index)
{
	return piece(e, index * SLOT, SLOT);
}

struct ibv_sge whole(struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, mr->length, mr->lkey };
}

struct ibv_send_wr request(struct end *e, enum ibv_wr_opcode opcode,
			   struct ibv_sge *sge, size_t offset,
			   unsigned int flags)
{
	struct ibv_send_wr wr = {
		.sg_list = sge,
		.num_sge = !!sge,
		.opcode = opcode,
		.send_flags = flags,
	};

	if (e->ah) {
		wr.wr.ud.ah = e->ah;
		wr.wr.ud.remote_qpn = e->peer.qpn;
		wr.wr.ud.remote_qkey = QKEY;
	} else {
		wr.wr.rdma.remote_addr = e->peer.addr + offset;
		wr.wr.rdma.rkey = e->peer.rkey;
	}
	return wr;
}

int try_post(struct end *e, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	return ibv_post_send(e->qp, wr, &bad);
}

void post_send(struct end *e, uint64_t id, struct ibv_sge sge,
	       unsigned int flags)
{
	struct ibv_send_wr wr = request(e, IBV_WR_SEND, &sge, 0, flags);

	wr.wr_id = id;
	TRY(try_post(e, &wr));
}

void post_write(struct end *e, struct ibv_sge sge, size_t offset,
		unsigned int flags)
{
	struct ibv_send_wr wr =
		request(e, IBV_WR_RDMA_WRITE, &sge, offset, flags);

	TRY(try_post(e, &wr));
}

void post_read(struct end *e, struct ibv_sge sge, size_t offset,
	       unsigned int flags)
{
	struct ibv_send_wr wr =
		request(e, IBV_WR_RDMA_READ, &sge, offset, flags);

	TRY(try_post(e, &wr));
}

void post_recv(struct end *e, uint64_t id, struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	if (e->srq)
		TRY(ibv_post_srq_recv(e->srq, &wr, &bad));
	else
		TRY(ibv_post_recv(e->qp, &wr, &bad));
}

void post_slots(struct end *e, int count)
{
	for (int i = 0; i < count; i++)
		post_recv(e, i, slot(e, i));
}

void send_slots(struct end *e, int first, int count)
{
	for (int i = first; i < first + count; i++) {
		fill(at(e, i), SLOT, i);
		post_send(e, i, slot(e, i), IBV_SEND_SIGNALED);
	}
	reap(e->send_cq, count);
}

void expect_slots(struct end *e, int first, int count)
{
	for (int i = first; i < first + count; i++) {
		struct ibv_wc wc = next_success(e->recv_cq);

		CHECK(wc.byte_len == SLOT);
		verify(at(e, wc.wr_id), SLOT, i);
	}
}

bool poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	CHECK(count >= 0);
	return count;
}

struct ibv_wc next_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (!poll_one(cq, &wc))
		sched_yield();
	return wc;
}

struct ibv_wc next_success(struct ibv_cq *cq)
{
	struct ibv_wc wc = next_wc(cq);

	if (wc.status != IBV_WC_SUCCESS)
		fail("a request failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}

void reap(struct ibv_cq *cq, int count)
{
	while (count--)
		next_success(cq);
}

void start_poll(struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr attr = {};
	int error;

	while ((error = ibv_start_poll(cq, &attr)) == ENOENT)
		sched_yield();
	CHECK(!error);
}

void arm(struct ibv_cq *cq)
{
	TRY(ibv_req_notify_cq(cq, 0));
}

struct ibv_cq *take_event(struct end *e)
{
	struct ibv_cq *cq;
	void *context;

	TRY(ibv_get_cq_event(e->channel, &cq, &context));
	return cq;
}

void await_event(struct end *e)
{
	ibv_ack_cq_events(take_event(e), 1);
}

struct ibv_async_event take_async_event(struct end *e, enum ibv_event_type type)
{
	struct ibv_async_event event;

	for (;;) {
		TRY(ibv_get_async_event(e->context, &event));
		if (event.event_type == type)
			return event;
		ibv_ack_async_event(&event);
	}
}

void spin_until_set(const char *byte)
{
	while (!__atomic_load_n(byte, __ATOMIC_ACQUIRE))
		;
}
