// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory windows. The server has the window, over a region with no remote access. */
#include "end.h"

#define OFFSET (64 * KIB + 8)
#define LENGTH (128 * KIB)

struct scene {
	struct end end;
	struct ibv_mr *mr;
	struct ibv_mw *mw;
	struct ibv_mw_bind_info info;
	uint32_t rkey; /* the server's window's, at both ends */
};

static void set_scene(struct scene *scene, struct pair *pair,
		      enum ibv_mw_type type)
{
	struct end *end = &scene->end;

	open_connected(end, pair);
	scene->mr =
		register_memory(end, end->buffer, MIB,
				IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	scene->mw = ibv_alloc_mw(end->pd, type);
	assert_non_null(scene->mw);
	scene->rkey = scene->mw->rkey;
	scene->info =
		(struct ibv_mw_bind_info){ scene->mr,
					   (uintptr_t)end->buffer + OFFSET,
					   LENGTH, IBV_ACCESS_REMOTE_WRITE };
	if (pair->client)
		fill(end->buffer, LENGTH + 1, 1);
}

static void end_scene(struct scene *scene)
{
	meet_end(&scene->end);
	if (scene->mw)
		assert_int_equal(ibv_dealloc_mw(scene->mw), 0);
	assert_int_equal(ibv_dereg_mr(scene->mr), 0);
	finish(&scene->end);
}

static void post_bind(struct scene *scene)
{
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = scene->info };
	struct request request;

	if (scene->mw->type == IBV_MW_TYPE_1) {
		assert_int_equal(ibv_bind_mw(scene->end.qp, scene->mw, &bind),
				 0);
		scene->rkey = scene->mw->rkey;
		return;
	}
	build(&request, &scene->end, IBV_WR_BIND_MW, 0, 0);
	request.wr.bind_mw.mw = scene->mw;
	request.wr.bind_mw.rkey = scene->rkey = ibv_inc_rkey(scene->rkey);
	request.wr.bind_mw.bind_info = scene->info;
	submit(&scene->end, &request);
}

/* Both ends call it, and the client learns the key. */
static void bind_window(struct scene *scene)
{
	struct end *end = &scene->end;
	uint32_t rkey;

	meet_end(end);
	if (!end->pair->client) {
		post_bind(scene);
		assert_int_equal(succeed(end).opcode, IBV_WC_BIND_MW);
	}
	rkey = scene->rkey;
	trade(end->pair, &rkey, sizeof(rkey));
	if (end->pair->client)
		scene->rkey = rkey;
}

static void invalidate(struct end *end, enum ibv_wr_opcode opcode,
		       uint32_t rkey)
{
	struct request request;

	build(&request, end, opcode, 0, 0);
	request.wr.invalidate_rkey = rkey;
	submit(end, &request);
}

