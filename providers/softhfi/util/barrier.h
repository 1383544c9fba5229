/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* A fence that one process puts into all others that have agreed to it. */
#ifndef SHFI_UTIL_BARRIER_H
#define SHFI_UTIL_BARRIER_H

#include <common/compiler.h>

/* Whether this one has. It never changes once a device is open. */
extern bool shfi_takes_barriers;

void shfi_barrier_init(void);

/* As though every such process ran a full fence, at some time during the call. */
void shfi_barrier_everywhere(void);

#endif
