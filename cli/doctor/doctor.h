/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* "doctor": finds out why softhfi does not work, and says how to mend it. */
#ifndef SHFI_CLI_DOCTOR_DOCTOR_H
#define SHFI_CLI_DOCTOR_DOCTOR_H

#include "../cli.h"

/* findings.c */

void shfi_begin_section(const char *title);

/* These print one line for @check. A fault returns false, and sets the status. */
__attribute__((format(printf, 2, 3))) bool shfi_fine(const char *check,
						     const char *format, ...);
__attribute__((format(printf, 3, 4))) void
shfi_note(const char *check, const char *fix, const char *format, ...);
__attribute__((format(printf, 3, 4))) bool
shfi_fault(const char *check, const char *fix, const char *format, ...);

/* Prints a last line, and returns the exit status. */
int shfi_conclude(void);

/* transfer.c */

/* Runs the probe on @device. @provider_fix is for when libibverbs lists none. */
bool shfi_check_transfer(const char *directory, const char *device,
			 const char *provider_fix);

/* embedded.c and module.c. @directory has the libraries. */
void shfi_check_embedded(const char *directory,
			 const struct shfi_options *options);
void shfi_check_module(const char *directory);

#endif
