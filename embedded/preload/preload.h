/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The preload answers for the RDMA device nodes and their sysfs. Descriptors
 * are real ones, so read(), poll(), mmap() and close() need no help.
 */
#ifndef SHFI_EMBEDDED_PRELOAD_PRELOAD_H
#define SHFI_EMBEDDED_PRELOAD_PRELOAD_H

#include <dlfcn.h>
#include <string.h>

#include "../driver/driver.h"

#define SHFI_EXPORT __attribute__((visibility("default")))

/*
 * These structures form one array, which next.c fills in before any other code of the process runs.
 */
struct shfi_next {
	_Alignas(16) const char *name;
	void *function;
};

void *shfi_find_next(struct shfi_next *next);

/* The definition of @name that ours hides. */
#define NEXT(name)                                                                     \
	({                                                                             \
		static struct shfi_next hidden                                         \
			__attribute__((section("shfi_next"))) = { #name,               \
								  NULL };              \
		(typeof(&name))(__atomic_load_n(&hidden.function, __ATOMIC_RELAXED) ?: \
					shfi_find_next(&hidden));                      \
	})

/* The bounds of that array. */
extern struct shfi_next __start_shfi_next[]
	__attribute__((visibility("hidden"))),
	__stop_shfi_next[] __attribute__((visibility("hidden")));

/* For a function of libc that has a second name, which on a 64-bit system differs in no other way. */
#define ALIAS(name, hook)                                                   \
	__asm__(".globl " #name "\n.type " #name ", %function\n.set " #name \
		", " #hook)

/* loader.c */

/* Called when a program begins to look for devices. */
void shfi_load_provider_if_needed(void);
/* Says once that the program has a libibverbs of its own, if it has. */
void shfi_check_for_libibverbs(void);

#endif
