// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds out from /proc which of the application's threads wait for a descriptor, by whatever call. */
#include <dirent.h>
#include <poll.h>
#include <sys/syscall.h>

#include "watch.h"

#define MOST_POLLED 65536

/* Only x86 has the older calls. */
#ifndef SYS_poll
#define SYS_poll (-2)
#define SYS_select (-3)
#define SYS_epoll_wait (-4)
#endif

struct call {
	long number; /* -1 for a thread that runs */
	unsigned long arguments[4];
};

static FILE *open_in_proc(const char *directory, const char *entry,
			  const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/%s/%s%s", directory, entry,
		 name);
	return fopen(path, "re");
}

static void read_line(const char *thread, const char *name, char *line,
		      int size)
{
	FILE *file = open_in_proc("task", thread, name);

	if (!file || !fgets(line, size, file))
		*line = '\0';
	if (file)
		fclose(file);
}

static struct call read_call(const char *thread)
{
	struct call call = { .number = -1 };
	char line[256], *at = line;

	read_line(thread, "/syscall", line, sizeof(line));
	if (*line >= '0' && *line <= '9')
		call.number = strtol(line, &at, 10);
	for (size_t i = 0; i < ARRAY_SIZE(call.arguments); i++)
		call.arguments[i] = strtoul(at, &at, 16);
	return call;
}

/* The thread may have woken since, and its memory be gone or poisoned. */
static bool peek(void *to, unsigned long from, size_t size)
{
	return from &&
	       shfi_copy(to, shfi_forced((void *)from), size, SHFI_COPY_PLAIN);
}

static bool is_polled(const struct call *call, int fd)
{
	size_t count = MIN((unsigned int)call->arguments[1], MOST_POLLED);
	struct pollfd *polled = calloc(count + 1, sizeof(*polled));
	bool is_found = false;

	if (polled && peek(polled, call->arguments[0], count * sizeof(*polled)))
		for (size_t i = 0; i < count; i++)
			is_found |= polled[i].fd == fd &&
				    (polled[i].events & POLLIN);
	free(polled);
	return is_found;
}

static bool is_selected(const struct call *call, int fd)
{
	unsigned long word;

	return fd < (int)call->arguments[0] && call->arguments[1] &&
	       peek(&word, call->arguments[1] + fd / LONG_BIT * sizeof(word),
		    sizeof(word)) &&
	       (word >> fd % LONG_BIT & 1);
}

static bool is_in_epoll_set(const struct call *call, int fd)
{
	char number[24], line[256];
	bool is_found = false;
	FILE *members;

	snprintf(number, sizeof(number), "%d", (int)call->arguments[0]);
	members = open_in_proc("fdinfo", number, "");
	while (members && !is_found && fgets(line, sizeof(line), members))
		is_found = !strncmp(line, "tfd:", 4) &&
			   strtol(line + 4, NULL, 10) == fd;
	if (members)
		fclose(members);
	return is_found;
}

/* Returns the name of the call if it waits for @fd, or NULL. */
static const char *wait_of(const struct call *call, int fd,
			   bool *waits_for_no_other)
{
	*waits_for_no_other = false;
	switch (call->number) {
	case SYS_read:
		*waits_for_no_other = true;
		return (int)call->arguments[0] == fd ? "read" : NULL;
	case SYS_poll:
	case SYS_ppoll:
		*waits_for_no_other = (unsigned int)call->arguments[1] == 1;
		return is_polled(call, fd) ? "poll" : NULL;
	case SYS_select:
	case SYS_pselect6:
		return is_selected(call, fd) ? "select" : NULL;
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return is_in_epoll_set(call, fd) ? "epoll_wait" : NULL;
	default:
		return NULL;
	}
}

/* Such as pthread_join(), which nothing outside the process ends. */
static bool waits_for_a_thread(const struct call *call)
{
	return call->number == SYS_futex && !call->arguments[3];
}

struct shfi_sleepers shfi_find_sleepers(int fd)
{
	DIR *threads = opendir("/proc/self/task");
	struct shfi_sleepers sleepers = {};

	for (struct dirent *entry; threads && (entry = readdir(threads));) {
		bool waits_for_no_other;
		const char *wait;
		struct call call;
		char name[32];

		read_line(entry->d_name, "/comm", name, sizeof(name));
		if (*entry->d_name == '.' || !strcmp(name, "softhfi\n") ||
		    !strcmp(name, "softhfi-check\n") ||
		    !strcmp(name, "softhfi-driver\n"))
			continue;
		call = read_call(entry->d_name);
		wait = wait_of(&call, fd, &waits_for_no_other);
		sleepers.call = wait ?: sleepers.call;
		sleepers.waits_for_no_other |= wait && waits_for_no_other;
		sleepers.any_will_wake |= !wait && !waits_for_a_thread(&call);
	}
	if (threads)
		closedir(threads);
	return sleepers;
}
