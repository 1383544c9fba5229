/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Futexes, by which a peer wakes an application's thread that waits for an event. */
#ifndef SHFI_UTIL_FUTEX_H
#define SHFI_UTIL_FUTEX_H

#include <linux/futex.h>

#include <common/compiler.h>

/* Linux has futex_waitv() from 5.16 on. These are its struct futex_waitv and its constants. */
struct shfi_futex {
	uint64_t value, address;
	uint32_t flags, reserved;
};

#define SHFI_FUTEX_32 2
#define SHFI_MOST_FUTEXES 128

static inline struct shfi_futex shfi_futex_on(_Atomic uint32_t *word,
					      uint32_t value, bool is_shared)
{
	return (struct shfi_futex){
		.value = value,
		.address = (uintptr_t)word,
		.flags = SHFI_FUTEX_32 | (is_shared ? 0 : FUTEX_PRIVATE_FLAG)
	};
}

/* Whether this process may call shfi_futex_wait(). */
bool shfi_can_wait_on_futexes(void);

/*
 * Sleeps while each has its value, until one is woken or @deadline. Returns zero or an errno. Like
 * read(), and unlike poll(), it carries on after a signal whose handler has SA_RESTART.
 */
int shfi_futex_wait(const struct shfi_futex *futexes, unsigned int count,
		    uint64_t deadline);

/* Returns false if nobody was asleep there. */
bool shfi_futex_wake(_Atomic uint32_t *word, bool is_shared);

#endif
