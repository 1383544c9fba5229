/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Send and receive queues. Positions run freely and are masked on use. The
 * QP's lock guards everything but @released.
 */
#ifndef SHFI_QUEUE_WORK_H
#define SHFI_QUEUE_WORK_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "../util/compiler.h"

struct shfi_send_wqe {
	uint64_t wr_id;
	uint64_t remote_addr;
	uint64_t compare_add;
	uint64_t swap;
	uint64_t psn; /* its first, once started; it never wraps */
	uint32_t packets;
	uint32_t length;
	uint32_t rkey;
	__be32 imm;
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags; /* enum ibv_send_flags */
	uint8_t status; /* a local error, reported when its turn comes */
	uint8_t num_sge;
	struct ibv_sge sge[]; /* or the inline data */
};

struct shfi_recv_wqe {
	uint64_t wr_id;
	uint32_t length;
	uint32_t num_sge;
	struct ibv_sge sge[];
};

struct shfi_work_queue {
	char *slots;
	uint32_t stride;
	uint32_t mask;
	uint32_t depth;
	uint32_t head; /* the next to be posted */
	uint32_t tail; /* the oldest that is not complete */
	/*
	 * As on hardware, a request holds its place until its completion, or a
	 * later one, has been polled. So a CQ as deep as its queues never
	 * overruns.
	 */
	atomic_uint released;
};

int shfi_work_queue_init(struct shfi_work_queue *queue, uint32_t depth,
			 size_t entry_size);
void shfi_work_queue_destroy(struct shfi_work_queue *queue);

/* Discards all requests. No CQ may hold a completion of this queue. */
void shfi_work_queue_reset(struct shfi_work_queue *queue);

static inline void *shfi_wqe_at(const struct shfi_work_queue *queue,
				uint32_t position)
{
	return queue->slots + (size_t)(position & queue->mask) * queue->stride;
}

static inline bool shfi_work_queue_empty(const struct shfi_work_queue *queue)
{
	return queue->head == queue->tail;
}

static inline bool shfi_work_queue_full(struct shfi_work_queue *queue)
{
	/* Relaxed: the QP's lock already orders the use of the slots. */
	return queue->head - atomic_load_explicit(&queue->released,
						  memory_order_relaxed) >=
	       queue->depth;
}

#endif
