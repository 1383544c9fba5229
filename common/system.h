/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* What Linux has, and glibc 2.28 or the headers of its time do not. */
#ifndef SHFI_COMMON_SYSTEM_H
#define SHFI_COMMON_SYSTEM_H

#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls that are newer than Linux 5.0 have the same number on every architecture. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE (1U << 1)
#endif
#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

static inline pid_t shfi_gettid(void)
{
	return (pid_t)syscall(SYS_gettid);
}

/* Like close_range(), on a kernel that lacks that too. It is safe in a forked child. */
int shfi_close_range(unsigned int first, unsigned int last, unsigned int flags);

/*
 * Faults the pages of a range in. Returns false if they are not all mapped with that access. Before
 * Linux 5.14 it only checks them.
 */
bool shfi_populate(void *start, size_t length, bool writes);

#endif
