/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Direct placement on one lane, whose lock guards it: payload that goes from one
 * process's memory into another's with no ring between. It changes no sequence
 * number and reports no error. Whatever it cannot do takes the ring instead.
 */
#ifndef SHFI_DIRECT_DIRECT_H
#define SHFI_DIRECT_DIRECT_H

#include "../transport/transport.h"
#include "passes.h"

/* From here on, one copy by system call and both cores beat two in a ring. */
#define SHFI_LONG_BY_CALL (256U << 10)

/* Through a window it always does, once the grant has paid for itself. */
#define SHFI_LONG_BY_WINDOW (32U << 10)

/* What one turn at the lock may move. */
#define SHFI_DIRECT_SLICE (1U << 20)

struct shfi_direct {
	uint32_t moved; /* bytes, in this turn */
	uint32_t long_size; /* UINT32_MAX where there is no direct placement */
	struct shfi_grants grants;
	struct shfi_passes passes;
	struct shfi_wire *wire;
	/* Wakes the peer for a job. Returns false if it could be of no help. */
	bool (*summon)(struct shfi_direct *direct, bool insist);

	uint32_t last_job; /* of ours */
	uint32_t seen_job; /* of the peer's; READ_ONCE() gives a hint */
	uint64_t seen_job_at; /* likewise */

	/* For telling a stream of short requests from a series of waits. */
	uint64_t burst_began, last_ended;
	uint32_t streamed_from;
	const struct shfi_transport *streaming;
};

/* move.c */

enum shfi_way {
	SHFI_FROM_PEER,
	SHFI_TO_PEER,
};

struct shfi_move {
	char *local;
	uint64_t iova;
	uint32_t length;
	enum shfi_way way;
	bool end_last; /* as for SHFI_COPY_END_LAST */
};

/* After a failure, any part of the bytes may have moved but the end. */
bool shfi_direct_move(struct shfi_direct *direct, struct shfi_pass *pass,
		      struct shfi_move move);

/* Does the job that the peer offers, if it still does. */
void shfi_direct_help(struct shfi_direct *direct);

/* Needs no lock. */
static inline bool shfi_direct_has_job(struct shfi_direct *direct)
{
	return READ_ONCE(direct->grants.count) &&
	       shfi_hint(&READ_ONCE(direct->grants.peer_board)->job.state) /
			       SHFI_JOB_STATES !=
		       READ_ONCE(direct->seen_job);
}

/* placement.c: WRITEs, READs and atomics, done by their requester. */

enum shfi_placement shfi_direct_place(struct shfi_direct *direct,
				      struct shfi_transport *tr,
				      const struct shfi_send_wqe *wqe);

/* Whether shfi_direct_place() might take a short request. */
static inline bool shfi_direct_wants_short(struct shfi_direct *direct,
					   const struct shfi_transport *tr)
{
	return direct->wire->places &&
	       (direct->grants.peer->route == SHFI_DIRECT_BY_WINDOW ||
		(shfi_hint(&direct->grants.peer_board->passive) &&
		 (direct->streaming != tr || tr->req.next == tr->sq.tail)));
}

/* A request has come by the ring and been executed. The next need not. */
void shfi_direct_invite(struct shfi_direct *direct, struct shfi_transport *tr,
			const struct shfi_packet *request);

/* reference.c: long messages that need a receive, fetched by their responder. */

/* Returns false if the next part of @message has to go by value. */
bool shfi_direct_refer(struct shfi_direct *direct, struct shfi_transport *tr,
		       const struct shfi_message *message,
		       struct shfi_reference *reference);

struct shfi_fetch {
	struct shfi_source source;
	struct shfi_direct *direct;
	struct shfi_reference reference;
};

void shfi_direct_begin_fetch(struct shfi_fetch *fetch,
			     struct shfi_direct *direct);

/* Life cycle */

static inline void shfi_direct_open(struct shfi_direct *direct,
				    struct shfi_peer *peer,
				    struct shfi_board *own_board,
				    struct shfi_board *peer_board)
{
	direct->grants.peer = direct->passes.peer = peer;
	direct->grants.own_board = own_board;
	WRITE_ONCE(direct->grants.peer_board, peer_board);
	direct->passes.peer_board = peer_board;
	direct->streaming = NULL;
	direct->wire->places = peer->trust != SHFI_DISTRUSTED;
	direct->long_size = !direct->wire->places ? UINT32_MAX :
			    peer->route == SHFI_DIRECT_BY_CALL ?
						    SHFI_LONG_BY_CALL :
						    SHFI_LONG_BY_WINDOW;
}

/* Touches nothing that others see. */
static inline void shfi_direct_forget(struct shfi_direct *direct)
{
	direct->wire->places = false;
	direct->long_size = UINT32_MAX;
	shfi_grants_forget(&direct->grants);
	shfi_passes_forget(&direct->passes);
}

#endif
