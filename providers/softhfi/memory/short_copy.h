/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Copies of a few bytes, to which sigsetjmp() would add more than they cost.
 * As in the kernel, a table tells the fault handler where to go on instead.
 */
#ifndef SHFI_MEMORY_SHORT_COPY_H
#define SHFI_MEMORY_SHORT_COPY_H

#include <common/compiler.h>

#if defined(__x86_64__) && !defined(__CHECKER__) && \
	!defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define SHFI_SHORT_COPY 64

/* Each is counted from its own field, so the table needs no relocation. */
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

/* The pieces overlap where @length is no multiple of their size. */
static inline bool shfi_short_copy(char *to, const char *from, size_t length)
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
