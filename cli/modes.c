// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The options of "run" that change how the device behaves. Each sets a variable for the provider,
 * and is read here first, so that a mistake keeps the program from starting.
 */
#include <common/fault_spec.h>
#include <common/misuse.h>
#include <common/profile.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* An option, or else the variable that stands for it. */
struct setting {
	const char *source; /* for messages */
	const char *text; /* NULL if there is neither */
	bool is_option;
};

static char complaint[SHFI_COMPLAINT_SIZE];

static struct setting choose(const char *option, const char *argument,
			     const char *variable)
{
	const char *inherited = getenv(variable);

	if (argument)
		return (struct setting){ option, argument, true };
	return (struct setting){ variable,
				 inherited && *inherited ? inherited : NULL,
				 false };
}

static void require(bool is_sound, struct setting setting)
{
	if (!is_sound)
		errx(EXIT_TROUBLE, "%s: %s", setting.source, complaint);
}

static void set_and_free(shfi_setter_t *set, const char *name, char *value)
{
	set(name, value);
	free(value);
}

static void set_faults(struct setting faults, shfi_setter_t *set)
{
	require(!faults.text || shfi_parse_faults(faults.text,
						  &(struct shfi_fault_spec){},
						  complaint),
		faults);
	if (faults.is_option)
		set(SHFI_FAULT_VARIABLE, faults.text);
}

static void set_profile(struct setting like, const char *libraries,
			shfi_setter_t *set)
{
	char *directory = shfi_format("%s/profiles", libraries);

	require(!like.text ||
			shfi_read_profile(like.text, directory,
					  &(struct shfi_profile){}, complaint),
		like);
	if (like.is_option)
		set_and_free(set, SHFI_LIKE_VARIABLE,
			     strchr(like.text, '/') ?
				     shfi_make_absolute(like.text) :
				     shfi_format("%s", like.text));
	free(directory);
}

static void set_worst_case(struct setting worst_case, shfi_setter_t *set)
{
	struct shfi_worst_case read;

	if (!worst_case.text)
		return;
	require(shfi_parse_worst_case(worst_case.text, &read, complaint),
		worst_case);
	warnx(SHFI_SEED_MESSAGE, (unsigned long long)read.seed);
	if (read.is_drawn)
		set_and_free(set, SHFI_WORST_CASE_VARIABLE,
			     shfi_format("%llu%s%s",
					 (unsigned long long)read.seed,
					 *worst_case.text ? "," : "",
					 worst_case.text));
	else
		set(SHFI_WORST_CASE_VARIABLE, worst_case.text);
}

static void set_suppressions(struct setting files, shfi_setter_t *set)
{
	char *rest = strdupa(files.text ?: ""), *paths = shfi_format("%s", "");
	struct shfi_suppression *list = NULL;

	for (const char *file; (file = strsep(&rest, ":"));) {
		char *path, *former = paths;

		if (!*file)
			continue;
		require(shfi_read_suppressions(file, &list, complaint), files);
		path = shfi_make_absolute(file);
		if (strchr(path, ':'))
			errx(EXIT_TROUBLE,
			     "%s: %s has a colon, which stands between files; move it",
			     files.source, path);
		paths = shfi_format("%s%s%s", former, *former ? ":" : "", path);
		free(former);
		free(path);
	}
	if (*paths)
		set(SHFI_SUPPRESS_VARIABLE, paths);
	shfi_free_suppressions(list);
	free(paths);
}

/* The file is added to, as a server and its client may share it. */
static void set_report(struct setting report, shfi_setter_t *set)
{
	int fd;

	if (!report.text)
		return;
	fd = open(report.text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0)
		err(EXIT_TROUBLE, "%s: %s", report.source, report.text);
	close(fd);
	set_and_free(set, SHFI_REPORT_VARIABLE,
		     shfi_make_absolute(report.text));
}

static bool set_checks(const struct shfi_options *options, shfi_setter_t *set)
{
	struct setting check =
		choose("--check", options->check, SHFI_CHECK_VARIABLE);
	uint32_t kinds = 0;

	if (!check.text &&
	    (options->suppress || options->halt || options->report))
		check = (struct setting){ "--check", "", true };
	require(!check.text || shfi_parse_checks(check.text, &kinds, complaint),
		check);
	if (kinds) {
		set_suppressions(choose("--suppress", options->suppress,
					SHFI_SUPPRESS_VARIABLE),
				 set);
		set_report(choose("--report", options->report,
				  SHFI_REPORT_VARIABLE),
			   set);
	}
	if (check.is_option)
		set(SHFI_CHECK_VARIABLE, *check.text ? check.text : "all");
	if (options->halt)
		set(SHFI_HALT_VARIABLE, "1");
	return kinds;
}

bool shfi_set_modes(const struct shfi_options *options, const char *libraries,
		    shfi_setter_t *set)
{
	set_faults(choose("--fault", options->fault, SHFI_FAULT_VARIABLE), set);
	set_profile(choose("--like", options->like, SHFI_LIKE_VARIABLE),
		    libraries, set);
	set_worst_case(choose("--worst-case", options->worst_case,
			      SHFI_WORST_CASE_VARIABLE),
		       set);
	return set_checks(options, set);
}
