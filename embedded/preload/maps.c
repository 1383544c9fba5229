// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads /proc/self/maps without stdio, as the caller may be inside an allocator. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "pages.h"

/* The line is "start-end rwxp offset major:minor inode", and then a path. */
static struct shfi_mapping parse(char *line)
{
	struct shfi_mapping mapping;
	unsigned int major;

	mapping.start = strtoul(line, &line, 16);
	mapping.end = strtoul(line + 1, &line, 16);
	mapping.is_shared = line[4] == 's';
	mapping.offset = strtoull(line + 5, &line, 16);
	major = strtoul(line, &line, 16);
	mapping.device = makedev(major, strtoul(line + 1, &line, 16));
	mapping.inode = strtoull(line, NULL, 10);
	return mapping;
}

/* Uses syscall(), as open() and read() are cancellation points and the hooked calls are not. */
void shfi_visit_mappings(uintptr_t start,
			 bool (*visit)(const struct shfi_mapping *mapping,
				       void *argument),
			 void *argument)
{
	int saved_errno = errno;
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps",
			  O_RDONLY | O_CLOEXEC);
	char text[1024], line[128] = "";
	bool goes_on = true;
	size_t length = 0;
	long count;

	while (goes_on &&
	       (count = syscall(SYS_read, fd, text, sizeof(text))) > 0) {
		for (long i = 0; goes_on && i < count; i++) {
			if (text[i] == '\n') {
				struct shfi_mapping mapping = parse(line);

				goes_on = mapping.end <= start ||
					  visit(&mapping, argument);
				length = 0;
			} else if (length < sizeof(line) - 1) {
				line[length++] = text[i];
				line[length] = '\0';
			}
		}
	}
	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = saved_errno;
}
