/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Room in the mappings through which the provider reaches pinned pages. One mapping for
 * each region would meet vm.max_map_count long before max_mr, so many share each.
 */
#ifndef SHFI_MEMORY_APERTURE_H
#define SHFI_MEMORY_APERTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHFI_APERTURE_ORDERS 48

struct shfi_stretch;

/* It starts zeroed, and is for one thread at a time. */
struct shfi_aperture {
	struct shfi_stretch *mappings;
	size_t mapped_size;
	uintptr_t next, end; /* of what has never been used */
	/* Room is given in powers of two of pages. */
	struct shfi_stretch *spare[SHFI_APERTURE_ORDERS];
};

/* Returns the address of room for @size bytes of pages; or zero, and sets errno. */
uintptr_t shfi_aperture_take(struct shfi_aperture *aperture, int cmd_fd,
			     bool writable, size_t size);
void shfi_aperture_give_back(struct shfi_aperture *aperture, uintptr_t start,
			     size_t size);
/* It leaves @aperture zeroed. A forked child @has_mappings no longer. */
void shfi_aperture_close(struct shfi_aperture *aperture, bool has_mappings);

#endif
