// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A port's own counters, for sysfs and "rdma statistic". The PMA has the standard ones. */
#include "../fabric/counters.h"
#include "softhfi.h"

static struct rdma_stat_desc descriptions[SHFI_COUNTERS];

static struct rdma_hw_stats *shfi_alloc_hw_port_stats(struct ib_device *ib,
						      u32 port)
{
	for (int counter = 0; counter < SHFI_COUNTERS; counter++)
		descriptions[counter].name = shfi_counter_name(counter);
	return rdma_alloc_hw_stats_struct(descriptions, SHFI_COUNTERS,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static int shfi_get_hw_stats(struct ib_device *ib, struct rdma_hw_stats *stats,
			     u32 port, int index)
{
	struct shfi_counters counters;

	if (!port)
		return -EINVAL;
	LOCKED(shfi_port_counters(to_fabric_device(ib), port, &counters));
	memcpy(stats->value, counters.value,
	       SHFI_COUNTERS * sizeof(*stats->value));
	return SHFI_COUNTERS;
}

const struct ib_device_ops shfi_counter_ops = {
	.alloc_hw_port_stats = shfi_alloc_hw_port_stats,
	.get_hw_stats = shfi_get_hw_stats,
};
