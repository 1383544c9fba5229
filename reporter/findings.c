// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Counts findings by their places, reports each place once, and settles the exit status. */
#include <common/spawn.h>
#include <common/tsan.h>
#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <rdma/softhfi-abi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "reporter.h"

#define BUCKETS 1024
#define SHIPPED_SUPPRESSIONS "suppressions/benchmarks"

struct place {
	struct place *next, *next_in_bucket;
	uint64_t hash;
	_Atomic uint64_t count;
	struct shfi_finding finding; /* the first */
	bool is_suppressed;
	json_t *frame; /* that stands for it in the summary */
};

static struct {
	uint32_t kinds;
	bool halts;
	char *json_path;
	struct shfi_suppression *suppressions;
	char complaint[SHFI_COMPLAINT_SIZE];
} settings;

static struct findings {
	/* Guards the table and the list. It is taken under the provider's locks, so nothing is freed under it. */
	pthread_mutex_t mutex;
	struct place *buckets[BUCKETS], *first, *last;
	struct place *_Atomic unwritten; /* the first of those in the list */

	/* Held while reports are written, so that no thread ends the process in the middle of one. */
	pthread_mutex_t writing;
	struct place *written; /* the last so far */
	_Atomic pid_t
		pid; /* of the process that has found any, as a child of vfork() shares all this */
} findings;

static atomic_int exit_status = -1;
static atomic_bool has_ended;

bool shfi_file_finding(const struct shfi_finding *finding)
{
	uint64_t hash = 0;
	struct place *place, **bucket;
	bool is_new;

	for (size_t i = 0; i < ARRAY_SIZE(finding->calls) && !hash; i++)
		hash = finding->calls[i].stack ? finding->calls[i].stack->hash :
						 0;
	hash += 2 * finding->kind + finding->is_error;
	bucket = &findings.buckets[(hash >> 32) % BUCKETS];
	pthread_mutex_lock(&findings.mutex);
	for (place = *bucket; place && place->hash != hash;
	     place = place->next_in_bucket)
		;
	is_new = !place && (place = calloc(1, sizeof(*place)));
	if (is_new) {
		place->hash = hash;
		place->finding = *finding;
		place->next_in_bucket = *bucket;
		*(findings.last ? &findings.last->next : &findings.first) =
			place;
		*bucket = findings.last = place;
		findings.unwritten = findings.unwritten ?: place;
		findings.pid = getpid();
	}
	if (place)
		place->count++;
	pthread_mutex_unlock(&findings.mutex);
	return is_new;
}

/* Writing */

static bool matches(const char *pattern, json_t *frame)
{
	const char *function =
		json_string_value(json_object_get(frame, "function")) ?: "";
	const char *file = json_string_value(json_object_get(frame, "file")) ?:
									       "";
	const char *object =
		json_string_value(json_object_get(frame, "object")) ?: "";

	/* A C++ function is matched with its parameters, and without. */
	return !fnmatch(pattern, function, 0) ||
	       !fnmatch(pattern, strndupa(function, strcspn(function, "(")),
			0) ||
	       !fnmatch(pattern, basename(file), 0) ||
	       !fnmatch(pattern, basename(object), 0);
}

static bool is_suppressed(enum shfi_misuse kind, json_t *frames)
{
	json_t *frame;
	size_t i;

	for (const struct shfi_suppression *each = settings.suppressions; each;
	     each = each->next)
		json_array_foreach(frames, i, frame)
			if ((each->kinds >> kind & 1) &&
			    matches(each->pattern, frame))
				return true;
	return false;
}

/* The first frame that is not a verb. */
static json_t *caller_in(json_t *frames)
{
	json_t *frame;
	size_t i;

	json_array_foreach(frames, i, frame) {
		const char *function =
			json_string_value(json_object_get(frame, "function")) ?:
				"";

		if (strncmp(function, "ibv_", 4) != 0 &&
		    strncmp(function, "__ibv_", 6) != 0)
			return frame;
	}
	return NULL;
}

static const char *severity_of(const struct place *place)
{
	return place->finding.is_error ? "error" : "warning";
}

static void report(struct place *place, struct Dwfl *symbols)
{
	const struct shfi_finding *finding = &place->finding;
	json_t *stacks = json_array(), *record;

	for (size_t i = 0; i < ARRAY_SIZE(finding->calls); i++) {
		json_t *frames;

		if (!finding->calls[i].stack)
			continue;
		frames = shfi_describe_stack(symbols, finding->calls[i].stack);
		place->is_suppressed |= is_suppressed(finding->kind, frames);
		place->frame = place->frame ?: json_incref(caller_in(frames));
		json_array_append_new(stacks, json_pack("{ss so}", "label",
							finding->calls[i].label,
							"frames", frames));
	}
	record = json_pack("{ss ss ss si so ss so so}", "type", "report",
			   "severity", severity_of(place), "kind",
			   shfi_misuse_names[finding->kind], "pid", getpid(),
			   "program",
			   shfi_json_name(program_invocation_short_name),
			   "rule", shfi_misuse_rules[finding->kind], "text",
			   shfi_json_name(finding->text), "stacks", stacks);
	if (record && !place->is_suppressed)
		shfi_write_report(record, settings.json_path);
	json_decref(record);
}

