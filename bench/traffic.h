/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What the files of the program "traffic" share. traffic.c has its usage. */
#ifndef SHFI_BENCH_TRAFFIC_H
#define SHFI_BENCH_TRAFFIC_H

#include <pthread.h>

#include "connection.h"

#define MOST_QPS 1024
#define MOST_SGES 16
#define MOST_LIST 64
#define GRH_SIZE 40

enum pattern {
	ECHO,
	SINGLE,
	STREAM,
	BOTH
};
enum waiting {
	POLLING,
	BLOCKING,
	IN_POLL
};

extern struct options {
	enum pattern pattern;
	enum waiting waiting;
	enum ibv_wr_opcode opcode;
	enum ibv_qp_type type;
	unsigned int size, depth, sges, list, qps, threads, milliseconds;
	bool is_inline, has_srq, posts_by_wr, polls_ex, touches;
} options;

/* What a worker tells its peer. */
struct address {
	union ibv_gid gid;
	uint64_t buffer;
	uint32_t rkey, srqn, qpns[MOST_QPS], target_qpns[MOST_QPS];
	uint16_t lid;
};

/* One thread at one end. Its buffer has @slots messages to send, and then as many to receive. */
struct worker {
	_Alignas(128) pthread_t thread;
	bool is_client;
	struct ibv_mr *mr;
	size_t slots, stride;
	struct ibv_comp_channel *channel;
	struct ibv_cq_ex *cq;
	struct ibv_srq *srq;
	struct ibv_ah *ah;
	/* The second are those that receive, which only XRC has apart. */
	struct ibv_qp *qps[MOST_QPS], *targets[MOST_QPS];
	struct address peer;
	uint64_t posted, completed, received;
	double seconds;
};

static inline bool takes_receives(void)
{
	return options.opcode == IBV_WR_SEND ||
	       options.opcode == IBV_WR_SEND_WITH_IMM ||
	       options.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* traffic_set_up.c: makes the worker's objects, and connects them to the peer at @socket. */
void set_up(struct worker *worker, struct ibv_pd *pd, int socket);

/* traffic_loops.c */
void receive_into(struct worker *worker, unsigned int qp, size_t slot);
void *work(void *worker);

#endif
