// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Checks every byte of point-to-point, collective and one-sided results, for
 * sizes from zero up to its argument. Rank 0 prints the payload that crossed.
 * With a second argument, it starts again until there is a file of that name.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, ranks, next, previous;
static uint8_t *mine, *theirs;
static long long sent;

static uint8_t pattern(int owner, size_t offset)
{
	return (offset * 7 + (offset >> 8) + (offset >> 16) + owner * 31UL) %
		       251 +
	       1;
}

static void require(int condition, const char *what, int size)
{
	if (condition)
		return;
	fprintf(stderr, "rank %d: %s of %d bytes gave a wrong result\n", rank,
		what, size);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

/* Checks what has arrived from @owner, and clears it. */
static void take(uint8_t *bytes, int owner, size_t start, int size,
		 const char *what)
{
	int wrong = 0;

	for (int i = 0; i < size; i++)
		wrong |= bytes[i] != pattern(owner, start + i);
	require(!wrong, what, size);
	memset(bytes, 0, size);
}

static void point_to_point(int size)
{
	MPI_Status status;
	int count;

	MPI_Sendrecv(mine, size, MPI_BYTE, next, 0, theirs, size, MPI_BYTE,
		     previous, 0, MPI_COMM_WORLD, &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	require(count == size, "MPI_Get_count", size);
	take(theirs, previous, 0, size, "MPI_Sendrecv");
	sent += (long long)size * ranks;
}

static void collective(int size)
{
	int root = size % ranks, share = size / ranks, wrong = 0;

	MPI_Bcast(rank == root ? mine : theirs, size, MPI_BYTE, root,
		  MPI_COMM_WORLD);
	if (rank != root)
		take(theirs, root, 0, size, "MPI_Bcast");

	MPI_Alltoall(mine, share, MPI_BYTE, theirs, share, MPI_BYTE,
		     MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		take(theirs + (size_t)from * share, from, (size_t)rank * share,
		     share, "MPI_Alltoall");

	MPI_Allreduce(mine, theirs, size, MPI_BYTE, MPI_BXOR, MPI_COMM_WORLD);
	for (int i = 0; i < size; i++) {
		for (int from = 0; from < ranks; from++)
			theirs[i] ^= pattern(from, i);
		wrong |= theirs[i];
	}
	require(!wrong, "MPI_Allreduce", size);
	sent += (long long)(size + share * ranks) * (ranks - 1);
}

static void one_sided(int size, MPI_Win source, MPI_Win sink)
{
	MPI_Win_fence(0, sink);
	MPI_Put(mine, size, MPI_BYTE, next, 0, size, MPI_BYTE, sink);
	MPI_Win_fence(0, sink);
	take(theirs, previous, 0, size, "MPI_Put");

	MPI_Win_fence(0, source);
	MPI_Get(theirs, size, MPI_BYTE, next, 0, size, MPI_BYTE, source);
	MPI_Win_fence(0, source);
	take(theirs, next, 0, size, "MPI_Get");
	sent += 2LL * size * ranks;
}

static void atomics(void)
{
	/* MPICH 4.0 misplaces a window that is less aligned, over TCP too. */
	_Alignas(16) long counter = 0;
	long one = 1, ticket, tickets;
	MPI_Win window;

	MPI_Win_create(&counter, sizeof(counter), sizeof(counter),
		       MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
	MPI_Win_fence(0, window);
	MPI_Allreduce(&ticket, &tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	require(tickets == (long)ranks * (ranks - 1) / 2, "MPI_Fetch_and_op",
		sizeof(long));
	require(rank || counter == 2L * ranks, "MPI_Accumulate", sizeof(long));
	MPI_Win_free(&window);
}

/* All ranks must agree. */
static int exists(const char *path)
{
	int is_there = !access(path, F_OK);

	MPI_Bcast(&is_there, 1, MPI_INT, 0, MPI_COMM_WORLD);
	return is_there;
}

int main(int argc, char **argv)
{
	static const int sizes[] = { 0,	   1,	  40,	  41,	   4096,
				     8193, 16385, 131073, 1 << 20, 1 << 24 };
	int largest = argc > 1 ? (int)strtol(argv[1], NULL, 0) : 1 << 24;
	MPI_Win source, sink;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	next = (rank + 1) % ranks;
	previous = (rank + ranks - 1) % ranks;
	mine = malloc(largest);
	theirs = calloc(1, largest);
	if (!mine || !theirs)
		abort();
	for (int i = 0; i < largest; i++)
		mine[i] = pattern(rank, i);

	MPI_Win_create(mine, largest, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
		       &source);
	MPI_Win_create(theirs, largest, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
		       &sink);
	do {
		for (size_t i = 0;
		     i < sizeof(sizes) / sizeof(*sizes) && sizes[i] <= largest;
		     i++) {
			point_to_point(sizes[i]);
			collective(sizes[i]);
			one_sided(sizes[i], source, sink);
		}
	} while (argc > 2 && !exists(argv[2]));
	MPI_Win_free(&sink);
	MPI_Win_free(&source);
	atomics();
	if (!rank)
		printf("%d ranks: all results are right, and %lld bytes or more crossed\n",
		       ranks, sent);
	return MPI_Finalize();
}
