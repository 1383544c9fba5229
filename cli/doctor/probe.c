// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* One process writes a pattern into another's memory, and reads it back. */
#include "probe.h"

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT 1
#define ACCESS                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
	 IBV_ACCESS_REMOTE_READ)

struct address {
	uint64_t buffer;
	uint32_t qpn, key;
	uint32_t lid, unused;
};

struct end {
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct address peer;
};

static unsigned char buffer[SHFI_PROBE_BYTES];

#define MAKE(verb, ...) made(verb(__VA_ARGS__), #verb)
#define CALL(verb, ...) succeeded(verb(__VA_ARGS__), #verb)

static void *made(void *object, const char *verb)
{
	if (!object)
		err(EXIT_FAILURE, "%s", verb);
	return object;
}

static void succeeded(int error, const char *verb)
{
	if (error)
		errx(EXIT_FAILURE, "%s: %s", verb, strerror(error));
}

static struct ibv_device *find_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	for (; list && *list; list++)
		if (!strcmp(ibv_get_device_name(*list), name))
			return *list;
	errx(SHFI_PROBE_NO_DEVICE, "libibverbs has no provider for %s", name);
}

/* Whichever end fails says why, so the other leaves quietly. */
static void swap(int line, const void *own, void *other, size_t size)
{
	if (send(line, own, size, MSG_NOSIGNAL) < 0 ||
	    recv(line, other, size, 0) != (ssize_t)size)
		exit(EXIT_FAILURE);
}

static void meet(int line)
{
	char token = 0;

	swap(line, &token, &token, sizeof(token));
}

static void connect_qp(const struct end *end)
{
	struct ibv_qp_attr attr = {
		.qp_access_flags = ACCESS,
		.port_num = PORT,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = end->peer.qpn,
		.ah_attr = { .dlid = end->peer.lid, .port_num = PORT },
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.timeout = 14,
		.retry_cnt = 7,
	};

	attr.qp_state = IBV_QPS_INIT;
	CALL(ibv_modify_qp, end->qp, &attr,
	     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		     IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	CALL(ibv_modify_qp, end->qp, &attr,
	     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
		     IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	CALL(ibv_modify_qp, end->qp, &attr,
	     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		     IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
		     IBV_QP_MAX_QP_RD_ATOMIC);
}

static void open_end(struct end *end, struct ibv_device *device, int line)
{
	struct ibv_context *context = MAKE(ibv_open_device, device);
	struct ibv_pd *pd = MAKE(ibv_alloc_pd, context);
	struct ibv_cq *cq = MAKE(ibv_create_cq, context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_port_attr port;
	struct address own;

	CALL(ibv_query_port, context, PORT, &port);
	end->mr = MAKE(ibv_reg_mr, pd, buffer, sizeof(buffer), ACCESS);
	end->qp = MAKE(ibv_create_qp, pd, &attr);
	own = (struct address){ (uintptr_t)buffer, end->qp->qp_num,
				end->mr->rkey, port.lid, 0 };
	swap(line, &own, &end->peer, sizeof(own));
	connect_qp(end);
	meet(line);
}

static void move(const struct end *end, enum ibv_wr_opcode opcode)
{
	struct ibv_sge all = { (uintptr_t)buffer, sizeof(buffer),
			       end->mr->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &all,
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = { end->peer.buffer, end->peer.key },
	};
	struct ibv_wc completion;

	CALL(ibv_post_send, end->qp, &request, &bad);
	while (ibv_poll_cq(end->qp->send_cq, 1, &completion) < 1)
		sched_yield();
	if (completion.status)
		errx(EXIT_FAILURE, "%s", ibv_wc_status_str(completion.status));
}

static unsigned char pattern(size_t offset)
{
	return offset % 251 + 1;
}

static void write_and_read_back(const struct end *end)
{
	for (size_t i = 0; i < sizeof(buffer); i++)
		buffer[i] = pattern(i);
	move(end, IBV_WR_RDMA_WRITE);
	memset(buffer, 0, sizeof(buffer));
	move(end, IBV_WR_RDMA_READ);
	for (size_t i = 0; i < sizeof(buffer); i++)
		if (buffer[i] != pattern(i))
			errx(EXIT_FAILURE, "byte %zu came back wrong", i);
}

int main(int argc, char **argv)
{
	struct ibv_device *device;
	struct end end;
	int lines[2], line;
	pid_t child;

	if (argc != 2)
		errx(EXIT_FAILURE, "this program is run by \"softhfi doctor\"");
	/* So that the two ends' complaints do not mingle. */
	setlinebuf(stderr);
	alarm(SHFI_PROBE_SECONDS);
	device = find_device(argv[1]);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, lines))
		err(EXIT_FAILURE, "socketpair");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	alarm(SHFI_PROBE_SECONDS);
	line = lines[!child];
	close(lines[!!child]);

	open_end(&end, device, line);
	if (child)
		write_and_read_back(&end);
	meet(line);
	if (child)
		waitpid(child, NULL, 0);
	return EXIT_SUCCESS;
}
