/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The softhfi command. */
#ifndef SHFI_CLI_CLI_H
#define SHFI_CLI_CLI_H

#include <jansson.h>
#include <stdbool.h>
#include <stdlib.h>

#include "../embedded/client/client.h"
#include <common/capture_protocol.h>
#include <common/fault_spec.h>

/* The exit statuses of env(1), which differ from those of most commands that it runs. */
#define EXIT_TROUBLE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * Each field is the option's argument, an empty string if it takes none, or NULL if it is absent.
 * The arguments of an option that may be repeated are joined.
 */
struct shfi_options {
	const char *fabric, *netdev, *fault, *capture;
	const char *module, *like, *worst_case, *check, *suppress, *halt,
		*report;
	const char *pid, *job, *kernel, *cut, *mend;
	const char *devices, *ports;
	const char *topology, *node, *manager;
	const char *hosts, *radix, *graphviz;
	const char *cable, *width, *speed, *mtu, *symbol_errors;
	const char *state, *lid, *lmc, *pkeys, *congestion;
	const char *json, *watch;
	char **command; /* what follows the options */
};

static inline const char *shfi_chosen_fabric(const struct shfi_options *options)
{
	return options->fabric ?: getenv(SHFI_FABRIC_VARIABLE);
}

/* text.c */

/* The caller frees it. */
__attribute__((format(printf, 1, 2))) char *shfi_format(const char *template,
							...);

/* So that the command may change its directory. The caller frees it. */
char *shfi_make_absolute(const char *path);
/* The first line of a file, or an empty string. */
void shfi_read_line(const char *path, char *line, int size);

/* Decimal, or hexadecimal after 0x. Returns -1 if it is neither, or above @most. */
long shfi_read_number(const char *text, long most);
/* The same, but it exits unless the number is in the range. */
long shfi_need_number(const char *option, const char *text, long least,
		      long most);

/* A process chooses its own name, and may an interface's. Neither must drive the terminal. */
void shfi_print_name(const char *name);
/* Prints @value and a newline, and drops the reference to @value. */
void shfi_print_json(json_t *value, size_t flags);

static inline const char *shfi_text(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "?";
}

static inline long long shfi_number(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* installation.c */

#define SHFI_PRELOAD_NAME "libsofthfi-preload.so"
#define SHFI_PAGE_HOOKS_NAME "libsofthfi-pages.so"
#define SHFI_PROVIDER_NAME "libsofthfi"
#define SHFI_CANNOT_PRELOAD \
	"libraries cannot be preloaded from '%s', whose name has a space, colon or semicolon"

/* The caller frees it. */
char *shfi_library_directory(void);
bool shfi_can_preload_from(const char *directory);

/* reach.c */

/* Says so if the program that execvp() would run ignores the preload. */
void shfi_warn_if_out_of_reach(const char *command);

/* modes.c */

typedef void shfi_setter_t(const char *name, const char *value);

/* Sets the variables for faults, profiles, the worst case and checks, or exits. Returns true if there are checks. */
bool shfi_set_modes(const struct shfi_options *options, const char *libraries,
		    shfi_setter_t *set);

/* fault.c */
int shfi_change_faults(const struct shfi_options *options);

/* launch.c */

/* Makes the choice of fabric and devices that the options and the environment ask for, or exits. */
void shfi_choose_by_options(struct shfi_fabric_path *fabric,
			    const struct shfi_options *options);
/* Puts the programs that this one starts on the embedded back end. */
void shfi_enter_embedded(const struct shfi_options *options);
int shfi_run(const struct shfi_options *options);
int shfi_env(const struct shfi_options *options);

/* serve.c */
int shfi_serve(const struct shfi_options *options);

/* devices.c */

typedef void shfi_device_action_t(int fd, const char *name, void *argument);

/*
 * Calls @action with an open descriptor for each device: those of the module and of the user's
 * fabric, or only those of @fabric if that is given. With a topology, an embedded fabric's are
 * those of the caller's node, or with @of_any_node all that are in use.
 */
void shfi_for_each_device(const char *fabric, bool of_any_node,
			  shfi_device_action_t *action, void *argument);

/* survey.c */

/* An array of the softhfi devices that can be reached, with all their details. */
json_t *shfi_survey(const char *fabric);

/* The ports of the device, or if @node is not empty those of that node in its subnet. */
json_t *shfi_survey_ports(int fd, const char *node);

/* port.c */
int shfi_port(const struct shfi_options *options);
/* Prints one element of shfi_survey_ports(), and ends the line. */
void shfi_print_port(json_t *port);

/* stat.c */
int shfi_stat(const struct shfi_options *options);

/* topology/ */
int shfi_topology(const struct shfi_options *options);
/*
 * Checks a topology file, or exits. Returns an absolute path by which it can be read again; the caller frees
 * that. For a pipe it is a copy's, which only this process can reach, and @is_copy is set.
 */
char *shfi_check_topology(const char *path, bool *is_copy);

/* doctor/ */
int shfi_doctor(const struct shfi_options *options);

#endif
