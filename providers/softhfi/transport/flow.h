/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A flow is what a connected QP needs on a channel that can lose packets: RoCE, or shared memory
 * with faults injected. Its requester keeps to a congestion window, asks for ACKs and times
 * them. On a channel that loses nothing a QP has no flow, and credit returns do all that.
 */
#ifndef SHFI_TRANSPORT_FLOW_H
#define SHFI_TRANSPORT_FLOW_H

#include "congestion.h"
#include "qp.h"

/* What one UDP datagram holds with room for its headers, and the most segments on Linux 6.1. */
#define SHFI_BATCH_SIZE 65280U
#define SHFI_BATCH_PACKETS 64U
#define SHFI_BATCHES_PER_DESCRIPTOR 4U

struct shfi_flow {
	struct shfi_congestion *congestion;
	struct shfi_qp *qp; /* while it waits for the window */
	TAILQ_ENTRY(shfi_flow) waiting;
	uint32_t needed; /* the room that it waits for, or zero */

	/* PSNs are as wide as the requester's. */
	uint64_t frontier; /* one past the last that was submitted since the requester went back */
	uint32_t charge; /* to the window */
	/* Where each READ and atomic ends that the peer has yet to answer. */
	uint8_t first_asked, asked_count;
	uint64_t asked[SHFI_MAX_RD_ATOMIC];
	uint64_t timed_since;
	uint64_t expiry; /* of the QP's own timeout, while an early one runs */
	uint64_t stalled_at; /* one more than the oldest PSN, once that has timed out */
	bool is_unread;
	uint32_t unread_until; /* where the ring's head was when the timer first ended */

	uint32_t unacknowledged; /* the request packets received since the last ACK */
};

/* Returns how many of the @left packets of a request may be submitted now, and charges for them. */
uint32_t shfi_flow_admit(struct shfi_qp *qp, enum shfi_op op, uint64_t psn,
			 uint32_t left);
/* After anything that may have changed what is in flight, or whether the flow waits. */
void shfi_flow_settle(struct shfi_qp *qp);
/* @packets more are complete. Unless zero, @since is when their round trip began. */
void shfi_flow_acked(struct shfi_qp *qp, uint32_t packets, uint64_t since);
/* The requester goes back, or stops. */
void shfi_flow_reset(struct shfi_qp *qp);

/* When the retry timer is to end, given the QP's own @timeout. */
uint64_t shfi_flow_retry_deadline(struct shfi_qp *qp, uint64_t timeout);
/* The retry timer has ended. Returns true if that does not count, as the peer has yet to look at the packets. */
bool shfi_flow_is_unread(struct shfi_qp *qp);
/* Otherwise it has timed out. Returns true if it was an early one, which costs no retry. */
bool shfi_flow_time_out(struct shfi_qp *qp);

/* For a lost packet, or a congestion notification. */
void shfi_flow_slow_down(struct shfi_qp *qp);

#endif
