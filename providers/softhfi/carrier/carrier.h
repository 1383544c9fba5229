/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What carries the packets of some QPs: a lane, or an endpoint's UDP sockets. Its
 * lock is also the lock of those QPs, so a verb takes only one.
 */
#ifndef SHFI_CARRIER_CARRIER_H
#define SHFI_CARRIER_CARRIER_H

#include "../debug/fault.h"
#include "../debug/tap.h"
#include "../transport/poll_set.h"
#include "../transport/qp.h"
#include "../transport/qp_table.h"

struct shfi_flow;
struct shfi_target;

/* A QP as its carrier sees it. */
struct shfi_binding {
	struct shfi_carrier *_Atomic carrier;
	struct shfi_lock unbound_lock; /* the QP's lock while it has no carrier */
	bool is_waiting;
	bool deaf_to_itself; /* a UD QP that gets none of its own multicasts */
	struct shfi_flow *flow; /* if its wire may lose packets */
	struct shfi_qp qp;
	struct shfi_errand errand;
	uint64_t deadline; /* zero while no timer runs */
	TAILQ_ENTRY(shfi_binding) waiting; /* on a lane */
	LIST_ENTRY(shfi_binding) timed;
	LIST_ENTRY(shfi_binding) held;
	LIST_ENTRY(shfi_binding) bound;
	struct shfi_fault_rng rng[2]; /* by role */
	bool is_held; /* back, by pacing */
	_Atomic uint32_t *claim; /* by which it has its lane, or NULL */
};

/* One packet: @header, with the next bytes of @message. */
struct shfi_outbound {
	struct shfi_flow *flow; /* NULL for a datagram */
	const struct shfi_message *message;
	const struct shfi_packet *header;
	bool damaged; /* on purpose */
};

struct shfi_carrier_ops {
	/* May be NULL. A QP has come. */
	void (*adopt)(struct shfi_carrier *carrier,
		      struct shfi_binding *binding);
	/* These three are used through spoiler.h. A packet may wait for flush(). */
	enum shfi_send_result (*emit)(struct shfi_carrier *carrier,
				      const struct shfi_outbound *outbound);
	bool (*has_room)(struct shfi_carrier *carrier, struct shfi_flow *flow);
	void (*flush)(struct shfi_carrier *carrier);
	/* Whether the packet being received is from the peer of an XRC target. */
	bool (*is_from_peer)(struct shfi_carrier *carrier,
			     const struct shfi_target *target);
	/* Hands that packet to a QP, and sees to its answer. */
	void (*deliver)(struct shfi_carrier *carrier,
			struct shfi_binding *binding,
			const struct shfi_packet *packet);
	/* A QP that was held back may go on. */
	void (*resume)(struct shfi_carrier *carrier,
		       struct shfi_binding *binding);
	void (*time_out)(struct shfi_carrier *carrier,
			 struct shfi_binding *binding);
	/* Lets go of a QP that has nothing queued any more. */
	void (*release)(struct shfi_carrier *carrier,
			struct shfi_binding *binding);
};

SHFI_LIST_HEAD(shfi_xrc_bucket, shfi_xrc_responder);

/* The responders for XRC targets, which xrc.c keeps. */
struct shfi_xrc_responders {
	struct shfi_xrc_bucket *buckets; /* by target and SRQ */
	uint32_t bucket_count, count;
	struct shfi_xrc_bucket
		answering; /* those that may have a response to send */
};

/* Tells when all that was waiting to be received at some moment has been. */
struct shfi_backlog {
	uint64_t capacity; /* in any unit */
	/* Rises with what is received, and by @capacity whenever nothing more waits. */
	uint64_t turnover;
	/* A packet was not taken, as it may be an old one. Its sender is to repeat it. */
	bool doubted;
};

/* Fields that are accessed with READ_ONCE() are hints outside the lock. */
struct shfi_carrier {
	struct shfi_lock lock;
	bool open; /* it may be used */
	bool is_lane;
	bool owes_acks; /* and is counted in its watch */
	unsigned int index; /* for its bit in a CQ's sources */
	struct shfi_wire wire;
	struct shfi_poll_set *watch;
	struct shfi_qp_table *directory;
	const struct shfi_carrier_ops *ops;
	uint64_t deadline; /* no timer ends before this */
	unsigned int timer_count;
	SHFI_LIST_HEAD(, shfi_binding) timed;
	SHFI_LIST_HEAD(, shfi_binding) held;
	SHFI_LIST_HEAD(, shfi_binding) bound;
	struct shfi_xrc_responders responders;
	struct shfi_backlog backlog;
	unsigned int parcel_count;
	TAILQ_HEAD(shfi_parcels, shfi_parcel) parcels; /* see spoiler.h */
};

static inline struct shfi_binding *shfi_binding_of(struct shfi_qp *qp)
{
	return container_of(qp, struct shfi_binding, qp);
}

static inline struct shfi_carrier *shfi_carrier_of(struct shfi_wire *wire)
{
	return container_of(wire, struct shfi_carrier, wire);
}

/* A hint. On a wire that may lose packets, each QP that awaits an ACK has a timer. */
static inline bool shfi_carrier_has_timers(struct shfi_carrier *carrier)
{
	return READ_ONCE(carrier->timer_count);
}

/* All of these need the lock held. */

/* Before a request that wants an ACK is executed. The second follows before the unlock. */
static inline void shfi_carrier_owe_acks(struct shfi_carrier *carrier)
{
	/* Relaxed: the CQ's lock carries it to shfi_watch_await_acks(). */
	if (!carrier->owes_acks)
		atomic_fetch_add_explicit(&carrier->watch->owing_carriers, 1,
					  memory_order_relaxed);
	carrier->owes_acks = true;
}

static inline void shfi_carrier_acks_sent(struct shfi_carrier *carrier)
{
	if (likely(!carrier->owes_acks))
		return;
	carrier->owes_acks = false;
	/* Release: pairs with shfi_watch_await_acks(). */
	atomic_fetch_sub_explicit(&carrier->watch->owing_carriers, 1,
				  memory_order_release);
}

void shfi_carrier_add(struct shfi_carrier *carrier,
		      struct shfi_binding *binding);
void shfi_carrier_remove(struct shfi_carrier *carrier,
			 struct shfi_binding *binding);

/* Has somebody come to run the carrier's timers, no later than @deadline. */
void shfi_carrier_wake_at(struct shfi_carrier *carrier, uint64_t deadline);
/* SHFI_NEVER stops the timer. */
void shfi_carrier_set_timer(struct shfi_carrier *carrier,
			    struct shfi_binding *binding, uint64_t deadline);
void shfi_carrier_run_timers(struct shfi_carrier *carrier, uint64_t now);

/* A wire's defer(). */
void shfi_carrier_defer(struct shfi_wire *wire, struct shfi_qp *qp);
/* For a UD QP, whose own lock nests inside. Returns false if it was dropped. */
bool shfi_carrier_deliver_datagram(struct shfi_carrier *carrier,
				   struct shfi_binding *binding,
				   const struct shfi_packet *packet,
				   const struct ibv_grh *grh);
bool shfi_carrier_hold_back(struct shfi_wire *wire, struct shfi_qp *qp,
			    const struct shfi_send_wqe *wqe);

typedef void shfi_qp_action_t(struct shfi_qp *qp);

void shfi_carrier_for_each_qp(struct shfi_carrier *carrier,
			      shfi_qp_action_t *action);
/* The same for UD QPs, with some lock held that a quiesce passes through. */
void shfi_for_each_datagram_qp(struct shfi_qp_table *directory,
			       shfi_qp_action_t *action);

#endif
