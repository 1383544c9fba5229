// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "table.h"

static int grow(struct shfi_table *table)
{
	__u32 size = table->size ? 2 * table->size : table->min_size;
	void **slots = shfi_zalloc(size * sizeof(*slots));

	if (!slots)
		return -ENOMEM;
	if (table->slots)
		memcpy(slots, table->slots, table->size * sizeof(*slots));
	shfi_free(table->slots);
	table->slots = slots;
	table->size = size;
	return 0;
}

int shfi_table_add(struct shfi_table *table, void *entry, __u32 *number)
{
	if (table->count >= table->limit)
		return -ENOMEM;
	if (2 * table->count >= table->size && table->size < table->max_size &&
	    grow(table))
		return -ENOMEM;

	do {
		if (++table->next == table->size) {
			table->next = 1;
			table->laps++;
		}
	} while (table->slots[table->next]);

	table->slots[table->next] = entry;
	table->count++;
	*number = table->next;
	return 0;
}

int shfi_table_put(struct shfi_table *table, void *entry, __u32 number)
{
	if (!number || number >= table->max_size)
		return -EINVAL;
	if (table->count >= table->limit)
		return -ENOMEM;
	while (number >= table->size)
		if (grow(table))
			return -ENOMEM;
	if (table->slots[number])
		return -EEXIST;
	table->slots[number] = entry;
	table->count++;
	table->next = number;
	return 0;
}

void shfi_table_remove(struct shfi_table *table, __u32 number)
{
	table->slots[number] = NULL;
	table->count--;
}

void shfi_table_destroy(struct shfi_table *table)
{
	shfi_free(table->slots);
	*table = SHFI_TABLE(table->min_size, table->max_size, table->limit);
}

void *shfi_table_get(const struct shfi_table *table, __u32 number)
{
	return number < table->size ? table->slots[number] : NULL;
}

void *shfi_table_find(const struct shfi_table *table, __u32 *number)
{
	for (; *number < table->size; ++*number)
		if (table->slots[*number])
			return table->slots[*number];
	return NULL;
}
