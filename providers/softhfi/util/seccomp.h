/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For the system calls that only make softhfi faster, and that a sandbox may not expect. */
#ifndef SHFI_UTIL_SECCOMP_H
#define SHFI_UTIL_SECCOMP_H

#include <stdbool.h>

/* A seccomp filter may kill the caller, so where there is one, a child makes the call with zeroes. */
bool shfi_survives_call(long number);

#endif
