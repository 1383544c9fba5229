// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Contexts, and what becomes of their endpoints at fork and exit. */
#include <sys/mman.h>

#include "verbs.h"

pid_t shfi_pid;

static pthread_mutex_t contexts_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, shfi_context) contexts;

static void before_fork(void)
{
	struct shfi_context *context;

	pthread_mutex_lock(&contexts_mutex);
	LIST_FOREACH(context, &contexts, entry) {
		pthread_mutex_lock(&context->progress_mutex);
		if (context->progress)
			shfi_progress_pause(context->progress);
	}
}

static void after_fork(void (*action)(struct shfi_context *context))
{
	struct shfi_context *context;

	LIST_FOREACH(context, &contexts, entry) {
		if (context->progress)
			action(context);
		pthread_mutex_unlock(&context->progress_mutex);
	}
	pthread_mutex_unlock(&contexts_mutex);
}

static void resume_endpoint(struct shfi_context *context)
{
	shfi_progress_resume(context->progress);
}

static void forget_endpoint(struct shfi_context *context)
{
	shfi_progress_forget(context->progress);
	context->progress = NULL;
}

static void after_fork_in_parent(void)
{
	after_fork(resume_endpoint);
}

static void after_fork_in_child(void)
{
	shfi_pid = getpid();
	after_fork(forget_endpoint);
}

/* Many programs exit without closing the device, and that is no accident. */
static __attribute__((destructor)) void at_exit(void)
{
	struct shfi_context *context;

	/* exit() may have been called from a signal handler. */
	if (shfi_pid != getpid() || pthread_mutex_trylock(&contexts_mutex))
		return;
	LIST_FOREACH(context, &contexts, entry)
		if (context->progress)
			shfi_endpoint_say_goodbye(&context->progress->endpoint);
	pthread_mutex_unlock(&contexts_mutex);
}

static void init_process(void)
{
	shfi_log_init();
	shfi_pid = getpid();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int shfi_context_init(struct shfi_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct shfi_control map_keys = { .op = SHFI_MAP_KEYS };
	struct ibv_context *ibv = &context->verbs.context;
	struct ib_uverbs_get_context_resp resp;
	struct shfi_attachment attachment;
	void *keys = NULL;
	int err;

	pthread_once(&once, init_process);
	err = shfi_get_context(ibv->cmd_fd, &resp);
	if (err)
		return err;
	ibv->async_fd = (int)resp.async_fd;
	ibv->num_comp_vectors = (int)resp.num_comp_vectors;

	err = shfi_control(ibv->cmd_fd, map_keys, SHFI_BUFFER(attachment)) ?:
		      shfi_attach(ibv->cmd_fd, &attachment, SHFI_KEY_TABLE_SIZE,
				  &keys);
	if (err)
		return err;
	context->keys = keys;
	pthread_mutex_init(&context->progress_mutex, NULL);

	pthread_mutex_lock(&contexts_mutex);
	LIST_INSERT_HEAD(&contexts, context, entry);
	pthread_mutex_unlock(&contexts_mutex);
	return 0;
}

void shfi_free_context(struct ibv_context *ibv)
{
	struct shfi_context *context = to_shfi_context(ibv);

	pthread_mutex_lock(&contexts_mutex);
	LIST_REMOVE(context, entry);
	if (context->progress)
		SHFI_UNCANCELLED(shfi_progress_stop(context->progress));
	pthread_mutex_unlock(&contexts_mutex);

	munmap(context->keys, SHFI_KEY_TABLE_SIZE);
	verbs_uninit_context(&context->verbs);
	free(context);
}

struct shfi_endpoint *shfi_context_endpoint(struct shfi_context *context)
{
	struct shfi_progress *progress;

	pthread_mutex_lock(&context->progress_mutex);
	progress = context->progress;
	if (!progress) {
		shfi_copy_init();
		SHFI_UNCANCELLED(progress = shfi_progress_start(
					 context->verbs.context.cmd_fd,
					 &context->armed_cqs));
		/* Release: pairs with shfi_context_progress(). */
		atomic_store_explicit(&context->progress, progress,
				      memory_order_release);
	}
	pthread_mutex_unlock(&context->progress_mutex);
	return progress ? &progress->endpoint : NULL;
}

void shfi_context_quiesce(struct shfi_context *context)
{
	pthread_mutex_lock(&context->progress_mutex);
	if (context->progress)
		shfi_endpoint_quiesce(&context->progress->endpoint);
	pthread_mutex_unlock(&context->progress_mutex);
}
