// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What a worker of the program "traffic" does once it is connected. */
#include <poll.h>
#include <string.h>

#include "traffic.h"

#define POLL_BATCH 16
#define CACHE_LINE 64

static uint8_t *inbox(const struct worker *worker, size_t slot)
{
	return (uint8_t *)worker->mr->addr +
	       (worker->slots + slot) * worker->stride;
}

/* Posting */

void receive_into(struct worker *worker, unsigned int qp, size_t slot)
{
	struct ibv_sge sge = { (uintptr_t)inbox(worker, slot),
			       options.size + GRH_SIZE, worker->mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = 1 + slot * MOST_QPS + qp,
					.sg_list = &sge,
					.num_sge = 1 };

	CHECK(!(worker->srq ? ibv_post_srq_recv(worker->srq, &wr, &bad) :
			      ibv_post_recv(worker->qps[qp], &wr, &bad)));
}

/* Returns where the message is. */
static void *build(struct worker *worker, unsigned int qp,
		   struct ibv_send_wr *wr, struct ibv_sge *list)
{
	size_t slot = options.touches ? worker->posted % worker->slots : 0;
	uint8_t *data = (uint8_t *)worker->mr->addr + slot * worker->stride;
	uint64_t remote =
		worker->peer.buffer + (worker->slots + slot) * worker->stride;
	uint32_t piece = options.sges > 1 ? options.size / options.sges : 0;

	worker->posted++;
	if (options.touches)
		memset(data, (uint8_t)worker->posted, options.size);
	else if (options.pattern == ECHO)
		data[options.size - 1] = (uint8_t)worker->posted;
	for (size_t i = 0; i < options.sges; i++)
		list[i] = (struct ibv_sge){ (uintptr_t)data + i * piece,
					    i + 1 < options.sges ?
						    piece :
						    options.size - i * piece,
					    worker->mr->lkey };
	wr->wr_id = 0;
	wr->imm_data = 0;
	wr->sg_list = list;
	wr->num_sge = (int)options.sges;
	wr->opcode = options.opcode;
	wr->send_flags = IBV_SEND_SIGNALED |
			 (options.is_inline ? IBV_SEND_INLINE : 0);
	wr->qp_type.xrc.remote_srqn = worker->peer.srqn;
	if (options.type == IBV_QPT_UD)
		wr->wr.ud = (typeof(wr->wr.ud)){ worker->ah,
						 worker->peer.qpns[qp], QKEY };
	else if (options.opcode > IBV_WR_RDMA_READ)
		wr->wr.atomic = (typeof(wr->wr.atomic)){ remote, 1, 1,
							 worker->peer.rkey };
	else
		wr->wr.rdma =
			(typeof(wr->wr.rdma)){ remote, worker->peer.rkey };
	return data;
}

static void add_by_wr(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr,
		      void *data)
{
	uint64_t address = wr->wr.rdma.remote_addr;

	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, 0);
	else if (wr->opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, address);
	else if (wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, address, 0);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, address);
	else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, address, 1);
	else
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, address, 1, 1);
	if (options.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				   QKEY);
	if (options.type == IBV_QPT_XRC_SEND)
		ibv_wr_set_xrc_srqn(qp, wr->qp_type.xrc.remote_srqn);
	if (options.is_inline)
		ibv_wr_set_inline_data(qp, data, options.size);
	else
		ibv_wr_set_sge_list(qp, wr->num_sge, wr->sg_list);
}

/* The QPs take turns. */
static void post_list(struct worker *worker)
{
	unsigned int qp = options.qps > 1 ?
				  worker->posted / options.list % options.qps :
				  0;
	struct ibv_qp_ex *ex =
		options.posts_by_wr ? ibv_qp_to_qp_ex(worker->qps[qp]) : NULL;
	struct ibv_sge lists[MOST_LIST][MOST_SGES];
	struct ibv_send_wr wrs[MOST_LIST], *bad;

	if (ex)
		ibv_wr_start(ex);
	for (unsigned int i = 0; i < options.list; i++) {
		void *data = build(worker, qp, &wrs[i], lists[i]);

		wrs[i].next = i + 1 < options.list ? &wrs[i + 1] : NULL;
		if (ex)
			add_by_wr(ex, &wrs[i], data);
	}
	CHECK(!(ex ? ibv_wr_complete(ex) :
		     ibv_post_send(worker->qps[qp], wrs, &bad)));
}

