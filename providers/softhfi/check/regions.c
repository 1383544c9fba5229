// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Watches memory regions: their keys, their pages, and the requests that still need them. */
#include "watch.h"

SHFI_THREAD_LOCAL const struct shfi_stack *shfi_posting_stack;
static struct shfi_interval *regions;

static struct shfi_watched_region *region_at(const struct shfi_key_entry *entry)
{
	struct shfi_interval *found = shfi_interval_find(
		regions, (uintptr_t)entry, (uintptr_t)entry + 1, NULL, NULL);

	return found ? container_of(found, struct shfi_watched_region,
				    by_entry) :
		       NULL;
}

struct shfi_watched_region *shfi_find_region(struct shfi_key_entry *keys,
					     uint32_t key)
{
	struct shfi_watched_region *region =
		region_at(shfi_key_entry(keys, key));

	return region && (key == region->lkey ||
			  key == (region->lkey ^ shfi_modes.rkey_flip)) ?
		       region :
		       NULL;
}

void shfi_regions_forget(void)
{
	regions = NULL;
}

/* What the key table finds */

bool shfi_check_sge(const struct shfi_domain *domain, const struct ibv_sge *sge,
		    bool is_written)
{
	return sge->length &&
	       shfi_key_translate(domain, sge->lkey, sge->addr, sge->length,
				  SHFI_ACCESS_LOCAL) &&
	       (!is_written ||
		(shfi_key_entry(domain->keys, sge->lkey)->region.access &
		 IBV_ACCESS_LOCAL_WRITE));
}

void shfi_note_wrong_key(const struct shfi_key_entry *entry, bool by_peer)
{
	uint32_t lkey = entry->key, rkey = lkey ^ shfi_modes.rkey_flip;
	struct shfi_watched_region *region;
	struct shfi_finding *finding;

	shfi_lock_records();
	region = region_at(entry);
	finding = SHFI_FINDING(SHFI_WRONG_KEY, true,
			       { "It was posted at", shfi_posting_stack },
			       { "The region was registered at",
				 region ? region->object.made_at : NULL });
	if (by_peer && !(region && region->was_miskeyed))
		shfi_report(
			finding,
			"A peer has given %#x as an rkey. That is the lkey of the %" PRIu64
			" bytes at %#" PRIx64 " here, whose rkey is %#x.",
			lkey, entry->region.length, entry->region.iova, rkey);
	else if (!by_peer && shfi_posting_stack)
		shfi_report(
			finding,
			"An SGE has %#x as its lkey. That is the rkey of the %" PRIu64
			" bytes at %#" PRIx64 ", whose lkey is %#x.",
			rkey, entry->region.length, entry->region.iova, lkey);
	shfi_unlock_records();
}

void shfi_note_stale(const struct shfi_key_entry *entry, const char *call,
		     const struct shfi_stack *stack)
{
	struct shfi_watched_region *region;

	shfi_lock_records();
	region = region_at(entry);
	if (region && (shfi_posting_stack || !region->was_stale)) {
		region->was_stale |= !!shfi_posting_stack;
		shfi_report(
			SHFI_FINDING(SHFI_STALE_REGION, true,
				     { "It was posted at", shfi_posting_stack },
				     { "The pages were given back at", stack },
				     { "The region was registered at",
				       region->object.made_at }),
			"%s needs the region with lkey %#x, %" PRIu64
			" bytes at %#" PRIxPTR
			", after %s has given back pages of it.",
			shfi_posting_stack ? "A request" : "A message",
			region->lkey, entry->region.length, region->address,
			call);
	}
	shfi_unlock_records();
}

void *shfi_note_reach(const struct shfi_key_entry *entry, void *address,
		      uint64_t length, uint32_t access)
{
	uint64_t offset =
		((uintptr_t)address & ~SHFI_FORCED) - entry->region.address;
	struct shfi_watched_region *region;

	shfi_lock_records();
	region = region_at(entry);
	if (region)
		shfi_device_reaches(region->address + offset,
				    region->address + offset + length,
				    access & (IBV_ACCESS_LOCAL_WRITE |
					      SHFI_REMOTE_CHANGES));
	shfi_unlock_records();
	/* An aperture is never poisoned, and an atomic has to be one instruction. */
	return (entry->region.access & SHFI_ACCESS_PINNED) ||
			       (access & IBV_ACCESS_REMOTE_ATOMIC) ?
		       address :
		       shfi_past_poison(address);
}

