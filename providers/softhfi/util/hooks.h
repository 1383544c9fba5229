/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Finds the hooks through which the preload reports page and scheduling changes. */
#ifndef SHFI_UTIL_HOOKS_H
#define SHFI_UTIL_HOOKS_H

#include <dlfcn.h>
#include <rdma/softhfi-hooks.h>

/* NULL in a process that has no preload. */
static inline struct shfi_hooks *shfi_find_hooks(void)
{
	return dlsym(RTLD_DEFAULT, SHFI_HOOKS_SYMBOL);
}

#endif
