/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* An interval tree. Ranges may overlap. The caller supplies the nodes, so it never allocates. */
#ifndef SHFI_UTIL_INTERVALS_H
#define SHFI_UTIL_INTERVALS_H

#include <stdbool.h>
#include <stdint.h>

struct shfi_interval {
	uintptr_t start, end;
	/* Private to the tree. */
	uintptr_t last_end; /* the greatest end in this subtree */
	struct shfi_interval *left, *right;
};

/* An empty set is a null root. */
void shfi_interval_add(struct shfi_interval **root,
		       struct shfi_interval *interval);
void shfi_interval_remove(struct shfi_interval **root,
			  struct shfi_interval *interval);

/* A member that overlaps the range, and that @accepts unless that is NULL; or NULL. */
struct shfi_interval *
shfi_interval_find(struct shfi_interval *root, uintptr_t start, uintptr_t end,
		   bool (*accepts)(const struct shfi_interval *interval,
				   const void *argument),
		   const void *argument);

/* Calls @visit for each member that overlaps the range. @visit must not change the tree. */
void shfi_intervals_visit(struct shfi_interval *root, uintptr_t start,
			  uintptr_t end,
			  void (*visit)(struct shfi_interval *interval,
					void *argument),
			  void *argument);

#endif
