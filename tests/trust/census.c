// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "census.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <malloc.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "../verbs/inspect.h"

#define PATIENCE 20

static bool serves(pid_t pid, const char *fabric)
{
	char path[64], words[2 * PATH_MAX] = "";
	struct stat directory;
	int fd;

	sprintf(path, "/proc/%d/cmdline", pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	read(fd, words, sizeof(words) - 2);
	close(fd);
	if (!strstr(words, "/softhfi-service") ||
	    strcmp(words + strlen(words) + 1, fabric) != 0)
		return false;
	/* One that is leaving has removed its directory, and may still be there beside the next. */
	sprintf(path, "/proc/%d/cwd", pid);
	return stat(path, &directory) ? errno != ENOENT :
					directory.st_nlink > 0;
}

/* By its arguments, as a connection to it would change what is being counted. */
pid_t find_service(void)
{
	const char *fabric = getenv("SOFTHFI_FABRIC");
	static pid_t last;
	glob_t processes;

	if (!fabric || serves(last, fabric))
		return fabric ? last : 0;
	last = 0;
	assert_int_equal(glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes),
			 0);
	for (size_t i = 0; i < processes.gl_pathc && !last; i++) {
		pid_t pid = atoi(processes.gl_pathv[i] + strlen("/proc/"));

		last = serves(pid, fabric) ? pid : 0;
	}
	globfree(&processes);
	return last;
}

bool end_service(void)
{
	pid_t service = find_service();
	struct pollfd gone = { service ? pidfd_open(service, 0) : -1, POLLIN,
			       0 };

	if (gone.fd < 0)
		return false;
	assert_true(!pidfd_send_signal(gone.fd, SIGKILL, NULL, 0) ||
		    errno == ESRCH);
	assert_int_equal(poll(&gone, 1, -1), 1);
	close(gone.fd);
	return true;
}

/* The number after @name, at the start of a line. */
static long read_field(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	char line[256];
	long value = -1;

	assert_non_null(file);
	while (value < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, name, strlen(name)))
			value = strtol(line + strlen(name), NULL, 10);
	fclose(file);
	assert_true(value >= 0);
	return value;
}

static void count_in_service(pid_t service, struct census *census)
{
	char path[64];
	glob_t paths;

	sprintf(path, "/proc/%d/fd/*", service);
	assert_int_equal(glob(path, 0, NULL, &paths), 0);
	census->held[BACK_END_FILES] = (long)paths.gl_pathc;
	globfree(&paths);
	sprintf(path, "/proc/%d/status", service);
	census->held[BACK_END_MEMORY] = read_field(path, "RssAnon:");
}

static void count_in_kernel(struct census *census)
{
	/* Or each CPU keeps part of the counts to itself. */
	FILE *refresh = fopen("/proc/sys/vm/stat_refresh", "we");

	assert_non_null(refresh);
	fputs("1\n", refresh);
	fclose(refresh);
	census->held[BACK_END_FILES] = read_field("/proc/sys/fs/file-nr", "");
	census->held[BACK_END_MEMORY] =
		read_field("/proc/meminfo", "SUnreclaim:") +
		read_field("/proc/meminfo", "VmallocUsed:");
	census->held[PINNED_PAGES] =
		read_field("/proc/vmstat", "nr_foll_pin_acquired") -
		read_field("/proc/vmstat", "nr_foll_pin_released");
	census->held[SHARED_MEMORY] = read_field("/proc/meminfo", "Shmem:");
}

struct census take_census(void)
{
	struct mallinfo2 heap = mallinfo2();
	struct census census = { { count_descriptors() } };
	int mappings;

	find_mapping("softhfi-", &mappings);
	census.held[OWN_MAPPINGS] = mappings;
	census.held[OWN_HEAP] = (long)((heap.uordblks + heap.hblkhd) / KIB);
	if (find_service())
		count_in_service(find_service(), &census);
	else
		count_in_kernel(&census);
#ifdef __SANITIZE_ADDRESS__
	/* It holds freed memory back, and finds leaks itself. */
	census.held[BACK_END_MEMORY] = 0;
#endif
	return census;
}

void expect_return_to(const struct census *before)
{
	static const char *const names[] = {
		"descriptors",	       "mappings",
		"KiB of heap",	       "files of the back end",
		"KiB of the back end", "pinned pages",
		"KiB shared"
	};
	/* The kernel counts files for each CPU apart, and its caches grow. */
	long slack[HOLDINGS] = { [OWN_HEAP] = 512,
				 [BACK_END_FILES] = find_service() ? 0 : 96,
				 [BACK_END_MEMORY] = find_service() ? 2048 :
								      8192,
				 [SHARED_MEMORY] = 1024 };
	double deadline = seconds() + PATIENCE;

	for (enum holding what = 0; what < HOLDINGS; what++) {
		long now;

		wait_until((now = take_census().held[what]) <=
				   before->held[what] + slack[what] ||
			   seconds() > deadline);
		if (now > before->held[what] + slack[what])
			fail_msg("%ld %s, and %ld before", now, names[what],
				 before->held[what]);
	}
}
