/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Events that a provider raises on its own objects. The uverbs core would queue any number of them,
 * so the unread ones are charged to their user.
 */
#ifndef SHFI_KERNEL_EVENTS_H
#define SHFI_KERNEL_EVENTS_H

#include "softhfi.h"

/* Accounts for the unread events of one object on one event queue. It starts zeroed. */
struct shfi_unread {
	atomic_t raised;
	/*
	 * The quota charged as of the last event, and to whom. Both change under the fabric's mutex.
	 */
	u32 charged;
	u32 uid;
};

/* Returns the quota of an object that is being destroyed: the core discards its events. */
void shfi_forget_events(struct shfi_unread *unread);

/* Checks the layout that events.c assumes against a new CQ. If it differs, the limit is off. */
void shfi_check_event_counts(const struct ib_ucq_object *cq);

/* Each returns zero, or a negative errno that says why the event was dropped. */
int shfi_raise_on_cq(struct ib_cq *cq, const struct shfi_event *request);
int shfi_raise_on_srq(struct ib_srq *srq, const struct shfi_event *request);
int shfi_raise_on_qp(struct ib_qp *qp, const struct shfi_event *request);
int shfi_raise_on_target(struct ib_xrcd *xrcd,
			 const struct shfi_event *request);

#endif
