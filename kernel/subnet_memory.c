// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A subnet's memory. It is a shmem file, so that a provider's mapping keeps neither the module nor a
 * context alive. The module holds the file's pages and maps them too, behind one page of its own.
 */
#include <linux/file.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/vmalloc.h>

#include "softhfi.h"

struct own_page {
	/* The module trusts the subnet. With a file that is not open for writing, no remapping can write to it. */
	struct file *for_reading;
	struct page **pages; /* this one, and then the file's */
	unsigned int count;
};

static void put_pages(struct page **pages, unsigned int count)
{
	while (count)
		put_page(pages[--count]);
	kvfree(pages);
}

static struct own_page *own_page_of(const struct shfi_subnet *subnet)
{
	return (void *)subnet - PAGE_SIZE;
}

static struct own_page *map_pages(struct address_space *mapping,
				  unsigned int count)
{
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
	struct page **pages = kvcalloc(count, sizeof(*pages), GFP_KERNEL);
	unsigned int taken = 0;
	struct own_page *own = NULL;

	if (!pages)
		return NULL;
	mapping_set_gfp_mask(mapping, GFP_HIGHUSER);
	mapping_set_unevictable(mapping);
	for (; taken < count; taken++) {
		pages[taken] =
			taken ? shmem_read_mapping_page(mapping, taken - 1) :
				alloc_page(GFP_KERNEL);
		if (IS_ERR_OR_NULL(pages[taken]))
			break;
	}
	if (taken == count)
		own = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	if (!own) {
		put_pages(pages, taken);
		return NULL;
	}
	own->pages = pages;
	own->count = count;
	return own;
}

struct shfi_subnet *shfi_subnet_alloc(size_t size)
{
	struct file *file =
		to_file(shfi_memory_create("softhfi-subnet", PAGE_ALIGN(size)));
	struct file *for_reading;
	struct own_page *own;

	if (!file)
		return NULL;
	for_reading = dentry_open(&file->f_path, O_RDONLY | O_LARGEFILE,
				  current_cred());
	fput(file);
	if (IS_ERR(for_reading))
		return NULL;
	own = map_pages(for_reading->f_mapping, 1 + PFN_UP(size));
	if (!own) {
		fput(for_reading);
		return NULL;
	}
	own->for_reading = for_reading;
	return (void *)own + PAGE_SIZE;
}

void shfi_subnet_free(struct shfi_subnet *subnet)
{
	struct own_page own;

	if (!subnet)
		return;
	own = *own_page_of(subnet);
	vunmap(own_page_of(subnet));
	put_pages(own.pages, own.count);
	fput(own.for_reading);
}

int shfi_subnet_mmap(const struct shfi_subnet *subnet,
		     struct vm_area_struct *vma)
{
	struct file *file = own_page_of(subnet)->for_reading;

	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	if (!(vma->vm_flags & VM_MAYSHARE) ||
	    vma_pages(vma) > PFN_UP(subnet->size))
		return -EINVAL;
	vm_flags_mod(vma, 0, VM_MAYWRITE);
	vma->vm_pgoff = 0;
	vma_set_file(vma, file);
	return vfs_mmap(file, vma);
}
