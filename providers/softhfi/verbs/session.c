// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Sessions, and what becomes of their endpoints at fork and exit. */
#include <fcntl.h>
#include <sys/mman.h>

#include "../debug/tap.h"
#include "../memory/guard.h"
#include "comp_channel.h"
#include <common/threads.h>
#include <unistd.h>

pid_t shfi_pid;

static pthread_mutex_t sessions_mutex = PTHREAD_MUTEX_INITIALIZER;
static SHFI_LIST_HEAD(, shfi_session) sessions;

/* A child may use its parent's CQs, so it must find each of them whole and unlocked. */
static void before_fork(void)
{
	struct shfi_session *session;
	struct shfi_cq *cq;

	pthread_mutex_lock(&sessions_mutex);
	shfi_comp_channels_pause();
	LIST_FOREACH(session, &sessions, entry) {
		pthread_mutex_lock(&session->mutex);
		if (session->progress)
			shfi_progress_pause(session->progress);
		LIST_FOREACH(cq, &session->cqs, entry)
			shfi_lock(&cq->queue.lock);
	}
}

static void close_apertures(struct shfi_session *session, bool has_mappings)
{
	for (size_t i = 0; i < ARRAY_SIZE(session->apertures); i++)
		shfi_aperture_close(&session->apertures[i], has_mappings);
}

static void after_fork(bool in_child)
{
	struct shfi_session *session;
	struct shfi_cq *cq;

	LIST_FOREACH(session, &sessions, entry) {
		LIST_FOREACH(cq, &session->cqs, entry) {
			shfi_unlock(&cq->queue.lock);
			if (!in_child)
				continue;
			/* The threads that held this lock, or had queued events, are not in the child. */
			shfi_unlock(&cq->poll_lock);
			cq->queue.events.queued = 0;
		}
		if (in_child) {
			shfi_pages_disown(&session->pages);
			close_apertures(session, false);
		}
		if (session->progress && in_child)
			shfi_progress_forget(
				atomic_exchange(&session->progress, NULL));
		else if (session->progress)
			shfi_progress_resume(session->progress);
		pthread_mutex_unlock(&session->mutex);
	}
	shfi_comp_channels_resume(in_child);
	pthread_mutex_unlock(&sessions_mutex);
}

static void after_fork_in_parent(void)
{
	after_fork(false);
}

static void after_fork_in_child(void)
{
	shfi_pid = getpid();
	shfi_pages_forget();
	shfi_threads_forget();
	shfi_fault_page_forget();
	after_fork(true);
}

/* Many programs exit without closing the device, and that is no accident. */
static __attribute__((destructor)) void at_exit(void)
{
	struct shfi_session *session;

	/* exit() may have been called from a signal handler. */
	if (shfi_pid != getpid() || pthread_mutex_trylock(&sessions_mutex))
		return;
	LIST_FOREACH(session, &sessions, entry)
		if (session->progress)
			shfi_endpoint_send_what_waits(
				&session->progress->endpoint);
	pthread_mutex_unlock(&sessions_mutex);
}

static void init_once(void)
{
	shfi_log_init();
	SHFI_UNCANCELLED(shfi_tap_init());
	shfi_queues_packets = shfi_tap_is_wanted;
	shfi_pages_init();
	shfi_threads_init();
	shfi_comp_channels_init();
	shfi_pid = getpid();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void shfi_init_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_once);
	shfi_note_application_thread();
}

static int query_context(int cmd_fd, struct shfi_context_resp *resp)
{
	return shfi_control(cmd_fd,
			    (struct shfi_control){ .op = SHFI_QUERY_CONTEXT },
			    SHFI_BUFFER(*resp));
}

/*
 * The caller may be inside an allocator, whose lock a channel's holder is waiting for, or may be
 * that holder itself. No copy of ours is under way in either case, so the wait has a limit.
 */
static void quiesce_for_pages(struct shfi_page_owner *owner)
{
	struct shfi_progress *progress =
		container_of(owner, struct shfi_session, pages)->progress;

	if (!progress ||
	    shfi_endpoint_revoke(&progress->endpoint, 0, SHFI_SECOND))
		return;
	/* The progress thread revokes the rest of the TID entries as soon as it can. */
	progress->owes_quiesce = true;
	shfi_wake_thread(&progress->endpoint.poll_set);
}

