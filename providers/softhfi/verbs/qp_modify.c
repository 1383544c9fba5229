// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "verbs.h"

/* No QP has this number, so whatever is sent to it is refused. */
#define NOWHERE 0

struct route {
	struct shfi_lane *lane;
	uint32_t dest_qp;
};

/*
 * An adapter does not know that a path leads nowhere until its retries have
 * run out. To get the same, such a QP sends to no QP of its own endpoint.
 */
static int find_route(struct shfi_qp *qp, const struct ibv_ah_attr *ah,
		      uint32_t dest_qp, struct route *route)
{
	struct shfi_path path = { .dest_qpn = dest_qp,
				  .dlid = ah->dlid,
				  .is_global = !!ah->is_global };
	uint32_t qpn = qp->verbs.qp.qp_num;
	int err;

	memcpy(path.dgid, ah->grh.dgid.raw, sizeof(path.dgid));
	route->dest_qp = dest_qp;
	err = shfi_endpoint_connect(qp->endpoint, qpn, &path, &route->lane);
	if (err == EHOSTUNREACH) {
		shfi_info(
			"modify_qp %#x: dlid %u%s and dest_qp_num %#x lead nowhere, so sends will fail",
			qpn, ah->dlid, ah->is_global ? ", dgid" : "", dest_qp);
		route->dest_qp = NOWHERE;
		path = (struct shfi_path){ .dest_qpn = qpn,
					   .dlid = SHFI_PERMISSIVE_LID };
		err = shfi_endpoint_connect(qp->endpoint, qpn, &path,
					    &route->lane);
	}
	if (err)
		shfi_info("modify_qp %#x: no link to QP %#x: %s", qpn, dest_qp,
			  strerror(err));
	return err;
}

static void configure_transport(struct shfi_transport *tr,
				const struct ibv_qp_attr *attr, int mask)
{
	tr->access = attr->qp_access_flags;
	tr->dlid = attr->ah_attr.dlid;
	tr->sl = attr->ah_attr.sl;
	tr->mtu_shift = SHFI_MIN_MTU_SHIFT + attr->path_mtu - IBV_MTU_256;
	tr->timeout = attr->timeout;
	tr->retry_cnt = attr->retry_cnt;
	tr->rnr_retry = attr->rnr_retry;
	tr->min_rnr_timer = attr->min_rnr_timer;
	tr->max_rd_atomic = attr->max_rd_atomic;
	tr->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	tr->notify_drained = attr->en_sqd_async_notify;
	if (mask & IBV_QP_RQ_PSN)
		shfi_responder_start(tr, attr->rq_psn & SHFI_PSN_MASK);
	if (mask & IBV_QP_SQ_PSN)
		shfi_requester_start(tr, attr->sq_psn & SHFI_PSN_MASK);

	tr->status->dest_qpn = attr->dest_qp_num;
	tr->status->rq_psn = attr->rq_psn & SHFI_PSN_MASK;
	tr->status->sq_psn = attr->sq_psn & SHFI_PSN_MASK;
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
	enum ibv_qp_state state = mask & IBV_QP_STATE ? attr->qp_state :
							tr->state;
	struct shfi_lane *former = shfi_binding_lane(binding);

	if (state == IBV_QPS_RESET) {
		qp->attr = (struct ibv_qp_attr){};
		shfi_transport_set_state(tr, state);
		shfi_binding_move(binding, NULL, false);
		configure_transport(tr, &qp->attr, 0);
		return former;
	}
	if (route->lane) {
		shfi_binding_move(binding, route->lane,
				  route->dest_qp != NOWHERE);
		tr->dest_qp = route->dest_qp;
	}
	if (tr->state != IBV_QPS_SQD)
		qp->attr.en_sqd_async_notify = 0;
	shfi_merge_attr(&qp->attr, attr, mask);
	configure_transport(tr, &qp->attr, mask);
	shfi_transport_set_state(tr, state);
	if (tr->wire && shfi_transport_has_output(tr))
		shfi_lane_transmit(shfi_binding_lane(binding), binding);
	return route->lane ? former : NULL;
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
		err = err   ?:
			      find_route(qp, &attr->ah_attr,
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
	shfi_binding_unlock(&qp->binding);
	if (unused)
		shfi_endpoint_release(qp->endpoint, unused);
	return err;
}

int shfi_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	int err = shfi_check_qp_owner(qp);

	if (err)
		return err;
	pthread_mutex_lock(&qp->modify_mutex);
	err = modify(qp, attr, mask);
	pthread_mutex_unlock(&qp->modify_mutex);
	return err;
}

int shfi_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	struct shfi_qp *qp = to_shfi_qp(ibv);
	struct shfi_transport *tr = &qp->binding.tr;
	int err = shfi_check_qp_owner(qp);

	if (err)
		return err;
	pthread_mutex_lock(&qp->modify_mutex);
	shfi_binding_lock(&qp->binding);
	*attr = qp->attr;
	attr->qp_state = tr->state;
	attr->cur_qp_state = tr->state;
	attr->sq_draining = tr->state == IBV_QPS_SQD && tr->req.draining;
	attr->sq_psn = tr->req.sent & SHFI_PSN_MASK;
	attr->rq_psn = tr->resp.psn;
	attr->cap = qp->cap;
	shfi_binding_unlock(&qp->binding);
	pthread_mutex_unlock(&qp->modify_mutex);

	*init_attr = (struct ibv_qp_init_attr){
		.qp_context = ibv->qp_context,
		.send_cq = ibv->send_cq,
		.recv_cq = ibv->recv_cq,
		.cap = qp->cap,
		.qp_type = ibv->qp_type,
		.sq_sig_all = !!(qp->forced_flags & IBV_SEND_SIGNALED),
	};
	return 0;
}
