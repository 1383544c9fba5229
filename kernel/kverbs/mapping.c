// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Maps shared memory into the kernel. A page that is missing could not be faulted in, and a peer
 * may punch holes into a link. So each page is pinned, and a hole then parts the peer from it.
 */
#include <providers/softhfi/shm/mapping.h>

#include "endpoint.h"

/* The tables of an endpoint's memory that are mapped. That of its QPs has a page pinned for each QP. */
#define ENDPOINT_SIZE \
	offsetof(struct shfi_endpoint_memory, paths[SHFI_OWN_COUNTED_PATHS])

static struct page *pin(struct file *file, size_t offset)
{
	struct page *page =
		shmem_read_mapping_page(file->f_mapping, offset >> PAGE_SHIFT);

	return IS_ERR(page) ? NULL : page;
}

/* A peer may have yet to read what has been written. */
static void unpin(struct page *page)
{
	set_page_dirty_lock(page);
	put_page(page);
}

/* @place gives the offset in the file for each page of the mapping. */
static void *map(struct file *file, size_t size, size_t (*place)(size_t offset))
{
	size_t count = DIV_ROUND_UP(size, PAGE_SIZE), pinned = 0;
	struct page **pages = calloc(count, sizeof(struct page *));
	void *memory = NULL;

	while (pages && pinned < count &&
	       (pages[pinned] = pin(file, place(pinned * PAGE_SIZE))))
		pinned++;
	if (pinned == count)
		memory = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	while (!memory && pinned)
		unpin(pages[--pinned]);
	free(pages);
	return memory;
}

static void unmap(void *memory, size_t size)
{
	if (!memory)
		return;
	for (size_t offset = 0; offset < size; offset += PAGE_SIZE)
		unpin(vmalloc_to_page(memory + offset));
	vunmap(memory);
}

/* Links */

static size_t place_in_link(size_t offset)
{
	return offset;
}

bool shfi_link_blank(struct shfi_link_memory **memory, bool in_use)
{
	if (!in_use) {
		shfi_link_unmap(*memory);
		*memory = NULL;
	}
	return true;
}

int shfi_link_map(struct shfi_link_memory **memory, int cmd_fd,
		  const struct shfi_attachment *attachment)
{
	struct file *file = shfi_file_take(attachment->memory_fd);

	shfi_link_blank(memory, false);
	if (!attachment->error)
		*memory = map(file, sizeof(**memory), place_in_link);
	if (file)
		fput(file);
	return *memory ? 0 : ENOMEM;
}

void shfi_link_unmap(struct shfi_link_memory *memory)
{
	unmap(memory, sizeof(*memory));
}

/* An endpoint's memory */

/* Most of each port's row of counters is for lanes that this endpoint cannot have. One spare page stands in for all that. */
static size_t place_in_endpoint(size_t offset)
{
	size_t start = offsetof(struct shfi_endpoint_memory, lanes);
	size_t row = sizeof_field(struct shfi_endpoint_memory, lanes[0]);
	size_t in_row = (offset - start) % row;

	if (offset < start ||
	    offset >= offsetof(struct shfi_endpoint_memory, paths) ||
	    in_row < SHFI_OWN_LANES * sizeof(struct shfi_counters) ||
	    in_row + PAGE_SIZE > row)
		return offset;
	return sizeof(struct shfi_endpoint_memory) - 1;
}

struct shfi_endpoint_memory *shfi_endpoint_memory_map(struct file *file)
{
	return map(file, ENDPOINT_SIZE, place_in_endpoint);
}

void shfi_endpoint_memory_unmap(struct shfi_endpoint_memory *memory)
{
	unmap(memory, ENDPOINT_SIZE);
}

struct shfi_qp_status *shfi_qp_status_map(struct file *file, u32 slot)
{
	size_t offset = offsetof(struct shfi_endpoint_memory, qps) +
			slot * sizeof(struct shfi_qp_status);
	struct page *page = pin(file, offset);

	return page ? page_address(page) + offset_in_page(offset) : NULL;
}

void shfi_qp_status_unmap(struct shfi_qp_status *status)
{
	unpin(virt_to_page(status));
}
