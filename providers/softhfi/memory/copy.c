// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "../util/lock.h"
#include <common/log.h>

/* ThreadSanitizer holds a lock during an atomic, and could not be jumped out of. */
#define FAULTING_ATOMICS __attribute__((no_sanitize_thread))

/* Release: pairs with the application's load of the word that it spins on. */
#define COPY_ENDING_IN(type, to, from, length)               \
	do {                                                 \
		size_t body = (length) - sizeof(type);       \
		type end;                                    \
                                                             \
		memcpy(&end, (from) + body, sizeof(end));    \
		memcpy(to, from, body);                      \
		__atomic_store_n((type *)((to) + body), end, \
				 __ATOMIC_RELEASE);          \
	} while (0)

static FAULTING_ATOMICS void copy_end_last(char *to, const char *from,
					   size_t length)
{
	uint32_t size = shfi_last_word_size((uintptr_t)to, length);

	if (size == sizeof(uint64_t))
		COPY_ENDING_IN(uint64_t, to, from, length);
	else if (size == sizeof(uint32_t))
		COPY_ENDING_IN(uint32_t, to, from, length);
	else if (size == sizeof(uint16_t))
		COPY_ENDING_IN(uint16_t, to, from, length);
	else if (size)
		COPY_ENDING_IN(uint8_t, to, from, length);
}

/*
 * Ordinary stores must first take each line back from the reader's cache,
 * which is slow between cores that share none. These do not.
 */
static void copy_stream(char *to, const char *from, size_t length)
{
#ifdef __SSE2__
	size_t lines = length & ~(size_t)(SHFI_CACHE_LINE - 1);

#pragma GCC unroll 4
	for (size_t at = 0; at < lines; at += sizeof(__m128i))
		_mm_stream_si128((__m128i *)(to + at),
				 _mm_loadu_si128((const __m128i *)(from + at)));
	/* The release in shfi_entry_publish() does not order such stores. */
	_mm_sfence();
	to += lines;
	from += lines;
	length -= lines;
#endif
	memcpy(to, from, length);
}

static __attribute__((noinline)) void
copy(void *to, const void *from, size_t length, enum shfi_copy_mode mode)
{
	if (mode == SHFI_COPY_PLAIN)
		memcpy(to, from, length);
	else if (mode == SHFI_COPY_END_LAST)
		copy_end_last(to, from, length);
	else
		copy_stream(to, from, length);
}

static bool is_forced(const void *address)
{
	return (uintptr_t)address & SHFI_FORCED;
}

static off_t offset_of(const void *forced)
{
	return (off_t)((uintptr_t)forced & ~SHFI_FORCED);
}

static bool write_all(int fd, char *to, const char *from, size_t length)
{
	shfi_order_accesses();
	return pwrite(fd, from, length, offset_of(to)) == (ssize_t)length;
}

/* One of the two addresses is forced. The kernel refuses to write a shared page. */
static SHFI_COLD bool copy_by_force(char *to, const char *from, size_t length,
				    enum shfi_copy_mode mode)
{
	size_t tail = mode == SHFI_COPY_END_LAST ?
			      shfi_last_word_size((uintptr_t)to, length) :
			      0;
	size_t body = length - tail;
	int saved_errno = errno, cancel_state, fd;
	bool done;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = open("/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
	if (is_forced(from))
		done = pread(fd, to, length, offset_of(from)) ==
		       (ssize_t)length;
	else
		done = write_all(fd, to, from, body) &&
		       write_all(fd, to + body, from + body, tail);
	if (fd >= 0)
		close(fd);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	if (!done)
		shfi_error(
			"registered memory at %#llx has been protected, and the kernel refuses to reach it",
			(unsigned long long)offset_of(is_forced(from) ? from :
									to));
	return done;
}

static bool copy_guarded(void *to, const void *from, size_t length,
			 enum shfi_copy_mode mode)
{
	SHFI_RETURN_GUARDED(copy(to, from, length, mode));
}

bool shfi_copy(void *to, const void *from, size_t length,
	       enum shfi_copy_mode mode)
{
	if (unlikely(is_forced(to) || is_forced(from)))
		return copy_by_force(to, from, length, mode);
	return copy_guarded(to, from, length, mode);
}

bool shfi_persist(void *start, size_t length)
{
	size_t slack = (uintptr_t)start % getpagesize();
	int failed;

	SHFI_UNCANCELLED(
		failed = msync((char *)start - slack, length + slack, MS_SYNC));
	return !failed;
}

/* Sequentially consistent, like the application's own atomics on the word. */
static FAULTING_ATOMICS bool change_word(uint64_t *target,
					 const uint64_t *compare,
					 uint64_t operand, uint64_t *found)
{
	if (!compare)
		SHFI_RETURN_GUARDED(*found = __atomic_fetch_add(
					    target, operand, __ATOMIC_SEQ_CST));
	SHFI_RETURN_GUARDED(*found = __sync_val_compare_and_swap(
				    target, *compare, operand));
}

static bool change_word_by_force(uint64_t *target, const uint64_t *compare,
				 uint64_t operand, uint64_t *found)
{
	if (!shfi_copy(found, target, sizeof(*found), SHFI_COPY_PLAIN))
		return false;
	operand += compare ? 0 : *found;
	return (compare && *found != *compare) ||
	       shfi_copy(target, &operand, sizeof(operand), SHFI_COPY_PLAIN);
}

/*
 * A forced atomic is a read and a write. It is atomic only towards others that take the
 * same lock, and a page can be protected at any time, so all of them take one.
 */
bool shfi_atomic(uint64_t *target, const uint64_t *compare, uint64_t operand,
		 uint64_t *found)
{
	static struct {
		SHFI_APART struct shfi_lock lock;
	} locks[16];
	size_t index = (uintptr_t)target / sizeof(*target) % ARRAY_SIZE(locks);
	bool done;

	shfi_lock(&locks[index].lock);
	done = unlikely(is_forced(target)) ?
		       change_word_by_force(target, compare, operand, found) :
		       change_word(target, compare, operand, found);
	shfi_unlock(&locks[index].lock);
	return done;
}
