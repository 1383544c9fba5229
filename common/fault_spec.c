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
	spec->chances[kind] += (uint64_t)(chance * 0x1p32);
	spec->queues_packets |= kind < SHFI_PACKET_FAULTS;
	return spec->chances[kind] <= 1ULL << 32;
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
	spec->delay += (uint64_t)delay;
	spec->queues_packets = true;
	return spec->delay <= MOST_DELAY;
}

static bool read_seed(char *text, struct shfi_fault_spec *spec, int unused)
{
	uint64_t former = spec->seed;
	bool had_seed = spec->has_seed;

	spec->has_seed = true;
	return shfi_read_whole(text, &spec->seed) &&
	       (!had_seed || spec->seed == former);
}

static bool add_counted(const char *number, struct shfi_fault_spec *spec,
			int call, int outcome)
{
	struct shfi_counted_fault *fault =
		&spec->counted[spec->counted_count++];

	*fault =
		(struct shfi_counted_fault){ .call = call, .outcome = outcome };
	spec->counts_requests |= call == SHFI_SEND_REQUEST;
	return call >= 0 && outcome > 0 &&
	       shfi_read_whole(number, &fault->number) && fault->number;
}

static bool read_request(char *text, struct shfi_fault_spec *spec, int status)
{
	return add_counted(text, spec, SHFI_SEND_REQUEST, status);
}

static const char *without(const char *prefix, const char *name)
{
	return name +
	       (strncasecmp(name, prefix, strlen(prefix)) ? 0 : strlen(prefix));
}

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
	char *number = strsep(&text, ":");

	return text && read_request(number, spec,
				    shfi_find_name(without("IBV_WC_", text),
						   names, ARRAY_SIZE(names)));
}

#define ERRNO(name) [name] = #name

static bool read_call(char *text, struct shfi_fault_spec *spec, int unused)
{
	static const char *const calls[SHFI_SET_UP_CALLS] = {
		"open_device", "alloc_pd",    "reg_mr",	   "alloc_mw",
		"create_cq",   "create_srq",  "create_qp", "modify_qp",
		"create_ah",   "attach_mcast"
	};
	static const char *const errors[] = {
		ERRNO(EPERM),  ERRNO(EIO),	  ERRNO(EAGAIN),
		ERRNO(ENOMEM), ERRNO(EACCES),	  ERRNO(EFAULT),
		ERRNO(EBUSY),  ERRNO(ENODEV),	  ERRNO(EINVAL),
		ERRNO(ENOSPC), ERRNO(EOPNOTSUPP), ERRNO(ETIMEDOUT),
	};
	const char *number = strsep(&text, ":"), *call = strsep(&text, ":");

	return call && add_counted(number, spec,
				   shfi_find_name(without("ibv_", call), calls,
						  ARRAY_SIZE(calls)),
				   text ? shfi_find_name(text, errors,
							 ARRAY_SIZE(errors)) :
					  ENOMEM);
}

#define CHANCE \
	"a chance from 0 to 1, such as 0.01 or 1%, and all of its parts add up to no more"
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
	{ "cm-drop", read_chance, SHFI_DROP_CM, CHANCE },
	{ "delay", read_delay, 0,
	  "a time of up to 10s in all, in ns, us, ms or s, such as 50us" },
	{ "seed", read_seed, 0, "a whole number, and the same one each time" },
	{ "fail", read_failure, 0,
	  REQUEST
	  ", a colon and an error status of ibv_poll_cq(3), such as 3:RETRY_EXC_ERR" },
	{ "qp-error", read_request, SHFI_WC_BREAKS_QP, REQUEST },
	{ "device-fatal", read_request, SHFI_WC_BREAKS_DEVICE, REQUEST },
	{ "fail-call", read_call, 0,
	  "N:CALL or N:CALL:ERRNO, such as 3:reg_mr:EFAULT. N counts from 1. The calls are open_device, alloc_pd, "
	  "reg_mr, alloc_mw, create_cq, create_srq, create_qp, modify_qp, create_ah and attach_mcast. The errors are "
	  "ENOMEM, EACCES, EAGAIN, EBUSY, EFAULT, EINVAL, EIO, ENODEV, ENOSPC, EOPNOTSUPP, EPERM and ETIMEDOUT" },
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
	if (!kept || !strcasecmp(copy, "none"))
		return true;
	if (spec->counted_count == SHFI_MOST_COUNTED_FAULTS)
		return shfi_say_why(
			complaint,
			"'%.*s' is past the limit of %d faults that have a number",
			shown, part, SHFI_MOST_COUNTED_FAULTS);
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
	return shfi_say_why(
		complaint,
		"'%.*s' is no fault: list any of drop=P, duplicate=P, reorder=P, corrupt=P, cm-drop=P, delay=TIME, seed=N, fail=N:STATUS, qp-error=N, device-fatal=N and fail-call=N:CALL, with commas between",
		shown, part);
}

bool shfi_parse_faults(const char *text, struct shfi_fault_spec *spec,
		       char complaint[SHFI_COMPLAINT_SIZE])
{
	*spec = (struct shfi_fault_spec){};
	if (strlen(text) >= SHFI_FAULT_TEXT_SIZE)
		return shfi_say_why(
			complaint,
			"the list is past the limit of %d characters",
			SHFI_FAULT_TEXT_SIZE - 1);
	while (*text) {
		size_t length = strcspn(text, ",");

		if (!read_part(text, length, spec, complaint))
			return false;
		text += length + !!text[length];
	}
	return true;
}
