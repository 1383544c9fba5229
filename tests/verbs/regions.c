// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Every kind of memory, and every kind of region over it. */
#include <fcntl.h>
#include <sys/mman.h>

#include "end.h"
#include "inspect.h"
#include "warm.h"

#define LENGTH (100 * KIB)
#define GIB (1024 * MIB)

/* Both ends call it with their own region, and the client uses the server's. */
static void access_remotely(struct end *end, enum ibv_wr_opcode opcode,
			    uint64_t iova, uint32_t rkey,
			    enum ibv_wc_status status)
{
	struct remote target = { iova, rkey, 0 };
	struct request request;

	meet_end(end);
	trade(end->pair, &target, sizeof(target));
	if (end->pair->client) {
		build(&request, end, opcode, 0, LENGTH);
		aim(&request, target.address, target.rkey);
		submit(end, &request);
		expect(end, status);
	} else if (status != IBV_WC_SUCCESS) {
		expect_event(end, IBV_EVENT_QP_ACCESS_ERR);
	}
	if (status != IBV_WC_SUCCESS)
		reconnect(end);
	meet_end(end);
}

/* The client writes into the server's region, which is at @memory there. */
static void write_into(struct end *end, const uint8_t *memory, uint64_t iova,
		       const struct ibv_mr *mr)
{
	static unsigned int seed;

	assert_non_null(mr);
	fill(end->buffer, LENGTH, ++seed);
	access_remotely(end, IBV_WR_RDMA_WRITE, iova, mr->rkey, IBV_WC_SUCCESS);
	assert_true(end->pair->client || holds(memory, LENGTH, seed));
}

static void register_and_write(struct end *end, uint8_t *memory, int access)
{
	struct ibv_mr *mr =
		register_memory(end, memory, LENGTH, ALL_ACCESS | access);

	write_into(end, memory, (uintptr_t)memory, mr);
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

static uint8_t *map_file(int fd, int flags)
{
	void *memory;

	assert_return_code(ftruncate(fd, LENGTH), errno);
	memory = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, flags, fd, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

PAIR_TEST(any_ordinary_memory_registers)
{
	static uint8_t global[LENGTH];
	uint8_t stack[LENGTH], *heap = malloc(LENGTH + 3),
			       *huge = map_memory(4 * MIB),
			       *read_only = map_memory(LENGTH);
	FILE *file = tmpfile();
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	register_and_write(&end, global, 0);
	register_and_write(&end, stack, 0);
	register_and_write(&end, heap + 3, 0);
	register_and_write(&end, map_file(fileno(file), MAP_PRIVATE), 0);
	register_and_write(&end,
			   map_file(memfd_create("shared", 0), MAP_SHARED), 0);
	madvise(huge, 4 * MIB, MADV_HUGEPAGE);
	register_and_write(&end, huge + 2 * MIB - 100, 0);
	/* The kernel pins no file's pages for writing, but these are not pinned. */
	register_and_write(&end, map_file(fileno(file), MAP_SHARED),
			   IBV_ACCESS_ON_DEMAND);

	fill(read_only, LENGTH, 77);
	mprotect(read_only, LENGTH, PROT_READ);
	mr = register_memory(&end, read_only, LENGTH, IBV_ACCESS_REMOTE_READ);
	access_remotely(&end, IBV_WR_RDMA_READ, (uintptr_t)read_only, mr->rkey,
			IBV_WC_SUCCESS);
	assert_true(!pair->client || holds(end.buffer, LENGTH, 77));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	fclose(file);
	free(heap);
	finish(&end);
}

PAIR_TEST(a_file_cut_short_and_a_range_unmapped_crash_nobody)
{
	int fd = memfd_create("shrinking", 0);
	uint8_t *memory = map_file(fd, MAP_SHARED);
	enum ibv_wc_status status;
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	/* The module has pinned the pages, and so still has them. */
	status = is_embedded() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS;
	mr = register_memory(&end, memory, LENGTH, ALL_ACCESS);
	assert_return_code(ftruncate(fd, 0), errno);
	access_remotely(&end, IBV_WR_RDMA_WRITE, (uintptr_t)memory, mr->rkey,
			status);
	munmap(memory, LENGTH);
	access_remotely(&end, IBV_WR_RDMA_READ, (uintptr_t)memory, mr->rkey,
			status);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(regions_answer_to_an_iova_or_to_zero)
{
	const uint64_t iova = 0x123400000008;
	struct ibv_mr *mr;
	struct end end;
	uint8_t *memory;

	open_connected(&end, pair);
	memory = end.buffer + MIB + 8;
	expect_failure(ibv_reg_mr_iova(end.pd, memory, LENGTH, iova + 1,
				       ALL_ACCESS),
		       EINVAL);
	mr = ibv_reg_mr_iova(end.pd, memory, LENGTH, iova, ALL_ACCESS);
	write_into(&end, memory, iova, mr);
	access_remotely(&end, IBV_WR_RDMA_WRITE, (uintptr_t)memory, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_dereg_mr(mr), 0);

	mr = register_memory(&end, memory, LENGTH,
			     ALL_ACCESS | IBV_ACCESS_ZERO_BASED);
	write_into(&end, memory, 0, mr);
	access_remotely(&end, IBV_WR_RDMA_WRITE, 1, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(reregistering_changes_what_is_asked_and_a_refusal_nothing)
{
	struct ibv_pd *other_pd;
	uint8_t *first, *second;
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	other_pd = ibv_alloc_pd(end.context);
	first = end.buffer + MIB;
	second = end.buffer + 2 * MIB;
	mr = register_memory(&end, first, LENGTH, 0);
	access_remotely(&end, IBV_WR_RDMA_WRITE, (uintptr_t)first, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL,
				      NULL, 0, ALL_ACCESS),
			 0);
	write_into(&end, first, (uintptr_t)first, mr);

	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				      second, LENGTH, 0),
			 0);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
				      (void *)4096, LENGTH, 0),
			 IBV_REREG_MR_ERR_CMD);
	assert_int_equal(errno, EFAULT);
	access_remotely(&end, IBV_WR_RDMA_WRITE, (uintptr_t)first, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	write_into(&end, second, (uintptr_t)second, mr);

	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, other_pd,
				      NULL, 0, 0),
			 0);
	access_remotely(&end, IBV_WR_RDMA_WRITE, (uintptr_t)second, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_dealloc_pd(other_pd), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_dealloc_pd(other_pd), 0);
	finish(&end);
}

