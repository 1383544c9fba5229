// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "kernel_victim.h"

#include <rdma/softhfi-abi.h>

#include "../verbs/consumer.h"
#include "intruder.h"

#define HONEST_AT (CONSUMER_ARENA_SIZE / 2)

/* The last is of another PD. */
enum kernel_qp {
	EXPOSED_RC,
	EXPOSED_UD,
	HONEST,
	FOREIGN
};

struct kernel_victim {
	struct consumer kernel;
	struct end friend;
	struct target target;
	unsigned long successes, transfers;
};

static void complete(struct consumer *kernel, struct consumer_call request,
		     enum kernel_qp qp)
{
	request.index = qp;
	post_in_kernel(kernel, request);
	expect_in_kernel(kernel, IBV_WC_SUCCESS);
}

static uint32_t register_arena(struct consumer *kernel, uint32_t mr,
			       size_t offset, size_t length, int access)
{
	struct consumer_call request =
		kernel_registration(kernel, mr, offset, length, false, access);

	complete(kernel, request, mr == CONSUMER_MRS - 1 ? FOREIGN : HONEST);
	return request.wr.rkey;
}

static void invalidate(struct consumer *kernel, uint32_t key)
{
	struct consumer_call request =
		kernel_request(kernel, IBV_WR_LOCAL_INV, 0, 0);

	request.wr.imm = key;
	complete(kernel, request, HONEST);
}

static void open_kernel_victim(struct kernel_victim *victim, struct pair *pair)
{
	struct consumer *kernel = &victim->kernel;
	struct target *target = &victim->target;
	struct end *friend = &victim->friend;
	struct ibv_qp_attr attr;

	open_consumer(kernel, 1024, false);
	open_end(friend, pair);
	friend->qp = ibv_create_qp(friend->pd, &friend->init);
	attr = friend->attr;
	attr.dest_qp_num = friend->qp->qp_num;
	friend->attr.dest_qp_num = create_kernel_qp(kernel, HONEST, IBV_QPT_RC);
	connect_kernel_qp(kernel, HONEST, &attr);
	move_to_rts(friend);
	attr.dest_qp_num = create_kernel_qp(kernel, FOREIGN, IBV_QPT_RC);
	connect_kernel_qp(kernel, FOREIGN, &attr);

	/* The kernel has no UC or XRC, so such packets go to its other QPs. */
	target->qpns[RC] = target->qpns[UC] =
		create_kernel_qp(kernel, EXPOSED_RC, IBV_QPT_RC);
	target->qpns[UD] = create_kernel_qp(kernel, EXPOSED_UD, IBV_QPT_UD);
	target->qpns[XRC] = target->srqn = friend->attr.dest_qp_num;

	plant_secrets(kernel->arena);
	target->open = kernel->address + OPEN_AT;
	target->readable = kernel->address + READABLE_AT;
	target->keys[WINDOW_KEY] = kernel->dma_lkey;
	target->keys[LOCAL_KEY] = register_arena(
		kernel, LOCAL_KEY, 0, ARENA_SIZE, IBV_ACCESS_LOCAL_WRITE);
	target->keys[FOREIGN_KEY] = register_arena(kernel, CONSUMER_MRS - 1, 0,
						   ARENA_SIZE, ALL_ACCESS);
	target->keys[DEAD_KEY] =
		register_arena(kernel, DEAD_KEY, 0, ARENA_SIZE, ALL_ACCESS);
	invalidate(kernel, target->keys[DEAD_KEY]);
	friend->peer = (struct remote){
		kernel->address + HONEST_AT,
		register_arena(kernel, FOREIGN_KEY, HONEST_AT, MTU, ALL_ACCESS),
		0
	};
}

