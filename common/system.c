// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "system.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

/* Linux's default for fs.nr_open. A container's limit may be a thousand times that. */
#define MOST_FDS (1U << 20)

int shfi_close_range(unsigned int first, unsigned int last, unsigned int flags)
{
	struct rlimit files;

	if (!syscall(SYS_close_range, first, last, flags))
		return 0;
	if (getrlimit(RLIMIT_NOFILE, &files) ||
	    ((flags & CLOSE_RANGE_UNSHARE) && unshare(CLONE_FILES)))
		return -1;
	for (unsigned int fd = first;
	     fd <= last && fd < MIN(files.rlim_max, MOST_FDS); fd++)
		syscall(SYS_close, fd);
	return 0;
}

static bool is_mapped(uintptr_t start, uintptr_t end, bool writes)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	uintptr_t from, to;
	char rights[5];

	if (!maps)
		return !msync((void *)start, end - start, MS_ASYNC);
	while (start < end &&
	       fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %4s%*[^\n]", &from, &to,
		      rights) == 3 &&
	       from <= start)
		if (to > start && rights[writes] != '-')
			start = to;
	fclose(maps);
	return start >= end;
}

bool shfi_populate(void *start, size_t length, bool writes)
{
	int advice = writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	size_t slack = (uintptr_t)start % getpagesize();
	char *page = (char *)start - slack;

	if (!madvise(page, length + slack, advice))
		return true;
	/* An empty range fails only if the kernel does not know the advice. */
	return madvise(page, 0, advice) &&
	       is_mapped((uintptr_t)page, (uintptr_t)start + length, writes);
}
