// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Gives rings, doorbells and sockets to user space. */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/net.h>

#include "tid.h"

#define MAX_OFFERS SHFI_MAX_ENDPOINTS

/* Lets the process mmap() @memory once, at the offset put in @attachment. Consumes @memory. */
static int offer(struct shfi_ucontext *context, struct file *memory,
		 struct shfi_attachment *attachment)
{
	u32 page;

	if (xa_alloc(&context->offers, &page, memory, XA_LIMIT(1, MAX_OFFERS),
		     GFP_KERNEL_ACCOUNT)) {
		fput(memory);
		return -ENOMEM;
	}
	attachment->offset = (u64)page << PAGE_SHIFT;
	return 0;
}

/* Those of a UNIX stream socket; and the same, but for sending. */
static const struct proto_ops *unix_ops;
static struct proto_ops ringing_ops;
static DEFINE_MUTEX(ops_mutex);

static int send_rings_only(struct socket *socket, struct msghdr *message,
			   size_t size)
{
	return message->msg_controllen ?
		       -EPERM :
		       unix_ops->sendmsg(socket, message, size);
}

/*
 * A doorbell that leads to the kernel must carry no descriptors. Closing one can take as long as its
 * sender likes, and every kernel thread leaves that to the same work item. As the socket is released,
 * it puts the reference to this module.
 */
static void forbid_descriptors(struct socket *socket)
{
	mutex_lock(&ops_mutex);
	if (!unix_ops) {
		unix_ops = socket->ops;
		ringing_ops = *unix_ops;
		ringing_ops.owner = THIS_MODULE;
		ringing_ops.sendmsg = send_rings_only;
	}
	mutex_unlock(&ops_mutex);
	__module_get(THIS_MODULE);
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): Linux's WRITE_ONCE sizes a pointer */
	WRITE_ONCE(socket->ops, &ringing_ops);
}

static void prepare(struct shfi_ucontext *context, struct shfi_call *call)
{
	struct shfi_attachment *attachment = &call->resp.attachment;
	int fd = call->doorbell ? get_unused_fd_flags(O_CLOEXEC) : -1;

	if (call->doorbell && call->rings_kernel)
		forbid_descriptors(sock_from_file(to_file(call->doorbell)));
	attachment->memory_fd = -1;
	attachment->sock_fd = max(fd, -1);
	if (call->doorbell && fd < 0) {
		attachment->error = -fd;
		shfi_file_put(call->memory);
	} else if (call->memory) {
		attachment->error =
			-offer(context, to_file(call->memory), attachment);
	}
}

int shfi_answer(struct shfi_ucontext *context, struct shfi_call *call,
		struct uverbs_attr_bundle *attrs)
{
	int err = 0;

	if (call->memory || call->doorbell)
		prepare(context, call);
	if (call->resp_size)
		err = uverbs_copy_to(attrs, SHFI_ATTR_OUT, &call->resp,
				     call->resp_size);

	/* A descriptor cannot be taken back, so it is installed last. */
	if (call->doorbell && call->resp.attachment.sock_fd >= 0) {
		if (!err) {
			fd_install(call->resp.attachment.sock_fd,
				   to_file(call->doorbell));
			return 0;
		}
		put_unused_fd(call->resp.attachment.sock_fd);
	}
	shfi_file_put(call->doorbell);
	return err;
}

/*
 * The VMA is switched to the shmem file itself, as dma-buf does. So its pages are allocated on
 * first touch, and it outlives the module. User space never gets a descriptor for the file, and so
 * cannot resize it.
 */
static int map_offer(struct ib_ucontext *ib, struct vm_area_struct *vma)
{
	struct file *memory =
		xa_erase(&to_shfi_ucontext(ib)->offers, vma->vm_pgoff);
	int err = -EINVAL;

	if (!memory)
		return -EINVAL;
	if ((vma->vm_flags & VM_SHARED) &&
	    vma->vm_end - vma->vm_start <=
		    PAGE_ALIGN(i_size_read(file_inode(memory)))) {
		vma->vm_pgoff = 0;
		vma_set_file(vma, memory);
		err = vfs_mmap(memory, vma);
	}
	fput(memory);
	return err;
}

int shfi_mmap(struct ib_ucontext *ib, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff == SHFI_APERTURE_OFFSET)
		return shfi_aperture_mmap(vma);
	if (vma->vm_pgoff == SHFI_SUBNET_PAGE)
		return shfi_subnet_mmap(
			to_fabric_device(ib->device)->fabric->subnet, vma);
	return vma->vm_pgoff < SHFI_FIRST_TID_TOKEN ? map_offer(ib, vma) :
						      shfi_tid_mmap(vma);
}

void shfi_withdraw_offers(struct shfi_ucontext *context)
{
	struct file *memory;
	unsigned long page;

	xa_for_each(&context->offers, page, memory)
		fput(memory);
	xa_destroy(&context->offers);
}
