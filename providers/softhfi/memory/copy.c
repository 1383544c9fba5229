// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "copy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "../util/lock.h"
#include "guard.h"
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

#ifdef __SSE2__
static void stream_by_sse2(char *to, const char *from, size_t length)
{
#pragma GCC unroll 4
	for (size_t at = 0; at < length; at += sizeof(__m128i))
		_mm_stream_si128((__m128i *)(to + at),
				 _mm_loadu_si128((const __m128i *)(from + at)));
}

static __attribute__((target("avx"))) void
stream_by_avx(char *to, const char *from, size_t length)
{
#pragma GCC unroll 2
	for (size_t at = 0; at < length; at += sizeof(__m256i))
		_mm256_stream_si256(
			(__m256i *)(to + at),
			_mm256_loadu_si256((const __m256i *)(from + at)));
}

/* From 2 KiB on, memcpy() uses an instruction that is slow on another core's lines. */
static __attribute__((target("avx"))) void
copy_by_avx(char *to, const char *from, size_t length)
{
	size_t at = 0;

#pragma GCC unroll 4
	for (; length - at >= sizeof(__m256i); at += sizeof(__m256i)) {
		__m256i piece =
			_mm256_loadu_si256((const __m256i *)(from + at));

		/* Or the compiler would make a memcpy() of this loop. */
		__asm__("" : "+x"(piece));
		_mm256_storeu_si256((__m256i *)(to + at), piece);
	}
	_mm256_zeroupper();
	memcpy(to + at, from + at, length - at);
}
#endif

static void copy_plain(void *to, const void *from, size_t length)
{
#ifdef __SSE2__
	if (length > 2048 && length <= 32768 && __builtin_cpu_supports("avx")) {
		copy_by_avx(to, from, length);
		return;
	}
#endif
	memcpy(to, from, length);
}

/*
 * Ordinary stores must first take each line back from the reader's cache,
 * which is slow between cores that share none. These do not.
 */
static void copy_stream(char *to, const char *from, size_t length)
{
#ifdef __SSE2__
	size_t lines = length & ~(size_t)(SHFI_CACHE_LINE - 1);

	if (__builtin_cpu_supports("avx"))
		stream_by_avx(to, from, lines);
	else
		stream_by_sse2(to, from, lines);
	/* The release in shfi_ring_publish() does not order such stores. */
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
		copy_plain(to, from, length);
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
static FAULTING_ATOMICS bool fetch_add(uint64_t *target, uint64_t addend,
				       uint64_t *found)
{
	SHFI_RETURN_GUARDED(*found = __atomic_fetch_add(target, addend,
							__ATOMIC_SEQ_CST));
}

static FAULTING_ATOMICS bool compare_swap(uint64_t *target, uint64_t swap,
					  uint64_t *found)
{
	SHFI_RETURN_GUARDED(__atomic_compare_exchange_n(target, found, swap,
							false, __ATOMIC_SEQ_CST,
							__ATOMIC_SEQ_CST));
}

/*
 * A forced atomic is a read and a write. It is atomic only towards others that take the
 * same lock, and a page can be protected at any time, so all of them take one.
 */
static struct shfi_lock *lock_word(const uint64_t *target)
{
	static struct {
		SHFI_APART struct shfi_lock lock;
	} locks[16];
	struct shfi_lock *lock =
		&locks[(uintptr_t)target / sizeof(*target) % ARRAY_SIZE(locks)]
			 .lock;

	shfi_lock(lock);
	return lock;
}

static bool move_word(uint64_t *to, const uint64_t *from)
{
	return copy_by_force((char *)to, (const char *)from, sizeof(*to),
			     SHFI_COPY_PLAIN);
}

bool shfi_fetch_add(uint64_t *target, uint64_t addend, uint64_t *found)
{
	struct shfi_lock *lock = lock_word(target);
	bool done;

	if (likely(!is_forced(target)))
		done = fetch_add(target, addend, found);
	else
		done = move_word(found, target) &&
		       move_word(target, &(uint64_t){ *found + addend });
	shfi_unlock(lock);
	return done;
}

bool shfi_compare_swap(uint64_t *target, uint64_t expected, uint64_t swap,
		       uint64_t *found)
{
	struct shfi_lock *lock = lock_word(target);
	bool done;

	*found = expected;
	if (likely(!is_forced(target)))
		done = compare_swap(target, swap, found);
	else
		done = move_word(found, target) &&
		       (*found != expected || move_word(target, &swap));
	shfi_unlock(lock);
	return done;
}
