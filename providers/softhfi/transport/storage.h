/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The memory of a queue, which a parent domain lets the application supply. */
#ifndef SHFI_TRANSPORT_STORAGE_H
#define SHFI_TRANSPORT_STORAGE_H

#include <common/verbs.h>
#include <rdma/softhfi-abi.h>

#include <common/compiler.h>

/* The low 32 bits of the resource_type that the application's allocator is given. */
enum shfi_storage_kind {
	SHFI_STORAGE_QP = 1,
	SHFI_STORAGE_SRQ,
	SHFI_STORAGE_CQ,
};

struct shfi_allocator {
	struct ibv_pd *pd;
	void *context;
	void *(*alloc)(struct ibv_pd *pd, void *context, size_t size,
		       size_t alignment, uint64_t type);
	void (*free)(struct ibv_pd *pd, void *context, void *memory,
		     uint64_t type);
};

struct shfi_storage {
	const struct shfi_allocator *allocator; /* or NULL */
	uint8_t kind;
	bool supplied;
};

static inline uint64_t shfi_storage_type(const struct shfi_storage *storage)
{
	return (uint64_t)SHFI_DRIVER_ID << 32 | storage->kind;
}

/* The memory is not touched, so a large queue costs only what is used. */
static inline void *shfi_storage_alloc(struct shfi_storage *storage,
				       size_t size)
{
	const struct shfi_allocator *allocator = storage->allocator;
	void *memory = IBV_ALLOCATOR_USE_DEFAULT;

	if (allocator && allocator->alloc)
		memory = allocator->alloc(allocator->pd, allocator->context,
					  size, SHFI_CACHE_LINE,
					  shfi_storage_type(storage));
	storage->supplied = memory != IBV_ALLOCATOR_USE_DEFAULT;
	return storage->supplied ? memory : malloc(size);
}

static inline void shfi_storage_free(const struct shfi_storage *storage,
				     void *memory)
{
	const struct shfi_allocator *allocator = storage->allocator;

	if (!storage->supplied)
		free(memory);
	else if (memory)
		allocator->free(allocator->pd, allocator->context, memory,
				shfi_storage_type(storage));
}

#endif
