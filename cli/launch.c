// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "run" and "env": the variables that put a program on the embedded back end. */
#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

typedef void setter_t(const char *name, const char *value);

static __attribute__((format(printf, 1, 2))) char *format(const char *template,
							  ...)
{
	va_list args;
	char *text;

	va_start(args, template);
	if (vasprintf(&text, template, args) < 0)
		err(EXIT_TROUBLE, NULL);
	va_end(args);
	return text;
}

/* The libraries are found from this program, so the whole tree can be moved. */
static char *library_directory(void)
{
	char *self = realpath("/proc/self/exe", NULL);
	char *relative, *directory;

	if (!self)
		err(EXIT_TROUBLE, "/proc/self/exe");
	relative = format("%s/" SHFI_LIBRARIES_FROM_COMMAND, dirname(self));
	directory = realpath(relative, NULL);
	if (!directory)
		err(EXIT_TROUBLE, "%s", relative);
	if (strpbrk(directory, " :;"))
		errx(EXIT_TROUBLE,
		     "libraries cannot be preloaded from '%s', whose name has a space, colon or semicolon; move softhfi",
		     directory);
	free(relative);
	free(self);
	return directory;
}

static bool list_has(const char *list, const char *item)
{
	for (const char *at = list; (at = strstr(at, item)); at++)
		if ((at == list || strchr(" :;", at[-1])) &&
		    strchr(" :;", at[strlen(item)]))
			return true;
	return false;
}

/* Last in the list, as a sanitizer that the user preloads has to be first. */
static void add_to_list(setter_t *set, const char *name, const char *directory,
			const char *file)
{
	char *item = format("%s/%s", directory, file);
	const char *list = getenv(name) ?: "";
	char *value = list_has(list, item) ?
			      format("%s", list) :
			      format("%s%s%s", list, *list ? ":" : "", item);

	set(name, value);
	free(value);
	free(item);
}

/* Makes nothing: the directory is made when it is first used. */
static void check_fabric(const char *chosen)
{
	struct shfi_fabric_path fabric;
	int problem;
	int fd;

	shfi_choose_fabric(&fabric, chosen);
	fd = shfi_open_fabric(&fabric, false);
	problem = fd < 0 ? fd : 0;
	if (fd >= 0) {
		close(fd);
	} else if (fd == -ENOENT) {
		char *copy = format("%s", fabric.directory);

		problem = access(dirname(copy), W_OK | X_OK) ? -errno : 0;
		free(copy);
	}
	if (problem) {
		shfi_explain_fabric(&fabric, problem);
		exit(EXIT_TROUBLE);
	}
}

/* Absolute, so that the command may change its directory. */
static void set_fabric(setter_t *set, const char *chosen)
{
	char *here = *chosen == '/' ? NULL : get_current_dir_name();
	char *absolute = here ? format("%s/%s", here, chosen) :
				format("%s", chosen);

	set(SHFI_FABRIC_VARIABLE, absolute);
	free(absolute);
	free(here);
}

static void apply_settings(const struct shfi_options *options, setter_t *set)
{
	const char *chosen = options->fabric ?: getenv(SHFI_FABRIC_VARIABLE);
	char *directory = library_directory();

	check_fabric(chosen);
	add_to_list(set, "LD_PRELOAD", directory, "libsofthfi-preload.so");
	/* libibverbs adds the suffix of its own ABI. */
	add_to_list(set, "RDMAV_DRIVERS", directory, "libsofthfi");
	if (chosen && *chosen)
		set_fabric(set, chosen);
	free(directory);
}

static void export(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		err(EXIT_TROUBLE, "%s", name);
}

int shfi_run(const struct shfi_options *options)
{
	apply_settings(options, export);
	execvp(options->command[0], options->command);
	err(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "%s",
	    options->command[0]);
}

static void print_export(const char *name, const char *value)
{
	printf("export %s='", name);
	for (; *value; value++) {
		if (*value == '\'')
			fputs("'\\''", stdout);
		else
			putchar(*value);
	}
	puts("'");
}

int shfi_env(const struct shfi_options *options)
{
	apply_settings(options, print_export);
	return EXIT_SUCCESS;
}
