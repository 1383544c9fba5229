// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "stat": prints the survey, for people or as JSON. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static const char *text(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "?";
}

static long long number(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static void print_udp_counters(json_t *counters, const char *indent)
{
	printf("%ssent by UDP   %12lld packets %16lld bytes\n", indent,
	       number(counters, "udp_tx_packets"),
	       number(counters, "udp_tx_bytes"));
	printf("%scame by UDP   %12lld packets %16lld bytes\n", indent,
	       number(counters, "udp_rx_packets"),
	       number(counters, "udp_rx_bytes"));
	printf("%ssend errors %lld, malformed %lld, corrupt %lld, misaddressed %lld, duplicates %lld, out of sequence %lld\n",
	       indent, number(counters, "udp_send_errors"),
	       number(counters, "udp_malformed"),
	       number(counters, "udp_corrupt"),
	       number(counters, "udp_misaddressed"),
	       number(counters, "duplicates"),
	       number(counters, "out_of_sequence"));
	printf("%searly resends %lld, ECN marks %lld, CNPs sent %lld, CNPs received %lld, slowdowns %lld\n",
	       indent, number(counters, "early_resends"),
	       number(counters, "ecn_marks"), number(counters, "cnps_sent"),
	       number(counters, "cnps_received"),
	       number(counters, "slowdowns"));
}

static void print_counters(json_t *owner, const char *indent, bool is_roce)
{
	json_t *counters = json_object_get(owner, "counters");

	printf("%ssent by PIO   %12lld packets %16lld bytes\n", indent,
	       number(counters, "pio_packets"), number(counters, "pio_bytes"));
	printf("%ssent by SDMA  %12lld packets %16lld bytes\n", indent,
	       number(counters, "sdma_packets"),
	       number(counters, "sdma_bytes"));
	printf("%sreceived      %12lld packets %16lld bytes\n", indent,
	       number(counters, "rx_packets"), number(counters, "rx_bytes"));
	printf("%splaced        %12lld requests %15lld bytes\n", indent,
	       number(counters, "direct_requests"),
	       number(counters, "direct_bytes"));
	printf("%sfetched from peers %lld bytes, copied for peers %lld bytes\n",
	       indent, number(counters, "fetched_bytes"),
	       number(counters, "helped_bytes"));
	printf("%srefused %lld, retries %lld, RNR NAKs %lld, doorbells %lld, link halts %lld, datagrams dropped %lld\n",
	       indent, number(counters, "rx_refused"),
	       number(counters, "retries"), number(counters, "rnr_naks"),
	       number(counters, "doorbells"), number(counters, "link_halts"),
	       number(counters, "datagrams_dropped"));
	if (number(counters, "injected_faults"))
		printf("%sinjected faults %lld\n", indent,
		       number(counters, "injected_faults"));
	if (is_roce)
		print_udp_counters(counters, indent);
}

/* A process chooses its own name, and may an interface's. Neither must drive the terminal. */
static void print_name(const char *name)
{
	for (; *name; name++)
		putchar(iscntrl((unsigned char)*name) ? '?' : *name);
}

static void print_process(json_t *process, bool is_roce)
{
	json_t *qp;
	size_t i;

	printf("\n  process %lld (", number(process, "pid"));
	print_name(text(process, "command"));
	printf("), uid %lld, links %lld\n", number(process, "uid"),
	       number(process, "links"));
	print_counters(process, "    ", is_roce);

	json_array_foreach(json_object_get(process, "qps"), i, qp) {
		printf("    QP 0x%06llx  %-3s %s", number(qp, "qpn"),
		       text(qp, "type"), text(qp, "state"));
		if (number(qp, "dest_qpn"))
			printf(" to 0x%06llx", number(qp, "dest_qpn"));
		putchar('\n');
	}
}

static void print_devices(json_t *devices)
{
	json_t *device, *listener, *process;
	size_t i, j;

	if (!json_array_size(devices))
		puts("No softhfi device is in use. \"softhfi run COMMAND\" starts one.");
	json_array_foreach(devices, i, device) {
		bool is_roce = !number(device, "lid");

		printf("%s%s: %s, GUID %s, ", i ? "\n" : "",
		       text(device, "name"), text(device, "back_end"),
		       text(device, "guid"));
		if (is_roce) {
			fputs("RoCE on ", stdout);
			print_name(text(device, "netdev"));
			putchar('\n');
		} else {
			printf("LID %lld\n", number(device, "lid"));
		}
		print_counters(device, "  ", is_roce);
		json_array_foreach(json_object_get(device, "listeners"), j,
				   listener)
			printf("  listening on %s, %s port %lld\n",
			       text(listener, "address"),
			       text(listener, "port_space"),
			       number(listener, "port"));
		json_array_foreach(json_object_get(device, "processes"), j,
				   process)
			print_process(process, is_roce);
	}
}

int shfi_stat(const struct shfi_options *options)
{
	json_t *devices = shfi_survey(options->fabric);
	json_t *all = json_pack("{so}", "devices", devices);

	if (options->json) {
		json_dumpf(all, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_devices(devices);
	}
	json_decref(all);
	return EXIT_SUCCESS;
}
