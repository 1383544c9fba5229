// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static enum shfi_log_level threshold = SHFI_LOG_ERROR;

void shfi_log_init(void)
{
	static const char *const names[] = {
		[SHFI_LOG_NONE] = "none",
		[SHFI_LOG_ERROR] = "error",
		[SHFI_LOG_INFO] = "info",
	};
	const char *wanted = getenv("SOFTHFI_LOG");

	if (!wanted || !*wanted)
		return;
	for (unsigned int level = 0; level < ARRAY_SIZE(names); level++) {
		if (!strcasecmp(wanted, names[level])) {
			threshold = level;
			return;
		}
	}
	shfi_error("SOFTHFI_LOG is '%s', but must be none, error or info",
		   wanted);
}

void shfi_log(enum shfi_log_level level, const char *format, ...)
{
	int saved_errno = errno;
	char text[1200];
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	/* Not through stderr, whose lock the application may be holding. */
	SHFI_UNCANCELLED(dprintf(STDERR_FILENO, "softhfi: %s\n", text));
	errno = saved_errno;
}
