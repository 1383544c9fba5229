// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Memory, doorbells and the watching of processes, for the fabric. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "service.h"

void *shfi_zalloc(size_t size)
{
	return calloc(1, size);
}

void shfi_free(void *memory)
{
	free(memory);
}

__u32 shfi_random(void)
{
	__u32 number = 0;

	getrandom(&number, sizeof(number), 0);
	return number;
}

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
	if (file && !--file->references) {
		close(file->fd);
		free(file);
	}
}

struct shfi_file *shfi_memory_create(const char *name, __u64 size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return NULL;
	if (ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
		close(fd);
		return NULL;
	}
	return shfi_file_wrap(fd);
}

void shfi_memory_read(struct shfi_file *memory, __u64 offset, void *to,
		      size_t size)
{
	if (pread(memory->fd, to, size, (off_t)offset) != (ssize_t)size)
		memset(to, 0, size);
}

void shfi_memory_write(struct shfi_file *memory, __u64 offset, const void *from,
		       size_t size)
{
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

void shfi_doorbell_ring(struct shfi_file *end)
{
	send(end->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void shfi_doorbell_hang_up(struct shfi_file *end)
{
	shutdown(end->fd, SHUT_RDWR);
}

/*
 * The endpoint's doorbell hangs up at exit and at exec, unless a child that
 * ran no fork handlers still has it. A pidfd covers that, for any process that
 * is in our PID namespace.
 */
struct shfi_process_watch {
	struct event *hung_up, *exited;
	int pidfd;
};

static void on_process_end(evutil_socket_t fd, short what, void *endpoint)
{
	shfi_fabric_close_endpoint(endpoint);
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

struct shfi_process_watch *
shfi_watch_process(struct shfi_fabric_endpoint *endpoint,
		   struct shfi_call *call)
{
	struct shfi_process_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return NULL;
	watch->pidfd = (int)syscall(SYS_pidfd_open, endpoint->pid, 0);
	if (watch->pidfd >= 0)
		watch->exited =
			shfi_watch_fd(watch->pidfd, on_process_end, endpoint);
	watch->hung_up =
		shfi_watch_fd(endpoint->notice->fd, on_process_end, endpoint);
	if (watch->hung_up)
		return watch;
	shfi_unwatch_process(watch);
	return NULL;
}

void shfi_unwatch_process(struct shfi_process_watch *watch)
{
	if (watch->hung_up)
		event_free(watch->hung_up);
	if (watch->exited)
		event_free(watch->exited);
	if (watch->pidfd >= 0)
		close(watch->pidfd);
	free(watch);
}
