/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The kernel's version of the provider's common/osdep.h. */
#ifndef SHFI_COMMON_OSDEP_H
#define SHFI_COMMON_OSDEP_H

/* All that any source needs, as the headers below take some names that these use. */
#include <linux/bitfield.h>
#include <linux/crc32.h>
#include <linux/debugfs.h>
#include <linux/file.h>
#include <linux/futex.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>
#include <linux/udp.h>
#include <linux/vmalloc.h>
#include <net/sock.h>
#include <rdma/ib_verbs.h>

#include <stdatomic.h>

#define UINT8_MAX U8_MAX
#define UINT16_MAX U16_MAX
#define UINT32_MAX U32_MAX
#define UINT64_MAX U64_MAX

/* Older kernels lack these. */
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define howmany DIV_ROUND_UP

#define SHFI_FORCE __force
#define htobe16(value) ((__force u16)cpu_to_be16(value))
#define htobe32(value) ((__force u32)cpu_to_be32(value))
#define be32toh(value) be32_to_cpu((__force __be32)(value))

#define LOAD_ACQUIRE(field) smp_load_acquire(&(field))
#define STORE_RELEASE(field, value) smp_store_release(&(field), value)
/* Acquire: pairs with add_receives() in post.c. */
#define SHFI_LOAD_POSTED(head) LOAD_ACQUIRE(head)

#define SHFI_OWN_KEY_SLOTS (1 << 17)
/* With some for RoCE, and for a closed link that keeps the QPs of peers that have ended. */
#define SHFI_OWN_LANES ((SHFI_KERNEL_LINKS + 4) * SHFI_LANES)
#define SHFI_OWN_COUNTED_PATHS 1024

/*
 * The provider's sources run only under their endpoint's mutex: see endpoint.h. So they may sleep
 * at any time, their own locks are never contended, and nothing is a thread's own.
 */
#define SHFI_THREAD_LOCAL
#define SHFI_UNCANCELLED(statement) statement
#define sched_yield() cond_resched()

typedef struct {
} pthread_mutex_t;

static inline int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return 0;
}

#define pthread_mutex_trylock pthread_mutex_lock
#define pthread_mutex_unlock(mutex) pthread_mutex_lock(mutex)

static inline void *malloc(size_t size)
{
	return kvmalloc(size, GFP_KERNEL | __GFP_NOWARN);
}

static inline void *calloc(size_t count, size_t size)
{
	return kvcalloc(count, size, GFP_KERNEL | __GFP_NOWARN);
}

/* Pages have any alignment that the provider asks for. */
#define aligned_alloc(alignment, size) vmalloc(size)

static inline void free(void *memory)
{
	kvfree(memory);
}

#define SHFI_ERRNO_TEXT_SIZE 24
const char *shfi_errno_text(char text[SHFI_ERRNO_TEXT_SIZE], int err);
#define strerror(err) shfi_errno_text((char[SHFI_ERRNO_TEXT_SIZE]){}, err)

#endif
