// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Parent and thread domains, and importing. */
#include <sys/socket.h>

#include "end.h"

static void *count_alloc(struct ibv_pd *pd, void *count, size_t size,
			 size_t alignment, uint64_t type)
{
	void *memory;

	++*(int *)count;
	return posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static void count_free(struct ibv_pd *pd, void *count, void *memory,
		       uint64_t type)
{
	--*(int *)count;
	free(memory);
}

PAIR_TEST(a_parent_domain_supplies_the_queues_and_shares_its_pds_keys)
{
	struct ibv_parent_domain_init_attr attr = {
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = count_alloc,
		.free = count_free,
	};
	struct ibv_cq_init_attr_ex cq = {
		.cqe = 8, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD
	};
	struct end base, end;
	int allocations = 0;

	open_end(&base, pair);
	attr.pd = base.pd;
	attr.td = ibv_alloc_td(base.context, &(struct ibv_td_init_attr){});
	attr.pd_context = &allocations;
	end = base;
	end.pd = cq.parent_domain =
		ibv_alloc_parent_domain(base.context, &attr);
	assert_true(attr.td && end.pd);
	end.cq = end.init.send_cq = end.init.recv_cq =
		ibv_cq_ex_to_cq(ibv_create_cq_ex(base.context, &cq));
	assert_int_equal(allocations, 1);
	add_srq(&end, 4);
	assert_int_equal(allocations, 2);
	end.send_ops = IBV_QP_EX_WITH_SEND;
	connect_end(&end);
	assert_true(allocations > 2);
	ping_pong(&end, 100, 5000);
	meet_end(&end);

	assert_int_equal(ibv_dealloc_pd(end.pd), EBUSY);
	assert_false(ibv_destroy_qp(end.qp) || ibv_destroy_srq(end.init.srq) ||
		     ibv_destroy_cq(end.cq));
	assert_int_equal(allocations, 0);
	assert_int_equal(ibv_dealloc_td(attr.td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(end.pd), 0);
	assert_int_equal(ibv_dealloc_td(attr.td), 0);
	close_end(&base);
}

PAIR_TEST(imports_work_on_after_the_first_context_has_closed)
{
	struct ibv_context *first = open_device();
	struct ibv_pd *pd = ibv_alloc_pd(first);
	struct end defaults, end;
	struct ibv_mr *mr;

	open_end(&defaults, pair);
	end = defaults;
	end.buffer = map_memory(BUFFER_SIZE);
	mr = ibv_reg_mr(pd, end.buffer, BUFFER_SIZE, ALL_ACCESS);
	end.context = ibv_import_device(dup(first->cmd_fd));
	assert_non_null(end.context);
	end.pd = ibv_import_pd(end.context, pd->handle);
	expect_failure(ibv_import_mr(end.pd, mr->handle + 100), ENOENT);
	end.mr = ibv_import_mr(end.pd, mr->handle);
	assert_true(end.mr && end.mr->rkey == mr->rkey &&
		    end.mr->length == BUFFER_SIZE);
	ibv_unimport_mr(mr);
	ibv_unimport_pd(pd);
	ibv_close_device(first);

	end.channel = ibv_create_comp_channel(end.context);
	end.cq = end.init.send_cq = end.init.recv_cq =
		ibv_create_cq(end.context, 8, NULL, end.channel, 0);
	connect_end(&end);
	ping_pong(&end, 100, 5000);
	finish(&end);
	close_end(&defaults);
}

PAIR_TEST(an_import_into_another_process_is_refused)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET,
				  SCM_RIGHTS } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &byte,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	struct end end;
	int fd;

	open_connected(&end, pair);
	memcpy(control.room + CMSG_LEN(0), &end.context->cmd_fd, sizeof(fd));
	assert_int_equal(sendmsg(pair->socket, &message, 0), 1);
	assert_int_equal(recvmsg(pair->socket, &message, 0), 1);
	memcpy(&fd, control.room + CMSG_LEN(0), sizeof(fd));
	expect_failure(ibv_import_device(fd), EOPNOTSUPP);
	ping_pong(&end, 10, 100);
	finish(&end);
}
