/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Send DMA. Every message that does not leave by PIO becomes a descriptor in its channel's
 * mmaped ring, and ends with an entry in the completion ring beside it. There is no hardware to
 * run the engine, so whichever thread holds the channel's lock runs it before it unlocks.
 */
#ifndef SHFI_TRANSPORT_SDMA_H
#define SHFI_TRANSPORT_SDMA_H

#include "../util/list.h"
#include "message.h"

#define SHFI_SDMA_DESCRIPTORS 16

struct shfi_channel;
struct shfi_qp;

/* Each half of a QP has at most one descriptor in the ring. */
enum shfi_role {
	SHFI_REQUESTER,
	SHFI_RESPONDER,
};

enum shfi_send_result {
	SHFI_SENT,
	SHFI_QUEUED, /* as a descriptor, or still in progress */
	SHFI_BLOCKED, /* the channel has no room */
	SHFI_DELAYED, /* only this destination has to wait */
	SHFI_FAULT, /* local memory could not be read or written */
	SHFI_NO_TID, /* the bytes have to go as eager packets instead */
};

enum shfi_sdma_type {
	/* Packets with the payload in them. */
	SHFI_SDMA_EAGER,
	/* A WRITE, READ or atomic that the engine does in the peer's memory, with no packet. */
	SHFI_SDMA_EXPECTED,
	/* Packets that name a TID entry of ours, through which the peer fetches their payload. */
	SHFI_SDMA_REFERENCE,
};

struct shfi_sdma_descriptor {
	/* The template; its length is what is left to move. */
	struct shfi_header header;
	uint32_t offset; /* of the next byte in the list */
	uint16_t size; /* of the list, or of the inline data */
	uint8_t flags; /* enum shfi_message_flags */
	uint8_t type;
	uint32_t comp_index;
	union {
		/* Keys, with addresses in their regions. */
		struct ibv_sge list[SHFI_MAX_SGE];
		char inline_data[SHFI_MAX_INLINE];
	};
};

/* As in hfi1's user SDMA, a descriptor names the completion entry that reports it. */
struct shfi_sdma_completion {
	uint32_t status; /* SHFI_QUEUED, and then another enum shfi_send_result */
};

/* Mapped from the back end, and never shown to a peer. */
struct shfi_sdma_rings {
	struct shfi_sdma_completion completions[SHFI_SDMA_DESCRIPTORS];
	struct shfi_sdma_descriptor descriptors[SHFI_SDMA_DESCRIPTORS];
};

_Static_assert(sizeof(struct shfi_sdma_rings) <= SHFI_SDMA_RINGS_SIZE,
	       "the SDMA rings outgrew their memory");

struct shfi_sdma {
	bool has_work; /* so the next unlock runs the engine */
	uint8_t first, count; /* of the descriptors in the ring */
	uint32_t taken; /* a bit for each completion entry */
	struct shfi_sdma_rings *rings;
	/* QPs that may have something new to send. */
	TAILQ_HEAD(, shfi_qp) ready;
	TAILQ_HEAD(, shfi_qp) waiting; /* for credit, or for a descriptor */
	struct shfi_qp *owners[SHFI_SDMA_DESCRIPTORS]; /* by completion entry */
};

static inline bool shfi_sdma_is_full(const struct shfi_sdma *sdma)
{
	return sdma->count == SHFI_SDMA_DESCRIPTORS;
}

static inline enum shfi_role shfi_role_of(enum shfi_op op)
{
	return shfi_op_is_response(op) ? SHFI_RESPONDER : SHFI_REQUESTER;
}

/* All of these need the lock of the channel. */

/* Returns SHFI_QUEUED or SHFI_BLOCKED. The QP's half is told of the completion. */
enum shfi_send_result shfi_sdma_submit(struct shfi_qp *qp,
				       const struct shfi_message *message,
				       enum shfi_sdma_type type);
/* Withdraws the descriptor of one half of a QP, if there is one. It yields no completion. */
void shfi_sdma_cancel(struct shfi_qp *qp, enum shfi_role role);

/* Has the engine ask the QP for its output. The second is for a QP that is blocked. */
void shfi_sdma_schedule(struct shfi_qp *qp);
void shfi_sdma_wait(struct shfi_qp *qp);

/* Serves every QP that is ready, so all ACKs leave, and moves a bounded number of bytes. */
void shfi_sdma_run(struct shfi_channel *channel);

#endif
