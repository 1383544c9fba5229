// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The TID cache: private copies of the entries that the peer has given us. */
#include "tid.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void drop(struct shfi_cached_tid *cached)
{
	if (cached->mapping)
		munmap(cached->mapping, cached->mapping_size);
	*cached = (struct shfi_cached_tid){};
}

SHFI_COLD void shfi_tid_cache_invalidate(struct shfi_tid *tid,
					 struct shfi_cached_tid *cached)
{
	shfi_set_hint(&tid->peer_table->entries[cached->slot].failed,
		      cached->generation);
	drop(cached);
}

/* Returns an errno. */
static int map_entry(struct shfi_cached_tid *cached, int cmd_fd, uint64_t token)
{
	const struct shfi_tid_range *range = &cached->range;
	bool writable = range->access & SHFI_REMOTE_CHANGES;
	size_t page = getpagesize();
	size_t lead =
		page +
		shfi_tid_range_address(range, shfi_covered_start(range)) % page;
	size_t size = lead + shfi_covered_length(range);
	char *mapping;

	/* The peer supplies the token. Any other offset would map one of our own objects. */
	if (token < SHFI_FIRST_TID_TOKEN || token > INT64_MAX / page)
		return EINVAL;
	mapping = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0),
		       MAP_SHARED, cmd_fd, (off_t)(token * page));
	if (mapping == MAP_FAILED)
		return errno;
	cached->mapping = (struct shfi_tid_status *)mapping;
	cached->mapping_size = size;
	cached->covered = mapping + lead;
	return 0;
}

static SHFI_SIDE_PATH struct shfi_cached_tid *
renew(struct shfi_tid *tid, unsigned int slot, uint32_t generation)
{
	struct shfi_tid_entry *entry = &tid->peer_table->entries[slot];
	struct shfi_cached_tid *cached;
	uint64_t token;
	int err = 0;

	if (shfi_hint(&entry->failed) == generation)
		return NULL;
	if (!tid->cache)
		tid->cache = calloc(SHFI_TID_ENTRIES, sizeof(*tid->cache));
	if (!tid->cache)
		return NULL;
	cached = &tid->cache[slot];
	drop(cached);
	if (!shfi_tid_entry_read(entry, generation, &cached->range, &token))
		return NULL;
	cached->generation = generation;
	cached->slot = slot;

	if (!shfi_is_dumpable())
		err = EPERM;
	else if (tid->peer->route == SHFI_DIRECT_BY_MAPPING)
		err = map_entry(cached, tid->peer->cmd_fd, token);
	if (!err)
		return cached;
	if (err != ENOENT)
		shfi_peer_distrust(tid->peer, strerror(err));
	shfi_tid_cache_invalidate(tid, cached);
	return NULL;
}

struct shfi_cached_tid *
shfi_tid_cache_get(struct shfi_tid *tid, unsigned int slot, uint32_t generation)
{
	struct shfi_cached_tid *cached;

	if (slot >= SHFI_TID_ENTRIES || !(generation % 2) ||
	    shfi_tid_entry_generation(&tid->peer_table->entries[slot]) !=
		    generation ||
	    !shfi_peer_is_trusted(tid->peer))
		return NULL;
	if (unlikely(!tid->cache || tid->cache[slot].generation != generation))
		return renew(tid, slot, generation);
	cached = &tid->cache[slot];
	if (likely(!cached->mapping || !READ_ONCE(cached->mapping->closed)))
		return cached;
	shfi_tid_cache_invalidate(tid, cached);
	return NULL;
}

struct shfi_cached_tid *shfi_tid_cache_find(struct shfi_tid *tid,
					    uint32_t qp_num, uint32_t key,
					    uint64_t iova)
{
	uint64_t zone = shfi_zone_of(iova);
	unsigned int first = shfi_tid_first_way(qp_num, key, zone);

	for (unsigned int slot = first; slot < first + SHFI_TID_WAYS; slot++) {
		struct shfi_tid_entry *entry = &tid->peer_table->entries[slot];
		struct shfi_cached_tid *cached;

		if (READ_ONCE(entry->range.key) != key)
			continue;
		cached = shfi_tid_cache_get(tid, slot,
					    shfi_tid_entry_generation(entry));
		if (cached &&
		    shfi_tid_range_match(&cached->range, qp_num, key, zone))
			return cached;
	}
	return NULL;
}

void shfi_tid_cache_drop(struct shfi_tid *tid, uint32_t qp_num)
{
	for (unsigned int slot = 0; tid->cache && slot < SHFI_TID_ENTRIES;
	     slot++)
		if (qp_num == SHFI_EVERY_QP ||
		    tid->cache[slot].range.qp_num == qp_num)
			drop(&tid->cache[slot]);
}
