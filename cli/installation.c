// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The libraries are found from this program, so the whole tree can be moved. */
#include <err.h>
#include <libgen.h>
#include <string.h>

#include "cli.h"

char *shfi_library_directory(void)
{
	char *self = realpath("/proc/self/exe", NULL);
	char *relative, *directory;

	if (!self)
		err(EXIT_TROUBLE, "/proc/self/exe");
	relative =
		shfi_format("%s/" SHFI_LIBRARIES_FROM_COMMAND, dirname(self));
	directory = realpath(relative, NULL);
	if (!directory)
		err(EXIT_TROUBLE,
		    "the command must move together with its libraries: %s",
		    relative);
	free(relative);
	free(self);
	return directory;
}

/* These separate the items of LD_PRELOAD and RDMAV_DRIVERS, with no escape. */
bool shfi_can_preload_from(const char *directory)
{
	return !strpbrk(directory, " :;");
}
