/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The target's side of XRC. An initiator sends each request straight to the
 * process that has the SRQ, and finishes with one SRQ before it turns to
 * another. So those processes need share only the target QP's attributes and
 * its next PSN, and each runs a responder of its own for it.
 */
#ifndef SHFI_TRANSPORT_XRC_H
#define SHFI_TRANSPORT_XRC_H

#include "qp.h"

/* A struct shfi_target_slot, as providers see it. */
struct shfi_xrc_target {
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
	uint32_t modifications; /* so far, of @attr and @address */
	uint32_t failed_generation; /* the last in which a responder has failed the QP */
	uint32_t psn, msn; /* how far its responders have got */
	struct ibv_qp_attr attr;
};

_Static_assert(sizeof(struct shfi_xrc_target) <=
		       sizeof(struct shfi_target_slot),
	       "a target outgrew its slot");

struct shfi_xrc_srq {
	struct shfi_shared_queue *queue;
	struct shfi_completion_queue *cq;
	struct shfi_xrcd_memory *domain;
};

/* For the process just given @qpn. NULL if the back end had no memory for it. */
struct shfi_xrc_target *shfi_target_create(struct shfi_xrcd_memory *domain,
					   uint32_t qpn);

/* NULL if the domain has no such QP. */
struct shfi_xrc_target *shfi_target_find(struct shfi_xrcd_memory *domain,
					 uint32_t qpn);

/* For verbs, which hold no spin lock: the mutex's holder may be a process that is stopped. */
void shfi_target_lock(struct shfi_xrc_target *target);
/* For a thread that holds a channel's lock. It waits a few microseconds at most. */
bool shfi_target_trylock(struct shfi_xrc_target *target);
void shfi_target_unlock(struct shfi_xrc_target *target);

/* The rest need the channel locked. */

/*
 * Returns the responder for an XRC request to the SRQ in @slot, with its target locked; or NULL.
 * The channel passes it the packet as it would any QP, and then calls shfi_xrc_leave().
 */
struct shfi_qp *shfi_xrc_enter(struct shfi_channel *channel,
			       struct shfi_qp_slot *slot,
			       const struct shfi_header *request);
void shfi_xrc_leave(struct shfi_qp *qp);

/* Ends the responders of @srq, and those whose target has been reset or destroyed. */
void shfi_xrc_sweep(struct shfi_channel *channel,
		    const struct shfi_xrc_srq *srq);

/* Frees @qp if it is a responder, whose channel will not be used again. */
void shfi_xrc_forget(struct shfi_qp *qp);

#endif
