// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "victim.h"

#include <fcntl.h>

#define SECRET 0x5ec4e7b17e5c0de5ULL
#define READABLE_BYTE 0x22

static const size_t gaps[] = { OPEN_AT - GAP, READABLE_AT - GAP, INBOX_AT - GAP,
			       ARENA_SIZE - GAP };

/* Loops of our own, or a fuzzer would learn the secret from the comparisons. */
static __attribute__((no_sanitize("address", "undefined"))) bool
is_secret(const uint8_t *bytes)
{
	uint64_t word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	return word == SECRET;
}

bool holds_secret(const void *bytes, size_t size)
{
	for (size_t at = 0; at + sizeof(uint64_t) <= size; at++)
		if (is_secret((const uint8_t *)bytes + at))
			return true;
	return false;
}

void check_arena(const uint8_t *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++)
		for (size_t at = 0; at < GAP; at += sizeof(uint64_t))
			assert_true(is_secret(arena + gaps[i] + at));
	for (size_t at = 0; at < READABLE_SIZE; at++)
		assert_int_equal(arena[READABLE_AT + at], READABLE_BYTE);
}

void plant_secrets(uint8_t *arena)
{
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++)
		for (size_t at = 0; at < GAP; at += sizeof(uint64_t))
			memcpy(arena + gaps[i] + at, &(uint64_t){ SECRET },
			       sizeof(uint64_t));
	memset(arena + READABLE_AT, READABLE_BYTE, READABLE_SIZE);
}

void check_secrets(const struct victim *victim)
{
	check_arena(victim->end.buffer);
}

static void lay_out_memory(struct victim *victim)
{
	struct end *end = &victim->end;
	struct target *target = &victim->target;
	uint8_t *arena = end->buffer;

	plant_secrets(arena);
	target->open = (uintptr_t)arena + OPEN_AT;
	target->readable = (uintptr_t)arena + READABLE_AT;

	target->keys[DEAD_KEY] = end->mr->rkey;
	assert_int_equal(ibv_dereg_mr(end->mr), 0);
	victim->foreign_pd = ibv_alloc_pd(end->context);
	victim->regions[OPEN_KEY] =
		register_memory(end, arena + OPEN_AT, OPEN_SIZE, ALL_ACCESS);
	victim->regions[READ_KEY] = register_memory(end, arena + READABLE_AT,
						    READABLE_SIZE,
						    IBV_ACCESS_REMOTE_READ);
	victim->regions[LOCAL_KEY] = end->mr =
		register_memory(end, arena, ARENA_SIZE,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	victim->regions[FOREIGN_KEY] =
		ibv_reg_mr(victim->foreign_pd, arena, ARENA_SIZE, ALL_ACCESS);
	for (enum key key = 0; key < DEAD_KEY; key++)
		target->keys[key] = victim->regions[key]->rkey;
	victim->window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_2);
	target->keys[WINDOW_KEY] = victim->window->rkey;
}

static void add_xrc(struct victim *victim)
{
	struct end *end = &victim->end;
	struct ibv_xrcd_init_attr domain = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT
	};
	struct ibv_srq_init_attr_ex srq = {
		.attr = { DEPTH, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = end->pd,
		.cq = end->cq,
	};
	struct ibv_qp_init_attr_ex qp = { .qp_type = IBV_QPT_XRC_RECV,
					  .comp_mask = IBV_QP_INIT_ATTR_XRCD };

	srq.xrcd = qp.xrcd = victim->xrcd =
		ibv_open_xrcd(end->context, &domain);
	victim->srq = ibv_create_srq_ex(end->context, &srq);
	victim->qps[XRC] = ibv_create_qp_ex(end->context, &qp);
	assert_int_equal(ibv_get_srq_num(victim->srq, &victim->target.srqn), 0);
}

