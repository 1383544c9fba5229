// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "platform.h"

#include <stdlib.h>

long allocations_left = -1;
long allocations;

struct shfi_file {
	long references;
};

void *shfi_zalloc(size_t size)
{
	if (allocations_left >= 0 && !allocations_left--)
		return NULL;
	allocations++;
	return calloc(1, size);
}

void shfi_free(void *memory)
{
	allocations -= !!memory;
	free(memory);
}

__u32 shfi_random(void)
{
	return random();
}

__u64 shfi_monotonic_ns(void)
{
	static __u64 now;

	return now += 1000;
}

struct shfi_subnet *shfi_subnet_alloc(size_t size)
{
	return shfi_zalloc(size);
}

void shfi_subnet_free(struct shfi_subnet *subnet)
{
	shfi_free(subnet);
}

struct shfi_file *shfi_file_get(struct shfi_file *file)
{
	file->references++;
	return file;
}

void shfi_file_put(struct shfi_file *file)
{
	if (file && !--file->references)
		shfi_free(file);
}

struct shfi_file *shfi_memory_create(const char *name, __u64 size)
{
	struct shfi_file *file = shfi_zalloc(sizeof(*file));

	return file ? shfi_file_get(file) : NULL;
}

void shfi_memory_read(struct shfi_file *memory, __u64 offset, void *to,
		      size_t size)
{
	memset(to, 0, size);
}

void shfi_memory_write(struct shfi_file *memory, __u64 offset, const void *from,
		       size_t size)
{
}

int shfi_doorbell_create(struct shfi_file *ends[2])
{
	ends[0] = shfi_memory_create("", 0);
	ends[1] = ends[0] ? shfi_file_get(ends[0]) : NULL;
	return ends[0] ? 0 : -ENOMEM;
}

void shfi_doorbell_ring(struct shfi_file *end)
{
}

void shfi_doorbell_hang_up(struct shfi_file *end)
{
}

struct shfi_process_watch *
shfi_watch_process(struct shfi_fabric_endpoint *endpoint,
		   struct shfi_call *call)
{
	return shfi_zalloc(1);
}

void shfi_unwatch_process(struct shfi_process_watch *watch)
{
	shfi_free(watch);
}

/* Only RoCE calls these. */

void shfi_udp_close(struct shfi_fabric *roce)
{
	abort();
}

int shfi_udp_lend(struct shfi_fabric_endpoint *endpoint, struct shfi_call *call)
{
	abort();
}

void shfi_udp_take_back(struct shfi_fabric_endpoint *endpoint)
{
	abort();
}

int shfi_udp_steer(struct shfi_fabric *roce)
{
	abort();
}
