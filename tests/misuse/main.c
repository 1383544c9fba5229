// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Verbs programs with one bug each, their corrected twins, and legal habits. */
#include <stdio.h>

#include "support.h"

static const struct test_case *const tables[] = {
	in_flight_cases,     arming_cases,	  unpolled_cases,
	stale_region_cases,  send_queue_cases,	  late_receive_cases,
	failed_fields_cases, order_cases,	  receive_buffer_cases,
	key_cases,	     fork_cases,	  unacknowledged_cases,
	cq_size_cases,	     fence_cases,	  grant_cases,
	grh_cases,	     legal_buffer_cases,  legal_memory_cases,
	legal_queue_cases,   legal_waiting_cases, NULL,
};

static void list(void)
{
	for (int i = 0; tables[i]; i++)
		for (const struct test_case *c = tables[i]; c->name; c++)
			printf("%s %s %s\n", c->name, c->kind, c->how);
}

static const struct test_case *find(const char *name)
{
	for (int i = 0; tables[i]; i++)
		for (const struct test_case *c = tables[i]; c->name; c++)
			if (!strcmp(c->name, name))
				return c;
	return NULL;
}

int main(int argc, char **argv)
{
	const struct test_case *c;

	if (argc == 2 && !strcmp(argv[1], "--list")) {
		list();
		return 0;
	}
	if (argc != 3 ||
	    (strcmp(argv[2], "bug") != 0 && strcmp(argv[2], "fixed") != 0)) {
		fputs("Usage: misuse --list\n       misuse NAME bug|fixed\n",
		      stderr);
		return 2;
	}
	c = find(argv[1]);
	if (!c) {
		fprintf(stderr, "misuse: no case is called %s; see --list\n",
			argv[1]);
		return 2;
	}
	alarm(PATIENCE);
	c->run(!strcmp(argv[2], "fixed"));
	return finish();
}
