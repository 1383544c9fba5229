// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include <ctype.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

char *shfi_format(const char *template, ...)
{
	va_list args;
	char *text;

	va_start(args, template);
	if (vasprintf(&text, template, args) < 0)
		err(EXIT_TROUBLE, NULL);
	va_end(args);
	return text;
}

void shfi_print_json(json_t *value, size_t flags)
{
	json_dumpf(value, stdout, flags);
	putchar('\n');
	json_decref(value);
}

void shfi_read_line(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "re");

	if (!file || !fgets(line, size, file))
		*line = '\0';
	line[strcspn(line, "\n")] = '\0';
	if (file)
		fclose(file);
}

char *shfi_make_absolute(const char *path)
{
	char *here = *path == '/' ? NULL : get_current_dir_name();
	char *absolute = here ? shfi_format("%s/%s", here, path) :
				shfi_format("%s", path);

	free(here);
	return absolute;
}

void shfi_print_name(const char *name)
{
	for (; *name; name++)
		putchar(iscntrl((unsigned char)*name) ? '?' : *name);
}

long shfi_read_number(const char *text, long most)
{
	char *end;
	long number = strtol(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	return isdigit((unsigned char)*text) && !*end && number <= most ?
		       number :
		       -1;
}

long shfi_need_number(const char *option, const char *text, long least,
		      long most)
{
	long number = shfi_read_number(text, most);

	if (number < least)
		errx(EXIT_TROUBLE,
		     "%s is '%s', but takes a number from %ld to %ld (%#lx)",
		     option, text, least, most, most);
	return number;
}
