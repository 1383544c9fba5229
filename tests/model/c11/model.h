/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Checks the provider's own code against the C11 memory model. A scenario is two threads that call
 * it. Both are compiled as for ThreadSanitizer, whose hooks in hooks.c pass each access to Relacy
 * with the ordering that the source gives it. Only static variables count as shared.
 */
#ifndef TESTS_MODEL_C11_MODEL_H
#define TESTS_MODEL_C11_MODEL_H

#include <stdatomic.h>
#include <stddef.h>

#include "checker.h"

/* A broken variant: each such @operation in @function has only this @order. */
struct weakening {
	const char *function;
	enum operation operation;
	memory_order order;
};

struct scenario {
	const char *name;
	void (*set_up)(void);
	void (*threads[2])(void);
	void (*judge)(void); /* may be NULL */
	unsigned int
		preemptions; /* a limit, for one that is too long to search in full */
	/* The scenario must hold, and must not with any one of these. */
	struct weakening broken[8];
};

#define SCENARIO(which, ...)                                             \
	static const struct scenario which##_scenario = { #which,        \
							  __VA_ARGS__ }; \
	static const struct scenario *const which##_entry                \
		__attribute__((used, section("scenarios"))) =            \
			&which##_scenario

/* For set_up(): no two accesses to @object may race, even by READ_ONCE(). Atomics need no mention. */
#define MUST_NOT_RACE(object) model_add_data(&(object), sizeof(object))

void model_add_data(void *start, size_t size);
void model_assert(bool holds);
/* Takes the place of each function that no scenario is to reach. */
void model_absent(void);
/* For a loop that waits for the other thread. */
void model_yield(void);

/* For main.c. @weakening may be NULL. */
struct search model_search(const struct scenario *scenario,
			   const struct weakening *weakening);

#endif
