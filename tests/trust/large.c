// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Large jobs. Each is done at a quarter of its size too, and must take no more than its
 * share of memory. The times are printed, and left to whoever reads them.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../verbs/inspect.h"
#include "census.h"

#define PROCESSES 64
#define OBJECTS 100000

static long memory_in_use(struct end *end)
{
	return touched_kib() + take_census().held[BACK_END_MEMORY];
}

/* @job makes and uses the objects of a range. They are left for the process's end to free. */
static void grow(struct pair *pair, const char *things, long bytes_each,
		 void (*job)(struct end *end, size_t from, size_t to))
{
	static const size_t sizes[] = { 0, OBJECTS / 4, OBJECTS };
	struct end end;

	pair->terms->extra_seconds = 600;
	open_connected(&end, pair);
	for (int step = 1; step < 3; step++) {
		long count = (long)(sizes[step] - sizes[step - 1]),
		     memory = memory_in_use(&end);
		double start = seconds();

		job(&end, sizes[step - 1], sizes[step]);
		meet(pair);
		memory = (memory_in_use(&end) - memory) * 1024 / count;
		if (pair->client)
			printf("up to %zu %s: %.0f us and %ld bytes each\n",
			       sizes[step], things,
			       (seconds() - start) * 1e6 / (double)count,
			       memory);
		assert_true(memory < bytes_each);
		meet(pair);
	}
	_exit(EXIT_SUCCESS);
}

static void connect_and_write(struct end *end, size_t from, size_t to)
{
	uint64_t *words = (uint64_t *)end->buffer;
	size_t own = end->pair->client ? OBJECTS : 0;

	end->init.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	for (size_t i = from; i < to; i++) {
		connect_end(end);
		words[own + i] = ~i;
		post(end, IBV_WR_RDMA_WRITE, (own + i) * sizeof(*words),
		     sizeof(*words));
		succeed(end);
	}
	meet_end(end);
	for (size_t i = from; i < to; i++)
		assert_true(words[OBJECTS - own + i] == ~i);
}

PAIR_TEST(a_hundred_thousand_qps)
{
	grow(pair, "QPs", 8192, connect_and_write);
}

static void register_and_read(struct end *end, size_t from, size_t to)
{
	static uint32_t keys[OBJECTS];
	uint64_t *words = (uint64_t *)end->buffer;

	for (size_t i = from; i < to; i++) {
		words[1 + i] = ~i;
		keys[i] = register_memory(end, &words[1 + i], sizeof(*words),
					  ALL_ACCESS)
				  ->rkey;
	}
	for (size_t i = from; i < to; i += 1000)
		trade(end->pair, &keys[i], 1000 * sizeof(*keys));
	for (size_t i = from; i < to; i++) {
		struct request request;

		build(&request, end, IBV_WR_RDMA_READ, 0, sizeof(*words));
		aim(&request, end->peer.address + (1 + i) * sizeof(*words),
		    keys[i]);
		submit(end, &request);
		succeed(end);
		assert_true(*words == ~i);
	}
}

PAIR_TEST(a_hundred_thousand_mrs)
{
	grow(pair, "MRs", 4096, register_and_read);
}

struct job {
	pthread_barrier_t barrier;
	struct remote addresses[PROCESSES]
			       [PROCESSES]; /* by owner, then by peer */
	long touched[PROCESSES];
};

