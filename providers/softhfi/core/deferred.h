/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Deferred work: the parts of a send queue's work that involve other channels than the QP's own,
 * and so cannot be done under its lock. They are datagrams that have had to wait, changes to
 * memory windows, and an XRC initiator's change of SRQ.
 */
#ifndef SHFI_CORE_DEFERRED_H
#define SHFI_CORE_DEFERRED_H

#include "../transport/qp.h"

/* With no lock held. Unless told to @wait, it leaves the work to a thread that is already at it. */
void shfi_run_deferred(struct shfi_endpoint *endpoint, bool wait);

static inline void shfi_run_any_deferred(struct shfi_endpoint *endpoint,
					 bool wait)
{
	if (unlikely(READ_ONCE(endpoint->deferred_count)))
		shfi_run_deferred(endpoint, wait);
}

/* ud_send.c: sends what a UD QP has posted, with only the QP locked, and defers what has to wait. */
void shfi_send_datagrams_and_unlock(struct shfi_qp *qp);

/* After a QP has been reset. No deferred work is running for it once this returns. */
void shfi_cancel_deferred(struct shfi_qp *qp);

#endif
