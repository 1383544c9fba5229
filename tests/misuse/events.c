// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Events that are not acknowledged, so that destroying their object waits for ever. */
#include <pthread.h>

#include "support.h"

/* Waits for a receive on an armed CQ, and returns how many events that took. */
static int sleep_for_receive(struct end *e)
{
	struct ibv_wc wc;
	int events = 0;

	do {
		arm(take_event(e));
		events++;
	} while (!poll_one(e->recv_cq, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS);
	return events;
}

/* Events are acknowledged in batches, and the last, short batch is forgotten. */
static void last_batch_forgotten(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);
	int pending = 0;

	post_slots(b, 5);
	arm(b->recv_cq);
	for (int i = 0; i < 5; i++) {
		if (pending >= 4) {
			ibv_ack_cq_events(b->recv_cq, pending);
			pending = 0;
		}
		send_slots(a, i, 1);
		pending += sleep_for_receive(b);
	}
	if (fixed)
		ibv_ack_cq_events(b->recv_cq, pending);
	close_end(b);
}

/* One event is acknowledged for each message, which leaves out those with no entry. */
static void empty_events_not_counted(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);

	post_slots(b, 6);
	arm(b->recv_cq);
	for (int i = 0; i < 6; i++) {
		int events;

		send_slots(a, i, 1);
		events = sleep_for_receive(b);
		ibv_ack_cq_events(b->recv_cq, fixed ? events : 1);
	}
	close_end(b);
}

struct watcher {
	struct end *end;
	bool fixed;
};

static void *watch_limit(void *arg)
{
	struct watcher *w = arg;
	struct ibv_async_event event =
		take_async_event(w->end, IBV_EVENT_SRQ_LIMIT_REACHED);

	post_recv(w->end, 8, slot(w->end, 8));
	if (w->fixed)
		ibv_ack_async_event(&event);
	return NULL;
}

/* A thread refills the SRQ at its limit event, and ends without acknowledging it. */
static void srq_limit_unacknowledged(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .srq = true);
	struct ibv_srq_attr attr = { .srq_limit = 3 };
	struct watcher watcher = { b, fixed };
	pthread_t thread;

	post_slots(b, 4);
	TRY(ibv_modify_srq(b->srq, &attr, IBV_SRQ_LIMIT));
	TRY(pthread_create(&thread, NULL, watch_limit, &watcher));
	send_slots(a, 0, 3);
	expect_slots(b, 0, 3);
	TRY(pthread_join(thread, NULL));
	close_end(b);
}

/* The handler of a QP's last event destroys the QP first, and acknowledges afterwards. */
static void qp_destroyed_in_handler(bool fixed)
{
	struct end *e = OPEN_END(.srq = true);
	struct ibv_async_event event;

	PARTNER(e);
	set_state(e, IBV_QPS_ERR);
	event = take_async_event(e, IBV_EVENT_QP_LAST_WQE_REACHED);
	if (fixed)
		ibv_ack_async_event(&event);
	destroy_qp(e);
	if (!fixed)
		ibv_ack_async_event(&event);
}

/* The handler of a disconnection destroys the ID first, and acknowledges afterwards. */
static void id_destroyed_in_handler(bool fixed)
{
	bool client = split();
	struct end *e = cm_establish(CM_PREPARE(!client));
	struct rdma_cm_event *event;

	meet();
	if (client) {
		TRY(rdma_disconnect(e->id));
		return;
	}
	event = cm_expect(e->id->channel, RDMA_CM_EVENT_DISCONNECTED);
	rdma_disconnect(e->id);
	if (fixed)
		TRY(rdma_ack_cm_event(event));
	close_end(e);
	if (!fixed)
		TRY(rdma_ack_cm_event(event));
}

const struct test_case unacknowledged_cases[] = {
	{ "last-batch-forgotten", "unacknowledged", "error+provoked",
	  last_batch_forgotten },
	{ "empty-events-not-counted", "unacknowledged", "missed",
	  empty_events_not_counted },
	{ "srq-limit-unacknowledged", "unacknowledged", "error+provoked",
	  srq_limit_unacknowledged },
	{ "qp-destroyed-in-handler", "unacknowledged", "error+provoked",
	  qp_destroyed_in_handler },
	{ "id-destroyed-in-handler", "unacknowledged", "error+provoked",
	  id_destroyed_in_handler },
	{},
};
