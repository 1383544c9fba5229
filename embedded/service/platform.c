// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory and doorbells, for the fabric. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service.h"

bool shfi_lacks_descriptors;

struct shfi_file *shfi_file_wrap(int fd)
{
	struct shfi_file *file = malloc(sizeof(*file));

	if (file)
		*file = (struct shfi_file){ .fd = fd, .references = 1 };
	else
		close(fd);
	return file;
}

struct shfi_file *shfi_file_get(struct shfi_file *file)
{
	file->references++;
	return file;
}

void shfi_file_put(struct shfi_file *file)
{
	if (!file || --file->references)
		return;
	if (file->mapping)
		munmap(file->mapping, file->size);
	if (file->fd >= 0)
		close(file->fd);
	free(file);
}

int shfi_file_give_up_fd(struct shfi_file *file)
{
	int fd = file->fd;

	file->fd = -1;
	return fd;
}

int shfi_file_map(struct shfi_file *file, size_t size)
{
	void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
			     file->fd, 0);

	if (mapping == MAP_FAILED)
		return -errno;
	/* Dumping would allocate every page that is untouched. */
	madvise(mapping, size, MADV_DONTDUMP);
	file->mapping = mapping;
	file->size = size;
	return 0;
}

static struct shfi_file *create_memory(const char *name, size_t size, int seals)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0) {
		shfi_lacks_descriptors = errno == EMFILE || errno == ENFILE;
		return NULL;
	}
	if (ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | seals)) {
		close(fd);
		return NULL;
	}
	return shfi_file_wrap(fd);
}

struct shfi_file *shfi_memory_create(const char *name, __u64 size)
{
	return create_memory(name, size, F_SEAL_SEAL);
}

struct shfi_file *shfi_memory_create_unsealed(const char *name, size_t size)
{
	return create_memory(name, size, 0);
}

struct shfi_file *shfi_memory_wrap(int fd, size_t size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &status) &&
	    status.st_size == (off_t)size)
		return shfi_file_wrap(fd);
	if (fd >= 0)
		close(fd);
	return NULL;
}

void shfi_memory_read(struct shfi_file *memory, __u64 offset, void *to,
		      size_t size)
{
	if (memory->mapping)
		memcpy(to, (char *)memory->mapping + offset, size);
	else if (pread(memory->fd, to, size, (off_t)offset) != (ssize_t)size)
		memset(to, 0, size);
	/* Pairs with the releases in the provider's take_notice(). */
	atomic_thread_fence(memory_order_acquire);
}

void shfi_memory_write(struct shfi_file *memory, __u64 offset, const void *from,
		       size_t size)
{
	/* Pairs with the provider's acquire of a count of changes, which is written after what has changed. */
	atomic_thread_fence(memory_order_release);
	if (memory->mapping)
		memcpy((char *)memory->mapping + offset, from, size);
	else
		pwrite(memory->fd, from, size, (off_t)offset);
}

int shfi_doorbell_create(struct shfi_file *ends[2])
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds))
		return -errno;
	ends[0] = shfi_file_wrap(fds[0]);
	ends[1] = shfi_file_wrap(fds[1]);
	if (ends[0] && ends[1])
		return 0;
	shfi_file_put(ends[0]);
	shfi_file_put(ends[1]);
	return -ENOMEM;
}

/* Only an endpoint's own doorbell is ever rung. */
void shfi_doorbell_ring(struct shfi_file *end)
{
	if (end->member)
		*SHFI_NOTIFY(end->member, RING, number) = end->endpoint;
}

/* The service has no descriptor for that. A process hangs up its own doorbells. */
void shfi_doorbell_hang_up(struct shfi_file *end)
{
}

struct event *shfi_watch_fd(int fd, event_callback_fn callback, void *argument)
{
	struct event *event = event_new(shfi_loop, fd, EV_READ | EV_PERSIST,
					callback, argument);

	if (event && event_add(event, NULL)) {
		event_free(event);
		return NULL;
	}
	return event;
}

void shfi_close_watched(struct event *event)
{
	int fd = event ? event_get_fd(event) : -1;

	if (!event)
		return;
	event_free(event);
	close(fd);
}
