// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "../core/modify.h"
#include "request.h"
#include <common/threads.h>

static struct shfi_qp_traits traits_of(const struct ibv_qp *qp)
{
	const struct shfi_session *session = shfi_session_of(qp->context);

	return (struct shfi_qp_traits){
		.qp_num = qp->qp_num,
		.qp_type = qp->qp_type,
		.mtu = shfi_narrow_mtu(IBV_MTU_4096),
		.ports = session->ports,
		.max_rd_atomic = shfi_profile.max_qp_init_rd_atom,
		.max_dest_rd_atomic = shfi_profile.max_qp_rd_atom,
		.is_roce = session->is_roce,
	};
}

static int resolve(struct shfi_qp *transport, const char *verb,
		   const struct ibv_ah_attr *attr, struct shfi_address *address)
{
	struct shfi_verbs_qp *qp =
		container_of(transport, struct shfi_verbs_qp, transport);

	return shfi_resolve_address(qp->verbs.qp.context, verb, attr, address);
}

static int modify_target(struct shfi_verbs_qp *qp,
			 const struct shfi_qp_traits *traits,
			 const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_progress *progress =
		shfi_session_of(qp->verbs.qp.context)->progress;
	struct shfi_xrc_target *target = qp->target;
	struct shfi_address address = { .reach = SHFI_REACHES_NOTHING };
	bool ended = false, was_connected;
	int err;

	if (progress && shfi_starts_receiving(attr, mask))
		shfi_endpoint_catch_up(&progress->endpoint);
	/* Resolving may call the back end, which is not to happen with the shared mutex held. */
	if ((mask & IBV_QP_AV) &&
	    (err = shfi_resolve_address(qp->verbs.qp.context, "modify_qp",
					&attr->ah_attr, &address)))
		return err;
	shfi_target_lock(target);
	was_connected = target->status.state > IBV_QPS_INIT;
	err = shfi_check_modify(traits, target->status.state, attr, mask);
	if (!err) {
		target->modifications++;
		target->status.state =
			shfi_update_attr(&target->attr, target->status.state,
					 &target->status, attr, mask);
		if (mask & IBV_QP_AV)
			target->address = address;
		if (mask & IBV_QP_RQ_PSN) {
			target->psn = target->status.rq_psn;
			target->msn = 0;
		}
		ended = !shfi_state_is_live(target->status.state);
	}
	if (ended) {
		target->was_reset |= was_connected;
		target->established = false;
		WRITE_ONCE(target->generation, target->generation + 1);
	}
	shfi_target_unlock(target);
	if (ended && progress)
		shfi_endpoint_sweep(&progress->endpoint, NULL);
	return err;
}

int shfi_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	struct shfi_qp_traits traits = traits_of(ibv);
	int err = shfi_check_owner(qp->creator, "QP");

	if (err)
		return err;
	shfi_note_application_thread();
	mask = shfi_relevant_mask(ibv->qp_type, mask);
	pthread_mutex_lock(&qp->modify_mutex);
	err = qp->target ?
		      modify_target(qp, &traits, attr, mask) :
		      shfi_modify(&qp->transport, &traits, resolve, attr, mask);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}

int shfi_modify_qp_rate_limit(struct ibv_qp *qp,
			      struct ibv_qp_rate_limit_attr *attr)
{
	if (attr->comp_mask)
		return shfi_refuse(
			EINVAL, "modify_qp_rate_limit: unknown comp_mask %#x",
			attr->comp_mask);
	return shfi_modify_qp(
		qp, &(struct ibv_qp_attr){ .rate_limit = attr->rate_limit },
		IBV_QP_RATE_LIMIT);
}

static void query(struct shfi_verbs_qp *qp, struct ibv_qp_attr *attr)
{
	if (qp->target) {
		shfi_target_lock(qp->target);
		*attr = qp->target->attr;
		attr->qp_state = qp->target->status.state;
		attr->rq_psn = qp->target->psn;
		shfi_target_unlock(qp->target);
		return;
	}
	shfi_qp_lock(&qp->transport);
	shfi_qp_query(&qp->transport, attr);
	shfi_qp_unlock(&qp->transport);
}

int shfi_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
	int err = shfi_check_owner(qp->creator, "QP");

	if (err)
		return err;
	query(qp, attr);
	attr->cur_qp_state = attr->qp_state;
	attr->cap = qp->cap;

	*init_attr = (struct ibv_qp_init_attr){
		.qp_context = ibv->qp_context,
		.send_cq = ibv->send_cq,
		.recv_cq = ibv->recv_cq,
		.srq = ibv->srq,
		.cap = qp->cap,
		.qp_type = ibv->qp_type,
		.sq_sig_all = !!(qp->forced_flags & IBV_SEND_SIGNALED),
	};
	return 0;
}
