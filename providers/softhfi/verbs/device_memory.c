// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Device memory: ordinary pages, which the application reaches only by verbs. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "verbs.h"

/* The alignment of a copy's offset and length, as on adapters that have device memory. */
#define GRANULE 4

static int check_copy(const struct shfi_dm_block *block, uint64_t offset,
		      size_t length)
{
	if (offset > block->length || length > block->length - offset)
		return shfi_refuse(
			EFAULT,
			"%zu bytes at %llu are not all within %zu of device memory",
			length, (unsigned long long)offset, block->length);
	if ((offset | length) % GRANULE)
		return shfi_refuse(
			EINVAL,
			"device memory is copied in multiples of %d bytes",
			GRANULE);
	return 0;
}

static int copy_to_dm(struct ibv_dm *dm, uint64_t offset, const void *from,
		      size_t length)
{
	struct shfi_dm_block *block = to_shfi_dm(dm)->block;
	int err = check_copy(block, offset, length);

	if (!err)
		memcpy(block->memory + offset, from, length);
	return shfi_set_errno(err);
}

static int copy_from_dm(void *to, struct ibv_dm *dm, uint64_t offset,
			size_t length)
{
	struct shfi_dm_block *block = to_shfi_dm(dm)->block;
	int err = check_copy(block, offset, length);

	if (!err)
		memcpy(to, block->memory + offset, length);
	return shfi_set_errno(err);
}

/* A sealed memfd, so that it can become a dma-buf. A forked child shares it, as it would an adapter's. */
static bool map_block(struct shfi_dm_block *block, size_t length)
{
	block->memfd =
		memfd_create("softhfi-dm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (block->memfd < 0)
		return false;
	if (!ftruncate(block->memfd, (off_t)roundup(length, getpagesize())) &&
	    !fcntl(block->memfd, F_ADD_SEALS, F_SEAL_SHRINK)) {
		block->memory = mmap(NULL, length, PROT_READ | PROT_WRITE,
				     MAP_SHARED, block->memfd, 0);
		if (block->memory != MAP_FAILED)
			return true;
	}
	close(block->memfd);
	return false;
}

/* These two need the session's mutex, and set errno if they return NULL. */

static struct shfi_dm_block *create_block(struct shfi_session *session,
					  size_t length)
{
	struct shfi_dm_block *block;

	if (length > SHFI_MAX_DM_SIZE - session->dm_used)
		return shfi_fail(shfi_refuse(
			ENOMEM, "alloc_dm: %zu of max_dm_size, %u, are in use",
			session->dm_used, SHFI_MAX_DM_SIZE));
	block = calloc(1, sizeof(*block));
	if (!block)
		return NULL;
	if (!map_block(block, length)) {
		free(block);
		return NULL;
	}
	block->length = length;
	block->handle = ++session->last_dm_handle;
	session->dm_used += length;
	LIST_INSERT_HEAD(&session->dm_blocks, block, entry);
	return block;
}

static struct shfi_dm_block *find_block(struct shfi_session *session,
					uint32_t handle)
{
	struct shfi_dm_block *block;

	LIST_FOREACH(block, &session->dm_blocks, entry)
		if (block->handle == handle)
			return block;
	return shfi_fail(shfi_refuse(
		ENOENT, "import_dm: no device memory has handle %u", handle));
}

/* Allocates device memory if @length is not zero; otherwise imports the memory of @handle. */
static struct ibv_dm *open_dm(struct ibv_context *context, size_t length,
			      uint32_t handle)
{
	struct shfi_session *session = shfi_session_of(context);
	struct shfi_dm *dm = calloc(1, sizeof(*dm));

	if (!dm)
		return NULL;
	pthread_mutex_lock(&session->mutex);
	dm->block = length ? create_block(session, length) :
			     find_block(session, handle);
	if (dm->block)
		dm->block->references++;
	pthread_mutex_unlock(&session->mutex);
	if (!dm->block) {
		free(dm);
		return NULL;
	}
	dm->ibv = (struct ibv_dm){
		.context = context,
		.memcpy_to_dm = copy_to_dm,
		.memcpy_from_dm = copy_from_dm,
		.comp_mask = IBV_DM_MASK_HANDLE,
	};
	VERBS_SET_FIELD_AFTER(&dm->ibv, comp_mask, dm->block->handle);
	return &dm->ibv;
}

struct ibv_dm *shfi_alloc_dm(struct ibv_context *context,
			     struct ibv_alloc_dm_attr *attr)
{
	if (shfi_check_feature("alloc_dm", SHFI_HAS_DM))
		return shfi_fail(EOPNOTSUPP);
	if (shfi_check_limit("alloc_dm", "length", attr->length,
			     SHFI_MAX_DM_SIZE) ||
	    shfi_check_limit("alloc_dm", "log_align_req", attr->log_align_req,
			     __builtin_ctz(getpagesize())))
		return shfi_fail(EINVAL);
	if (!attr->length || attr->comp_mask)
		return shfi_fail(shfi_refuse(
			EINVAL,
			"alloc_dm: length is zero, or comp_mask is not"));
	return open_dm(context, attr->length, 0);
}

struct ibv_dm *shfi_import_dm(struct ibv_context *context, uint32_t handle)
{
	return open_dm(context, 0, handle);
}

int shfi_dm_export_dmabuf_fd(struct ibv_dm *dm)
{
	const struct shfi_dm_block *block = to_shfi_dm(dm)->block;

	return shfi_export_dmabuf(block->memfd, block->length);
}

void shfi_release_dm(struct shfi_session *session, uint64_t address)
{
	struct shfi_dm_block *block;

	pthread_mutex_lock(&session->mutex);
	LIST_FOREACH(block, &session->dm_blocks, entry)
		if (address - (uintptr_t)block->memory < block->length)
			block->regions--;
	pthread_mutex_unlock(&session->mutex);
}

/* The pages stay mapped until the device memory has been freed and every import is closed. */
static void close_dm(struct ibv_dm *dm, bool frees)
{
	struct shfi_session *session = shfi_session_of(dm->context);
	struct shfi_dm_block *block = to_shfi_dm(dm)->block;

	pthread_mutex_lock(&session->mutex);
	if (frees && block->handle) {
		LIST_REMOVE(block, entry);
		session->dm_used -= block->length;
		block->handle = 0;
	}
	if (!--block->references && !block->handle) {
		munmap(block->memory, block->length);
		close(block->memfd);
		free(block);
	}
	pthread_mutex_unlock(&session->mutex);
	free(to_shfi_dm(dm));
}

int shfi_free_dm(struct ibv_dm *dm)
{
	if (to_shfi_dm(dm)->block->regions)
		return shfi_refuse(EBUSY, "free_dm: it is still registered");
	close_dm(dm, true);
	return 0;
}

void shfi_unimport_dm(struct ibv_dm *dm)
{
	close_dm(dm, false);
}
