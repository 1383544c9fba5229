// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * An aperture is a mapping into which the module puts the pages that are pinned for a process's
 * regions. The provider accesses regions through it. So, like an adapter's DMA, the provider
 * reaches the pinned pages whatever becomes of the application's own mapping of them.
 */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/shmem_fs.h>

#include "softhfi.h"

/* An aperture's vm_private_data points here, which tells it from other shmem mappings. */
static char aperture_mark;

/*
 * The mapping is backed by an empty shmem file. The file lets unmap_mapping_range() find the
 * mapping, and answers every fault with SIGBUS. So the mapping needs none of the module's code, and
 * does not keep the module loaded.
 */
int shfi_aperture_mmap(struct vm_area_struct *vma)
{
	struct file *file;
	int err;

	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	file = shmem_file_setup("softhfi-aperture", 0, SHFI_NORESERVE);
	if (IS_ERR(file))
		return (int)PTR_ERR(file);
	vma_set_file(vma, file);
	err = vfs_mmap(file, vma);
	fput(file);
	if (err)
		return err;
	shfi_make_pfn_mapping(vma, vma->vm_flags & VM_WRITE);
	vma->vm_private_data = &aperture_mark;
	return 0;
}

static bool has_room(struct vm_area_struct *vma, unsigned long address,
		     struct ib_umem *umem)
{
	return vma && vma->vm_private_data == &aperture_mark && vma->vm_file &&
	       file_inode(vma->vm_file)->i_sb->s_magic == TMPFS_MAGIC &&
	       PAGE_ALIGNED(address) &&
	       ib_umem_num_pages(umem) <= PFN_DOWN(vma->vm_end - address) &&
	       (umem->writable || !(vma->vm_flags & VM_MAYWRITE));
}

static int insert_pages(struct vm_area_struct *vma, unsigned long address,
			struct ib_umem *umem)
{
	struct sg_page_iter pages;

	for_each_sgtable_page(&umem->sgt_append.sgt, &pages, 0)
	{
		unsigned long pfn = page_to_pfn(sg_page_iter_page(&pages));

		if (vmf_insert_pfn(vma, address, pfn) != VM_FAULT_NOPAGE)
			return -ENOMEM;
		address += PAGE_SIZE;
		cond_resched();
	}
	return 0;
}

int shfi_aperture_map(struct shfi_pinning *pinning, unsigned long address)
{
	struct vm_area_struct *vma;
	int err = -EINVAL;

	mmap_read_lock(current->mm);
	vma = vma_lookup(current->mm, address);
	if (has_room(vma, address, pinning->umem)) {
		pinning->aperture = get_file(vma->vm_file);
		pinning->offset = (loff_t)(PFN_PHYS(vma->vm_pgoff) + address -
					   vma->vm_start);
		err = insert_pages(vma, address, pinning->umem);
	}
	mmap_read_unlock(current->mm);
	return err;
}

/* Unmaps through the file, because the VMA may have moved, or be in another process. */
void shfi_aperture_unmap(struct shfi_pinning *pinning)
{
	if (!pinning->aperture)
		return;
	unmap_mapping_range(pinning->aperture->f_mapping, pinning->offset,
			    (loff_t)PFN_PHYS(ib_umem_num_pages(pinning->umem)),
			    1);
	fput(pinning->aperture);
}