PAIR_TEST(a_null_region_reads_as_zeroes_and_swallows_writes)
{
	struct request request;
	struct ibv_sge list[3];
	struct ibv_mr *null;
	struct end end;

	open_connected(&end, pair);
	null = ibv_alloc_null_mr(end.pd);
	assert_non_null(null);
	fill(end.buffer, 3 * LENGTH, pair->client);
	for (size_t i = 0; i < 3; i++)
		list[i] = piece(&end, i * LENGTH, LENGTH);
	list[pair->client].lkey = null->lkey;
	if (pair->client) {
		build(&request, &end, IBV_WR_SEND, 0, 0);
		request.wr.sg_list = list;
		request.wr.num_sge = 3;
		submit(&end, &request);
	} else {
		post_recv_list(&end, 0, list, 3);
	}
	assert_int_equal(succeed(&end).byte_len, 3 * LENGTH);
	assert_true(pair->client || (holds(end.buffer, LENGTH, 0) &&
				     is_zero(end.buffer + LENGTH, LENGTH)));
	access_remotely(&end, IBV_WR_RDMA_READ, 0, null->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_dereg_mr(null), 0);
	finish(&end);
}

PAIR_TEST(device_memory_is_reached_by_copies_and_by_peers)
{
	struct ibv_alloc_dm_attr attr = { .length = 2 * LENGTH };
	const int access = ALL_ACCESS | IBV_ACCESS_ZERO_BASED;
	struct ibv_device_attr_ex device;
	struct ibv_dm *dm;
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	dm = ibv_alloc_dm(end.context, &attr);
	assert_non_null(dm);
	assert_int_equal(ibv_query_device_ex(end.context, NULL, &device), 0);
	attr.length = device.max_dm_size - LENGTH;
	expect_failure(ibv_alloc_dm(end.context, &attr), ENOMEM);
	expect_failure(ibv_reg_dm_mr(end.pd, dm, LENGTH, LENGTH + 4, access),
		       EINVAL);
	expect_failure(ibv_reg_dm_mr(end.pd, dm, 0, LENGTH, ALL_ACCESS),
		       EINVAL);
	mr = ibv_reg_dm_mr(end.pd, dm, LENGTH, LENGTH, access);
	assert_non_null(mr);

	fill(end.buffer, LENGTH, pair->client);
	assert_int_equal(ibv_memcpy_to_dm(dm, LENGTH + 4, end.buffer, LENGTH),
			 EFAULT);
	assert_int_equal(ibv_memcpy_to_dm(dm, LENGTH, end.buffer, LENGTH), 0);
	access_remotely(&end, IBV_WR_RDMA_READ, 0, mr->rkey, IBV_WC_SUCCESS);
	assert_true(holds(end.buffer, LENGTH, 0));
	fill(end.buffer, LENGTH, 1);
	access_remotely(&end, IBV_WR_RDMA_WRITE, 0, mr->rkey, IBV_WC_SUCCESS);
	assert_int_equal(ibv_memcpy_from_dm(end.buffer, dm, 0, 2 * LENGTH), 0);
	assert_true(is_zero(end.buffer, LENGTH) &&
		    holds(end.buffer + LENGTH, LENGTH, 1));

	assert_int_equal(ibv_free_dm(dm), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_free_dm(dm), 0);
	attr.length = device.max_dm_size;
	assert_int_equal(ibv_free_dm(ibv_alloc_dm(end.context, &attr)), 0);
	finish(&end);
}

