/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The verbs objects. Each wraps the structure that libibverbs knows. */
#ifndef SHFI_VERBS_OBJECTS_H
#define SHFI_VERBS_OBJECTS_H

#include <errno.h>

#include <common/profile.h>

#include "../compat/private_abi.h"
#include "../transport/qp_rules.h"
#include "../transport/xrc.h"
#include "session.h"
#include <common/log.h>

/* The limits and features of the device. Constant once it is open. */
extern struct shfi_profile shfi_profile;

/* Returns zero, or EOPNOTSUPP if the profile lacks the feature. */
static inline int shfi_check_feature(const char *verb,
				     enum shfi_feature feature)
{
	if (shfi_profile.features >> feature & 1)
		return 0;
	return shfi_refuse(EOPNOTSUPP,
			   "%s: the adapter that " SHFI_LIKE_VARIABLE
			   " names cannot do that",
			   verb);
}

struct shfi_context {
	struct verbs_context verbs;
	struct shfi_session *session;
};

struct shfi_td {
	struct ibv_td ibv;
	atomic_int users;
};

/* A PD, or a parent domain, which has the handle of the PD beneath it. */
struct shfi_pd {
	struct ibv_pd ibv;
	pid_t creator;
	atomic_int users; /* the objects that the back end does not count */
	struct shfi_pd *base; /* of a parent domain */
	struct shfi_td *td;
	struct shfi_allocator allocator;
};

struct shfi_xrcd {
	struct ibv_xrcd ibv;
	pid_t creator;
	atomic_int users;
	uint32_t handle;
	struct shfi_xrcd_memory *memory;
};

/* Device memory. Its allocation and each of its imports have a struct shfi_dm. */
struct shfi_dm_block {
	LIST_ENTRY(shfi_dm_block) entry;
	uint32_t handle;
	unsigned int references;
	atomic_int regions;
	size_t length;
	char *memory;
	int memfd;
};

struct shfi_dm {
	struct ibv_dm ibv;
	struct shfi_dm_block *block;
};

struct shfi_dmah {
	struct ibv_dmah ibv;
	atomic_int regions;
};

struct shfi_mr {
	struct verbs_mr verbs;
	struct shfi_dmah *dmah;
	pid_t creator;
	uint64_t address; /* the application's, which may overwrite the other */
	bool is_withdrawn; /* though the back end could not be told */
};

struct shfi_mw {
	struct ibv_mw ibv;
	pid_t creator;
	bool is_withdrawn; /* likewise */
	uint32_t key; /* its first; the application may overwrite the other */
};

struct shfi_ah {
	struct ibv_ah ibv;
	struct shfi_address address;
};

struct shfi_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	pid_t creator;
	atomic_int users;
	struct shfi_session *session;
	LIST_ENTRY(shfi_cq) entry; /* in the session */
	struct shfi_pd *parent;
	struct shfi_completion_queue queue;
	struct shfi_comp_channel *comp_channel;
	bool takes_own_events;
	atomic_uint own_events;

	/* From ibv_start_poll() to ibv_end_poll(). */
	bool single_threaded;
	struct shfi_lock poll_lock;
	struct ibv_wc current;
	uint64_t timestamp;
};

struct shfi_srq {
	struct ibv_srq ibv;
	pid_t creator;
	atomic_int users;
	int cmd_fd; /* the session's, which may outlive its context */
	uint32_t max_sge;
	struct shfi_shared_queue queue;
	struct shfi_watched_queue *watched; /* see check/ */

	/* Of XRC. */
	struct shfi_xrcd *xrcd;
	struct shfi_cq *cq;
	uint32_t number;
	struct shfi_endpoint *endpoint;
	struct shfi_xrc_srq xrc;
};

/* From ibv_wr_start() to ibv_wr_complete(). */
struct shfi_batch {
	bool locks; /* false with no such API, or in a thread domain */
	struct shfi_lock lock; /* outside the QP's */
	uint32_t start, end;
	int error;
	struct shfi_send_wqe *wqe; /* the one being built, if any */
};

struct shfi_membership {
	LIST_ENTRY(shfi_membership) entry;
	union ibv_gid gid;
	uint16_t lid;
};

