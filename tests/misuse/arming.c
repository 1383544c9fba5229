// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sleeping on a CQ whose entries came before it was armed. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "support.h"

/* The reply comes between the poll that found nothing and the arming. */
static void reply_before_arming(bool fixed)
{
	bool server = split();
	struct end *e = REMOTE_END(.events = true);
	struct ibv_wc wc;

	if (server) {
		meet();
		send_slots(e, 0, 1);
		meet();
		return;
	}
	post_slots(e, 1);
	CHECK(!poll_one(e->recv_cq, &wc));
	meet(); /* Ask for the reply, and do other work. */
	meet();
	pause_ms(10);
	do {
		arm(e->recv_cq);
		if (fixed && poll_one(e->recv_cq, &wc))
			break;
		await_event(e);
	} while (!poll_one(e->recv_cq, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS);
	verify(at(e, 0), SLOT, 0);
}

/* Poll, arm, sleep: the gap is a few instructions, but there is no second poll. */
static void no_poll_after_arming(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);
	struct ibv_wc wc;

	post_slots(b, 6);
	for (int i = 0; i < 6; i++) {
		send_slots(a, i, 1);
		while (!poll_one(b->recv_cq, &wc)) {
			arm(b->recv_cq);
			if (fixed && poll_one(b->recv_cq, &wc))
				break;
			await_event(b);
		}
		CHECK(wc.status == IBV_WC_SUCCESS);
		verify(at(b, i), SLOT, i);
	}
}

/* An epoll loop takes one batch for each event, and a burst is bigger than that. */
static void one_batch_per_event(bool fixed)
{
	struct end *a = OPEN_END();
	struct end *b = PARTNER(a, .events = true, .srq = true);
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0), received = 0, count;
	struct ibv_wc wc[4];

	TRY(fcntl(b->channel->fd, F_SETFL, O_NONBLOCK));
	TRY(epoll_ctl(epoll, EPOLL_CTL_ADD, b->channel->fd, &event));
	post_slots(b, 12);
	arm(b->recv_cq);
	send_slots(a, 0, 12);
	while (received < 12) {
		struct ibv_cq *cq;
		void *context;

		CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
		if (ibv_get_cq_event(b->channel, &cq, &context)) {
			CHECK(errno == EAGAIN);
			continue;
		}
		ibv_ack_cq_events(cq, 1);
		arm(cq);
		do {
			count = ibv_poll_cq(cq, 4, wc);
			CHECK(count >= 0);
			for (int i = 0; i < count; i++) {
				CHECK(wc[i].status == IBV_WC_SUCCESS);
				verify(at(b, wc[i].wr_id), SLOT, received++);
			}
		} while (fixed && count);
	}
	close(epoll);
}

/* The CQ is armed after the READ is posted, by when it may have completed. */
static void armed_after_post(bool fixed)
{
	struct end *a = OPEN_END(.events = true), *b = PARTNER(a);
	struct pollfd fd = { .fd = a->channel->fd, .events = POLLIN };
	struct ibv_wc wc;

	fill(b->buf, 64 * KIB, 1);
	if (fixed)
		arm(a->send_cq);
	post_read(a, piece(a, 0, 64 * KIB), 0, IBV_SEND_SIGNALED);
	/* Computation overlaps the transfer, and outlasts it on any machine. */
	spin_until_set(a->buf + 64 * KIB - 1);
	pause_ms(20);
	if (!fixed)
		arm(a->send_cq);
	do {
		CHECK(poll(&fd, 1, -1) == 1);
		await_event(a);
		arm(a->send_cq);
	} while (!poll_one(a->send_cq, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS);
	verify(a->buf, 64 * KIB, 1);
}

struct worker {
	struct end *end;
	bool fixed;
};

/* Takes all that is in the CQ, and then serves it, which is slow. */
static int serve(struct end *e)
{
	struct ibv_poll_cq_attr attr = {};
	struct ibv_cq_ex *cq = e->recv_cqx;
	int count = 0, error = ibv_start_poll(cq, &attr);

	if (error == ENOENT)
		return 0;
	for (; !error; error = ibv_next_poll(cq), count++) {
		CHECK(cq->status == IBV_WC_SUCCESS);
		verify(at(e, cq->wr_id), SLOT, cq->wr_id);
	}
	CHECK(error == ENOENT);
	ibv_end_poll(cq);
	meet();
	pause_ms(30);
	return count;
}

static void *serve_two_requests(void *arg)
{
	struct worker *w = arg;

	for (int served = 0; served < 2;) {
		await_event(w->end);
		if (w->fixed)
			arm(w->end->recv_cq);
		served += serve(w->end);
		if (!w->fixed)
			arm(w->end->recv_cq);
	}
	return NULL;
}

/* A completion thread rearms after its handlers, and misses what came during them. */
static void rearmed_after_handlers(bool fixed)
{
	bool client = split();
	struct end *e = REMOTE_END(.events = true, .extended = true);
	struct worker worker = { e, fixed };
	pthread_t thread;

	if (client) {
		meet();
		for (int i = 0; i < 2; i++) {
			send_slots(e, i, 1);
			meet();
		}
		return;
	}
	post_slots(e, 2);
	arm(e->recv_cq);
	meet();
	TRY(pthread_create(&thread, NULL, serve_two_requests, &worker));
	TRY(pthread_join(thread, NULL));
}

/* A server first arms when it is set up, after the client's greeting has arrived. */
static void armed_after_accept(bool fixed)
{
	bool server = split();
	struct end *e = CM_PREPARE(server, .events = true, .one_cq = true);
	struct ibv_wc wc;

	if (!server) {
		send_slots(cm_establish(e), 0, 1);
		return;
	}
	post_slots(e, 1);
	if (fixed)
		arm(e->recv_cq);
	cm_establish(e);
	pause_ms(100); /* Sets up the client's state. */
	if (!fixed)
		arm(e->recv_cq);
	do {
		await_event(e);
		arm(e->recv_cq);
	} while (!poll_one(e->recv_cq, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS);
	verify(at(e, 0), SLOT, 0);
}

const struct test_case arming_cases[] = {
	{ "reply-before-arming", "arming", "error+provoked",
	  reply_before_arming },
	{ "no-poll-after-arming", "arming", "provoked", no_poll_after_arming },
	{ "one-batch-per-event", "arming", "error+provoked",
	  one_batch_per_event },
	{ "armed-after-post", "arming", "error+provoked", armed_after_post },
	{ "rearmed-after-handlers", "arming", "error+provoked",
	  rearmed_after_handlers },
	{ "armed-after-accept", "arming", "error+provoked",
	  armed_after_accept },
	{},
};
