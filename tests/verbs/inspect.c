// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "inspect.h"

#include <glob.h>
#include <sys/resource.h>

unsigned long long thread_status(const char *field, int base)
{
	unsigned long long value = 0;
	int threads = 0;
	char line[256];
	glob_t paths;

	assert_int_equal(glob("/proc/self/task/*/status", 0, NULL, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "re");

		assert_non_null(file);
		if (fgets(line, sizeof(line), file) &&
		    !strcmp(line, "Name:\tsofthfi\n")) {
			threads++;
			while (fgets(line, sizeof(line), file))
				if (!strncmp(line, field, strlen(field)))
					value = strtoull(line + strlen(field) +
								 1,
							 NULL, base);
		}
		fclose(file);
	}
	globfree(&paths);
	assert_int_equal(threads, 1);
	return value;
}

void *find_mapping(const char *name, int *count)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	void *first = NULL;
	char line[512];

	assert_non_null(maps);
	*count = 0;
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, name) && !(*count)++)
			first = (void *)strtoul(line, NULL, 16);
	fclose(maps);
	return first;
}

long touched_kib(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

int count_descriptors(void)
{
	glob_t paths;
	int count;

	assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &paths), 0);
	count = (int)paths.gl_pathc;
	globfree(&paths);
	return count;
}

unsigned long long thread_switches(void)
{
	return thread_status("voluntary_ctxt_switches", 10) +
	       thread_status("nonvoluntary_ctxt_switches", 10);
}

bool thread_rests_for(useconds_t time)
{
	unsigned long long before = thread_switches();
	clock_t used = clock();

	usleep(time);
	return clock() - used < (clock_t)time / 10 &&
	       thread_switches() == before;
}
