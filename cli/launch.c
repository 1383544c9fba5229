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

static bool asks_for_subnet(const struct shfi_options *options)
{
	return options->topology || options->node || options->manager;
}

static bool asks_for_infiniband(const struct shfi_options *options)
{
	return options->devices || options->ports || asks_for_subnet(options);
}

/* Returns whether the topology file is a copy, which other processes cannot reach. */
static bool choose(struct shfi_fabric_path *fabric,
		   const struct shfi_options *options)
{
	const char *chosen = shfi_chosen_fabric(options);
	char *directory = chosen && *chosen ? shfi_make_absolute(chosen) : NULL;
	char *topology = NULL;
	bool is_copy = false;

	shfi_choose_fabric(fabric, directory);
	shfi_choose_netdev(fabric,
			   options->netdev ?: getenv(SHFI_NETDEV_VARIABLE));
	if (*fabric->choice.netdev && asks_for_subnet(options))
		errx(EXIT_TROUBLE,
		     "--topology, --node and --manager are for InfiniBand, and --netdev is for RoCE");
	if (*fabric->choice.netdev && asks_for_infiniband(options))
		errx(EXIT_TROUBLE,
		     "--devices and --ports are for InfiniBand; with --netdev there is one of each");
	if ((options->topology || options->node) &&
	    (options->devices || options->ports))
		errx(EXIT_TROUBLE,
		     "a topology file says what adapters and ports a node has, so leave out --devices and --ports");
	if (options->topology)
		topology = shfi_check_topology(options->topology, &is_copy);
	shfi_choose_shape(fabric, options->devices, options->ports);
	shfi_choose_subnet(fabric, topology ?: getenv(SHFI_TOPOLOGY_VARIABLE),
			   options->node ?: getenv(SHFI_NODE_VARIABLE),
			   options->manager ?: getenv(SHFI_MANAGER_VARIABLE));
	fabric->compares_topology = topology;
	free(topology);
	free(directory);
	return is_copy;
}

void shfi_choose_by_options(struct shfi_fabric_path *fabric,
			    const struct shfi_options *options)
{
	choose(fabric, options);
}

/* Only the service can tell whether the UDP port is free, or what subnet it has. Returns a connection. */
static int reach_service(struct shfi_fabric_path *fabric, const char *libraries)
{
	char *service = shfi_format("%s/" SHFI_SERVICE_NAME, libraries);
	int fd = shfi_connect(fabric, service);

	free(service);
	if (fd < 0) {
		shfi_explain_fabric(fabric, fd);
		exit(EXIT_TROUBLE);
	}
	return fd;
}

/* A count that is inherited would contradict a topology. */
static void set_count(const char *variable, const char *count,
		      const struct shfi_options *options, shfi_setter_t *set)
{
	if (count || ((options->topology || options->node) && getenv(variable)))
		set(variable, count ?: "");
}

static void shape_device(const struct shfi_options *options,
			 const char *libraries, shfi_setter_t *set)
{
	struct shfi_fabric_path fabric;
	bool is_copy = choose(&fabric, options);

	if (is_copy && !*options->command)
		errx(EXIT_TROUBLE,
		     "%s is no regular file, so later programs could not read it; save it first",
		     options->topology);
	if (*fabric.choice.netdev) {
		close(reach_service(&fabric, libraries));
		set(SHFI_NETDEV_VARIABLE, fabric.choice.netdev);
	}
	/*
	 * The command inherits the connection, which keeps the service, and so the subnet,
	 * alive between the command's children.
	 */
	if (asks_for_infiniband(options))
		fcntl(reach_service(&fabric, libraries), F_SETFD, 0);
	set_count(SHFI_DEVICES_VARIABLE, options->devices, options, set);
	set_count(SHFI_PORTS_VARIABLE, options->ports, options, set);
	if (options->topology)
		set(SHFI_TOPOLOGY_VARIABLE,
		    is_copy ? "(a pipe that has been read)" : fabric.topology);
	if (options->node)
		set(SHFI_NODE_VARIABLE, options->node);
	if (options->manager)
		set(SHFI_MANAGER_VARIABLE, options->manager);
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
	if (options->module && asks_for_subnet(options))
		errx(EXIT_TROUBLE,
		     "the module has topology, node and manager as parameters of its own; see softhfi(7)");
	checks = shfi_set_modes(options, directory, set);
	if (!options->module) {
		check_fabric(chosen);
		shape_device(options, directory, set);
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
