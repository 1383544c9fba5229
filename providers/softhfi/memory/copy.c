// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "copy.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "../util/log.h"

/* Set while this thread is inside an access. */
static SHFI_THREAD_LOCAL sigjmp_buf *volatile recovery;

static struct sigaction former_segv, former_bus;

/* Does what would have happened without us. */
static void pass_on(int signo, siginfo_t *info, void *context)
{
	struct sigaction *saved = signo == SIGSEGV ? &former_segv : &former_bus;
	struct sigaction former = *saved;
	bool sent = info->si_code <= 0;

	if (former.sa_handler == SIG_IGN && sent)
		return;
	if (former.sa_handler == SIG_DFL || former.sa_handler == SIG_IGN) {
		/* A real fault comes again on return, with its own details. */
		signal(signo, SIG_DFL);
		if (sent)
			raise(signo);
		return;
	}
	if (former.sa_flags & SA_RESETHAND)
		saved->sa_handler = SIG_DFL;
	if (!(former.sa_flags & SA_NODEFER))
		sigaddset(&former.sa_mask, signo);
	pthread_sigmask(SIG_BLOCK, &former.sa_mask, NULL);
	if (former.sa_flags & SA_SIGINFO)
		former.sa_sigaction(signo, info, context);
	else
		former.sa_handler(signo);
}

#ifdef SHFI_SHORT_COPY
/* The linker defines these, if there is any such copy. */
extern const struct shfi_fixup __start_shfi_fixups[]
	__attribute__((weak, visibility("hidden")));
extern const struct shfi_fixup __stop_shfi_fixups[]
	__attribute__((weak, visibility("hidden")));
#endif

/* Returns true if the fault was in shfi_short_copy(), which will now fail. */
static bool fix_up(ucontext_t *context)
{
#ifdef SHFI_SHORT_COPY
	greg_t *pc = &context->uc_mcontext.gregs[REG_RIP];

	for (const struct shfi_fixup *fixup = __start_shfi_fixups;
	     fixup != __stop_shfi_fixups; fixup++) {
		if (*pc >= (greg_t)&fixup->start + fixup->start &&
		    *pc < (greg_t)&fixup->end + fixup->end) {
			*pc = (greg_t)&fixup->resume + fixup->resume;
			return true;
		}
	}
#endif
	return false;
}

static void handle_fault(int signo, siginfo_t *info, void *context)
{
	if (info->si_code > 0 && fix_up(context))
		return;
	if (recovery && info->si_code > 0) {
		/* Here, and not by sigsetjmp(), which would pay on every access. */
		pthread_sigmask(SIG_SETMASK,
				&((ucontext_t *)context)->uc_sigmask, NULL);
		siglongjmp(*recovery, 1);
	}
	pass_on(signo, info, context);
}

static void install_handler(void)
{
	/* What the former handler wants blocked, pass_on() blocks. */
	struct sigaction action = {
		.sa_sigaction = handle_fault,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART,
	};

	sigaction(SIGSEGV, &action, &former_segv);
	sigaction(SIGBUS, &action, &former_bus);
}

void shfi_copy_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_handler);
}

static SHFI_COLD bool faulted(void)
{
	recovery = NULL;
	shfi_info("registered memory has been unmapped or protected");
	return false;
}

/* ThreadSanitizer holds a lock during an atomic, and could not be jumped out of. */
#define FAULTING_ATOMICS __attribute__((no_sanitize_thread))

/* A macro, because the frame that calls sigsetjmp() has to stay alive. */
#define RETURN_GUARDED(access)                             \
	do {                                               \
		sigjmp_buf here;                           \
                                                           \
		if (sigsetjmp(here, 0))                    \
			return faulted();                  \
		recovery = &here;                          \
		atomic_signal_fence(memory_order_seq_cst); \
		access;                                    \
		atomic_signal_fence(memory_order_seq_cst); \
		recovery = NULL;                           \
		return true;                               \
	} while (0)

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

bool shfi_copy(void *to, const void *from, size_t length,
	       enum shfi_copy_mode mode)
{
	RETURN_GUARDED(copy(to, from, length, mode));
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
FAULTING_ATOMICS bool shfi_fetch_add(uint64_t *target, uint64_t addend,
				     uint64_t *found)
{
	RETURN_GUARDED(*found = __atomic_fetch_add(target, addend,
						   __ATOMIC_SEQ_CST));
}

FAULTING_ATOMICS bool shfi_compare_swap(uint64_t *target, uint64_t expected,
					uint64_t swap, uint64_t *found)
{
	*found = expected;
	RETURN_GUARDED(__atomic_compare_exchange_n(target, found, swap, false,
						   __ATOMIC_SEQ_CST,
						   __ATOMIC_SEQ_CST));
}
