// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What "softhfi stat" shows, read from the memory where providers publish it. */
#include "fabric.h"

static void add_counters_at(struct shfi_file *memory, __u64 offset,
			    struct shfi_counters *sum)
{
	struct shfi_counters part;

	shfi_memory_read(memory, offset, &part, sizeof(part));
	for (int counter = 0; counter < SHFI_COUNTERS; counter++)
		sum->value[counter] += part.value[counter];
}

void shfi_fabric_add_counters(const struct shfi_fabric_endpoint *endpoint,
			      struct shfi_counters *sum)
{
	struct shfi_file *memory = endpoint->numbers.memory;
	__u32 lanes;

	shfi_memory_read(memory,
			 offsetof(struct shfi_endpoint_memory, lanes_used),
			 &lanes, sizeof(lanes));
	for (__u32 i = 0; i < lanes && i < SHFI_MAX_LANES; i++)
		add_counters_at(memory,
				offsetof(struct shfi_endpoint_memory, lanes) +
					i * sizeof(*sum),
				sum);
	add_counters_at(memory, offsetof(struct shfi_endpoint_memory, udp),
			sum);
}

void shfi_fabric_qp_status(const struct shfi_fabric_qp *qp,
			   struct shfi_qp_status *status)
{
	__u64 offset = offsetof(struct shfi_endpoint_memory, qps) +
		       qp->slot * sizeof(*status);

	if (qp->type == SHFI_QPT_XRC_TARGET)
		offset = offsetof(struct shfi_xrcd_memory, slots) +
			 qp->slot * sizeof(struct shfi_target_slot);
	shfi_memory_read(qp->owner->memory, offset, status, sizeof(*status));
}

int shfi_fabric_report_device(struct shfi_fabric_device *device,
			      struct shfi_call *call)
{
	struct shfi_device_report *report = &call->resp.device;
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	report->guid = device->guid;
	report->lid = SHFI_LID_OF(device);
	report->embedded = device->fabric->embedded;
	memcpy(report->netdev, device->netdev, sizeof(report->netdev));
	report->counters = device->past;
	shfi_table_for_each(&device->fabric->endpoints, id, endpoint)
		if (endpoint->context->device == device)
			shfi_fabric_add_counters(endpoint, &report->counters);
	call->resp_size = sizeof(*report);
	return 0;
}

static bool may_see(const struct shfi_call *call,
		    const struct shfi_fabric_endpoint *endpoint)
{
	return !call->uid || call->uid == endpoint->uid;
}

int shfi_fabric_report_endpoint(struct shfi_fabric_device *device,
				struct shfi_call *call)
{
	struct shfi_endpoint_report *report = &call->resp.endpoint;
	struct shfi_fabric_endpoint *endpoint;
	__u32 id = call->request.endpoint;

	while ((endpoint = shfi_table_find(&device->fabric->endpoints, &id)) &&
	       (endpoint->context->device != device ||
		!may_see(call, endpoint)))
		id++;
	if (!endpoint)
		return -ENOENT;
	report->endpoint = id;
	report->pid = endpoint->pid;
	report->uid = endpoint->uid;
	report->links = endpoint->links.count;
	shfi_fabric_add_counters(endpoint, &report->counters);
	call->resp_size = sizeof(*report);
	return 0;
}

int shfi_fabric_report_qps(struct shfi_fabric *fabric, struct shfi_call *call)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&fabric->endpoints, call->request.endpoint);
	struct shfi_qps_report *report = &call->resp.qps;
	struct shfi_fabric_qp *qp;

	if (!endpoint || !may_see(call, endpoint))
		return -ENOENT;
	report->next_slot = call->request.first_slot;
	while (report->count < SHFI_QPS_PER_REPORT &&
	       (qp = shfi_table_find(&endpoint->numbers.qps,
				     &report->next_slot))) {
		struct shfi_qp_report *entry = &report->qps[report->count];

		report->next_slot++;
		if (qp->type == SHFI_QPT_SRQ)
			continue;
		entry->qpn = qp->qpn;
		entry->type = qp->type;
		shfi_fabric_qp_status(qp, &entry->status);
		report->count++;
	}
	call->resp_size = sizeof(*report);
	return 0;
}