/* Completions */

static void take(struct worker *worker, uint64_t wr_id,
		 enum ibv_wc_status status)
{
	size_t slot = (wr_id - 1) / MOST_QPS;

	if (status)
		errx(EXIT_FAILURE, "%s", ibv_wc_status_str(status));
	if (!wr_id) {
		worker->completed++;
		return;
	}
	for (size_t at = 0; options.touches && at < options.size;
	     at += CACHE_LINE)
		(void)*(volatile uint8_t *)(inbox(worker, slot) + at);
	worker->received++;
	receive_into(worker, (wr_id - 1) % MOST_QPS, slot);
}

/* Returns how many completions it took. */
static int poll_once(struct worker *worker)
{
	struct ibv_cq_ex *cq = worker->cq;
	struct ibv_wc wc[POLL_BATCH];
	int taken = 0;

	if (!options.polls_ex) {
		CHECK((taken = ibv_poll_cq(ibv_cq_ex_to_cq(cq), POLL_BATCH,
					   wc)) >= 0);
		for (int i = 0; i < taken; i++)
			take(worker, wc[i].wr_id, wc[i].status);
	} else if (!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){})) {
		do
			take(worker, cq->wr_id, cq->status);
		while (++taken < POLL_BATCH && !ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
	return taken;
}

/* Takes some completions, or none if it does not wait for events. */
static void make_progress(struct worker *worker)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(worker->cq);
	void *context;

	if (poll_once(worker) || options.waiting == POLLING)
		return;
	CHECK(!ibv_req_notify_cq(cq, 0));
	if (poll_once(worker))
		return;
	if (options.waiting == IN_POLL)
		CHECK(poll(&(struct pollfd){ worker->channel->fd, POLLIN, 0 },
			   1, -1) == 1);
	CHECK(!ibv_get_cq_event(worker->channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
}

/* A WRITE with no immediate shows only in memory, as its last byte changes. */
static void await_message(struct worker *worker)
{
	uint64_t number = worker->posted + !worker->is_client;
	const volatile uint8_t *last =
		inbox(worker,
		      options.touches ? (number - 1) % worker->slots : 0) +
		options.size - 1;

	while (takes_receives() ? worker->received < number :
				  worker->completed < worker->posted)
		make_progress(worker);
	while (!takes_receives() && *last != (uint8_t)number)
		;
}

/* The patterns */

static void take_step(struct worker *worker)
{
	if (options.pattern == ECHO && !worker->is_client)
		await_message(worker);
	while (worker->posted + options.list - worker->completed >
	       options.depth)
		make_progress(worker);
	post_list(worker);
	if (options.pattern == ECHO && worker->is_client)
		await_message(worker);
}

/* The clock is read ever less often, up to once in about a hundredth of the time. */
static double run_for(struct worker *worker, double duration)
{
	double start = seconds(), now = start, before;

	for (unsigned int steps = 1; now - start < duration;) {
		for (unsigned int step = 0; step < steps; step++)
			take_step(worker);
		before = now;
		now = seconds();
		steps *= now - before < duration / 200 ? 2 : 1;
	}
	while (worker->completed < worker->posted)
		make_progress(worker);
	return seconds() - start;
}

void *work(void *argument)
{
	struct worker *worker = argument;
	bool answers = options.pattern == ECHO || options.pattern == BOTH;
	uint64_t warming;

	while (!worker->is_client) {
		if (answers)
			take_step(worker);
		else if (takes_receives())
			make_progress(worker);
		else
			pause();
	}
	run_for(worker, options.milliseconds / 1e4);
	warming = worker->completed;
	worker->seconds = run_for(worker, options.milliseconds / 1e3);
	worker->completed -= warming;
	return NULL;
}
