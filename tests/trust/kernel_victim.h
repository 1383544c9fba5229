/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The same victim as in victim.h, with the kernel's QPs and regions. */
#ifndef SHFI_TESTS_TRUST_KERNEL_VICTIM_H
#define SHFI_TESTS_TRUST_KERNEL_VICTIM_H

#include "victim.h"

/* The server's part in a siege. Returns how many of the kernel's completions succeeded. */
unsigned long endure_in_kernel(struct pair *pair, unsigned int rounds);

#endif
