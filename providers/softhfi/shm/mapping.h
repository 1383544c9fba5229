/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Where a link's memory is mapped. */
#ifndef SHFI_SHM_MAPPING_H
#define SHFI_SHM_MAPPING_H

#include "ring.h"

/*
 * For a link that is new or has closed. Pollers look at it with no lock, so it keeps its addresses,
 * with harmless zeroes there. Only the kernel, which has no pollers, unmaps a link that is not
 * @in_use by any route. Returns false if there is no memory.
 */
bool shfi_link_blank(struct shfi_link_memory **memory, bool in_use);
/* For a link that is blank, and not in use. Returns an errno. */
int shfi_link_map(struct shfi_link_memory **memory, int cmd_fd,
		  const struct shfi_attachment *attachment);
void shfi_link_unmap(struct shfi_link_memory *memory);

#endif
