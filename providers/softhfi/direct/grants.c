// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "grants.h"

#include <infiniband/verbs.h>
#include <stdlib.h>

#include <common/command.h>

/* More keys in use than there are slots must not cost a revocation each. */
#define CONFLICTS_PER_EVICTION 17

static SHFI_SIDE_PATH void revoke_slot(struct shfi_grants *grants,
				       unsigned int slot)
{
	struct shfi_given *given = &grants->given[slot];

	shfi_grant_withdraw(&grants->own_board->grants[slot]);
	if (given->window)
		shfi_close_window(grants->peer->cmd_fd, given->window);
	else if (grants->peer->route == SHFI_DIRECT_BY_CALL)
		shfi_peer_see_out(grants->peer, &grants->peer_board->visit,
				  slot);
	given->generation = 0;
	WRITE_ONCE(grants->count, grants->count - 1);
}

/*
 * A window shows whole pages, and whoever may write to them can read them too. So it
 * covers no page that the key covers only in part, and needs the right to READ. Returns
 * false if that leaves nothing, and all has to go by the ring.
 */
static bool fit_to_window(struct shfi_terms *terms)
{
	uint64_t page = getpagesize();
	uint64_t lead = -terms->address % page;

	if (!(terms->access & IBV_ACCESS_REMOTE_WRITE))
		terms->access &= ~IBV_ACCESS_REMOTE_ATOMIC;
	if (!(terms->access & IBV_ACCESS_REMOTE_READ) ||
	    terms->length < lead + page)
		return false;
	terms->iova += lead;
	terms->address += lead;
	terms->length = (terms->length - lead) / page * page;
	return shfi_zone_of(terms->iova) <= terms->zone &&
	       shfi_zone_of(terms->iova + terms->length - 1) >= terms->zone;
}

/* Returns the token, or zero. */
static uint64_t open_window(struct shfi_grants *grants,
			    struct shfi_terms *terms)
{
	struct shfi_key_entry *base = shfi_key_base(
		grants->keys, shfi_key_entry(grants->keys, terms->key));
	uint64_t page = getpagesize(), start;

	if (!(base->region.access & SHFI_ACCESS_PINNED) ||
	    !fit_to_window(terms))
		return 0;
	/* A zone may begin within a page. */
	start = shfi_terms_address(terms, shfi_covered_start(terms));
	return shfi_open_window(
		grants->peer->cmd_fd, base->handle,
		(struct shfi_open_window){
			.offset = start - start % page - base->region.address,
			.length = roundup(start % page +
						  shfi_covered_length(terms),
					  page),
			.writable =
				!!(terms->access & IBV_ACCESS_REMOTE_WRITE) });
}

static SHFI_SIDE_PATH void fill_slot(struct shfi_grants *grants,
				     unsigned int slot,
				     const struct shfi_transport *tr,
				     uint32_t key, uint64_t zone)
{
	const struct shfi_domain *domain = &tr->domain;
	const struct shfi_region *region =
		&shfi_key_entry(domain->keys, key)->region;
	struct shfi_given *given = &grants->given[slot];

	if (given->generation)
		revoke_slot(grants, slot);
	grants->keys = domain->keys;
	grants->last_generation += 2;
	*given = (struct shfi_given){
		.generation = grants->last_generation + 1,
		.terms = { .qp_num = domain->qp_num,
			   .key = key,
			   .access = region->access & tr->access &
				     ~SHFI_ACCESS_OWN,
			   .response_slots = shfi_response_slots(tr),
			   .zone = zone,
			   .iova = region->iova,
			   .length = region->length,
			   .address = region->address },
	};
	WRITE_ONCE(grants->count, grants->count + 1);

	/* A process may stop being dumpable at any time. */
	given->refused = !shfi_is_dumpable();
	if (!given->refused && grants->peer->route == SHFI_DIRECT_BY_WINDOW) {
		given->window = open_window(grants, &given->terms);
		given->refused = !given->window;
	}
	if (!given->refused)
		shfi_grant_publish(&grants->own_board->grants[slot],
				   given->generation, &given->terms,
				   given->window);
}

static bool has_lapsed(struct shfi_grants *grants, unsigned int slot)
{
	return shfi_hint(&grants->own_board->grants[slot].lapsed) ==
	       grants->given[slot].generation;
}

/* The slot that has the grant, or else one that it may have, or else -1. */
static int find_slot(struct shfi_grants *grants, uint32_t qp_num, uint32_t key,
		     uint64_t zone, bool *found)
{
	int first = (int)shfi_first_way(qp_num, key, zone), vacant = -1;

	for (int slot = first; slot < first + SHFI_GRANT_WAYS; slot++) {
		const struct shfi_given *given = &grants->given[slot];

		*found = given->generation &&
			 shfi_terms_match(&given->terms, qp_num, key, zone);
		if (*found)
			return slot;
		if (!given->generation && vacant < 0)
			vacant = slot;
	}
	if (vacant >= 0 || ++grants->conflicts % CONFLICTS_PER_EVICTION)
		return vacant;
	return first + (int)(grants->conflicts % SHFI_GRANT_WAYS);
}

int shfi_grants_give(struct shfi_grants *grants,
		     const struct shfi_transport *tr, uint32_t key,
		     uint64_t iova)
{
	const struct shfi_domain *domain = &tr->domain;
	uint64_t zone = shfi_zone_of(iova);
	bool found = false;
	int slot;

	if (!shfi_peer_is_trusted(grants->peer) ||
	    !shfi_key_is_plain(domain->keys, key) ||
	    !shfi_key_translate(domain, key, iova, 1, 0))
		return -1;
	if (unlikely(!grants->given))
		grants->given = calloc(SHFI_GRANTS, sizeof(*grants->given));
	if (unlikely(!grants->given))
		return -1;
	slot = find_slot(grants, domain->qp_num, key, zone, &found);
	if (slot < 0)
		return -1;
	if (!found || has_lapsed(grants, slot))
		fill_slot(grants, slot, tr, key, zone);
	return grants->given[slot].refused ? -1 : slot;
}

#define for_each_given(slot, grants)                                         \
	for (unsigned int slot = 0; (grants)->count && (slot) < SHFI_GRANTS; \
	     (slot)++)                                                       \
		if ((grants)->given[slot].generation)

void shfi_grants_revoke_qp(struct shfi_grants *grants, uint32_t qp_num)
{
	for_each_given(slot, grants)
	{
		if (grants->given[slot].terms.qp_num == qp_num)
			revoke_slot(grants, slot);
	}
}

void shfi_grants_revoke_withdrawn_keys(struct shfi_grants *grants)
{
	for_each_given(slot, grants)
	{
		uint32_t key = grants->given[slot].terms.key;

		if (!shfi_key_is_plain(grants->keys, key))
			revoke_slot(grants, slot);
	}
}

void shfi_grants_revoke_all(struct shfi_grants *grants)
{
	for_each_given(slot, grants) revoke_slot(grants, slot);
}

void shfi_grants_forget(struct shfi_grants *grants)
{
	free(grants->given);
	grants->given = NULL;
	WRITE_ONCE(grants->count, 0);
}
