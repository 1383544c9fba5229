/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The lanes that lead to QP numbers, for QPs that have no fixed peer. The back
 * end is asked once for each block of numbers, and for each multicast group.
 */
#ifndef SHFI_CORE_ROUTES_H
#define SHFI_CORE_ROUTES_H

#include "endpoint.h"

/* Returns lane number @wanted of the link to @dest_qp, open and locked, or NULL. */
struct shfi_lane *shfi_lock_route(struct shfi_endpoint *endpoint,
				  unsigned int wanted, uint32_t dest_qp);

/* The member of a group with the lowest number above @after, or zero. */
uint32_t shfi_next_member(struct shfi_endpoint *endpoint,
			  const struct shfi_address *group, uint32_t after);

#endif
