/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Makes the calling thread run short of something, a little later at each attempt. */
#ifndef SHFI_TESTS_TRUST_SHORTAGE_H
#define SHFI_TESTS_TRUST_SHORTAGE_H

#include "../verbs/end.h"

extern struct shortage {
	enum {
		OF_MEMORY,
		OF_DESCRIPTORS,
		OF_KERNEL_MEMORY,
	} of;
	unsigned int
		step; /* to be zeroed before the same steps are taken again */
	unsigned int met; /* attempts that ran short */
	unsigned int refusals; /* those of them that failed */
} shortage;

static inline int shortage_error(void)
{
	return shortage.of == OF_DESCRIPTORS ? EMFILE : ENOMEM;
}

/* Needs a kernel with fault injection, and root. */
void prepare_kernel_shortage(void);

/* Every step is to run short from its very beginning again. */
void reset_allowances(void);
void begin_shortage(void);
/* Returns true if the step is to be tried again, with a little more. */
bool end_shortage(int err, const char *step);

#define PERSIST(error)            \
	do                        \
		begin_shortage(); \
	while (end_shortage(error, #error))
#define MAKE(call) PERSIST((call) ? 0 : errno ?: -1)
#define DO(call) PERSIST((call) ? errno ?: -1 : 0)

#endif
