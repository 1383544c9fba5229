// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "reservations.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define KINDS 4

/* A RoCE service's name ends in the inode number of its network namespace. */
static off_t origin_of(const struct shfi_reservations *reservations,
		       enum shfi_reserved kind)
{
	const char *dash = strchr(reservations->service, '-');
	uint32_t service = dash ? strtoul(dash + 1, NULL, 10) : 0;

	return ((off_t)service * KINDS + kind) * SHFI_RESERVABLE;
}

/* A directory can be opened only to read, and so can have only read locks. */
void shfi_reserve(const struct shfi_reservations *reservations,
		  enum shfi_reserved kind, uint32_t number, bool is_held)
{
	struct flock lock = { .l_type = is_held ? F_RDLCK : F_UNLCK,
			      .l_start = origin_of(reservations, kind) +
					 number % SHFI_RESERVABLE,
			      .l_len = 1 };

	if (reservations->directory >= 0)
		fcntl(reservations->directory, F_OFD_SETLK, &lock);
}

int shfi_find_reserved(const struct shfi_reservations *reservations,
		       enum shfi_reserved kind, uint32_t first, uint32_t last)
{
	off_t origin = origin_of(reservations, kind);
	struct flock lock = { .l_type = F_WRLCK,
			      .l_start = origin + first,
			      .l_len = last - first + 1 };

	if (fcntl(reservations->directory, F_OFD_GETLK, &lock) ||
	    lock.l_type == F_UNLCK)
		return -1;
	return lock.l_start < origin + first ? (int)first :
					       (int)(lock.l_start - origin);
}
