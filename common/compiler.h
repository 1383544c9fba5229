/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Idioms of the kernel and of rdma-core that libc lacks. */
#ifndef SHFI_COMMON_COMPILER_H
#define SHFI_COMMON_COMPILER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define SHFI_COLD __attribute__((cold, noinline))
/*
 * SHFI_FLAT inlines into a data path entry point all that it calls, except SHFI_SIDE_PATH
 * functions.
 */
#define SHFI_FLAT __attribute__((flatten, noinline))
#define SHFI_ALWAYS_INLINE inline __attribute__((always_inline))
#define SHFI_SIDE_PATH __attribute__((noinline))

/* For casts to and from the byte-order types, which sparse keeps apart. */
#ifdef __CHECKER__
#define SHFI_FORCE __attribute__((force))
#else
#define SHFI_FORCE
#endif

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define container_of(pointer, type, member) \
	((type *)((char *)(pointer)-offsetof(type, member)))

/* For fields that a lock guards, but that are also peeked at as hints. */
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define WRITE_ONCE(field, value) \
	__atomic_store_n(&(field), (value), __ATOMIC_RELAXED)

/* For such a field whose value vouches for other memory. On x86 these cost no more. */
#define LOAD_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE_RELEASE(field, value) \
	__atomic_store_n(&(field), (value), __ATOMIC_RELEASE)

/* Initial-exec, because the other models may allocate in a signal handler. */
#define SHFI_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* Programs cancel threads that are inside verbs, where we may hold a lock. */
#define SHFI_UNCANCELLED(statement)                                            \
	do {                                                                   \
		int cancel_state;                                              \
                                                                               \
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); \
		statement;                                                     \
		pthread_setcancelstate(cancel_state, NULL);                    \
	} while (0)

#define SHFI_CACHE_LINE 64

/* Keeps fields from false sharing. Processors prefetch cache lines in pairs. */
#define SHFI_APART _Alignas(2 * SHFI_CACHE_LINE)

/* Starts to fetch a line for writing. On x86 the builtin asks only to read it. */
static inline void shfi_claim_line(const void *line)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

/* The smallest power of two that is at least @n. */
static inline uint32_t shfi_power_of_two(uint32_t n)
{
	return n <= 1 ? 1 : 1U << (32 - __builtin_clz(n - 1));
}

#endif
