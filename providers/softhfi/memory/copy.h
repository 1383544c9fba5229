/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The only code that touches registered memory. A file may have been cut short under it, or
 * an on-demand region unmapped, so every access can fail, and then returns false.
 */
#ifndef SHFI_MEMORY_COPY_H
#define SHFI_MEMORY_COPY_H

#include <common/compiler.h>

/* No access of the kernel's can fault. */
#ifndef __KERNEL__
#include "guard.h"
#endif

enum shfi_copy_mode {
	SHFI_COPY_PLAIN,
	/* The end lands last, for readers that spin on it. */
	SHFI_COPY_END_LAST,
	/* Bulk data for another core. The target is aligned to a line. */
	SHFI_COPY_STREAM,
};

/*
 * Marks an address whose pages the application has protected. An adapter would not notice
 * that, so the access goes through /proc, as a debugger's does. No address has this bit.
 */
#define SHFI_FORCED (1ULL << 63)

_Static_assert(sizeof(void *) == sizeof(uint64_t),
	       "addresses need a spare bit");

static inline void *shfi_forced(void *address)
{
	return (void *)((uintptr_t)address | SHFI_FORCED);
}

/* The last aligned word of a range, which lands in one store so that a flag never tears. */
static inline uint32_t shfi_last_word_size(uintptr_t start, size_t length)
{
	uint32_t size = sizeof(uint64_t);

	while (size > length || (size && (start + length) & (size - 1)))
		size /= 2;
	return size;
}

/*
 * Keeps a one-sided request's accesses behind those that this thread has made so far, as PCIe does.
 * Pairs with the application's own fences, as it watches its memory. x86 goes without: it lets only
 * a load pass a store, which the lock of the next post or completion stops.
 */
static inline void shfi_order_accesses(void)
{
#ifndef __x86_64__
	atomic_thread_fence(memory_order_seq_cst);
#endif
}

bool shfi_copy(void *to, const void *from, size_t length,
	       enum shfi_copy_mode mode);

/* The same as SHFI_COPY_PLAIN, with no call for a few bytes. It may fail without logging why. */
static SHFI_ALWAYS_INLINE bool shfi_copy_inline(void *to, const void *from,
						size_t length)
{
#ifdef SHFI_SHORT_COPY
	if (likely(length <= SHFI_SHORT_COPY))
		return shfi_short_copy(to, from, length);
#endif
	return shfi_copy(to, from, length, SHFI_COPY_PLAIN);
}

/* The same for SHFI_COPY_END_LAST. Only x86 has the short copy, and it keeps stores in order. */
static SHFI_ALWAYS_INLINE bool
shfi_copy_end_last_inline(char *to, const char *from, size_t length)
{
#ifdef SHFI_SHORT_COPY
	size_t body = length - sizeof(uint64_t);

	if (likely(body < SHFI_SHORT_COPY &&
		   !((uintptr_t)(to + body) % sizeof(uint64_t))))
		return (!body || shfi_short_copy(to, from, body)) &&
		       shfi_short_copy(to + body, from + body,
				       sizeof(uint64_t));
#endif
	return shfi_copy(to, from, length, SHFI_COPY_END_LAST);
}

/* Writes a range through to the file behind it, if there is one. */
bool shfi_persist(void *start, size_t length);

/* Swaps @operand in if the word is *@compare, or adds it if that is NULL. The old value goes to *@found. */
bool shfi_atomic(uint64_t *target, const uint64_t *compare, uint64_t operand,
		 uint64_t *found);

#endif
