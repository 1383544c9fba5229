// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The settings of the two modes, the lock and the lifetime of the records, and the way to the reporter. */
#include <common/spawn.h>
#include <common/tsan.h>
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>

#include "watch.h"

/* Keys that have the same index differ in this bit of their tags only after 128 uses of it. */
#define RKEY_FLIP 0x80

static const struct shfi_stack *no_stack(void)
{
	return NULL;
}

static void nothing(void)
{
}

struct verbs_context_ops shfi_next;
struct shfi_reporter *shfi_reporter =
	&(struct shfi_reporter){ .capture = no_stack, .flush = nothing };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* Code that holds the lock calls free(), and so comes to before_free(). */
static SHFI_THREAD_LOCAL bool holds_lock;
static SHFI_LIST_HEAD(, shfi_watched) objects;

/* The records */

void shfi_lock_records(void)
{
	shfi_tsan_ignore(true);
	holds_lock = true;
	pthread_mutex_lock(&mutex);
}

void shfi_unlock_records(void)
{
	pthread_mutex_unlock(&mutex);
	holds_lock = false;
	shfi_tsan_ignore(false);
}

void shfi_watch(struct shfi_watched *object, struct ibv_context *context,
		void (*forget)(struct shfi_watched *object))
{
	*object = (struct shfi_watched){ .session = shfi_session_of(context),
					 .pid = shfi_pid,
					 .made_at = shfi_reporter->capture(),
					 .forget = forget };
	LIST_INSERT_HEAD(&objects, object, entry);
}

void shfi_unwatch(struct shfi_watched *object)
{
	LIST_REMOVE(object, entry);
}

void shfi_end_watch(struct shfi_watched *object)
{
	if (object->pid != shfi_pid)
		return;
	shfi_lock_records();
	shfi_unwatch(object);
	object->forget(object);
	shfi_unlock_records();
}

/* A program need not destroy its objects. The newest come first, so none is forgotten before those that use it. */
static void free_context(struct ibv_context *context)
{
	struct shfi_session *session = shfi_session_of(context);
	bool is_last = session->contexts == 1;
	struct shfi_watched *object, *next;
	SHFI_LIST_HEAD(, shfi_watched) left = {};
	struct shfi_watched *last = NULL;

	if (is_last)
		shfi_watchdog_leave(session);
	/* They are taken off the list now, as another session may get this one's address. */
	shfi_lock_records();
	if (is_last)
		shfi_regions_let_go(session);
	for (object = LIST_FIRST(&objects); is_last && object; object = next) {
		next = LIST_NEXT(object, entry);
		if (object->session != session)
			continue;
		LIST_REMOVE(object, entry);
		if (last)
			LIST_INSERT_AFTER(last, object, entry);
		else
			LIST_INSERT_HEAD(&left, object, entry);
		last = object;
	}
	shfi_unlock_records();
	shfi_next.free_context(context);
	shfi_lock_records();
	for (object = LIST_FIRST(&left); object; object = next) {
		next = LIST_NEXT(object, entry);
		object->forget(object);
	}
	shfi_unlock_records();
}

/* Another thread may have been changing the records, and the child can use none of their objects. */
static void in_child(void)
{
	pthread_mutex_init(&mutex, NULL);
	LIST_INIT(&objects);
	shfi_regions_forget();
	shfi_buffers_forget();
}

static void before_free(void *block)
{
	uintptr_t start = (uintptr_t)block, end;

	if (holds_lock || !shfi_has_buffers())
		return;
	end = start + malloc_usable_size(block);
	shfi_lock_records();
	for (struct shfi_watched_buffer *buffer;
	     (buffer = shfi_find_buffer(start, end));)
		shfi_release_buffer(buffer, SHFI_FREED);
	shfi_unlock_records();
}

/* Reports */

void shfi_file(const struct shfi_finding *finding)
{
	/* The device may have found it, in a thread that returns from no verb. */
	if (shfi_checks(finding->kind) && shfi_reporter->file(finding))
		shfi_watchdog_wake_at(0);
}

void shfi_report(struct shfi_finding *finding, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(finding->text, sizeof(finding->text), format, args);
	va_end(args);
	shfi_file(finding);
}

bool shfi_is_inherited(const struct shfi_watched *object, const char *name,
		       uint32_t number)
{
	if (likely(object->pid == shfi_pid))
		return false;
	shfi_report(
		SHFI_FINDING(SHFI_FORK, true,
			     { "It was used at", shfi_reporter->capture() },
			     { "The parent made it at", object->made_at }),
		"%s %#x belongs to process %d, from which this one was forked.",
		name, number, object->pid);
	return true;
}

