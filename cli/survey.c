// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Asks the back ends what is there. */
#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../fabric/counters.h"
#include "../fabric/subnet/subnet.h"
#include "cli.h"
#include <common/command.h>

/* For a process that is stopped, the depths stay as they were. */
#define DEPTH_ATTEMPTS 200
#define DEPTH_PAUSE_US 500

static json_t *describe_counters(const struct shfi_counters *counters)
{
	json_t *object = json_object();

	for (int i = 0; i < SHFI_COUNTERS; i++)
		json_object_set_new(
			object, shfi_counter_name(i),
			json_integer((json_int_t)counters->value[i]));
	return object;
}

static const char *type_name(uint32_t type)
{
	static const char *const names[] = {
		[IBV_QPT_RC] = "RC", [IBV_QPT_UC] = "UC", [IBV_QPT_UD] = "UD"
	};

	return (type < ARRAY_SIZE(names) ? names[type] : NULL) ?: "XRC";
}

static json_t *describe_qp(const struct shfi_qp_report *qp)
{
	static const char *const states[] = { "RESET", "INIT", "RTR", "RTS",
					      "SQD",   "SQE",  "ERR" };

	return json_pack("{sI ss ss sI sI sI sI sI}", "qpn",
			 (json_int_t)qp->qpn, "type", type_name(qp->type),
			 "state",
			 states[MIN(qp->status.state, (uint32_t)IBV_QPS_ERR)],
			 "dest_qpn", (json_int_t)qp->status.dest_qpn,
			 "sq_depth", (json_int_t)qp->status.sq_depth,
			 "rq_depth", (json_int_t)qp->status.rq_depth, "retries",
			 (json_int_t)qp->status.retries, "rnr_naks",
			 (json_int_t)qp->status.rnr_naks);
}

static json_t *survey_qps(int fd, uint32_t endpoint)
{
	struct shfi_control request = { .op = SHFI_REPORT_QPS,
					.endpoint = endpoint };
	struct shfi_qps_report report;
	json_t *qps = json_array();

	while (!shfi_control(fd, request, SHFI_BUFFER(report)) &&
	       report.count) {
		for (uint32_t i = 0;
		     i < MIN(report.count, (uint32_t)SHFI_QPS_PER_REPORT); i++)
			json_array_append_new(qps, describe_qp(&report.qps[i]));
		request.first_slot = report.next_slot;
	}
	return qps;
}

/* Null for a process out of sight, or whose name is not UTF-8. */
static json_t *command_of(uint32_t pid)
{
	char path[64], name[64];

	snprintf(path, sizeof(path), "/proc/%u/comm", pid);
	shfi_read_line(path, name, sizeof(name));
	return (*name ? json_string(name) : NULL) ?: json_null();
}

/* Asks a process to publish its queue depths. Doing so unasked would slow every work request. */
static void await_depths(int fd, uint32_t endpoint)
{
	struct shfi_control request = { .op = SHFI_WANT_DEPTHS,
					.endpoint = endpoint };
	struct shfi_endpoint_report report;

	if (shfi_control(fd, request, (struct shfi_buffer){}))
		return;
	request.op = SHFI_REPORT_ENDPOINT;
	for (int attempt = 0;
	     attempt < DEPTH_ATTEMPTS &&
	     !shfi_control(fd, request, SHFI_BUFFER(report)) &&
	     report.endpoint == endpoint && report.wants_depths;
	     attempt++)
		usleep(DEPTH_PAUSE_US);
}

static json_t *survey_processes(int fd)
{
	struct shfi_control request = { .op = SHFI_REPORT_ENDPOINT };
	struct shfi_endpoint_report report;
	json_t *processes = json_array();

	while (!shfi_control(fd, request, SHFI_BUFFER(report))) {
		/* A process that has yet to answer the last request is not waited for again. */
		if (!report.wants_depths)
			await_depths(fd, report.endpoint);
		json_array_append_new(
			processes,
			json_pack("{sI sb so sI sI so so}", "pid",
				  (json_int_t)report.pid, "kernel",
				  report.is_kernel, "command",
				  command_of(report.pid), "uid",
				  (json_int_t)report.uid, "links",
				  (json_int_t)report.links, "counters",
				  describe_counters(&report.counters), "qps",
				  survey_qps(fd, report.endpoint)));
		request.endpoint = report.endpoint + 1;
	}
	return processes;
}

static const char *port_space_name(uint16_t port_space)
{
	switch (port_space) {
	case RDMA_PS_TCP:
		return "TCP";
	case RDMA_PS_UDP:
		return "UDP";
	case RDMA_PS_IB:
		return "IB";
	default:
		return "IPOIB";
	}
}

