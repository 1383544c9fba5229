/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Scatter and gather lists. Keys are looked up again for every packet, which
 * is what lets deregistration stop a message half way.
 */
#ifndef SHFI_MEMORY_SGL_H
#define SHFI_MEMORY_SGL_H

#include <common/verbs.h>

#include "copy.h"
#include "keys.h"

struct shfi_sgl {
	const struct shfi_domain *domain;
	const struct ibv_sge *sge;
	uint32_t access; /* that each key must grant */
};

/* A payload that is still in its sender's memory. */
struct shfi_source {
	bool (*fetch)(struct shfi_source *source, void *to, uint32_t offset,
		      uint32_t length, enum shfi_copy_mode mode);
	bool failed; /* for whatever reason; it must come again, by value */
};

enum shfi_sgl_action {
	SHFI_SGL_CHECK,
	SHFI_SGL_GATHER,
	SHFI_SGL_SCATTER,
};

/* In all of these, the list must be long enough for the bytes named. */

bool shfi_sgl_walk(struct shfi_sgl list, uint32_t offset, char *flat,
		   uint32_t length, enum shfi_sgl_action action,
		   enum shfi_copy_mode mode);

/* The first step of a copy: the address of bytes that begin the list and lie together, or NULL. */
static inline void *shfi_sgl_start(const struct shfi_sgl *list, uint32_t offset,
				   uint32_t length)
{
	const struct ibv_sge *sge = list->sge;

	if (unlikely(offset || !length || length > sge->length))
		return NULL;
	return shfi_key_translate_quickly(list->domain, sge->lkey, sge->addr,
					  length, list->access);
}

static inline bool shfi_sgl_check(const struct shfi_sgl *list, uint32_t length)
{
	return shfi_sgl_walk(*list, 0, NULL, length, SHFI_SGL_CHECK,
			     SHFI_COPY_PLAIN);
}

static inline bool shfi_sgl_gather(const struct shfi_sgl *list, uint32_t offset,
				   void *to, uint32_t length,
				   enum shfi_copy_mode mode)
{
	const void *from = mode == SHFI_COPY_PLAIN ?
				   shfi_sgl_start(list, offset, length) :
				   NULL;

	return likely(from && shfi_copy_inline(to, from, length)) ||
	       shfi_sgl_walk(*list, offset, to, length, SHFI_SGL_GATHER, mode);
}

static inline bool shfi_sgl_scatter(const struct shfi_sgl *list,
				    uint32_t offset, const void *from,
				    uint32_t length)
{
	void *to = shfi_sgl_start(list, offset, length);

	return likely(to && shfi_copy_inline(to, from, length)) ||
	       shfi_sgl_walk(*list, offset, (char *)from, length,
			     SHFI_SGL_SCATTER, SHFI_COPY_PLAIN);
}

bool shfi_sgl_fetch(const struct shfi_sgl *list, uint32_t offset,
		    struct shfi_source *from, uint32_t length);

/*
 * Describes up to @most bytes that lie together at @offset, and returns their
 * address. NULL, and no word of why, for a key that is bad or special.
 */
void *shfi_sgl_piece(const struct shfi_sgl *list, uint32_t offset,
		     uint32_t most, struct ibv_sge *piece);

#endif
