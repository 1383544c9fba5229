/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The half of a connected QP that works through its send queue. */
#ifndef SHFI_TRANSPORT_REQUESTER_H
#define SHFI_TRANSPORT_REQUESTER_H

#include "pacing.h"
#include "wire.h"

enum shfi_timer {
	SHFI_TIMER_OFF,
	SHFI_TIMER_PROBE,
	SHFI_TIMER_RETRY,
	SHFI_TIMER_RNR,
};

struct shfi_requester {
	/* Sequence numbers, widened so that they never wrap. */
	uint64_t unacked; /* the oldest that is not complete */
	uint64_t acked; /* may run ahead, past a response that is still due */
	uint64_t sent; /* one past the highest ever handed to the wire */
	uint64_t doubted; /* one past the highest that may have been lost */

	uint64_t by_value_until; /* no payload before this is left to be fetched */
	uint64_t by_ring_until; /* nothing is placed until all before this is complete */
	uint32_t placed; /* how much of the oldest request the wire has done */

	/* Positions in the send queue. */
	uint32_t next; /* the next to send; a retry moves it back */
	uint32_t started; /* the first that has never been sent */

	/* Among the requests before @next that are not complete. */
	uint8_t reads;
	uint8_t atomics; /* and the others that need a response */

	/* Since the last progress. */
	uint8_t retries;
	uint8_t rnr_retries;
	bool recovering; /* has gone back, so older NAKs mean nothing */

	enum shfi_timer timer;
	bool queued; /* the request before @next is still on the wire */
	bool deferred; /* the oldest request is waiting for the link */
	bool begun; /* the request at @started has been placed in part */
	bool probe_due;
	bool draining;

	struct shfi_pacing pacing;
};

void shfi_requester_start(struct shfi_qp *qp, uint32_t psn);
void shfi_requester_stop(struct shfi_qp *qp);
void shfi_requester_drain(struct shfi_qp *qp);

/* Returns true if it has more to send, and the wire has no room. */
bool shfi_requester_transmit(struct shfi_qp *qp);
void shfi_requester_sent(struct shfi_qp *qp, bool fault);

/*
 * The request that is waiting for the link to change a window, or to find an
 * XRC SRQ; or NULL. The link then resumes with the outcome.
 */
const struct shfi_send_wqe *shfi_requester_deferred(struct shfi_qp *qp);
void shfi_requester_resume(struct shfi_qp *qp, enum ibv_wc_status status);

void shfi_requester_receive(struct shfi_qp *qp,
			    const struct shfi_packet *response);

/* @psn is the last that the packet took. */
void shfi_requester_receipt(struct shfi_qp *qp, uint32_t psn,
			    enum shfi_receipt receipt);
void shfi_requester_timeout(struct shfi_qp *qp);
/* Sends again all that is not complete, at the cost of no retry. */
void shfi_requester_go_back(struct shfi_qp *qp);

/* The wire's peer_gone has been set. A QP with nothing outstanding notices nothing. */
void shfi_requester_lose_peer(struct shfi_qp *qp);

#endif
