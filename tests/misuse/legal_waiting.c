// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Correct ways to wait: for events, on memory and on sockets. */
#include <pthread.h>

#include "support.h"

/* The CQ is armed with entries in it, events may be empty, and all are acknowledged at the end. */
static void armed_with_entries(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);
	int events = 0;

	post_slots(b, 6);
	for (int i = 0; i < 6; i += 2) {
		send_slots(a, i, 1);
		arm(b->recv_cq);
		send_slots(a, i + 1, 1);
		expect_slots(b, i, 2);
		take_event(b); /* Its entry has been polled already. */
		events++;
	}
	ibv_ack_cq_events(b->recv_cq, events);
}

/* The program sleeps on a CQ with old entries, since it waits for a solicited message. */
static void sleeps_until_solicited(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END(.events = true);
	struct ibv_wc wc;
	int received = 0;

	if (sender) {
		meet();
		send_slots(e, 0, 2);
		pause_ms(300);
		post_send(e, 2, slot(e, 2),
			  IBV_SEND_SIGNALED | IBV_SEND_SOLICITED);
		reap(e->send_cq, 1);
		return;
	}
	post_slots(e, 3);
	TRY(ibv_req_notify_cq(e->recv_cq, 1));
	meet();
	while (received < 3) {
		await_event(e);
		TRY(ibv_req_notify_cq(e->recv_cq, 1));
		for (; poll_one(e->recv_cq, &wc); received++)
			CHECK(wc.status == IBV_WC_SUCCESS);
	}
}

static void *acknowledge_later(void *cq)
{
	pause_ms(300);
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

/* Destroying a CQ waits for an event that another thread has yet to acknowledge. */
static void acknowledged_during_destroy(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);
	struct ibv_cq *cq;
	pthread_t thread;

	post_slots(b, 1);
	arm(b->recv_cq);
	send_slots(a, 0, 1);
	cq = take_event(b);
	expect_slots(b, 0, 1);
	TRY(pthread_create(&thread, NULL, acknowledge_later, cq));
	close_end(b);
	TRY(pthread_join(thread, NULL));
}

/* Each side spins on a WRITE's last byte, and calls no verb while it does. */
static void spins_on_last_byte(bool fixed)
{
	bool second = split();
	struct end *e = REMOTE_END();
	const size_t sizes[] = { 1, 61, 5001, 30001 }, room = 32 * KIB;

	for (int i = 0; i < 4; i++) {
		size_t in = i * room, out = (4 + i) * room;

		fill(e->buf + out, sizes[i], i);
		if (!second)
			post_write(e, piece(e, out, sizes[i]), in,
				   IBV_SEND_SIGNALED);
		spin_until_set(e->buf + in + sizes[i] - 1);
		verify(e->buf + in, sizes[i], i);
		if (second)
			post_write(e, piece(e, out, sizes[i]), in,
				   IBV_SEND_SIGNALED);
	}
	reap(e->send_cq, 4);
}

/* A sender posts and waits on a socket; one poll after an event finds the entry and its data. */
static void sender_waits_on_socket(bool fixed)
{
	bool sender = split();
	struct end *e = REMOTE_END(.events = true);
	const size_t size = 100 * KIB;
	struct ibv_wc wc;

	if (sender) {
		fill(at(e, 0), SLOT, 0);
		fill(at(e, 1), size, 1);
		meet();
		post_write(e, piece(e, SLOT, size), SLOT, 0);
		post_send(e, 0, slot(e, 0), IBV_SEND_SIGNALED);
		meet();
		reap(e->send_cq, 1);
		return;
	}
	post_slots(e, 1);
	arm(e->recv_cq);
	meet();
	do {
		await_event(e);
		arm(e->recv_cq);
	} while (!poll_one(e->recv_cq, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS);
	verify(at(e, 1), size, 1);
	verify(at(e, 0), SLOT, 0);
	meet();
}

const struct test_case legal_waiting_cases[] = {
	{ "armed-with-entries", "legal", "none", armed_with_entries },
	{ "sleeps-until-solicited", "legal", "none", sleeps_until_solicited },
	{ "acknowledged-during-destroy", "legal", "none",
	  acknowledged_during_destroy },
	{ "spins-on-last-byte", "legal", "none", spins_on_last_byte },
	{ "sender-waits-on-socket", "legal", "none", sender_waits_on_socket },
	{},
};
