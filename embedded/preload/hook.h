/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For the hooks that take a path. */
#ifndef SHFI_EMBEDDED_PRELOAD_HOOK_H
#define SHFI_EMBEDDED_PRELOAD_HOOK_H

#include <alloca.h>

#include "preload.h"

/* Calls on paths that are not RDMA's use no more stack than they would without the preload. */
#define REDIRECT(path, failure)                                         \
	do {                                                            \
		if (shfi_is_rdma_path(path)) {                          \
			(path) = shfi_redirect(path, alloca(PATH_MAX)); \
			if (!(path))                                    \
				return failure;                         \
		}                                                       \
	} while (0)

#endif
