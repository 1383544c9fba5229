/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Direct placement on one lane, whose lock guards it: payload that goes from one
 * process's memory into another's with no ring between. It changes no sequence
 * number and reports no error. Whatever it cannot do takes the ring instead.
 */
#ifndef SHFI_TID_TID_H
#define SHFI_TID_TID_H

#include "../transport/qp.h"
#include "cache.h"

/* From here on, one copy by system call and both cores beat two in a ring. */
#define SHFI_LONG_BY_CALL (256U << 10)

/* Through a window it always does, once the grant has paid for itself. */
#define SHFI_LONG_BY_MAPPING (32U << 10)

/* What one turn at the lock may move. */
#define SHFI_DIRECT_SLICE (1U << 20)

struct shfi_tid {
	uint32_t moved; /* bytes, in this turn */
	uint32_t long_size; /* UINT32_MAX where there is no direct placement */
	struct shfi_tid_owner owner;
	struct shfi_tid_cache cache;
	struct shfi_wire *wire;
	/* Wakes the peer for a job. Returns false if it could be of no help. */
	bool (*wake_peer)(struct shfi_tid *tid, bool insist);

	uint32_t last_offer; /* of ours */
	uint32_t seen_offer; /* of the peer's; READ_ONCE() gives a hint */
	uint64_t seen_offer_at; /* likewise */

	/* For telling a stream of short requests from a series of waits. */
	uint64_t burst_began, last_ended;
	uint32_t streamed_from;
	const struct shfi_qp *streaming;
};

/* move.c */

enum shfi_copy_direction {
	SHFI_FROM_PEER,
	SHFI_TO_PEER,
};

struct shfi_tid_piece {
	char *local;
	uint64_t iova;
	uint32_t length;
	enum shfi_copy_direction direction;
	bool end_last; /* as for SHFI_COPY_END_LAST */
};

/* After a failure, any part of the bytes may have moved but the end. */
bool shfi_tid_copy(struct shfi_tid *tid, struct shfi_cached_tid *cached,
		   struct shfi_tid_piece piece);

/* Does the job that the peer offers, if it still does. */
void shfi_tid_help(struct shfi_tid *tid);

/* Needs no lock. */
static inline bool shfi_tid_has_offer(struct shfi_tid *tid)
{
	return READ_ONCE(tid->owner.count) &&
	       shfi_hint(&READ_ONCE(tid->owner.peer_table)->offer.state) /
			       SHFI_OFFER_STATES !=
		       READ_ONCE(tid->seen_offer);
}

/* placement.c: WRITEs, READs and atomics, done by their requester. */

enum shfi_placement shfi_direct_place(struct shfi_tid *tid, struct shfi_qp *qp,
				      const struct shfi_send_wqe *wqe);

/* Whether shfi_direct_place() might take a short request. */
static inline bool shfi_direct_wants_short(struct shfi_tid *tid,
					   const struct shfi_qp *qp)
{
	return tid->wire->places &&
	       (tid->owner.peer->route == SHFI_DIRECT_BY_MAPPING ||
		(shfi_hint(&tid->owner.peer_table->passive) &&
		 (tid->streaming != qp || qp->req.next == qp->sq.tail)));
}

/* A request has come by the ring and been executed. The next need not. */
void shfi_direct_invite(struct shfi_tid *tid, struct shfi_qp *qp,
			const struct shfi_packet *request);

/* reference.c: long messages that need a receive, fetched by their responder. */

/* Returns false if the next part of @message has to go by value. */
bool shfi_direct_refer(struct shfi_tid *tid, struct shfi_qp *qp,
		       const struct shfi_message *message,
		       struct shfi_reference *reference);

struct shfi_fetch {
	struct shfi_source source;
	struct shfi_tid *tid;
	struct shfi_reference reference;
};

void shfi_direct_begin_fetch(struct shfi_fetch *fetch, struct shfi_tid *tid);

/* Life cycle */

static inline void shfi_direct_open(struct shfi_tid *tid,
				    struct shfi_peer *peer,
				    struct shfi_tid_table *own_table,
				    struct shfi_tid_table *peer_table)
{
	tid->owner.peer = tid->cache.peer = peer;
	tid->owner.own_table = own_table;
	WRITE_ONCE(tid->owner.peer_table, peer_table);
	tid->cache.peer_table = peer_table;
	tid->streaming = NULL;
	tid->wire->places = peer->trust != SHFI_DISTRUSTED;
	tid->long_size = !tid->wire->places ? UINT32_MAX :
			 peer->route == SHFI_DIRECT_BY_CALL ?
					      SHFI_LONG_BY_CALL :
					      SHFI_LONG_BY_MAPPING;
}

/* Touches nothing that others see. */
static inline void shfi_direct_forget(struct shfi_tid *tid)
{
	tid->wire->places = false;
	tid->long_size = UINT32_MAX;
	shfi_tid_forget(&tid->owner);
	shfi_tid_cache_forget(&tid->cache);
}

#endif
