/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The reporter. <common/reporter.h> describes the functions that the provider calls. */
#ifndef SHFI_REPORTER_REPORTER_H
#define SHFI_REPORTER_REPORTER_H

#include <common/reporter.h>
#include <jansson.h>

#define SHFI_MOST_FRAMES 32

/* The status of a process that would have succeeded, but had an error. */
#define SHFI_EXIT_MISUSE 66

struct shfi_stack {
	const struct shfi_stack *next; /* in its bucket */
	uintptr_t base; /* the stack pointer at which it was taken */
	uint64_t hash; /* of the addresses alone */
	unsigned int depth;
	bool is_recognisable; /* each frame has its slot */
	struct shfi_frame {
		uintptr_t address; /* that it returns to */
		const uintptr_t *slot; /* where the stack held that */
	} frames[];
};

extern __attribute__((
	visibility("default"))) struct shfi_reporter softhfi_reporter;

/* stacks.c */
void shfi_stacks_init(void);
const struct shfi_stack *shfi_capture_stack(void);

/* symbols.c */

struct Dwfl *shfi_symbols_open(void);
void shfi_symbols_close(struct Dwfl *symbols);
/* An array of the program's frames, each with "object" and "offset", and if known "function", "file" and "line". */
json_t *shfi_describe_stack(struct Dwfl *symbols,
			    const struct shfi_stack *stack);
/* A JSON string for a name from the program, whatever its bytes. */
json_t *shfi_json_name(const char *name);

/* output.c */

/* These take the JSON form of a report, or of the summary, and write it in both forms. */
void shfi_write_report(json_t *report, const char *json_path);
void shfi_write_summary(json_t *summary, const char *json_path);

/* findings.c */

const char *shfi_reporter_start(void);
/* Starts the reporter if need be, and says whether this kind is checked. */
bool shfi_is_checked(enum shfi_misuse kind);
bool shfi_file_finding(const struct shfi_finding *finding);
void shfi_flush_findings(void);
/* Writes the summary as the process ends, and returns the status that it is to have. */
int shfi_conclude(int status);

/* stuck.c */
struct shfi_stuck_call *shfi_begin_wait(const struct shfi_finding *finding);
void shfi_end_wait(struct shfi_stuck_call *call);

/* events.c */
const struct shfi_stack *shfi_event_read_at(const void *object);
const struct shfi_stack *shfi_event_awaited_at(int fd, uint64_t since);
void shfi_events_forget(void);

#endif
