// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making and destroying objects: the limits of one, and every refusal's errno. */
#include <sys/mman.h>

#include "end.h"

PAIR_TEST(the_port_is_active_and_addressed)
{
	struct ibv_context *context = open_device();
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;
	union ibv_gid gid;
	__be16 pkey;

	assert_int_equal(ibv_query_device_ex(context, NULL, &device), 0);
	assert_int_equal(device.orig_attr.node_guid,
			 ibv_get_device_guid(context->device));
	assert_int_equal(device.orig_attr.atomic_cap, IBV_ATOMIC_HCA);
	assert_int_equal(ibv_query_port(context, 1, &port), 0);
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, here.is_roce ?
						  IBV_LINK_LAYER_ETHERNET :
						  IBV_LINK_LAYER_INFINIBAND);
	assert_int_equal(ibv_query_gid(context, 1, 0, &gid), 0);
	assert_int_equal(gid.global.interface_id, device.orig_attr.node_guid);
	assert_int_equal(ibv_query_gid(context, 1, port.gid_tbl_len - 1, &gid),
			 0);
	assert_true(is_zero(gid.raw, sizeof(gid)));
	assert_int_equal(ibv_query_pkey(context, 1, 0, &pkey), 0);
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_query_port(context, 0, &port), EINVAL);
	assert_int_equal(ibv_query_port(context, 2, &port), EINVAL);
	ibv_close_device(context);
}

PAIR_TEST(bad_regions_are_refused)
{
	size_t page = getpagesize();
	uint8_t *pages = map_memory(3 * page);
	struct end end;

	open_end(&end, pair);
	expect_failure(ibv_reg_mr(end.pd, pages, 8, IBV_ACCESS_REMOTE_WRITE),
		       EINVAL);
	expect_failure(ibv_reg_mr(end.pd, pages, 8, IBV_ACCESS_REMOTE_ATOMIC),
		       EINVAL);
	expect_failure(ibv_reg_mr(end.pd, pages, 8, 1 << 15), EINVAL);
	expect_failure(ibv_reg_mr(end.pd, pages, 0, 0), EINVAL);
	expect_failure(ibv_reg_mr(end.pd, pages, SIZE_MAX, 0), EINVAL);
	expect_failure(ibv_reg_mr(end.pd, NULL, 8, 0), EFAULT);

	assert_return_code(mprotect(pages, 3 * page, PROT_READ), errno);
	expect_failure(ibv_reg_mr(end.pd, pages, 8, IBV_ACCESS_LOCAL_WRITE),
		       EFAULT);
	assert_int_equal(
		ibv_dereg_mr(register_memory(
			&end, pages, 8,
			IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING)),
		0);
	munmap(pages + page, page);
	expect_failure(ibv_reg_mr(end.pd, pages, 3 * page, 0), EFAULT);
	close_end(&end);
}

PAIR_TEST(objects_in_use_cannot_be_destroyed)
{
	struct end end;

	open_connected(&end, pair);
	assert_int_equal(ibv_dealloc_pd(end.pd), EBUSY);
	assert_int_equal(ibv_destroy_cq(end.cq), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(end.channel), EBUSY);
	ping_pong(&end, 2, 8);
	finish(&end);
}

PAIR_TEST(numbers_that_were_freed_do_not_come_back_soon)
{
	uint32_t qpns[200], keys[200];
	struct end end;

	open_end(&end, pair);
	for (size_t i = 0; i < ARRAY_SIZE(qpns); i++) {
		struct ibv_mr *mr = register_memory(&end, end.buffer, 8, 0);
		struct ibv_qp *qp = ibv_create_qp(end.pd, &end.init);

		qpns[i] = qp->qp_num;
		keys[i] = mr->rkey;
		for (size_t j = 0; j < i; j++)
			assert_true(qpns[j] != qpns[i] && keys[j] != keys[i]);
		assert_int_equal(ibv_destroy_qp(qp), 0);
		assert_int_equal(ibv_dereg_mr(mr), 0);
	}
	close_end(&end);
}

