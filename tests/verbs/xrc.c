// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * XRC. Both processes open one domain and have an SRQ in it. The server makes
 * the target QP, and the client the initiator, which reaches either SRQ.
 */
#include <fcntl.h>

#include "end.h"

struct scene {
	struct end end; /* its QP is the initiator, or the target */
	struct ibv_xrcd *xrcd;
	struct ibv_cq *send_cq;
	uint32_t own_srqn, other_srqn;
	struct remote own;
};

static struct ibv_xrcd *open_domain(struct ibv_context *context, int fd,
				    int oflags)
{
	struct ibv_xrcd_init_attr attr = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, oflags
	};

	return ibv_open_xrcd(context, &attr);
}

static struct ibv_xrcd *share_domain(struct end *end)
{
	char path[] = "/tmp/softhfi-xrc-XXXXXX";
	struct ibv_xrcd *xrcd = NULL;
	int fd = -1;

	if (!end->pair->client) {
		fd = mkstemp(path);
		expect_failure(open_domain(end->context, fd, 0), EAGAIN);
		xrcd = open_domain(end->context, fd, O_CREAT | O_EXCL);
	}
	trade(end->pair, path, sizeof(path));
	if (end->pair->client) {
		fd = open(path, O_RDONLY);
		unlink(path);
		expect_failure(open_domain(end->context, fd, O_CREAT | O_EXCL),
			       EINVAL);
		xrcd = open_domain(end->context, fd, 0);
	}
	close(fd);
	assert_non_null(xrcd);
	return xrcd;
}

static struct ibv_srq *create_srq(struct end *end, struct ibv_xrcd *xrcd,
				  uint32_t *number)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { DEPTH, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = end->pd,
		.xrcd = xrcd,
		.cq = end->cq,
	};
	struct ibv_srq *srq = ibv_create_srq_ex(end->context, &attr);

	assert_non_null(srq);
	assert_int_equal(ibv_get_srq_num(srq, number), 0);
	return srq;
}

static void set_scene(struct scene *scene, struct pair *pair)
{
	struct end *end = &scene->end;
	struct ibv_qp_init_attr_ex init = {};

	open_end(end, pair);
	end->attr.timeout = 10;
	scene->xrcd = share_domain(end);
	scene->send_cq = ibv_create_cq(end->context, DEPTH, NULL, NULL, 0);
	end->init.srq = create_srq(end, scene->xrcd, &scene->own_srqn);
	scene->other_srqn = scene->own_srqn;
	trade(pair, &scene->other_srqn, sizeof(scene->other_srqn));

	init.qp_type = pair->client ? IBV_QPT_XRC_SEND : IBV_QPT_XRC_RECV;
	init.comp_mask = pair->client ? IBV_QP_INIT_ATTR_PD :
					IBV_QP_INIT_ATTR_XRCD;
	init.pd = end->pd;
	init.xrcd = scene->xrcd;
	init.send_cq = scene->send_cq;
	init.cap = end->init.cap;
	end->qp = ibv_create_qp_ex(end->context, &init);
	assert_non_null(end->qp);
	scene->own = end->peer = (struct remote){ (uintptr_t)end->buffer,
						  end->mr->rkey,
						  end->qp->qp_num };
	trade(pair, &end->peer, sizeof(end->peer));
	end->attr.dest_qp_num = end->peer.qpn;
	end->srqn = scene->other_srqn;
	move_to_rts(end);
	meet_end(end);
}

static void close_scene(struct scene *scene)
{
	struct end *end = &scene->end;

	assert_int_equal(ibv_close_xrcd(scene->xrcd), EBUSY);
	if (end->qp)
		assert_int_equal(ibv_destroy_qp(end->qp), 0);
	assert_int_equal(ibv_destroy_srq(end->init.srq), 0);
	assert_int_equal(ibv_close_xrcd(scene->xrcd), 0);
	assert_int_equal(ibv_destroy_cq(scene->send_cq), 0);
	end->qp = NULL;
	end->init.srq = NULL;
	close_end(end);
}

static void end_scene(struct scene *scene)
{
	meet_end(&scene->end);
	close_scene(scene);
}

static void expect_send(struct scene *scene, enum ibv_wc_status status)
{
	assert_int_equal(next_completion(scene->send_cq).status, status);
}