struct shfi_session *shfi_session_create(int cmd_fd)
{
	struct shfi_context_resp context;
	struct shfi_session *session;
	int err = query_context(cmd_fd, &context);

	if (err)
		return shfi_fail(err);
	session = calloc(1, sizeof(*session));
	if (!session)
		return NULL;
	session->identity = context.identity;
	session->pins_regions = context.pins_regions;
	/* The table holds addresses, so no back end may share it. */
	session->keys = shfi_map_sparse(SHFI_KEY_TABLE_SIZE);
	if (!session->keys)
		goto err_free;
	session->cmd_fd = fcntl(cmd_fd, F_DUPFD_CLOEXEC, 0);
	if (session->cmd_fd < 0)
		goto err_unmap;
	session->contexts = 1;
	session->pages.quiesce = quiesce_for_pages;
	pthread_mutex_init(&session->mutex, NULL);

	pthread_mutex_lock(&sessions_mutex);
	LIST_INSERT_HEAD(&sessions, session, entry);
	shfi_fault_page_open();
	pthread_mutex_unlock(&sessions_mutex);
	return session;

err_unmap:
	munmap(session->keys, SHFI_KEY_TABLE_SIZE);
err_free:
	free(session);
	return NULL;
}

struct shfi_session *shfi_session_join(int cmd_fd)
{
	struct shfi_context_resp context;
	struct shfi_session *session;
	int err = query_context(cmd_fd, &context);

	if (err)
		return shfi_fail(err);
	pthread_mutex_lock(&sessions_mutex);
	LIST_FOREACH(session, &sessions, entry)
		if (session->identity == context.identity)
			break;
	if (session)
		session->contexts++;
	pthread_mutex_unlock(&sessions_mutex);

	/* Its regions are addresses in the other process, which we cannot reach. */
	if (!session)
		errno = shfi_refuse(
			EOPNOTSUPP,
			"import_device: the context is not open in this process");
	return session;
}

/* Requests read the records of pages, and a change to those waits for the endpoint. */
static void stop(struct shfi_session *session)
{
	struct shfi_progress *progress = session->progress;

	if (progress)
		SHFI_UNCANCELLED(shfi_progress_stop(progress));
	shfi_comp_channels_end(session);
	shfi_pages_free_all(&session->pages);
	if (progress)
		SHFI_UNCANCELLED(shfi_progress_close(progress));
	close_apertures(session, true);
}

void shfi_session_leave(struct shfi_session *session)
{
	struct shfi_dm_block *block, *next;
	bool last;

	pthread_mutex_lock(&sessions_mutex);
	last = !--session->contexts;
	if (last) {
		LIST_REMOVE(session, entry);
		stop(session);
	}
	if (LIST_EMPTY(&sessions))
		shfi_fault_page_close();
	pthread_mutex_unlock(&sessions_mutex);
	if (!last)
		return;
	for (block = LIST_FIRST(&session->dm_blocks); block; block = next) {
		next = LIST_NEXT(block, entry);
		munmap(block->memory, block->length);
		free(block);
	}
	munmap(session->keys, SHFI_KEY_TABLE_SIZE);
	close(session->cmd_fd);
	free(session);
}

struct shfi_endpoint *shfi_session_endpoint(struct shfi_session *session)
{
	struct shfi_progress *progress;

	shfi_note_application_thread();
	pthread_mutex_lock(&session->mutex);
	progress = session->progress;
	if (!progress) {
		shfi_guard_init();
		shfi_fault_page_open();
		SHFI_UNCANCELLED(progress = shfi_progress_start(
					 session->cmd_fd, &session->armed_cqs));
		session->progress = progress;
	}
	pthread_mutex_unlock(&session->mutex);
	return progress ? &progress->endpoint : NULL;
}

void shfi_session_quiesce(struct shfi_session *session)
{
	pthread_mutex_lock(&session->mutex);
	if (session->progress)
		shfi_endpoint_quiesce(&session->progress->endpoint);
	pthread_mutex_unlock(&session->mutex);
}
