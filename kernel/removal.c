// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * When a device is removed, the core destroys its users' regions, and their pages are unmapped from
 * the apertures. So the providers are first given time to fail their QPs and stop copying.
 */
#include <linux/delay.h>

#include "softhfi.h"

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
	mutex_lock(&shfi_fabric_mutex);
	to_fabric_device(ib)->gone = false;
	to_shfi_device(ib)->takes_events = true;
	mutex_unlock(&shfi_fabric_mutex);
	return 0;
}

static void on_device_removed(struct ib_device *ib, void *unused)
{
	struct shfi_fabric_device *device = to_fabric_device(ib);
	unsigned long deadline = jiffies + STOP_TIMEOUT;
	bool has_stopped;

	LOCKED(to_shfi_device(ib)->takes_events = false);
	LOCKED(shfi_device_stop(device));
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
