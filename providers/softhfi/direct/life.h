/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * A sign of life. A process id goes on naming something after its process has
 * died or called exec(), so a visitor needs to know better, with no system call.
 * Each endpoint's thread holds a robust mutex, which the kernel marks before
 * either happens, in a page that trusted peers may read.
 */
#ifndef SHFI_DIRECT_LIFE_H
#define SHFI_DIRECT_LIFE_H

#include <linux/futex.h>
#include <sys/types.h>

#include <common/compiler.h>

struct shfi_life_page {
	uint64_t identity;
	pthread_mutex_t mutex;
	/*
	 * A visitor can be held up for any time between its look at the mutex and its
	 * call, while the process id passes to another program. So each call first moves
	 * this byte. The page is at a random address, far from where programs have any, and
	 * children do not inherit it: in any other process the call stops there.
	 */
	SHFI_APART char threshold;
};

struct shfi_life {
	int fd;
	pid_t owner; /* a forked child has no mapping */
	struct shfi_life_page *page; /* NULL if it could not be made */
};

void shfi_life_create(struct shfi_life *life);
void shfi_life_destroy(struct shfi_life *life);

/* For the endpoint's thread. */
void shfi_life_begin(struct shfi_life *life);
void shfi_life_end(struct shfi_life *life);

/* Another process's page, or NULL. */
const struct shfi_life_page *shfi_life_watch(pid_t pid, int fd);
void shfi_life_unwatch(const struct shfi_life_page *page);

static inline bool shfi_is_alive(const struct shfi_life_page *page)
{
	return READ_ONCE(page->mutex.__data.__lock) & FUTEX_TID_MASK;
}

#endif