static __attribute__((format(printf, 4, 5))) void
misuse(enum shfi_misuse kind, enum shfi_verdict verdict,
       const struct shfi_qp *qp, const char *format, ...)
{
	struct shfi_finding *finding = SHFI_FINDING(
		kind, verdict == SHFI_ERROR || verdict == SHFI_CALLERS_ERROR,
		{ "It was posted at", verdict >= SHFI_CALLERS_WARNING ?
					      shfi_reporter->capture() :
					      shfi_posting_stack },
		{ "The QP was made at",
		  qp && qp->watched ? qp->watched->object.made_at : NULL });
	va_list args;

	va_start(args, format);
	vsnprintf(finding->text, sizeof(finding->text), format, args);
	va_end(args);
	/* A finding with no stack at all is the repeat of one that a post has made. */
	if (qp || shfi_posting_stack)
		shfi_file(finding);
}

static struct shfi_stuck_call *begin_wait(const char *name, const void *object,
					  uint32_t count)
{
	struct shfi_finding *finding =
		SHFI_FINDING(SHFI_UNACKNOWLEDGED, true,
			     { "The wait is at", shfi_reporter->capture() },
			     { "Its last event was read at",
			       shfi_reporter->event_read_at(object) });

	snprintf(finding->text, sizeof(finding->text),
		 "%s %p has events that were read and not acknowledged: %u.",
		 name, object, count);
	return shfi_reporter->begin_wait(finding);
}

/* Settings */

bool shfi_take_checks(const char *text, char *complaint)
{
	struct shfi_reporter *reporter =
		dlsym(RTLD_DEFAULT, SHFI_REPORTER_SYMBOL);
	const char *problem;
	char path[PATH_MAX];
	uint32_t kinds;
	void *library;

	if (!shfi_parse_checks(text, &kinds, complaint))
		return false;
	if (!kinds)
		return true;
	shfi_find_beside(path, SHFI_REPORTER_NAME);
	if (!reporter && (library = dlopen(path, RTLD_NOW)))
		reporter = dlsym(library, SHFI_REPORTER_SYMBOL);
	if (!reporter)
		return shfi_say_why(complaint, "%s", dlerror());
	if (reporter->abi_version != SHFI_ABI_VERSION)
		return shfi_say_why(
			complaint, SHFI_REPORTER_NAME
			" is of another version of softhfi than the provider");
	if ((problem = reporter->start()))
		return shfi_say_why(complaint, "%s", problem);
	shfi_reporter = reporter;
	shfi_modes.checks = kinds;
	return true;
}

bool shfi_take_worst_case(const char *text, char *complaint)
{
	struct shfi_worst_case setting;

	if (!shfi_parse_worst_case(text, &setting, complaint))
		return false;
	if (setting.is_drawn)
		shfi_error(SHFI_SEED_MESSAGE, (unsigned long long)setting.seed);
	shfi_modes.provokes = setting.kinds;
	shfi_modes.seed = setting.seed;
	return true;
}

void shfi_watch_verbs(struct verbs_context_ops *ops)
{
	static struct shfi_observer observer = {
		.misuse = misuse,
		.post = shfi_note_send,
		.overflow = shfi_note_overflow,
		.wrong_key = shfi_note_wrong_key,
		.stale = shfi_note_stale,
		.reach = shfi_note_reach,
		.land = shfi_land,
		.response_delay = shfi_response_delay,
		.begin_wait = begin_wait,
	};

	if (!shfi_modes.checks && !shfi_modes.provokes)
		return;
	observer.capture = shfi_reporter->capture;
	observer.end_wait = shfi_reporter->end_wait;
	shfi_observer = &observer;
	shfi_watches_requests = true;
	if (shfi_checks(SHFI_WRONG_KEY) || shfi_provokes(SHFI_WRONG_KEY))
		shfi_modes.rkey_flip = RKEY_FLIP;
	shfi_reporter->before_free = before_free;
	shfi_guard_init();
	shfi_watchdog_init();
	pthread_atfork(NULL, NULL, in_child);

	shfi_next = *ops;
	ops->free_context = free_context;
	shfi_watch_regions(ops);
	shfi_watch_qps(ops);
	shfi_watch_cqs(ops);
}
