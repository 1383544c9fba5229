/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which release of rdma-core the libibverbs of this process comes from. */
#ifndef SHFI_COMMON_RELEASE_H
#define SHFI_COMMON_RELEASE_H

#include <limits.h>
#include <stdbool.h>

#define SHFI_OLDEST_RELEASE 33
#define SHFI_NEWEST_RELEASE 65

/* Names the release whose layouts to assume, in place of what the symbol versions say. */
#define SHFI_RELEASE_VARIABLE "SOFTHFI_RDMA_CORE"

#define SHFI_LIBRARY_NAME "libibverbs.so.1"

/* The newest public symbol version, IBVERBS_1.x, names the private layouts. */
enum shfi_layout {
	SHFI_LAYOUT_33 = 11,
	SHFI_LAYOUT_34,
	SHFI_LAYOUT_35,
	SHFI_LAYOUT_36,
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
	char problem[PATH_MAX +
		     256]; /* why the provider cannot serve it, and what to do */
};

/* @library is a handle from dlopen(). Returns false if its layouts are not known. */
bool shfi_identify_release(void *library, struct shfi_release *release);
unsigned int shfi_first_release(enum shfi_layout layout);

#endif
