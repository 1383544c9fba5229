/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * For applications that are built with ThreadSanitizer. It sees softhfi's calls to libc, such as
 * memcpy(), but not the spin locks around them. An adapter's DMA is invisible to it, and so must
 * ours be. A softhfi that is itself instrumented hides nothing.
 */
#ifndef SHFI_COMMON_TSAN_H
#define SHFI_COMMON_TSAN_H

#include <stdbool.h>

#define SHFI_OF_TSAN __attribute__((weak, visibility("default")))

SHFI_OF_TSAN void AnnotateIgnoreReadsBegin(const char *file, int line);
SHFI_OF_TSAN void AnnotateIgnoreReadsEnd(const char *file, int line);
SHFI_OF_TSAN void AnnotateHappensBefore(const char *file, int line,
					const volatile void *token);
SHFI_OF_TSAN void AnnotateHappensAfter(const char *file, int line,
				       const volatile void *token);

static inline bool shfi_hides_from_tsan(void)
{
#ifdef __SANITIZE_THREAD__
	return false;
#else
	return AnnotateIgnoreReadsBegin && AnnotateHappensBefore;
#endif
}

/* Whether the sanitizer ignores this thread's accesses. Despite the names, that includes writes. */
static inline void shfi_tsan_ignore(bool ignores)
{
	if (shfi_hides_from_tsan())
		(ignores ? AnnotateIgnoreReadsBegin :
			   AnnotateIgnoreReadsEnd)(__FILE__, __LINE__);
}

#endif
