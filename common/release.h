/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which release of rdma-core the libibverbs of this process comes from. */
#ifndef SHFI_COMMON_RELEASE_H
#define SHFI_COMMON_RELEASE_H

#include <limits.h>
#include <stdbool.h>

#define SHFI_OLDEST_RELEASE 36
#define SHFI_NEWEST_RELEASE 65

#define SHFI_LIBRARY_NAME "libibverbs.so.1"

/* The newest public symbol version, IBVERBS_1.x, names the private layouts. */
enum shfi_layout {
	SHFI_LAYOUT_36 = 14,
	SHFI_LAYOUT_59,
	SHFI_LAYOUT_62,
	SHFI_LAYOUT_64,
	SHFI_LAYOUT_65,
};

struct shfi_release {
	char path[PATH_MAX];
	char name[64]; /* for people */
	unsigned int layout;
	unsigned int private_version; /* the N of -rdmavN.so */
	bool is_too_old, is_too_new;
};

/* @library is a handle from dlopen(). */
void shfi_identify_release(void *library, struct shfi_release *release);

#endif
