/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Relacy, for C. It knows locations by their numbers. Orders are the compiler's __ATOMIC_ values. */
#ifndef TESTS_MODEL_C11_CHECKER_H
#define TESTS_MODEL_C11_CHECKER_H

#include <stdbool.h>
#include <stdint.h>

#define MOST_LOCATIONS 32

/* A place in the source, for the history of an execution that fails. */
struct site {
	char function[64], file[64];
	unsigned int line;
};

enum operation {
	LOAD,
	STORE,
	FENCE,
	EXCHANGE,
	COMPARE_EXCHANGE,
	FETCH_AND,
};

struct access {
	enum operation operation;
	int order, failure_order;
	uint64_t operand, expected;
};

struct search {
	/* These surround each execution of the two threads. */
	void (*before)(void), (*after)(void);
	void (*thread)(unsigned int index);
	unsigned int preemptions; /* zero: any number */
	bool shows_failure;
	/* Results. The first is NULL if every execution passed. */
	const char *failure;
	uint64_t executions;
};

void checker_search(struct search *search);

/* For before(). */
void checker_add(unsigned int location, uint64_t value);

/* Returns the value that was read, if any. */
uint64_t checker_atomic(unsigned int location, struct access access,
			const struct site *site);
/* An access that must race with none. */
void checker_plain(unsigned int location, bool writes, const struct site *site);
void checker_yield(const struct site *site);
/* Ends the search. */
void checker_fail(const struct site *site);

#endif
