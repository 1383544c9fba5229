// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What "softhfi stat" shows, read from the memory where providers publish it. */
#include "subnet/management.h"

#define FIELD(name) offsetof(struct shfi_endpoint_memory, name)

static __u32 read_word(const struct shfi_fabric_endpoint *endpoint,
		       __u64 offset)
{
	__u32 word;

	shfi_memory_read(endpoint->numbers.memory, offset, &word, sizeof(word));
	return word;
}

static void add(struct shfi_counters *sum, const struct shfi_counters *part)
{
	for (int counter = 0; counter < SHFI_COUNTERS; counter++)
		sum->value[counter] += part->value[counter];
}

/* The endpoint writes these counts itself, so they are held to what its links could need. */

__u32 shfi_counted_paths(const struct shfi_fabric_endpoint *endpoint)
{
	__u32 paths = read_word(endpoint, FIELD(paths_used));
	__u32 most = (endpoint->links_ever + SHFI_ROCE_CHANNELS / SHFI_LANES) *
		     SHFI_COUNTED_PATHS_PER_LINK;

	most = most < SHFI_MAX_COUNTED_PATHS ? most :
					       SHFI_MAX_COUNTED_PATHS - 1;
	return paths < most ? paths : most;
}

static __u32 counted_lanes(const struct shfi_fabric_endpoint *endpoint)
{
	__u32 lanes = read_word(endpoint, FIELD(lanes_used));
	__u32 most = SHFI_ROCE_CHANNELS + endpoint->links_ever * SHFI_LANES;

	most = most < SHFI_MAX_LANES ? most : SHFI_MAX_LANES;
	return lanes < most ? lanes : most;
}

bool shfi_read_counted_path(const struct shfi_fabric_endpoint *endpoint,
			    __u32 slot, struct shfi_path_counters *path)
{
	const struct shfi_fabric_device *device = endpoint->context->device;

	shfi_memory_read(endpoint->numbers.memory,
			 FIELD(paths) + slot * sizeof(*path), path,
			 sizeof(*path));
	return path->key.is_valid &&
	       shfi_device_has_port(device,
				    path->key.source - device->first_port + 1);
}

/* What the endpoint has counted for its device's port @number. */
static void add_counters(const struct shfi_fabric_endpoint *endpoint,
			 __u32 number, bool only_violations,
			 struct shfi_counters *sum)
{
	__u32 port = endpoint->context->device->first_port + number - 1;
	__u32 lanes = counted_lanes(endpoint),
	      paths = only_violations ? 0 : shfi_counted_paths(endpoint);
	struct shfi_path_counters part;

	for (__u32 lane = 0; lane < lanes; lane++) {
		shfi_memory_read(endpoint->numbers.memory,
				 FIELD(lanes) + ((number - 1) * SHFI_MAX_LANES +
						 lane) * sizeof(*sum),
				 &part.counters, sizeof(*sum));
		add(sum, &part.counters);
	}
	for (__u32 slot = 1; slot <= paths; slot++)
		if (shfi_read_counted_path(endpoint, slot, &part) &&
		    part.key.source == port)
			add(sum, &part.counters);
}

void shfi_fabric_keep_counters(const struct shfi_fabric_endpoint *endpoint)
{
	struct shfi_fabric_device *device = endpoint->context->device;

	shfi_account_last_traffic(endpoint);
	for (__u32 number = 1; number <= device->ports; number++)
		add_counters(endpoint, number, false,
			     &device->past[number - 1]);
}

static void add_port(struct shfi_fabric_device *device, __u32 number,
		     bool only_violations, struct shfi_counters *sum)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	if (!only_violations)
		shfi_account_traffic(device->fabric);
	add(sum, &device->past[number - 1]);
	shfi_table_for_each(&device->fabric->endpoints, id, endpoint)
		if (endpoint->context->device == device &&
		    (!only_violations ||
		     read_word(endpoint, FIELD(has_violations))))
			add_counters(endpoint, number, only_violations, sum);
}

void shfi_port_counters(struct shfi_fabric_device *device, __u32 number,
			struct shfi_counters *counters)
{
	memset(counters, 0, sizeof(*counters));
	add_port(device, number, false, counters);
}

void shfi_port_violations(struct shfi_fabric_device *device, __u32 number,
			  __u32 *pkey, __u32 *qkey)
{
	struct shfi_counters sum = {};

	add_port(device, number, true, &sum);
	*pkey = sum.value[SHFI_COUNT_RX_BAD_PKEY];
	*qkey = sum.value[SHFI_COUNT_RX_BAD_QKEY];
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

	report->guid = device->guid;
	report->ports = device->ports;
	report->embedded = device->fabric->embedded;
	memcpy(report->netdev, device->netdev, sizeof(report->netdev));
	if (device->fabric->subnet->topology)
		memcpy(report->node, shfi_device_description(device),
		       sizeof(report->node));
	for (__u32 number = 1; number <= device->ports; number++)
		add_port(device, number, false, &report->counters);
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
	report->is_kernel = endpoint->context->is_kernel;
	report->links = endpoint->links.count;
	report->wants_depths = !!read_word(endpoint, FIELD(wants_depths));
	for (__u32 number = 1; number <= device->ports; number++)
		add_counters(endpoint, number, false, &report->counters);
	call->resp_size = sizeof(*report);
	return 0;
}

int shfi_fabric_want_depths(struct shfi_fabric *fabric, struct shfi_call *call)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&fabric->endpoints, call->request.endpoint);

	if (!endpoint || !may_see(call, endpoint))
		return -ENOENT;
	shfi_memory_set(endpoint->numbers.memory, FIELD(wants_depths), true);
	shfi_doorbell_ring(endpoint->notice);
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
