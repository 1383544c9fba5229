// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The system calls that unmap, replace or protect pages, by their own names and by syscall(). */
#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "pages.h"
#include <common/system.h>

/* Linux 5.18 and 6.13. */
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_GUARD_INSTALL 102

struct shfi_hooks softhfi_hooks;

struct call {
	long number;
	uintptr_t arguments[6];
	struct shfi_page_change change;
	enum shfi_page_step
		step; /* LEAVING before the call, and GONE or STAYED after it */
	uintptr_t result;
	uintptr_t start, end; /* of the range in hand */
};

static uintptr_t page_up(uintptr_t address)
{
	uintptr_t mask = getpagesize() - 1;

	return (MIN(address, ~mask) + mask) & ~mask;
}

bool shfi_report_pages(struct shfi_page_change *change, uintptr_t start,
		       uintptr_t end, enum shfi_page_step step)
{
	int saved_errno = errno;
	bool found;

	change->start = page_up(start);
	change->end = page_up(end);
	found = change->start < change->end &&
		softhfi_hooks.change_pages(change, step);
	errno = saved_errno;
	return found;
}

static bool report(struct call *call, uintptr_t start, size_t length)
{
	return shfi_report_pages(&call->change, start, start + length,
				 call->step);
}

static bool report_if_private(const struct shfi_mapping *mapping,
			      void *argument)
{
	struct call *call = argument;

	if (!mapping->is_shared)
		shfi_report_pages(&call->change,
				  MAX(mapping->start, call->start),
				  MIN(mapping->end, call->end), call->step);
	return mapping->end < call->end;
}

/* Shared pages come back when they are next touched. MADV_FREE is undone by a write, ours too. */
static bool report_advice(struct call *call, uintptr_t start, size_t length,
			  int advice)
{
	if (advice == MADV_REMOVE || advice == ADVICE_GUARD_INSTALL)
		return report(call, start, length);
	if (advice != MADV_DONTNEED && advice != ADVICE_DONTNEED_LOCKED)
		return false;
	call->start = start;
	call->end = start + length;
	if (!shfi_report_pages(&call->change, call->start, call->end,
			       SHFI_PAGES_ASK))
		return false;
	shfi_visit_mappings(start, report_if_private, call);
	return true;
}

static bool report_advices(struct call *call, const struct iovec *ranges,
			   size_t count, int advice)
{
	bool found = false;

	for (size_t i = 0; ranges && i < MIN(count, UIO_MAXIOV); i++)
		found |= report_advice(call, (uintptr_t)ranges[i].iov_base,
				       ranges[i].iov_len, advice);
	return found;
}

static bool report_remapping(struct call *call, uintptr_t start,
			     size_t old_size, size_t new_size, uintptr_t flags)
{
	bool must_move = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
	size_t kept = MIN(old_size, new_size);
	bool found = report(call, start + kept, old_size - kept);

	if (flags & MREMAP_FIXED)
		found |= report(call, call->arguments[4], new_size);
	if (call->step == SHFI_PAGES_GONE && call->result == start)
		call->step = SHFI_PAGES_STAYED;
	if (must_move || ((flags & MREMAP_MAYMOVE) && new_size > old_size))
		found |= report(call, start, kept);
	return found;
}

static bool report_protection(struct call *call, uintptr_t start, size_t length)
{
	call->change.protection = (int)call->arguments[2];
	/* A call that failed may have changed some of the pages. */
	if (call->step == SHFI_PAGES_STAYED)
		return false;
	call->step = call->step == SHFI_PAGES_LEAVING ? SHFI_PAGES_PROTECTING :
							SHFI_PAGES_PROTECTED;
	return report(call, start, length);
}

