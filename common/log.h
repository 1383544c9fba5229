/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Messages on standard error. SOFTHFI_LOG chooses how many. */
#ifndef SHFI_COMMON_LOG_H
#define SHFI_COMMON_LOG_H

#include "compiler.h"

enum shfi_log_level {
	SHFI_LOG_NONE,
	SHFI_LOG_ERROR,
	SHFI_LOG_INFO,
};

void shfi_log_init(void);

/* Leaves errno alone. */
__attribute__((cold, format(printf, 2, 3))) void
shfi_log(enum shfi_log_level level, const char *format, ...);

/* What the application has no other way to find out. */
#define shfi_error(...) shfi_log(SHFI_LOG_ERROR, __VA_ARGS__)

/* The reason behind an errno or a completion status. */
#define shfi_info(...) shfi_log(SHFI_LOG_INFO, __VA_ARGS__)

/* Evaluates to @error, having said which rule was broken. */
#define shfi_refuse(error, ...) (shfi_info(__VA_ARGS__), (error))

#endif
