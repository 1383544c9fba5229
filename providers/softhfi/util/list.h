/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The lists of <sys/queue.h>, with LIST_HEAD renamed, as rdma-core has its own macro so named. */
#ifndef SHFI_UTIL_LIST_H
#define SHFI_UTIL_LIST_H

#include <sys/queue.h>

#undef LIST_HEAD
#define SHFI_LIST_HEAD(name, type)     \
	struct name {                  \
		struct type *lh_first; \
	}

/* For a TAILQ whose members start zeroed, and may be added or removed twice. */
#define SHFI_IS_LISTED(member, field) ((member)->field.tqe_prev)

#define SHFI_JOIN(head, member, field)                          \
	do {                                                    \
		if (!SHFI_IS_LISTED(member, field))             \
			TAILQ_INSERT_TAIL(head, member, field); \
	} while (0)

#define SHFI_LEAVE(head, member, field)                    \
	do {                                               \
		if (SHFI_IS_LISTED(member, field))         \
			TAILQ_REMOVE(head, member, field); \
		(member)->field.tqe_prev = NULL;           \
	} while (0)

#endif
