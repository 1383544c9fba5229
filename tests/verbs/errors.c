// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Bad requests get the specified status, change no byte, and spare other QPs. */
#include "end.h"

/* Only for the server's side of a case. */
#define NO_EVENT IBV_EVENT_DEVICE_FATAL

struct scene {
	struct end end;
	struct end bystander;
	struct request request;
	bool is_warm; /* the QP's first request is behind it, so the next tries the fast path */
};

/* Whoever holds the data fills its buffer; the other's must stay zero. */
static void set_scene(struct scene *scene, struct pair *pair)
{
	scene->is_warm = false;
	open_end(&scene->end, pair);
	connect_another(&scene->bystander, &scene->end);
	connect_end(&scene->end);
}

static void prepare(struct scene *scene, enum ibv_wr_opcode opcode,
		    size_t length)
{
	struct end *end = &scene->end;
	bool fetches = opcode != IBV_WR_SEND && opcode != IBV_WR_RDMA_WRITE &&
		       opcode != IBV_WR_RDMA_WRITE_WITH_IMM;

	memset(end->buffer, end->pair->client != fetches ? 0x5a : 0, 256 * KIB);
	reconnect(end);
	if (scene->is_warm) {
		post_recv(end, 0, 0);
		post(end, IBV_WR_SEND, 0, 0);
		succeed(end);
		succeed(end);
		meet_end(end);
	}
	build(&scene->request, end, opcode, 0, length);
}

static void play(struct scene *scene, enum ibv_wc_status status,
		 enum ibv_event_type event)
{
	struct end *end = &scene->end;
	uint8_t before = end->buffer[256 * KIB - 1];

	meet_end(end);
	if (end->pair->client) {
		/* An error is reported even where success would not be. */
		scene->request.wr.send_flags = 0;
		submit(end, &scene->request);
		post(end, IBV_WR_RDMA_WRITE, 8, 8);
		assert_int_equal(expect(end, status).wr_id, 0);
		assert_int_equal(expect(end, IBV_WC_WR_FLUSH_ERR).wr_id, 8);
		assert_int_equal(state_of(end), IBV_QPS_ERR);
	} else if (event != NO_EVENT) {
		assert_ptr_equal(expect_event(end, event).element.qp, end->qp);
		assert_int_equal(state_of(end), IBV_QPS_ERR);
	}
	meet_end(end);
	/* On a wire, a SEND does not say how long it will be. */
	if (here.is_roce && scene->request.wr.opcode == IBV_WR_SEND &&
	    status != IBV_WC_LOC_PROT_ERR)
		return;
	assert_int_equal(end->buffer[0], before);
	assert_memory_equal(end->buffer, end->buffer + 1, 256 * KIB - 1);
}

static void end_scene(struct scene *scene)
{
	assert_false(is_readable(scene->end.context->async_fd));
	meet_end(&scene->bystander);
	ping_pong(&scene->bystander, 10, 100);
	meet_end(&scene->bystander);
	assert_int_equal(ibv_destroy_qp(scene->bystander.qp), 0);
	finish(&scene->end);
}

static const struct {
	enum ibv_wr_opcode opcode;
	size_t length;
	int access;
} one_sided[] = {
	{ IBV_WR_RDMA_WRITE, 8, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_WRITE, 100 * KIB, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, 8, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_RDMA_READ, 64 * KIB, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, 8, IBV_ACCESS_REMOTE_ATOMIC },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, 8, IBV_ACCESS_REMOTE_ATOMIC },
};

enum flaw {
	UNKNOWN_KEY,
	STALE_KEY,
	OTHER_PD,
	TOO_SHORT,
	STARTS_LATE,
	NO_ACCESS,
	FLAWS
};

/* Runs the scene with a key that has the flaw, as the rkey or as the lkey. */
static void play_with_flaw(struct scene *scene, enum flaw flaw, int access,
			   bool remote)
{
	struct end *end = &scene->end;
	struct ibv_pd *other_pd = ibv_alloc_pd(end->context);
	size_t length = scene->request.sge.length;
	struct ibv_mr *mr = ibv_reg_mr(flaw == OTHER_PD ? other_pd : end->pd,
				       end->buffer + (flaw == STARTS_LATE),
				       length - (flaw == TOO_SHORT),
				       flaw == NO_ACCESS ? access : ALL_ACCESS);
	uint32_t key;

	assert_non_null(mr);
	key = mr->rkey + (flaw == UNKNOWN_KEY);
	if (flaw == STALE_KEY)
		assert_int_equal(ibv_dereg_mr(mr), 0);
	if (remote) {
		trade(end->pair, &key, sizeof(key));
		aim(&scene->request, end->peer.address, key);
		play(scene, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	} else {
		scene->request.sge.lkey = key;
		play(scene, IBV_WC_LOC_PROT_ERR, NO_EVENT);
		assert_true(end->pair->client || state_of(end) == IBV_QPS_RTS);
	}
	if (flaw != STALE_KEY)
		assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_dealloc_pd(other_pd), 0);
}