PAIR_TEST(keys_differ_between_contexts_and_do_not_follow_in_turn)
{
	uint32_t keys[4], peers_keys[4];
	struct ibv_mr *regions[4];
	int same = 0, in_turn = 0;
	struct end end;

	open_end(&end, pair);
	for (int i = 0; i < 4; i++) {
		regions[i] = register_memory(&end, end.buffer, 8, 0);
		keys[i] = peers_keys[i] = regions[i]->rkey;
	}
	trade(pair, peers_keys, sizeof(peers_keys));
	for (int i = 0; i < 4; i++) {
		same += keys[i] == peers_keys[i];
		in_turn += i &&
			   llabs((long long)keys[i] - keys[i - 1]) <= 0x100;
		assert_int_equal(ibv_dereg_mr(regions[i]), 0);
	}
	/* One may by chance. */
	assert_in_range(same, 0, 1);
	assert_int_equal(in_turn, 0);
	close_end(&end);
}

PAIR_TEST(there_is_a_completion_vector_for_each_cpu)
{
	struct ibv_context *context = open_device();

	assert_int_equal(context->num_comp_vectors,
			 sysconf(_SC_NPROCESSORS_CONF));
	for (int vector = 0; vector < context->num_comp_vectors; vector++) {
		struct ibv_cq *cq =
			ibv_create_cq(context, 1, NULL, NULL, vector);

		assert_true(cq && !ibv_destroy_cq(cq));
	}
	assert_int_equal(ibv_close_device(context), 0);
}

#define expect_errno(call, error)               \
	do {                                    \
		errno = 0;                      \
		assert_int_equal(call, error);  \
		assert_int_equal(errno, error); \
	} while (0)

PAIR_TEST(a_verb_that_returns_an_errno_sets_it_too)
{
	struct ibv_qp_attr to_rts = { .qp_state = IBV_QPS_RTS };
	struct ibv_recv_wr *bad, too_long = { .num_sge = 100 };
	struct request request;
	struct end end;

	open_end(&end, pair);
	add_srq(&end, 1);
	end.send_ops = IBV_QP_EX_WITH_SEND;
	introduce(&end);
	build(&request, &end, IBV_WR_SEND, 0, 8);
	expect_errno(try_post(&end, &request), EINVAL);
	ibv_wr_start(ibv_qp_to_qp_ex(end.qp));
	expect_errno(ibv_wr_complete(ibv_qp_to_qp_ex(end.qp)), EINVAL);
	expect_errno(ibv_post_recv(end.qp, &too_long, &bad), EINVAL);
	expect_errno(ibv_post_srq_recv(end.init.srq, &too_long, &bad), EINVAL);
	expect_errno(ibv_modify_qp(end.qp, &to_rts, IBV_QP_STATE), EINVAL);
	expect_errno(ibv_modify_srq(end.init.srq,
				    &(struct ibv_srq_attr){ .srq_limit = 1000 },
				    IBV_SRQ_LIMIT),
		     EINVAL);
	expect_errno(ibv_attach_mcast(end.qp, &(union ibv_gid){}, 0), EINVAL);
	expect_errno(ibv_resize_cq(end.cq, -1), EINVAL);
	expect_errno(ibv_destroy_srq(end.init.srq), EBUSY);
	expect_errno(ibv_destroy_cq(end.cq), EBUSY);
	expect_errno(ibv_dealloc_pd(end.pd), EBUSY);
	close_end(&end);
}

