/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The half of a connected QP that executes its peer's requests. */
#ifndef SHFI_TRANSPORT_RESPONDER_H
#define SHFI_TRANSPORT_RESPONDER_H

#include "wire.h"

/* The response to one request, kept after it is answered in case it is repeated. */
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

/* An error that ends the QP, once all that went before has been answered. */
struct shfi_failure {
	uint8_t syndrome; /* zero: there is none */
	/* It is reported on a receive, or failing that by an event. */
	uint8_t recv_status;
	uint8_t event;
};

struct shfi_responder {
	uint32_t psn; /* expected next */
	uint32_t msn; /* messages so far */

	/* The message in progress. */
	bool in_message;
	uint8_t op;
	uint32_t offset;
	uint32_t total;
	uint32_t rkey;
	uint64_t va;

	bool established;
	bool nak_sent; /* so later packets are dropped in silence */
	uint8_t ack_due; /* the syndrome to send after the responses, or zero */
	struct shfi_failure failure;

	uint16_t due; /* a bit for each slot of @responses */
	uint16_t queued; /* the bit of the one that is on the wire */
	uint8_t oldest; /* the slot to be reused next */
	struct shfi_response responses[SHFI_MAX_RD_ATOMIC];
};

void shfi_responder_start(struct shfi_qp *qp, uint32_t psn);

/* Takes the queued response back from the wire. It stays due. */
void shfi_responder_recall(struct shfi_qp *qp);

void shfi_responder_receive(struct shfi_qp *qp,
			    const struct shfi_packet *request);

/* Packets have been dropped on their way to the QP, with no later one to show it. */
void shfi_responder_suspect_loss(struct shfi_qp *qp);
/* Returns true if it has more to send, and the wire has no room. */
bool shfi_responder_transmit(struct shfi_qp *qp);
void shfi_responder_sent(struct shfi_qp *qp, bool fault);

#endif
