// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_FILE_SIZE (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool shfi_say_why(char complaint[SHFI_COMPLAINT_SIZE], const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(complaint, SHFI_COMPLAINT_SIZE, format, args);
	va_end(args);
	return false;
}

bool shfi_read_whole(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

char *shfi_trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && isspace((unsigned char)end[-1]))
		*--end = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

int shfi_find_name(const char *name, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (names[i] && !strcasecmp(name, names[i]))
			return (int)i;
	return -1;
}

bool shfi_list_names(char complaint[SHFI_COMPLAINT_SIZE],
		     const char *const *names, size_t count)
{
	const char *separator = " ";

	for (size_t i = 0; i < count; i++) {
		size_t used = strlen(complaint);

		if (!names[i])
			continue;
		snprintf(complaint + used, SHFI_COMPLAINT_SIZE - used, "%s%s",
			 separator, names[i]);
		separator = ", ";
	}
	return false;
}

/* Returns why it cannot, or NULL. @text has zeroes for one byte more than a file may have. */
static const char *load(const char *path, char *text)
{
	FILE *file = fopen(path, "re");
	size_t size;
	int err;

	if (!file)
		return strerror(errno);
	size = fread(text, 1, MOST_FILE_SIZE + 1, file);
	err = ferror(file) ? errno : 0;
	fclose(file);
	if (err)
		return strerror(err);
	if (size > MOST_FILE_SIZE)
		return "it is longer than the limit, 1 MiB";
	return strlen(text) < size ?
		       "it has NUL bytes, as UTF-16 does; save it as UTF-8" :
		       NULL;
}

bool shfi_read_lines(const char *path, shfi_line_reader_t *reader,
		     void *argument, char complaint[SHFI_COMPLAINT_SIZE])
{
	char *text = calloc(1, MOST_FILE_SIZE + 1), *rest = text,
	     why[SHFI_COMPLAINT_SIZE];
	const char *problem = text ? load(path, text) : strerror(ENOMEM);
	bool is_sound = !problem ||
			shfi_say_why(complaint, "%s: %s", path, problem);

	for (unsigned int number = 1; is_sound && rest && *rest; number++) {
		char *line = rest;

		rest += strcspn(line, "\r\n");
		if (!strncmp(rest, "\r\n", 2))
			*rest++ = '\0';
		if (*rest)
			*rest++ = '\0';
		/* Files that were joined may each have had one. */
		if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			line += strlen(BYTE_ORDER_MARK);
		line = shfi_trim(strsep(&line, "#"));
		if (*line && !reader(line, argument, why))
			is_sound = shfi_say_why(complaint, "%s, line %u: %s",
						path, number, why);
	}
	free(text);
	return is_sound;
}
