// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "profile.h"

#include "verbs.h"
#include <dirent.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SEPARATORS " \t,=:"
#define OPCODE(name) [IBV_WR_##name] = #name

static const char *const qp_types[] = { [IBV_QPT_RC] = "RC",
					[IBV_QPT_UC] = "UC",
					[IBV_QPT_UD] = "UD",
					[IBV_QPT_XRC_SEND] = "XRC" };

static const char *const opcodes[] = {
	OPCODE(SEND),
	OPCODE(SEND_WITH_IMM),
	OPCODE(SEND_WITH_INV),
	OPCODE(RDMA_WRITE),
	OPCODE(RDMA_WRITE_WITH_IMM),
	OPCODE(RDMA_READ),
	OPCODE(ATOMIC_CMP_AND_SWP),
	OPCODE(ATOMIC_FETCH_AND_ADD),
	OPCODE(LOCAL_INV),
	OPCODE(BIND_MW),
	OPCODE(ATOMIC_WRITE),
	OPCODE(FLUSH),
};

static const char *const features[SHFI_FEATURES] = {
	"inline", "srq",   "odp",    "mw",   "dm",	  "multicast",
	"wr_api", "cq_ex", "dmabuf", "dmah", "comp_cntr", "cq_moderation"
};

/* In the order of struct shfi_profile. The first few take lists of words. */
static const char *const keys[] = {
	"qp_types",
	"opcodes",
	"features",
	"max_inline_data",
	"max_sge",
	"max_qp_wr",
	"max_cqe",
	"max_srq_wr",
	"max_srq_sge",
	"max_qp_rd_atom",
	"max_qp_init_rd_atom",
	"max_mtu",
};

static const struct words {
	const char *const *names;
	size_t count;
} lists[] = { { qp_types, ARRAY_SIZE(qp_types) },
	      { opcodes, ARRAY_SIZE(opcodes) },
	      { features, ARRAY_SIZE(features) } };

union values {
	struct shfi_profile profile;
	uint32_t by_key[ARRAY_SIZE(keys)];
};

SHFI_ASSERT_SIZE(struct shfi_profile, ARRAY_SIZE(keys) * sizeof(uint32_t));

static const union values own = { SHFI_OWN_PROFILE };

/* A list may take several lines. */
static bool read_list(int key, char **place, uint32_t *bits, char *complaint)
{
	const struct words *list = &lists[key];

	if (*bits == UINT32_MAX)
		*bits = 0;
	for (char *word; (word = strtok_r(NULL, SEPARATORS, place));) {
		int bit = shfi_find_name(word, list->names, list->count);

		if (bit < 0) {
			shfi_say_why(complaint,
				     "'%.64s' is wrong: %s takes any of", word,
				     keys[key]);
			return shfi_list_names(complaint, list->names,
					       list->count);
		}
		*bits |= 1U << bit;
	}
	return true;
}

static bool read_line(char *line, void *argument,
		      char complaint[SHFI_COMPLAINT_SIZE])
{
	char *place, *name = strtok_r(line, SEPARATORS, &place) ?: line, *value;
	int key = shfi_find_name(name, keys, ARRAY_SIZE(keys));
	union values *values = argument;
	uint64_t number;

	if (key < 0) {
		shfi_say_why(complaint, "'%.64s' is no key: the keys are",
			     name);
		return shfi_list_names(complaint, keys, ARRAY_SIZE(keys));
	}
	if (key < (int)ARRAY_SIZE(lists))
		return read_list(key, &place, &values->by_key[key], complaint);
	value = place + strspn(place, SEPARATORS);
	if (!shfi_read_whole(value, &number))
		return shfi_say_why(complaint,
				    "'%.64s' is wrong: %s takes a whole number",
				    value, keys[key]);
	values->by_key[key] = MIN(number, own.by_key[key]);
	number = values->profile.max_mtu;
	return (number >= 256 && powerof2(number)) ||
	       shfi_say_why(
		       complaint,
		       "'%.64s' is wrong: max_mtu takes 256, 512, 1024, 2048 or 4096",
		       value);
}

/* Gives the path of the profile @name, which may be typed in either case. */
static bool find_profile(const char *name, const char *directory,
			 char path[PATH_MAX], char *complaint)
{
	struct dirent **entries = NULL;
	int count = scandir(directory, &entries, NULL, alphasort);
	const char *separator = "";

	*path = '\0';
	shfi_say_why(
		complaint,
		"'%.64s' is no profile: give a path with a slash in it, or one of",
		name);
	for (int i = 0; i < count; i++) {
		const char *known = entries[i]->d_name;
		size_t used = strlen(complaint);

		if (*known != '.') {
			snprintf(complaint + used, SHFI_COMPLAINT_SIZE - used,
				 "%s %s", separator, known);
			separator = ",";
		}
		if (!strcasecmp(known, name))
			snprintf(path, PATH_MAX, "%s/%s", directory, known);
		free(entries[i]);
	}
	free(entries);
	return *path;
}

bool shfi_read_profile(const char *name, const char *directory,
		       struct shfi_profile *profile,
		       char complaint[SHFI_COMPLAINT_SIZE])
{
	bool is_path = strchr(name, '/');
	union values values = own;
	char path[PATH_MAX];

	if ((!is_path && !find_profile(name, directory, path, complaint)) ||
	    !shfi_read_lines(is_path ? name : path, read_line, &values,
			     complaint))
		return false;
	*profile = values.profile;
	if (profile->qp_types & 1U << IBV_QPT_XRC_SEND)
		profile->qp_types |= 1U << IBV_QPT_XRC_RECV;
	return true;
}
