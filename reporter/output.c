// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Writes reports: for people on standard error, and as JSON lines. Each takes one write, so that processes can share a file. */
#include <common/log.h>
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "reporter.h"

#define PREFIX "softhfi: check: "

static const char *text_of(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static long long number_of(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* A program chooses its own names, which must not drive the terminal. */
static void print_name(FILE *out, const char *name)
{
	for (; name && *name; name++)
		fputc(iscntrl((unsigned char)*name) ? '?' : *name, out);
}

static void print_frame(FILE *out, json_t *frame)
{
	const char *file = text_of(frame, "file"),
		   *object = text_of(frame, "object");

	print_name(out, text_of(frame, "function") ?: "??");
	fputs(file ? " " : " (", out);
	print_name(out, file ?: basename(object ?: ""));
	if (file)
		fprintf(out, ":%lld\n", number_of(frame, "line"));
	else
		fprintf(out, "+%#llx)\n", number_of(frame, "offset"));
}

static void print_process(FILE *out, json_t *record)
{
	fprintf(out, "process %lld (", number_of(record, "pid"));
	print_name(out, text_of(record, "program"));
	fputc(')', out);
}

static void print_report(FILE *out, json_t *report)
{
	json_t *call, *frame;
	size_t i, j;

	fprintf(out, PREFIX "%s: %s, in ", text_of(report, "severity"),
		text_of(report, "kind"));
	print_process(out, report);
	fprintf(out, "\n  %s\n  %s\n", text_of(report, "rule"),
		text_of(report, "text"));
	json_array_foreach(json_object_get(report, "stacks"), i, call) {
		fprintf(out, "  %s:\n", text_of(call, "label"));
		json_array_foreach(json_object_get(call, "frames"), j, frame) {
			fprintf(out, "    #%zu ", j);
			print_frame(out, frame);
		}
	}
}

static void print_summary(FILE *out, json_t *summary)
{
	json_t *place;
	size_t i;

	fputs(PREFIX "summary of ", out);
	print_process(out, summary);
	fprintf(out, ": errors %lld, warnings %lld\n",
		number_of(summary, "errors"), number_of(summary, "warnings"));
	json_array_foreach(json_object_get(summary, "places"), i, place) {
		fprintf(out, "  %lld x %s: %s, at ", number_of(place, "count"),
			text_of(place, "severity"), text_of(place, "kind"));
		print_frame(out, json_object_get(place, "frame"));
	}
}

static void print_json(FILE *out, json_t *record)
{
	json_dumpf(record, out, JSON_COMPACT);
	fputc('\n', out);
}

static bool write_to(int fd, void (*print)(FILE *out, json_t *record),
		     json_t *record)
{
	char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	bool is_written;

	if (!out)
		return false;
	print(out, record);
	is_written = !fclose(out) &&
		     TEMP_FAILURE_RETRY(write(fd, text, size)) == (ssize_t)size;
	free(text);
	return is_written;
}

static void write_both(void (*print)(FILE *out, json_t *record), json_t *record,
		       const char *json_path)
{
	int fd;

	write_to(STDERR_FILENO, print, record);
	if (!json_path)
		return;
	fd = open(json_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
	if (fd < 0 || !write_to(fd, print_json, record))
		shfi_error("%s: %m", json_path);
	if (fd >= 0)
		close(fd);
}

void shfi_write_report(json_t *report, const char *json_path)
{
	write_both(print_report, report, json_path);
}

void shfi_write_summary(json_t *summary, const char *json_path)
{
	write_both(print_summary, summary, json_path);
}
