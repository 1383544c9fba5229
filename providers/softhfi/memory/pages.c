// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "pages.h"

#include <common/verbs.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <rdma/softhfi-hooks.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "../util/intervals.h"
#include "../util/lock.h"
#include "copy.h"
#include <common/log.h>

#define PAGES_AT_ONCE 512

enum page_state {
	GONE = 1 << 0,
	LEAVING = 1 << 1,
	PROTECTED = 1 << 2,
	WAS_PRESENT = 1 << 3,

	UNUSABLE = GONE | LEAVING,
	CHANGED = UNUSABLE | PROTECTED,
};

/*
 * The state of each page of one region. The lock below guards changes; a request reads the states
 * with only its channel's lock held.
 */
struct shfi_pages {
	struct shfi_interval interval;
	struct shfi_page_owner *owner;
	LIST_ENTRY(shfi_pages) of_owner;
	struct shfi_key_entry *entry;
	uint32_t key;
	uint64_t registration; /* the count of earlier registrations */
	size_t changed_count, unusable_count;
	const char *taken_by; /* the last call that took a page */
	const struct shfi_stack *taken_at;
	atomic_bool was_reported;
	uint8_t states[];
};

static struct shfi_hooks no_hooks, *hooks = &no_hooks;
static size_t page_size;
static _Atomic pid_t watcher;
static pthread_key_t registrant_key;

/* Taken before any channel's lock. Never allocate under it: free() can call change_pages(). */
static struct shfi_lock lock;
static struct shfi_interval *watched;
/* SHFI_PAGES_NOTE_PRESENT steps whose SHFI_PAGES_CHECK_PRESENT has not come yet. */
static unsigned int presence_checks;
/* Stops a signal handler's mprotect() or munmap() from deadlocking on its own thread's lock. */
static SHFI_THREAD_LOCAL volatile bool holds_lock;

static void take_lock(void)
{
	holds_lock = true;
	shfi_lock(&lock);
}

static void drop_lock(void)
{
	shfi_unlock(&lock);
	holds_lock = false;
}

/* Changes that the preload reports */

struct sweep {
	const struct shfi_page_change *change;
	enum shfi_page_step step;
	bool found;
	struct shfi_page_owner *affected;
	const struct shfi_stack *stack;
};

static int count_change(uint8_t before, uint8_t after, uint8_t kind)
{
	return !!(after & kind) - !!(before & kind);
}

static void set_state(struct sweep *sweep, struct shfi_pages *pages,
		      size_t page, uint8_t set, uint8_t clear)
{
	uint8_t before = pages->states[page], after = (before & ~clear) | set;
	int unusable = count_change(before, after, UNUSABLE);
	int changed = count_change(before, after, CHANGED);
	struct shfi_page_owner *owner = pages->owner;

	if (unusable > 0) {
		if (shfi_observer && !sweep->stack)
			sweep->stack = shfi_observer->capture();
		WRITE_ONCE(pages->taken_by, sweep->change->call);
		WRITE_ONCE(pages->taken_at, sweep->stack);
	}
	/* Release: pairs with shfi_pages_reach(), which reports who took the page. */
	STORE_RELEASE(pages->states[page], after);
	WRITE_ONCE(pages->unusable_count, pages->unusable_count + unusable);
	WRITE_ONCE(pages->changed_count, pages->changed_count + changed);

	/* A copy may have begun under the old state, so change_pages() must quiesce the owner. */
	if ((unusable > 0 || changed > 0) && !owner->is_affected) {
		owner->is_affected = true;
		owner->next_affected = sweep->affected;
		sweep->affected = owner;
	}
}

/* mincore() fails altogether if any page is unmapped, so fall back to one page at a time. */
static void find_present(char *start, size_t count, unsigned char *present)
{
	if (!mincore(start, count * page_size, present))
		return;
	for (size_t i = 0; i < count; i++)
		if (mincore(start + i * page_size, page_size, &present[i]))
			present[i] = 0;
}

