/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The pages under ordinary regions, where the back end cannot pin them. An adapter would
 * go on using pages that the application has given back. We cannot, and must never touch
 * what takes their place, so a request that needs one fails. The preload reports the calls.
 */
#ifndef SHFI_MEMORY_PAGES_H
#define SHFI_MEMORY_PAGES_H

#include "../util/list.h"
#include "keys.h"

/* The watched regions of one context. It starts zeroed, but for @quiesce. */
struct shfi_page_owner {
	/* As shfi_endpoint_quiesce_anywhere(). */
	void (*quiesce)(struct shfi_page_owner *owner);
	SHFI_LIST_HEAD(, shfi_pages) regions;
	/* Among those that one change has to wait for. */
	bool is_affected;
	struct shfi_page_owner *next_affected;
};

/* Once for the process. */
void shfi_pages_init(void);

/* Makes a record for a region. NULL if there is no memory. */
struct shfi_pages *shfi_pages_alloc(const struct shfi_region *region);
/* Before the key is published. Its entry then has the record. */
void shfi_pages_watch(struct shfi_pages *pages, struct shfi_page_owner *owner,
		      struct shfi_key_entry *entry, uint32_t key);
/* Once no request can be using the key. It takes NULL, and one that was never watched. */
void shfi_pages_free(struct shfi_pages *pages);
void shfi_pages_free_all(struct shfi_page_owner *owner);

/* In a forked child, which cannot use its parent's regions. The second is for each owner. */
void shfi_pages_forget(void);
void shfi_pages_disown(struct shfi_page_owner *owner);

/* Returns @address as copy.h is to have it, or NULL if the range has lost a page. */
void *shfi_pages_reach(struct shfi_pages *pages, void *address,
		       uint64_t length);

#endif
