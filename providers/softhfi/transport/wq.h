/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Send and receive queues. Positions run freely and are masked on use. The
 * QP's lock guards everything but @released.
 */
#ifndef SHFI_TRANSPORT_WQ_H
#define SHFI_TRANSPORT_WQ_H

#include <common/verbs.h>

#include "../memory/window.h"
#include "../util/lock.h"
#include "event.h"
#include "storage.h"

#define SHFI_WR_OPCODES (IBV_WR_ATOMIC_WRITE + 1)

/* The parts of a GRH that its sender chooses. */
struct shfi_global_route {
	uint8_t dgid[16];
	uint32_t class_and_flow;
	uint8_t hop_limit;
	/* The path bits; or on RoCE, a slot of struct shfi_network's addresses. */
	uint8_t source;
};

enum shfi_reach {
	SHFI_REACHES_NOTHING,
	SHFI_REACHES_PORT, /* on this host, if any has the address */
	SHFI_REACHES_HOST,
	SHFI_REACHES_GROUP,
};

/* In kbit/s. */
#define SHFI_RATE_UNIT 500000U
#define SHFI_PORT_KBPS 100000000

/* For the @rate of an address, from a static rate in Mbit/s. */
static inline uint8_t shfi_static_rate(int mbps)
{
	int64_t kbps = 1000LL * mbps;

	return kbps > 0 && kbps < SHFI_PORT_KBPS ? kbps / SHFI_RATE_UNIT : 0;
}

/* What an address handle holds. */
struct shfi_address {
	struct shfi_global_route route;
	uint16_t dlid;
	uint8_t rate; /* if it is below the port's; or zero */
	uint8_t sl : 4;
	bool global : 1;
	uint8_t reach : 2;
};

struct shfi_send_wqe {
	uint64_t wr_id;
	uint64_t psn; /* its first, once started; it never wraps */
	uint32_t packets;
	uint32_t length;
	uint32_t rkey; /* or the window to bind or invalidate here */
	union {
		__be32 imm;
		uint32_t invalidate_rkey; /* at the peer */
	};
	uint32_t srqn; /* of XRC */
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags; /* enum ibv_send_flags */
	uint8_t status; /* a local error, reported when its turn comes */
	bool addressed; /* @ud has been set */
	union {
		struct {
			uint64_t remote_addr;
			uint64_t compare_add; /* or how much to flush */
			uint64_t swap; /* or how */
		};
		struct {
			struct shfi_address address;
			uint32_t dest_qp;
			uint32_t qkey;
			uint32_t cursor; /* the link's, for a multicast */
		} ud;
		struct shfi_bind bind;
	};
	struct ibv_sge sge[]; /* or the inline data */
};

/* Whether a request is done here, and sends nothing. */
static inline bool shfi_wqe_is_local(const struct shfi_send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_LOCAL_INV || wqe->opcode == IBV_WR_BIND_MW;
}

static inline bool shfi_wqe_has_payload(const struct shfi_send_wqe *wqe)
{
	return wqe->opcode <= IBV_WR_SEND_WITH_IMM ||
	       wqe->opcode == IBV_WR_SEND_WITH_INV ||
	       wqe->opcode == IBV_WR_ATOMIC_WRITE;
}

struct shfi_recv_wqe {
	uint64_t wr_id;
	uint32_t length;
	uint32_t num_sge;
	struct ibv_sge sge[];
};

static inline size_t shfi_recv_wqe_size(uint32_t num_sge)
{
	return sizeof(struct shfi_recv_wqe) + num_sge * sizeof(struct ibv_sge);
}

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
	struct shfi_storage storage; /* set before shfi_work_queue_init() */
};

int shfi_work_queue_init(struct shfi_work_queue *queue, uint32_t depth,
			 size_t entry_size);
void shfi_work_queue_destroy(struct shfi_work_queue *queue);

/* Discards all requests. No CQ may hold a completion of this queue. */
void shfi_work_queue_reset(struct shfi_work_queue *queue);

static inline void *shfi_wqe_at(const struct shfi_work_queue *queue,
				uint32_t position)
{
	return queue->slots +
	       (uint32_t)((position & queue->mask) * queue->stride);
}

static inline bool shfi_work_queue_empty(const struct shfi_work_queue *queue)
{
	return SHFI_LOAD_POSTED(queue->head) == queue->tail;
}

/* Frees the places before @position. @released is that field of a queue. */
static inline void shfi_work_queue_release(atomic_uint *released,
					   uint32_t position)
{
	/* Release: by shfi_work_queue_full(), the slots are finished with. */
	atomic_store_explicit(released, position, memory_order_release);
}

/* Whether there is no place for a request at @position. */
static inline bool shfi_work_queue_full(struct shfi_work_queue *queue,
					uint32_t position)
{
	/* Acquire: pairs with shfi_work_queue_release(). */
	return position - atomic_load_explicit(&queue->released,
					       memory_order_acquire) >=
	       queue->depth;
}

/* An SRQ. Its lock nests inside a QP's. A receive frees its slot as soon as a QP takes it. */
struct shfi_shared_queue {
	struct shfi_lock lock;
	uint32_t limit; /* zero while the limit event is not armed */
	struct shfi_work_queue queue;
	uint32_t stride; /* a copy of queue.stride, to read without the lock */
	struct shfi_domain domain;
	/* With XRC, also for those of its targets. */
	struct shfi_event_source events;
};

/* Moves the oldest receive to the end of a QP's own queue, if there is one. */
bool shfi_srq_take(struct shfi_shared_queue *srq, struct shfi_work_queue *own);

/* EINVAL if more than @depth receives are waiting. */
int shfi_srq_resize(struct shfi_shared_queue *srq, uint32_t depth);

#endif
