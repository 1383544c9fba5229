// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Checks OpenSHMEM's puts, fences, gets and atomics around a ring. The first PE
 * prints the payload that crossed.
 */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	LARGEST = 1 << 19,
	ADDITIONS = 100
};

static int me, pes, next, previous;
static long private_words[LARGEST];

static long pattern(int owner, size_t words, size_t index)
{
	return ((long)owner << 48) + ((long)words << 24) + index;
}

static void require(int condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "PE %d: %s gave a wrong result\n", me, what);
	shmem_global_exit(EXIT_FAILURE);
}

static void compare(const long *found, int owner, size_t words,
		    const char *what)
{
	for (size_t i = 0; i < words; i++)
		require(found[i] == pattern(owner, words, i), what);
}

/* Only the fence orders the words before the flag that announces them. */
static void put_and_get(long *inbox, long *flag, size_t words)
{
	for (size_t i = 0; i < words; i++)
		private_words[i] = pattern(me, words, i);
	shmem_long_put(inbox, private_words, words, next);
	shmem_fence();
	shmem_long_p(flag, words, next);
	shmem_long_wait_until(flag, SHMEM_CMP_EQ, words);
	compare(inbox, previous, words, "shmem_long_put");
	shmem_barrier_all();

	for (size_t i = 0; i < words; i++)
		private_words[i] = -1;
	shmem_long_get(private_words, inbox, words, next);
	compare(private_words, me, words, "shmem_long_get");
	shmem_barrier_all();
}

static void atomics(long *counter)
{
	for (int i = 0; i < ADDITIONS; i++)
		require(shmem_long_atomic_fetch_add(counter, 1, next) == i,
			"shmem_long_atomic_fetch_add");
	shmem_barrier_all();
	require(*counter == ADDITIONS, "the sum of the additions");
}

int main(void)
{
	long *inbox, *flag, *counter;
	size_t sent = 0;

	shmem_init();
	me = shmem_my_pe();
	pes = shmem_n_pes();
	next = (me + 1) % pes;
	previous = (me + pes - 1) % pes;
	inbox = shmem_calloc(LARGEST, sizeof(long));
	flag = shmem_calloc(1, sizeof(long));
	counter = shmem_calloc(1, sizeof(long));
	if (!inbox || !flag || !counter)
		abort();

	for (size_t words = 1; words <= LARGEST; words *= 2) {
		put_and_get(inbox, flag, words);
		sent += 2 * words * sizeof(long) * pes;
	}
	atomics(counter);
	shmem_barrier_all();
	if (!me)
		printf("%d ranks: all results are right, and %zu bytes or more crossed\n",
		       pes, sent);
	shmem_finalize();
	return 0;
}
