/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The preload answers for the RDMA device nodes and their sysfs. Descriptors
 * are real ones, so read(), poll(), mmap() and close() need no help.
 */
#ifndef SHFI_EMBEDDED_PRELOAD_PRELOAD_H
#define SHFI_EMBEDDED_PRELOAD_PRELOAD_H

#include <dlfcn.h>
#include <string.h>

#include <common/next.h>

#include "../driver/driver.h"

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
