/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * What the lower layers show of themselves under --check and --worst-case, which check/ implements.
 * Each call is on a path that has already left the fast one.
 */
#ifndef SHFI_UTIL_OBSERVER_H
#define SHFI_UTIL_OBSERVER_H

#include <common/reporter.h>

struct shfi_key_entry;
struct shfi_packet;
struct shfi_qp;
struct shfi_send_wqe;

/* Constant once a device is open. */
extern struct shfi_modes {
	uint32_t checks, provokes; /* a bit for each enum shfi_misuse */
	uint64_t seed;
	uint32_t rkey_flip; /* the bits by which a region's rkey differs from its lkey */
} shfi_modes;

static inline bool shfi_checks(enum shfi_misuse kind)
{
	return shfi_modes.checks >> kind & 1;
}

static inline bool shfi_provokes(enum shfi_misuse kind)
{
	return shfi_modes.provokes >> kind & 1;
}

enum shfi_verdict {
	SHFI_WARNING,
	SHFI_ERROR,
	/* Of the verb that this thread is in. */
	SHFI_CALLERS_WARNING,
	SHFI_CALLERS_ERROR,
};

enum shfi_landing {
	SHFI_LANDED,
	SHFI_LANDING, /* the packet has to be received again */
	SHFI_NOT_LANDED,
};

/* Any of these may be called with a channel or a QP locked. */
struct shfi_observer {
	__attribute__((format(printf, 4, 5))) void (*misuse)(
		enum shfi_misuse kind, enum shfi_verdict verdict,
		const struct shfi_qp *qp, const char *format, ...);
	/* The caller's stack, or NULL. It calls no allocator. */
	const struct shfi_stack *(*capture)(void);

	/* The request at the head of the send queue is being posted; or there is no place for one at @position. */
	void (*post)(struct shfi_qp *qp, struct shfi_send_wqe *wqe);
	void (*overflow)(struct shfi_qp *qp, uint32_t position);

	/* A key of @region has been used in the place of its other one. */
	void (*wrong_key)(const struct shfi_key_entry *region, bool by_peer);
	/* A page of @region is needed, which @call has given back. */
	void (*stale)(const struct shfi_key_entry *region, const char *call,
		      const struct shfi_stack *stack);
	/* The device is about to write memory, or to read it for a peer. Returns the address to use. */
	void *(*reach)(const struct shfi_key_entry *region, void *address,
		       uint64_t length, uint32_t access);

	/* Copies a packet of a WRITE to @target. */
	enum shfi_landing (*land)(struct shfi_qp *qp,
				  const struct shfi_packet *packet,
				  char *target);
	/* How long the response to a READ is to wait. */
	uint64_t (*response_delay)(struct shfi_qp *qp);

	/* Around the wait for @count events of an object that is being destroyed.  */
	struct shfi_stuck_call *(*begin_wait)(const char *name,
					      const void *object,
					      uint32_t count);
	void (*end_wait)(struct shfi_stuck_call *call);
};

/* NULL unless one of the modes is on. */
extern const struct shfi_observer *shfi_observer;

#define shfi_note_misuse(kind, ...)                               \
	do {                                                      \
		if (unlikely(shfi_checks(kind)))                  \
			shfi_observer->misuse(kind, __VA_ARGS__); \
	} while (0)

#endif
