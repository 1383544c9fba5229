// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Asks the back ends what is there. */
#include <arpa/inet.h>
#include <dirent.h>
#include <endian.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../fabric/attributes.h"
#include "../providers/softhfi/setup/command.h"
#include "cli.h"

#define VERBS_CLASS "/sys/class/infiniband_verbs"

static const char *const counter_names[SHFI_COUNTERS] = {
	[SHFI_COUNT_PIO_PACKETS] = "pio_packets",
	[SHFI_COUNT_PIO_BYTES] = "pio_bytes",
	[SHFI_COUNT_SDMA_PACKETS] = "sdma_packets",
	[SHFI_COUNT_SDMA_BYTES] = "sdma_bytes",
	[SHFI_COUNT_RX_PACKETS] = "rx_packets",
	[SHFI_COUNT_RX_BYTES] = "rx_bytes",
	[SHFI_COUNT_RX_REFUSED] = "rx_refused",
	[SHFI_COUNT_RETRIES] = "retries",
	[SHFI_COUNT_RNR_NAKS] = "rnr_naks",
	[SHFI_COUNT_DOORBELLS] = "doorbells",
	[SHFI_COUNT_LINK_HALTS] = "link_halts",
	[SHFI_COUNT_DATAGRAMS_DROPPED] = "datagrams_dropped",
	[SHFI_COUNT_DIRECT_REQUESTS] = "direct_requests",
	[SHFI_COUNT_DIRECT_BYTES] = "direct_bytes",
	[SHFI_COUNT_FETCHED_BYTES] = "fetched_bytes",
	[SHFI_COUNT_HELPED_BYTES] = "helped_bytes",
	[SHFI_COUNT_DUPLICATES] = "duplicates",
	[SHFI_COUNT_OUT_OF_SEQUENCE] = "out_of_sequence",
	[SHFI_COUNT_UDP_TX_PACKETS] = "udp_tx_packets",
	[SHFI_COUNT_UDP_TX_BYTES] = "udp_tx_bytes",
	[SHFI_COUNT_UDP_RX_PACKETS] = "udp_rx_packets",
	[SHFI_COUNT_UDP_RX_BYTES] = "udp_rx_bytes",
	[SHFI_COUNT_UDP_SEND_ERRORS] = "udp_send_errors",
	[SHFI_COUNT_UDP_MALFORMED] = "udp_malformed",
	[SHFI_COUNT_UDP_CORRUPT] = "udp_corrupt",
	[SHFI_COUNT_UDP_MISADDRESSED] = "udp_misaddressed",
	[SHFI_COUNT_EARLY_RESENDS] = "early_resends",
	[SHFI_COUNT_ECN_MARKS] = "ecn_marks",
	[SHFI_COUNT_CNPS_SENT] = "cnps_sent",
	[SHFI_COUNT_CNPS_RECEIVED] = "cnps_received",
	[SHFI_COUNT_SLOWDOWNS] = "slowdowns",
	[SHFI_COUNT_INJECTED_FAULTS] = "injected_faults",
};

/* The provider's commands end here, so this program needs no preload. */
int __wrap_ioctl(int fd, unsigned long request, void *argument);
int __wrap_ioctl(int fd, unsigned long request, void *argument)
{
	if (!shfi_is_connection(fd))
		return (int)syscall(SYS_ioctl, fd, request, argument);
	errno = shfi_forward_ioctl(fd, argument);
	return errno ? -1 : 0;
}