static struct ibv_qp *open_target(struct scene *scene, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
			     IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = scene->xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(scene->end.context, &attr);
}

PAIR_TEST(one_initiator_reaches_the_srqs_of_two_processes)
{
	enum {
		MESSAGES = 24,
		SLOT = 80000
	};
	struct scene scene;
	struct end *end = &scene.end;

	set_scene(&scene, pair);
	for (size_t i = 0; i < MESSAGES / 2; i++)
		post_recv(end, 2 * MIB + i * SLOT, SLOT);
	/* In pairs to the server's SRQ and to the client's own. */
	for (size_t i = 0; pair->client && i < MESSAGES; i++) {
		fill(end->buffer + i * SLOT, i * i * 130, i);
		end->srqn = i / 2 % 2 ? scene.own_srqn : scene.other_srqn;
		post(end, IBV_WR_SEND_WITH_IMM, i * SLOT, i * i * 130);
	}
	for (size_t i = 0; i < MESSAGES; i++) {
		struct ibv_wc wc;

		if (i / 2 % 2 != pair->client)
			continue;
		wc = succeed(end);
		assert_int_equal(wc.qp_num, pair->client ? end->peer.qpn :
							   end->qp->qp_num);
		assert_int_equal(be32toh(wc.imm_data), i * i * 130);
		assert_true(holds(end->buffer + wc.wr_id, wc.byte_len, i));
	}
	for (size_t i = 0; pair->client && i < MESSAGES; i++)
		expect_send(&scene, IBV_WC_SUCCESS);
	end_scene(&scene);
}

PAIR_TEST(one_sided_requests_use_the_pd_of_the_srq_that_they_name)
{
	struct request request;
	struct scene scene;
	struct end *end = &scene.end;

	set_scene(&scene, pair);
	if (!pair->client)
		fill(end->buffer + MIB, MIB, 2);
	meet_end(end);
	if (pair->client) {
		fill(end->buffer, 20, 1);
		post(end, IBV_WR_RDMA_WRITE, 0, 20);
		post(end, IBV_WR_RDMA_READ, MIB, MIB);
		post(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 2 * MIB, 8);
		end->srqn = scene.own_srqn;
		build(&request, end, IBV_WR_RDMA_WRITE, 0, 20);
		aim(&request, scene.own.address + 3 * MIB, scene.own.rkey);
		submit(end, &request);
		for (int i = 0; i < 4; i++)
			expect_send(&scene, IBV_WC_SUCCESS);
	}
	meet_end(end);
	assert_true(holds(end->buffer, 20, 1) &&
		    holds(end->buffer + MIB, MIB, 2));
	assert_true(pair->client ? holds(end->buffer + 3 * MIB, 20, 1) :
				   end->buffer[2 * MIB] == 1);
	end_scene(&scene);
}

PAIR_TEST(an_error_in_one_process_fails_the_target_for_all_that_opened_it)
{
	struct request request;
	struct scene scene;
	struct end *end = &scene.end, opened;

	set_scene(&scene, pair);
	opened = *end;
	opened.qp = pair->client ? open_target(&scene, end->peer.qpn) : end->qp;
	assert_non_null(opened.qp);
	if (pair->client) {
		assert_int_equal(state_of(&opened), IBV_QPS_RTS);
		end->srqn = scene.own_srqn;
		build(&request, end, IBV_WR_RDMA_WRITE, 0, 8);
		aim(&request, scene.own.address, scene.own.rkey + 1);
		submit(end, &request);
		expect_send(&scene, IBV_WC_REM_ACCESS_ERR);
	} else {
		assert_ptr_equal(
			expect_event(end, IBV_EVENT_QP_ACCESS_ERR).element.qp,
			end->qp);
	}
	meet_end(end);
	assert_int_equal(state_of(&opened), IBV_QPS_ERR);

	/* A reset in either process makes it new in both. */
	reconnect(end);
	post_recv(end, 0, 8);
	if (pair->client) {
		post(end, IBV_WR_SEND, 8, 8);
		succeed(end);
		assert_int_equal(ibv_destroy_qp(opened.qp), 0);
	}
	end_scene(&scene);
}

PAIR_TEST(a_target_that_was_reset_executes_nothing_old)
{
	struct scene scene;

	set_scene(&scene, pair);
	reset_with_unread_sends(&scene.end);
	end_scene(&scene);
}

