/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Allocates address ranges in the aperture: the mappings through which the provider reaches pinned
 * pages. Regions share mappings, as one each would hit vm.max_map_count long before max_mr.
 */
#ifndef SHFI_MEMORY_APERTURE_H
#define SHFI_MEMORY_APERTURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHFI_APERTURE_ORDERS 48

struct shfi_stretch;

/* Zero it to initialise it. The caller serialises all access. */
struct shfi_aperture {
	struct shfi_stretch *mappings;
	size_t mapped_size;
	uintptr_t next, end; /* the unused end of the newest mapping */
	/* Free lists, by order: every range is a power of two of pages. */
	struct shfi_stretch *spare[SHFI_APERTURE_ORDERS];
};

/* Returns the address of a free range for @size bytes of pages; or zero, and sets errno. */
uintptr_t shfi_aperture_take(struct shfi_aperture *aperture, int cmd_fd,
			     bool writable, size_t size);
void shfi_aperture_give_back(struct shfi_aperture *aperture, uintptr_t start,
			     size_t size);
/* Leaves @aperture zeroed. @has_mappings is false in a forked child, which inherits none. */
void shfi_aperture_close(struct shfi_aperture *aperture, bool has_mappings);

#endif
