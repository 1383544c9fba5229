// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "../link/errands.h"
#include "request.h"

/* No QP has this number, so whatever is sent to it is refused. */
#define NOWHERE 0

struct route {
	struct shfi_lane *lane;
	uint32_t dest_qp;
};

static bool leads_to_port(struct shfi_qp *qp, const struct ibv_ah_attr *ah)
{
	return shfi_reach_of(&shfi_session_of(qp->verbs.qp.context)->port,
			     ah) == SHFI_REACHES_PORT;
}

/*
 * An adapter does not know that a path leads nowhere until its retries have
 * run out. To get the same, such a QP sends to no QP of its own endpoint. An
 * XRC initiator starts there too, until a request names an SRQ.
 */
static int find_route(struct shfi_qp *qp, const struct ibv_ah_attr *ah,
		      uint32_t dest_qp, struct route *route)
{
	uint32_t qpn = qp->verbs.qp.qp_num;
	int err = EHOSTUNREACH;

	route->dest_qp = dest_qp;
	if (leads_to_port(qp, ah))
		err = shfi_endpoint_connect(
			qp->endpoint, qpn,
			qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND ? qpn :
								   dest_qp,
			&route->lane);
	if (err == EHOSTUNREACH) {
		shfi_info(
			"modify_qp %#x: dlid %u%s and dest_qp_num %#x lead nowhere, so sends will fail",
			qpn, ah->dlid, ah->is_global ? ", dgid" : "", dest_qp);
		route->dest_qp = NOWHERE;
		err = shfi_endpoint_connect(qp->endpoint, qpn, qpn,
					    &route->lane);
	}
	if (err)
		shfi_info("modify_qp %#x: no link to QP %#x: %s", qpn, dest_qp,
			  strerror(err));
	return err;
}

static void take_route(struct shfi_binding *binding, const struct route *route)
{
	struct shfi_transport *tr = &binding->tr;
	bool initiator = tr->type == IBV_QPT_XRC_SEND;

	shfi_binding_move(binding, route->lane, route->dest_qp != NOWHERE);
	tr->dest_qp = initiator ? NOWHERE : route->dest_qp;
	tr->xrc_target = initiator ? route->dest_qp : 0;
	tr->srqn = 0;
}

/* Makes @attr what the call asks for, and publishes it. Returns the new state. */
static enum ibv_qp_state update(struct ibv_qp_attr *attr,
				struct shfi_qp_status *status,
				const struct ibv_qp_attr *change, int mask)
{
	enum ibv_qp_state state = mask & IBV_QP_STATE ? change->qp_state :
							status->state;

	if (state == IBV_QPS_RESET)
		*attr = (struct ibv_qp_attr){};
	else if (status->state != IBV_QPS_SQD)
		attr->en_sqd_async_notify = 0;
	shfi_merge_attr(attr, change, mask);
	status->dest_qpn = attr->dest_qp_num;
	status->rq_psn = attr->rq_psn & SHFI_PSN_MASK;
	status->sq_psn = attr->sq_psn & SHFI_PSN_MASK;
	return state;
}

/* With the QP locked. */
static int check(struct shfi_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_transport *tr = &qp->binding.tr;
	bool stays = !(mask & IBV_QP_STATE) || attr->qp_state == IBV_QPS_SQD;

	if (tr->state == IBV_QPS_SQD && stays && tr->req.draining)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: the send queue has not drained yet",
			tr->qp_num);
	return shfi_check_modify(&qp->verbs.qp, tr->state, attr, mask);
}

/* With the QP locked. Returns the lane that the QP has let go of, if any. */
static struct shfi_lane *apply(struct shfi_qp *qp,
			       const struct ibv_qp_attr *attr, int mask,
			       const struct route *route)
{
	struct shfi_binding *binding = &qp->binding;
	struct shfi_transport *tr = &binding->tr;
	enum ibv_qp_state state = update(&qp->attr, tr->status, attr, mask);
	struct shfi_lane *former = shfi_binding_lane(binding);

	if (route->lane)
		take_route(binding, route);
	shfi_transport_configure(tr, &qp->attr);
	if (mask & IBV_QP_RQ_PSN)
		shfi_responder_start(tr, tr->status->rq_psn);
	if (mask & IBV_QP_SQ_PSN)
		shfi_requester_start(tr, tr->status->sq_psn);
	shfi_transport_set_state(tr, state);
	if (state == IBV_QPS_RESET)
		shfi_binding_move(binding, NULL, false);
	return route->lane || state == IBV_QPS_RESET ? former : NULL;
}

static int modify(struct shfi_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct route route = {};
	struct shfi_lane *unused;
	int err;

	if (mask & IBV_QP_AV) {
		shfi_binding_lock(&qp->binding);
		err = check(qp, attr, mask);
		shfi_binding_unlock(&qp->binding);
		if (!err)
			err = find_route(qp, &attr->ah_attr,
					 (mask & IBV_QP_DEST_QPN ? attr :
								   &qp->attr)
						 ->dest_qp_num,
					 &route);
		if (err)
			return err;
	}

	/* The QP may have failed while we were finding the route. */
	shfi_binding_lock(&qp->binding);
	err = check(qp, attr, mask);
	unused = err ? route.lane : apply(qp, attr, mask, &route);
	shfi_send_and_unlock(qp);
	if (unused)
		shfi_endpoint_release(qp->endpoint, unused);
	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		shfi_cancel_errand(qp->endpoint, &qp->binding);
	return err;
}

static int modify_target(struct shfi_qp *qp, const struct ibv_qp_attr *attr,
			 int mask)
{
	struct shfi_progress *progress =
		shfi_session_progress(shfi_session_of(qp->verbs.qp.context));
	struct shfi_target *target = qp->target;
	bool ended = false;
	int err;

	shfi_target_lock(target);
	err = shfi_check_modify(&qp->verbs.qp, target->status.state, attr,
				mask);
	if (!err) {
		target->status.state =
			update(&target->attr, &target->status, attr, mask);
		target->reachable = leads_to_port(qp, &target->attr.ah_attr);
		if (mask & IBV_QP_RQ_PSN)
			target->psn = target->status.rq_psn;
		ended = !shfi_state_is_live(target->status.state);
	}
	if (ended) {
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
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err = shfi_check_owner(qp->creator, "QP");

	if (err)
		return err;
	mask = shfi_relevant_mask(ibv->qp_type, mask);
	pthread_mutex_lock(&qp->modify_mutex);
	err = qp->target ? modify_target(qp, attr, mask) :
			   modify(qp, attr, mask);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}

static void query_target(struct shfi_target *target, struct ibv_qp_attr *attr)
{
	shfi_target_lock(target);
	*attr = target->attr;
	attr->qp_state = target->status.state;
	attr->rq_psn = target->psn;
	shfi_target_unlock(target);
}

static void query(struct shfi_qp *qp, struct ibv_qp_attr *attr)
{
	struct shfi_transport *tr = &qp->binding.tr;

	pthread_mutex_lock(&qp->modify_mutex);
	shfi_binding_lock(&qp->binding);
	*attr = qp->attr;
	attr->qp_state = tr->state;
	attr->sq_draining = tr->state == IBV_QPS_SQD && tr->req.draining;
	attr->sq_psn = tr->req.sent & SHFI_PSN_MASK;
	attr->rq_psn = tr->resp.psn;
	shfi_binding_unlock(&qp->binding);
	pthread_mutex_unlock(&qp->modify_mutex);
}

int shfi_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err = shfi_check_owner(qp->creator, "QP");

	if (err)
		return err;
	if (qp->target)
		query_target(qp->target, attr);
	else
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
