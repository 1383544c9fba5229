// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Runs the scenarios that match a pattern, or all, each as it is and then in its broken variants. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "model.h"
#include <common/compiler.h>

extern const struct scenario *const __start_scenarios[],
	*const __stop_scenarios[];

static const char *const operations[] = {
	[LOAD] = "load",
	[STORE] = "store",
	[FENCE] = "fence",
	[EXCHANGE] = "exchange",
	[COMPARE_EXCHANGE] = "compare-exchange",
	[FETCH_AND] = "fetch-and",
};

static unsigned int passed, failed;

static void check(const struct scenario *scenario)
{
	struct search search = model_search(scenario, NULL);

	printf("%s: %s, after %" PRIu64 " executions\n", scenario->name,
	       search.failure ?: "holds", search.executions);
	if (search.failure) {
		failed++;
		return;
	}
	passed++;
	for (size_t i = 0;
	     i < ARRAY_SIZE(scenario->broken) && scenario->broken[i].function;
	     i++) {
		const struct weakening *variant = &scenario->broken[i];

		search = model_search(scenario, variant);
		printf("  with a weaker %s in %s(): %s\n",
		       operations[variant->operation], variant->function,
		       search.failure ?: "holds, but must fail");
		++*(search.failure ? &passed : &failed);
	}
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (const struct scenario *const *scenario = __start_scenarios;
	     scenario < __stop_scenarios; scenario++)
		if (argc < 2 || !fnmatch(argv[1], (*scenario)->name, 0))
			check(*scenario);
	printf("%u passed, %u failed\n", passed, failed);
	return failed || !passed;
}
