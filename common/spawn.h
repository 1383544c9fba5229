/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Starting one of softhfi's helper programs from inside an application. */
#ifndef SHFI_COMMON_SPAWN_H
#define SHFI_COMMON_SPAWN_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define SHFI_FIRST_SPAWNED_FD 3
#define SHFI_MOST_SPAWNED_FDS 2

/* Names the program @name in the directory of the library that calls this. */
void shfi_find_beside(char path[PATH_MAX], const char *name);

/*
 * Runs it in a session of its own, with no environment, every signal blocked, and
 * @fds from SHFI_FIRST_SPAWNED_FD on. Returns zero or a negative errno.
 */
int shfi_spawn(char *const argv[], const int *fds, int count);

/* Whether this process is a subreaper, or the first of its PID namespace. */
bool shfi_adopts_orphans(void);

/* Called by the helper, to drop the descriptors and settings of the application that started it. */
void shfi_shed_inheritance(int count);
void shfi_shed_scheduling(void);
void shfi_close_standard_streams(void);

#endif