static json_t *describe_counters(const struct shfi_counters *counters)
{
	json_t *object = json_object();

	for (int i = 0; i < SHFI_COUNTERS; i++)
		json_object_set_new(
			object, counter_names[i],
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

	return json_pack("{sI ss ss sI}", "qpn", (json_int_t)qp->qpn, "type",
			 type_name(qp->type), "state",
			 states[MIN(qp->status.state, (uint32_t)IBV_QPS_ERR)],
			 "dest_qpn", (json_int_t)qp->status.dest_qpn);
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

static json_t *survey_processes(int fd)
{
	struct shfi_control request = { .op = SHFI_REPORT_ENDPOINT };
	struct shfi_endpoint_report report;
	json_t *processes = json_array();

	while (!shfi_control(fd, request, SHFI_BUFFER(report))) {
		json_array_append_new(
			processes,
			json_pack("{sI so sI sI so so}", "pid",
				  (json_int_t)report.pid, "command",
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
	struct shfi_cm_request request = { .command = SHFI_CM_FIND_LISTENER };
	json_t *listeners = json_array();
	struct shfi_cm_reply reply;

	while (!shfi_ask_cm(fd, &request, &reply)) {
		const union shfi_cm_address *address =
			&reply.out.listener.address;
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
				  reply.out.listener.port, "port_space",
				  port_space_name(
					  reply.out.listener.port_space)));
		request.in.listen.id = reply.out.listener.handle + 1;
	}
	return listeners;
}

/* Takes over @fd. */
static void survey_device(json_t *devices, int fd, const char *name)
{
	struct shfi_control request = { .op = SHFI_REPORT_DEVICE };
	struct shfi_device_report report;
	int problem = shfi_get_context(fd) ?:
			      shfi_control(fd, request, SHFI_BUFFER(report));

	if (problem)
		errx(EXIT_TROUBLE, "%s: %s", name, strerror(problem));
	json_array_append_new(
		devices,
		json_pack(
			"{ss ss so si so? so so}", "name", name, "back_end",
			report.embedded ? "embedded" : "module", "guid",
			json_sprintf("%016llx",
				     (unsigned long long)be64toh(
					     (SHFI_FORCE uint64_t)report.guid)),
			"lid", report.lid, "netdev",
			*report.netdev ?
				json_stringn(report.netdev,
					     strnlen(report.netdev,
						     sizeof(report.netdev))) :
				NULL,
			"counters", describe_counters(&report.counters),
			"processes", survey_processes(fd)));
	/* With the module they are the kernel's, and "rdma resource" has them. */
	if (report.embedded)
		json_object_set_new(
			json_array_get(devices, json_array_size(devices) - 1),
			"listeners", survey_listeners(fd));
	close(fd);
}

static void survey_node(json_t *devices, const char *node)
{
	char path[PATH_MAX], line[IBV_SYSFS_NAME_MAX];
	int fd;

	snprintf(path, sizeof(path), VERBS_CLASS "/%s/device/modalias", node);
	shfi_read_line(path, line, sizeof(line));
	if (strcmp(line, "platform:softhfi") != 0)
		return;
	snprintf(path, sizeof(path), VERBS_CLASS "/%s/ibdev", node);
	shfi_read_line(path, line, sizeof(line));
	snprintf(path, sizeof(path), "/dev/infiniband/%s", node);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		err(EXIT_TROUBLE, "%s", path);
	survey_device(devices, fd, line);
}

/* Under the preload this finds nothing: its nodes have no such parent. */
static void survey_module(json_t *devices)
{
	DIR *class = opendir(VERBS_CLASS);

	if (!class)
		return;
	for (struct dirent *entry; (entry = readdir(class));)
		survey_node(devices, entry->d_name);
	closedir(class);
}

static void survey_service(json_t *devices,
			   const struct shfi_fabric_path *fabric)
{
	int fd = shfi_connect(fabric, NULL);

	if (fd >= 0) {
		survey_device(devices, fd, SHFI_DEVICE_NAME);
	} else if (fd != -ENOENT && fd != -ECONNREFUSED && fd != -ENODEV) {
		shfi_explain_fabric(fabric, fd);
		exit(EXIT_TROUBLE);
	}
}

/* The RoCE devices are those of this network namespace. */
static void survey_embedded(json_t *devices, const char *chosen)
{
	struct shfi_fabric_path fabric;
	DIR *interfaces;
	char *tree;

	shfi_choose_fabric(&fabric, chosen);
	survey_service(devices, &fabric);
	shfi_choose_netdev(&fabric, "lo");
	tree = shfi_format("%s/%s" SHFI_TREE_SUFFIX, fabric.directory,
			   fabric.service);
	interfaces = opendir(tree);
	free(tree);
	if (!interfaces)
		return;
	for (struct dirent *entry; (entry = readdir(interfaces));) {
		shfi_choose_netdev(&fabric, entry->d_name);
		survey_service(devices, &fabric);
	}
	closedir(interfaces);
}

json_t *shfi_survey(const char *fabric)
{
	json_t *devices = json_array();

	if (!fabric)
		survey_module(devices);
	survey_embedded(devices, fabric ?: getenv(SHFI_FABRIC_VARIABLE));
	return devices;
}
