/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Completion events and asynchronous events. They are raised under a channel's lock, but
 * delivering one is a call to the back end, which can block. So a thread queues the events
 * that it raises, and delivers them once it holds no spin lock.
 */
#ifndef SHFI_TRANSPORT_EVENT_H
#define SHFI_TRANSPORT_EVENT_H

#include <common/compiler.h>
#include <rdma/softhfi-abi.h>

/* Part of a CQ, an SRQ or a QP. */
struct shfi_event_source {
	void (*deliver)(struct shfi_event_source *source,
			struct shfi_event event);
	atomic_uint queued; /* by all threads */
};

extern SHFI_THREAD_LOCAL struct shfi_queued_event *shfi_newest_event;

/* @target_qpn is that of an XRC target whose event this is, or zero. */
void shfi_queue_event(struct shfi_event_source *source, uint32_t type,
		      uint32_t target_qpn);
/* For an event that must not be delivered under the lock. Returns false if there is no memory. */
bool shfi_try_queue_event(struct shfi_event_source *source, uint32_t type,
			  uint32_t target_qpn);

void shfi_deliver_queued_events(void);

static inline void shfi_deliver_events(void)
{
	if (unlikely(shfi_newest_event))
		shfi_deliver_queued_events();
}

/* Before the object is destroyed: waits until other threads have delivered its events. */
void shfi_await_events(struct shfi_event_source *source);

#endif
