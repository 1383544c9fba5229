/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * TID mappings, for direct placement. The owner of a memory region opens a range of its pinned
 * pages and gets a random token, with which a peer process can mmap() those pages. They are
 * unrelated to the memory windows of the verbs, which need no more than a key.
 */
#ifndef SHFI_KERNEL_TID_H
#define SHFI_KERNEL_TID_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>

#include "softhfi.h"

struct shfi_tid_mapping {
	/* One for the region, and one for the file behind each mmap() by a peer. */
	struct kref references;
	unsigned long token;
	bool writable;
	const struct cred *cred;
	/* Private to this mapping, so that unmap_mapping_range() finds its VMAs and no others. */
	struct inode *inode;
	struct page *status;

	/* Set once. After that, a fault maps the dummy page instead of a page of the region. */
	bool closed;

	struct mutex mutex; /* guards the next three fields */
	struct page **pages; /* valid until the mapping is closed */
	unsigned long page_count;
	struct page *dummy;

	/* Private to tid.c. */
	struct list_head entry;
	struct shfi_ucontext *context;
	struct mmu_interval_notifier notifier;
};

/* tid.c */

int shfi_tid_open(struct shfi_mr *mr, const struct shfi_open_tid *request,
		  u64 *token);
int shfi_tid_close(struct shfi_ucontext *context, u64 token);
void shfi_tid_close_all(struct shfi_mr *mr);

/* Returns a reference if the current process may map the pages, or else an ERR_PTR(). */
struct shfi_tid_mapping *shfi_tid_get(unsigned long token);
void shfi_tid_put(struct shfi_tid_mapping *mapping);

/* tid_mmap.c */

/* Returns an inode for a new TID mapping, or an ERR_PTR(). */
struct inode *shfi_tid_alloc_inode(void);
int shfi_tid_mmap(struct vm_area_struct *vma);
int shfi_tid_fs_init(void);
void shfi_tid_fs_exit(void);

#endif