PAIR_TEST(a_bad_remote_key)
{
	struct scene scene;

	set_scene(&scene, pair);
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
			prepare(&scene, one_sided[i].opcode,
				one_sided[i].length);
			play_with_flaw(&scene, flaw,
				       ALL_ACCESS & ~one_sided[i].access, true);
		}
	}
	end_scene(&scene);
}

PAIR_TEST(a_bad_local_key)
{
	struct scene scene;

	set_scene(&scene, pair);
	/* An atomic changes its target even so: see the next test. */
	for (size_t i = 0; one_sided[i].access != IBV_ACCESS_REMOTE_ATOMIC;
	     i++) {
		/* Any region may be read locally. */
		enum flaw flaws = one_sided[i].opcode == IBV_WR_RDMA_WRITE ?
					  NO_ACCESS :
					  FLAWS;

		for (enum flaw flaw = 0; flaw < flaws; flaw++) {
			prepare(&scene, one_sided[i].opcode,
				one_sided[i].length);
			play_with_flaw(&scene, flaw, 0, false);
		}
	}
	end_scene(&scene);
}

/* An adapter first uses the lkey of a READ or an atomic when the response comes. */
PAIR_TEST(a_bad_local_key_shows_only_with_the_response)
{
	struct request request;
	struct ibv_mr *read_only;
	struct end end;

	open_connected(&end, pair);
	read_only = register_memory(&end, end.buffer, 8, 0);
	for (uint64_t round = 0; round < 3; round++) {
		build(&request, &end,
		      round ? IBV_WR_ATOMIC_FETCH_AND_ADD :
			      IBV_WR_ATOMIC_CMP_AND_SWP,
		      0, 8);
		request.sge.lkey = round == 2 ? read_only->lkey :
						end.mr->lkey + 1;
		if (pair->client) {
			submit(&end, &request);
			expect(&end, IBV_WC_LOC_PROT_ERR);
		}
		reconnect(&end);
		assert_int_equal(*(uint64_t *)end.buffer,
				 pair->client ? 0 : round + 1);
		meet_end(&end);
	}
	if (pair->client) {
		build(&request, &end, IBV_WR_RDMA_READ, 0, 64 * KIB);
		request.sge.lkey++;
		request.wr.wr.rdma.rkey++;
		submit(&end, &request);
		expect(&end, IBV_WC_REM_ACCESS_ERR);
	}
	assert_int_equal(ibv_dereg_mr(read_only), 0);
	finish(&end);
}

/*
 * The target is stopped meanwhile, so that they are surely outstanding together. On RoCE that holds
 * only for READs of which the first congestion window has room for two: longer ones may go one
 * piece at a time, and then exceed nothing.
 */
PAIR_TEST(more_reads_than_the_target_takes_are_refused_at_every_size)
{
	size_t longest = here.is_roce ? 32 * KIB : MIB;
	struct end end;

	open_end(&end, pair);
	end.attr.max_dest_rd_atomic = 1;
	connect_end(&end);
	for (size_t length = 8; length <= longest; length *= 16) {
		enum ibv_wc_status first_failure = IBV_WC_SUCCESS;

		reconnect(&end);
		if (!pair->client)
			continue;
		stop_peer(pair);
		for (size_t i = 0; i < 4; i++)
			post(&end, IBV_WR_RDMA_READ, i * MIB, length);
		kill(pair->peer_pid, SIGCONT);
		for (int i = 0; i < 4; i++) {
			enum ibv_wc_status status =
				next_completion(end.cq).status;

			first_failure = first_failure ?: status;
		}
		assert_int_equal(first_failure, IBV_WC_REM_INV_REQ_ERR);
	}
	finish(&end);
}

PAIR_TEST(an_operation_that_the_target_qp_does_not_allow)
{
	struct scene scene;

	set_scene(&scene, pair);
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		scene.end.attr.qp_access_flags = ALL_ACCESS &
						 ~one_sided[i].access;
		prepare(&scene, one_sided[i].opcode, one_sided[i].length);
		play(&scene, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	}
	end_scene(&scene);
}

PAIR_TEST(the_fast_path_checks_as_much)
{
	struct scene scene;

	set_scene(&scene, pair);
	scene.is_warm = true;
	for (size_t i = 0; i < ARRAY_SIZE(one_sided); i++) {
		int others = ALL_ACCESS & ~one_sided[i].access;

		scene.end.attr.qp_access_flags = others;
		prepare(&scene, one_sided[i].opcode, 8);
		play(&scene, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
		scene.end.attr.qp_access_flags = ALL_ACCESS;
		for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
			prepare(&scene, one_sided[i].opcode, 8);
			play_with_flaw(&scene, flaw, others, true);
		}
	}
	for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
		prepare(&scene, IBV_WR_RDMA_READ, 8);
		play_with_flaw(&scene, flaw, 0, false);
	}
	prepare(&scene, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	scene.request.wr.wr.atomic.remote_addr += 4;
	play(&scene, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR);
	end_scene(&scene);
}

