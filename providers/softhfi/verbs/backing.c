// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "backing.h"

#include <unistd.h>

static bool is_writable(const struct shfi_region *region)
{
	return region->access & IBV_ACCESS_LOCAL_WRITE;
}

static size_t lead_of(const struct shfi_region *region)
{
	return region->address % getpagesize();
}

int shfi_backing_prepare(struct shfi_backing *backing,
			 struct shfi_session *session,
			 const struct shfi_region *region, bool is_ordinary)
{
	*backing = (struct shfi_backing){ .region = *region };
	if (!is_ordinary)
		return 0;
	if ((!session->pins_regions || shfi_observer) &&
	    !(backing->pages = shfi_pages_alloc(region)))
		return ENOMEM;
	if (!session->pins_regions)
		return 0;

	pthread_mutex_lock(&session->mutex);
	backing->request.aperture = shfi_aperture_take(
		&session->apertures[is_writable(region)], session->cmd_fd,
		is_writable(region), lead_of(region) + region->length);
	pthread_mutex_unlock(&session->mutex);
	if (!backing->request.aperture)
		return errno;
	backing->region.address = backing->request.aperture + lead_of(region);
	backing->region.access |=
		SHFI_ACCESS_PINNED |
		(is_writable(region) ? SHFI_ACCESS_PINNED_WRITABLE : 0);
	return 0;
}

bool shfi_backing_keep(struct shfi_key_entry *entry, struct shfi_region *region)
{
	uint32_t pinning = entry->region.access &
			   (SHFI_ACCESS_PINNED | SHFI_ACCESS_PINNED_WRITABLE);

	/* Pages pinned read-only must be pinned again to become writable, as on adapters. */
	if (pinning == SHFI_ACCESS_PINNED && is_writable(region))
		return false;
	region->address = entry->region.address;
	region->access |= pinning;
	return true;
}

void shfi_backing_commit(struct shfi_backing *backing,
			 struct shfi_session *session, uint32_t key,
			 uint32_t handle)
{
	struct shfi_key_entry *entry =
		shfi_key_prepare(session->keys, key, &backing->region);

	if (backing->pages)
		shfi_pages_watch(backing->pages, &session->pages, entry, key);
	else if (backing->region.access & SHFI_ACCESS_PINNED)
		entry->handle = handle;
	shfi_key_publish(session->keys, key);
}

void shfi_backing_release(struct shfi_backing *backing,
			  struct shfi_session *session)
{
	const struct shfi_region *region = &backing->region;

	shfi_pages_free(backing->pages);
	if (!(region->access & SHFI_ACCESS_PINNED))
		return;
	pthread_mutex_lock(&session->mutex);
	shfi_aperture_give_back(
		&session->apertures[!!(region->access &
				       SHFI_ACCESS_PINNED_WRITABLE)],
		region->address - lead_of(region),
		lead_of(region) + region->length);
	pthread_mutex_unlock(&session->mutex);
}

struct shfi_backing shfi_backing_detach(struct shfi_key_entry *entry)
{
	if (!(entry->region.access & SHFI_ACCESS_PINNED) || shfi_observer)
		shfi_pages_free(entry->pages);
	entry->pages = NULL;
	return (struct shfi_backing){ .region = entry->region };
}
