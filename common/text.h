/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Reading what users type, and the small files that they save. */
#ifndef SHFI_COMMON_TEXT_H
#define SHFI_COMMON_TEXT_H

#include "compiler.h"

#define SHFI_COMPLAINT_SIZE 1024

/* Says what is wrong, and returns false. */
__attribute__((format(printf, 2, 3))) bool
shfi_say_why(char complaint[SHFI_COMPLAINT_SIZE], const char *format, ...);

/* A decimal number, and nothing else. */
bool shfi_read_whole(const char *text, uint64_t *number);

/* Cuts the white space off both ends. */
char *shfi_trim(char *text);

/* The place of @name among @count @names, of which some may be NULL, in either case; or -1. */
int shfi_find_name(const char *name, const char *const *names, size_t count);

/* Adds those names to the end of a complaint, and returns false. */
bool shfi_list_names(char complaint[SHFI_COMPLAINT_SIZE],
		     const char *const *names, size_t count);

typedef bool shfi_line_reader_t(char *line, void *argument,
				char complaint[SHFI_COMPLAINT_SIZE]);

/*
 * Calls @reader with each line that is not blank, trimmed and without its comment. If that or the
 * file fails, the complaint begins with the name of the file, and the line.
 */
bool shfi_read_lines(const char *path, shfi_line_reader_t *reader,
		     void *argument, char complaint[SHFI_COMPLAINT_SIZE]);

#endif