/* The client resets both QPs, and uses the same PSN again, while the server cannot look. */
PAIR_TEST(a_reset_cuts_off_what_waits_for_a_stopped_srq)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD
	};
	struct scene scene;
	struct end *end = &scene.end, target;

	set_scene(&scene, pair);
	if (!pair->client) {
		post_recv(end, 0, 8);
		post_recv(end, 0, 8);
		assert_int_equal(succeed(end).byte_len, 1);
		meet_end(end);
		assert_int_equal(succeed(end).byte_len, 3);
		end_scene(&scene);
		return;
	}
	init.xrcd = scene.xrcd;
	target = *end;
	target.qp = ibv_create_qp_ex(end->context, &init);
	assert_non_null(target.qp);
	target.attr.dest_qp_num = end->qp->qp_num;
	end->attr.dest_qp_num = target.qp->qp_num;
	end->attr.timeout = 16;
	for (size_t length = 1; length <= 3; length++) {
		move_qp(end, IBV_QPS_RESET);
		move_qp(&target, IBV_QPS_RESET);
		move_to_rts(&target);
		move_to_rts(end);
		post(end, IBV_WR_SEND, 0, length);
		if (length == 1) {
			expect_send(&scene, IBV_WC_SUCCESS);
			meet_end(end);
			stop_peer(pair);
		}
	}
	kill(pair->peer_pid, SIGCONT);
	expect_send(&scene, IBV_WC_SUCCESS);
	assert_int_equal(ibv_destroy_qp(target.qp), 0);
	end_scene(&scene);
}

PAIR_TEST(a_target_lives_until_its_last_opening_closes)
{
	struct scene scene;
	struct end *end = &scene.end;
	struct ibv_qp *opened;

	set_scene(&scene, pair);
	if (!pair->client) {
		expect_own_death(pair, SIGKILL);
		meet(pair);
		raise(SIGKILL);
	}
	expect_failure(open_target(&scene, end->peer.qpn + 1), EINVAL);
	opened = open_target(&scene, end->peer.qpn);
	assert_non_null(opened);
	meet(pair);
	await_peer_exit(pair);

	end->srqn = scene.own_srqn;
	fill(end->buffer, 100, 1);
	post_recv(end, MIB, 100);
	post_recv(end, 2 * MIB, 100);
	post(end, IBV_WR_SEND, 0, 100);
	expect_send(&scene, IBV_WC_SUCCESS);
	assert_true(succeed(end).wr_id == MIB &&
		    holds(end->buffer + MIB, 100, 1));

	/* The back end may take a moment to close what the dead one had open. */
	do
		assert_int_equal(ibv_destroy_qp(opened), 0);
	while ((opened = open_target(&scene, end->peer.qpn)));
	post(end, IBV_WR_SEND, 0, 100);
	expect_send(&scene, IBV_WC_RETRY_EXC_ERR);
	assert_true(is_zero(end->buffer + 2 * MIB, 100));
	close_scene(&scene);
}

PAIR_TEST(an_srq_outside_the_domain_gets_nothing)
{
	struct ibv_xrcd *foreign;
	struct ibv_srq *inside;
	struct scene scene;
	struct end *end = &scene.end;
	uint32_t numbers[2] = { 0, 0x400000 };

	set_scene(&scene, pair);
	foreign = open_domain(end->context, -1, O_CREAT);
	assert_non_null(foreign);
	inside = end->init.srq;
	end->init.srq = create_srq(end, foreign, &numbers[0]);
	post_recv(end, 0, 8);
	trade(pair, numbers, sizeof(numbers));
	for (int i = 0; i < 2; i++) {
		reconnect(end);
		end->srqn = numbers[i];
		if (pair->client) {
			double start = seconds();

			post(end, IBV_WR_SEND, 0, 8);
			expect_send(&scene, IBV_WC_RETRY_EXC_ERR);
			assert_true(seconds() - start >= retry_budget(end));
		}
	}
	meet_end(end);
	expect_silence(end, 0);
	assert_int_equal(ibv_destroy_srq(end->init.srq), 0);
	assert_int_equal(ibv_close_xrcd(foreign), 0);
	end->init.srq = inside;
	end_scene(&scene);
}
