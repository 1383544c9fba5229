/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lists of <sys/queue.h>, but for one name that rdma-core has another use for. */
#ifndef SHFI_UTIL_LIST_H
#define SHFI_UTIL_LIST_H

#include <sys/queue.h>

#undef LIST_HEAD
#define SHFI_LIST_HEAD(name, type)     \
	struct name {                  \
		struct type *lh_first; \
	}

#endif
