// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "port": shows and changes what a subnet manager would set. */
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <rdma/softhfi-subnet.h>
#include <stdio.h>

#include "cli.h"
#include <common/command.h>

struct job {
	const char *device; /* or NULL for all */
	struct shfi_port_change
		change; /* for every port, if its number is zero */
	bool found;
	json_t *ports;
};

/* Decimal, or hexadecimal after 0x. Returns -1 if it is neither, or above @most. */
static long read_number(const char *text, long most)
{
	char *end;
	long number = strtol(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	return isdigit((unsigned char)*text) && !*end && number <= most ?
		       number :
		       -1;
}

static long need_number(const char *option, const char *text, long least,
			long most)
{
	long number = read_number(text, most);

	if (number < least)
		errx(EXIT_TROUBLE,
		     "%s is '%s', but takes a number from %ld to %ld (%#lx)",
		     option, text, least, most, most);
	return number;
}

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
				    read_number(word, UINT16_MAX);

		if (pkey < 0 || count == SHFI_PKEY_TABLE_LEN)
			errx(EXIT_TROUBLE,
			     "--pkeys has '%s', but takes up to %d keys from 0x0000 to 0xffff, such as 0xffff,0x8001",
			     word, SHFI_PKEY_TABLE_LEN);
		pkeys[count++] = pkey;
	}
	free(copy);
}

static void read_change(const struct shfi_options *options,
			struct shfi_port_change *change)
{
	if (options->state) {
		change->mask |= SHFI_CHANGE_STATE;
		change->to.active =
			need_choice("--state", options->state, "up", "down");
	}
	if (options->lid) {
		change->mask |= SHFI_CHANGE_LID;
		change->to.lid = need_number("--lid", options->lid, 1,
					     SHFI_FIRST_LONG_MULTICAST_LID - 1);
	}
	if (options->lmc) {
		change->mask |= SHFI_CHANGE_LMC;
		change->to.lmc =
			need_number("--lmc", options->lmc, 0, SHFI_MAX_LMC);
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
	default:
		return strerror(problem);
	}
}

static void do_job(int fd, const char *name, void *argument)
{
	struct job *job = argument;
	struct shfi_control request = { .op = SHFI_CHANGE_PORT,
					.port = job->change };
	json_t *ports, *port;
	int problem;
	size_t i;

	/* If two devices have the same name, the module's is found first and is used. */
	if (job->device && (job->found || strcmp(name, job->device) != 0))
		return;
	job->found = true;
	problem = job->change.mask ?
			  shfi_control(fd, request, (struct shfi_buffer){}) :
			  0;
	ports = shfi_survey_ports(fd);
	if (problem || job->change.number > json_array_size(ports))
		errx(EXIT_TROUBLE, "%s/%u: %s", name, job->change.number,
		     explain(problem ?: ENOENT));
	json_array_foreach(ports, i, port) {
		json_object_set_new(port, "device", json_string(name));
		if (!job->change.number || job->change.number == i + 1)
			json_array_append(job->ports, port);
	}
	json_decref(ports);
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
	puts(i ? "" : " none");
}

int shfi_port(const struct shfi_options *options)
{
	char *device =
		*options->command ? shfi_format("%s", *options->command) : NULL;
	char *separator = device ? strpbrk(device, "/:") : NULL;
	struct job job = { .device = device, .ports = json_array() };
	json_t *port;
	size_t i;

	read_change(options, &job.change);
	if (separator) {
		*separator = '\0';
		job.change.number = need_number("the port", separator + 1, 1,
						SHFI_MAX_PORTS);
	} else if (job.change.mask) {
		errx(EXIT_TROUBLE,
		     "say which port to change, such as softhfi0/1");
	}
	shfi_for_each_device(options->fabric, do_job, &job);
	if (!job.found)
		errx(EXIT_TROUBLE,
		     "%s is not in use. An embedded device lasts while a program has it: see \"softhfi run --devices\"",
		     device ?: "a softhfi device");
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
