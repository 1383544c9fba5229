// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Correct ways to unmap, to tear down and to fork. */
#include <sys/mman.h>

#include "support.h"

static void send_region(struct end *from, struct end *to, struct ibv_mr *mr,
			int seed)
{
	fill(mr->addr, mr->length, seed);
	post_recv(to, 0, piece(to, 0, mr->length));
	post_send(from, 0, whole(mr), IBV_SEND_SIGNALED);
	reap(from->send_cq, 1);
	reap(to->recv_cq, 1);
	verify(to->buf, mr->length, seed);
}

/* A region's pages are replaced, a new region covers them, and the old key is not used again. */
static void new_region_over_stale(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 64 * KIB;
	char *data = map(NULL, size);
	struct ibv_mr *old = reg(a, data, size), *fresh;

	send_region(a, b, old, 1);
	map(data, size);
	fresh = reg(a, data, size);
	send_region(a, b, fresh, 2);
	TRY(ibv_dereg_mr(old));
	send_region(a, b, fresh, 3);
	TRY(munmap(data, size));
	TRY(ibv_dereg_mr(fresh));
}

/* An on-demand region follows its mapping. */
static void on_demand_remapped(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 64 * KIB;
	struct ibv_device_attr_ex attr;
	struct ibv_mr *mr;
	char *data;

	TRY(ibv_query_device_ex(a->context, NULL, &attr));
	if (!(attr.odp_caps.per_transport_caps.rc_odp_caps &
	      IBV_ODP_SUPPORT_SEND))
		return;
	data = map(NULL, size);
	mr = ibv_reg_mr(a->pd, data, size,
			IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);
	CHECK(mr);
	send_region(a, b, mr, 1);
	map(data, size);
	send_region(a, b, mr, 2);
	TRY(madvise(data, size, MADV_DONTNEED));
	send_region(a, b, mr, 3);
	TRY(ibv_dereg_mr(mr));
	TRY(munmap(data, size));
}

/* Pages next to a region go, its own get harmless advice, and a second region over it ends. */
static void neighbours_unmapped(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 64 * KIB;
	char *data = map(NULL, 3 * size), *middle = data + size;
	struct ibv_mr *mr = reg(a, middle, size),
		      *wide = reg(a, data, 3 * size);

	fill(middle, size, 1);
	post_recv(b, 0, piece(b, 0, size));
	post_send(a, 0, whole(mr), IBV_SEND_SIGNALED);
	TRY(ibv_dereg_mr(wide));
	TRY(munmap(data, size));
	TRY(munmap(middle + size, size));
	TRY(madvise(middle, size, MADV_WILLNEED));
	reap(a->send_cq, 1);
	reap(b->recv_cq, 1);
	verify(b->buf, size, 1);
	send_region(a, b, mr, 2);
	TRY(ibv_dereg_mr(mr));
	TRY(munmap(middle, size));
}

/* With receives still posted, buffers are unmapped and deregistered before the queues go. */
static void teardown_in_any_order(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .srq = true);

	post_slots(a, 8);
	post_slots(b, 8);
	send_slots(a, 16, 1);
	expect_slots(b, 16, 1);

	TRY(munmap(a->buf, BUFFER_SIZE));
	set_state(a, IBV_QPS_ERR);
	for (int i = 0; i < 8; i++)
		CHECK(next_wc(a->recv_cq).status == IBV_WC_WR_FLUSH_ERR);
	TRY(ibv_dereg_mr(a->mr));

	TRY(ibv_dereg_mr(b->mr));
	TRY(munmap(b->buf, BUFFER_SIZE));
	a->mr = b->mr = NULL;
	a->buf = b->buf = NULL;
}

/* A program exits with receives posted, and destroys nothing. */
static void exit_without_teardown(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .events = true);

	post_slots(b, 8);
	arm(b->recv_cq);
	send_slots(a, 0, 2);
	take_event(b);
	expect_slots(b, 0, 2);
	exit(0);
}

/* A child connects to its parent with a channel of its own, and the parent's QPs go on. */
static void child_makes_its_own(bool fixed)
{
	struct rdma_cm_id *listener;
	struct end *a, *b, *e;

	TRY(ibv_fork_init());
	a = OPEN_END();
	b = PARTNER(a);
	post_slots(b, 1);
	listener = cm_listen(rdma_create_event_channel());
	if (split()) {
		a = OPEN_END();
		b = PARTNER(a);
		post_slots(b, 1);
		send_slots(cm_establish(CM_PREPARE(false)), 0, 1);
	} else {
		e = cm_take_request(listener, (struct setup){});
		post_slots(e, 1);
		expect_slots(cm_establish(e), 0, 1);
	}
	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
}

/* A child that uses no verb overwrites its copy of a source that its parent is sending. */
static void child_changes_its_copy(bool fixed)
{
	struct end *a, *b;

	if (ibv_is_fork_initialized() != IBV_FORK_UNNEEDED)
		return;
	a = OPEN_END();
	b = PARTNER(a);
	post_slots(b, 1);
	fill(at(a, 0), SLOT, 0);
	post_send(a, 0, slot(a, 0), IBV_SEND_SIGNALED);
	if (split()) {
		memset(a->buf, 0, SLOT);
		TRY(munmap(a->buf, BUFFER_SIZE));
		meet();
		return;
	}
	meet();
	reap(a->send_cq, 1);
	expect_slots(b, 0, 1);
}

const struct test_case legal_memory_cases[] = {
	{ "new-region-over-stale", "legal", "none", new_region_over_stale },
	{ "on-demand-remapped", "legal", "none", on_demand_remapped },
	{ "neighbours-unmapped", "legal", "none", neighbours_unmapped },
	{ "teardown-in-any-order", "legal", "none", teardown_in_any_order },
	{ "exit-without-teardown", "legal", "none", exit_without_teardown },
	{ "child-makes-its-own", "legal", "none", child_makes_its_own },
	{ "child-changes-its-copy", "legal", "none", child_changes_its_copy },
	{},
};