PAIR_TEST(the_largest_queues_work_and_larger_ones_are_refused)
{
	struct ibv_device_attr device;
	struct ibv_qp_cap *cap;
	struct ibv_sge list[64];
	struct request request;
	struct end end;

	open_end(&end, pair);
	assert_int_equal(ibv_query_device(end.context, &device), 0);
	assert_int_equal(device.max_qp_wr, 32768);
	expect_failure(ibv_create_cq(end.context, 0, NULL, NULL, 0), EINVAL);
	expect_failure(ibv_create_cq(end.context, device.max_cqe + 1, NULL,
				     NULL, 0),
		       EINVAL);
	expect_failure(ibv_create_cq(end.context, 1, NULL, NULL,
				     end.context->num_comp_vectors),
		       EINVAL);
	assert_int_equal(ibv_destroy_cq(ibv_create_cq(
				 end.context, device.max_cqe, NULL, NULL, 0)),
			 0);

	cap = &end.init.cap;
	*cap = (struct ibv_qp_cap){ device.max_qp_wr, device.max_qp_wr,
				    device.max_sge, device.max_sge, 512 };
	for (uint32_t *field = &cap->max_send_wr;
	     field <= &cap->max_inline_data; field++) {
		++*field;
		expect_failure(ibv_create_qp(end.pd, &end.init), EINVAL);
		--*field;
	}
	end.attr.max_rd_atomic = device.max_qp_init_rd_atom;
	end.attr.max_dest_rd_atomic = device.max_qp_rd_atom;
	connect_end(&end);

	for (int i = 0; i < device.max_sge; i++)
		list[i] = piece(&end, i, 1);
	if (!pair->client)
		fill(end.buffer, device.max_sge, 1);
	meet_end(&end);
	build(&request, &end, IBV_WR_RDMA_READ, 0, 0);
	request.wr.sg_list = list;
	request.wr.num_sge = device.max_sge;
	for (int i = 0; pair->client && i < device.max_qp_wr; i++)
		submit(&end, &request);
	assert_true(!pair->client || try_post(&end, &request) == ENOMEM);
	for (int i = 0; pair->client && i < device.max_qp_wr; i++)
		succeed(&end);
	assert_true(holds(end.buffer, device.max_sge, 1));
	finish(&end);
}

PAIR_TEST(what_is_not_supported_says_so)
{
	struct ibv_srq_init_attr_ex tagged = {
		.attr = { 1, 1, 0 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_TM,
		.srq_type = IBV_SRQT_TM,
	};
	struct ibv_flow_attr flow = { .size = sizeof(flow), .port = 1 };
	struct end end;

	open_connected(&end, pair);
	expect_failure(ibv_create_srq_ex(end.context, &tagged), EOPNOTSUPP);
	expect_failure(ibv_create_flow(end.qp, &flow), EOPNOTSUPP);
	end.init.qp_type = IBV_QPT_RAW_PACKET;
	expect_failure(ibv_create_qp(end.pd, &end.init), EOPNOTSUPP);
	finish(&end);
}

PAIR_TEST(the_log_names_the_field_and_the_rule_when_asked)
{
	static const char *const wanted[] = {
		"max_send_sge is 99, and the limit is 32",
		"going from RESET to INIT needs IBV_QP_PORT",
		"retry_cnt is 15, not from 0 to 7",
		"has 9 SGEs, and max_send_sge is 8",
		"names no memory region",
		"has 257 inline bytes, and max_inline_data is 256",
	};
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
	struct request request;
	char text[4096] = "";
	struct end end;

	setenv("SOFTHFI_LOG", pair->client ? "info" : "", 1);
	open_connected(&end, pair);
	dup2(log, STDERR_FILENO);
	end.init.cap.max_send_sge = 99;
	ibv_create_qp(end.pd, &end.init);
	build(&request, &end, IBV_WR_SEND, 0, 8);
	request.sge.lkey++;
	try_post(&end, &request);
	request.sge.length = 257;
	request.wr.send_flags |= IBV_SEND_INLINE;
	try_post(&end, &request);
	request.wr.num_sge = 9;
	try_post(&end, &request);
	move_qp(&end, IBV_QPS_RESET);
	end.attr.qp_state = IBV_QPS_INIT;
	ibv_modify_qp(end.qp, &end.attr, TO_INIT & ~IBV_QP_PORT);
	end.attr.retry_cnt = 15;
	ibv_modify_qp(end.qp, &end.attr, TO_RTS);
	dup2(saved, STDERR_FILENO);

	assert_return_code(pread(log, text, sizeof(text) - 1, 0), errno);
	for (size_t i = 0; pair->client && i < ARRAY_SIZE(wanted); i++)
		if (!strstr(text, wanted[i]))
			fail_msg("'%s' is not in:\n%s", wanted[i], text);
	assert_true(pair->client || !*text);
	finish(&end);
}
