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

/* Zero with the module, or while there is no service. */
pid_t find_service(void);
/* Kills the service, and waits until it has gone. Returns false if there was none. */
bool end_service(void);
struct census take_census(void);
/* Waits, as some things are freed by other threads. Memory may be a little more. */
void expect_return_to(const struct census *before);

#endif
