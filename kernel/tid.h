/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Windows for direct placement: pages of a region, which another process maps.
 * They are not the memory windows of the verbs, which need no more than a key.
 */
#ifndef SHFI_KERNEL_TID_H
#define SHFI_KERNEL_TID_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>

#include "softhfi.h"

struct shfi_tid_mapping {
	struct kref
		references; /* its region's, and that of each mapping's file */
	unsigned long token;
	bool writable;
	const struct cred *cred;
	struct inode
		*inode; /* so that its mappings can be found, and no others */
	struct page *status;

	/* Set once, after which no page is mapped anew. */
	bool closed;

	struct mutex mutex; /* guards these */
	struct page **pages; /* until it is closed */
	unsigned long page_count;
	struct page *dummy;

	/* For window.c alone. */
	struct list_head entry;
	struct shfi_ucontext *context;
	struct mmu_interval_notifier notifier;
};

/* window.c */

int shfi_tid_open(struct shfi_mr *mr, const struct shfi_open_tid *request,
		  u64 *token);
int shfi_tid_close(struct shfi_ucontext *context, u64 token);
void shfi_tid_close_all(struct shfi_mr *mr);

/* A reference, if the caller may map the window; or an error pointer. */
struct shfi_tid_mapping *shfi_tid_get(unsigned long token);
void shfi_tid_put(struct shfi_tid_mapping *mapping);

/* view.c */

/* An inode for a new window, or an error pointer. */
struct inode *shfi_tid_alloc_inode(void);
int shfi_tid_mmap(struct vm_area_struct *vma);
int shfi_tid_fs_init(void);
void shfi_tid_fs_exit(void);

#endif
