// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory and doorbells for the fabric. */
#include <linux/file.h>
#include <linux/highmem.h>
#include <linux/net.h>
#include <linux/random.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/socket.h>

#include "softhfi.h"

static struct shfi_file *from_file(struct file *file)
{
	return IS_ERR(file) ? NULL : (struct shfi_file *)file;
}

void *shfi_zalloc(size_t size)
{
	return kvzalloc(size, GFP_KERNEL_ACCOUNT);
}

void shfi_free(void *memory)
{
	kvfree(memory);
}

__u32 shfi_random(void)
{
	return get_random_u32();
}

__u64 shfi_monotonic_ns(void)
{
	return ktime_get_ns();
}

struct shfi_file *shfi_file_get(struct shfi_file *file)
{
	return from_file(get_file(to_file(file)));
}

void shfi_file_put(struct shfi_file *file)
{
	if (file)
		fput(to_file(file));
}

struct shfi_file *shfi_memory_create(const char *name, __u64 size)
{
	return from_file(shmem_file_setup(name, (loff_t)size, SHFI_NORESERVE));
}

void shfi_memory_read(struct shfi_file *memory, __u64 offset, void *to,
		      size_t size)
{
	loff_t position = (loff_t)offset;

	if (kernel_read(to_file(memory), to, size, &position) != (ssize_t)size)
		memset(to, 0, size);
	/* Pairs with the releases in the provider's take_notice(). */
	smp_rmb();
}

/* Not kernel_write(), which fails on the caller's pending signals and its RLIMIT_FSIZE. */
void shfi_memory_write(struct shfi_file *memory, __u64 offset, const void *from,
		       size_t size)
{
	/* Pairs with the provider's acquire of a count that says what has changed. */
	smp_wmb();
	for (size_t done = 0, piece; done < size; done += piece) {
		size_t start = offset_in_page(offset + done);
		struct page *page =
			shmem_read_mapping_page(to_file(memory)->f_mapping,
						(offset + done) >> PAGE_SHIFT);

		if (IS_ERR(page))
			return;
		piece = min_t(size_t, size - done, PAGE_SIZE - start);
		memcpy_to_page(page, start, (const char *)from + done, piece);
		set_page_dirty_lock(page);
		put_page(page);
	}
}

int shfi_doorbell_create(struct shfi_file *ends[2])
{
	struct socket *first, *second;
	int err;

	err = sock_create(AF_UNIX, SOCK_STREAM, 0, &first);
	if (err)
		return err;
	err = sock_create(AF_UNIX, SOCK_STREAM, 0, &second);
	if (err)
		goto err_first;
	err = first->ops->socketpair(first, second);
	if (err)
		goto err_second;

	/* sock_alloc_file() takes over its socket, and releases it on failure. */
	ends[0] = from_file(sock_alloc_file(first, 0, NULL));
	ends[1] = from_file(sock_alloc_file(second, 0, NULL));
	if (ends[0] && ends[1])
		return 0;
	shfi_file_put(ends[0]);
	shfi_file_put(ends[1]);
	return -ENOMEM;

err_second:
	sock_release(second);
err_first:
	sock_release(first);
	return err;
}

void shfi_doorbell_ring(struct shfi_file *end)
{
	struct msghdr message = { .msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL };
	char ring = 0;
	struct kvec data = { .iov_base = &ring, .iov_len = sizeof(ring) };

	kernel_sendmsg(sock_from_file(to_file(end)), &message, &data, 1,
		       sizeof(ring));
}

void shfi_doorbell_hang_up(struct shfi_file *end)
{
	kernel_sock_shutdown(sock_from_file(to_file(end)), SHUT_RDWR);
}
