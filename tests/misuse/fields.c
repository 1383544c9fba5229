// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Fields of a completion that are read when they are undefined. */
#include <arpa/inet.h>

#include "support.h"

/* Flushed requests on one CQ are told apart by their opcode. */
static void opcode_of_flush(bool fixed)
{
	struct end *e = OPEN_END(.one_cq = true);
	int receives = 4, sends = 2;

	PARTNER(e);
	post_slots(e, receives);
	set_state(e, IBV_QPS_ERR);
	for (int i = 0; i < sends; i++)
		post_send(e, 100 + i, slot(e, 8), IBV_SEND_SIGNALED);
	for (int i = 0; i < 6; i++) {
		struct ibv_wc wc = next_wc(e->send_cq);

		if (fixed ? wc.wr_id < 100 : wc.opcode & IBV_WC_RECV)
			receives--;
		else
			sends--;
	}
	CHECK(!receives && !sends);
}

/* The bytes of a stream are added up over all receives, those flushed at its end too. */
static void length_of_flush(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server);
	size_t total = 0;

	if (!server) {
		send_slots(cm_establish(e), 0, 2);
		TRY(rdma_disconnect(e->id));
		return;
	}
	post_slots(e, 6);
	cm_establish(e);
	TRY(rdma_ack_cm_event(
		cm_expect(e->id->channel, RDMA_CM_EVENT_DISCONNECTED)));
	set_state(e, IBV_QPS_ERR);
	rdma_disconnect(e->id);
	for (int i = 0; i < 6; i++) {
		struct ibv_wc wc = next_wc(e->recv_cq);

		if (!fixed || wc.status == IBV_WC_SUCCESS)
			total += wc.byte_len;
	}
	CHECK(total == 2 * SLOT);
}

/* Credits ride in the immediate data of some messages, and are read from all. */
static void immediate_without_flag(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .srq = true);
	struct ibv_sge sge = slot(a, 8);
	struct ibv_send_wr wr =
		request(a, IBV_WR_SEND_WITH_IMM, &sge, 0, IBV_SEND_SIGNALED);
	uint32_t credits = 0;

	post_slots(b, 4);
	send_slots(a, 0, 3);
	wr.imm_data = htonl(5);
	TRY(try_post(a, &wr));
	reap(a->send_cq, 1);
	for (int i = 0; i < 4; i++) {
		struct ibv_wc wc = next_success(b->recv_cq);

		if (!fixed || wc.wc_flags & IBV_WC_WITH_IMM)
			credits += ntohl(wc.imm_data);
	}
	CHECK(credits == 5);
}

/* An extended poll finds which READs to repeat from the opcodes of failed requests. */
static void extended_opcode_of_failure(bool fixed)
{
	struct end *e = OPEN_END(.extended = true);
	struct ibv_cq_ex *cq = e->send_cqx;
	int to_repeat = 0;

	PARTNER(e);
	set_state(e, IBV_QPS_ERR);
	ibv_wr_start(e->qpx);
	for (int i = 0; i < 3; i++) {
		e->qpx->wr_id = IBV_WC_RDMA_READ;
		e->qpx->wr_flags = IBV_SEND_SIGNALED;
		ibv_wr_rdma_read(e->qpx, e->peer.rkey, e->peer.addr);
		ibv_wr_set_sge(e->qpx, e->mr->lkey, (uintptr_t)at(e, i), SLOT);
	}
	TRY(ibv_wr_complete(e->qpx));
	for (int i = 0; i < 3; i++) {
		start_poll(cq);
		CHECK(cq->status != IBV_WC_SUCCESS);
		if ((fixed ? cq->wr_id : ibv_wc_read_opcode(cq)) ==
		    IBV_WC_RDMA_READ)
			to_repeat++;
		ibv_end_poll(cq);
	}
	CHECK(to_repeat == 3);
}

const struct test_case failed_fields_cases[] = {
	{ "opcode-of-flush", "failed-fields", "provoked", opcode_of_flush },
	{ "length-of-flush", "failed-fields", "provoked", length_of_flush },
	{ "immediate-without-flag", "failed-fields", "provoked",
	  immediate_without_flag },
	{ "extended-opcode-of-failure", "failed-fields", "provoked",
	  extended_opcode_of_failure },
	{},
};
