// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * What the machine allows with no RDMA stack at all.
 *
 *   floor line    one way through a shared cache line, in microseconds
 *   floor call    the same by process_vm_writev()
 *   floor memcpy  copies of 1 MiB, in GB/s
 */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "support.h"

#define TRIPS 50000
#define COPIES 500
#define MIB (1 << 20)

struct mailbox {
	_Alignas(128) atomic_uint trip;
};

static void tell(struct mailbox *mailbox, unsigned int trip, pid_t by_call)
{
	struct iovec from = { &trip, sizeof(trip) };
	struct iovec to = { &mailbox->trip, sizeof(trip) };

	if (by_call)
		CHECK(process_vm_writev(by_call, &from, 1, &to, 1, 0) > 0);
	else
		atomic_store_explicit(&mailbox->trip, trip,
				      memory_order_release);
}

static double ping_pong(bool by_call)
{
	struct mailbox *boxes = mmap(
		NULL, 2 * sizeof(*boxes), PROT_READ | PROT_WRITE,
		MAP_ANONYMOUS | (by_call ? MAP_PRIVATE : MAP_SHARED), -1, 0);
	pid_t child = fork(), peer = child ?: getppid();
	double start = 0;

	CHECK(boxes != MAP_FAILED && child >= 0);
	alarm(TIME_LIMIT);
	pin_to_cpu(!child);
	for (unsigned int trip = 1; trip <= TRIPS + 1; trip++) {
		if (child)
			tell(&boxes[0], trip, by_call ? peer : 0);
		while (boxes[!!child].trip != trip)
			;
		if (!child)
			tell(&boxes[1], trip, by_call ? peer : 0);
		/* The first trip waits for the other process to start. */
		start = start ?: seconds();
	}
	if (!child)
		exit(EXIT_SUCCESS);
	start = seconds() - start;
	wait(NULL);
	return start / TRIPS / 2 * 1e6;
}

static double copy_rate(void)
{
	static char from[MIB], to[MIB];
	double start;

	memset(from, 1, MIB);
	memset(to, 2, MIB);
	start = seconds();
	for (int i = 0; i < COPIES; i++) {
		memcpy(to, from, MIB);
		__asm__ volatile("" : : "r"(to), "r"(from) : "memory");
	}
	return (double)COPIES * MIB / (seconds() - start) / 1e9;
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	printf("%f\n", strcmp(argv[1], "memcpy") != 0 ?
			       ping_pong(!strcmp(argv[1], "call")) :
			       copy_rate());
	return EXIT_SUCCESS;
}
