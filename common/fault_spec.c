// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "fault_spec.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"

#define MOST_DELAY (10 * SHFI_SECOND)
#define MOST_SHOWN 64

struct unit {
	const char *name;
	double factor;
};

/* Returns the number in the first unit, or a negative one. */
static double read_quantity(const char *text, const struct unit *units)
{
	/* Use the C locale, as the program's own may have a decimal comma. */
	locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
	char *end = (char *)text;
	double number = plain ? strtod_l(text, &end, plain) : 0;

	if (plain)
		freelocale(plain);
	for (; end != text && units->name; units++)
		if (!strcasecmp(end, units->name))
			return number * units->factor;
	return -1;
}

static bool read_chance(char *text, struct shfi_fault_spec *spec, int kind)
{
	static const struct unit units[] = { { "", 1 }, { "%", 0.01 }, {} };
	double chance = read_quantity(text, units);

	if (!(chance >= 0 && chance <= 1))
		return false;
	spec->chances[kind] = (uint64_t)(chance * 0x1p32);
	spec->queues_packets = true;
	return true;
}

static bool read_delay(char *text, struct shfi_fault_spec *spec, int unused)
{
	static const struct unit units[] = {
		{ "ns", 1 },	   { "us", SHFI_US },	 { "µs", SHFI_US },
		{ "ms", SHFI_MS }, { "s", SHFI_SECOND }, {}
	};
	double delay = strcmp(text, "0") != 0 ? read_quantity(text, units) : 0;

	if (!(delay >= 0 && delay <= MOST_DELAY))
		return false;
	spec->delay = (uint64_t)delay;
	spec->queues_packets = true;
	return true;
}

static bool read_whole(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

static bool read_seed(char *text, struct shfi_fault_spec *spec, int unused)
{
	return read_whole(text, &spec->seed);
}

static bool read_request(char *text, struct shfi_fault_spec *spec, int kind)
{
	spec->counts_requests = true;
	return read_whole(text, &spec->requests[kind]) && spec->requests[kind];
}

#define PREFIX "IBV_WC_"
#define STATUS(name) [IBV_WC_##name] = #name

static bool read_failure(char *text, struct shfi_fault_spec *spec, int kind)
{
	static const char *const names[] = {
		STATUS(LOC_LEN_ERR),	  STATUS(LOC_QP_OP_ERR),
		STATUS(LOC_PROT_ERR),	  STATUS(WR_FLUSH_ERR),
		STATUS(MW_BIND_ERR),	  STATUS(BAD_RESP_ERR),
		STATUS(LOC_ACCESS_ERR),	  STATUS(REM_INV_REQ_ERR),
		STATUS(REM_ACCESS_ERR),	  STATUS(REM_OP_ERR),
		STATUS(RETRY_EXC_ERR),	  STATUS(RNR_RETRY_EXC_ERR),
		STATUS(REM_ABORT_ERR),	  STATUS(FATAL_ERR),
		STATUS(RESP_TIMEOUT_ERR), STATUS(GENERAL_ERR),
	};
	const char *number = strsep(&text, ":");

	if (!text)
		return false;
	if (!strncasecmp(text, PREFIX, strlen(PREFIX)))
		text += strlen(PREFIX);
	spec->status = IBV_WC_SUCCESS;
	for (size_t status = 0; status < ARRAY_SIZE(names); status++)
		if (names[status] && !strcasecmp(text, names[status]))
			spec->status = status;
	return spec->status && read_request((char *)number, spec, kind);
}

#define CHANCE "a chance from 0 to 1, such as 0.01 or 1%"
#define REQUEST "the number of a send request, from 1"

static const struct fault {
	const char *name;
	bool (*read)(char *text, struct shfi_fault_spec *spec, int which);
	int which;
	const char *form;
} faults[] = {
	{ "drop", read_chance, SHFI_DROP, CHANCE },
	{ "duplicate", read_chance, SHFI_DUPLICATE, CHANCE },
	{ "reorder", read_chance, SHFI_REORDER, CHANCE },
	{ "corrupt", read_chance, SHFI_CORRUPT, CHANCE },
	{ "delay", read_delay, 0,
	  "a time of up to 10s, in ns, us, ms or s, such as 50us" },
	{ "seed", read_seed, 0, "a whole number" },
	{ "fail", read_failure, SHFI_FAIL_REQUEST,
	  REQUEST
	  ", a colon and an error status of ibv_poll_cq(3), such as 3:RETRY_EXC_ERR" },
	{ "qp-error", read_request, SHFI_FAIL_QP, REQUEST },
	{ "device-fatal", read_request, SHFI_FAIL_DEVICE, REQUEST },
};

/* Reads the @length bytes at @part. */
static bool read_part(const char *part, size_t length,
		      struct shfi_fault_spec *spec, char *complaint)
{
	char copy[MOST_SHOWN] = "", *value = copy;
	int shown = MIN(length, MOST_SHOWN);
	size_t kept = 0;

	for (size_t i = 0; i < length; i++)
		if (!isspace((unsigned char)part[i]) &&
		    kept++ < sizeof(copy) - 1)
			copy[kept - 1] = part[i];
	if (!kept)
		return true;
	strsep(&value, "=");
	for (const struct fault *fault = faults;
	     fault < faults + ARRAY_SIZE(faults); fault++) {
		if (strcasecmp(copy, fault->name) != 0)
			continue;
		snprintf(complaint, SHFI_COMPLAINT_SIZE,
			 "'%.*s' is wrong: %s= takes %s", shown, part,
			 fault->name, fault->form);
		return value && kept < sizeof(copy) &&
		       fault->read(value, spec, fault->which);
	}
	snprintf(
		complaint, SHFI_COMPLAINT_SIZE,
		"'%.*s' is no fault: list any of drop=P, duplicate=P, reorder=P, corrupt=P, delay=TIME, seed=N, fail=N:STATUS, qp-error=N and device-fatal=N, with commas between",
		shown, part);
	return false;
}

bool shfi_parse_faults(const char *text, struct shfi_fault_spec *spec,
		       char complaint[SHFI_COMPLAINT_SIZE])
{
	*spec = (struct shfi_fault_spec){};
	while (*text) {
		size_t length = strcspn(text, ",");

		if (!read_part(text, length, spec, complaint))
			return false;
		text += length + !!text[length];
	}
	return true;
}
