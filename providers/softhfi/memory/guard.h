/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Turns SIGSEGV or SIGBUS in an access to registered memory into an error; passes others on. */
#ifndef SHFI_MEMORY_GUARD_H
#define SHFI_MEMORY_GUARD_H

#include <setjmp.h>
#include <stdatomic.h>

#include <common/compiler.h>

/* Where the fault handler jumps to. Set only while this thread is in a guarded access. */
extern SHFI_THREAD_LOCAL sigjmp_buf *volatile shfi_recovery;

/* Installs the fault handler, once for the process. */
void shfi_guard_init(void);

/* Starts a thread that takes no signal but such faults. Returns an errno. */
int shfi_start_guarded_thread(pthread_t *thread, void *(*run)(void *),
			      void *argument);

/* Ends a guarded access that has faulted, and returns false. */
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

/*
 * For a few bytes, sigsetjmp() would cost more than the copy. So, like the kernel's exception
 * table, a fixup table tells the fault handler where to resume.
 */
#if defined(__x86_64__) && !defined(__CHECKER__) && \
	!defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SHFI_SHORT_COPY 256

/* Each address is relative to its own field, so the table needs no relocation. */
struct shfi_fixup {
	int32_t start, end, resume;
};

#define SHFI_MOVE(instruction, scratch, size, offset)                          \
	__asm__ goto("1: " instruction " %[from], %%" scratch "\n" instruction \
		     " %%" scratch ", %[to]\n"                                 \
		     "2: .pushsection shfi_fixups, \"a\"\n"                    \
		     ".balign 4\n"                                             \
		     ".long 1b - ., 2b - ., %l[fault] - .\n"                   \
		     ".popsection"                                             \
		     :                                                         \
		     : [from] "m"(*(const char(*)[size])(from + (offset))),    \
		       [to] "m"(*(char(*)[size])(to + (offset)))               \
		     : scratch, "memory"                                       \
		     : fault)

/* Returns false on a fault. The moves overlap if @length is not a multiple of their size. */
static SHFI_ALWAYS_INLINE bool shfi_short_copy(char *to, const char *from,
					       size_t length)
{
	if (length >= 16) {
		for (size_t at = 0; at < length - 16; at += 16)
			SHFI_MOVE("movups", "xmm0", 16, at);
		SHFI_MOVE("movups", "xmm0", 16, length - 16);
	} else if (length >= 8) {
		SHFI_MOVE("movq", "rax", 8, 0);
		if (length > 8)
			SHFI_MOVE("movq", "rax", 8, length - 8);
	} else if (length >= 4) {
		SHFI_MOVE("movl", "eax", 4, 0);
		SHFI_MOVE("movl", "eax", 4, length - 4);
	} else {
		for (size_t at = 0; at < length; at++)
			SHFI_MOVE("movb", "al", 1, at);
	}
	return true;
fault:
	return false;
}
#endif

#endif
