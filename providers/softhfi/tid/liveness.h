/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The liveness page. A process id can name another program after its process has died or called
 * exec(), so a copying peer must detect both, without a system call. Each progress thread holds a
 * robust mutex in a page that trusted peers may read; the kernel marks the mutex on exit or exec(),
 * before the id can name anything else.
 */
#ifndef SHFI_TID_LIVENESS_H
#define SHFI_TID_LIVENESS_H

#include <common/compiler.h>

struct shfi_liveness_page {
	uint64_t identity;
	pthread_mutex_t mutex;
	/*
	 * A copying peer can be delayed for any time between checking the mutex and making its
	 * call, while the process id passes to another program. So each remote copy first moves
	 * this byte. The page is at a random address, far from ordinary mappings, and children do
	 * not inherit it: in any other process the call faults here and moves no payload.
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

/* The progress thread calls this as it starts and ends, to lock and unlock the mutex. */
void shfi_liveness_set(struct shfi_liveness *liveness, bool is_alive);

/* Maps, read-only, the liveness page that process @pid has open as @fd. NULL on failure. */
const struct shfi_liveness_page *shfi_liveness_watch(pid_t pid, int fd);
void shfi_liveness_unwatch(const struct shfi_liveness_page *page);

bool shfi_is_alive(const struct shfi_liveness_page *page);

#endif
