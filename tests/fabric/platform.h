/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A platform that only counts, so that the fabric's limits can be reached in a moment. */
#ifndef SHFI_TESTS_FABRIC_PLATFORM_H
#define SHFI_TESTS_FABRIC_PLATFORM_H

#include "../../fabric/udp.h"

/* Before one fails, unless this is negative. */
extern long allocations_left;
/* That have not been freed. */
extern long allocations;

#endif
