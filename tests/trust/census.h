/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What this process and its back end hold, to see that it all comes back. */
#ifndef SHFI_TESTS_TRUST_CENSUS_H
#define SHFI_TESTS_TRUST_CENSUS_H

#include "../verbs/end.h"

enum holding {
	OWN_DESCRIPTORS,
	OWN_MAPPINGS, /* of softhfi's */
	OWN_HEAP, /* in KiB, as are the memories below */
	BACK_END_FILES, /* the service's descriptors, or all that the kernel has open */
	BACK_END_MEMORY,
	PINNED_PAGES, /* in a guest, whose other programs pin none */
	SHARED_MEMORY, /* likewise */
	HOLDINGS
};

struct census {
	long held[HOLDINGS];
};

/* Zero with the module. */
pid_t service_of(struct ibv_context *context);
struct census take_census(struct ibv_context *context);
/* Waits, as some things are freed by other threads. Memory may be a little more. */
void expect_return_to(const struct census *before, struct ibv_context *context);

#endif
