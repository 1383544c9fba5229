/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* For the hooks that tell the provider what becomes of pages. */
#ifndef SHFI_EMBEDDED_PRELOAD_PAGES_H
#define SHFI_EMBEDDED_PRELOAD_PAGES_H

#include <rdma/softhfi-hooks.h>
#include <sys/types.h>

#include "preload.h"

extern SHFI_EXPORT struct shfi_hooks softhfi_hooks;

/* Acquire: pairs with the increment in shfi_pages_watch(). */
static inline bool shfi_has_regions(void)
{
	return atomic_load_explicit(&softhfi_hooks.regions,
				    memory_order_acquire);
}

static inline struct shfi_page_change shfi_begin_change(const char *call)
{
	return (struct shfi_page_change){
		.call = call, .registrations = softhfi_hooks.registrations
	};
}

/*
 * Reports the pages that begin from @start up to @end, and keeps errno. Returns whether a
 * region has any of them.
 */
bool shfi_report_pages(struct shfi_page_change *change, uintptr_t start,
		       uintptr_t end, enum shfi_page_step step);

/* maps.c */

struct shfi_mapping {
	uintptr_t start, end;
	uint64_t offset, inode;
	dev_t device;
	bool is_shared;
};

/* Visits the mappings from @start on, until @visit returns false. It calls no allocator. */
void shfi_visit_mappings(uintptr_t start,
			 bool (*visit)(const struct shfi_mapping *mapping,
				       void *argument),
			 void *argument);

/* scheduling.c. As @change_scheduling of the hooks. It keeps errno. */
void shfi_report_scheduling(int priority);

#endif
