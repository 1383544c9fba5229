// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: connections ROUNDS
 * Connects and disconnects between two processes, with a new id and QP at each
 * end every time, and prints the rounds a second.
 */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "support.h"

#define TIMEOUT_MS 10000

#define MUST(call) CHECK(!(call))

static struct rdma_event_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static struct rdma_cm_id *await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		errx(EXIT_FAILURE, "%s, status %d, and not %s",
		     rdma_event_str(event->event), event->status,
		     rdma_event_str(type));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .cap = { 16, 16, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };

	if (!pd) {
		pd = ibv_alloc_pd(id->verbs);
		cq = ibv_create_cq(id->verbs, 32, NULL, NULL, 0);
	}
	attr.send_cq = attr.recv_cq = cq;
	MUST(!pd || !cq || rdma_create_qp(id, pd, &attr));
}

static void destroy(struct rdma_cm_id *id)
{
	rdma_destroy_qp(id);
	MUST(rdma_destroy_id(id));
}

static void serve(long rounds, int address_pipe)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct rdma_cm_id *listener;

	MUST(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	MUST(rdma_bind_addr(listener, (struct sockaddr *)&address));
	MUST(rdma_listen(listener, 1));
	address = listener->route.addr.src_sin;
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	MUST(write(address_pipe, &address, sizeof(address)) != sizeof(address));
	while (rounds--) {
		struct rdma_cm_id *id = await(RDMA_CM_EVENT_CONNECT_REQUEST);

		add_qp(id);
		MUST(rdma_accept(id, NULL));
		await(RDMA_CM_EVENT_ESTABLISHED);
		await(RDMA_CM_EVENT_DISCONNECTED);
		destroy(id);
	}
}

static void call(struct sockaddr_in *address)
{
	struct rdma_cm_id *id;

	MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	MUST(rdma_resolve_addr(id, NULL, (struct sockaddr *)address,
			       TIMEOUT_MS));
	await(RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(rdma_resolve_route(id, TIMEOUT_MS));
	await(RDMA_CM_EVENT_ROUTE_RESOLVED);
	add_qp(id);
	MUST(rdma_connect(id, NULL));
	await(RDMA_CM_EVENT_ESTABLISHED);
	MUST(rdma_disconnect(id));
	await(RDMA_CM_EVENT_DISCONNECTED);
	destroy(id);
}

int main(int argc, char **argv)
{
	long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
	struct sockaddr_in address;
	int ends[2], status;
	double start;
	pid_t server;

	if (rounds < 1)
		errx(EXIT_FAILURE, "give the number of rounds");
	MUST(pipe(ends) || (server = fork()) < 0);
	MUST(!(channel = rdma_create_event_channel()));
	if (!server) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		serve(rounds, ends[1]);
		return EXIT_SUCCESS;
	}
	close(ends[1]);
	MUST(read(ends[0], &address, sizeof(address)) != sizeof(address));
	start = seconds();
	for (long i = 0; i < rounds; i++)
		call(&address);
	printf("%.0f rounds a second\n", (double)rounds / (seconds() - start));
	return wait(&status) < 0 || status;
}