/* Both ends call it. It leaves the QPs working, and the server's memory zero. */
static void try_access(struct end *end, enum ibv_wr_opcode opcode,
		       uint64_t address, size_t length, uint32_t rkey,
		       bool allowed)
{
	struct request request;

	meet_end(end);
	if (end->pair->client) {
		build(&request, end, opcode, 0, length);
		aim(&request, address, rkey);
		submit(end, &request);
		expect(end, allowed ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
	} else if (!allowed) {
		expect_event(end, IBV_EVENT_QP_ACCESS_ERR);
	}
	meet_end(end);
	if (!end->pair->client) {
		assert_true(!allowed || holds(end->buffer + OFFSET, length, 1));
		memset(end->buffer + OFFSET, 0, allowed ? length : 0);
		assert_true(is_zero(end->buffer, MIB));
	}
	if (!allowed)
		reconnect(end);
}

static void try_write(struct scene *scene, uint32_t rkey, bool allowed)
{
	try_access(&scene->end, IBV_WR_RDMA_WRITE,
		   scene->end.peer.address + OFFSET, LENGTH, rkey, allowed);
}

static void grants_no_more_than_it_says(struct pair *pair,
					enum ibv_mw_type type)
{
	struct scene scene;
	struct end *end = &scene.end;
	struct request request;
	uint64_t start;

	set_scene(&scene, pair, type);
	start = end->peer.address + OFFSET;
	bind_window(&scene);
	try_write(&scene, scene.rkey, true);
	try_access(end, IBV_WR_RDMA_WRITE, start, LENGTH + 1, scene.rkey,
		   false);
	try_access(end, IBV_WR_RDMA_WRITE, start - 1, 8, scene.rkey, false);
	try_access(end, IBV_WR_RDMA_READ, start, 8, scene.rkey, false);
	try_write(&scene, scene.rkey ^ 1, false);
	try_write(&scene, scene.rkey, true);
	if (!pair->client) {
		assert_int_equal(ibv_dereg_mr(scene.mr), EBUSY);
		build(&request, end, IBV_WR_SEND, OFFSET, 8);
		request.sge.lkey = scene.rkey;
		submit(end, &request);
		expect(end, IBV_WC_LOC_PROT_ERR);
	}
	reconnect(end);
	assert_int_equal(ibv_dealloc_mw(scene.mw), 0);
	scene.mw = NULL;
	try_write(&scene, scene.rkey, false);
	end_scene(&scene);
}

PAIR_TEST(type_1_grants_no_more_than_it_says)
{
	grants_no_more_than_it_says(pair, IBV_MW_TYPE_1);
}

PAIR_TEST(type_2_grants_no_more_than_it_says)
{
	grants_no_more_than_it_says(pair, IBV_MW_TYPE_2);
}

static void try_from_another_qp(struct pair *pair, enum ibv_mw_type type)
{
	struct scene scene;
	struct end other;

	set_scene(&scene, pair, type);
	connect_another(&other, &scene.end);
	bind_window(&scene);
	try_access(&other, IBV_WR_RDMA_WRITE, other.peer.address + OFFSET,
		   LENGTH, scene.rkey, type == IBV_MW_TYPE_1);
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	end_scene(&scene);
}

PAIR_TEST(type_1_serves_every_qp_of_the_pd)
{
	try_from_another_qp(pair, IBV_MW_TYPE_1);
}

PAIR_TEST(type_2_serves_only_the_qp_that_bound_it)
{
	try_from_another_qp(pair, IBV_MW_TYPE_2);
}

PAIR_TEST(type_2_is_invalidated_by_no_other_qp)
{
	struct scene scene;
	struct end other;

	set_scene(&scene, pair, IBV_MW_TYPE_2);
	connect_another(&other, &scene.end);
	bind_window(&scene);
	if (!pair->client) {
		invalidate(&other, IBV_WR_LOCAL_INV, scene.rkey);
		assert_int_not_equal(next_completion(other.cq).status,
				     IBV_WC_SUCCESS);
	}
	reconnect(&other);
	if (pair->client)
		invalidate(&other, IBV_WR_SEND_WITH_INV, scene.rkey);
	else
		post_recv(&other, 0, 0);
	expect(&other,
	       pair->client ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_ACCESS_ERR);
	try_write(&scene, scene.rkey, true);
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	end_scene(&scene);
}

PAIR_TEST(type_2_is_invalidated_from_either_end_and_bound_again)
{
	struct scene scene;
	struct end *end = &scene.end;
	struct ibv_wc wc;

	set_scene(&scene, pair, IBV_MW_TYPE_2);
	bind_window(&scene);
	if (!pair->client) {
		invalidate(end, IBV_WR_LOCAL_INV, scene.rkey);
		assert_int_equal(succeed(end).opcode, IBV_WC_LOCAL_INV);
	}
	try_write(&scene, scene.rkey, false);

	scene.info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
	bind_window(&scene);
	try_access(end, IBV_WR_RDMA_WRITE, 0, LENGTH, scene.rkey, true);
	if (pair->client)
		invalidate(end, IBV_WR_SEND_WITH_INV, scene.rkey);
	else
		post_recv(end, 0, 0);
	wc = succeed(end);
	assert_true(pair->client || (wc.wc_flags == IBV_WC_WITH_INV &&
				     wc.invalidated_rkey == scene.rkey));
	try_access(end, IBV_WR_RDMA_WRITE, 0, LENGTH, scene.rkey, false);

	/* Neither that key nor a region's can be invalidated now. */
	for (int region = 0; region < 2; region++) {
		if (pair->client)
			invalidate(end, IBV_WR_SEND_WITH_INV,
				   region ? end->peer.rkey : scene.rkey);
		else
			post_recv(end, 0, 0);
		expect(end, pair->client ? IBV_WC_REM_ACCESS_ERR :
					   IBV_WC_LOC_ACCESS_ERR);
		reconnect(end);
	}
	end_scene(&scene);
}

PAIR_TEST(a_send_posted_after_a_bind_finds_the_window_ready)
{
	struct request request;
	struct scene scene;
	struct end *end = &scene.end;

	set_scene(&scene, pair, IBV_MW_TYPE_2);
	if (pair->client) {
		post_recv(end, 2 * MIB, 4);
		succeed(end);
		build(&request, end, IBV_WR_RDMA_WRITE, 0, LENGTH);
		aim(&request, end->peer.address + OFFSET,
		    *(uint32_t *)(end->buffer + 2 * MIB));
		submit(end, &request);
		succeed(end);
	} else {
		/* All three are left to the thread, behind a long request. */
		post(end, IBV_WR_RDMA_WRITE, 3 * MIB, MIB);
		post_bind(&scene);
		memcpy(end->buffer + 2 * MIB, &scene.rkey, 4);
		post(end, IBV_WR_SEND, 2 * MIB, 4);
	}
	meet_end(end);
	assert_true(pair->client || holds(end->buffer + OFFSET, LENGTH, 1));
	end_scene(&scene);
}

PAIR_TEST(no_write_lands_after_an_unbind_on_another_qp_completes)
{
	struct request request;
	struct scene scene;
	struct end other;

	set_scene(&scene, pair, IBV_MW_TYPE_1);
	connect_another(&other, &scene.end);
	for (int round = 0; round < 10; round++) {
		scene.info.length = LENGTH;
		reconnect(&other);
		bind_window(&scene);
		build(&request, &other, IBV_WR_RDMA_WRITE, 0, LENGTH);
		aim(&request, other.peer.address + OFFSET, scene.rkey);
		if (pair->client) {
			do
				submit(&other, &request);
			while (next_completion(other.cq).status ==
			       IBV_WC_SUCCESS);
		} else {
			wait_until(peek(other.buffer + OFFSET));
			scene.info.length = 0;
			post_bind(&scene);
			succeed(&scene.end);
			memset(other.buffer, 0, MIB);
			expect_event(&other, IBV_EVENT_QP_ACCESS_ERR);
			assert_true(is_zero(other.buffer, MIB));
		}
	}
	assert_int_equal(ibv_destroy_qp(other.qp), 0);
	end_scene(&scene);
}

static void expect_bind_error(struct scene *scene)
{
	post_bind(scene);
	expect(&scene->end, IBV_WC_MW_BIND_ERR);
	reconnect(&scene->end);
}

PAIR_TEST(bad_binds_and_invalidations_fail)
{
	struct scene scene;
	struct end *end = &scene.end;
	struct ibv_mw_bind_info good;
	struct ibv_mr *read_only;
	uint32_t bound;

	set_scene(&scene, pair, IBV_MW_TYPE_2);
	expect_failure(ibv_alloc_mw(end->pd, 3), EINVAL);
	read_only = register_memory(end, end->buffer, MIB, IBV_ACCESS_MW_BIND);
	good = scene.info;
	for (int mistake = 0; mistake < 4; mistake++) {
		scene.info.mr = mistake == 0 ? end->mr :
				mistake == 1 ? read_only :
					       good.mr;
		scene.info.length = mistake == 2 ? MIB :
				    mistake == 3 ? 0 :
						   good.length;
		expect_bind_error(&scene);
	}
	scene.info = good;
	post_bind(&scene);
	succeed(end);
	bound = scene.rkey;
	expect_bind_error(&scene);

	for (int mistake = 0; mistake < 2; mistake++) {
		invalidate(end, IBV_WR_LOCAL_INV,
			   mistake ? end->mr->rkey : bound ^ 0x80);
		expect(end, IBV_WC_MW_BIND_ERR);
		reconnect(end);
	}
	assert_int_equal(ibv_dereg_mr(read_only), 0);
	end_scene(&scene);
}