static json_t *survey_listeners(int fd)
{
	json_t *listeners = json_array();
	struct shfi_service_request request;
	struct shfi_answer answer;

	shfi_begin_request(&request, SHFI_DO_FIND_LISTENER);
	while (!shfi_exchange(fd, &request, &answer, NULL)) {
		const union shfi_cm_address *address = &answer.listener.address;
		char host[INET6_ADDRSTRLEN];

		if (address->family == AF_INET)
			inet_ntop(AF_INET, &address->ipv4.sin_addr, host,
				  sizeof(host));
		else
			inet_ntop(AF_INET6, shfi_cm_long_host(address), host,
				  sizeof(host));
		json_array_append_new(
			listeners,
			json_pack("{ss si ss}", "address", host, "port",
				  answer.listener.port, "port_space",
				  port_space_name(answer.listener.port_space)));
		request.place = answer.listener.place + 1;
	}
	return listeners;
}

static json_t *describe_pkeys(const struct shfi_port_settings *port)
{
	json_t *pkeys = json_array();
	int count = SHFI_PKEY_TABLE_LEN;

	while (count && !port->pkeys[count - 1])
		count--;
	for (int index = 0; index < count; index++)
		json_array_append_new(pkeys, json_integer(port->pkeys[index]));
	return pkeys;
}

static json_t *describe_guid(__be64 guid)
{
	return json_sprintf("%016llx", (unsigned long long)be64toh(
					       (SHFI_FORCE uint64_t)guid));
}

/* Null for a name that is empty. One that is not UTF-8 is kept as far as it is ASCII. */
static json_t *describe_name(char *name, size_t size)
{
	size_t length = strnlen(name, size);
	json_t *text = length ? json_stringn(name, length) : json_null();

	for (size_t i = 0; !text && i < length; i++)
		if (!isascii(name[i]))
			name[i] = '?';
	return text ?: json_stringn(name, length);
}

static json_t *describe_link(struct shfi_port_report *report)
{
	const struct shfi_port_settings *port = &report->settings;

	return json_pack(
		"{ss so ss si sI so si}", "cable",
		port->is_unplugged ? "out" : "in", "width",
		json_sprintf("%ux", shfi_lanes_of(port->width)), "speed",
		shfi_speed_name(port->speed), "mtu", shfi_mtu_bytes(port->mtu),
		"symbol_errors", (json_int_t)port->symbol_errors, "peer",
		describe_name(report->peer_node, sizeof(report->peer_node)),
		"peer_port", report->peer_number);
}

static json_t *describe_port(uint32_t number, struct shfi_port_report *report)
{
	static const char *const states[] = { "down", "down", "init", "armed",
					      "up" };
	const struct shfi_port_settings *port = &report->settings;

	return json_pack("{si ss so si si so sb so so*}", "port", number,
			 "state", states[port->state % ARRAY_SIZE(states)],
			 "guid", describe_guid(report->guid), "lid", port->lid,
			 "lmc", port->lmc, "pkeys", describe_pkeys(port),
			 "congestion_control", port->controls_congestion,
			 "link", describe_link(report), "counters",
			 report->is_of_switch ?
				 NULL :
				 describe_counters(&report->counters));
}

json_t *shfi_survey_ports(int fd, const char *node)
{
	struct shfi_control request = { .op = SHFI_REPORT_PORT,
					.port.number = 1 };
	struct shfi_port_report report;
	json_t *ports = json_array();

	snprintf(request.port.node, sizeof(request.port.node), "%s", node);
	for (; !shfi_control(fd, request, SHFI_BUFFER(report));
	     request.port.number++)
		json_array_append_new(ports, describe_port(request.port.number,
							   &report));
	return ports;
}

static void survey_device(int fd, const char *name, void *devices)
{
	struct shfi_control request = { .op = SHFI_REPORT_DEVICE };
	struct shfi_device_report report;
	int problem = shfi_control(fd, request, SHFI_BUFFER(report));
	json_t *ports = shfi_survey_ports(fd, ""), *device;

	if (problem)
		errx(EXIT_TROUBLE, "%s: %s", name, strerror(problem));
	device = json_pack(
		"{ss ss so sO? so so so so so}", "name", name, "back_end",
		report.embedded ? "embedded" : "module", "guid",
		describe_guid(report.guid), "lid",
		json_object_get(json_array_get(ports, 0), "lid"), "netdev",
		describe_name(report.netdev, sizeof(report.netdev)), "node",
		describe_name(report.node, sizeof(report.node)), "ports", ports,
		"counters", describe_counters(&report.counters), "processes",
		survey_processes(fd));
	/* With the module, listeners are the kernel's, and "rdma resource" shows them. */
	if (report.embedded)
		json_object_set_new(device, "listeners", survey_listeners(fd));
	json_array_append_new(devices, device);
}

json_t *shfi_survey(const char *fabric)
{
	json_t *devices = json_array();

	shfi_for_each_device(fabric, true, survey_device, devices);
	return devices;
}
