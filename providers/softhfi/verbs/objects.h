/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The verbs objects. Each wraps the structure that libibverbs knows. */
#ifndef SHFI_VERBS_OBJECTS_H
#define SHFI_VERBS_OBJECTS_H

#include <errno.h>

#include "../link/binding.h"
#include "../link/progress.h"
#include "../setup/command.h"
#include "../setup/private_abi.h"
#include "../util/log.h"

struct shfi_context {
	struct verbs_context verbs;
	struct shfi_key_entry *keys;
	atomic_int armed_cqs;
	/* This process's endpoint, from its first QP on. */
	struct shfi_progress *_Atomic progress;
	pthread_mutex_t progress_mutex;
	LIST_ENTRY(shfi_context) entry;
};

/*
 * Objects record the process that made them. A forked child may use its
 * parent's context, PDs and CQs, but destroying them frees only its own copy.
 */
extern pid_t shfi_pid;

struct shfi_pd {
	struct ibv_pd ibv;
	pid_t creator;
};

struct shfi_mr {
	struct verbs_mr verbs;
	pid_t creator;
};

struct shfi_cq {
	struct ibv_cq ibv;
	pid_t creator;
	struct shfi_completion_queue queue;
};

struct shfi_qp {
	struct verbs_qp verbs;
	pid_t creator;
	uint8_t forced_flags; /* enum ibv_send_flags, for every request */
	struct ibv_qp_cap cap;
	struct shfi_binding binding;
	struct shfi_endpoint *endpoint;
	pthread_mutex_t modify_mutex; /* guards @attr; outside the QP's lock */
	struct ibv_qp_attr attr;
};

static inline struct shfi_context *to_shfi_context(struct ibv_context *context)
{
	return container_of(context, struct shfi_context, verbs.context);
}

static inline struct shfi_pd *to_shfi_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct shfi_pd, ibv);
}

static inline struct shfi_cq *to_shfi_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct shfi_cq, ibv);
}

static inline struct shfi_qp *to_shfi_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct shfi_qp, verbs.qp);
}

/* NULL until this process has made a QP. */
static inline struct shfi_progress *
shfi_context_progress(struct shfi_context *context)
{
	/* Acquire: pairs with shfi_context_endpoint(). */
	return atomic_load_explicit(&context->progress, memory_order_acquire);
}

static inline int shfi_check_qp_owner(const struct shfi_qp *qp)
{
	if (likely(qp->creator == shfi_pid))
		return 0;
	return shfi_refuse(
		EINVAL, "QP %#x belongs to process %d, not to its forked child",
		qp->verbs.qp.qp_num, qp->creator);
}

/* For the verbs that return an object. */
static inline void *shfi_fail(int err)
{
	errno = err;
	return NULL;
}

/* Waits until the application has acknowledged every event that it has read. */
static inline void shfi_await_acks(pthread_mutex_t *mutex, pthread_cond_t *cond,
				   const uint32_t *acked, uint32_t reported)
{
	pthread_mutex_lock(mutex);
	while (*acked < reported)
		pthread_cond_wait(cond, mutex);
	pthread_mutex_unlock(mutex);
}

#endif
