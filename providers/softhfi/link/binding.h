/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lock of a QP: that of its carrier while it has one, and otherwise its own. */
#ifndef SHFI_LINK_BINDING_H
#define SHFI_LINK_BINDING_H

#include "choice.h"
#include "paths.h"

/* Stable while the QP is locked. */
static inline struct shfi_carrier *
shfi_binding_carrier(struct shfi_binding *binding)
{
	/* Acquire: pairs with shfi_binding_move(), for a carrier that is new to us. */
	return atomic_load_explicit(&binding->carrier, memory_order_acquire);
}

static inline struct shfi_lock *
shfi_binding_lock_on(struct shfi_binding *binding, struct shfi_carrier *carrier)
{
	return carrier ? &carrier->lock : &binding->unbound_lock;
}

static inline void shfi_binding_lock(struct shfi_binding *binding)
{
	for (;;) {
		struct shfi_carrier *carrier = shfi_binding_carrier(binding);

		shfi_lock(shfi_binding_lock_on(binding, carrier));
		if (likely(shfi_binding_carrier(binding) == carrier))
			return;
		shfi_unlock(shfi_binding_lock_on(binding, carrier));
	}
}

static inline void shfi_carrier_unlock(struct shfi_carrier *carrier)
{
	if (likely(carrier->is_lane))
		shfi_lane_unlock(shfi_lane_of(carrier));
	else
		shfi_unlock(&carrier->lock);
}

static inline void shfi_binding_unlock(struct shfi_binding *binding)
{
	struct shfi_carrier *carrier = shfi_binding_carrier(binding);

	if (likely(carrier))
		shfi_carrier_unlock(carrier);
	else
		shfi_unlock(&binding->unbound_lock);
}

/* With the QP locked. The entry's line is on its way while the request is built. */
static inline void shfi_binding_foresee_send(struct shfi_binding *binding)
{
	struct shfi_carrier *carrier = shfi_binding_carrier(binding);

	if (likely(carrier && carrier->is_lane)) {
		struct shfi_pio *pio = &shfi_lane_of(carrier)->pio;

		shfi_claim_line(shfi_ring_entry(pio->ring, pio->head));
	}
}

/* Sends what a locked QP with a carrier has ready, for a bounded time. */
static inline void shfi_binding_transmit(struct shfi_binding *binding)
{
	struct shfi_carrier *carrier = shfi_binding_carrier(binding);

	if (likely(!binding->flow)) {
		shfi_lane_transmit(shfi_lane_of(carrier), binding);
		return;
	}
	if (carrier->is_lane)
		shfi_lane_follow_subnet(shfi_lane_of(carrier));
	shfi_flow_transmit(binding->flow);
}

/*
 * Moves a locked QP to @carrier, or off its own if that is NULL, and leaves it
 * locked. A QP that is not @reachable takes no packets.
 */
static inline void shfi_binding_move(struct shfi_binding *binding,
				     struct shfi_carrier *carrier,
				     bool reachable)
{
	struct shfi_carrier *former = shfi_binding_carrier(binding);
	struct shfi_qp_slot *slot;

	/* By way of its own lock, so that no thread holds two carriers. */
	if (former) {
		slot = shfi_qp_slot(former->directory, binding->qp.qp_num);
		WRITE_ONCE(slot->carrier, NULL);
		shfi_carrier_remove(former, binding);
		shfi_unclaim_lane(binding->claim);
		binding->claim = NULL;
		shfi_lock(&binding->unbound_lock);
		/* Release, here and below: pairs with shfi_binding_carrier(). */
		atomic_store_explicit(&binding->carrier, NULL,
				      memory_order_release);
		shfi_carrier_unlock(former);
	}
	if (carrier) {
		shfi_lock(&carrier->lock);
		shfi_carrier_add(carrier, binding);
		slot = shfi_qp_slot(carrier->directory, binding->qp.qp_num);
		slot->binding = binding;
		WRITE_ONCE(slot->carrier, reachable ? carrier : NULL);
		atomic_store_explicit(&binding->carrier, carrier,
				      memory_order_release);
		shfi_unlock(&binding->unbound_lock);
	}
}

#endif
