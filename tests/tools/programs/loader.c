// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Usage: loader deepbind | clearenv | dlmopen [LIBRARY]
 * Loads libibverbs in that way, or a library that needs it, and prints the name of each device that
 * it can open.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "../../../bench/support.h"

#define FROM(library, function) ((typeof(&(function)))dlsym(library, #function))

int main(int argc, char **argv)
{
	const char *name = argc > 2 ? argv[2] : "libibverbs.so.1";
	struct ibv_device **list;
	void *verbs;

	CHECK(argc > 1);
	if (!strcmp(argv[1], "clearenv"))
		clearenv();
	if (!strcmp(argv[1], "dlmopen"))
		verbs = dlmopen(LM_ID_NEWLM, name, RTLD_NOW);
	else
		verbs = dlopen(name, RTLD_NOW | (strcmp(argv[1], "deepbind") ?
							 0 :
							 RTLD_DEEPBIND));
	if (!verbs)
		errx(EXIT_FAILURE, "%s", dlerror());
	for (list = FROM(verbs, ibv_get_device_list)(NULL); list && *list;
	     list++) {
		struct ibv_context *context =
			FROM(verbs, ibv_open_device)(*list);

		CHECK(context && FROM(verbs, ibv_alloc_pd)(context));
		printf("opened %s\n", (*list)->name);
	}
	return EXIT_SUCCESS;
}