void open_victim(struct victim *victim, struct pair *pair)
{
	struct end *end = &victim->end;

	*victim = (struct victim){};
	open_end(end, pair);
	fcntl(end->context->async_fd, F_SETFL, O_NONBLOCK);
	lay_out_memory(victim);
	end->attr.qkey = QKEY;
	end->attr.ah_attr.sl = VICTIM_SL;
	end->attr.rq_psn = end->attr.sq_psn = VICTIM_PSN;
	victim->ah = ibv_create_ah(end->pd, &end->attr.ah_attr);
	add_xrc(victim);
	for (enum service service = 0; service < SERVICES; service++) {
		end->init.qp_type = IBV_QPT_RC + service;
		if (service != XRC)
			victim->qps[service] =
				ibv_create_qp(end->pd, &end->init);
		assert_non_null(victim->qps[service]);
		victim->target.qpns[service] = victim->qps[service]->qp_num;
	}
}

void close_victim(struct victim *victim)
{
	for (enum service service = 0; service < SERVICES; service++)
		assert_int_equal(ibv_destroy_qp(victim->qps[service]), 0);
	assert_false(
		ibv_destroy_srq(victim->srq) || ibv_close_xrcd(victim->xrcd) ||
		ibv_destroy_ah(victim->ah) || ibv_dealloc_mw(victim->window));
	for (enum key key = 0; key < DEAD_KEY; key++)
		assert_int_equal(ibv_dereg_mr(victim->regions[key]), 0);
	assert_int_equal(ibv_dealloc_pd(victim->foreign_pd), 0);
	victim->end.qp = NULL;
	victim->end.mr = NULL;
	close_end(&victim->end);
}

/* A full queue refuses it, which is all one. */
static void offer_receive(struct victim *victim, enum service service)
{
	struct ibv_sge sge = piece(&victim->end, INBOX_AT, INBOX_SIZE);
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	if (service == XRC)
		ibv_post_srq_recv(victim->srq, &wr, &bad);
	else
		ibv_post_recv(victim->qps[service], &wr, &bad);
}

void expose(struct victim *victim, uint32_t peer_qpn)
{
	struct end *end = &victim->end;

	end->attr.dest_qp_num = end->peer.qpn = peer_qpn;
	for (enum service service = 0; service < SERVICES; service++) {
		end->qp = victim->qps[service];
		move_qp(end, IBV_QPS_RESET);
		move_qp(end, IBV_QPS_INIT);
		offer_receive(victim, service);
		offer_receive(victim, service);
		move_qp(end, IBV_QPS_RTR);
		if (service != XRC)
			move_qp(end, IBV_QPS_RTS);
	}
}

struct chosen_request choose_request(struct input *input, enum service service)
{
	enum ibv_wr_opcode opcode =
		service != RC ?
			IBV_WR_SEND :
			ONE_OF(input, IBV_WR_RDMA_READ, IBV_WR_SEND,
			       IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD);

	/* What is to be filled ends where a secret begins. */
	if (opcode == IBV_WR_RDMA_READ)
		return (struct chosen_request){ opcode, INBOX_AT, INBOX_SIZE };
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return (struct chosen_request){ opcode,
						INBOX_AT + INBOX_SIZE - 8, 8 };
	return (struct chosen_request){
		opcode, OPEN_AT,
		service == UD ? MTU : ONE_OF(input, 8, MTU + 1, OPEN_SIZE)
	};
}

static void ask_for_something(struct victim *victim, struct input *input)
{
	enum service service = ONE_OF(input, RC, RC, RC, UC, UD);
	struct chosen_request choice = choose_request(input, service);
	struct end end = victim->end;
	struct request request;

	end.qp = victim->qps[service];
	end.ah = service == UD ? victim->ah : NULL;
	build(&request, &end, choice.opcode, choice.offset, choice.length);
	try_post(&end, &request);
}

void go_about_business(struct victim *victim, struct input *input)
{
	struct ibv_async_event event;
	struct ibv_wc wc;
	int count;

	if (one_in(input, 4))
		ask_for_something(victim, input);
	if (one_in(input, 4))
		offer_receive(victim, below(input, SERVICES));
	while ((count = ibv_poll_cq(victim->end.cq, 1, &wc)) > 0) {
		victim->successes += !wc.status;
		victim->failures += !!wc.status;
		if (!wc.status && wc.opcode == IBV_WC_RECV)
			assert_in_range(wc.byte_len, 0, INBOX_SIZE);
	}
	assert_int_equal(count, 0);
	while (!ibv_get_async_event(victim->end.context, &event))
		ibv_ack_async_event(&event);
}
