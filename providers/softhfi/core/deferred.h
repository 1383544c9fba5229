/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Errands: the parts of a send queue's work that involve other lanes than the
 * QP's own, and so cannot be done under its lock. They are datagrams that have
 * waited, changes to memory windows, and an XRC initiator's change of SRQ.
 */
#ifndef SHFI_CORE_DEFERRED_H
#define SHFI_CORE_DEFERRED_H

#include "endpoint.h"

/* With no lock held. Unless told to @wait, it leaves them to whoever is at it. */
void shfi_run_errands(struct shfi_endpoint *endpoint, bool wait);

static inline void shfi_run_any_errands(struct shfi_endpoint *endpoint,
					bool wait)
{
	if (unlikely(READ_ONCE(endpoint->watch.errand_count)))
		shfi_run_errands(endpoint, wait);
}

/* After a QP has been reset. Nothing is running for it once this returns. */
void shfi_cancel_errand(struct shfi_endpoint *endpoint,
			struct shfi_binding *binding);

#endif