static void compare_presence(struct sweep *sweep, struct shfi_pages *pages,
			     size_t first, size_t count)
{
	unsigned char present[PAGES_AT_ONCE];

	find_present((char *)pages->interval.start + first * page_size, count,
		     present);
	for (size_t i = 0; i < count; i++) {
		bool is_present = present[i] & 1;

		/* Keep old WAS_PRESENT marks while another thread's check is pending. */
		if (sweep->step == SHFI_PAGES_NOTE_PRESENT)
			set_state(sweep, pages, first + i,
				  is_present ? WAS_PRESENT : 0,
				  presence_checks ? 0 : WAS_PRESENT);
		else if (!is_present &&
			 (pages->states[first + i] & WAS_PRESENT))
			set_state(sweep, pages, first + i, GONE, 0);
	}
}

static bool allows_region(int protection, const struct shfi_pages *pages)
{
	int needed = pages->entry->region.access & IBV_ACCESS_LOCAL_WRITE ?
			     PROT_READ | PROT_WRITE :
			     PROT_READ;

	return (protection & needed) == needed;
}

static void change_states(struct sweep *sweep, struct shfi_pages *pages,
			  size_t first, size_t end)
{
	bool allowed = allows_region(sweep->change->protection, pages);
	uint8_t set = 0, clear = 0;

	switch (sweep->step) {
	case SHFI_PAGES_LEAVING:
		set = LEAVING;
		break;
	case SHFI_PAGES_GONE:
		set = GONE;
		break;
	case SHFI_PAGES_STAYED:
		clear = LEAVING;
		break;
	case SHFI_PAGES_PROTECTING:
		set = allowed ? 0 : PROTECTED;
		break;
	case SHFI_PAGES_PROTECTED:
		clear = allowed ? PROTECTED : 0;
		break;
	case SHFI_PAGES_NOTE_PRESENT:
	case SHFI_PAGES_CHECK_PRESENT:
		for (; first < end; first += PAGES_AT_ONCE)
			compare_presence(sweep, pages, first,
					 MIN(end - first, PAGES_AT_ONCE));
		break;
	case SHFI_PAGES_ASK:
		break;
	}
	for (; (set | clear) && first < end; first++)
		set_state(sweep, pages, first, set, clear);
}

static void change_region(struct shfi_interval *interval, void *argument)
{
	struct shfi_pages *pages =
		container_of(interval, struct shfi_pages, interval);
	struct sweep *sweep = argument;
	const struct shfi_page_change *change = sweep->change;

	if (pages->registration >= change->registrations)
		return;
	sweep->found = true;
	change_states(sweep, pages,
		      (MAX(change->start, interval->start) - interval->start) /
			      page_size,
		      (MIN(change->end, interval->end) - interval->start) /
			      page_size);
	pages->entry->is_special = pages->changed_count || shfi_observer;
}

static bool change_pages(const struct shfi_page_change *change,
			 enum shfi_page_step step)
{
	struct sweep sweep = { .change = change, .step = step };

	/* A forked child may get here before its atfork handler has run, or may run none. */
	if (holds_lock || getpid() != watcher)
		return false;
	take_lock();
	shfi_intervals_visit(watched, change->start, change->end, change_region,
			     &sweep);
	if (step == SHFI_PAGES_NOTE_PRESENT)
		presence_checks += sweep.found;
	else if (step == SHFI_PAGES_CHECK_PRESENT && presence_checks)
		presence_checks--;
	for (; sweep.affected; sweep.affected = sweep.affected->next_affected) {
		sweep.affected->is_affected = false;
		sweep.affected->quiesce(sweep.affected);
	}
	drop_lock();
	return sweep.found;
}

/* Checks on the data path */

/* Returns @address if the page is pinned, and so still there. */
static SHFI_COLD void *reach_lost_page(struct shfi_pages *pages, size_t page,
				       void *address)
{
	const struct shfi_region *region = &pages->entry->region;

	if (shfi_checks(SHFI_STALE_REGION))
		shfi_observer->stale(pages->entry, READ_ONCE(pages->taken_by),
				     READ_ONCE(pages->taken_at));
	if (region->access & SHFI_ACCESS_PINNED)
		return address;
	shfi_log(
		shfi_checks(SHFI_STALE_REGION) ||
				atomic_exchange(&pages->was_reported, true) ?
			SHFI_LOG_INFO :
			SHFI_LOG_ERROR,
		"a request fails: the region of key %#x, %" PRIu64
		" bytes at %#" PRIx64
		", is still registered, but %s has given back its page at %#" PRIxPTR,
		pages->key, region->length, region->address,
		READ_ONCE(pages->taken_by),
		pages->interval.start + page * page_size);
	return NULL;
}

