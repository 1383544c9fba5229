// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Keys that are used after the pages under their region have gone. */
#include <malloc.h>
#include <sys/mman.h>

#include "support.h"

/* A registration cache of one entry, which knows buffers only by address. */
static struct ibv_mr *cached;

static void cache_drop(void)
{
	if (cached)
		TRY(ibv_dereg_mr(cached));
	cached = NULL;
}

static struct ibv_sge cache_get(struct end *e, void *addr, size_t length)
{
	if (!cached || cached->addr != addr) {
		cache_drop();
		cached = reg(e, addr, length);
	}
	return whole(cached);
}

static void transfer(struct end *from, struct end *to, char *data,
		     size_t length, int seed)
{
	fill(data, length, seed);
	post_recv(to, 0, piece(to, 0, length));
	post_send(from, 0, cache_get(from, data, length), IBV_SEND_SIGNALED);
	reap(from->send_cq, 1);
	reap(to->recv_cq, 1);
	verify(to->buf, length, seed);
}

/* The cache is not told of munmap, and the next mapping has the same address. */
static void cache_misses_munmap(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 16 * KIB;
	char *data = NULL;

	for (int i = 0; i < 2; i++) {
		data = mmap(data, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(data != MAP_FAILED);
		transfer(a, b, data, size, i);
		if (fixed)
			cache_drop();
		TRY(munmap(data, size));
	}
	cache_drop();
}

/* The cache is not told of free, which unmaps a large block that malloc then maps again. */
static void cache_misses_free(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);

	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	for (int i = 0; i < 3; i++) {
		char *data = malloc(4096 * KIB);

		CHECK(data);
		transfer(a, b, data, 200 * KIB, i);
		if (fixed)
			cache_drop();
		free(data);
	}
	cache_drop();
}

/* A cached buffer in the heap is freed, and trimming gives its pages back. */
static void cache_misses_heap_trim(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a);
	const size_t size = 96 * KIB;

	for (int i = 0; i < 3; i++) {
		char *data = malloc(size);

		CHECK(data);
		transfer(a, b, data, size, i);
		if (fixed)
			cache_drop();
		free(data);
		malloc_trim(0);
	}
	cache_drop();
}

/* A target clears its registered buffer with MADV_DONTNEED, and the peer writes to it. */
static void cleared_by_madvise(bool fixed)
{
	bool writer = split();
	struct end *e = REMOTE_END();
	const size_t size = 64 * KIB;

	if (writer) {
		meet();
		fill(e->buf + size, size, 1);
		post_write(e, piece(e, size, size), size, 0);
		send_slots(e, 0, 1);
		return;
	}
	if (fixed)
		memset(e->buf + size, 0, size);
	else
		TRY(madvise(e->buf + size, size, MADV_DONTNEED));
	post_slots(e, 1);
	meet();
	expect_slots(e, 0, 1);
	verify(e->buf + size, size, 1);
}

/* A fixed mmap replaces part of an SRQ's pool, and a receive then lands there. */
static void pool_partly_remapped(bool fixed)
{
	struct end *a = OPEN_END(), *b = PARTNER(a, .srq = true);
	const size_t part = 64 * KIB;
	const int index = part / SLOT;

	map(b->buf + part, part);
	if (fixed) {
		TRY(ibv_dereg_mr(b->mr));
		b->mr = reg(b, b->buf, BUFFER_SIZE);
	}
	post_recv(b, index, slot(b, index));
	send_slots(a, 0, 1);
	expect_slots(b, 0, 1);
}

/* A server's table is moved by mremap, and its client reads with the key that it had. */
static void table_moved_by_mremap(bool fixed)
{
	bool server = split();
	struct end *e = cm_establish(CM_PREPARE(server));
	char *room;

	if (!server) {
		hear(&e->peer, sizeof(e->peer));
		post_read(e, slot(e, 0), 0, IBV_SEND_SIGNALED);
		reap(e->send_cq, 1);
		verify(at(e, 0), SLOT, 1);
		return;
	}
	room = map(NULL, BUFFER_SIZE);
	e->buf = mremap(e->buf, BUFFER_SIZE, BUFFER_SIZE,
			MREMAP_MAYMOVE | MREMAP_FIXED, room);
	CHECK(e->buf == room);
	if (fixed) {
		TRY(ibv_dereg_mr(e->mr));
		e->mr = reg(e, e->buf, BUFFER_SIZE);
		e->self.addr = (uintptr_t)e->buf;
		e->self.rkey = e->mr->rkey;
	}
	fill(at(e, 0), SLOT, 1);
	tell(&e->self, sizeof(e->self));
}

const struct test_case stale_region_cases[] = {
	{ "cache-misses-munmap", "stale-region", "error+provoked",
	  cache_misses_munmap },
	{ "cache-misses-free", "stale-region", "error+provoked",
	  cache_misses_free },
	{ "cache-misses-heap-trim", "stale-region", "error+provoked",
	  cache_misses_heap_trim },
	{ "cleared-by-madvise", "stale-region", "error+provoked",
	  cleared_by_madvise },
	{ "pool-partly-remapped", "stale-region", "error+provoked",
	  pool_partly_remapped },
	{ "table-moved-by-mremap", "stale-region", "error",
	  table_moved_by_mremap },
	{},
};