static bool is_resident(void *page)
{
	unsigned char resident;

	assert_return_code(mincore(page, 1, &resident), errno);
	return resident & 1;
}

PAIR_TEST(on_demand_regions_touch_nothing_until_used_and_follow_remapping)
{
	uint8_t *memory = map_memory(GIB);
	struct ibv_sge range;
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	mr = register_memory(&end, memory, GIB,
			     ALL_ACCESS | IBV_ACCESS_ON_DEMAND);
	range = (struct ibv_sge){ (uintptr_t)memory + GIB / 2, LENGTH,
				  mr->lkey };
	assert_false(is_resident(memory + GIB / 2));
	assert_int_equal(ibv_advise_mr(end.pd,
				       IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
				       IBV_ADVISE_MR_FLAG_FLUSH, &range, 1),
			 0);
	assert_true(is_resident(memory + GIB / 2));
	range.addr += GIB;
	assert_int_equal(ibv_advise_mr(end.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0,
				       &range, 1),
			 EFAULT);
	range = piece(&end, 0, 8);
	assert_int_equal(ibv_advise_mr(end.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0,
				       &range, 1),
			 EINVAL);

	write_into(&end, memory, (uintptr_t)memory, mr);
	assert_ptr_equal(mmap(memory, LENGTH, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 memory);
	write_into(&end, memory, (uintptr_t)memory, mr);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(an_implicit_region_covers_memory_mapped_later)
{
	struct ibv_mr *mr;
	struct end end;
	uint8_t *later;

	open_connected(&end, pair);
	mr = register_memory(&end, NULL, SIZE_MAX,
			     ALL_ACCESS | IBV_ACCESS_ON_DEMAND);
	later = map_memory(LENGTH);
	write_into(&end, later, (uintptr_t)later, mr);
	access_remotely(&end, IBV_WR_RDMA_WRITE, 0, mr->rkey,
			IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(large_queues_cost_only_what_is_used)
{
	struct ibv_device_attr device;
	long before;
	struct end end;

	open_end(&end, pair);
	assert_int_equal(ibv_query_device(end.context, &device), 0);
	before = touched_kib();
	assert_int_equal(ibv_resize_cq(end.cq, device.max_cqe), 0);
	add_srq(&end, device.max_srq_wr);
	end.init.cap.max_send_wr = device.max_qp_wr;
	connect_end(&end);
	ping_pong(&end, 100, 8);
	/* They come to over 350 MiB. AddressSanitizer itself touches an eighth. */
	assert_true(touched_kib() - before < 80 * 1024);
	finish(&end);
}
