// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Stands before the calls of libc that bear on a check. */
#include <common/next.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "reporter.h"

SHFI_EXPORT void free(void *block)
{
	void (*before_free)(void *block) = softhfi_reporter.before_free;

	if (block && before_free)
		before_free(block);
	NEXT(free)(block);
}

/* A forked child usually ends by one of these. */
SHFI_EXPORT void _exit(int status)
{
	NEXT(_exit)(shfi_conclude(status));
	__builtin_unreachable();
}

SHFI_EXPORT void _Exit(int status)
{
	NEXT(_exit)(shfi_conclude(status));
	__builtin_unreachable();
}

SHFI_EXPORT void quick_exit(int status)
{
	NEXT(quick_exit)(shfi_conclude(status));
	__builtin_unreachable();
}

static SHFI_COLD void explain_refusal(int fd, const void *caller)
{
	struct shfi_finding finding = { .kind = SHFI_FORK, .is_error = true };
	Dl_info library;

	if (dladdr(caller, &library) &&
	    strstr(library.dli_fname, "librdmacm") &&
	    shfi_is_checked(SHFI_FORK)) {
		finding.calls[0].label = "It was used at";
		finding.calls[0].stack = shfi_capture_stack();
		snprintf(
			finding.text, sizeof(finding.text),
			"The rdma_cm channel on descriptor %d was opened by another process, or with other credentials, so the call fails with EACCES.",
			fd);
		shfi_file_finding(&finding);
		shfi_flush_findings();
	}
	errno = EACCES;
}

/* librdmacm gives all its commands by write(). */
SHFI_EXPORT ssize_t write(int fd, const void *data, size_t size)
{
	ssize_t result = NEXT(write)(fd, data, size);

	if (unlikely(result < 0) && errno == EACCES)
		explain_refusal(fd, __builtin_return_address(0));
	return result;
}
