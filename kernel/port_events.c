// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The events of InfiniBand ports. The core makes each event a work item of its own, and those can pass one
 * another. One change may raise both PORT_ERR and PORT_ACTIVE, so each is given only once the last is done.
 */
#include "softhfi.h"

struct port_events {
	struct list_head entry;
	struct shfi_device *device;
	u32 number, events;
};

/* Oldest first. Guarded by the fabric's mutex. */
static LIST_HEAD(pending);

/* Returns false if there is none. A change of GID comes first, as it makes the core read the table again. */
static bool dispatch_next(void)
{
	struct port_events *next;
	struct ib_event event;

	if (list_empty(&pending))
		return false;
	next = list_first_entry(&pending, struct port_events, entry);
	event = (struct ib_event){ .device = &next->device->ib,
				   .element.port_num = next->number,
				   .event = __fls(next->events) };
	if (next->device->takes_events)
		ib_dispatch_event(&event);
	else
		next->device->missed_events[next->number - 1] |=
			BIT(event.event);
	next->events ^= BIT(event.event);
	if (!next->events) {
		list_del(&next->entry);
		kfree(next);
	}
	return true;
}

static void dispatch_all(struct work_struct *work)
{
	bool has_dispatched;

	do {
		LOCKED(has_dispatched = dispatch_next());
		if (has_dispatched)
			flush_workqueue(ib_wq);
	} while (has_dispatched);
}

static DECLARE_WORK(dispatching, dispatch_all);

void shfi_raise_port_events(struct shfi_fabric_device *device, u32 number,
			    u32 events)
{
	struct port_events *added =
		events ? kmalloc(sizeof(*added), GFP_KERNEL | __GFP_NOFAIL) :
			 NULL;

	if (!added)
		return;
	*added = (struct port_events){ .device = from_fabric_device(device),
				       .number = number,
				       .events = events };
	list_add_tail(&added->entry, &pending);
	queue_work(system_long_wq, &dispatching);
}

void shfi_allow_port_events(struct shfi_device *device, bool is_allowed)
{
	device->takes_events = is_allowed;
	for (u32 number = 1; is_allowed && number <= device->fabric.ports;
	     number++) {
		u32 events = device->missed_events[number - 1];

		if (!shfi_port_is_active(&device->fabric, number))
			events &= ~BIT(IB_EVENT_PORT_ACTIVE);
		device->missed_events[number - 1] = 0;
		shfi_raise_port_events(&device->fabric, number, events);
	}
}

void shfi_flush_port_events(void)
{
	flush_work(&dispatching);
}
