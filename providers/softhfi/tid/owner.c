// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "owner.h"

#include <infiniband/verbs.h>
#include <stdlib.h>

#include <common/command.h>

/* More keys in use than there are slots must not cost a revocation each. */
#define CONFLICTS_PER_EVICTION 17

static SHFI_SIDE_PATH void revoke_slot(struct shfi_tid_owner *owner,
				       unsigned int slot)
{
	struct shfi_tid_record *record = &owner->records[slot];

	shfi_tid_entry_withdraw(&owner->own_table->entries[slot]);
	if (record->mapping)
		shfi_close_tid(owner->peer->cmd_fd, record->mapping);
	else if (owner->peer->route == SHFI_DIRECT_BY_CALL)
		shfi_peer_await_copy(owner->peer,
				     &owner->peer_table->remote_copy, slot);
	record->generation = 0;
	WRITE_ONCE(owner->count, owner->count - 1);
}

/*
 * A window shows whole pages, and whoever may write to them can read them too. So it
 * covers no page that the key covers only in part, and needs the right to READ. Returns
 * false if that leaves nothing, and all has to go by the ring.
 */
static bool fit_to_pages(struct shfi_tid_range *range)
{
	uint64_t page = getpagesize();
	uint64_t lead = -range->address % page;

	if (!(range->access & IBV_ACCESS_REMOTE_WRITE))
		range->access &= ~IBV_ACCESS_REMOTE_ATOMIC;
	if (!(range->access & IBV_ACCESS_REMOTE_READ) ||
	    range->length < lead + page)
		return false;
	range->iova += lead;
	range->address += lead;
	range->length = (range->length - lead) / page * page;
	return shfi_zone_of(range->iova) <= range->zone &&
	       shfi_zone_of(range->iova + range->length - 1) >= range->zone;
}

/* Returns the token, or zero. */
static uint64_t open_mapping(struct shfi_tid_owner *owner,
			     struct shfi_tid_range *range)
{
	struct shfi_key_entry *base = shfi_key_base(
		owner->keys, shfi_key_entry(owner->keys, range->key));
	uint64_t page = getpagesize(), start;

	if (!(base->region.access & SHFI_ACCESS_PINNED) || !fit_to_pages(range))
		return 0;
	/* A zone may begin within a page. */
	start = shfi_tid_range_address(range, shfi_covered_start(range));
	return shfi_open_tid(
		owner->peer->cmd_fd, base->handle,
		(struct shfi_open_tid){
			.offset = start - start % page - base->region.address,
			.length = roundup(start % page +
						  shfi_covered_length(range),
					  page),
			.writable =
				!!(range->access & IBV_ACCESS_REMOTE_WRITE) });
}

static SHFI_SIDE_PATH void fill_slot(struct shfi_tid_owner *owner,
				     unsigned int slot,
				     const struct shfi_qp *qp, uint32_t key,
				     uint64_t zone)
{
	const struct shfi_domain *domain = &qp->domain;
	const struct shfi_region *region =
		&shfi_key_entry(domain->keys, key)->region;
	struct shfi_tid_record *record = &owner->records[slot];

	if (record->generation)
		revoke_slot(owner, slot);
	owner->keys = domain->keys;
	owner->last_generation += 2;
	*record = (struct shfi_tid_record){
		.generation = owner->last_generation + 1,
		.range = { .qp_num = domain->qp_num,
			   .key = key,
			   .access = region->access & qp->access &
				     ~SHFI_ACCESS_OWN,
			   .response_slots = shfi_response_slots(qp),
			   .zone = zone,
			   .iova = region->iova,
			   .length = region->length,
			   .address = region->address },
	};
	WRITE_ONCE(owner->count, owner->count + 1);

	/* A process may stop being dumpable at any time. */
	record->refused = !shfi_is_dumpable();
	if (!record->refused && owner->peer->route == SHFI_DIRECT_BY_MAPPING) {
		record->mapping = open_mapping(owner, &record->range);
		record->refused = !record->mapping;
	}
	if (!record->refused)
		shfi_tid_entry_publish(&owner->own_table->entries[slot],
				       record->generation, &record->range,
				       record->mapping);
}

static bool has_failed(struct shfi_tid_owner *owner, unsigned int slot)
{
	return shfi_hint(&owner->own_table->entries[slot].failed) ==
	       owner->records[slot].generation;
}

/* The slot that has the grant, or else one that it may have, or else -1. */
static int find_slot(struct shfi_tid_owner *owner, uint32_t qp_num,
		     uint32_t key, uint64_t zone, bool *found)
{
	int first = (int)shfi_tid_first_way(qp_num, key, zone), vacant = -1;

	for (int slot = first; slot < first + SHFI_TID_WAYS; slot++) {
		const struct shfi_tid_record *record = &owner->records[slot];

		*found =
			record->generation &&
			shfi_tid_range_match(&record->range, qp_num, key, zone);
		if (*found)
			return slot;
		if (!record->generation && vacant < 0)
			vacant = slot;
	}
	if (vacant >= 0 || ++owner->conflicts % CONFLICTS_PER_EVICTION)
		return vacant;
	return first + (int)(owner->conflicts % SHFI_TID_WAYS);
}

int shfi_tid_register(struct shfi_tid_owner *owner, const struct shfi_qp *qp,
		      uint32_t key, uint64_t iova)
{
	const struct shfi_domain *domain = &qp->domain;
	uint64_t zone = shfi_zone_of(iova);
	bool found = false;
	int slot;

	if (!shfi_peer_is_trusted(owner->peer) ||
	    !shfi_key_is_plain(domain->keys, key) ||
	    !shfi_key_translate(domain, key, iova, 1, 0))
		return -1;
	if (unlikely(!owner->records))
		owner->records =
			calloc(SHFI_TID_ENTRIES, sizeof(*owner->records));
	if (unlikely(!owner->records))
		return -1;
	slot = find_slot(owner, domain->qp_num, key, zone, &found);
	if (slot < 0)
		return -1;
	if (!found || has_failed(owner, slot))
		fill_slot(owner, slot, qp, key, zone);
	return owner->records[slot].refused ? -1 : slot;
}

#define for_each_record(slot, owner)                                \
	for (unsigned int slot = 0;                                 \
	     (owner)->count && (slot) < SHFI_TID_ENTRIES; (slot)++) \
		if ((owner)->records[slot].generation)

void shfi_tid_revoke_qp(struct shfi_tid_owner *owner, uint32_t qp_num)
{
	for_each_record(slot, owner)
	{
		if (owner->records[slot].range.qp_num == qp_num)
			revoke_slot(owner, slot);
	}
}

void shfi_tid_revoke_withdrawn_keys(struct shfi_tid_owner *owner)
{
	for_each_record(slot, owner)
	{
		uint32_t key = owner->records[slot].range.key;

		if (!shfi_key_is_plain(owner->keys, key))
			revoke_slot(owner, slot);
	}
}

void shfi_tid_revoke_all(struct shfi_tid_owner *owner)
{
	for_each_record(slot, owner) revoke_slot(owner, slot);
}

void shfi_tid_forget(struct shfi_tid_owner *owner)
{
	free(owner->records);
	owner->records = NULL;
	WRITE_ONCE(owner->count, 0);
}