/* The last intruder may have invalidated the two keys that it is meant to have. */
static void expose_kernel(struct kernel_victim *victim, uint32_t peer_qpn)
{
	struct ibv_qp_attr attr = victim->friend.attr;
	struct consumer *kernel = &victim->kernel;
	uint32_t *keys = victim->target.keys;

	attr.ah_attr.sl = VICTIM_SL;
	attr.sq_psn = VICTIM_PSN;
	attr.dest_qp_num = peer_qpn;
	for (enum kernel_qp qp = EXPOSED_RC; qp <= EXPOSED_UD; qp++)
		connect_kernel_qp(kernel, qp, &attr);
	for (enum key key = OPEN_KEY; key <= READ_KEY && keys[key]; key++)
		invalidate(kernel, keys[key]);
	keys[OPEN_KEY] = register_arena(kernel, OPEN_KEY, OPEN_AT, OPEN_SIZE,
					ALL_ACCESS);
	keys[READ_KEY] = register_arena(kernel, READ_KEY, READABLE_AT,
					READABLE_SIZE, IBV_ACCESS_REMOTE_READ);
	for (int i = 0; i < 4; i++)
		assert_int_equal(try_recv_in_kernel(kernel, i % 2, INBOX_AT,
						    INBOX_SIZE),
				 0);
}

/* A full queue refuses a request, which is all one. */
static void do_business(struct kernel_victim *victim, struct input *input)
{
	struct consumer *kernel = &victim->kernel;

	if (one_in(input, 4)) {
		enum service service = ONE_OF(input, RC, RC, RC, UD);
		struct chosen_request choice = choose_request(input, service);
		struct consumer_call request = kernel_request(
			kernel, choice.opcode, choice.offset, choice.length);

		request.index = service == RC ? EXPOSED_RC : EXPOSED_UD;
		call_kernel(kernel, request);
	}
	if (one_in(input, 4))
		try_recv_in_kernel(kernel, below(input, 2), INBOX_AT,
				   INBOX_SIZE);
	while (poll_kernel(kernel)) {
		victim->successes += !kernel->last.wc.status;
		if (!kernel->last.wc.status &&
		    kernel->last.wc.opcode == IBV_WC_RECV)
			assert_in_range(kernel->last.wc.length, 0, INBOX_SIZE);
	}
	/* The progress thread needs one of the two cores. */
	sched_yield();
}

static void use_honest_link(struct kernel_victim *victim)
{
	struct end *friend = &victim->friend;

	fill(friend->buffer, MTU, ++victim->transfers);
	post(friend, IBV_WR_RDMA_WRITE, 0, MTU);
	succeed(friend);
	assert_true(holds(victim->kernel.arena + HONEST_AT, MTU,
			  victim->transfers));
}

unsigned long endure_in_kernel(struct pair *pair, unsigned int rounds)
{
	struct kernel_victim victim = {};

	open_kernel_victim(&victim, pair);
	for (unsigned int round = 0; round < rounds; round++) {
		struct input input = seeded_input(~round);
		struct target target;
		uint32_t qpn = 0;

		trade(pair, &qpn, sizeof(qpn));
		expose_kernel(&victim, qpn);
		target = victim.target;
		trade(pair, &target, sizeof(target));
		for (int step = 1; !is_readable(pair->socket); step++) {
			do_business(&victim, &input);
			if (step % 64 == 0)
				use_honest_link(&victim);
		}
		use_honest_link(&victim);
		check_arena(victim.kernel.arena);
		meet(pair);
	}
	check_arena(victim.kernel.arena);
	close_consumer(&victim.kernel);
	close_end(&victim.friend);
	return victim.successes;
}

static int link_to(struct intruder *intruder, uint32_t qpn)
{
	struct shfi_connect_resp resp;

	arrive(intruder);
	return shfi_control(intruder->end.context->cmd_fd,
			    (struct shfi_control){ .op = SHFI_CONNECT,
						   .endpoint =
							   intruder->endpoint,
						   .dest_qpn = qpn },
			    SHFI_BUFFER(resp));
}

PAIR_TEST(a_user_makes_the_kernel_pin_only_a_few_links)
{
	struct intruder intruder = {};
	struct consumer kernel;
	uint32_t qpn;

	if (!pair->client)
		return;
	assert_false(setgid(STRANGER) || setuid(STRANGER));
	open_consumer(&kernel, 16, false);
	qpn = create_kernel_qp(&kernel, 0, IBV_QPT_RC);
	open_end(&intruder.end, pair);
	for (int i = 0; i < SHFI_USER_LINKS_TO_KERNEL; i++)
		assert_int_equal(link_to(&intruder, qpn), 0);
	assert_int_equal(link_to(&intruder, qpn), ENOMEM);
	_exit(EXIT_SUCCESS);
}
