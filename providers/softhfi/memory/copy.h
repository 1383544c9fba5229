/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The only code that touches registered memory. The application may have
 * unmapped it since, so every access can fail, and then returns false.
 */
#ifndef SHFI_MEMORY_COPY_H
#define SHFI_MEMORY_COPY_H

#include "short_copy.h"

enum shfi_copy_mode {
	SHFI_COPY_PLAIN,
	/* The end lands last, for readers that spin on it. */
	SHFI_COPY_END_LAST,
	/* Bulk data for another core. The target is aligned to a line. */
	SHFI_COPY_STREAM,
};

/* The last aligned word of a range, which lands in one store so that a flag never tears. */
static inline uint32_t shfi_last_word_size(uintptr_t start, size_t length)
{
	uint32_t size = sizeof(uint64_t);

	while (size > length || (size && (start + length) & (size - 1)))
		size /= 2;
	return size;
}

bool shfi_copy(void *to, const void *from, size_t length,
	       enum shfi_copy_mode mode);

/* The same as SHFI_COPY_PLAIN, for where a call would count. It may not say why. */
static inline bool shfi_copy_inline(void *to, const void *from, size_t length)
{
#ifdef SHFI_SHORT_COPY
	if (likely(length <= SHFI_SHORT_COPY))
		return shfi_short_copy(to, from, length);
#endif
	return shfi_copy(to, from, length, SHFI_COPY_PLAIN);
}

/* Writes a range through to the file behind it, if there is one. */
bool shfi_persist(void *start, size_t length);

/* Both leave the value that they found in *@found. */
bool shfi_fetch_add(uint64_t *target, uint64_t addend, uint64_t *found);
bool shfi_compare_swap(uint64_t *target, uint64_t expected, uint64_t swap,
		       uint64_t *found);

#endif
