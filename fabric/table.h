/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Hands out numbers, each with a pointer. It goes round in a circle at most
 * half full, so that a number which was freed is the last to be used again.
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
	/* The circle starts at @min_size, and doubles up to @max_size. */
	__u32 min_size, max_size;
	__u32 limit; /* on @count; below @max_size, as zero is never used */
};

#define SHFI_TABLE(min, max, most) \
	((struct shfi_table){      \
		.min_size = (min), .max_size = (max), .limit = (most) })

int shfi_table_add(struct shfi_table *table, void *entry, __u32 *number);
void shfi_table_remove(struct shfi_table *table, __u32 number);
void shfi_table_destroy(struct shfi_table *table);

/* Both take any number. The second finds the first entry from there on. */
void *shfi_table_get(const struct shfi_table *table, __u32 number);
void *shfi_table_find(const struct shfi_table *table, __u32 *number);

/* The body may remove entries. */
#define shfi_table_for_each(table, number, entry)                         \
	for ((number) = 0; ((entry) = shfi_table_find(table, &(number))); \
	     (number)++)

#endif
