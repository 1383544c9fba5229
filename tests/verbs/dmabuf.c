// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Regions of dma-bufs. These tests need /dev/udmabuf, and run only if VERBS_DMABUF is set. */
#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "warm.h"

#define IOVA 0x70000000

/* Returns a dma-buf of 2 MiB, and the program's own view of its pages. */
static int make_dmabuf(uint8_t **view)
{
	int memfd = memfd_create("pages", MFD_ALLOW_SEALING);
	int device = open("/dev/udmabuf", O_RDWR), fd;

	assert_return_code(device, errno);
	assert_int_equal(ftruncate(memfd, 2 * MIB), 0);
	assert_int_equal(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	*view = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, memfd,
		     0);
	fd = ioctl(device, UDMABUF_CREATE,
		   &(struct udmabuf_create){ .memfd = memfd, .size = 2 * MIB });
	assert_return_code(fd, errno);
	close(memfd);
	close(device);
	return fd;
}

static bool has_mapped_a_dmabuf(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	bool found = false;
	char line[512];

	while (fgets(line, sizeof(line), maps))
		found |= strstr(line, " /dmabuf") != NULL;
	fclose(maps);
	return found;
}

PAIR_TEST(a_region_serves_both_ends_of_every_request_and_outlives_its_descriptor)
{
	size_t offset = 64 * KIB + 24;
	struct request request;
	struct ibv_mr *mr;
	struct end end;
	uint8_t *view;
	int fd = make_dmabuf(&view);

	open_connected(&end, pair);
	mr = ibv_reg_dmabuf_mr(end.pd, offset, MIB, IOVA + 24, fd, ALL_ACCESS);
	assert_non_null(mr);
	close(fd);
	end.peer.rkey = mr->rkey;
	trade(pair, &end.peer.rkey, sizeof(end.peer.rkey));
	/* More than once, as a later request would be placed directly. */
	for (unsigned int round = 1; round <= 4; round++) {
		bool reads = round % 2;

		if (pair->client != reads)
			fill(view + offset, MIB, round);
		meet_end(&end);
		if (pair->client) {
			build(&request, &end,
			      reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 0,
			      MIB);
			request.sge =
				(struct ibv_sge){ IOVA + 24, MIB, mr->lkey };
			aim(&request, IOVA + 24, end.peer.rkey);
			submit(&end, &request);
			succeed(&end);
		}
		meet_end(&end);
		assert_true(holds(view + offset, MIB, round));
		meet_end(&end);
	}
	assert_true(is_zero(view, offset) &&
		    is_zero(view + offset + MIB, MIB - offset));
	assert_true(has_mapped_a_dmabuf());
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_false(has_mapped_a_dmabuf());
	finish(&end);
}

PAIR_TEST(a_wrong_registration_is_refused)
{
	struct end end;
	uint8_t *view;
	int fd = make_dmabuf(&view), file = memfd_create("no dma-buf", 0);

	open_end(&end, pair);
	assert_int_equal(ftruncate(file, MIB), 0);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 0, MIB, 0, file, 0), EINVAL);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 0, MIB, 0, -1, 0), EBADF);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 0, 0, 0, fd, 0), EINVAL);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, MIB, MIB + 1, 0, fd, 0),
		       EINVAL);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 3 * MIB, 1, 0, fd, 0), EINVAL);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 8, MIB, 0, fd, 0), EINVAL);
	expect_failure(ibv_reg_dmabuf_mr(end.pd, 0, MIB, 0, fd,
					 IBV_ACCESS_ON_DEMAND),
		       EINVAL);
	assert_false(has_mapped_a_dmabuf());
	close_end(&end);
}

#ifdef HAVE_RELEASE_65
PAIR_TEST(device_memory_is_exported_and_registered_again)
{
	struct ibv_mr_init_attr attr = { .length = 4 * KIB,
					 .access = ALL_ACCESS,
					 .comp_mask =
						 IBV_REG_MR_MASK_FD |
						 IBV_REG_MR_MASK_FD_OFFSET |
						 IBV_REG_MR_MASK_IOVA };
	struct ibv_mr *mr;
	struct ibv_dm *dm;
	struct end end;

	open_connected(&end, pair);
	dm = ibv_alloc_dm(end.context,
			  &(struct ibv_alloc_dm_attr){ .length = 5000 });
	assert_non_null(dm);
	attr.fd = ibv_dm_export_dmabuf_fd(dm);
	mr = ibv_reg_mr_ex(end.pd, &attr);
	assert_non_null(mr);
	end.peer = (struct remote){ .rkey = mr->rkey };
	trade(pair, &end.peer, sizeof(end.peer));
	fill(end.buffer, 4 * KIB, pair->client);
	post(&end, IBV_WR_RDMA_WRITE, 0, 4 * KIB);
	succeed(&end);
	meet_end(&end);
	assert_int_equal(ibv_memcpy_from_dm(end.buffer, dm, 0, 4 * KIB), 0);
	assert_true(holds(end.buffer, 4 * KIB, !pair->client));
	assert_false(ibv_dereg_mr(mr) || close(attr.fd) || ibv_free_dm(dm));
	finish(&end);
}
#endif
