// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The objects of one worker of the program "traffic". */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "traffic.h"

/* On RoCE, the first GID is the link-local one. */
#define ROCE_GID_INDEX 1

/* Twice what is in flight, as a datagram that finds none is lost. */
static unsigned int receives(void)
{
	return 2 * options.depth;
}

static void register_buffer(struct worker *worker, struct ibv_pd *pd)
{
	size_t length;
	void *memory;

	worker->slots = options.touches ? receives() : 1;
	worker->stride = roundup(options.size + GRH_SIZE, 128);
	length = roundup(2 * worker->slots * worker->stride,
			 (size_t)getpagesize());
	CHECK(memory = aligned_alloc(getpagesize(), length));
	CHECK(worker->mr = ibv_reg_mr(pd, memset(memory, 0, length), length,
				      ALL_ACCESS));
}

static void create_cq(struct worker *worker, struct ibv_context *context)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = options.depth +
						   receives() * options.qps };

	if (options.waiting != POLLING)
		CHECK(worker->channel = ibv_create_comp_channel(context));
	attr.channel = worker->channel;
	CHECK(worker->cq = ibv_create_cq_ex(context, &attr));
}

/* Returns the XRC domain, if there is to be one. */
static struct ibv_xrcd *create_srq(struct worker *worker, struct ibv_pd *pd)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT
	};
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = receives(), .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};

	if (options.type == IBV_QPT_XRC_SEND) {
		attr.comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
		attr.srq_type = IBV_SRQT_XRC;
		attr.cq = ibv_cq_ex_to_cq(worker->cq);
		CHECK(attr.xrcd = ibv_open_xrcd(pd->context, &domain));
	}
	CHECK(worker->srq = ibv_create_srq_ex(pd->context, &attr));
	return attr.xrcd;
}

static uint64_t send_ops(void)
{
	static const uint64_t flags[] = {
		[IBV_WR_SEND] = IBV_QP_EX_WITH_SEND,
		[IBV_WR_SEND_WITH_IMM] = IBV_QP_EX_WITH_SEND_WITH_IMM,
		[IBV_WR_RDMA_WRITE] = IBV_QP_EX_WITH_RDMA_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] =
			IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
		[IBV_WR_RDMA_READ] = IBV_QP_EX_WITH_RDMA_READ,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] =
			IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
	};

	return flags[options.opcode];
}

static void create_qps(struct worker *worker, struct ibv_pd *pd,
		       struct ibv_xrcd *xrcd)
{
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask =
						      IBV_QP_INIT_ATTR_XRCD,
					      .xrcd = xrcd };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = ibv_cq_ex_to_cq(worker->cq),
		.recv_cq = ibv_cq_ex_to_cq(worker->cq),
		.srq = xrcd ? NULL : worker->srq,
		.cap = { options.depth, worker->srq ? 0 : receives(),
			 options.sges, !worker->srq,
			 options.is_inline ? options.size : 0 },
		.qp_type = options.type,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};

	if (options.posts_by_wr) {
		attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		attr.send_ops_flags = send_ops();
	}
	for (unsigned int i = 0; i < options.qps; i++) {
		CHECK(worker->qps[i] = ibv_create_qp_ex(pd->context, &attr));
		CHECK(worker->targets[i] =
			      xrcd ? ibv_create_qp_ex(pd->context, &target) :
				     worker->qps[i]);
	}
}

/* Returns the path to the peer. */
static struct ibv_ah_attr exchange_addresses(struct worker *worker, int socket)
{
	struct address own = { .buffer = (uintptr_t)worker->mr->addr,
			       .rkey = worker->mr->rkey };
	struct ibv_context *context = worker->mr->context;
	struct ibv_port_attr port;

	CHECK(!ibv_query_port(context, 1, &port));
	own.lid = port.lid;
	CHECK(own.lid || !ibv_query_gid(context, 1, ROCE_GID_INDEX, &own.gid));
	CHECK(options.type != IBV_QPT_XRC_SEND ||
	      !ibv_get_srq_num(worker->srq, &own.srqn));
	for (unsigned int i = 0; i < options.qps; i++) {
		own.qpns[i] = worker->qps[i]->qp_num;
		own.target_qpns[i] = worker->targets[i]->qp_num;
	}
	CHECK(write(socket, &own, sizeof(own)) == sizeof(own) &&
	      recv(socket, &worker->peer, sizeof(own), MSG_WAITALL) ==
		      sizeof(own));
	return (struct ibv_ah_attr){ .grh = { .dgid = worker->peer.gid,
					      .sgid_index = ROCE_GID_INDEX,
					      .hop_limit = 1 },
				     .is_global = !own.lid,
				     .dlid = worker->peer.lid,
				     .port_num = 1 };
}

void set_up(struct worker *worker, struct ibv_pd *pd, int socket)
{
	struct ibv_ah_attr path;

	register_buffer(worker, pd);
	create_cq(worker, pd->context);
	create_qps(worker, pd, options.has_srq ? create_srq(worker, pd) : NULL);
	path = exchange_addresses(worker, socket);
	CHECK(worker->ah = ibv_create_ah(pd, &path));
	for (unsigned int i = 0; i < options.qps; i++) {
		connect_by_path(worker->qps[i], &path,
				worker->peer.target_qpns[i]);
		if (worker->targets[i] != worker->qps[i])
			connect_by_path(worker->targets[i], &path,
					worker->peer.qpns[i]);
	}
	for (unsigned int i = 0; i < (worker->srq ? 1 : options.qps); i++)
		for (size_t slot = 0; slot < receives(); slot++)
			receive_into(worker, i, slot % worker->slots);
}
