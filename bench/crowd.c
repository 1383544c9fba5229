// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * crowd QPS PEERS: what idle company costs a busy QP. It prints the latency of
 * an 8-byte send in microseconds, first alone and then beside QPS idle QPs to
 * the same peer and one to each of PEERS other processes. Last come the KiB that
 * have become resident here for each. Every idle QP has carried a round trip.
 */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "connection.h"

#define TRIPS 300000
#define DEPTH 2

/* Longer than a lane takes to go cold. */
#define IDLE_MICROSECONDS 300000

static struct ibv_mr *mr;
static struct ibv_cq *cq;
static uint64_t word;

static void open_device(void)
{
	struct ibv_pd *pd = open_pd();

	CHECK(mr = ibv_reg_mr(pd, &word, sizeof(word), IBV_ACCESS_LOCAL_WRITE));
	CHECK(cq = ibv_create_cq(pd->context, 4 * DEPTH, NULL, NULL, 0));
}

static uint32_t trade(int line, uint32_t value)
{
	CHECK(write(line, &value, sizeof(value)) > 0);
	CHECK(read(line, &value, sizeof(value)) > 0);
	return value;
}

static void await(int completions)
{
	struct ibv_wc wc;

	while (completions)
		if (ibv_poll_cq(cq, 1, &wc) > 0)
			CHECK(!wc.status && completions--);
}

/* Returns the time one way, in microseconds. */
static double ping_pong(struct ibv_qp *qp, bool leads, int trips)
{
	double start = seconds();

	for (int trip = 0; trip < trips; trip++) {
		if (!leads)
			await(trip ? 2 : 1);
		post_send(qp, whole(mr));
		if (leads)
			await(2);
		post_receive(qp, whole(mr));
	}
	await(!leads);
	return (seconds() - start) / trips / 2 * 1e6;
}

static struct ibv_qp *connect_qp(int line, bool leads)
{
	struct ibv_qp *qp = create_qp(mr->pd, cq, DEPTH);

	move_to_rts(qp, trade(line, qp->qp_num));
	for (int i = 0; i < DEPTH; i++)
		post_receive(qp, whole(mr));
	trade(line, 0);
	ping_pong(qp, leads, 1);
	return qp;
}

static double resident_kibibytes(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128];

	CHECK(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtod(strchr(line, ' '), NULL) * getpagesize() / 1024;
}

static __attribute__((noreturn)) void follow(int line, bool busy, long qps)
{
	struct ibv_qp *qp;
	char end;

	pin_to_cpu(1);
	open_device();
	qp = connect_qp(line, false);
	if (busy) {
		ping_pong(qp, false, TRIPS);
		while (qps--)
			connect_qp(line, false);
		trade(line, 0);
		ping_pong(qp, false, TRIPS);
	}
	exit(read(line, &end, sizeof(end)) != 0);
}

static int start_peer(bool busy, long qps)
{
	int lines[2];
	pid_t child;

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, lines));
	CHECK((child = fork()) >= 0);
	close(lines[!!child]);
	if (!child)
		follow(lines[1], busy, qps);
	return lines[0];
}

int main(int argc, char **argv)
{
	long qps = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	long peers = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
	int *lines = calloc(peers + 1, sizeof(*lines));
	double alone, memory;
	struct ibv_qp *qp;

	CHECK(lines && qps + peers > 0);
	for (long i = 0; i <= peers; i++)
		lines[i] = start_peer(!i, qps);
	pin_to_cpu(0);
	open_device();
	qp = connect_qp(*lines, true);
	alone = ping_pong(qp, true, TRIPS);

	memory = resident_kibibytes();
	for (long i = 0; i < qps + peers; i++)
		connect_qp(lines[i < peers ? i + 1 : 0], true);
	usleep(IDLE_MICROSECONDS);
	memory = (resident_kibibytes() - memory) / (double)(qps + peers);
	trade(*lines, 0);
	printf("%f %f %f\n", alone, ping_pong(qp, true, TRIPS), memory);

	for (long i = 0; i <= peers; i++)
		shutdown(lines[i], SHUT_RDWR);
	while (wait(NULL) > 0)
		;
	free(lines);
	return EXIT_SUCCESS;
}
