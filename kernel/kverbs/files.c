// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The files that softhfi has handed over, and the poll set's wait for them. */
#include "endpoint.h"

#define READABLE (EPOLLIN | EPOLLHUP | EPOLLERR)

struct kfile {
	struct file *file;
	u32 fd;

	/* While it is in a poll set. */
	struct shfi_kendpoint *kep;
	struct shfi_fd_handler *handler;
	poll_table table;
	wait_queue_head_t *queue;
	wait_queue_entry_t wait;
	struct list_head readable;
};

/* Only a file's own endpoint looks it up. Numbers are used again last. */
static DEFINE_XARRAY_ALLOC1(files);
static u32 next_fd;

int shfi_file_install(struct file *file)
{
	struct kfile *kfile = file ? calloc(1, sizeof(*kfile)) : NULL;

	if (kfile && xa_alloc_cyclic(&files, &kfile->fd, kfile, xa_limit_31b,
				     &next_fd, GFP_KERNEL) >= 0) {
		kfile->file = file;
		INIT_LIST_HEAD(&kfile->readable);
		return (int)kfile->fd;
	}
	free(kfile);
	if (file)
		fput(file);
	return -1;
}

static struct kfile *find(int fd)
{
	return xa_load(&files, fd);
}

struct file *shfi_file_of(int fd)
{
	return find(fd)->file;
}

struct file *shfi_file_take(int fd)
{
	struct kfile *kfile = fd < 0 ? NULL : find(fd);
	struct file *file;

	if (!kfile)
		return NULL;
	shfi_poll_set_remove_fd(NULL, fd);
	xa_erase(&files, fd);
	file = kfile->file;
	free(kfile);
	return file;
}

void shfi_close_socket(int fd)
{
	struct file *file = shfi_file_take(fd);

	if (file)
		fput(file);
}

/* The poll set */

static void note(struct kfile *kfile, __poll_t events)
{
	if (events & READABLE)
		shfi_kendpoint_notify(kfile->kep, &kfile->readable,
				      &kfile->kep->readable_files);
}

/* A change of a socket's state comes with no events. */
static int on_wake_up(wait_queue_entry_t *wait, unsigned int mode, int flags,
		      void *key)
{
	note(container_of(wait, struct kfile, wait),
	     key_to_poll(key) ?: READABLE);
	return 0;
}

static void join_queue(struct file *file, wait_queue_head_t *queue,
		       poll_table *table)
{
	struct kfile *kfile = container_of(table, struct kfile, table);

	kfile->queue = queue;
	add_wait_queue(queue, &kfile->wait);
}

int shfi_poll_set_add_fd(struct shfi_poll_set *set, int fd,
			 struct shfi_fd_handler *handler)
{
	struct kfile *kfile = find(fd);

	kfile->kep =
		container_of(set, struct shfi_kendpoint, endpoint.poll_set);
	kfile->handler = handler;
	init_waitqueue_func_entry(&kfile->wait, on_wake_up);
	init_poll_funcptr(&kfile->table, join_queue);
	note(kfile, vfs_poll(kfile->file, &kfile->table));
	return 0;
}

/* No poller ever stands in for the thread, so it always listens. */
void shfi_poll_set_listen(struct shfi_poll_set *set, int fd,
			  struct shfi_fd_handler *handler, bool listens)
{
}

void shfi_poll_set_remove_fd(struct shfi_poll_set *set, int fd)
{
	struct kfile *kfile = find(fd);

	if (!kfile->queue)
		return;
	remove_wait_queue(kfile->queue, &kfile->wait);
	kfile->queue = NULL;
	shfi_kendpoint_cancel(kfile->kep, &kfile->readable);
}

/* As with epoll, the handler is called again while the file is readable. It may have closed the file. */
void shfi_file_handle(struct list_head *entry)
{
	struct kfile *kfile = container_of(entry, struct kfile, readable);
	int fd = (int)kfile->fd;

	kfile->handler->handle(kfile->handler);
	kfile = find(fd);
	if (kfile && kfile->queue)
		note(kfile, vfs_poll(kfile->file, NULL));
}
