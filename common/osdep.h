/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the provider takes from libc, and the kernel's idioms that libc lacks. The module
 * softhfi_kverbs compiles much of the provider, with its own version of this file and of verbs.h.
 * So those sources include no header of libc themselves.
 */
#ifndef SHFI_COMMON_OSDEP_H
#define SHFI_COMMON_OSDEP_H

#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <time.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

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

/* For the head of a receive queue. The kernel's consumers post receives without the QP's lock. */
#define SHFI_LOAD_POSTED(head) (head)

/* How much of its sparse tables an endpoint may use. The kernel has to pin that. */
#define SHFI_OWN_KEY_SLOTS SHFI_KEY_SLOTS
#define SHFI_OWN_LANES SHFI_MAX_LANES
#define SHFI_OWN_COUNTED_PATHS SHFI_MAX_COUNTED_PATHS

#endif
