/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* How long the tests of this directory go on. */
#ifndef SHFI_TESTS_TRUST_ROUNDS_H
#define SHFI_TESTS_TRUST_ROUNDS_H

#include "../verbs/pair.h"

/* TRUST_PERCENT shortens them for a guest or a sanitizer, or lengthens them. */
static inline unsigned int scaled(unsigned int count)
{
	const char *percent = getenv("TRUST_PERCENT");

	return percent ? MAX(count * strtoul(percent, NULL, 10) / 100, 1UL) :
			 count;
}

#endif
