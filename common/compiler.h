/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Hints to the compiler and to the processor. */
#ifndef SHFI_COMMON_COMPILER_H
#define SHFI_COMMON_COMPILER_H

#include <common/osdep.h>

#define SHFI_COLD __attribute__((__cold__, __noinline__))
/*
 * SHFI_FLAT inlines into a data path entry point all that it calls, except SHFI_SIDE_PATH
 * functions.
 */
#define SHFI_FLAT __attribute__((__flatten__, __noinline__))
#define SHFI_ALWAYS_INLINE inline __attribute__((__always_inline__))
#define SHFI_SIDE_PATH __attribute__((__noinline__))

#define SHFI_CACHE_LINE 64

/* Keeps fields from false sharing. Processors prefetch cache lines in pairs. */
#define SHFI_APART _Alignas(2 * SHFI_CACHE_LINE)

/* Starts to fetch a line for writing. On x86 the builtin asks only to read it. */
static inline void shfi_claim_line(const void *line)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* The smallest power of two that is at least @n. */
static inline uint32_t shfi_power_of_two(uint32_t n)
{
	return n <= 1 ? 1 : 1U << (32 - __builtin_clz(n - 1));
}

#endif
