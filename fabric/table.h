/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Allocates numbers, and maps each to a pointer. Allocation is cyclic, and the table is kept at
 * most half full, so that a number which was freed is the last to be used again.
 */
#ifndef SHFI_FABRIC_TABLE_H
#define SHFI_FABRIC_TABLE_H

#include "platform.h"

struct shfi_table {
	void **slots;
	__u32 size;
	__u32 count;
	__u32 next;
	__u32 laps;
	/* @size starts at @min_size, and doubles up to @max_size. */
	__u32 min_size, max_size;
	/* The largest @count, which is below @max_size as the number zero is never used. */
	__u32 limit;
};

#define SHFI_TABLE(min, max, most) \
	((struct shfi_table){      \
		.min_size = (min), .max_size = (max), .limit = (most) })

int shfi_table_add(struct shfi_table *table, void *entry, __u32 *number);
/* For a number that was chosen elsewhere. -EEXIST if it is in use. */
int shfi_table_put(struct shfi_table *table, void *entry, __u32 number);
void shfi_table_remove(struct shfi_table *table, __u32 number);
/* Leaves the table empty. */
void shfi_table_destroy(struct shfi_table *table);

/* Both accept any number. shfi_table_find() returns the first entry at or after *@number. */
void *shfi_table_get(const struct shfi_table *table, __u32 number);
void *shfi_table_find(const struct shfi_table *table, __u32 *number);

/* The body may remove entries. */
#define shfi_table_for_each(table, number, entry)                         \
	for ((number) = 0; ((entry) = shfi_table_find(table, &(number))); \
	     (number)++)

#endif
