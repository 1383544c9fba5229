// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Completion counters. */
#include "verbs.h"

#define MAX_COMP_CNTRS SHFI_MAX_CQ

/* A READ may be asked for in pieces, and again, so its target cannot tell when it is complete. */
#define SUPPORTED_OPS \
	((1U << SHFI_COUNTED_OPS) - 1 - (1U << SHFI_COUNTS_REMOTE_READ))

struct shfi_comp_cntr {
	struct ibv_comp_cntr ibv;
	atomic_int users;
	struct shfi_completion_counter counter;
	_Atomic uint64_t last_read; /* the sum of both counts; only a hint */
};

static struct shfi_comp_cntr *to_shfi_comp_cntr(struct ibv_comp_cntr *ibv)
{
	return container_of(ibv, struct shfi_comp_cntr, ibv);
}

int shfi_query_comp_cntr_caps(struct ibv_context *context,
			      struct ibv_comp_cntr_caps *caps, size_t size)
{
	static const struct ibv_comp_cntr_caps own = { UINT64_MAX,
						       MAX_COMP_CNTRS,
						       SUPPORTED_OPS };
	int err =
		shfi_check_feature("query_comp_cntr_caps", SHFI_HAS_COMP_CNTR);

	if (!err)
		memcpy(caps, &own, MIN(size, sizeof(own)));
	return err;
}

struct ibv_comp_cntr *
shfi_create_comp_cntr(struct ibv_context *context,
		      struct ibv_comp_cntr_init_attr *attr)
{
	struct shfi_session *session = shfi_session_of(context);
	struct shfi_comp_cntr *cntr;

	if (shfi_check_feature("create_comp_cntr", SHFI_HAS_COMP_CNTR))
		return shfi_fail(EOPNOTSUPP);
	if (attr->comp_mask || attr->flags ||
	    attr->type > IBV_COMP_CNTR_TYPE_BYTES)
		return shfi_fail(shfi_refuse(
			EINVAL,
			"create_comp_cntr: unknown comp_mask, flags or type"));
	cntr = ++session->comp_cntrs <= MAX_COMP_CNTRS ?
		       calloc(1, sizeof(*cntr)) :
		       NULL;
	if (!cntr) {
		session->comp_cntrs--;
		return shfi_fail(shfi_refuse(
			ENOMEM,
			"create_comp_cntr: no room (max_counters is %d)",
			MAX_COMP_CNTRS));
	}
	cntr->ibv.context = context;
	cntr->counter.counts_bytes = attr->type == IBV_COMP_CNTR_TYPE_BYTES;
	return &cntr->ibv;
}

int shfi_destroy_comp_cntr(struct ibv_comp_cntr *ibv)
{
	struct shfi_comp_cntr *cntr = to_shfi_comp_cntr(ibv);

	if (cntr->users)
		return shfi_refuse(
			EBUSY,
			"destroy_comp_cntr: it is still attached to a QP");
	shfi_session_of(ibv->context)->comp_cntrs--;
	free(cntr);
	return 0;
}

static int attach(struct shfi_qp *qp, struct shfi_comp_cntr *cntr, uint32_t ops)
{
	if (qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_INIT)
		return shfi_refuse(EINVAL,
				   "qp_attach_comp_cntr: QP %#x is past INIT",
				   qp->qp_num);
	if (!qp->counters)
		qp->counters = calloc(SHFI_COUNTED_OPS, sizeof(void *));
	if (!qp->counters)
		return ENOMEM;
	for (int op = 0; op < SHFI_COUNTED_OPS; op++)
		if ((ops >> op & 1) && qp->counters[op])
			return shfi_refuse(
				EBUSY,
				"qp_attach_comp_cntr: QP %#x has a counter for %#x already",
				qp->qp_num, 1U << op);
	for (int op = 0; op < SHFI_COUNTED_OPS; op++)
		if (ops >> op & 1)
			qp->counters[op] = &cntr->counter;
	cntr->users += __builtin_popcount(ops);
	return 0;
}

int shfi_qp_attach_comp_cntr(struct ibv_qp *ibv, struct ibv_comp_cntr *cntr,
			     struct ibv_qp_attach_comp_cntr_attr *attr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	int err;

	if (shfi_check_owner(qp->creator, "QP"))
		return EINVAL;
	if (attr->comp_mask || !attr->op_mask ||
	    shfi_session_of(cntr->context) != shfi_session_of(ibv->context))
		return shfi_refuse(
			EINVAL,
			"qp_attach_comp_cntr: it takes an op_mask, no comp_mask, and a counter of the QP's context");
	if (qp->target || (attr->op_mask & ~SUPPORTED_OPS))
		return shfi_refuse(
			EOPNOTSUPP,
			"qp_attach_comp_cntr: it supports op_mask %#x, and no XRC target",
			SUPPORTED_OPS);
	shfi_qp_lock(&qp->transport);
	err = attach(&qp->transport, to_shfi_comp_cntr(cntr), attr->op_mask);
	shfi_qp_unlock(&qp->transport);
	return err;
}

void shfi_detach_comp_cntrs(struct shfi_qp *qp)
{
	for (int op = 0; qp->counters && op < SHFI_COUNTED_OPS; op++)
		if (qp->counters[op])
			container_of(qp->counters[op], struct shfi_comp_cntr,
				     counter)
				->users--;
	free(qp->counters);
}

/* Reading a counter drives the channels, as polling a CQ does. */
static int read_count(struct shfi_comp_cntr *cntr, _Atomic uint64_t *count,
		      uint64_t *value)
{
	static const struct shfi_completion_queue any = {
		.sources = SHFI_ANY_SOURCE
	};
	struct shfi_progress *progress =
		shfi_session_of(cntr->ibv.context)->progress;
	uint64_t sum;

	if (progress)
		shfi_progress_poll(progress, &any);
	*value = *count;
	sum = cntr->counter.successes + cntr->counter.errors;
	if (progress && sum != cntr->last_read) {
		shfi_progress_took(progress, &any);
		cntr->last_read = sum;
	}
	return 0;
}

#define ACCESSORS(name, field)                                           \
	int shfi_set_##name(struct ibv_comp_cntr *ibv, uint64_t value)   \
	{                                                                \
		to_shfi_comp_cntr(ibv)->counter.field = value;           \
		return 0;                                                \
	}                                                                \
                                                                         \
	int shfi_inc_##name(struct ibv_comp_cntr *ibv, uint64_t amount)  \
	{                                                                \
		to_shfi_comp_cntr(ibv)->counter.field += amount;         \
		return 0;                                                \
	}                                                                \
                                                                         \
	int shfi_read_##name(struct ibv_comp_cntr *ibv, uint64_t *value) \
	{                                                                \
		struct shfi_comp_cntr *cntr = to_shfi_comp_cntr(ibv);    \
                                                                         \
		return read_count(cntr, &cntr->counter.field, value);    \
	}

ACCESSORS(comp_cntr, successes)
ACCESSORS(err_comp_cntr, errors)
