/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The library's threads among the application's. An adapter works beside a program whatever
 * that does with its cores, and does not keep its process alive. Nor may these threads.
 */
#ifndef SHFI_UTIL_THREADS_H
#define SHFI_UTIL_THREADS_H

#include <sys/types.h>

#include "list.h"
#include <common/clock.h>
#include <common/compiler.h>

struct shfi_thread {
	LIST_ENTRY(shfi_thread) entry;
	pid_t id;
	int wake_fd; /* an eventfd that ends its sleep */
	uint64_t next_look, interval; /* for shfi_thread_is_last() */
};

/* Once for the process, and in a forked child. */
void shfi_threads_init(void);
void shfi_threads_forget(void);

/* For set-up verbs. While such a thread lives, there is no need to look for others. */
void shfi_note_application_thread(void);

/* The rest are for the thread itself. */

void shfi_thread_begin(struct shfi_thread *thread, int wake_fd);
void shfi_thread_end(struct shfi_thread *thread);
/*
 * Before each sleep, whose @timeout in milliseconds it may shorten. Returns true once the
 * application has no thread left. The process then ends as the last of ours returns.
 */
bool shfi_thread_is_last(struct shfi_thread *thread, int *timeout);

#endif