/* The verbs */

static void let_go(struct shfi_watched_region *region)
{
	while (region && !LIST_EMPTY(&region->buffers))
		shfi_unwatch_buffer(LIST_FIRST(&region->buffers));
}

static void let_go_in_session(struct shfi_interval *by_entry, void *session)
{
	struct shfi_watched_region *region =
		container_of(by_entry, struct shfi_watched_region, by_entry);

	if (region->object.session == session)
		let_go(region);
}

void shfi_regions_let_go(struct shfi_session *session)
{
	shfi_intervals_visit(regions, 0, UINTPTR_MAX, let_go_in_session,
			     session);
}

static void forget(struct shfi_watched *object)
{
	struct shfi_watched_region *region =
		container_of(object, struct shfi_watched_region, object);

	let_go(region);
	shfi_interval_remove(&regions, &region->by_entry);
	free(region);
}

/* If there is no memory, the region goes unwatched. */
static void watch(struct ibv_mr *mr)
{
	struct shfi_watched_region *region = calloc(1, sizeof(*region));

	if (!region)
		return;
	region->entry =
		shfi_key_entry(shfi_session_of(mr->context)->keys, mr->lkey);
	region->by_entry =
		(struct shfi_interval){ .start = (uintptr_t)region->entry,
					.end = (uintptr_t)region->entry + 1 };
	region->lkey = mr->lkey;
	region->address = to_shfi_mr(mr)->address;
	shfi_lock_records();
	shfi_watch(&region->object, mr->context, forget);
	shfi_interval_add(&regions, &region->by_entry);
	shfi_unlock_records();
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length,
			     uint64_t iova, int access)
{
	struct ibv_mr *mr = shfi_next.reg_mr(pd, address, length, iova, access);

	if (mr)
		watch(mr);
	return mr;
}

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd,
				struct ibv_mr_init_attr *attr)
{
	struct ibv_mr *mr = shfi_next.reg_mr_ex(pd, attr);

	if (mr && (attr->comp_mask & IBV_REG_MR_MASK_ADDR))
		watch(mr);
	return mr;
}

/* Before the key is given up, as it may at once go to another thread's region. Returns false if it was not watched. */
static bool unwatch(struct ibv_mr *mr)
{
	struct shfi_watched_region *region;

	shfi_lock_records();
	region = shfi_find_region(shfi_session_of(mr->context)->keys, mr->lkey);
	/* With a window bound to it, the verb is about to fail. */
	if (region && region->entry->windows > 0)
		region = NULL;
	if (region) {
		while (!LIST_EMPTY(&region->buffers))
			shfi_release_buffer(LIST_FIRST(&region->buffers),
					    SHFI_DEREGISTERED);
		shfi_unwatch(&region->object);
		forget(&region->object);
	}
	shfi_unlock_records();
	return region;
}

static int dereg_mr(struct verbs_mr *mr)
{
	unwatch(&mr->ibv_mr);
	return shfi_reported(shfi_next.dereg_mr(mr));
}

/* The key stays, and so a request may well outlast a change of access. */
static int rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd,
		    void *address, size_t length, int access)
{
	bool was_watched = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) &&
			   unwatch(&mr->ibv_mr);
	int err;

	/* The states of its pages may be replaced. */
	shfi_lock_records();
	let_go(shfi_find_region(shfi_session_of(mr->ibv_mr.context)->keys,
				mr->ibv_mr.lkey));
	shfi_unlock_records();
	err = shfi_next.rereg_mr(mr, flags, pd, address, length, access);
	if (was_watched)
		watch(&mr->ibv_mr);
	return shfi_reported(err);
}

void shfi_watch_regions(struct verbs_context_ops *ops)
{
	ops->reg_mr = reg_mr;
	ops->reg_mr_ex = reg_mr_ex;
	ops->rereg_mr = rereg_mr;
	ops->dereg_mr = dereg_mr;
}
