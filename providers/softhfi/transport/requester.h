/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The half of a connected QP that works through its send queue. requester.c sends the requests,
 * and completer.c deals with what comes back for them.
 */
#ifndef SHFI_TRANSPORT_REQUESTER_H
#define SHFI_TRANSPORT_REQUESTER_H

#include "channel.h"
#include "pacing.h"

enum shfi_timer {
	SHFI_TIMER_OFF,
	SHFI_TIMER_PROBE,
	SHFI_TIMER_RETRY,
	/* Nothing is sent while one of these runs. */
	SHFI_TIMER_RNR,
	SHFI_TIMER_NO_PEER, /* the retry timer of a request that has nowhere to go */
};

/* What a channel that loses nothing knows of a request packet, once the peer has consumed it. */
enum shfi_receipt {
	SHFI_EXECUTED, /* as good as an ACK */
	SHFI_ACCEPTED, /* the peer owes a response */
	SHFI_IN_DOUBT, /* refused; or on a channel that can lose packets, merely sent */
	SHFI_RETURNED, /* to be sent again, as when its payload could not be fetched */
};

struct shfi_requester {
	/* While all of these are zero, a new request needs none of the checks in may_send(). */
	union {
		struct {
			/* Among the requests before @next that are not complete. */
			uint8_t reads;
			uint8_t atomics; /* and the others that need a response */
			uint8_t timer; /* enum shfi_timer */
			bool queued; /* the request at @queued_at has a descriptor */
			bool deferred; /* the oldest request waits for deferred work */
			bool begun; /* the request at @started is under way, but has had no packet */
			bool is_unreliable;
			bool is_unusual; /* see shfi_qp_review() */
		};
		uint64_t needs_checks;
	};

	/* Positions in the send queue. */
	uint32_t next; /* the next to send; a retry moves it back */
	uint32_t started; /* the first that has never been sent */
	uint32_t queued_at;

	/* Since the last progress. */
	uint8_t retries, rnr_retries;
	bool recovering; /* it has gone back, so older NAKs mean nothing */

	bool draining;
	bool probe_due;

	/* PSNs, widened so that they never wrap. */
	uint64_t unacked; /* the oldest that is not complete */
	uint64_t acked; /* may run ahead, past a response that is still due */
	uint64_t sent; /* one past the last of the requests before @started */
	uint64_t doubted; /* one past the highest that may have been lost */
	uint64_t by_value_until; /* no payload before this goes by reference */
	uint64_t eager_until; /* nothing is placed directly until all before this is complete */

	uint64_t deadline; /* of @timer */
	struct shfi_pacing pacing;
	bool is_paced; /* the next request waits for @pacing.due */

	/* From this position on, a request that is SHFI_WC_HELD starts only at that time. */
	uint32_t held_from;
	uint64_t held_until;
};

/* A pseudo-status, for a request that the worst case makes late. */
#define SHFI_WC_HELD 0xfd

/* For a request that has a status. Returns true if that was only a hold, and is over. */
static inline bool shfi_end_hold(const struct shfi_requester *req,
				 struct shfi_send_wqe *wqe, uint32_t position)
{
	if (wqe->status != SHFI_WC_HELD ||
	    ((int32_t)(position - req->held_from) >= 0 &&
	     shfi_now() < req->held_until))
		return false;
	wqe->status = IBV_WC_SUCCESS;
	return true;
}

/* The time that an RNR timer's code stands for. */
uint64_t shfi_rnr_delay(unsigned int code);

/* requester.c */

/* Returns true if there is more to send, and the channel has no room. */
bool shfi_requester_transmit(struct shfi_qp *qp);
/*
 * Its first steps, for the @wqe at @position. They return false if that takes more than PIO. The first
 * is the shortest: it takes a SEND with no immediate or solicited event, of an RC QP that awaits no response.
 */
bool shfi_requester_send_bare(struct shfi_qp *qp, struct shfi_channel *channel,
			      struct shfi_send_wqe *wqe, uint32_t position);
bool shfi_requester_send_plain(struct shfi_qp *qp, struct shfi_channel *channel,
			       struct shfi_send_wqe *wqe,
			       enum ibv_wr_opcode opcode, uint32_t position);
/* The completion of the requester's descriptor. */
void shfi_requester_sent(struct shfi_qp *qp, enum shfi_send_result status);

/*
 * The request that waits for deferred work, to change a memory window or to find an XRC SRQ; or
 * NULL. Whoever does the work then resumes the requester with the outcome. After
 * IBV_WC_RETRY_EXC_ERR the work is asked for again, until the retries have run out.
 */
const struct shfi_send_wqe *shfi_requester_deferred(struct shfi_qp *qp);
void shfi_requester_resume(struct shfi_qp *qp, enum ibv_wc_status status);

/*
 * The channel's peer has gone. A QP with nothing outstanding notices nothing. A peer that
 * @has_misbehaved gets no retry.
 */
void shfi_requester_lose_peer(struct shfi_qp *qp, bool has_misbehaved);

/* completer.c */

void shfi_requester_receive(struct shfi_qp *qp,
			    const struct shfi_packet *response);
/*
 * Its first step, for a whole response to the @nth oldest request. If that returns false, nothing
 * has happened. The second completes the requests, after a run of such responses that began at @unacked.
 */
bool shfi_requester_take_plain(struct shfi_qp *qp,
			       const struct shfi_packet *response,
			       unsigned int nth);
void shfi_requester_took_plain(struct shfi_qp *qp, uint64_t unacked);
/* @psn is the last that the packet took. */
void shfi_requester_receipt(struct shfi_qp *qp, uint32_t psn,
			    enum shfi_receipt receipt);
void shfi_requester_run_timers(struct shfi_qp *qp, uint64_t now);
/* After a change to @deadline or @is_paced, or to the responder's @held_until. */
void shfi_requester_update_timer(struct shfi_qp *qp);

/* The next request has nobody to go to. That costs it a timeout and a retry, as a lost packet would. */
void shfi_requester_miss_peer(struct shfi_qp *qp);
/* Withdraws the descriptor, and stops the timers. */
void shfi_requester_stop(struct shfi_qp *qp);
/* Sends again all that is not complete, at the cost of no retry. */
void shfi_requester_go_back(struct shfi_qp *qp);
/* Raises IBV_EVENT_SQ_DRAINED once all requests that have begun are complete. */
void shfi_requester_drain(struct shfi_qp *qp);

static inline void shfi_count_awaited(struct shfi_requester *req,
				      enum shfi_op op, int change)
{
	if (op == SHFI_OP_READ)
		req->reads += change;
	else if (shfi_op_needs_response(op))
		req->atomics += change;
}

#endif
