// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Making and destroying memory windows. Send requests do the rest. */
#include "verbs.h"

struct ibv_mw *shfi_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw request = { .pd_handle = pd->handle,
					      .mw_type = type };
	struct shfi_domain domain = shfi_domain_of(pd);
	struct ib_uverbs_alloc_mw_resp resp = {};
	struct shfi_mw *mw;
	int err;

	if (shfi_check_feature("alloc_mw", SHFI_HAS_MW))
		return shfi_fail(EOPNOTSUPP);
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return shfi_fail(shfi_refuse(
			EINVAL, "alloc_mw: type is %d, not 1 or 2", type));
	mw = calloc(1, sizeof(*mw));
	if (!mw)
		return NULL;
	err = shfi_injected_error(pd->context, SHFI_CALL_ALLOC_MW) ?:
		      SHFI_EXECUTE(pd->context->cmd_fd, ALLOC_MW, request,
				   resp);
	if (err) {
		free(mw);
		return shfi_fail(shfi_refuse(err, "alloc_mw: %s (max_mw is %d)",
					     strerror(err), SHFI_MAX_MW));
	}
	shfi_window_init(&domain, resp.rkey, type);
	mw->ibv = (struct ibv_mw){ .context = pd->context,
				   .pd = pd,
				   .rkey = resp.rkey,
				   .handle = resp.mw_handle,
				   .type = type };
	mw->creator = shfi_pid;
	mw->key = resp.rkey;
	return &mw->ibv;
}

/* Deferred work is what changes windows, so this waits for it. */
static void withdraw(struct shfi_session *session, uint32_t key)
{
	struct shfi_progress *progress = session->progress;

	if (progress)
		pthread_mutex_lock(&progress->endpoint.deferred_mutex);
	shfi_window_destroy(session->keys, key);
	if (progress) {
		pthread_mutex_unlock(&progress->endpoint.deferred_mutex);
		shfi_endpoint_quiesce(&progress->endpoint);
	}
}

int shfi_dealloc_mw(struct ibv_mw *ibv)
{
	struct shfi_mw *mw = to_shfi_mw(ibv);
	int err;

	if (mw->creator == shfi_pid) {
		if (!mw->is_withdrawn)
			withdraw(shfi_session_of(ibv->context), mw->key);
		mw->is_withdrawn = true;
		err = shfi_destroy(ibv->context->cmd_fd,
				   IB_USER_VERBS_CMD_DEALLOC_MW, ibv->handle);
		if (err)
			return shfi_refuse(err, "dealloc_mw: %s",
					   strerror(err));
	}
	free(mw);
	return 0;
}
