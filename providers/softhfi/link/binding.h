/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lock of a QP: that of its lane while it has one, and otherwise its own. */
#ifndef SHFI_LINK_BINDING_H
#define SHFI_LINK_BINDING_H

#include "lane.h"

/* Stable while the QP is locked. */
static inline struct shfi_lane *shfi_binding_lane(struct shfi_binding *binding)
{
	/* Acquire: pairs with shfi_binding_move(), for a lane that is new to us. */
	return atomic_load_explicit(&binding->lane, memory_order_acquire);
}

static inline struct shfi_lock *
shfi_binding_lock_on(struct shfi_binding *binding, struct shfi_lane *lane)
{
	return lane ? &lane->lock : &binding->unbound_lock;
}

static inline void shfi_binding_lock(struct shfi_binding *binding)
{
	for (;;) {
		struct shfi_lane *lane = shfi_binding_lane(binding);

		shfi_lock(shfi_binding_lock_on(binding, lane));
		if (likely(shfi_binding_lane(binding) == lane))
			return;
		shfi_unlock(shfi_binding_lock_on(binding, lane));
	}
}

static inline void shfi_binding_unlock(struct shfi_binding *binding)
{
	struct shfi_lane *lane = shfi_binding_lane(binding);

	if (likely(lane))
		shfi_lane_unlock(lane);
	else
		shfi_unlock(&binding->unbound_lock);
}

/* With the QP locked. The entry's line is on its way while the request is built. */
static inline void shfi_binding_foresee_send(struct shfi_binding *binding)
{
	struct shfi_lane *lane = shfi_binding_lane(binding);

	if (likely(lane))
		shfi_claim_line(
			shfi_ring_entry(lane->pio.ring, lane->pio.head));
}

/*
 * Moves a locked QP to @lane, or off its lane if that is NULL, and leaves it
 * locked. A QP that is not @reachable takes no packets.
 */
static inline void shfi_binding_move(struct shfi_binding *binding,
				     struct shfi_lane *lane, bool reachable)
{
	struct shfi_lane *former = shfi_binding_lane(binding);

	struct shfi_directory_slot *slot;

	/* By way of its own lock, so that no thread holds two lanes. */
	if (former) {
		slot = shfi_directory_slot(former->directory,
					   binding->tr.qp_num);
		WRITE_ONCE(slot->lane, NULL);
		shfi_lane_remove(former, binding);
		shfi_lock(&binding->unbound_lock);
		/* Release, here and below: pairs with shfi_binding_lane(). */
		atomic_store_explicit(&binding->lane, NULL,
				      memory_order_release);
		shfi_lane_unlock(former);
	}
	if (lane) {
		shfi_lock(&lane->lock);
		shfi_lane_add(lane, binding);
		slot = shfi_directory_slot(lane->directory, binding->tr.qp_num);
		slot->binding = binding;
		WRITE_ONCE(slot->lane, reachable ? lane : NULL);
		atomic_store_explicit(&binding->lane, lane,
				      memory_order_release);
		shfi_unlock(&binding->unbound_lock);
	}
}

#endif
