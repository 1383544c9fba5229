/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Completion queues. They are in private memory, and their lock nests inside a QP's. */
#ifndef SHFI_TRANSPORT_CQ_H
#define SHFI_TRANSPORT_CQ_H

#include "wq.h"

struct shfi_cqe {
	struct ibv_wc wc;
	/* Polling this entry stores @position in @released, which is its work queue's. */
	atomic_uint *released;
	uint32_t position;
	bool solicited; /* or failed */
};

enum shfi_arming {
	SHFI_UNARMED,
	SHFI_ARMED_SOLICITED,
	SHFI_ARMED_ANY,
};

/* For --check and --worst-case. Both are called with the CQ locked. */
struct shfi_cq_watcher {
	/* May be NULL. Gives the place for an entry that is to be added later, or NULL to add it now. */
	struct shfi_cqe *(*hold)(struct shfi_cq_watcher *watcher,
				 bool solicited);
	/* Before shfi_cq_purge() does its work. Returns true to leave the entries where they are. */
	bool (*purge)(struct shfi_cq_watcher *watcher, uint32_t qp_num);
};

struct shfi_completion_queue {
	struct shfi_lock lock;
	bool overrun;
	bool ignores_overrun; /* and loses its oldest entry instead */
	uint32_t first, count;
	uint32_t capacity; /* a power of two less one, so also the mask */
	/* While @first + @count is below this, adding an entry takes nothing more. It may be too low. */
	uint32_t quick_limit;
	struct shfi_cqe *entries;
	_Atomic uint64_t sources; /* the channels that its entries come from */

	enum shfi_arming arming;
	uint32_t solicited_count; /* among the entries */
	atomic_uint
		released; /* for the entries that free no place in a work queue */
	bool newest_was_announced; /* by an event of its own */
	bool ignores_old_entries; /* when it is armed */
	uint32_t size; /* the most entries that it holds, up to @capacity */
	struct shfi_cq_watcher *watcher;
	bool stamps; /* each entry has a time, in an array that follows the entries */
	struct shfi_storage storage;
	struct shfi_event_source events;
	/* Counts of the armed CQs: of its context, and of its completion channel. */
	atomic_int *armed_cqs[2];
};

/* The first is for a zeroed CQ too. It rounds @capacity up. */
int shfi_cq_resize(struct shfi_completion_queue *cq, uint32_t capacity);
void shfi_cq_destroy(struct shfi_completion_queue *cq);

/* Sees to overruns, timestamps and events. Returns the place for the entry, or NULL. */
struct shfi_cqe *shfi_cq_add_slowly(struct shfi_completion_queue *cq,
				    bool solicited);

/* The same, past the watcher. */
struct shfi_cqe *shfi_cq_append(struct shfi_completion_queue *cq,
				bool solicited);

static inline struct shfi_cqe *
shfi_cq_entry(const struct shfi_completion_queue *cq, uint32_t nth)
{
	return &cq->entries[(cq->first + nth) & cq->capacity];
}

/* With the lock held. Gives the caller an entry to fill in, or returns false if the CQ has overrun. */
static inline bool shfi_cq_add(struct shfi_completion_queue *cq, bool solicited,
			       struct shfi_cqe **cqe)
{
	uint32_t count = cq->count, place = cq->first + count;

	if (unlikely(solicited || place >= cq->quick_limit))
		return (*cqe = shfi_cq_add_slowly(cq, solicited));
	*cqe = &cq->entries[place];
	WRITE_ONCE(cq->count, count + 1);
	return true;
}

/*
 * Returns how many entries it took, or -EOVERFLOW once a CQ that has overrun is empty. If
 * @timestamp is given, it gets that of the first entry.
 */
int shfi_cq_take(struct shfi_completion_queue *cq, int most, struct ibv_wc *wc,
		 uint64_t *timestamp);

/* The entries that the CQ holds may raise the event at once. */
void shfi_cq_arm(struct shfi_completion_queue *cq, enum shfi_arming arming);
/* With the lock held, or as the CQ is destroyed. */
void shfi_cq_set_arming(struct shfi_completion_queue *cq,
			enum shfi_arming arming);

/* With the lock held: raises the event for which the CQ is armed. */
void shfi_cq_fire(struct shfi_completion_queue *cq);

/* Removes the entries of a QP that is being reset or destroyed. */
void shfi_cq_purge(struct shfi_completion_queue *cq, uint32_t qp_num);

#define SHFI_ANY_SOURCE UINT64_MAX

static inline uint32_t shfi_cq_count(const struct shfi_completion_queue *cq)
{
	return READ_ONCE(cq->count);
}

#endif
