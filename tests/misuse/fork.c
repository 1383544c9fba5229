// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Objects that a child of fork inherits and uses. The twins make them in the child. */
#include "support.h"

/* A program opens its event channel, goes into the background, and then listens. */
static void channel_before_fork(bool fixed)
{
	struct rdma_event_channel *channel =
		fixed ? NULL : rdma_create_event_channel();
	struct rdma_cm_id *id;

	if (!split())
		return;
	if (fixed)
		channel = rdma_create_event_channel();
	id = cm_listen(channel);
	CHECK(rdma_get_src_port(id));
	TRY(rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}

/* A worker accepts on its parent's listener, as it would on a socket. */
static void worker_shares_listener(bool fixed)
{
	struct rdma_cm_id *listener =
		fixed ? NULL : cm_listen(rdma_create_event_channel());
	struct end *e;

	if (!split()) {
		send_slots(cm_establish(CM_PREPARE(false)), 0, 1);
		return;
	}
	if (fixed)
		listener = cm_listen(rdma_create_event_channel());
	e = cm_take_request(listener, (struct setup){});
	post_slots(e, 1);
	expect_slots(cm_establish(e), 0, 1);
}

/* A connection is made, and a child is forked to send on it. */
static void child_posts_on_qp(bool fixed)
{
	struct end *a, *b;

	if (fixed && !split())
		return;
	a = OPEN_END();
	b = PARTNER(a);
	post_slots(b, 1);
	if (!fixed && !split())
		return;
	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
}

/* A child makes its own QP, but sends from a pool that its parent registered. */
static void child_uses_region(bool fixed)
{
	struct end *pool, *a, *b;

	if (fixed && !split())
		return;
	pool = OPEN_END();
	if (!fixed && !split())
		return;
	a = OPEN_END(.sibling = pool);
	b = PARTNER(a);
	post_slots(b, 1);
	fill(at(pool, 0), SLOT, 0);
	post_send(a, 0, slot(pool, 0), IBV_SEND_SIGNALED);
	reap(a->send_cq, 1);
	expect_slots(b, 0, 1);
}

/* A child stocks the SRQ that it has inherited, and nothing is yet sent to it. */
static void child_stocks_srq(bool fixed)
{
	struct end *e;

	if (fixed && !split())
		return;
	e = OPEN_END(.srq = true);
	if (!fixed && !split())
		return;
	post_slots(e, 4);
}

const struct test_case fork_cases[] = {
	{ "channel-before-fork", "fork", "error+provoked",
	  channel_before_fork },
	{ "worker-shares-listener", "fork", "error+provoked",
	  worker_shares_listener },
	{ "child-posts-on-qp", "fork", "error", child_posts_on_qp },
	{ "child-uses-region", "fork", "error", child_uses_region },
	{ "child-stocks-srq", "fork", "error", child_stocks_srq },
	{},
};
