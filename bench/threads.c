// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * threads PATTERN SIZE COUNT: a client and a server as two threads of one process, each with
 * its own context and core. Unlike perftest, a sender writes each message before it posts it
 * and a receiver reads each. It prints the microseconds that one message takes.
 *
 *   echo    SENDs there and back
 *   stream  SENDs one way, several at a time
 *   read    READs, one at a time, from a server that sleeps
 *   write   WRITEs, several at a time, to a server that sleeps
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "connection.h"

#define MOST_DEPTH 128UL
#define MOST_IN_FLIGHT (4UL << 20)

static struct end {
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	size_t sent, received; /* completions so far */
} client, server;

static const char *pattern;
static size_t size, count, depth;
static pthread_barrier_t barrier;

/* The first @depth buffers are for sending, and as many more for receiving. */
static struct ibv_sge buffer(const struct end *end, size_t index)
{
	return (struct ibv_sge){ (uintptr_t)end->mr->addr + index * size, size,
				 end->mr->lkey };
}

static void take_message(struct end *end)
{
	struct ibv_sge sge = buffer(end, depth + end->received % depth);
	const uint8_t *bytes = (const uint8_t *)(uintptr_t)sge.addr;

	for (size_t at = 0; at < size; at += 64)
		CHECK(bytes[at] == (uint8_t)end->received);
	end->received++;
	post_receive(end->qp, sge);
}

static void poll_once(struct end *end)
{
	struct ibv_wc wc[16];
	int taken = ibv_poll_cq(end->qp->send_cq, 16, wc);

	for (int i = 0; i < taken; i++) {
		CHECK(!wc[i].status);
		if (wc[i].opcode == IBV_WC_RECV)
			take_message(end);
		else
			end->sent++;
	}
}

static void post(struct end *end, enum ibv_wr_opcode opcode, size_t number)
{
	struct ibv_sge sge = buffer(end, number % depth);
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { buffer(&server, number % depth).addr,
			     server.mr->rkey },
	};

	while (number - end->sent >= depth)
		poll_once(end);
	memset((void *)(uintptr_t)sge.addr, (uint8_t)number, size);
	CHECK(!ibv_post_send(end->qp, &wr, &bad));
}

static void exchange(struct end *end)
{
	bool echoes = !strcmp(pattern, "echo");
	enum ibv_wr_opcode opcode =
		!strcmp(pattern, "read")  ? IBV_WR_RDMA_READ :
		!strcmp(pattern, "write") ? IBV_WR_RDMA_WRITE :
					    IBV_WR_SEND;

	for (size_t number = 0; number < count; number++) {
		if (end == &client)
			post(end, opcode, number);
		while (opcode == IBV_WR_SEND && (echoes || end == &server) &&
		       end->received <= number)
			poll_once(end);
		if (echoes && end == &server)
			post(end, opcode, number);
	}
	while (end == &client && end->sent < count)
		poll_once(end);
}

static void *run(void *argument)
{
	struct end *end = argument;
	size_t length = roundup(2 * depth * size, (size_t)getpagesize());
	void *memory = aligned_alloc(getpagesize(), length);
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	double start;

	pin_to_cpu(end == &server);
	pd = open_pd();
	CHECK(memory && (end->mr = ibv_reg_mr(pd, memset(memory, 0, length),
					      length, ALL_ACCESS)));
	CHECK(cq = ibv_create_cq(pd->context, 2 * (int)depth, NULL, NULL, 0));
	end->qp = create_qp(pd, cq, depth);
	pthread_barrier_wait(&barrier);
	move_to_rts(end->qp, (end == &client ? server : client).qp->qp_num);
	for (size_t i = 0; i < depth; i++)
		post_receive(end->qp, buffer(end, depth + i));
	pthread_barrier_wait(&barrier);
	start = seconds();
	exchange(end);
	if (end == &client)
		printf("%f\n", (seconds() - start) / (double)count * 1e6);
	pthread_barrier_wait(&barrier);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK(argc == 4);
	pattern = argv[1];
	CHECK(size = strtoul(argv[2], NULL, 10));
	CHECK(count = strtoul(argv[3], NULL, 10));
	depth = MIN(howmany(MOST_IN_FLIGHT, size), MOST_DEPTH);
	if (!strcmp(pattern, "read"))
		depth = 1;
	pthread_barrier_init(&barrier, NULL, 2);
	CHECK(!pthread_create(&thread, NULL, run, &server));
	run(&client);
	return pthread_join(thread, NULL);
}
