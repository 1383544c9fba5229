/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The softhfi command. */
#ifndef SHFI_CLI_CLI_H
#define SHFI_CLI_CLI_H

#include <jansson.h>
#include <stdbool.h>

#include "../embedded/client/client.h"

/* As env(1) does, so that they differ from most programs' own. */
#define EXIT_TROUBLE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

struct shfi_options {
	const char *fabric; /* or NULL */
	bool json;
	char **command; /* what follows the options */
};

/* launch.c */
int shfi_run(const struct shfi_options *options);
int shfi_env(const struct shfi_options *options);

/* survey.c */

/* An array of the softhfi devices that can be reached, with all their details. */
json_t *shfi_survey(const char *fabric);

/* stat.c */
int shfi_stat(const struct shfi_options *options);

#endif
