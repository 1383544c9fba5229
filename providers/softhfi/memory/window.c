// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "window.h"

#include <common/log.h>

#define REMOTE_ACCESS (SHFI_REMOTE_CHANGES | IBV_ACCESS_REMOTE_READ)
#define CLOSED (-1)

/* The atomics here are sequentially consistent, as nothing here is hot. */

bool shfi_region_close(struct shfi_key_entry *keys, uint32_t key)
{
	int none = 0;

	return atomic_compare_exchange_strong(
		       &shfi_key_entry(keys, key)->windows, &none, CLOSED) ||
	       none == CLOSED;
}

static bool hold_region(struct shfi_key_entry *entry)
{
	int windows = entry->windows;

	while (windows != CLOSED)
		if (atomic_compare_exchange_weak(&entry->windows, &windows,
						 windows + 1))
			return true;
	return false;
}

void shfi_window_init(const struct shfi_domain *domain, uint32_t key,
		      enum ibv_mw_type type)
{
	struct shfi_key_entry *window = shfi_key_entry(domain->keys, key);

	window->region = (struct shfi_region){ .domain = domain->id };
	window->windows = CLOSED;
	window->window_type = type;
	window->is_special = true;
}

void shfi_key_invalidate(struct shfi_key_entry *keys, uint32_t key)
{
	uint32_t parent =
		atomic_exchange(&shfi_key_entry(keys, key)->parent, 0);

	shfi_key_withdraw(keys, key);
	if (parent)
		shfi_key_entry(keys, parent)->windows--;
}

void shfi_window_destroy(struct shfi_key_entry *keys, uint32_t key)
{
	shfi_key_invalidate(keys, key);
	shfi_key_entry(keys, key)->window_type = 0;
}

static bool is_window_of(const struct shfi_domain *domain, uint32_t key)
{
	const struct shfi_key_entry *window = shfi_key_entry(domain->keys, key);

	if (window->window_type && window->region.domain == domain->id)
		return true;
	return shfi_refuse(false, "key %#x names no window of the QP's PD",
			   key);
}

static bool may_bind(const struct shfi_key_entry *window, uint32_t key,
		     const struct shfi_bind *bind)
{
	if (window->window_type == IBV_MW_TYPE_1 &&
	    (bind->access & IBV_ACCESS_ZERO_BASED))
		return shfi_refuse(
			false,
			"window %#x is of type 1, so cannot be zero-based",
			key);
	if (window->window_type == IBV_MW_TYPE_2 && window->key)
		return shfi_refuse(
			false, "window %#x is of type 2, and is bound already",
			key);
	if (window->window_type == IBV_MW_TYPE_2 && !bind->length)
		return shfi_refuse(
			false,
			"window %#x is of type 2, so cannot have no length",
			key);
	return true;
}

/* Returns the address of the window's first byte, and counts the window in its region. */
static void *claim_range(const struct shfi_domain *domain,
			 const struct shfi_bind *bind)
{
	struct shfi_key_entry *region =
		shfi_key_entry(domain->keys, bind->region_key);
	uint32_t needed = SHFI_ACCESS_LOCAL | IBV_ACCESS_MW_BIND;

	if (bind->access & SHFI_REMOTE_CHANGES)
		needed |= IBV_ACCESS_LOCAL_WRITE;
	if (!hold_region(region))
		return shfi_refuse(NULL, "key %#x names no memory region",
				   bind->region_key);
	if (shfi_key_translate(domain, bind->region_key, bind->iova,
			       bind->length, needed))
		return shfi_region_address(&region->region, bind->iova);
	region->windows--;
	return NULL;
}

bool shfi_window_bind(const struct shfi_domain *domain, uint32_t key,
		      const struct shfi_bind *bind, shfi_quiesce_t *quiesce,
		      void *argument)
{
	struct shfi_key_entry *window = shfi_key_entry(domain->keys, key);
	bool private = window->window_type == IBV_MW_TYPE_2;
	void *address = NULL;

	if (!is_window_of(domain, key) || !may_bind(window, key, bind))
		return false;
	if (bind->length) {
		address = claim_range(domain, bind);
		if (!address)
			return false;
	}
	shfi_key_invalidate(domain->keys, key);
	quiesce(argument);
	if (!address)
		return true;

	window->region = (struct shfi_region){
		.domain = domain->id,
		.iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->iova,
		.length = bind->length,
		.address = (uintptr_t)address,
		.access = bind->access & REMOTE_ACCESS,
		.qp_num = private ? domain->qp_num : 0,
	};
	window->parent = bind->region_key;
	/* Publishes the window: pairs with the acquire in shfi_key_translate_slowly(). */
	window->key = key;
	return true;
}

bool shfi_window_invalidate(const struct shfi_domain *domain, uint32_t key)
{
	struct shfi_key_entry *window = shfi_key_entry(domain->keys, key);
	uint32_t current = window->key;

	if (!is_window_of(domain, key))
		return false;
	if (window->window_type != IBV_MW_TYPE_2 || (current && current != key))
		return shfi_refuse(
			false,
			"key %#x is not the current one of a window of type 2",
			key);
	if (current && window->region.qp_num != domain->qp_num)
		return shfi_refuse(false, "key %#x is bound to another QP, %#x",
				   key, window->region.qp_num);
	shfi_key_invalidate(domain->keys, key);
	return true;
}

bool shfi_peer_may_invalidate(const struct shfi_domain *domain, uint32_t key)
{
	const struct shfi_key_entry *window = shfi_key_entry(domain->keys, key);

	if (key && window->key == key && window->region.domain == domain->id &&
	    window->region.qp_num == domain->qp_num)
		return true;
	return shfi_refuse(
		false,
		"key %#x is not of a window of type 2 that is bound to the QP",
		key);
}
