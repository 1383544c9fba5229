// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Receive buffers that are touched while they are the device's. */
#include <pthread.h>

#include "support.h"

/* A receive is posted again before its message is read. */
static void reposted_before_reading(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	post_slots(b, 2);
	for (int i = 0; i < 4; i++) {
		int index;

		send_slots(a, i, 1);
		index = next_success(b->recv_cq).wr_id;
		if (!fixed)
			post_recv(b, index, slot(b, index));
		verify(at(b, index), SLOT, i);
		if (fixed)
			post_recv(b, index, slot(b, index));
	}
}

/* A large message is read when the sender says that it has gone, before any poll. */
static void read_on_senders_word(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END();
	const size_t size = 128 * KIB;

	if (sender) {
		fill(e->buf, size, 1);
		meet();
		post_send(e, 0, piece(e, 0, size), IBV_SEND_SIGNALED);
		reap(e->send_cq, 1);
		meet();
		return;
	}
	post_recv(e, 0, piece(e, 0, size));
	meet();
	meet();
	if (fixed)
		reap(e->recv_cq, 1);
	verify(e->buf, size, 1);
	if (!fixed)
		reap(e->recv_cq, 1);
}

static void *parse(void *message)
{
	verify(message, SLOT, 0);
	return NULL;
}

/* The poller gives a message to a worker thread, and its buffer back to the SRQ. */
static void worker_reads_reposted(bool fixed)
{
	struct end *a = OPEN_END();
	struct end *b = PARTNER(a, .srq = true, .extended = true);
	pthread_t worker;
	int index;

	post_slots(b, 8);
	send_slots(a, 0, 1);
	start_poll(b->recv_cqx);
	CHECK(b->recv_cqx->status == IBV_WC_SUCCESS);
	index = b->recv_cqx->wr_id;
	ibv_end_poll(b->recv_cqx);
	if (!fixed)
		post_recv(b, index, slot(b, index));
	TRY(pthread_create(&worker, NULL, parse, at(b, index)));
	TRY(pthread_join(worker, NULL));
	if (fixed)
		post_recv(b, index, slot(b, index));
}

/* The last byte of a posted receive is watched, to save polling for the datagram. */
static void spins_on_receive(bool fixed)
{
	struct end *a = OPEN_END(.type = IBV_QPT_UD);
	struct end *b = PARTNER(a, .type = IBV_QPT_UD);
	const size_t size = SLOT - GRH_SIZE;

	post_slots(b, 1);
	fill(a->buf, size, 1);
	post_send(a, 0, piece(a, 0, size), IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	if (fixed)
		reap(b->recv_cq, 1);
	else
		spin_until_set(b->buf + SLOT - 1);
	verify(b->buf + GRH_SIZE, size, 1);
	if (!fixed)
		reap(b->recv_cq, 1);
}

/* The receive for a reply is posted on the buffer that the request is still to be sent from. */
static void request_in_posted_receive(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server);
	int reply = fixed ? 1 : 0;

	if (server) {
		post_slots(e, 1);
		expect_slots(cm_establish(e), 0, 1);
		meet();
		send_slots(e, 1, 1);
		return;
	}
	fill(at(e, 0), SLOT, 0);
	post_recv(e, reply, slot(e, reply));
	post_send(cm_establish(e), 0, slot(e, 0), IBV_SEND_SIGNALED);
	reap(e->send_cq, 1);
	meet();
	expect_slots(e, 1, 1);
}

const struct test_case receive_buffer_cases[] = {
	{ "reposted-before-reading", "receive-buffer", "provoked",
	  reposted_before_reading },
	{ "read-on-senders-word", "receive-buffer", "provoked",
	  read_on_senders_word },
	{ "worker-reads-reposted", "receive-buffer", "provoked",
	  worker_reads_reposted },
	{ "spins-on-receive", "receive-buffer", "provoked", spins_on_receive },
	{ "request-in-posted-receive", "receive-buffer", "provoked",
	  request_in_posted_receive },
	{},
};
