/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Completion counters, which count a QP's requests whether or not they are signalled. */
#ifndef SHFI_TRANSPORT_COUNTER_H
#define SHFI_TRANSPORT_COUNTER_H

#include "wq.h"

/* The numbers of the bits of enum ibv_qp_attach_comp_cntr_op. */
enum shfi_counted_op {
	SHFI_COUNTS_SEND,
	SHFI_COUNTS_RECV,
	SHFI_COUNTS_READ,
	SHFI_COUNTS_REMOTE_READ,
	SHFI_COUNTS_WRITE,
	SHFI_COUNTS_REMOTE_WRITE,
	SHFI_COUNTED_OPS
};

struct shfi_completion_counter {
	/* Sequentially consistent, so whoever reads a count also sees the data that it stands for. */
	_Atomic uint64_t successes, errors;
	bool counts_bytes;
};

/* @counters is a QP's array, or NULL. */
static inline void
shfi_count_completion(struct shfi_completion_counter *const *counters,
		      enum shfi_counted_op op, bool has_failed, uint32_t length)
{
	struct shfi_completion_counter *counter =
		unlikely(counters) ? counters[op] : NULL;

	if (counter && has_failed)
		counter->errors++;
	else if (counter)
		counter->successes += counter->counts_bytes ? length : 1;
}

#endif
