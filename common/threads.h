/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Scheduling and lifetime of softhfi's threads. An adapter makes progress however the program
 * uses its cores, and does not keep the process alive. These threads must behave the same way.
 */
#ifndef SHFI_COMMON_THREADS_H
#define SHFI_COMMON_THREADS_H

#include <sys/queue.h>
#include <sys/types.h>

#include "clock.h"
#include "compiler.h"

struct shfi_thread {
	LIST_ENTRY(shfi_thread) entry;
	pid_t id;
	int wake_fd; /* an eventfd that ends its sleep */
	uint64_t next_look, interval; /* for shfi_thread_is_last() */
};

/* Call the first once for the process, and the second in a forked child. */
void shfi_threads_init(void);
void shfi_threads_forget(void);

/* Called by set-up verbs. While a noted thread lives, /proc need not be polled for others. */
void shfi_note_application_thread(void);

/* Each of our threads calls the rest on itself. */

void shfi_thread_begin(struct shfi_thread *thread, const char *name,
		       int wake_fd);
void shfi_thread_end(struct shfi_thread *thread);
/*
 * Call before each sleep; it may shorten @timeout, in milliseconds. Returns true once the
 * application has no thread left. The process then ends when the last of ours returns.
 */
bool shfi_thread_is_last(struct shfi_thread *thread, int *timeout);

#endif
