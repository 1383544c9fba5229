/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The preload answers for the RDMA device nodes and their sysfs. Descriptors
 * are real ones, so poll(), mmap() and close() need no help.
 */
#ifndef SHFI_EMBEDDED_PRELOAD_PRELOAD_H
#define SHFI_EMBEDDED_PRELOAD_PRELOAD_H

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <common/next.h>

#include "../driver/driver.h"

/* For a function of libc that has a second name, which on a 64-bit system differs in no other way. */
#define ALIAS(name, hook)                                                   \
	__asm__(".globl " #name "\n.type " #name ", %function\n.set " #name \
		", " #hook)

/* fstatat() past our hooks. NEXT() would not do, as glibc before 2.33 has no such function. */
static inline int shfi_real_stat(int at, const char *path, struct stat *status,
				 int flags)
{
	return (int)NEXT(syscall)(SYS_newfstatat, at, path, status, flags);
}

/* loader.c */

/* Called when a program begins to look for devices. */
void shfi_load_provider_if_needed(void);
/* Says once that the program has a libibverbs of its own, if it has. */
void shfi_check_for_libibverbs(void);

#endif
