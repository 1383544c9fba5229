// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "shortage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MOST_STEPS 64
#define MOST_ATTEMPTS 1000

struct shortage shortage;

#define EXPORTED __attribute__((visibility("default")))

/* Only the test's own thread runs short. */
static __thread int allocations_left = -1;

/* A sanitizer has these names for itself. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's own */
void *__libc_calloc(size_t count, size_t size);
void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_short(void)
{
	if (allocations_left < 0 || allocations_left--)
		return false;
	errno = ENOMEM;
	return true;
}

EXPORTED void *calloc(size_t count, size_t size)
{
	return is_short() ? NULL : __libc_calloc(count, size);
}

EXPORTED void *malloc(size_t size)
{
	return is_short() ? NULL : __libc_malloc(size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
	return is_short() ? NULL : __libc_memalign(alignment, size);
}

EXPORTED void *mmap(void *address, size_t length, int protection, int flags,
		    int fd, off_t offset)
{
	return is_short() ? MAP_FAILED :
			    (void *)syscall(SYS_mmap, address, length,
					    protection, flags, fd, offset);
}
#endif

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = MIN(count, limit.rlim_max);
	assert_return_code(setrlimit(RLIMIT_NOFILE, &limit), errno);
}

static rlim_t number_of_free_descriptor(int nth)
{
	int fd = 0;

	while (fcntl(fd, F_GETFD) >= 0 || nth--)
		fd++;
	return fd;
}

static void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file || fputs(text, file) < 0 || fclose(file))
		fail_msg("%s: %s", path, strerror(errno));
}

/* It counts this thread's allocations in the kernel down to the one that fails. */
static int countdown_fd = -1;

void prepare_kernel_shortage(void)
{
	write_text("/sys/kernel/debug/failslab/ignore-gfp-wait", "N");
	write_text("/sys/kernel/debug/failslab/verbose", "0");
	write_text("/sys/kernel/debug/fail_page_alloc/ignore-gfp-wait", "N");
	write_text("/sys/kernel/debug/fail_page_alloc/min-order", "0");
	write_text("/sys/kernel/debug/fail_page_alloc/verbose", "0");
	countdown_fd = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	assert_return_code(countdown_fd, errno);
}

static void set_countdown(int count)
{
	char text[16];

	assert_true(pwrite(countdown_fd, text, sprintf(text, "%d", count), 0) >
		    0);
}

/* Returns true if an allocation has failed. */
static bool stop_countdown(void)
{
	char left;

	assert_int_equal(pread(countdown_fd, &left, 1, 0), 1);
	set_countdown(0);
	return left == '0';
}

/* For each step, how much it gets before it runs short. */
static int allowances[MOST_STEPS];

void reset_allowances(void)
{
	memset(allowances, 0, sizeof(allowances));
}

void begin_shortage(void)
{
	int allowance = allowances[shortage.step];

	if (shortage.of == OF_DESCRIPTORS)
		limit_descriptors(number_of_free_descriptor(allowance));
	else if (shortage.of == OF_KERNEL_MEMORY)
		set_countdown(allowance + 1);
	else
		allocations_left = allowance;
	errno = 0;
}

static bool is_fitting(int err)
{
	/* pthread_create(), a page fault, tmpfs and sockets have their own words for it. */
	return err == shortage_error() || err == EAGAIN ||
	       (shortage.of == OF_KERNEL_MEMORY &&
		(err == EFAULT || err == ENOSPC || err == ENFILE));
}

bool end_shortage(int err, const char *step)
{
	int *allowance = &allowances[shortage.step];
	bool was_met = shortage.of == OF_KERNEL_MEMORY ? stop_countdown() :
		       shortage.of == OF_MEMORY	       ? allocations_left < 0 :
							 err;

	allocations_left = -1;
	limit_descriptors(RLIM_INFINITY);
	if (err && (*allowance > MOST_ATTEMPTS || !is_fitting(err)))
		fail_msg("%s: %s, with an allowance of %d", step, strerror(err),
			 *allowance);
	/* If a step gets by without, the next round fails what comes after. */
	*allowance += was_met;
	shortage.met += was_met;
	shortage.refusals += !!err;
	shortage.step += !err;
	assert_true(shortage.step < MOST_STEPS);
	return err;
}
