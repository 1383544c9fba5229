/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What /proc says of this process. */
#ifndef SHFI_TESTS_VERBS_INSPECT_H
#define SHFI_TESTS_VERBS_INSPECT_H

#include "pair.h"

/* Of the provider's own thread. @field is a name in its status file. */
unsigned long long thread_status(const char *field, int base);

unsigned long long thread_switches(void);
/* Sleeps, and says whether meanwhile that thread has too. */
bool thread_rests_for(useconds_t time);

/* Where the first mapping of that name begins, or NULL, and how many there are. */
void *find_mapping(const char *name, int *count);

int count_descriptors(void);

/* The most memory that has been resident. */
long touched_kib(void);

#endif
