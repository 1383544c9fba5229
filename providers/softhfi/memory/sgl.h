/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Scatter and gather lists. Keys are looked up again for every packet, which
 * is what lets deregistration stop a message half way.
 */
#ifndef SHFI_MEMORY_SGL_H
#define SHFI_MEMORY_SGL_H

#include <infiniband/verbs.h>

#include "copy.h"
#include "keys.h"

struct shfi_sgl {
	const struct shfi_domain *domain;
	const struct ibv_sge *sge;
	uint32_t access; /* that each key must grant */
};

/* In all three, the list must be long enough for the bytes named. */
bool shfi_sgl_check(const struct shfi_sgl *list, uint32_t length);
bool shfi_sgl_gather(const struct shfi_sgl *list, uint32_t offset, void *to,
		     uint32_t length, enum shfi_copy_mode mode);
bool shfi_sgl_scatter(const struct shfi_sgl *list, uint32_t offset,
		      const void *from, uint32_t length);

#endif
