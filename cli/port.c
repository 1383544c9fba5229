// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "port": shows and changes a port of a device, or any port of its subnet. */
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include "../fabric/attributes.h"
#include "../fabric/subnet/subnet.h"
#include "cli.h"
#include <common/command.h>

struct job {
	const char *name; /* of a device or a node, or NULL for all devices */
	struct shfi_port_change
		change; /* for every port, if its number is zero */
	bool found;
	json_t *ports;
};

static bool need_choice(const char *option, const char *text, const char *yes,
			const char *no)
{
	if (strcasecmp(text, yes) != 0 && strcasecmp(text, no) != 0)
		errx(EXIT_TROUBLE, "%s is '%s', but takes %s or %s", option,
		     text, yes, no);
	return !strcasecmp(text, yes);
}

static void need_pkeys(const char *list, uint16_t *pkeys)
{
	char *copy = shfi_format("%s", list), *place;
	int count = 0;

	for (char *word = strtok_r(copy, ", ", &place); word;
	     word = strtok_r(NULL, ", ", &place)) {
		/* People write them in hexadecimal, so 8001 is no decimal number. */
		long pkey = strncasecmp(word, "0x", 2) ?
				    -1 :
				    shfi_read_number(word, UINT16_MAX);

		if (pkey < 0 || count == SHFI_PKEY_TABLE_LEN)
			errx(EXIT_TROUBLE,
			     "--pkeys has '%s', but takes up to %d keys from 0x0000 to 0xffff, such as 0xffff,0x8001",
			     word, SHFI_PKEY_TABLE_LEN);
		pkeys[count++] = pkey;
	}
	free(copy);
}

static uint8_t need_mtu(const char *text)
{
	for (uint8_t code = 1; code <= SHFI_MTU_4096; code++)
		if (shfi_read_number(text, INT_MAX) == shfi_mtu_bytes(code))
			return code;
	errx(EXIT_TROUBLE,
	     "--mtu is '%s', but takes 256, 512, 1024, 2048 or 4096", text);
}

static void read_link_change(const struct shfi_options *options,
			     struct shfi_port_change *change)
{
	struct shfi_port_settings *to = &change->to;

	if (options->cable) {
		change->mask |= SHFI_CHANGE_CABLE;
		to->is_unplugged =
			!need_choice("--cable", options->cable, "in", "out");
	}
	if (options->width) {
		change->mask |= SHFI_CHANGE_WIDTH;
		to->width = shfi_width_named(options->width,
					     strlen(options->width));
		if (!to->width)
			errx(EXIT_TROUBLE,
			     "--width is '%s', but takes 1x, 2x, 4x, 8x or 12x",
			     options->width);
	}
	if (options->speed) {
		change->mask |= SHFI_CHANGE_SPEED;
		to->speed = shfi_speed_named(options->speed,
					     strlen(options->speed));
		if (!to->speed)
			errx(EXIT_TROUBLE,
			     "--speed is '%s', but takes SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR or XDR",
			     options->speed);
	}
	if (options->mtu) {
		change->mask |= SHFI_CHANGE_MTU;
		to->mtu = need_mtu(options->mtu);
	}
	if (options->symbol_errors) {
		change->mask |= SHFI_CHANGE_SYMBOL_ERRORS;
		to->symbol_errors = shfi_need_number("--symbol-errors",
						     options->symbol_errors, 0,
						     UINT16_MAX);
	}
}

static void read_change(const struct shfi_options *options,
			struct shfi_port_change *change)
{
	if (options->state) {
		change->mask |= SHFI_CHANGE_STATE;
		change->to.state =
			need_choice("--state", options->state, "up", "down") ?
				SHFI_PORT_ACTIVE :
				SHFI_PORT_DOWN;
	}
	if (options->lid) {
		change->mask |= SHFI_CHANGE_LID;
		change->to.lid =
			shfi_need_number("--lid", options->lid, 1,
					 SHFI_FIRST_LONG_MULTICAST_LID - 1);
	}
	if (options->lmc) {
		change->mask |= SHFI_CHANGE_LMC;
		change->to.lmc = shfi_need_number("--lmc", options->lmc, 0,
						  SHFI_MAX_LMC);
	}
	if (options->pkeys) {
		change->mask |= SHFI_CHANGE_PKEYS;
		need_pkeys(options->pkeys, change->to.pkeys);
	}
	if (options->congestion) {
		change->mask |= SHFI_CHANGE_CONGESTION_CONTROL;
		change->to.controls_congestion = need_choice(
			"--congestion", options->congestion, "on", "off");
	}
}

static const char *explain(int problem)
{
	switch (problem) {
	case EINVAL:
		return "with an LMC of N, the LID must be a multiple of 2 to the N; set both at once";
	case EADDRINUSE:
		return "another port has that LID, or one that its LMC would cover";
	case EPERM:
		return "changing a port of the module needs CAP_NET_ADMIN; try sudo";
	case EOPNOTSUPP:
		return "a RoCE port follows its interface; change that with \"ip\"";
	case ENOENT:
		return "there is no such port";
	case ENOTUNIQ:
		return "several nodes have that name; give a whole description, an id or a GUID";
	case ENOLINK:
		return "it has no cable";
	case ERANGE:
		return "the port is not capable of that";
	case ENOSPC:
		return "too many ports have long LIDs";
	default:
		return strerror(problem);
	}
}

