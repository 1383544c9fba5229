// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The TID entries that this end gives its peer. */
#include "tid.h"

#include <common/verbs.h>
#include <stdlib.h>

#include <common/command.h>
#include <unistd.h>

/*
 * A full set evicts a TID entry only once in this many conflicts. Otherwise, with more keys in use
 * than there are slots, each request would cost a revocation.
 */
#define CONFLICTS_PER_EVICTION 17

static SHFI_SIDE_PATH void revoke_slot(struct shfi_tid *tid, unsigned int slot)
{
	struct shfi_tid_record *record = &tid->records[slot];

	shfi_tid_entry_withdraw(&tid->own_table->entries[slot]);
	if (record->mapping)
		shfi_close_tid(tid->peer->cmd_fd, record->mapping);
	else if (tid->peer->route == SHFI_DIRECT_BY_CALL)
		shfi_peer_await_copy(tid->peer, &tid->peer_table->remote_copy,
				     slot);
	record->generation = 0;
	WRITE_ONCE(tid->count, tid->count - 1);
}

/*
 * Shrinks @range to what a TID mapping may expose. A mapping is of whole pages and cannot be
 * write-only, so it omits any page that the key covers only in part, and needs the right to read,
 * which atomics have too.
 * Returns false if nothing of the zone is left, and requests have to go by the ring.
 */
static bool fit_to_pages(struct shfi_tid_range *range)
{
	uint64_t page = getpagesize();
	uint64_t lead = -range->address % page;

	if (!(range->access &
	      (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)) ||
	    range->length < lead + page)
		return false;
	range->iova += lead;
	range->address += lead;
	range->length = (range->length - lead) / page * page;
	return shfi_zone_of(range->iova) <= range->zone &&
	       shfi_zone_of(range->iova + range->length - 1) >= range->zone;
}

/* Asks the module for a TID mapping of @range. Returns the peer's mmap token, or zero. */
static uint64_t open_mapping(struct shfi_tid *tid, struct shfi_tid_range *range)
{
	struct shfi_key_entry *base =
		shfi_key_base(tid->keys, shfi_key_entry(tid->keys, range->key));
	uint64_t page = getpagesize(), start;

	if (!(base->region.access & SHFI_ACCESS_PINNED) || !fit_to_pages(range))
		return 0;
	/* A zone may begin within a page. */
	start = shfi_tid_range_address(range, shfi_covered_start(range));
	return shfi_open_tid(
		tid->peer->cmd_fd, base->handle,
		(struct shfi_open_tid){
			.offset = start - start % page - base->region.address,
			.length = roundup(start % page +
						  shfi_covered_length(range),
					  page),
			.writable = !!(range->access & SHFI_REMOTE_CHANGES) });
}

static SHFI_SIDE_PATH void fill_slot(struct shfi_tid *tid, unsigned int slot,
				     const struct shfi_qp *qp, uint32_t key,
				     uint64_t zone)
{
	const struct shfi_domain *domain = &qp->domain;
	const struct shfi_region *region =
		&shfi_key_entry(domain->keys, key)->region;
	struct shfi_tid_record *record = &tid->records[slot];

	if (record->generation)
		revoke_slot(tid, slot);
	tid->keys = domain->keys;
	tid->last_generation += 2;
	*record = (struct shfi_tid_record){
		.generation = tid->last_generation + 1,
		.range = { .qp_num = domain->qp_num,
			   .key = key,
			   .access = region->access & qp->attr.qp_access_flags &
				     ~SHFI_ACCESS_OWN,
			   .response_slots = shfi_response_slots(qp),
			   .zone = zone,
			   .iova = region->iova,
			   .length = region->length,
			   .address = region->address },
	};
	WRITE_ONCE(tid->count, tid->count + 1);

	/* A process may stop being dumpable at any time. */
	record->refused = !shfi_is_dumpable();
	if (!record->refused && tid->peer->route == SHFI_DIRECT_BY_MAPPING) {
		record->mapping = open_mapping(tid, &record->range);
		record->refused = !record->mapping;
	}
	if (!record->refused)
		shfi_tid_entry_publish(&tid->own_table->entries[slot],
				       record->generation, &record->range,
				       record->mapping);
}

/* Returns the slot of the matching TID entry and sets *@found; else a slot to fill; else -1. */
static int find_slot(struct shfi_tid *tid, uint32_t qp_num, uint32_t key,
		     uint64_t zone, bool *found)
{
	int first = (int)shfi_tid_first_way(qp_num, key, zone), vacant = -1;

	for (int slot = first; slot < first + SHFI_TID_WAYS; slot++) {
		const struct shfi_tid_record *record = &tid->records[slot];

		*found =
			record->generation &&
			shfi_tid_range_match(&record->range, qp_num, key, zone);
		if (*found)
			return slot;
		if (!record->generation && vacant < 0)
			vacant = slot;
	}
	if (vacant >= 0 || ++tid->conflicts % CONFLICTS_PER_EVICTION)
		return vacant;
	return first + (int)(tid->conflicts % SHFI_TID_WAYS);
}

int shfi_tid_register(struct shfi_tid *tid, const struct shfi_qp *qp,
		      uint32_t key, uint64_t iova)
{
	const struct shfi_domain *domain = &qp->domain;
	uint64_t zone = shfi_zone_of(iova);
	bool found = false;
	int slot;

	if (!shfi_peer_is_trusted(tid->peer) ||
	    !shfi_key_is_plain(domain->keys, key) ||
	    !shfi_key_translate(domain, key, iova, 1, 0))
		return -1;
	if (unlikely(!tid->records))
		tid->records = calloc(SHFI_TID_ENTRIES, sizeof(*tid->records));
	if (unlikely(!tid->records))
		return -1;
	slot = find_slot(tid, domain->qp_num, key, zone, &found);
	if (slot < 0)
		return -1;
	if (!found || shfi_hint(&tid->own_table->entries[slot].failed) ==
			      tid->records[slot].generation)
		fill_slot(tid, slot, qp, key, zone);
	return tid->records[slot].refused ? -1 : slot;
}

void shfi_tid_revoke(struct shfi_tid *tid, uint32_t qp_num)
{
	for (unsigned int slot = 0; tid->count && slot < SHFI_TID_ENTRIES;
	     slot++) {
		const struct shfi_tid_record *record = &tid->records[slot];

		if (record->generation &&
		    (qp_num == SHFI_EVERY_QP ||
		     qp_num == record->range.qp_num ||
		     !shfi_key_is_plain(tid->keys, record->range.key)))
			revoke_slot(tid, slot);
	}
}
