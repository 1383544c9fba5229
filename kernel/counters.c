// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A port's counters, for sysfs and "rdma statistic". */
#include <rdma/ib_pma.h>

#include "../fabric/counters.h"
#include "softhfi.h"

/* Where a performance MAD's attribute begins, in its data. */
#define PMA_OFFSET 40

static struct rdma_stat_desc descriptions[SHFI_COUNTERS];

static struct rdma_hw_stats *shfi_alloc_hw_port_stats(struct ib_device *ib,
						      u32 port)
{
	for (int counter = 0; counter < SHFI_COUNTERS; counter++)
		descriptions[counter].name = shfi_counter_name(counter);
	return rdma_alloc_hw_stats_struct(descriptions, SHFI_COUNTERS,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static void read_counters(struct ib_device *ib, u32 port,
			  struct shfi_counters *counters)
{
	LOCKED(shfi_port_counters(to_fabric_device(ib), port, counters));
}

static int shfi_get_hw_stats(struct ib_device *ib, struct rdma_hw_stats *stats,
			     u32 port, int index)
{
	struct shfi_counters counters;

	if (!port)
		return -EINVAL;
	read_counters(ib, port, &counters);
	memcpy(stats->value, counters.value,
	       SHFI_COUNTERS * sizeof(*stats->value));
	return SHFI_COUNTERS;
}

/* The fields of PortCounters saturate instead of wrapping. */
static void put_short_counters(struct ib_pma_portcounters *to,
			       const struct shfi_standard_counters *from)
{
	to->port_xmit_discards =
		cpu_to_be16(min_t(u64, from->port_xmit_discards, U16_MAX));
	to->port_rcv_errors =
		cpu_to_be16(min_t(u64, from->port_rcv_errors, U16_MAX));
	to->port_xmit_constraint_errors =
		min_t(u64, from->port_xmit_constraint_errors, U8_MAX);
	to->port_rcv_constraint_errors =
		min_t(u64, from->port_rcv_constraint_errors, U8_MAX);
}

static void put_long_counters(struct ib_pma_portcounters_ext *to,
			      const struct shfi_standard_counters *from)
{
	to->port_xmit_data = cpu_to_be64(from->port_xmit_data);
	to->port_rcv_data = cpu_to_be64(from->port_rcv_data);
	to->port_xmit_packets = cpu_to_be64(from->port_xmit_packets);
	to->port_rcv_packets = cpu_to_be64(from->port_rcv_packets);
}

/* The core asks for the standard counters as a performance manager would. */
static int shfi_process_mad(struct ib_device *ib, int flags, u32 port,
			    const struct ib_wc *wc, const struct ib_grh *grh,
			    const struct ib_mad *in, struct ib_mad *out,
			    size_t *out_size, u16 *out_pkey_index)
{
	void *answer = out->data + PMA_OFFSET;
	struct shfi_standard_counters standard;
	struct shfi_counters counters;

	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET ||
	    !rdma_is_port_valid(ib, port))
		return IB_MAD_RESULT_SUCCESS;
	read_counters(ib, port, &counters);
	standard = shfi_standard_counters(&counters);
	*out = (struct ib_mad){ .mad_hdr = in->mad_hdr };
	out->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		((struct ib_class_port_info *)answer)->capability_mask =
			IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF;
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		put_short_counters(answer, &standard);
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		put_long_counters(answer, &standard);
	else
		out->mad_hdr.status = cpu_to_be16(
			IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops shfi_counter_ops = {
	.alloc_hw_port_stats = shfi_alloc_hw_port_stats,
	.get_hw_stats = shfi_get_hw_stats,
	.process_mad = shfi_process_mad,
};