PAIR_TEST(a_misaligned_or_missized_atomic)
{
	struct scene scene;

	set_scene(&scene, pair);
	prepare(&scene, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	scene.request.wr.wr.atomic.remote_addr += 4;
	play(&scene, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR);
	prepare(&scene, IBV_WR_ATOMIC_FETCH_AND_ADD, 4);
	play(&scene, IBV_WC_LOC_LEN_ERR, NO_EVENT);
	end_scene(&scene);
}

PAIR_TEST(a_message_over_the_limit)
{
	struct scene scene;

	set_scene(&scene, pair);
	prepare(&scene, IBV_WR_RDMA_WRITE, (1U << 31) + 1);
	play(&scene, IBV_WC_LOC_LEN_ERR, NO_EVENT);
	end_scene(&scene);
}

static void play_against_receive(struct scene *scene, struct ibv_sge list[2],
				 enum ibv_wc_status at_sender,
				 enum ibv_wc_status at_receiver)
{
	struct end *end = &scene->end;

	if (!end->pair->client) {
		post_recv_list(end, 1, list, 2);
		post_recv_list(end, 2, list, 2);
	}
	play(scene, at_sender, NO_EVENT);
	if (!end->pair->client) {
		assert_int_equal(expect(end, at_receiver).wr_id, 1);
		assert_int_equal(expect(end, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	}
}

PAIR_TEST(a_bad_receive)
{
	static const size_t lengths[] = { 8, 4000, 100 * KIB };
	struct ibv_sge list[2];
	struct scene scene;

	set_scene(&scene, pair);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		list[0] = piece(&scene.end, 0, lengths[i] - 2);
		list[1] = piece(&scene.end, lengths[i], 1);
		prepare(&scene, IBV_WR_SEND, lengths[i]);
		play_against_receive(&scene, list, IBV_WC_REM_INV_REQ_ERR,
				     IBV_WC_LOC_LEN_ERR);

		list[1].length++;
		list[1].lkey++;
		prepare(&scene, IBV_WR_SEND, lengths[i]);
		play_against_receive(&scene, list, IBV_WC_REM_OP_ERR,
				     IBV_WC_LOC_PROT_ERR);
	}
	prepare(&scene, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
	scene.request.wr.wr.rdma.rkey++;
	play_against_receive(&scene, list, IBV_WC_REM_ACCESS_ERR,
			     IBV_WC_LOC_ACCESS_ERR);
	end_scene(&scene);
}

PAIR_TEST(no_receive_within_the_rnr_retries)
{
	struct scene scene;

	set_scene(&scene, pair);
	for (int retries = 0; retries < 7; retries++) {
		scene.end.attr.rnr_retry = retries;
		prepare(&scene,
			retries ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, 8);
		play(&scene, IBV_WC_RNR_RETRY_EXC_ERR, NO_EVENT);
	}
	end_scene(&scene);
}

PAIR_TEST(a_wrong_path_or_sequence_number)
{
	struct ibv_qp_attr right, *attr;
	struct scene scene;

	set_scene(&scene, pair);
	attr = &scene.end.attr;
	attr->timeout = 8;
	right = *attr;
	for (int mistake = 0; mistake < 6; mistake++) {
		*attr = right;
		if (pair->client) {
			attr->ah_attr.dlid += mistake == 0;
			attr->ah_attr.is_global |= mistake == 1;
			attr->ah_attr.grh.dgid.raw[15] += mistake <= 1 ? 100 :
									 0;
			attr->dest_qp_num += mistake == 2 ? 100 :
					     mistake == 3 ? 0x400000 :
							    0;
			attr->sq_psn += mistake == 4 ? 5 :
					mistake == 5 ? -5 :
						       0;
		}
		prepare(&scene, IBV_WR_RDMA_WRITE, 8);
		play(&scene, IBV_WC_RETRY_EXC_ERR, NO_EVENT);
	}
	end_scene(&scene);
}

PAIR_TEST(path_mtus_that_differ)
{
	struct scene scene;

	set_scene(&scene, pair);
	scene.end.attr.path_mtu = pair->client ? IBV_MTU_4096 : IBV_MTU_1024;
	prepare(&scene, IBV_WR_RDMA_WRITE, 2000);
	play(&scene, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	end_scene(&scene);
}

PAIR_TEST(requests_before_a_bad_one_succeed)
{
	struct request request;
	struct end end;

	open_connected(&end, pair);
	for (int remote = 0; remote < 2; remote++) {
		meet_end(&end);
		memset(end.buffer, 0, 2 * MIB);
		if (!pair->client)
			fill(end.buffer, 2 * MIB, remote);
		reconnect(&end);
		if (!pair->client)
			continue;
		post(&end, IBV_WR_RDMA_READ, 0, 2 * MIB);
		build(&request, &end, IBV_WR_RDMA_READ, 2 * MIB, 8);
		request.sge.lkey += !remote;
		request.wr.wr.rdma.rkey += remote;
		submit(&end, &request);
		succeed(&end);
		expect(&end,
		       remote ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
		assert_true(holds(end.buffer, 2 * MIB, remote));
	}
	finish(&end);
}
