/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the provider asks of the reporter: the library that takes stacks and writes the reports of
 * --check. It is apart so that only a checked program loads libdw and jansson.
 */
#ifndef SHFI_COMMON_REPORTER_H
#define SHFI_COMMON_REPORTER_H

#include "misuse.h"

#define SHFI_REPORTER_NAME "libsofthfi-check.so"
#define SHFI_REPORTER_SYMBOL "softhfi_reporter"

/* So long a wait is taken for one that will never end. */
#define SHFI_STUCK_MS 1200

/* It lasts as long as the process. */
struct shfi_stack;

struct shfi_finding {
	enum shfi_misuse kind;
	bool is_error;
	/* Each label ends with "at". The first that has a stack is the place. */
	struct {
		const char *label;
		const struct shfi_stack *stack;
	} calls[3];
	char text[320];
};

struct shfi_stuck_call;

struct shfi_reporter {
	uint32_t abi_version;

	/* Reads the settings, once. Returns what is wrong with them, or NULL. */
	const char *(*start)(void);

	/* The caller's stack, or NULL. It takes no lock and calls no allocator. */
	const struct shfi_stack *(*capture)(void);

	/* Only queues the finding, so any lock may be held. Returns true if its place is new. */
	bool (*file)(const struct shfi_finding *finding);
	/* Writes the reports that are queued. With no spin lock held, as it can take long. */
	void (*flush)(void);

	/* Around a wait that may never end. The finding is reported if that lasts. */
	struct shfi_stuck_call *(*begin_wait)(
		const struct shfi_finding *finding);
	void (*end_wait)(struct shfi_stuck_call *call);

	/* The rest work only if the library has been preloaded. */

	/* Where the last event of a CQ, QP or SRQ was read, or NULL. */
	const struct shfi_stack *(*event_read_at)(const void *object);
	/* Where a thread is in ibv_get_cq_event() for the channel @fd, or has been after @since; or NULL. */
	const struct shfi_stack *(*event_awaited_at)(int fd, uint64_t since);
	/* The provider sets this. It is called before each free(). */
	void (*_Atomic before_free)(void *block);
};

#endif