static void be_rank(struct job *job, int rank, int size)
{
	static struct end ends[PROCESSES];
	struct end end;

	open_end(&end, NULL);
	for (int peer = 0; peer < size; peer++) {
		ends[peer] = end;
		ends[peer].qp = ibv_create_qp(end.pd, &end.init);
		job->addresses[rank][peer].qpn = ends[peer].qp->qp_num;
	}
	pthread_barrier_wait(&job->barrier);
	for (int peer = 0; peer < size; peer++) {
		ends[peer].attr.dest_qp_num = job->addresses[peer][rank].qpn;
		move_to_rts(&ends[peer]);
		post_recv(&ends[peer], MIB + peer * KIB, KIB);
		fill(end.buffer + peer * KIB, KIB, rank * PROCESSES + peer);
	}
	pthread_barrier_wait(&job->barrier);
	for (int peer = 0; peer < size; peer++)
		post(&ends[peer], IBV_WR_SEND, peer * KIB, KIB);
	for (int i = 0; i < 2 * size; i++)
		succeed(&end);
	for (int peer = 0; peer < size; peer++)
		assert_true(holds(end.buffer + MIB + peer * KIB, KIB,
				  peer * PROCESSES + rank));
	job->touched[rank] = touched_kib();
	pthread_barrier_wait(&job->barrier);
	_exit(EXIT_SUCCESS);
}

/* Returns how many KiB the first process has touched. */
static long all_to_all(int size)
{
	struct job *job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	double start = seconds();
	pthread_barrierattr_t shared;
	int status;

	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, size);
	for (int rank = 0; rank < size; rank++)
		if (!fork())
			be_rank(job, rank, size);
	for (int rank = 0; rank < size; rank++)
		assert_true(wait(&status) > 0 && !status);
	printf("%d processes: %.0f us for each link\n", size,
	       (seconds() - start) * 2e6 / (size * (size + 1)));
	return *job->touched;
}

PAIR_TEST(sixty_four_processes_all_to_all)
{
	long few, each;

	pair->terms->extra_seconds = 600;
	if (pair->client)
		return;
	few = all_to_all(PROCESSES / 4);
	each = (all_to_all(PROCESSES) - few) / (PROCESSES - PROCESSES / 4);
	printf("%ld KiB for each further peer\n", each);
	assert_true(each < 256);
}

#define LONGEST (2048 * MIB)

static uint64_t *stamp_in(uint8_t *memory, size_t block)
{
	return (uint64_t *)(memory + block * (MIB + sizeof(uint64_t)));
}

/* The source is zeroes that take no memory, but for a stamp in each MiB. */
static void move_longest(struct end *end, uint8_t *memory,
			 enum ibv_wr_opcode opcode)
{
	bool takes = end->pair->client,
	     leads = takes == (opcode == IBV_WR_RDMA_READ);
	double start;

	for (size_t block = 0; !takes && block < LONGEST / MIB; block++)
		*stamp_in(memory, block) = ~(block << 8 | opcode);
	if (takes)
		memset(memory, 0xff, LONGEST);
	if (takes && opcode == IBV_WR_SEND)
		post_recv(end, 0, LONGEST);
	meet_end(end);
	start = seconds();
	if (leads)
		post(end, opcode, 0, LONGEST);
	if (leads || opcode == IBV_WR_SEND)
		succeed(end);
	meet_end(end);
	if (!takes)
		return;
	printf("opcode %d: %.1f s\n", opcode, seconds() - start);
	for (size_t block = 0; block < LONGEST / MIB; block++) {
		assert_true(*stamp_in(memory, block) == ~(block << 8 | opcode));
		*stamp_in(memory, block) = 0;
	}
	assert_true(is_zero(memory, LONGEST));
}

PAIR_TEST(a_message_of_two_gibibytes)
{
	uint8_t *memory = map_memory(LONGEST);
	struct end end;

	pair->terms->extra_seconds = 600;
	madvise(memory, LONGEST,
		pair->client ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	open_end(&end, pair);
	end.buffer = memory;
	end.mr = register_memory(&end, memory, LONGEST,
				 pair->client ? ALL_ACCESS :
						IBV_ACCESS_REMOTE_READ |
							IBV_ACCESS_ON_DEMAND);
	connect_end(&end);
	move_longest(&end, memory, IBV_WR_SEND);
	move_longest(&end, memory, IBV_WR_RDMA_WRITE);
	move_longest(&end, memory, IBV_WR_RDMA_READ);
	meet_end(&end);
	_exit(EXIT_SUCCESS);
}
