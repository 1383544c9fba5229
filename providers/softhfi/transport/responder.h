/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The half of a connected QP that serves its peer. responder.c executes the requests, and
 * response.c sends their responses, ACKs and NAKs.
 */
#ifndef SHFI_TRANSPORT_RESPONDER_H
#define SHFI_TRANSPORT_RESPONDER_H

#include "channel.h"

/* The response to one request, kept after it has been sent in case the request is repeated. */
struct shfi_response {
	union {
		struct ibv_sge range;
		uint64_t found;
	};
	uint32_t psn;
	uint32_t packets; /* zero in a slot that was never used */
	uint32_t skipped; /* packets before @range, which a repeated READ does not ask for */
	uint32_t msn;
	uint8_t op; /* of the request */
	bool repeated;
};

/* An error that ends the QP, once all the requests before it have been answered. */
struct shfi_failure {
	uint8_t syndrome; /* zero: there is none */
	/* It is reported on a receive, or failing that by an event. */
	uint8_t recv_status;
	uint8_t event;
};

struct shfi_responder {
	/* While all of these are zero, a whole request with the right PSN needs no further checks. */
	union {
		struct {
			struct shfi_failure failure;
			bool in_message;
			bool nak_sent; /* so later packets are dropped in silence */
			bool is_unusual; /* see shfi_qp_review() */
			bool awaits_first_packet;
		};
		uint64_t needs_checks;
	};
	uint32_t psn; /* expected next */
	uint32_t msn; /* messages so far */

	uint8_t op; /* of the last request that was executed */
	uint8_t ack_due; /* the syndrome to send after the responses, or zero */
	uint16_t due; /* a bit for each slot of @responses */
	uint16_t queued; /* the bit of the response that has a descriptor */
	uint8_t oldest; /* the slot to be reused next */
	/* If @op needs a response: the last request before it that needs none, if any. */
	bool has_plain;
	uint32_t plain_psn;

	/* The message in progress. */
	uint32_t offset;
	uint32_t total;
	uint32_t rkey;
	uint64_t va;

	struct shfi_response responses[SHFI_MAX_RD_ATOMIC];
	uint64_t held_until; /* in the worst case, no response starts before this; or zero */
};

/* rxe asks for an ACK less often than a socket fills, so a flow sends one this often anyway. */
#define SHFI_PACKETS_PER_ACK 32

/* responder.c. Both return true if the request has been taken. */

/* Checks a request, and goes on to execute it if it is the next. */
bool shfi_responder_receive(struct shfi_qp *qp,
			    const struct shfi_packet *request);
/*
 * The PIO fast path, and the first step for a request that shfi_is_plain(), of a QP that
 * shfi_qp_admits_plain(). It reports no error: if it returns false, nothing has happened, and the
 * packet goes to shfi_qp_receive().
 */
bool shfi_responder_take_plain(struct shfi_qp *qp,
			       const struct shfi_packet *packet);

/* Packets have been dropped on their way to the QP, with no later packet to show that. */
void shfi_responder_suspect_loss(struct shfi_qp *qp);
/* A READ that was accepted has since lost its key, or the QP's access. */
void shfi_responder_reject_response(struct shfi_qp *qp);

/* response.c */

/* Returns true if there is more to send, and the channel has no room. */
bool shfi_responder_transmit(struct shfi_qp *qp);
/* The completion of the responder's descriptor. */
void shfi_responder_sent(struct shfi_qp *qp, enum shfi_send_result status);
/* Withdraws that descriptor. Its response stays due. */
void shfi_responder_recall(struct shfi_qp *qp);
/* The same, and sends an ACK that is due, as its requests have been executed. */
void shfi_responder_stop(struct shfi_qp *qp);

#endif
