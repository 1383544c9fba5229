/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Events that a provider raises on its own objects. The core would queue any number. */
#ifndef SHFI_KERNEL_EVENTS_H
#define SHFI_KERNEL_EVENTS_H

#include "softhfi.h"

/* Of one object and one queue. It starts zeroed. */
struct shfi_unread {
	atomic_t raised;
	/* As of the last event. These two change under the fabric's mutex. */
	u32 charged;
	u32 uid;
};

/* The object's events have gone with it. */
void shfi_forget_events(struct shfi_unread *unread);

/* For the user object of each new CQ. */
void shfi_check_event_counts(const struct ib_ucq_object *cq);

/* Each returns zero, or why the event is dropped. */
int shfi_raise_on_cq(struct ib_cq *cq, const struct shfi_event *request);
int shfi_raise_on_srq(struct ib_srq *srq, const struct shfi_event *request);
int shfi_raise_on_qp(struct ib_qp *qp, const struct shfi_event *request);
int shfi_raise_on_target(struct ib_xrcd *xrcd,
			 const struct shfi_event *request);

#endif
