/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the members of a fabric hold, as locks on bytes of its directory. The kernel keeps these
 * while the service is dead, and drops them when their process ends. From them a new service
 * learns whom to wait for, and which numbers belong to a member that is stopped.
 */
#ifndef SHFI_EMBEDDED_RESERVATIONS_H
#define SHFI_EMBEDDED_RESERVATIONS_H

#include <stdbool.h>
#include <stdint.h>

enum shfi_reserved {
	SHFI_RESERVED_MEMBER,
	SHFI_RESERVED_BLOCK,
	SHFI_RESERVED_RX_SLOT,
	SHFI_RESERVED_PORT, /* that an application has bound with rdma_cm */
};

/* Every number is below this. */
#define SHFI_RESERVABLE (1U << 28)

struct shfi_reservations {
	int directory; /* a descriptor that is not shared with another process */
	const char *service; /* its name, as each has its own range of bytes */
};

/* A file system with no locks is no error: a new service then waits for a fixed time. */
void shfi_reserve(const struct shfi_reservations *reservations,
		  enum shfi_reserved kind, uint32_t number, bool is_held);

/* Returns any number from @first to @last that another process holds, or -1. */
int shfi_find_reserved(const struct shfi_reservations *reservations,
		       enum shfi_reserved kind, uint32_t first, uint32_t last);

static inline bool
shfi_is_reserved(const struct shfi_reservations *reservations,
		 enum shfi_reserved kind, uint32_t number)
{
	return shfi_find_reserved(reservations, kind, number, number) >= 0;
}

#endif
