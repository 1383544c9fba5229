// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * When a device is removed, the core destroys its users' regions, and their pages are unmapped from
 * the apertures. So the providers are first given time to fail their QPs and stop copying.
 */
#include <linux/delay.h>

#include "management.h"

/*
 * A stopped process never answers. When it resumes, its provider's fault handler catches the access
 * to the missing pages.
 */
#define STOP_TIMEOUT HZ

/* A device that moves to another network namespace is removed, and added again. */
static int on_device_added(struct ib_device *ib)
{
	if (ib->ops.driver_id != SHFI_DRIVER_ID)
		return -EOPNOTSUPP;
	shfi_lock_fabric();
	to_fabric_device(ib)->gone = false;
	shfi_allow_port_events(to_shfi_device(ib), true);
	shfi_unlock_fabric();
	return 0;
}

/* ib_umad says nothing of a subnet manager that loses its device. */
static void withdraw(struct shfi_fabric_device *device)
{
	shfi_allow_port_events(from_fabric_device(device), false);
	for (u32 port = 0; !device->ifindex && port < device->ports; port++)
		shfi_port_set_capabilities(device->fabric,
					   device->first_port + port, 0,
					   SHFI_PORT_IS_SM);
	shfi_device_stop(device);
}

void shfi_announce_removal(struct shfi_device *device)
{
	device->stop_deadline = jiffies + STOP_TIMEOUT;
	LOCKED(shfi_device_stop(&device->fabric));
}

static void on_device_removed(struct ib_device *ib, void *unused)
{
	struct shfi_fabric_device *device = to_fabric_device(ib);
	unsigned long deadline = to_shfi_device(ib)->stop_deadline ?:
					 jiffies + STOP_TIMEOUT;
	bool has_stopped;

	LOCKED(withdraw(device));
	for (;;) {
		LOCKED(has_stopped = shfi_device_has_stopped(device));
		if (has_stopped || time_after(jiffies, deadline))
			return;
		usleep_range(500, 1000);
	}
}

/* The core removes clients in reverse order of registration, so this one runs before uverbs. */
struct ib_client shfi_removal_client = {
	.name = "softhfi",
	.add = on_device_added,
	.remove = on_device_removed,
	.no_kverbs_req = true,
};