struct shfi_verbs_qp {
	struct verbs_qp verbs;
	pid_t creator;
	/* The creator, if what the QP was created with allows the fast path of ibv_post_recv(); or zero. */
	pid_t plain_receiver;
	uint8_t forced_flags; /* enum ibv_send_flags, for every request */
	bool has_own_receives;
	uint32_t opcodes; /* a bit for each that its type allows */
	struct ibv_qp_cap cap;
	struct shfi_batch batch;
	struct shfi_qp transport;
	struct shfi_event_source events;
	/* All that an XRC_RECV QP has. */
	struct shfi_xrcd *xrcd;
	struct shfi_xrc_target *target;

	pthread_mutex_t modify_mutex; /* held by the verbs that change the QP */
	SHFI_LIST_HEAD(, shfi_membership) memberships;
};

static inline struct shfi_context *to_shfi_context(struct ibv_context *context)
{
	return container_of(context, struct shfi_context, verbs.context);
}

static inline struct shfi_session *shfi_session_of(struct ibv_context *context)
{
	return to_shfi_context(context)->session;
}

#define SHFI_CONVERTER(name, member)                                     \
	static inline struct shfi_##name *to_shfi_##name(                \
		struct ibv_##name *object)                               \
	{                                                                \
		return container_of(object, struct shfi_##name, member); \
	}

SHFI_CONVERTER(ah, ibv)
SHFI_CONVERTER(cq, ibv)
SHFI_CONVERTER(dm, ibv)
SHFI_CONVERTER(dmah, ibv)
SHFI_CONVERTER(mw, ibv)
SHFI_CONVERTER(pd, ibv)
SHFI_CONVERTER(srq, ibv)
SHFI_CONVERTER(td, ibv)
SHFI_CONVERTER(xrcd, ibv)

static inline struct shfi_mr *to_shfi_mr(struct ibv_mr *mr)
{
	return container_of(mr, struct shfi_mr, verbs.ibv_mr);
}

static inline struct shfi_verbs_qp *to_verbs_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct shfi_verbs_qp, verbs.qp);
}

static inline struct shfi_domain shfi_domain_of(struct ibv_pd *pd)
{
	return (struct shfi_domain){ .keys = shfi_session_of(pd->context)->keys,
				     .id = shfi_domain_id(pd->handle,
							  shfi_pid) };
}

/* A parent domain and an import stand for the PD beneath them. */
static inline bool shfi_same_pd(struct ibv_pd *a, struct ibv_pd *b)
{
	return a->handle == b->handle &&
	       shfi_session_of(a->context) == shfi_session_of(b->context);
}

static inline bool shfi_qp_has_opcode(const struct shfi_verbs_qp *qp,
				      unsigned int opcode)
{
	return qp->opcodes >> opcode & 1;
}

static inline int shfi_check_owner(pid_t creator, const char *kind)
{
	if (likely(creator == shfi_pid))
		return 0;
	return shfi_refuse(
		EINVAL,
		"this %s belongs to process %d, not to its forked child", kind,
		creator);
}

static inline int shfi_check_limit(const char *verb, const char *name,
				   uint64_t value, uint64_t limit)
{
	if (likely(value <= limit))
		return 0;
	return shfi_refuse(EINVAL, "%s: %s is %lld, and the limit is %llu",
			   verb, name, (long long)value,
			   (unsigned long long)limit);
}

static inline int shfi_set_errno(int err)
{
	if (unlikely(err))
		errno = err;
	return err;
}

/* For the verbs that return an object. */
static inline void *shfi_fail(int err)
{
	errno = err;
	return NULL;
}

/* Returns the errno with which the user has asked this set-up call to fail, or zero. */
static inline int shfi_injected_error(struct ibv_context *context,
				      enum shfi_counted_call call)
{
	return shfi_faults_next_call(shfi_session_of(context)->cmd_fd, call);
}

/* The back end would refuse this too, but cannot once it has gone. */
static inline int shfi_check_unused(const char *verb, int users)
{
	return users ? shfi_refuse(EBUSY, "%s: %d QPs or SRQs still use it",
				   verb, users) :
		       0;
}

#endif
