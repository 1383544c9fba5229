/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The hooks by which the preload calls the provider in the same process. The embedded back end
 * cannot pin pages, so the provider has to hear of every call that unmaps or replaces a region's
 * pages. SHFI_ABI_VERSION covers this interface too, as both sides are checked against the service.
 */
#ifndef SHFI_HOOKS_H
#define SHFI_HOOKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum shfi_page_step {
	/* Before a call that may take the pages. One of the next two follows it. */
	SHFI_PAGES_LEAVING,
	SHFI_PAGES_GONE, /* which may also come alone */
	SHFI_PAGES_STAYED,
	/* Before and after a call that gives them the protection in @protection. */
	SHFI_PAGES_PROTECTING,
	SHFI_PAGES_PROTECTED,
	/* Around a call that may take any page: those that it leaves absent are gone. */
	SHFI_PAGES_NOTE_PRESENT,
	SHFI_PAGES_CHECK_PRESENT,
	/* Only asks whether there are regions. */
	SHFI_PAGES_ASK,
};

struct shfi_page_change {
	const char *call; /* its name, for messages */
	uintptr_t start, end; /* of whole pages */
	/*
	 * shfi_hooks.registrations as the call began. A later region has the new pages, and is left
	 * alone.
	 */
	uint64_t registrations;
	int protection;
};

struct ibv_comp_channel;
struct ibv_cq;

enum shfi_wait_result {
	SHFI_WAIT_OVER, /* whether or not there is an event to read */
	SHFI_WAIT_INTERRUPTED, /* as a read would have been */
	SHFI_WAIT_ORPHANED, /* the channel has no CQ any more, and may have been destroyed */
};

struct shfi_hooks {
	_Atomic uint64_t registrations;
	/* How many regions are watched; the hooks below are set before this rises. */
	atomic_uint regions;
	/* Returns false if no region has any of the pages. It calls no allocator. */
	bool (*_Atomic change_pages)(const struct shfi_page_change *change,
				     enum shfi_page_step step);
	/*
	 * May be NULL. Called with the real-time priority that a thread is about to get, because
	 * that thread may then keep the caller off its core. Called again afterwards, with zero.
	 */
	void (*_Atomic change_scheduling)(int priority);
	/*
	 * May be NULL. Called before a completion channel is read. It does not follow @channel. If it
	 * sets *@cq, that is the event, and there is nothing to read.
	 */
	enum shfi_wait_result (*_Atomic wait_for_event)(
		const struct ibv_comp_channel *channel, int fd,
		struct ibv_cq **cq);
	/* The list of the threads that the preload and the provider have started. */
	struct shfi_threads *_Atomic threads;
};

/* The preload exports a struct shfi_hooks by this name, and the provider fills it in. */
#define SHFI_HOOKS_SYMBOL "softhfi_hooks"

#endif
