// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* How the doctor's findings are printed. */
#include <stdarg.h>
#include <stdio.h>

#include "doctor.h"

#define CHECK_WIDTH 17
#define INDENT "        "

static unsigned int faults;

void shfi_begin_section(const char *title)
{
	printf("%s\n", title);
}

static void print(const char *verdict, const char *check, const char *fix,
		  const char *format, va_list args)
{
	printf("  %-5s %-*s ", verdict, CHECK_WIDTH, check);
	vprintf(format, args);
	putchar('\n');
	if (fix)
		printf(INDENT "%-*s %s\n", CHECK_WIDTH, "to fix it:", fix);
	/* The next check may take a while, or fork. */
	fflush(stdout);
}

#define PRINT(verdict, check, fix, format)                \
	do {                                              \
		va_list args;                             \
                                                          \
		va_start(args, format);                   \
		print(verdict, check, fix, format, args); \
		va_end(args);                             \
	} while (0)

bool shfi_fine(const char *check, const char *format, ...)
{
	PRINT("ok", check, NULL, format);
	return true;
}

void shfi_note(const char *check, const char *fix, const char *format, ...)
{
	PRINT("note", check, fix, format);
}

bool shfi_fault(const char *check, const char *fix, const char *format, ...)
{
	PRINT("FAULT", check, fix, format);
	faults++;
	return false;
}

int shfi_conclude(void)
{
	if (faults)
		printf("%u fault%s found.\n", faults, faults > 1 ? "s" : "");
	else
		puts("No fault found.");
	return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}
