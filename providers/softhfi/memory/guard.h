/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Turns a fault in registered memory into an error, and passes all others on. */
#ifndef SHFI_MEMORY_GUARD_H
#define SHFI_MEMORY_GUARD_H

#include <setjmp.h>
#include <stdatomic.h>

#include <common/compiler.h>

/* Set while this thread is inside an access. */
extern SHFI_THREAD_LOCAL sigjmp_buf *volatile shfi_recovery;

/* Installs the fault handler, once for the process. */
void shfi_guard_init(void);

/* Ends the access, and returns false. */
bool shfi_guard_faulted(void);

/* A macro, because the frame that calls sigsetjmp() has to stay alive. */
#define SHFI_RETURN_GUARDED(access)                        \
	do {                                               \
		sigjmp_buf here;                           \
                                                           \
		if (sigsetjmp(here, 0))                    \
			return shfi_guard_faulted();       \
		shfi_recovery = &here;                     \
		atomic_signal_fence(memory_order_seq_cst); \
		access;                                    \
		atomic_signal_fence(memory_order_seq_cst); \
		shfi_recovery = NULL;                      \
		return true;                               \
	} while (0)

#endif
