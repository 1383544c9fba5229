/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Completion queues. Their lock nests inside every other. */
#ifndef SHFI_TRANSPORT_CQ_H
#define SHFI_TRANSPORT_CQ_H

#include "../util/lock.h"
#include "wq.h"

struct shfi_cqe {
	struct ibv_wc wc;
	/* Polling this entry releases @queue, if there is one, up to @position. */
	struct shfi_work_queue *queue;
	uint32_t position;
	bool solicited; /* or failed */
	uint64_t timestamp;
};

enum shfi_arming {
	SHFI_UNARMED,
	SHFI_ARMED_SOLICITED,
	SHFI_ARMED_ANY,
};

enum shfi_cq_signal {
	SHFI_CQ_ARMED, /* it was not before */
	SHFI_CQ_COMPLETION, /* the CQ was armed, and no longer is */
	SHFI_CQ_OVERRUN,
};

struct shfi_completion_queue {
	struct shfi_lock lock;
	bool overrun;
	bool stamps; /* entries get the time */
	bool ignores_overrun; /* and loses its oldest entry instead */
	bool newest_was_announced; /* by an event of its own */
	enum shfi_arming arming;
	uint32_t solicited_count; /* among the entries */
	uint32_t first;
	uint32_t count;
	uint32_t capacity; /* a power of two less one, so also the mask */
	struct shfi_cqe *entries;
	_Atomic uint64_t sources; /* a hint of where its entries come from */
	struct shfi_storage storage;
	void (*signal)(struct shfi_completion_queue *cq,
		       enum shfi_cq_signal signal);
};

/* The first is for a zeroed CQ too. It rounds @capacity up. */
int shfi_cq_resize(struct shfi_completion_queue *cq, uint32_t capacity);
void shfi_cq_destroy(struct shfi_completion_queue *cq);

/*
 * Adding an entry takes two steps, with the CQ locked between them, so that it
 * is built in place. The first returns NULL if the CQ has overrun.
 */
struct shfi_cqe *shfi_cq_reserve(struct shfi_completion_queue *cq);
void shfi_cq_commit(struct shfi_completion_queue *cq, bool solicited);

/*
 * Returns how many it took, or -EOVERFLOW once an overrun CQ is empty. If
 * @timestamp is given, it gets that of the last.
 */
int shfi_cq_take(struct shfi_completion_queue *cq, int most, struct ibv_wc *wc,
		 uint64_t *timestamp);

/* The entries that the CQ holds may raise the event at once. */
void shfi_cq_arm(struct shfi_completion_queue *cq, enum shfi_arming arming);

/* Removes the entries of a QP that is being reset or destroyed. */
void shfi_cq_purge(struct shfi_completion_queue *cq, uint32_t qp_num);

#define SHFI_ANY_SOURCE UINT64_MAX

/* @cq may be NULL, as for the half that an XRC QP lacks. */
static inline void shfi_cq_add_sources(struct shfi_completion_queue *cq,
				       uint64_t sources)
{
	if (cq)
		cq->sources |= sources;
}

static inline uint64_t shfi_cq_sources(const struct shfi_completion_queue *cq)
{
	return atomic_load_explicit(&cq->sources, memory_order_relaxed);
}

static inline uint32_t shfi_cq_count(const struct shfi_completion_queue *cq)
{
	return READ_ONCE(cq->count);
}

#endif
