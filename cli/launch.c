// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* "run" and "env": the variables that put a program on the embedded back end. */
#include <common/reporter.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/*
 * Sets a list of libraries that ends with @files, which end with NULL. They come last, as a
 * sanitizer that the user preloads has to be first, and in this order even if some were there.
 */
static void end_list_with(shfi_setter_t *set, const char *name,
			  const char *directory, const char *const *files)
{
	char *rest = strdupa(getenv(name) ?: ""), *value = NULL;
	size_t size, length = strlen(directory);
	FILE *list = open_memstream(&value, &size);

	if (!list)
		err(EXIT_TROUBLE, NULL);
	for (const char *item; (item = strsep(&rest, " :;"));) {
		bool is_kept = *item;

		for (const char *const *file = files; is_kept && *file; file++)
			is_kept = strncmp(item, directory, length) != 0 ||
				  item[length] != '/' ||
				  strcmp(item + length + 1, *file) != 0;
		if (is_kept)
			fprintf(list, "%s:", item);
	}
	for (; *files; files++)
		fprintf(list, "%s/%s%s", directory, *files,
			files[1] ? ":" : "");
	if (fclose(list))
		err(EXIT_TROUBLE, NULL);
	set(name, value);
	free(value);
}

/* Only checks: the directory is created when it is first used. */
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
		char *copy = shfi_format("%s", fabric.directory);

		problem = access(dirname(copy), W_OK | X_OK) ? -errno : 0;
		free(copy);
	}
	if (problem) {
		shfi_explain_fabric(&fabric, problem);
		exit(EXIT_TROUBLE);
	}
}

/* Only the service can tell whether the UDP port is free. Returns a connection. */
static int reach_service(const char *chosen, const char *netdev,
			 const struct shfi_options *options,
			 const char *libraries)
{
	char *service = shfi_format("%s/" SHFI_SERVICE_NAME, libraries);
	struct shfi_fabric_path fabric;
	int fd;

	shfi_choose_fabric(&fabric, chosen);
	shfi_choose_netdev(&fabric, netdev);
	shfi_choose_shape(&fabric, options->devices, options->ports);
	fd = shfi_connect(&fabric, service);
	free(service);
	if (fd < 0) {
		shfi_explain_fabric(&fabric, fd);
		exit(EXIT_TROUBLE);
	}
	return fd;
}

const char *shfi_chosen_netdev(const struct shfi_options *options)
{
	const char *netdev = options->netdev ?: getenv(SHFI_NETDEV_VARIABLE);

	if (!netdev || !*netdev)
		return NULL;
	if (options->devices || options->ports)
		errx(EXIT_TROUBLE,
		     "--devices and --ports are for InfiniBand; with --netdev there is one of each");
	return netdev;
}

static void shape_device(const char *fabric, const struct shfi_options *options,
			 const char *libraries, shfi_setter_t *set)
{
	const char *netdev = shfi_chosen_netdev(options);

	if (netdev) {
		close(reach_service(fabric, netdev, options, libraries));
		set(SHFI_NETDEV_VARIABLE, netdev);
	}
	/*
	 * The command inherits the connection, which keeps the service, and so the ports' settings,
	 * alive between the command's children.
	 */
	if (options->devices || options->ports)
		fcntl(reach_service(fabric, NULL, options, libraries), F_SETFD,
		      0);
	if (options->devices)
		set(SHFI_DEVICES_VARIABLE, options->devices);
	if (options->ports)
		set(SHFI_PORTS_VARIABLE, options->ports);
}

/* Empties the file, unless other programs are being captured into it. */
static void begin_capture(const char *name, const char *libraries,
			  shfi_setter_t *set)
{
	char *program = shfi_format("%s/" SHFI_CAPTURE_PROGRAM, libraries);
	char *file = shfi_make_absolute(name), refusal[SHFI_ANSWER_SIZE];
	int fd = shfi_capture_connect(program, SHFI_CAPTURE_REPLACE, file,
				      refusal);

	if (fd < 0)
		errx(EXIT_TROUBLE, "--capture: %s", refusal);
	close(fd);
	set(SHFI_CAPTURE_VARIABLE, file);
	free(file);
	free(program);
}

static void apply_settings(const struct shfi_options *options,
			   shfi_setter_t *set)
{
	const char *chosen = shfi_chosen_fabric(options);
	char *fabric = chosen && *chosen ? shfi_make_absolute(chosen) : NULL;
	char *directory = shfi_library_directory();
	const char *preloads[] = { SHFI_REPORTER_NAME,
				   options->module ? SHFI_PAGE_HOOKS_NAME :
						     SHFI_PRELOAD_NAME,
				   NULL };
	bool checks;

	if (!shfi_can_preload_from(directory))
		errx(EXIT_TROUBLE, SHFI_CANNOT_PRELOAD "; move softhfi",
		     directory);
	if (options->module && (options->fabric || options->netdev ||
				options->devices || options->ports))
		errx(EXIT_TROUBLE,
		     "--module uses the module's devices, so it takes no --fabric, --netdev, --devices or --ports");
	checks = shfi_set_modes(options, directory, set);
	if (!options->module) {
		check_fabric(chosen);
		shape_device(fabric, options, directory, set);
	}
	if (options->capture)
		begin_capture(options->capture, directory, set);
	if (checks || !options->module)
		end_list_with(set, "LD_PRELOAD", directory, preloads + !checks);
	/* libibverbs adds the suffix of its own ABI. */
	/* With the module too, as a libibverbs from conda does not read /etc/libibverbs.d. */
	end_list_with(set, "RDMAV_DRIVERS", directory,
		      (const char *[]){ SHFI_PROVIDER_NAME, NULL });
	if (fabric && !options->module)
		set(SHFI_FABRIC_VARIABLE, fabric);
	free(fabric);
	free(directory);
}

static void export(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		err(EXIT_TROUBLE, "%s", name);
}

void shfi_enter_embedded(const struct shfi_options *options)
{
	apply_settings(options, export);
}

int shfi_run(const struct shfi_options *options)
{
	shfi_enter_embedded(options);
	if (!options->module)
		shfi_warn_if_out_of_reach(options->command[0]);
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
