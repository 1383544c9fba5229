/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A sign of life. A process id goes on naming something after its process has
 * died or called exec(), so a visitor needs to know better, with no system call.
 * Each endpoint's thread holds a robust mutex, which the kernel marks before
 * either happens, in a page that trusted peers may read.
 */
#ifndef SHFI_TID_LIVENESS_H
#define SHFI_TID_LIVENESS_H

#include <linux/futex.h>
#include <sys/types.h>

#include <common/compiler.h>

struct shfi_liveness_page {
	uint64_t identity;
	pthread_mutex_t mutex;
	/*
	 * A visitor can be held up for any time between its look at the mutex and its
	 * call, while the process id passes to another program. So each call first moves
	 * this byte. The page is at a random address, far from where programs have any, and
	 * children do not inherit it: in any other process the call stops there.
	 */
	SHFI_APART char probe_byte;
};

struct shfi_liveness {
	int fd;
	pid_t owner; /* a forked child has no mapping */
	struct shfi_liveness_page *page; /* NULL if it could not be made */
};

void shfi_liveness_create(struct shfi_liveness *liveness);
void shfi_liveness_destroy(struct shfi_liveness *liveness);

/* For the endpoint's thread. */
void shfi_liveness_begin(struct shfi_liveness *liveness);
void shfi_liveness_end(struct shfi_liveness *liveness);

/* Another process's page, or NULL. */
const struct shfi_liveness_page *shfi_liveness_watch(pid_t pid, int fd);
void shfi_liveness_unwatch(const struct shfi_liveness_page *page);

static inline bool shfi_is_alive(const struct shfi_liveness_page *page)
{
	return READ_ONCE(page->mutex.__data.__lock) & FUTEX_TID_MASK;
}

#endif
