// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * What becomes of an ordinary region when the application gives back, replaces or protects
 * its pages. The module goes on using those that it pinned. Embedded, a request fails.
 */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "warm.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define LENGTH LONG

enum pattern {
	OLD = 1,
	NEW,
	PEERS,
};

/* A way to get LENGTH bytes, and one to give them back, which says if the addresses are in use again. */
struct way {
	uint8_t *(*get)(void);
	bool (*give_back)(uint8_t *memory);
	const char *call;
};

static uint8_t *get_mapping(void)
{
	return map_memory(LENGTH);
}

static bool map_again(uint8_t *memory, int flag)
{
	return mmap(memory, LENGTH, READ_WRITE, ANONYMOUS | flag, -1, 0) ==
	       memory;
}

static bool unmap(uint8_t *memory)
{
	assert_return_code(munmap(memory, LENGTH), errno);
	return map_again(memory, MAP_FIXED_NOREPLACE);
}

static bool unmap_for_good(uint8_t *memory)
{
	assert_return_code(syscall(SYS_munmap, memory, LENGTH), errno);
	return false;
}

static bool map_over(uint8_t *memory)
{
	return map_again(memory, MAP_FIXED);
}

static bool move_away(uint8_t *memory)
{
	assert_ptr_not_equal(mremap(memory, LENGTH, LENGTH,
				    MREMAP_MAYMOVE | MREMAP_FIXED,
				    get_mapping()),
			     MAP_FAILED);
	return map_again(memory, MAP_FIXED_NOREPLACE);
}

static bool move_onto(uint8_t *memory)
{
	return mremap(get_mapping(), LENGTH, LENGTH,
		      MREMAP_MAYMOVE | MREMAP_FIXED, memory) == memory;
}

static bool discard(uint8_t *memory)
{
	return !madvise(memory, LENGTH, MADV_DONTNEED);
}

static uint8_t *get_shared(void)
{
	return mmap(NULL, LENGTH, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		    0);
}

static bool punch_hole(uint8_t *memory)
{
	return !madvise(memory, LENGTH, MADV_REMOVE);
}

static int file;

static uint8_t *get_file(void)
{
	file = memfd_create("pages", MFD_CLOEXEC);
	assert_return_code(ftruncate(file, 2 * LENGTH), errno);
	return mmap(NULL, LENGTH, READ_WRITE, MAP_SHARED, file, LENGTH);
}

static bool punch_file(uint8_t *memory)
{
	return !fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  LENGTH, LENGTH);
}

static bool cut_and_extend(uint8_t *memory)
{
	return !ftruncate(file, LENGTH) && !ftruncate(file, 2 * LENGTH);
}

static uint8_t *attach(void *address, int flags)
{
	int id = shmget(IPC_PRIVATE, LENGTH, 0600);
	uint8_t *memory = shmat(id, address, flags);

	assert_return_code(shmctl(id, IPC_RMID, NULL), errno);
	return memory;
}

static uint8_t *get_segment(void)
{
	return attach(NULL, 0);
}

static bool detach(uint8_t *memory)
{
	assert_return_code(shmdt(memory), errno);
	return map_again(memory, MAP_FIXED_NOREPLACE);
}

static bool attach_over(uint8_t *memory)
{
	return attach(memory, SHM_REMAP) == memory;
}

static void point_at(struct end *end, struct ibv_mr *mr)
{
	end->peer.address = mr ? (uintptr_t)mr->addr : 0;
	end->peer.rkey = mr ? mr->rkey : 0;
	trade(end->pair, &end->peer, offsetof(struct remote, qpn));
}

