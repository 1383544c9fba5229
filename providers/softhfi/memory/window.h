/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Memory windows: keys that the application points at part of a region. */
#ifndef SHFI_MEMORY_WINDOW_H
#define SHFI_MEMORY_WINDOW_H

#include <common/verbs.h>

#include "keys.h"

struct shfi_bind {
	uint64_t iova;
	uint64_t length; /* zero unbinds a window of type 1 */
	uint32_t region_key;
	uint32_t access;
};

/* Waits until nothing is using a key that has been withdrawn. */
typedef void shfi_quiesce_t(void *argument);

/* The caller serialises calls to these functions, except where a comment says otherwise. */

void shfi_window_init(const struct shfi_domain *domain, uint32_t key,
		      enum ibv_mw_type type);
void shfi_window_destroy(struct shfi_key_entry *keys, uint32_t key);

/* The index in @key selects the window; its low byte becomes the window's new key tag. */
bool shfi_window_bind(const struct shfi_domain *domain, uint32_t key,
		      const struct shfi_bind *bind, shfi_quiesce_t *quiesce,
		      void *argument);

/* For a window of type 2. The caller must then quiesce, to wait for copies under way. */
bool shfi_window_invalidate(const struct shfi_domain *domain, uint32_t key);

/*
 * For a SEND with invalidate: whether the QP's peer may end @key, and then doing so. They need only
 * the QP's lock, as no other QP can use the window. In the kernel, @key is a fast registration's.
 */
bool shfi_peer_may_invalidate(const struct shfi_domain *domain, uint32_t key);
void shfi_key_invalidate(struct shfi_key_entry *keys, uint32_t key);

/*
 * Returns false if windows are bound to the region. Otherwise no window can be bound to it until
 * its key is published again.
 */
bool shfi_region_close(struct shfi_key_entry *keys, uint32_t key);

#endif
