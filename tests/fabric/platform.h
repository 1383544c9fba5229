/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A platform that only counts, so that the fabric's limits can be reached in a moment. */
#ifndef SHFI_TESTS_FABRIC_PLATFORM_H
#define SHFI_TESTS_FABRIC_PLATFORM_H

#include "../../fabric/udp.h"

/* How many allocations succeed before one fails. If negative, none fails. */
extern long allocations_left;
/* How many allocations have not been freed. */
extern long allocations;

#endif