/* The client READs the server's region, which is to hold OLD, and then WRITEs PEERS to it. */
static void use_remotely(struct end *end, bool works)
{
	for (int writes = 0; writes < 2; writes++) {
		reconnect(end);
		if (!end->pair->client)
			continue;
		fill(end->buffer, LENGTH, PEERS);
		post(end, writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 0,
		     LENGTH);
		expect(end, works ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
		assert_true(holds(end->buffer, LENGTH,
				  works && !writes ? OLD : PEERS));
	}
	reconnect(end);
}

/* The server SENDs from its region, which is to hold PEERS. */
static void use_locally(struct end *end, struct ibv_mr *mr, bool works)
{
	struct request request;

	if (end->pair->client) {
		memset(end->buffer, 0, LENGTH);
		post_recv(end, 0, LENGTH);
	}
	meet_end(end);
	if (!end->pair->client) {
		build(&request, end, IBV_WR_SEND, 0, 0);
		request.sge = (struct ibv_sge){ (uintptr_t)mr->addr, LENGTH,
						mr->lkey };
		submit(end, &request);
		expect(end, works ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
	} else if (works) {
		succeed(end);
		assert_true(holds(end->buffer, LENGTH, PEERS));
	}
	reconnect(end);
}

static void expect_message(FILE *log, const struct ibv_mr *mr, const char *call)
{
	char text[1024] = "", wanted[128];

	assert_return_code(pread(fileno(log), text, sizeof(text) - 1, 0),
			   errno);
	sprintf(wanted, "key %#x, %zu bytes at %p", mr->lkey, mr->length,
		mr->addr);
	assert_non_null(strstr(text, wanted));
	assert_non_null(strstr(text, call));
	assert_ptr_equal(strchr(text, '\n'), text + strlen(text) - 1);
}

static void try_way(struct end *end, const struct way *way)
{
	bool is_server = !end->pair->client, is_reused = false;
	uint8_t *memory = is_server ? way->get() : NULL;
	int own_stderr = dup(STDERR_FILENO);
	struct ibv_mr *mr = NULL;
	FILE *log = tmpfile();

	if (is_server) {
		fill(memory, LENGTH, OLD);
		mr = register_memory(end, memory, LENGTH, ALL_ACCESS);
	}
	point_at(end, mr);
	/* So that the client has a TID entry, where there are any. */
	for (int i = 0; i < 20 && !is_server; i++) {
		post(end, IBV_WR_RDMA_READ, 0, LENGTH);
		succeed(end);
	}
	meet_end(end);
	if (is_server) {
		dup2(fileno(log), STDERR_FILENO);
		is_reused = way->give_back(memory);
	}
	if (is_reused)
		fill(memory, LENGTH, NEW);
	meet_end(end);
	/* This one may use the TID entry, which a reset would revoke. */
	if (!is_server) {
		post(end, IBV_WR_RDMA_READ, 0, LENGTH);
		expect(end,
		       is_embedded() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
	}
	use_remotely(end, !is_embedded());
	use_locally(end, mr, !is_embedded());
	dup2(own_stderr, STDERR_FILENO);
	assert_true(!is_reused || holds(memory, LENGTH, NEW));
	if (is_server && is_embedded())
		expect_message(log, mr, way->call);
	assert_true(!mr || !ibv_dereg_mr(mr));
	close(own_stderr);
	fclose(log);
}

static void try_ways(struct pair *pair, const struct way *ways, size_t count)
{
	struct end end;

	open_connected(&end, pair);
	for (size_t i = 0; i < count; i++)
		try_way(&end, &ways[i]);
	finish(&end);
}

PAIR_TEST(a_key_never_reaches_what_is_mapped_in_their_place)
{
	static const struct way ways[] = {
		{ get_mapping, unmap, "munmap" },
		{ get_mapping, unmap_for_good, "syscall" },
		{ get_mapping, map_over, "mmap" },
		{ get_mapping, move_away, "mremap" },
		{ get_mapping, move_onto, "mremap" },
		{ get_mapping, discard, "madvise" },
		{ get_shared, punch_hole, "madvise" },
		{ get_file, punch_file, "fallocate" },
		{ get_file, cut_and_extend, "ftruncate" },
		{ get_segment, detach, "shmdt" },
		{ get_mapping, attach_over, "shmat" },
	};

	try_ways(pair, ways, ARRAY_SIZE(ways));
}

/* These are about glibc's allocator, which a sanitizer replaces. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/* Far more than the region, so that neither a header nor glibc's reserve lies in that. */
#define BLOCK_SIZE (8 * MIB)

static uint8_t *block;
static void *volatile fence;

static uint8_t *get_block(int mapped_blocks, int trim_threshold)
{
	assert_true(mallopt(M_MMAP_MAX, mapped_blocks) &&
		    mallopt(M_TRIM_THRESHOLD, trim_threshold));
	block = malloc(BLOCK_SIZE);
	assert_non_null(block);
	return block + BLOCK_SIZE / 2;
}

static uint8_t *get_mapped_block(void)
{
	return get_block(1000, MIB);
}

/* Nothing that is allocated later may come to lie behind the block. */
static uint8_t *get_top_block(void)
{
	uint8_t *memory;
	void *room;

	assert_true(mallopt(M_MMAP_MAX, 0));
	room = fence = malloc(2 * MIB);
	memory = get_block(0, MIB);
	free(room);
	return memory;
}

static uint8_t *get_kept_block(void)
{
	return get_block(0, INT32_MAX);
}

static void *get_in_own_arena(void *heaps_to_fill)
{
	assert_true(mallopt(M_MMAP_MAX, 0));
	for (uintptr_t i = 0; i < (uintptr_t)heaps_to_fill; i++)
		fence = malloc(60 * MIB);
	return get_block(0, MIB);
}

static uint8_t *get_by_thread(uintptr_t heaps_to_fill)
{
	pthread_t thread;
	void *memory = NULL;

	assert_false(pthread_create(&thread, NULL, get_in_own_arena,
				    (void *)heaps_to_fill) ||
		     pthread_join(thread, &memory));
	return memory;
}

static uint8_t *get_from_first_heap(void)
{
	return get_by_thread(0);
}

static uint8_t *get_from_later_heap(void)
{
	return get_by_thread(2);
}

static bool release(uint8_t *memory)
{
	free(block);
	return false;
}

static bool shrink(uint8_t *memory)
{
	fence = realloc(block, 8);
	return false;
}

static bool release_and_trim(uint8_t *memory)
{
	free(block);
	assert_true(malloc_trim(0));
	return false;
}

static uint8_t *get_from_break(void)
{
	block = sbrk(BLOCK_SIZE);
	return block + BLOCK_SIZE / 2;
}

static bool lower_break(uint8_t *memory)
{
	assert_ptr_equal(sbrk(-(intptr_t)BLOCK_SIZE), block + BLOCK_SIZE);
	return sbrk(BLOCK_SIZE) == block;
}

static bool set_break(uint8_t *memory)
{
	assert_return_code(brk(block), errno);
	return false;
}

PAIR_TEST(nor_what_the_allocator_has_given_back)
{
	static const struct way ways[] = {
		{ get_mapped_block, release, "free" },
		{ get_mapped_block, shrink, "realloc" },
		{ get_top_block, release, "free" },
		{ get_top_block, shrink, "realloc" },
		{ get_from_first_heap, release, "free" },
		{ get_from_later_heap, release, "free" },
		{ get_kept_block, release_and_trim, "malloc_trim" },
	};

	try_ways(pair, ways, ARRAY_SIZE(ways));
}

PAIR_TEST(nor_what_lies_beyond_the_break)
{
	static const struct way ways[] = {
		{ get_from_break, lower_break, "sbrk" },
		{ get_from_break, set_break, "brk" },
	};

	/* glibc is to have enough in hand, and not to move the break itself. */
	get_kept_block();
	free(block);
	try_ways(pair, ways, ARRAY_SIZE(ways));
}

/* Registration caches rely on this. */
PAIR_TEST(a_free_that_gives_none_back_leaves_the_region_alone)
{
	uint8_t *memory = get_kept_block(), *first = block;
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	mr = register_memory(&end, memory, LENGTH, ALL_ACCESS);
	point_at(&end, mr);
	free(first);
	assert_ptr_equal(get_kept_block(), memory);
	fill(memory, LENGTH, OLD);
	use_remotely(&end, true);
	assert_true(pair->client || holds(memory, LENGTH, PEERS));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

static void *register_own_stack(void *end)
{
	uint8_t stack[2 * LENGTH];

	fill(stack, LENGTH, OLD);
	return register_memory(end, stack, LENGTH, ALL_ACCESS);
}

PAIR_TEST(nor_the_stack_of_a_thread_that_has_ended)
{
	pthread_t thread;
	struct end end;
	void *mr = NULL;

	open_connected(&end, pair);
	assert_false(pthread_create(&thread, NULL, register_own_stack, &end) ||
		     pthread_join(thread, &mr));
	point_at(&end, mr);
	use_remotely(&end, !is_embedded());
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

#endif

PAIR_TEST(those_that_stay_still_serve)
{
	size_t page = getpagesize();
	uint8_t *memory = mmap(NULL, LENGTH + page, READ_WRITE,
			       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	fill(memory, LENGTH, OLD);
	mr = register_memory(&end, memory, LENGTH + page, ALL_ACCESS);
	point_at(&end, mr);
	assert_return_code(munmap(memory + LENGTH, page), errno);
	/* Shared pages come back, and a call that fails takes none. */
	assert_return_code(madvise(memory, LENGTH, MADV_DONTNEED), errno);
	assert_int_equal(munmap(memory + 1, LENGTH - 1), -1);
	assert_ptr_equal(mmap(memory, LENGTH, READ_WRITE,
			      MAP_FIXED | MAP_SHARED, -1, 0),
			 MAP_FAILED);
	use_remotely(&end, true);
	assert_true(pair->client || holds(memory, LENGTH, PEERS));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(a_change_of_access_keeps_the_old_ones)
{
	uint8_t *memory = get_mapping();
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	fill(memory, LENGTH, OLD);
	mr = register_memory(&end, memory, LENGTH, IBV_ACCESS_LOCAL_WRITE);
	point_at(&end, mr);
	assert_true(map_over(memory));
	fill(memory, LENGTH, NEW);
	for (int all = 0; all < 2; all++)
		assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS,
					      NULL, NULL, 0,
					      all ? ALL_ACCESS : 0),
				 0);
	use_remotely(&end, !is_embedded());
	assert_true(holds(memory, LENGTH, NEW));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

PAIR_TEST(an_on_demand_region_follows_its_mapping)
{
	uint8_t *memory = get_mapping();
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	mr = register_memory(&end, memory, LENGTH,
			     ALL_ACCESS | IBV_ACCESS_ON_DEMAND);
	point_at(&end, mr);
	assert_true(map_over(memory));
	fill(memory, LENGTH, OLD);
	use_remotely(&end, true);
	assert_true(pair->client || holds(memory, LENGTH, PEERS));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

/* With the default action for every signal, any fault would end the process. */
static void forgo_handlers(void)
{
	signal(SIGSEGV, SIG_DFL);
	signal(SIGBUS, SIG_DFL);
}

PAIR_TEST(protecting_them_changes_nothing_for_the_device)
{
	uint8_t *memory = get_mapping();
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	mr = register_memory(&end, memory, LENGTH, ALL_ACCESS);
	point_at(&end, mr);
	forgo_handlers();
	for (int protection = PROT_NONE; protection <= PROT_READ;
	     protection++) {
		uint64_t word;

		fill(memory, LENGTH, OLD);
		assert_return_code(mprotect(memory, LENGTH, protection), errno);
		use_remotely(&end, true);
		use_locally(&end, mr, true);
		memcpy(&word, end.buffer, sizeof(word));
		for (int i = 0; i < 2 && pair->client; i++) {
			post(&end, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
			succeed(&end);
			assert_int_equal(*(uint64_t *)end.buffer, word + i);
		}
		meet_end(&end);
		assert_return_code(mprotect(memory, LENGTH, READ_WRITE), errno);
		*(uint64_t *)memory -= 2;
		assert_true(pair->client || holds(memory, LENGTH, PEERS));
	}
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}

/* Only a pin can write a shared page that is mapped read-only. */
PAIR_TEST(a_write_that_the_kernel_refuses_fails_and_kills_nobody)
{
	uint8_t *memory = get_shared();
	struct ibv_mr *mr;
	struct end end;

	open_connected(&end, pair);
	mr = register_memory(&end, memory, LENGTH, ALL_ACCESS);
	point_at(&end, mr);
	forgo_handlers();
	assert_return_code(mprotect(memory, LENGTH, PROT_READ), errno);
	meet_end(&end);
	if (pair->client) {
		fill(end.buffer, LENGTH, PEERS);
		post(&end, IBV_WR_RDMA_WRITE, 0, LENGTH);
		expect(&end,
		       is_embedded() ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS);
	}
	meet_end(&end);
	assert_true(pair->client || is_embedded() ?
			    is_zero(memory, LENGTH) :
			    holds(memory, LENGTH, PEERS));
	assert_int_equal(ibv_dereg_mr(mr), 0);
	finish(&end);
}
