// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The peer's side of a TID mapping: mmap(), and the page faults that follow. */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>

#include "tid.h"

#define PAGES_PER_FAULT 128UL

/* Any number will do that no other file system has. */
#define TID_FS_MAGIC 0x73686669

static struct vfsmount *tid_mount;

static int init_fs_context(struct fs_context *context)
{
	return init_pseudo(context, TID_FS_MAGIC) ? 0 : -ENOMEM;
}

/* There is no .owner, because the internal mount would then keep the module loaded for ever. */
static struct file_system_type tid_fs = {
	.name = "softhfi",
	.init_fs_context = init_fs_context,
	.kill_sb = kill_anon_super,
};

struct inode *shfi_tid_alloc_inode(void)
{
	return alloc_anon_inode(tid_mount->mnt_sb);
}

/* Page 0 of the file is the status page, so the region's pages begin at page 1. */
static vm_fault_t map_pages(struct shfi_tid_mapping *mapping,
			    struct vm_fault *fault)
{
	unsigned long first = fault->pgoff - 1;
	unsigned long count =
		min3(PAGES_PER_FAULT, mapping->page_count - first,
		     (fault->vma->vm_end - fault->address) >> PAGE_SHIFT);
	vm_fault_t result = VM_FAULT_NOPAGE;

	for (unsigned long i = 0; i < count && result == VM_FAULT_NOPAGE; i++)
		result = vmf_insert_pfn(fault->vma,
					fault->address + (i << PAGE_SHIFT),
					page_to_pfn(mapping->pages[first + i]));
	return result;
}

/*
 * An access after the mapping was closed gets a dummy page, and sets a flag in the status page.
 * SIGBUS would not do, as the peer's application may have its own handler for it.
 */
static vm_fault_t map_dummy_page(struct shfi_tid_mapping *mapping,
				 struct vm_fault *fault)
{
	struct shfi_tid_status *status = page_address(mapping->status);

	if (!mapping->dummy)
		mapping->dummy = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	if (!mapping->dummy)
		return VM_FAULT_OOM;
	WRITE_ONCE(status->missed, true);
	return vmf_insert_pfn(fault->vma, fault->address,
			      page_to_pfn(mapping->dummy));
}

static vm_fault_t handle_fault(struct vm_fault *fault)
{
	struct shfi_tid_mapping *mapping = fault->vma->vm_file->private_data;
	vm_fault_t result;

	if (fault->pgoff > mapping->page_count)
		return VM_FAULT_SIGBUS;
	if (!fault->pgoff)
		return vmf_insert_pfn(fault->vma, fault->address,
				      page_to_pfn(mapping->status));
	mutex_lock(&mapping->mutex);
	result = READ_ONCE(mapping->closed) ? map_dummy_page(mapping, fault) :
					      map_pages(mapping, fault);
	mutex_unlock(&mapping->mutex);
	return result;
}

static const struct vm_operations_struct tid_vm_ops = {
	.fault = handle_fault,
};

static int release_file(struct inode *inode, struct file *file)
{
	shfi_tid_put(file->private_data);
	return 0;
}

/* The fault handler is the module's code, so each VMA's file must keep the module loaded. */
static const struct file_operations tid_file_ops = {
	.owner = THIS_MODULE,
	.release = release_file,
};

/*
 * Pages are inserted on fault, not here. Until this returns the VMA is not linked to the inode, so
 * a concurrent close could not find it to unmap them.
 */
int shfi_tid_mmap(struct vm_area_struct *vma)
{
	struct shfi_tid_mapping *mapping = shfi_tid_get(vma->vm_pgoff);
	struct file *file;

	if (IS_ERR(mapping))
		return (int)PTR_ERR(mapping);
	if (!(vma->vm_flags & VM_SHARED) ||
	    vma_pages(vma) > mapping->page_count + 1 ||
	    (!mapping->writable && (vma->vm_flags & VM_WRITE)))
		file = ERR_PTR(-EINVAL);
	else
		file = anon_inode_getfile("softhfi-tid", &tid_file_ops, mapping,
					  O_RDWR);
	if (IS_ERR(file)) {
		shfi_tid_put(mapping);
		return (int)PTR_ERR(file);
	}
	file->f_mapping = mapping->inode->i_mapping;

	shfi_make_pfn_mapping(vma, mapping->writable);
	vma->vm_ops = &tid_vm_ops;
	vma->vm_pgoff = 0;
	vma_set_file(vma, file);
	fput(file);
	return 0;
}

int shfi_tid_fs_init(void)
{
	tid_mount = kern_mount(&tid_fs);
	return PTR_ERR_OR_ZERO(tid_mount);
}

void shfi_tid_fs_exit(void)
{
	kern_unmount(tid_mount);
}
