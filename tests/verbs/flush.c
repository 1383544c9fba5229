// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* ibv_wr_flush(), which libibverbs has from release 45 on. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "warm.h"

#ifdef HAVE_IBV_WR_FLUSH

#define FLUSH_ACCESS (IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT)

/* Returns a region of a shared file, and aims the peer at it. */
static struct ibv_mr *open_on_file(struct end *end, struct pair *pair,
				   int qp_access, int mr_access)
{
	FILE *file = tmpfile();
	struct ibv_mr *mr;
	void *memory;

	open_end(end, pair);
	end->send_ops = IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_RDMA_WRITE;
	end->attr.qp_access_flags |= qp_access;
	connect_end(end);

	assert_int_equal(ftruncate(fileno(file), MIB), 0);
	memory = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED,
		      fileno(file), 0);
	fclose(file);
	mr = register_memory(end, memory, MIB, ALL_ACCESS | mr_access);
	end->peer.address = (uintptr_t)memory;
	end->peer.rkey = mr->rkey;
	trade(pair, &end->peer, sizeof(end->peer));
	return mr;
}

static void flush(struct end *end, size_t offset, size_t length, uint8_t type,
		  uint8_t level)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_flush(qp, end->peer.rkey, end->peer.address + offset, length,
		     type, level);
	assert_int_equal(ibv_wr_complete(qp), 0);
}

static void close_file(struct end *end, struct ibv_mr *mr)
{
	meet_end(end);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(end);
}

PAIR_TEST(a_flush_completes_after_the_writes_before_it)
{
	struct end end;
	struct ibv_mr *mr =
		open_on_file(&end, pair, FLUSH_ACCESS, FLUSH_ACCESS);

	if (pair->client) {
		fill(end.buffer, MIB, 1);
		post(&end, IBV_WR_RDMA_WRITE, 0, MIB);
		flush(&end, 100, 5000, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
		flush(&end, 100, 5000, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE);
		flush(&end, 0, 0, IBV_FLUSH_PERSISTENT, IBV_FLUSH_MR);
		assert_int_equal(succeed(&end).opcode, IBV_WC_RDMA_WRITE);
		for (int i = 0; i < 3; i++)
			assert_int_equal(succeed(&end).opcode, IBV_WC_FLUSH);
	}
	meet_end(&end);
	assert_true(pair->client || holds(mr->addr, MIB, 1));
	close_file(&end, mr);
}

static _Atomic bool holds_msync, is_in_msync;

/* This stands between the provider and libc. */
__attribute__((visibility("default"))) int msync(void *address, size_t length,
						 int flags)
{
	is_in_msync = true;
	wait_until(!holds_msync);
	return (int)syscall(SYS_msync, address, length, flags);
}

PAIR_TEST(a_slow_disk_holds_up_no_verb)
{
	struct end end;
	struct ibv_mr *mr =
		open_on_file(&end, pair, FLUSH_ACCESS, FLUSH_ACCESS);

	holds_msync = true;
	meet_end(&end);
	if (pair->client) {
		flush(&end, 0, 0, IBV_FLUSH_PERSISTENT, IBV_FLUSH_MR);
		assert_int_equal(succeed(&end).opcode, IBV_WC_FLUSH);
	} else {
		/* The module's pages are pinned, and so are not written through. */
		wait_until(is_in_msync || !is_embedded());
		post_recv(&end, 0, 8);
		assert_int_equal(state_of(&end), IBV_QPS_RTS);
		holds_msync = false;
	}
	close_file(&end, mr);
}

static void expect_refusal(struct pair *pair, int qp_access, int mr_access,
			   size_t length, enum ibv_wc_status status)
{
	struct end end;
	struct ibv_mr *mr = open_on_file(&end, pair, qp_access, mr_access);

	if (pair->client) {
		flush(&end, 0, length, IBV_FLUSH_PERSISTENT, IBV_FLUSH_RANGE);
		expect(&end, status);
	}
	close_file(&end, mr);
}

PAIR_TEST(a_flush_needs_the_qps_leave_and_the_regions_and_must_fit)
{
	expect_refusal(pair, IBV_ACCESS_FLUSH_GLOBAL, FLUSH_ACCESS, 8,
		       IBV_WC_REM_INV_REQ_ERR);
	expect_refusal(pair, FLUSH_ACCESS, IBV_ACCESS_FLUSH_GLOBAL, 8,
		       IBV_WC_REM_ACCESS_ERR);
	expect_refusal(pair, FLUSH_ACCESS, FLUSH_ACCESS, MIB + 1,
		       IBV_WC_REM_ACCESS_ERR);
}

#endif