void *shfi_pages_reach(struct shfi_pages *pages, void *address, uint64_t length)
{
	const struct shfi_region *region = &pages->entry->region;
	size_t offset = (uintptr_t)address - (region->address & -page_size);
	size_t end = length ? howmany(offset + length, page_size) : 0;
	bool has_unusable = READ_ONCE(pages->unusable_count),
	     is_protected = false;

	if (!READ_ONCE(pages->changed_count))
		return address;
	for (size_t page = offset / page_size;
	     page < end && (has_unusable || !is_protected); page++) {
		/* Acquire: pairs with set_state(). */
		uint8_t state = LOAD_ACQUIRE(pages->states[page]);

		if (state & UNUSABLE)
			return reach_lost_page(pages, page, address);
		is_protected |= state & PROTECTED;
	}
	return is_protected && !(region->access & SHFI_ACCESS_PINNED) ?
		       shfi_forced(address) :
		       address;
}

bool shfi_pages_are_protected(const struct shfi_pages *pages)
{
	return pages && READ_ONCE(pages->changed_count) >
				READ_ONCE(pages->unusable_count);
}

/* Life cycle */

/*
 * When a thread ends, glibc discards the unused part of a stack that it allocated itself. Such a
 * stack is recognised by its guard area.
 */
static void on_thread_end(void *unused)
{
	struct shfi_page_change change = { .call = "the end of a thread",
					   .registrations =
						   hooks->registrations };
	size_t size, guard_size = 0;
	pthread_attr_t attr;
	void *stack;

	if (pthread_getattr_np(pthread_self(), &attr))
		return;
	pthread_attr_getguardsize(&attr, &guard_size);
	pthread_attr_getstack(&attr, &stack, &size);
	pthread_attr_destroy(&attr);
	change.start = (uintptr_t)stack;
	change.end =
		((uintptr_t)__builtin_frame_address(0) - PTHREAD_STACK_MIN) &
		-page_size;
	if (guard_size && change.start < change.end)
		change_pages(&change, SHFI_PAGES_GONE);
}

void shfi_pages_init(void)
{
	page_size = getpagesize();
	pthread_key_create(&registrant_key, on_thread_end);
	/* A process that has no preload has no hooks. */
	hooks = dlsym(RTLD_DEFAULT, SHFI_HOOKS_SYMBOL) ?: hooks;
	hooks->change_pages = change_pages;
}

struct shfi_pages *shfi_pages_alloc(const struct shfi_region *region)
{
	uintptr_t start = region->address - region->address % page_size;
	size_t count =
		howmany(region->address - start + region->length, page_size);
	struct shfi_pages *pages = calloc(1, sizeof(*pages) + count);

	if (pages) {
		pages->interval.start = start;
		pages->interval.end = start + count * page_size;
	}
	return pages;
}

void shfi_pages_watch(struct shfi_pages *pages, struct shfi_page_owner *owner,
		      struct shfi_key_entry *entry, uint32_t key)
{
	pthread_setspecific(registrant_key, &registrant_key);
	entry->pages = pages;
	pages->entry = entry;
	pages->key = key;
	pages->owner = owner;
	take_lock();
	watcher = getpid();
	pages->registration = hooks->registrations++;
	hooks->regions++;
	shfi_interval_add(&watched, &pages->interval);
	LIST_INSERT_HEAD(&owner->regions, pages, of_owner);
	drop_lock();
}

void shfi_pages_free(struct shfi_pages *pages)
{
	if (pages && pages->owner) {
		take_lock();
		shfi_interval_remove(&watched, &pages->interval);
		LIST_REMOVE(pages, of_owner);
		hooks->regions--;
		drop_lock();
	}
	free(pages);
}

void shfi_pages_free_all(struct shfi_page_owner *owner)
{
	struct shfi_pages *pages, *next;

	for (pages = LIST_FIRST(&owner->regions); pages; pages = next) {
		next = LIST_NEXT(pages, of_owner);
		shfi_pages_free(pages);
	}
}

/* Leaks the records: another thread may have been changing them at the time of the fork. */
void shfi_pages_forget(void)
{
	hooks->regions = 0;
	watched = NULL;
	presence_checks = 0;
	shfi_unlock(&lock);
}

void shfi_pages_disown(struct shfi_page_owner *owner)
{
	LIST_INIT(&owner->regions);
	owner->is_affected = false;
}