static void do_job(struct job *job, int fd, const char *name)
{
	struct shfi_control request = { .op = job->change.mask ?
						      SHFI_CHANGE_PORT :
						      SHFI_REPORT_PORT,
					.port = job->change };
	struct shfi_port_report report;
	json_t *ports, *port;
	int problem;
	size_t i;

	request.port.number = request.port.number ?: 1;
	problem = shfi_control(fd, request, SHFI_BUFFER(report));
	if (problem == ENXIO)
		return;
	if (problem)
		errx(EXIT_TROUBLE, "%s/%u: %s", name, request.port.number,
		     explain(problem));
	job->found = true;
	ports = shfi_survey_ports(fd, job->change.node);
	json_array_foreach(ports, i, port) {
		json_object_set_new(port, "device", json_string(name));
		if (!job->change.number || job->change.number == i + 1)
			json_array_append(job->ports, port);
	}
	json_decref(ports);
}

/* If both back ends have the name, the module's is found first and is used. */
static void try_device(int fd, const char *name, void *argument)
{
	struct job *job = argument;

	if (!job->name || (!job->found && !strcmp(name, job->name)))
		do_job(job, fd, name);
}

static void try_subnet(int fd, const char *name, void *argument)
{
	struct job *job = argument;

	if (!job->found)
		do_job(job, fd, job->name);
}

/* Only what is unusual, and where a topology's cable leads. */
static void print_link(json_t *link)
{
	if (json_is_string(json_object_get(link, "peer"))) {
		printf("; %s %s, MTU %lld, to ", shfi_text(link, "width"),
		       shfi_text(link, "speed"), shfi_number(link, "mtu"));
		shfi_print_name(shfi_text(link, "peer"));
		printf("/%lld", shfi_number(link, "peer_port"));
	}
	if (!strcmp(shfi_text(link, "cable"), "out"))
		fputs("; cable out", stdout);
	if (shfi_number(link, "symbol_errors"))
		printf("; %lld symbol errors",
		       shfi_number(link, "symbol_errors"));
}

void shfi_print_port(json_t *port)
{
	json_t *pkey;
	size_t i;

	printf("%s, LID %lld, LMC %lld, congestion control %s, P_Keys",
	       shfi_text(port, "state"), shfi_number(port, "lid"),
	       shfi_number(port, "lmc"),
	       json_is_true(json_object_get(port, "congestion_control")) ?
		       "on" :
		       "off");
	json_array_foreach(json_object_get(port, "pkeys"), i, pkey)
		printf("%s0x%04llx", i ? "," : " ", json_integer_value(pkey));
	fputs(i ? "" : " none", stdout);
	print_link(json_object_get(port, "link"));
	putchar('\n');
}

/* A switch's description may itself have these characters, as in "MF0;rack1:MSB7800/U1". */
static char *find_separator(char *name)
{
	char *separator = strrchr(name, '/') ?: strrchr(name, ':');

	return separator && (shfi_read_number(separator + 1, LONG_MAX) >= 0 ||
			     !strncmp(name, SHFI_DEVICE_STEM,
				      strlen(SHFI_DEVICE_STEM))) ?
		       separator :
		       NULL;
}

int shfi_port(const struct shfi_options *options)
{
	char *device =
		*options->command ? shfi_format("%s", *options->command) : NULL;
	char *separator = device ? find_separator(device) : NULL;
	struct job job = { .name = device, .ports = json_array() };
	json_t *port;
	size_t i;

	read_change(options, &job.change);
	read_link_change(options, &job.change);
	if (separator) {
		*separator = '\0';
		job.change.number = shfi_need_number("the port", separator + 1,
						     1, SHFI_MAX_SWITCH_PORTS);
	} else if (job.change.mask) {
		errx(EXIT_TROUBLE,
		     "say which port to change, such as softhfi0/1");
	}
	shfi_for_each_device(options->fabric, false, try_device, &job);
	if (!job.found && device && *device) {
		snprintf(job.change.node, sizeof(job.change.node), "%s",
			 device);
		shfi_for_each_device(options->fabric, false, try_subnet, &job);
	}
	if (!job.found)
		errx(EXIT_TROUBLE,
		     "%s is %s. An embedded device lasts while a program has it: see \"softhfi run --devices\"",
		     device ?: "no softhfi device",
		     device ?
			     "not in use, as a device or as a node of a topology" :
			     "in use");
	if (options->json) {
		shfi_print_json(json_pack("{sO}", "ports", job.ports),
				JSON_INDENT(2));
	} else {
		json_array_foreach(job.ports, i, port) {
			printf("%s/%lld: ", shfi_text(port, "device"),
			       shfi_number(port, "port"));
			shfi_print_port(port);
		}
	}
	json_decref(job.ports);
	free(device);
	return EXIT_SUCCESS;
}
