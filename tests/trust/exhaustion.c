// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Set-up with a failure at each step in turn. The step is tried again, and nothing is lost. */
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#include "census.h"
#include "shortage.h"

#define MOST_ROUNDS 50

/* It sets up direct placement if it can, and takes the ring if not. */
static int write_to_itself(struct end *end, unsigned int seed)
{
	fill(end->buffer, MTU, seed);
	post(end, IBV_WR_RDMA_WRITE, 0, MTU);
	succeed(end);
	assert_true(holds(end->buffer + MIB, MTU, seed));
	return 0;
}

static void connect_to_itself(struct end *end)
{
	static const int masks[] = { TO_INIT, TO_RTR, TO_RTS };

	end->attr.dest_qp_num = end->qp->qp_num;
	end->peer = (struct remote){ (uintptr_t)end->buffer + MIB,
				     end->mr->rkey, 0 };
	for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
		end->attr.qp_state = IBV_QPS_INIT + i;
		PERSIST(ibv_modify_qp(end->qp, &end->attr, masks[i]));
	}
	for (int i = 0; i < 2; i++)
		PERSIST(write_to_itself(end, shortage.met + i));
}

static void make_rarer_things(struct end *end)
{
	struct ibv_xrcd_init_attr domain = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT
	};
	struct ibv_qp_init_attr_ex target = {
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD
	};
	struct ibv_srq_init_attr shared = { .attr = { 8, 1, 0 } };
	struct ibv_qp_init_attr datagrams = end->init;
	union ibv_gid group = { .raw = { 0xff } };
	struct ibv_qp *qp, *member;
	struct ibv_mw *mw;
	struct ibv_dm *dm;

	datagrams.qp_type = IBV_QPT_UD;
	MAKE(target.xrcd = ibv_open_xrcd(end->context, &domain));
	/* If its own allocation for a target fails, Linux keeps a hold on the domain. */
	if (shortage.of == OF_KERNEL_MEMORY)
		assert_non_null(qp = ibv_create_qp_ex(end->context, &target));
	else
		MAKE(qp = ibv_create_qp_ex(end->context, &target));
	MAKE(datagrams.srq = ibv_create_srq(end->pd, &shared));
	shared.attr.max_wr = 100000;
	PERSIST(ibv_modify_srq(datagrams.srq, &shared.attr, IBV_SRQ_MAX_WR));
	PERSIST(ibv_resize_cq(end->cq, 100000));
	MAKE(member = ibv_create_qp(end->pd, &datagrams));
	PERSIST(ibv_attach_mcast(member, &group, 0xc001));
	MAKE(mw = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
	MAKE(dm = ibv_alloc_dm(end->context,
			       &(struct ibv_alloc_dm_attr){ .length = KIB }));
	MAKE(end->ah = ibv_create_ah(end->pd, &end->attr.ah_attr));

	PERSIST(ibv_destroy_ah(end->ah));
	PERSIST(ibv_free_dm(dm));
	PERSIST(ibv_dealloc_mw(mw));
	PERSIST(ibv_detach_mcast(member, &group, 0xc001));
	PERSIST(ibv_destroy_qp(member));
	PERSIST(ibv_destroy_srq(datagrams.srq));
	PERSIST(ibv_destroy_qp(qp));
	PERSIST(ibv_close_xrcd(target.xrcd));
}

static void set_up_and_down(const struct end *model)
{
	struct end end = *model;

	shortage.step = 0;

	/* libibverbs goes on to look for the node elsewhere, and gives the error of that. */
	PERSIST((end.context = ibv_open_device(model->context->device)) ? 0 :
		shortage.of == OF_MEMORY && errno != ENOENT ? errno :
							      shortage_error());
	MAKE(end.pd = ibv_alloc_pd(end.context));
	MAKE(end.channel = ibv_create_comp_channel(end.context));
	MAKE(end.cq = ibv_create_cq(end.context, 16, NULL, end.channel, 0));
	MAKE(end.mr = ibv_reg_mr(end.pd, end.buffer, BUFFER_SIZE, ALL_ACCESS));
	end.init.send_cq = end.init.recv_cq = end.cq;
	MAKE(end.qp = ibv_create_qp(end.pd, &end.init));
	connect_to_itself(&end);
	make_rarer_things(&end);
	PERSIST(ibv_destroy_qp(end.qp));
	PERSIST(ibv_dereg_mr(end.mr));
	PERSIST(ibv_destroy_cq(end.cq));
	PERSIST(ibv_destroy_comp_channel(end.channel));
	PERSIST(ibv_dealloc_pd(end.pd));
	PERSIST(ibv_close_device(end.context));
}

/* A step may get by despite a failure, so it takes rounds to reach them all. */
static void meet_every_shortage(const struct end *end)
{
	unsigned int rounds = 0, met;

	reset_allowances();
	do {
		met = shortage.met;
		set_up_and_down(end);
	} while (met != shortage.met && ++rounds < MOST_ROUNDS);
}

static void run_short(struct pair *pair)
{
	struct census before;
	struct end end;

	if (pair->client)
		return;
	setenv("SOFTHFI_LOG", "none", 1);
	open_end(&end, pair);
	meet_every_shortage(&end);
	before = take_census();
	for (int pass = 0; pass < 3; pass++)
		meet_every_shortage(&end);
	printf("%u attempts ran short, and %u of them failed\n", shortage.met,
	       shortage.refusals);
	expect_return_to(&before);
	assert_true(shortage.refusals >= 4 * 5);
	close_end(&end);
}

PAIR_TEST(each_step_unwinds_without_descriptors)
{
	shortage.of = OF_DESCRIPTORS;
	run_short(pair);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
PAIR_TEST(each_step_unwinds_without_memory)
{
	run_short(pair);
}
#endif

PAIR_TEST(debug_kernel_unwinds_each_step_without_memory)
{
	pair->terms->extra_seconds = 600;
	shortage.of = OF_KERNEL_MEMORY;
	prepare_kernel_shortage();
	run_short(pair);
}

PAIR_TEST(an_event_that_could_not_be_read_can_be_later)
{
	struct sockaddr_in address = {
		AF_INET, 0, { htonl(INADDR_LOOPBACK) }, {}
	};
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	assert_false(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) ||
		     rdma_resolve_addr(id, NULL, (struct sockaddr *)&address,
				       10000) ||
		     rdma_get_cm_event(channel, &event) ||
		     rdma_ack_cm_event(event) || rdma_resolve_route(id, 10000));
	shortage.of = OF_DESCRIPTORS;
	DO(rdma_get_cm_event(channel, &event));
	assert_int_equal(event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);
	rdma_ack_cm_event(event);
	DO(rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}