/* Of the places up to @last. Returns the number of errors. */
static uint64_t summarise(const struct place *last)
{
	uint64_t counts[2] = {};
	json_t *places = json_array(), *summary;

	for (struct place *place = findings.first; place;
	     place = place == last ? NULL : place->next) {
		if (place->is_suppressed)
			continue;
		counts[place->finding.is_error] += place->count;
		json_array_append_new(
			places,
			json_pack("{ss ss sI sO*}", "severity",
				  severity_of(place), "kind",
				  shfi_misuse_names[place->finding.kind],
				  "count", (json_int_t)place->count, "frame",
				  place->frame));
	}
	summary = json_pack("{ss si so sI sI so}", "type", "summary", "pid",
			    getpid(), "program",
			    shfi_json_name(program_invocation_short_name),
			    "errors", (json_int_t)counts[true], "warnings",
			    (json_int_t)counts[false], "places", places);
	if (summary && counts[true] + counts[false])
		shfi_write_summary(summary, settings.json_path);
	json_decref(summary);
	return counts[true];
}

/* A place stays unwritten until its report is out, so that other threads wait for that. */
static void write_reports(void)
{
	struct Dwfl *symbols = findings.unwritten ? shfi_symbols_open() : NULL;

	for (struct place *place; (place = findings.unwritten);) {
		report(place, symbols);
		if (settings.halts && place->finding.is_error &&
		    !place->is_suppressed) {
			summarise(place);
			syscall(SYS_exit_group, SHFI_EXIT_MISUSE);
		}
		findings.written = place;
		pthread_mutex_lock(&findings.mutex);
		findings.unwritten = place->next;
		pthread_mutex_unlock(&findings.mutex);
	}
	shfi_symbols_close(symbols);
}

void shfi_flush_findings(void)
{
	int saved_errno;

	if (likely(!findings.unwritten))
		return;
	saved_errno = errno;
	shfi_tsan_ignore(true);
	pthread_mutex_lock(&findings.writing);
	SHFI_UNCANCELLED(write_reports());
	pthread_mutex_unlock(&findings.writing);
	shfi_tsan_ignore(false);
	errno = saved_errno;
}

/* The end of the process */

int shfi_conclude(int status)
{
	struct timespec deadline;
	bool has_errors = true;
	pid_t own = getpid();

	if (!atomic_compare_exchange_strong(&findings.pid, &own, 0))
		return status;
	/* This may be a signal handler that has interrupted the writer. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += 5;
	if (!pthread_mutex_timedlock(&findings.writing, &deadline)) {
		write_reports();
		has_errors = summarise(findings.written);
		pthread_mutex_unlock(&findings.writing);
	}
	return has_errors && !(status & 0xff) ? SHFI_EXIT_MISUSE : status;
}

static void settle_status(int status)
{
	if (shfi_conclude(status) == status)
		return;
	fflush(NULL);
	syscall(SYS_exit_group, SHFI_EXIT_MISUSE);
}

/* If a library's constructor has opened a device, this comes after the destructors. */
static void note_exit(int status, void *unused)
{
	exit_status = status & 0xff;
	if (has_ended)
		settle_status(exit_status);
}

/* After the program's own handlers and destructors, which may make verbs calls too. */
static __attribute__((destructor)) void at_exit(void)
{
	has_ended = true;
	if (exit_status >= 0)
		settle_status(exit_status);
}

/* Starting */

static void in_child(void)
{
	findings = (struct findings){};
	shfi_events_forget();
}

static bool read_suppressions(void)
{
	char shipped[PATH_MAX],
		*rest = strdupa(secure_getenv(SHFI_SUPPRESS_VARIABLE) ?: "");

	shfi_find_beside(shipped, SHIPPED_SUPPRESSIONS);
	for (const char *path = shipped; path; path = strsep(&rest, ":"))
		if (*path &&
		    !shfi_read_suppressions(path, &settings.suppressions,
					    settings.complaint))
			return false;
	return true;
}

static void start(void)
{
	const char *kinds = secure_getenv(SHFI_CHECK_VARIABLE) ?: "";
	const char *halt = secure_getenv(SHFI_HALT_VARIABLE) ?: "";
	const char *json_path = secure_getenv(SHFI_REPORT_VARIABLE) ?: "";

	if (!*kinds ||
	    !shfi_parse_checks(kinds, &settings.kinds, settings.complaint) ||
	    !read_suppressions()) {
		settings.kinds = 0;
		return;
	}
	*settings.complaint = '\0';
	settings.halts = *halt && strcmp(halt, "0") != 0;
	settings.json_path = *json_path ? strdup(json_path) : NULL;
	shfi_stacks_init();
	on_exit(note_exit, NULL);
	pthread_atfork(NULL, NULL, in_child);
}

const char *shfi_reporter_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	SHFI_UNCANCELLED(pthread_once(&once, start));
	return *settings.complaint ? settings.complaint : NULL;
}

bool shfi_is_checked(enum shfi_misuse kind)
{
	shfi_reporter_start();
	return settings.kinds >> kind & 1;
}

struct shfi_reporter softhfi_reporter = {
	.abi_version = SHFI_ABI_VERSION,
	.start = shfi_reporter_start,
	.capture = shfi_capture_stack,
	.file = shfi_file_finding,
	.flush = shfi_flush_findings,
	.begin_wait = shfi_begin_wait,
	.end_wait = shfi_end_wait,
	.event_read_at = shfi_event_read_at,
	.event_awaited_at = shfi_event_awaited_at,
};
