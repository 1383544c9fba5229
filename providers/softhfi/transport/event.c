// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "event.h"

#include "../util/lock.h"

/* A thread's events form a circle, in which the newest points to the oldest. */
struct shfi_queued_event {
	struct shfi_queued_event *next;
	struct shfi_event_source *source;
	struct shfi_event event;
};

SHFI_THREAD_LOCAL struct shfi_queued_event *shfi_newest_event;

SHFI_SIDE_PATH bool shfi_try_queue_event(struct shfi_event_source *source,
					 uint32_t type, uint32_t target_qpn)
{
	struct shfi_event event = { type, target_qpn };
	struct shfi_queued_event *queued = malloc(sizeof(*queued));

	if (!queued)
		return false;
	source->queued++;
	*queued = (struct shfi_queued_event){ queued, source, event };
	if (shfi_newest_event) {
		queued->next = shfi_newest_event->next;
		shfi_newest_event->next = queued;
	}
	shfi_newest_event = queued;
	return true;
}

SHFI_SIDE_PATH void shfi_queue_event(struct shfi_event_source *source,
				     uint32_t type, uint32_t target_qpn)
{
	/* With no memory, holding up the lock's other users is better than losing the event. */
	if (!shfi_try_queue_event(source, type, target_qpn))
		source->deliver(source,
				(struct shfi_event){ type, target_qpn });
}

SHFI_SIDE_PATH void shfi_deliver_queued_events(void)
{
	struct shfi_queued_event *queued = shfi_newest_event->next, *next;

	shfi_newest_event->next = NULL;
	for (shfi_newest_event = NULL; queued; queued = next) {
		next = queued->next;
		queued->source->deliver(queued->source, queued->event);
		/* Sequentially consistent: pairs with shfi_await_events(). */
		queued->source->queued--;
		free(queued);
	}
}

void shfi_await_events(struct shfi_event_source *source)
{
	for (unsigned int attempt = 0; source->queued; attempt++)
		shfi_back_off(attempt);
}
