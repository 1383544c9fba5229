// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sources that are changed or given up before their completion is polled. */
#include <pthread.h>
#include <semaphore.h>

#include "support.h"

/* Each message is built in the buffer that the last is still being sent from. */
static void send_buffer_reused(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	post_slots(b, 4);
	for (int i = 0; i < 4; i++) {
		int index = fixed ? i : 0;

		fill(at(a, index), SLOT, i);
		post_send(a, i, slot(a, index), IBV_SEND_SIGNALED);
	}
	reap(a->send_cq, 4);
	expect_slots(b, 0, 4);
}

/* Fragments have payloads of their own, but gather one header that is renumbered. */
static void gathered_header_reused(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END(.extended = true);
	uint32_t *headers = (uint32_t *)at(e, 8);
	const size_t header = sizeof(*headers), payload = SLOT - header;

	if (!sender)
		post_slots(e, 4);
	meet();
	for (uint32_t i = 0; sender && i < 4; i++) {
		int index = fixed ? i : 0;
		struct ibv_sge list[] = {
			piece(e, 8 * SLOT + index * header, header),
			piece(e, i * SLOT, payload),
		};

		headers[index] = i;
		fill(at(e, i), payload, i);
		ibv_wr_start(e->qpx);
		e->qpx->wr_flags = i == 3 ? IBV_SEND_SIGNALED : 0;
		ibv_wr_send(e->qpx);
		ibv_wr_set_sge_list(e->qpx, 2, list);
		TRY(ibv_wr_complete(e->qpx));
	}
	if (sender) {
		start_poll(e->send_cqx);
		CHECK(e->send_cqx->status == IBV_WC_SUCCESS);
		ibv_end_poll(e->send_cqx);
		return;
	}
	for (uint32_t i = 0; i < 4; i++) {
		reap(e->recv_cq, 1);
		CHECK(*(uint32_t *)at(e, i) == i);
		verify(at(e, i) + header, payload, i);
	}
}

/* A ring of unsignalled UC sends wraps before the signalled one that would free it. */
static void ring_wraps_before_signal(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UC);
	struct end *b = PARTNER(a, .type = IBV_QPT_UC);
	const int ring = 4, interval = fixed ? ring : 2 * ring;

	post_slots(b, 16);
	for (int i = 0; i < 16; i++) {
		bool signal = (i + 1) % interval == 0;

		fill(at(a, i % ring), SLOT, i);
		post_send(a, i, slot(a, i % ring),
			  signal ? IBV_SEND_SIGNALED : 0);
		if (signal)
			reap(a->send_cq, 1);
	}
	expect_slots(b, 0, 16);
}

/* A temporary region is deregistered and freed as soon as its WRITE is posted. */
static void deregistered_after_post(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 2 * KIB;
	char *data = malloc(size);
	struct ibv_mr *mr;

	CHECK(data);
	fill(data, size, 1);
	mr = reg(a, data, size);
	post_write(a, whole(mr), 0, IBV_SEND_SIGNALED);
	if (fixed)
		reap(a->send_cq, 1);
	TRY(ibv_dereg_mr(mr));
	free(data);
	if (!fixed)
		reap(a->send_cq, 1);
	post_recv(b, 32, slot(b, 32));
	send_slots(a, 1, 1);
	expect_slots(b, 1, 1);
	verify(b->buf, size, 1);
}

struct mailbox {
	char *data;
	sem_t empty, full;
};

static void *produce(void *arg)
{
	struct mailbox *box = arg;

	for (int i = 0; i < 4; i++) {
		TRY(sem_wait(&box->empty));
		memset(box->data, i, 64);
		TRY(sem_post(&box->full));
	}
	return NULL;
}

/* A datagram's buffer goes back to the producing thread when posted, not when sent. */
static void handed_back_to_producer(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);
	struct mailbox box = { .data = a->buf };
	unsigned int seen = 0;
	pthread_t producer;

	post_slots(b, 4);
	TRY(sem_init(&box.empty, 0, 1));
	TRY(sem_init(&box.full, 0, 0));
	TRY(pthread_create(&producer, NULL, produce, &box));
	for (int i = 0; i < 4; i++) {
		TRY(sem_wait(&box.full));
		post_send(a, i, piece(a, 0, 64), IBV_SEND_SIGNALED);
		if (fixed)
			reap(a->send_cq, 1);
		TRY(sem_post(&box.empty));
	}
	TRY(pthread_join(producer, NULL));
	if (!fixed)
		reap(a->send_cq, 4);
	for (int i = 0; i < 4; i++)
		seen |= 1u << (at(b, next_success(b->recv_cq).wr_id)[GRH_SIZE] &
			       7);
	CHECK(seen == 0xf);
}

/* One byte deep in a large WRITE is updated once the request before it has completed. */
static void wrong_completion_trusted(bool fixed)
{
	bool server = split();
	struct end *e = cm_establish(CM_PREPARE(server));
	const size_t size = 96 * KIB, table = 4 * KIB;

	if (server) {
		post_slots(e, 1);
		meet();
		expect_slots(e, 0, 1);
		verify(e->buf + table, size, 1);
		return;
	}
	meet();
	fill(e->buf + table, size, 1);
	post_write(e, slot(e, 1), SLOT, IBV_SEND_SIGNALED);
	post_write(e, piece(e, table, size), table, IBV_SEND_SIGNALED);
	reap(e->send_cq, fixed ? 2 : 1);
	e->buf[table + 70001]++;
	reap(e->send_cq, fixed ? 0 : 1);
	send_slots(e, 0, 1);
}

const struct test_case in_flight_cases[] = {
	{ "send-buffer-reused", "in-flight", "error+provoked",
	  send_buffer_reused },
	{ "gathered-header-reused", "in-flight", "error+provoked",
	  gathered_header_reused },
	{ "ring-wraps-before-signal", "in-flight", "error+provoked",
	  ring_wraps_before_signal },
	{ "deregistered-after-post", "in-flight", "error+provoked",
	  deregistered_after_post },
	{ "handed-back-to-producer", "in-flight", "error+provoked",
	  handed_back_to_producer },
	{ "wrong-completion-trusted", "in-flight", "error",
	  wrong_completion_trusted },
	{},
};
