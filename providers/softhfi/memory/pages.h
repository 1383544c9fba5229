/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Tracks the pages under ordinary (not on-demand) regions when the back end cannot pin them. An
 * adapter would go on using pages that the application has unmapped or freed. We cannot, and must
 * never touch what is mapped there next, so a request that needs such a page fails. The preload
 * reports each call that takes pages away or protects them. For the observer, pinned pages are
 * tracked too.
 */
#ifndef SHFI_MEMORY_PAGES_H
#define SHFI_MEMORY_PAGES_H

#include "../util/list.h"
#include "keys.h"

/* The watched regions of one context. Zero it and set @quiesce to initialise it. */
struct shfi_page_owner {
	/* Waits for copies under way; see shfi_endpoint_try_quiesce(). */
	void (*quiesce)(struct shfi_page_owner *owner);
	SHFI_LIST_HEAD(, shfi_pages) regions;
	/* Membership of the list of owners that the current change must quiesce. */
	bool is_affected;
	struct shfi_page_owner *next_affected;
};

/* Call once for the process. */
void shfi_pages_init(void);

/* Makes a record for a region. NULL if there is no memory. */
struct shfi_pages *shfi_pages_alloc(const struct shfi_region *region);
/* Starts watching the region, and sets @entry->pages. Call before the key is published. */
void shfi_pages_watch(struct shfi_pages *pages, struct shfi_page_owner *owner,
		      struct shfi_key_entry *entry, uint32_t key);
/* Call once no request can be using the key. @pages may be NULL, or never have been watched. */
void shfi_pages_free(struct shfi_pages *pages);
void shfi_pages_free_all(struct shfi_page_owner *owner);

/*
 * A forked child cannot use its parent's regions. It calls shfi_pages_forget() once, and
 * shfi_pages_disown() for each owner.
 */
void shfi_pages_forget(void);
void shfi_pages_disown(struct shfi_page_owner *owner);

/*
 * Returns @address in the form that copy.h takes: marked by shfi_forced() if the range has a
 * protected page. Returns NULL if the range has lost a page.
 */
void *shfi_pages_reach(struct shfi_pages *pages, void *address,
		       uint64_t length);
/* Whether the program has protected any of them. @pages may be NULL. */
bool shfi_pages_are_protected(const struct shfi_pages *pages);

#endif
