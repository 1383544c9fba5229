// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The transport alone, against a model in which each request happens once, in order. */
#include <stdio.h>

#include "network.h"

#define SEEDS 150
#define REQUESTS 300
#define MAX_STEPS 5000000

/* Each node's memory: what its peer works on, then a slot for each request. */
#define SLOT 6000
#define TARGET_SIZE 8192
#define SEND_SLOTS 0x10000
#define RECV_SLOTS 0x80000

struct expectation {
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint8_t bytes[SLOT];
};

/* Of one direction. */
struct model {
	uint8_t target[TARGET_SIZE];
	struct expectation requests[REQUESTS];
	unsigned int posted, completed, received;
};

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static void model_atomic(struct network *network, struct shfi_send_wqe *wqe,
			 uint8_t *target)
{
	uint64_t value;

	memcpy(&value, target, sizeof(value));
	wqe->swap = network->seed;
	wqe->compare_add = value + draw(network, 2);
	if (wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		value += wqe->compare_add;
	else if (value == wqe->compare_add)
		value = wqe->swap;
	memcpy(target, &value, sizeof(value));
}

static void post_random(struct node *node, struct model *model)
{
	struct network *network = node->network;
	enum ibv_wr_opcode opcode =
		draw(network, IBV_WR_ATOMIC_FETCH_AND_ADD + 1);
	bool atomic = opcode >= IBV_WR_ATOMIC_CMP_AND_SWP;
	uint32_t length = atomic	   ? 8 :
			  draw(network, 2) ? draw(network, SLOT) :
					     256 * draw(network, 5);
	uint32_t remote = draw(network, atomic ? 64 : TARGET_SIZE - length) &
			  (atomic ? ~7U : ~0U);
	uint32_t local = SEND_SLOTS + model->posted % DEPTH * SLOT;
	struct shfi_send_wqe *wqe = queue_request(node, opcode, local, length);
	struct expectation *expected = &model->requests[model->posted];

	wqe->remote_addr = remote;
	wqe->imm = model->posted++;
	wqe->flags |= draw(network, 8) ? 0 : IBV_SEND_FENCE;
	for (uint32_t i = 0; i < length; i++)
		node->memory[local + i] = draw(network, 256);

	expected->opcode = opcode;
	expected->length = length;
	memcpy(expected->bytes,
	       opcode >= IBV_WR_RDMA_READ ? model->target + remote :
					    node->memory + local,
	       length);
	if (atomic)
		model_atomic(network, wqe, model->target + remote);
	else if (opcode <= IBV_WR_RDMA_WRITE_WITH_IMM)
		memcpy(model->target + remote, expected->bytes, length);
}

static void check_sends(struct node *node, struct model *model)
{
	struct ibv_wc wc;

	while (shfi_cq_take(&node->send_cq, 1, &wc, NULL)) {
		struct expectation *expected =
			&model->requests[model->completed];

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, model->completed++);
		assert_memory_equal(node->memory + SEND_SLOTS +
					    wc.wr_id % DEPTH * SLOT,
				    expected->bytes, expected->length);
	}
}

static void check_receives(struct node *node, struct model *model)
{
	struct ibv_wc wc;

	while (shfi_cq_take(&node->recv_cq, 1, &wc, NULL)) {
		struct expectation *expected;

		while (model->received < model->posted &&
		       !takes_receive(model->requests[model->received].opcode))
			model->received++;
		assert_true(model->received < model->posted);
		expected = &model->requests[model->received];
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.byte_len, expected->length);
		if (expected->opcode != IBV_WR_SEND)
			assert_int_equal(wc.imm_data, model->received);
		if (expected->opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
			assert_memory_equal(node->memory + wc.wr_id,
					    expected->bytes, expected->length);
		model->received++;
	}
}

/* Other QPs fill the window now and then. They would wait for ever behind one that has nothing to send. */
static void share_window(struct node *node)
{
	uint32_t before = node->other_traffic;

	assert_true(TAILQ_EMPTY(&node->congestion.waiting) ||
		    shfi_qp_has_output(&node->qp));
	if (!draw(node->network, 20))
		node->other_traffic = before ? 0 : SHFI_LEAST_WINDOW;
	shfi_congestion_charge(&node->congestion, before, node->other_traffic);
}

static void take_turn(struct node *node, struct model *model)
{
	struct node *peer = node->peer;

	if (node->network->has_flows)
		share_window(node);
	check_sends(node, model);
	check_receives(peer, model);
	if (model->posted < REQUESTS &&
	    !shfi_work_queue_full(&node->qp.sq, node->qp.sq.head) &&
	    draw(node->network, 2))
		post_random(node, model);
	/* Seldom enough for the receiver not to be ready. */
	if (!shfi_work_queue_full(&peer->qp.rq, peer->qp.rq.head) &&
	    !draw(node->network, 40))
		queue_receive(peer,
			      RECV_SLOTS + peer->qp.rq.head % DEPTH * SLOT,
			      SLOT);
}

