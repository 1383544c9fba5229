// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "stat": prints the survey, for people or as JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"

#define WATCH_INTERVAL 1
#define CLEAR_SCREEN "\033[H\033[2J"

static void print_udp_counters(json_t *counters, const char *indent)
{
	printf("%ssent by UDP   %12lld packets %16lld bytes\n", indent,
	       shfi_number(counters, "udp_tx_packets"),
	       shfi_number(counters, "udp_tx_bytes"));
	printf("%scame by UDP   %12lld packets %16lld bytes\n", indent,
	       shfi_number(counters, "udp_rx_packets"),
	       shfi_number(counters, "udp_rx_bytes"));
	printf("%ssend errors %lld, malformed %lld, corrupt %lld, misaddressed %lld, duplicates %lld, out of sequence %lld\n",
	       indent, shfi_number(counters, "udp_send_errors"),
	       shfi_number(counters, "udp_malformed"),
	       shfi_number(counters, "udp_corrupt"),
	       shfi_number(counters, "udp_misaddressed"),
	       shfi_number(counters, "duplicates"),
	       shfi_number(counters, "out_of_sequence"));
	printf("%searly resends %lld, ECN marks %lld, CNPs sent %lld, CNPs received %lld, slowdowns %lld\n",
	       indent, shfi_number(counters, "early_resends"),
	       shfi_number(counters, "ecn_marks"),
	       shfi_number(counters, "cnps_sent"),
	       shfi_number(counters, "cnps_received"),
	       shfi_number(counters, "slowdowns"));
}

/* These are shown only once they have happened. */
static void print_rarities(json_t *counters, const char *indent)
{
	static const char *const rarities[][2] = {
		{ "injected_faults", "injected faults" },
		{ "migrations", "path migrations" },
		{ "tx_no_path", "not sent, for want of a path" },
		{ "tx_bad_pkey", "not sent, for want of a P_Key" },
		{ "rx_wrong_path", "dropped, for their path" },
		{ "rx_bad_pkey", "dropped, for their P_Key" },
		{ "rx_bad_qkey", "dropped, for their Q_Key" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rarities); i++)
		if (shfi_number(counters, rarities[i][0]))
			printf("%s%s %lld\n", indent, rarities[i][1],
			       shfi_number(counters, rarities[i][0]));
}

static void print_counters(json_t *owner, const char *indent, bool is_roce)
{
	json_t *counters = json_object_get(owner, "counters");

	printf("%ssent by PIO   %12lld packets %16lld bytes\n", indent,
	       shfi_number(counters, "pio_packets"),
	       shfi_number(counters, "pio_bytes"));
	printf("%ssent by SDMA  %12lld packets %16lld bytes\n", indent,
	       shfi_number(counters, "sdma_packets"),
	       shfi_number(counters, "sdma_bytes"));
	printf("%sreceived      %12lld packets %16lld bytes\n", indent,
	       shfi_number(counters, "rx_packets"),
	       shfi_number(counters, "rx_bytes"));
	printf("%splaced        %12lld requests %15lld bytes\n", indent,
	       shfi_number(counters, "direct_requests"),
	       shfi_number(counters, "direct_bytes"));
	printf("%sfetched from peers %lld bytes, copied for peers %lld bytes\n",
	       indent, shfi_number(counters, "fetched_bytes"),
	       shfi_number(counters, "helped_bytes"));
	printf("%srefused %lld, retries %lld, RNR NAKs %lld, doorbells %lld, link halts %lld, datagrams dropped %lld\n",
	       indent, shfi_number(counters, "rx_refused"),
	       shfi_number(counters, "retries"),
	       shfi_number(counters, "rnr_naks"),
	       shfi_number(counters, "doorbells"),
	       shfi_number(counters, "link_halts"),
	       shfi_number(counters, "datagrams_dropped"));
	print_rarities(counters, indent);
	if (is_roce)
		print_udp_counters(counters, indent);
}

static void print_process(json_t *process, bool is_roce)
{
	json_t *qp;
	size_t i;

	if (json_is_true(json_object_get(process, "kernel"))) {
		fputs("\n  the kernel", stdout);
	} else {
		printf("\n  process %lld (", shfi_number(process, "pid"));
		shfi_print_name(shfi_text(process, "command"));
		printf("), uid %lld", shfi_number(process, "uid"));
	}
	printf(", links %lld\n", shfi_number(process, "links"));
	print_counters(process, "    ", is_roce);

	json_array_foreach(json_object_get(process, "qps"), i, qp) {
		printf("    QP 0x%06llx  %-3s %s", shfi_number(qp, "qpn"),
		       shfi_text(qp, "type"), shfi_text(qp, "state"));
		if (shfi_number(qp, "dest_qpn"))
			printf(" to 0x%06llx", shfi_number(qp, "dest_qpn"));
		printf(", queued %lld sends and %lld receives, retries %lld, RNR NAKs %lld\n",
		       shfi_number(qp, "sq_depth"), shfi_number(qp, "rq_depth"),
		       shfi_number(qp, "retries"), shfi_number(qp, "rnr_naks"));
	}
}

static void print_devices(json_t *devices)
{
	json_t *device, *port, *listener, *process;
	size_t i, j;

	if (!json_array_size(devices))
		puts("No softhfi device is in use. \"softhfi run COMMAND\" starts one.");
	json_array_foreach(devices, i, device) {
		bool is_roce =
			json_is_string(json_object_get(device, "netdev"));

		printf("%s%s: %s, GUID %s, ", i ? "\n" : "",
		       shfi_text(device, "name"), shfi_text(device, "back_end"),
		       shfi_text(device, "guid"));
		if (is_roce) {
			fputs("RoCE on ", stdout);
			shfi_print_name(shfi_text(device, "netdev"));
			putchar('\n');
		} else {
			printf("LID %lld", shfi_number(device, "lid"));
			if (json_is_string(json_object_get(device, "node"))) {
				fputs(", node ", stdout);
				shfi_print_name(shfi_text(device, "node"));
			}
			putchar('\n');
			json_array_foreach(json_object_get(device, "ports"), j,
					   port) {
				printf("  port %lld: ",
				       shfi_number(port, "port"));
				shfi_print_port(port);
			}
		}
		print_counters(device, "  ", is_roce);
		json_array_foreach(json_object_get(device, "listeners"), j,
				   listener)
			printf("  listening on %s, %s port %lld\n",
			       shfi_text(listener, "address"),
			       shfi_text(listener, "port_space"),
			       shfi_number(listener, "port"));
		json_array_foreach(json_object_get(device, "processes"), j,
				   process)
			print_process(process, is_roce);
	}
}

static void show(const struct shfi_options *options)
{
	json_t *devices = shfi_survey(options->fabric);

	if (options->json) {
		/* A stream has one on each line. */
		shfi_print_json(json_pack("{so}", "devices", devices),
				options->watch ? 0 : JSON_INDENT(2));
		return;
	}
	if (options->watch)
		fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
	print_devices(devices);
	json_decref(devices);
}

int shfi_stat(const struct shfi_options *options)
{
	do
		show(options);
	while (options->watch && !fflush(stdout) && !sleep(WATCH_INTERVAL));
	return EXIT_SUCCESS;
}