/* Returns whether the call concerns any region. */
static bool report_call(struct call *call)
{
	const uintptr_t *given = call->arguments;

	switch (call->number) {
	case SYS_munmap:
	case SYS_remap_file_pages:
		return report(call, given[0], given[1]);
	case SYS_mmap:
		return (given[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) ==
			       MAP_FIXED &&
		       report(call, given[0], given[1]);
	case SYS_mremap:
		return report_remapping(call, given[0], given[1], given[2],
					given[3]);
	case SYS_madvise:
		return report_advice(call, given[0], given[1], (int)given[2]);
	case SYS_process_madvise:
		return report_advices(call, (void *)given[1], given[2],
				      (int)given[3]);
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		return report_protection(call, given[0], given[1]);
	case SYS_brk:
	case SYS_shmat:
	case SYS_shmdt:
		return report(call, call->start, call->end - call->start);
	default:
		return false;
	}
}

/* mprotect() may have split a segment into several mappings. */
static bool extend_segment(const struct shfi_mapping *mapping, void *argument)
{
	struct call *call = argument;

	if (!mapping->is_shared || mapping->start != call->end ||
	    mapping->offset != mapping->start - call->start)
		return false;
	call->end = mapping->end;
	return true;
}

/* Finds the address range for the calls whose arguments do not give it. */
static void find_range(struct call *call)
{
	const uintptr_t *given = call->arguments;
	struct shmid_ds segment;

	if (call->number == SYS_brk && given[0]) {
		call->start = given[0];
		call->end = NEXT(syscall)(SYS_brk, 0);
	} else if (call->number == SYS_shmdt) {
		call->start = call->end = given[0];
		shfi_visit_mappings(call->start, extend_segment, call);
	} else if (call->number == SYS_shmat && (given[2] & SHM_REMAP) &&
		   !shmctl((int)given[0], IPC_STAT, &segment)) {
		call->start = given[1] - given[1] % SHMLBA;
		call->end = call->start + segment.shm_segsz;
	}
}

static bool begin(struct call *call, const char *name)
{
	call->change = shfi_begin_change(name);
	call->step = SHFI_PAGES_LEAVING;
	find_range(call);
	return report_call(call);
}

static void finish(struct call *call, uintptr_t result)
{
	/* madvise() goes on past a hole in its range, and only then complains. */
	bool took_effect = result != (uintptr_t)-1 ||
			   (call->number == SYS_madvise && errno == ENOMEM);

	call->result = result;
	call->step = took_effect ? SHFI_PAGES_GONE : SHFI_PAGES_STAYED;
	report_call(call);
}

/* Evaluates @expression, which makes the system call @which with the arguments that follow. */
#define WATCHED(expression, which, ...)                              \
	({                                                           \
		struct call call = { .number = (which),              \
				     .arguments = { __VA_ARGS__ } }; \
		bool concerns_regions = shfi_has_regions() &&        \
					begin(&call, __func__);      \
		__auto_type result = (expression);                   \
                                                                     \
		if (concerns_regions)                                \
			finish(&call, (uintptr_t)result);            \
		result;                                              \
	})

SHFI_EXPORT int munmap(void *start, size_t length)
{
	return WATCHED(NEXT(munmap)(start, length), SYS_munmap,
		       (uintptr_t)start, length);
}

SHFI_EXPORT void *mmap(void *start, size_t length, int protection, int flags,
		       int fd, off_t offset)
{
	return WATCHED(NEXT(mmap)(start, length, protection, flags, fd, offset),
		       SYS_mmap, (uintptr_t)start, length, protection, flags);
}

SHFI_EXPORT void *mmap64(void *start, size_t length, int protection, int flags,
			 int fd, off64_t offset) __attribute__((alias("mmap")));

SHFI_EXPORT void *mremap(void *start, size_t old_size, size_t new_size,
			 int flags, ...)
{
	void *target = NULL;
	va_list rest;

	va_start(rest, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(rest, void *);
	va_end(rest);
	return WATCHED(NEXT(mremap)(start, old_size, new_size, flags, target),
		       SYS_mremap, (uintptr_t)start, old_size, new_size, flags,
		       (uintptr_t)target);
}

SHFI_EXPORT int remap_file_pages(void *start, size_t length, int protection,
				 size_t page, int flags)
{
	return WATCHED(NEXT(remap_file_pages)(start, length, protection, page,
					      flags),
		       SYS_remap_file_pages, (uintptr_t)start, length);
}

SHFI_EXPORT int madvise(void *start, size_t length, int advice)
{
	return WATCHED(NEXT(madvise)(start, length, advice), SYS_madvise,
		       (uintptr_t)start, length, advice);
}

/* glibc has this from 2.36 on, and a program may look for it in an older one. */
#if !__GLIBC_PREREQ(2, 36)
ssize_t process_madvise(int fd, const struct iovec *ranges, size_t count,
			int advice, unsigned int flags);
#endif

SHFI_EXPORT ssize_t process_madvise(int fd, const struct iovec *ranges,
				    size_t count, int advice,
				    unsigned int flags)
{
	return WATCHED(NEXT(syscall)(SYS_process_madvise, fd, ranges, count,
				     advice, flags),
		       SYS_process_madvise, fd, (uintptr_t)ranges, count,
		       advice);
}

SHFI_EXPORT int mprotect(void *start, size_t length, int protection)
{
	return WATCHED(NEXT(mprotect)(start, length, protection), SYS_mprotect,
		       (uintptr_t)start, length, protection);
}

/* With any protection key but 0, a thread can lose all access without making a system call. */
SHFI_EXPORT int pkey_mprotect(void *start, size_t length, int protection,
			      int key)
{
	return WATCHED(NEXT(pkey_mprotect)(start, length, protection, key),
		       SYS_pkey_mprotect, (uintptr_t)start, length,
		       key > 0 ? PROT_NONE : protection);
}

SHFI_EXPORT void *shmat(int id, const void *start, int flags)
{
	return WATCHED(NEXT(shmat)(id, start, flags), SYS_shmat, id,
		       (uintptr_t)start, flags);
}

SHFI_EXPORT int shmdt(const void *start)
{
	return WATCHED(NEXT(shmdt)(start), SYS_shmdt, (uintptr_t)start);
}

SHFI_EXPORT int brk(void *end)
{
	return WATCHED(NEXT(brk)(end), SYS_brk, (uintptr_t)end);
}

SHFI_EXPORT void *sbrk(intptr_t increment)
{
	if (increment >= 0)
		return NEXT(sbrk)(increment);
	return WATCHED(NEXT(sbrk)(increment), SYS_brk,
		       (uintptr_t)NEXT(sbrk)(0) + increment);
}

/* UCX, Open MPI and libfabric patch libc's functions above, and then come here. */
SHFI_EXPORT long syscall(long number, ...)
{
	uintptr_t given[6];
	va_list rest;
	long outcome;

	va_start(rest, number);
	for (int i = 0; i < 6; i++)
		given[i] = va_arg(rest, uintptr_t);
	va_end(rest);
	outcome = WATCHED(NEXT(syscall)(number, given[0], given[1], given[2],
					given[3], given[4], given[5]),
			  number, given[0], given[1], given[2], given[3],
			  given[4]);
	if (number == SYS_sched_setattr || number == SYS_sched_setscheduler ||
	    number == SYS_sched_setparam)
		shfi_report_scheduling(0);
	return outcome;
}
