/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The target's side of XRC. An initiator sends each request straight to the
 * process that has the SRQ, and finishes with one SRQ before it turns to
 * another. So those processes need share only the target QP's attributes and
 * its next sequence number, and each runs a responder of its own for it.
 */
#ifndef SHFI_TRANSPORT_XRC_H
#define SHFI_TRANSPORT_XRC_H

#include "../carrier/carrier.h"

/* A struct shfi_target_slot, as providers see it. */
struct shfi_target {
	struct shfi_qp_status status;
	uint32_t qpn;
	uint32_t reserved;

	/* Robust, as its holder may be killed. It guards all but @qpn. */
	pthread_mutex_t mutex;
	bool has_mutex;
	struct shfi_address address; /* of its initiator */
	bool established;
	bool was_reset; /* so requests of an earlier connection may be unread */
	uint32_t generation; /* changes when responders must start afresh */
	struct shfi_sequence next;
	struct ibv_qp_attr attr;
};

_Static_assert(sizeof(struct shfi_target) <= sizeof(struct shfi_target_slot),
	       "a target outgrew its slot");

struct shfi_xrc_srq {
	struct shfi_shared_queue *queue;
	struct shfi_completion_queue *cq;
	struct shfi_xrcd_memory *domain;
	void (*raise)(struct shfi_xrc_srq *srq, uint32_t qpn,
		      enum ibv_event_type event);
};

/* For the process just given @qpn. NULL if the back end had no memory for it. */
struct shfi_target *shfi_target_create(struct shfi_xrcd_memory *domain,
				       uint32_t qpn);

/* NULL if the domain has no such QP. */
struct shfi_target *shfi_target_find(struct shfi_xrcd_memory *domain,
				     uint32_t qpn);

/* Inside a carrier's lock, and outside any queue's. Its holder may take it again. */
void shfi_target_lock(struct shfi_target *target);
void shfi_target_unlock(struct shfi_target *target);

/* With the carrier locked. */
/* Returns false unless @slot is an SRQ, and the packet a request that it may take. */
bool shfi_xrc_deliver(struct shfi_carrier *carrier, struct shfi_qp_slot *slot,
		      const struct shfi_packet *packet);

/* Ends the responders of @srq, and those whose QP has ended or been reset. */
void shfi_xrc_sweep(struct shfi_carrier *carrier,
		    const struct shfi_xrc_srq *srq);

/* Before sending: ends those that would go on with a response of an earlier connection. */
void shfi_xrc_sweep_answering(struct shfi_carrier *carrier);

static inline void shfi_xrc_check_answers(struct shfi_carrier *carrier)
{
	if (unlikely(!LIST_EMPTY(&carrier->responders.answering)))
		shfi_xrc_sweep_answering(carrier);
}

/* Frees the responders of a carrier that will not be used again. */
void shfi_xrc_forget(struct shfi_carrier *carrier);

#endif
