// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Many processes and many channels on one service, all under the usual limit on descriptors. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "census.h"
#include "rounds.h"

#define MOST_RANKS 256
#define FILES 1024
#define SLOT 64

static struct {
	pthread_barrier_t barrier;
	uint32_t qpns[MOST_RANKS][MOST_RANKS];
} * job;

/* Even root then cannot raise the limit, nor exceed it with descriptors that are in flight. */
static void limit_descriptors(void)
{
	assert_return_code(setrlimit(RLIMIT_NOFILE,
				     &(struct rlimit){ FILES, FILES }),
			   errno);
}

/* The service is then started by one of the test's processes, and has their limit. */
static void start_limited_service(void)
{
	struct rlimit files;

	limit_descriptors();
	wait_until(!end_service());
	assert_int_equal(access("/dev/infiniband", F_OK), 0);
	assert_return_code(prlimit(find_service(), RLIMIT_NOFILE, NULL, &files),
			   errno);
	assert_int_equal(files.rlim_max, FILES);
}

static void make_qps(struct end *ends, const struct end *model,
		     unsigned int rank, unsigned int ranks)
{
	bool has_one = model->init.qp_type == IBV_QPT_UD;

	for (unsigned int peer = 0; peer < ranks; peer++) {
		ends[peer] = *model;
		ends[peer].qp =
			has_one && peer ?
				ends[0].qp :
				ibv_create_qp(model->pd, &ends[peer].init);
		assert_non_null(ends[peer].qp);
		job->qpns[rank][peer] = ends[peer].qp->qp_num;
	}
	pthread_barrier_wait(&job->barrier);
	for (unsigned int peer = 0; peer < ranks; peer++) {
		ends[peer].attr.dest_qp_num = ends[peer].peer.qpn =
			job->qpns[peer][rank];
		if (!has_one || !peer)
			move_to_rts(&ends[peer]);
		ends[peer].ah = ends[0].ah;
		post_recv(&ends[peer], (size_t)(1 + peer) * SLOT, SLOT);
	}
	pthread_barrier_wait(&job->barrier);
}

static void run_rank(struct pair *pair, enum ibv_qp_type type,
		     unsigned int rank, unsigned int ranks)
{
	static struct end model, ends[MOST_RANKS];
	size_t header = type == IBV_QPT_UD ? GRH : 0;
	bool has_heard[MOST_RANKS] = {};

	open_typed(&model, pair, type);
	assert_int_equal(ibv_resize_cq(model.cq, 2 * MOST_RANKS), 0);
	model.init.cap.max_send_wr = model.init.cap.max_recv_wr =
		type == IBV_QPT_UD ? ranks : 1;
	/* Every rank waits long for its turn on a core. */
	model.attr.timeout = 22;
	make_qps(ends, &model, rank, ranks);
	memcpy(model.buffer, &rank, sizeof(rank));
	for (unsigned int i = 0; i < ranks; i++)
		post(&ends[(rank + i) % ranks], IBV_WR_SEND, 0, sizeof(rank));
	for (unsigned int i = 0; i < 2 * ranks; i++) {
		struct ibv_wc wc = sleep_for_completion(&model);
		unsigned int sender;

		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		if (!(wc.opcode & IBV_WC_RECV))
			continue;
		memcpy(&sender, model.buffer + wc.wr_id + header,
		       sizeof(sender));
		assert_true(sender < ranks && !has_heard[sender]);
		has_heard[sender] = true;
	}
	pthread_barrier_wait(&job->barrier);
	_exit(EXIT_SUCCESS);
}

static void all_to_all(struct pair *pair, enum ibv_qp_type type,
		       unsigned int ranks)
{
	pthread_barrierattr_t shared;
	int status;

	if (pair->client)
		return;
	pair->terms->extra_seconds = (int)ranks;
	start_limited_service();
	job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, ranks);
	for (unsigned int rank = 0; rank < ranks; rank++)
		if (!fork())
			run_rank(pair, type, rank, ranks);
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
}

PAIR_TEST(of_64_runs_all_to_all_by_rc)
{
	all_to_all(pair, IBV_QPT_RC, 64);
}

PAIR_TEST(of_64_runs_all_to_all_by_ud)
{
	all_to_all(pair, IBV_QPT_UD, 64);
}

PAIR_TEST(of_256_runs_all_to_all_by_rc)
{
	all_to_all(pair, IBV_QPT_RC, MOST_RANKS);
}

PAIR_TEST(of_256_runs_all_to_all_by_ud)
{
	all_to_all(pair, IBV_QPT_UD, MOST_RANKS);
}

PAIR_TEST(of_channels_and_links_costs_the_service_no_descriptor)
{
	struct census before;
	struct end end;

	open_end(&end, pair);
	introduce(&end);
	before = take_census();
	meet(pair);
	move_to_rts(&end);
	for (int i = 0; i < 300; i++) {
		struct ibv_comp_channel *channel =
			ibv_create_comp_channel(end.context);

		assert_non_null(channel);
		assert_non_null(
			ibv_create_cq(end.context, 1, NULL, channel, 0));
	}
	meet(pair);
	ping_pong(&end, 3, 8);
	wait_until(take_census().held[BACK_END_FILES] <=
		   before.held[BACK_END_FILES]);
	meet(pair);
	_exit(EXIT_SUCCESS);
}