static void run_seed(uint64_t seed, bool has_flows, struct shfi_counters *total)
{
	struct network network = { .seed = seed,
				   .has_flows = has_flows,
				   .mtus_per_packet = 1 + seed % 3 };
	struct model *models = calloc(2, sizeof(*models));
	unsigned int steps = 0;

	network.loss = draw(&network, 40);
	network.repetition = draw(&network, 60);
	network.reordering = draw(&network, 60);
	network.congestion = draw(&network, 300);
	network_open(&network, 8 + draw(&network, 5),
		     SHFI_PSN_MASK - draw(&network, 500));

	while (models[0].completed < REQUESTS ||
	       models[1].completed < REQUESTS) {
		if (++steps > MAX_STEPS)
			fail_msg("seed %llu has stalled",
				 (unsigned long long)seed);
		network_step(&network);
		take_turn(&network.nodes[0], &models[0]);
		take_turn(&network.nodes[1], &models[1]);
	}
	/* What is still in flight is stale, and must change nothing. */
	while (network_step(&network))
		assert_true(++steps < MAX_STEPS);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(network.nodes[i].congestion.in_flight,
				 network.nodes[i].other_traffic);
		check_receives(&network.nodes[!i], &models[i]);
		while (models[i].received < REQUESTS)
			assert_false(takes_receive(
				models[i].requests[models[i].received++].opcode));
		assert_memory_equal(network.nodes[!i].memory, models[i].target,
				    TARGET_SIZE);
		for (int counter = 0; counter < SHFI_COUNTERS; counter++)
			total->value[counter] +=
				network.nodes[i]
					.channel.counters->value[counter];
	}
	network_close(&network);
	free(models);
}

static void random_requests_happen_once_and_in_order(void **state)
{
	struct shfi_counters total = {};

	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		run_seed(seed, false, &total);
	assert_true(total.value[SHFI_COUNT_RETRIES] > SEEDS);
	assert_true(total.value[SHFI_COUNT_RNR_NAKS] > SEEDS);
}

static void so_they_do_within_a_congestion_window(void **state)
{
	struct shfi_counters total = {};

	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		run_seed(seed, true, &total);
	assert_true(total.value[SHFI_COUNT_RETRIES] > SEEDS);
	assert_true(total.value[SHFI_COUNT_EARLY_RESENDS] > SEEDS);
}

static void expect_status(struct node *node, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	assert_int_equal(shfi_cq_take(&node->send_cq, 1, &wc, NULL), 1);
	assert_int_equal(wc.status, status);
}

static void run_out(struct network *network)
{
	for (int steps = 0; network_step(network); steps++)
		assert_true(steps < MAX_STEPS);
}

static void total_loss_ends_after_exactly_the_retries(void **state)
{
	for (unsigned int retries = 0; retries <= 7; retries++) {
		struct network network = { .loss = 1000, .mtus_per_packet = 1 };
		struct node *node = &network.nodes[0];

		network_open(&network, 10, 0);
		node->qp.attr.retry_cnt = retries;
		node->qp.attr.timeout = 14;
		queue_request(node, IBV_WR_RDMA_WRITE, 0, 8);
		queue_request(node, IBV_WR_SEND, 0, 8);
		run_out(&network);
		expect_status(node, IBV_WC_RETRY_EXC_ERR);
		expect_status(node, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(node->packets_sent, 2 * (retries + 1));
		assert_int_equal(network.now / (4096 << 14), retries + 1);
		network_close(&network);
	}
}

static void rnr_waits_as_long_as_the_code_says(void **state)
{
	/* Code and microseconds, from the specification's table. */
	static const unsigned int delays[][2] = { { 0, 655360 }, { 1, 10 },
						  { 2, 20 },	 { 3, 30 },
						  { 5, 60 },	 { 12, 640 },
						  { 31, 491520 } };

	for (size_t i = 0; i < ARRAY_SIZE(delays); i++) {
		struct network network = { .mtus_per_packet = 1 };
		struct node *node = &network.nodes[0];

		network_open(&network, 10, 0);
		node->qp.attr.rnr_retry = 3;
		node->peer->qp.attr.min_rnr_timer = delays[i][0];
		queue_request(node, IBV_WR_SEND, 0, 8);
		run_out(&network);
		expect_status(node, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_int_equal(node->packets_sent, 4);
		/* Three waits, and four round trips of 10 us. */
		assert_int_equal(network.now / SHFI_US, 3 * delays[i][1] + 40);
		network_close(&network);
	}
}

static void a_late_ack_ends_the_wait_for_the_window(void **state)
{
	struct network network = { .mtus_per_packet = 1, .has_flows = true };
	struct node *node = &network.nodes[0];

	network_open(&network, 10, 0);
	queue_request(node, IBV_WR_RDMA_WRITE, 0, 8);
	network_step(&network);
	shfi_congestion_charge(&node->congestion, 0, SHFI_LEAST_WINDOW);
	shfi_requester_go_back(&node->qp);
	network_step(&network);
	assert_false(TAILQ_EMPTY(&node->congestion.waiting));
	run_out(&network);
	expect_status(node, IBV_WC_SUCCESS);
	assert_true(TAILQ_EMPTY(&node->congestion.waiting));
	network_close(&network);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_requests_happen_once_and_in_order),
		cmocka_unit_test(so_they_do_within_a_congestion_window),
		cmocka_unit_test(total_loss_ends_after_exactly_the_retries),
		cmocka_unit_test(a_late_ack_ends_the_wait_for_the_window),
		cmocka_unit_test(rnr_waits_as_long_as_the_code_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
