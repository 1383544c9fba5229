// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "misuse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"

#define MOST_LIST_SIZE 1024
#define NEGATION "no-"

const char *const shfi_misuse_names[SHFI_MISUSES] = {
	"in-flight",	  "arming",	  "unpolled",	   "stale-region",
	"send-queue",	  "late-receive", "failed-fields", "order",
	"receive-buffer", "wrong-key",	  "fork",	   "unacknowledged",
	"cq-size",	  "fence",	  "grant",	   "grh",
};

const char *const shfi_misuse_rules[SHFI_MISUSES] = {
	[SHFI_IN_FLIGHT] =
		"A request's buffer is the device's until its completion, or a later one, is polled.",
	[SHFI_ARMING] =
		"Only an entry that is added after arming raises an event, so arm the CQ and then empty it.",
	[SHFI_UNPOLLED] =
		"A QP's completions may outlive it, so poll them all before it is destroyed or reset.",
	[SHFI_STALE_REGION] =
		"A region keeps the pages that it was registered with, whatever is mapped at its address later.",
	[SHFI_SEND_QUEUE] =
		"A place in the send queue is free only once its completion, or a later one, is polled.",
	[SHFI_LATE_RECEIVE] = "A receive must be posted before the peer sends.",
	[SHFI_FAILED_FIELDS] =
		"A failed completion has only wr_id, status, qp_num and vendor_err.",
	[SHFI_ORDER] =
		"There is no order between QPs, or among the bytes of a message before its last.",
	[SHFI_RECEIVE_BUFFER] =
		"A receive's buffer is the device's until its completion is polled.",
	[SHFI_WRONG_KEY] =
		"An SGE takes the lkey of a local region, and a remote address the rkey of the peer's.",
	[SHFI_FORK] =
		"A forked child must make its own objects, and cannot use its parent's.",
	[SHFI_UNACKNOWLEDGED] =
		"Destroying an object waits until all of its events have been acknowledged.",
	[SHFI_CQ_SIZE] =
		"A CQ holds only the number of entries that it was granted.",
	[SHFI_FENCE] =
		"Without IBV_SEND_FENCE, a request may pass an earlier READ or atomic.",
	[SHFI_GRANT] =
		"A QP has only the inline bytes, SGEs and READ depth that it was granted.",
	[SHFI_GRH] = "A UD receive needs 40 bytes for the GRH before its data.",
};

static bool refuse_kind(const char *word, const char *forms, char *complaint)
{
	shfi_say_why(complaint, "'%.64s' is no kind: %s. The kinds are", word,
		     forms);
	return shfi_list_names(complaint, shfi_misuse_names, SHFI_MISUSES);
}

/* The kinds that a word stands for, or none. */
static uint32_t kinds_of(const char *word)
{
	static const char *const every[] = { "all", "*",    "1",     "on",
					     "yes", "true", "random" };
	int kind = shfi_find_name(word, shfi_misuse_names, SHFI_MISUSES);

	if (kind >= 0)
		return 1U << kind;
	return shfi_find_name(word, every, ARRAY_SIZE(every)) >= 0 ?
		       SHFI_EVERY_MISUSE :
		       0;
}

/* Only the worst case @takes_seed. */
static bool read_list(const char *text, bool takes_seed,
		      struct shfi_worst_case *setting, char *complaint)
{
	uint32_t chosen = 0, left_out = 0;
	char *rest;

	if (strlen(text) >= MOST_LIST_SIZE)
		return shfi_say_why(
			complaint,
			"the list is past the limit of %d characters",
			MOST_LIST_SIZE - 1);
	rest = strdupa(text);
	setting->is_drawn = true;
	for (char *word; (word = strsep(&rest, ", \t\r\n"));) {
		bool negates = !strncasecmp(word, NEGATION, strlen(NEGATION));
		uint32_t kinds =
			kinds_of(word + (negates ? strlen(NEGATION) : 0));

		if (takes_seed &&
		    (isdigit((unsigned char)*word) || *word == '-')) {
			if (!setting->is_drawn ||
			    !shfi_read_whole(word, &setting->seed))
				return shfi_say_why(
					complaint,
					"'%.64s' is no seed: give one whole number, from 0 to 18446744073709551615",
					word);
			setting->is_drawn = false;
		} else if (*word && !kinds) {
			return refuse_kind(
				word,
				takes_seed ?
					"give a seed, which is a whole number, and any of KIND and no-KIND, with commas between" :
					"give all, or any of KIND and no-KIND, with commas between",
				complaint);
		} else {
			*(negates ? &left_out : &chosen) |= kinds;
		}
	}
	setting->kinds = (chosen ?: SHFI_EVERY_MISUSE) & ~left_out;
	return true;
}

bool shfi_parse_checks(const char *text, uint32_t *kinds,
		       char complaint[SHFI_COMPLAINT_SIZE])
{
	struct shfi_worst_case setting = {};
	bool is_sound = !strcmp(text, "0") ||
			read_list(text, false, &setting, complaint);

	*kinds = setting.kinds;
	return is_sound;
}

bool shfi_parse_worst_case(const char *text, struct shfi_worst_case *setting,
			   char complaint[SHFI_COMPLAINT_SIZE])
{
	/* Short enough to type again. */
	*setting = (struct shfi_worst_case){ .seed = shfi_now() / SHFI_US %
						     1000000 };
	return read_list(text, true, setting, complaint);
}

static bool read_suppression(char *line, void *argument,
			     char complaint[SHFI_COMPLAINT_SIZE])
{
	struct shfi_suppression **list = argument, *suppression;
	const char *name = shfi_trim(strsep(&line, ":"));
	const char *pattern = line ? shfi_trim(line) : "";

	if (!kinds_of(name))
		return refuse_kind(
			name, "a line is KIND:FUNCTION, and either may be *",
			complaint);
	if (!*pattern)
		return shfi_say_why(
			complaint,
			"'%.64s' names no function: a line is KIND:FUNCTION, and either may be *",
			name);
	suppression = malloc(sizeof(*suppression) + strlen(pattern) + 1);
	if (!suppression)
		return shfi_say_why(complaint, "%s", strerror(ENOMEM));
	suppression->next = *list;
	suppression->kinds = kinds_of(name);
	memcpy(suppression->pattern, pattern, strlen(pattern) + 1);
	*list = suppression;
	return true;
}

bool shfi_read_suppressions(const char *path, struct shfi_suppression **list,
			    char complaint[SHFI_COMPLAINT_SIZE])
{
	return shfi_read_lines(path, read_suppression, list, complaint);
}

void shfi_free_suppressions(struct shfi_suppression *list)
{
	for (struct shfi_suppression *next; list; list = next) {
		next = list->next;
		free(list);
	}
}
