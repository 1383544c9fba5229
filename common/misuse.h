/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The kinds of misuse that --check names and --worst-case provokes, and how a user chooses among them. */
#ifndef SHFI_COMMON_MISUSE_H
#define SHFI_COMMON_MISUSE_H

#include "text.h"

#define SHFI_CHECK_VARIABLE "SOFTHFI_CHECK"
#define SHFI_SUPPRESS_VARIABLE "SOFTHFI_SUPPRESS"
#define SHFI_HALT_VARIABLE "SOFTHFI_HALT"
#define SHFI_REPORT_VARIABLE "SOFTHFI_REPORT"
#define SHFI_WORST_CASE_VARIABLE "SOFTHFI_WORST_CASE"

enum shfi_misuse {
	SHFI_IN_FLIGHT,
	SHFI_ARMING,
	SHFI_UNPOLLED,
	SHFI_STALE_REGION,
	SHFI_SEND_QUEUE,
	SHFI_LATE_RECEIVE,
	SHFI_FAILED_FIELDS,
	SHFI_ORDER,
	SHFI_RECEIVE_BUFFER,
	SHFI_WRONG_KEY,
	SHFI_FORK,
	SHFI_UNACKNOWLEDGED,
	SHFI_CQ_SIZE,
	SHFI_FENCE,
	SHFI_GRANT,
	SHFI_GRH,
	SHFI_MISUSES
};

#define SHFI_EVERY_MISUSE ((1U << SHFI_MISUSES) - 1)

extern const char *const shfi_misuse_names[SHFI_MISUSES];
/* The rule that each breaks, in one sentence. */
extern const char *const shfi_misuse_rules[SHFI_MISUSES];

/* Gives a bit for each kind in a list such as "fence,grant" or "no-arming". */
bool shfi_parse_checks(const char *text, uint32_t *kinds,
		       char complaint[SHFI_COMPLAINT_SIZE]);

struct shfi_worst_case {
	uint32_t kinds;
	uint64_t seed;
	bool is_drawn; /* the text had no seed, so this one is random */
};

/* The same list, which may also hold a seed. */
bool shfi_parse_worst_case(const char *text, struct shfi_worst_case *setting,
			   char complaint[SHFI_COMPLAINT_SIZE]);

#define SHFI_SEED_MESSAGE "the worst case has seed %llu"

/* One line of a file of suppressions. */
struct shfi_suppression {
	struct shfi_suppression *next;
	uint32_t kinds;
	char pattern[];
};

/* Adds those of the file to a list. */
bool shfi_read_suppressions(const char *path, struct shfi_suppression **list,
			    char complaint[SHFI_COMPLAINT_SIZE]);
void shfi_free_suppressions(struct shfi_suppression *list);

#endif
