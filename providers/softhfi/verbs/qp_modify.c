// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "../core/deferred.h"
#include "../core/routes.h"
#include "request.h"
#include <common/threads.h>

/* What a call needs from the back end, and so has to have before the QP is locked. */
struct paths {
	struct shfi_route route;
	struct shfi_address primary, alternate;
};

static int find_paths(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		      int mask, struct paths *paths)
{
	/* The peer's number and the MTU come together, or else stay as they are. */
	const struct ibv_qp_attr *peer =
		mask & IBV_QP_DEST_QPN ? attr : &qp->transport.attr;
	struct ibv_context *context = qp->verbs.qp.context;
	int err = 0;

	if (mask & IBV_QP_ALT_PATH)
		err = shfi_resolve_address(context,
					   "modify_qp, for its alternate path",
					   &attr->alt_ah_attr,
					   &paths->alternate);
	if (err || !(mask & IBV_QP_AV))
		return err;
	paths->route.dest_qp = peer->dest_qp_num;
	err = shfi_resolve_address(context, "modify_qp", &attr->ah_attr,
				   &paths->primary);
	return err   ?:
		       shfi_open_route(&qp->transport, &paths->primary,
				       peer->path_mtu, &paths->route);
}

static void take_route(struct shfi_qp *transport, const struct paths *paths)
{
	bool initiator = transport->type == IBV_QPT_XRC_SEND;
	uint32_t dest_qp = paths->route.dest_qp;

	shfi_qp_move(transport, &paths->route, dest_qp != SHFI_NOWHERE);
	transport->dest_qp = initiator ? SHFI_NOWHERE : dest_qp;
	transport->xrc_target = initiator ? dest_qp : 0;
	transport->srqn = 0;
	transport->primary.address = paths->primary;
}

/* Makes @attr what the call asks for, and publishes it. Returns the state that follows @old. */
static enum ibv_qp_state update(struct ibv_qp_attr *attr, enum ibv_qp_state old,
				struct shfi_qp_status *status,
				const struct ibv_qp_attr *change, int mask)
{
	enum ibv_qp_state state = mask & IBV_QP_STATE ? change->qp_state : old;

	if (state == IBV_QPS_RESET)
		*attr = (struct ibv_qp_attr){};
	else if (old != IBV_QPS_SQD)
		attr->en_sqd_async_notify = 0;
	shfi_merge_attr(attr, change, mask);
	status->port = attr->port_num;
	status->dest_qpn = attr->dest_qp_num;
	status->rq_psn = attr->rq_psn & SHFI_PSN_MASK;
	status->sq_psn = attr->sq_psn & SHFI_PSN_MASK;
	return state;
}

/* With the QP locked. */
static int check(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		 int mask)
{
	struct shfi_qp *transport = &qp->transport;
	bool stays = !(mask & IBV_QP_STATE) || attr->qp_state == IBV_QPS_SQD;
	struct ibv_qp_attr now;

	shfi_qp_query(transport, &now);
	if (stays && now.sq_draining)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: the send queue has not drained yet",
			transport->qp_num);
	if ((mask & IBV_QP_PATH_MIG_STATE) &&
	    attr->path_mig_state != IBV_MIG_MIGRATED &&
	    !(mask & IBV_QP_ALT_PATH) && !transport->attr.alt_port_num)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: it has no alternate path to arm",
			transport->qp_num);
	return shfi_check_modify(&qp->verbs.qp, transport->state, attr, mask);
}

/* With the QP locked. */
static void apply(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		  int mask, const struct paths *paths)
{
	struct shfi_qp *transport = &qp->transport;
	enum ibv_qp_state state = update(&transport->attr, transport->state,
					 transport->status, attr, mask);

	if (mask & IBV_QP_AV)
		take_route(transport, paths);
	if (mask & IBV_QP_ALT_PATH)
		transport->alternate.address = paths->alternate;
	shfi_qp_configure(transport);
	shfi_qp_modify(transport, mask, state);
	if ((mask & IBV_QP_AV) && (transport->path.flags & SHFI_PATH_BARRED))
		shfi_info(
			"modify_qp %#x: sends will fail, as dlid %u%s and its port and P_Key give no path",
			transport->qp_num, attr->ah_attr.dlid,
			attr->ah_attr.is_global ? ", dgid" : "");
}

/*
 * An adapter has dropped what came for a QP before this. Here it may still be unread,
 * and would pass for the start of the new connection, if that has the old one's PSN.
 */
static bool starts_receiving(const struct ibv_qp_attr *attr, int mask)
{
	return (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RTR;
}

/*
 * An adapter has dealt with every packet that has reached it. Here an ACK may still be
 * unread, and its request must not be flushed; or a request, which must not time out.
 */
static void catch_up_before_stopping(struct shfi_verbs_qp *qp,
				     const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_channel *channel = qp->transport.channel;

	if (channel && (mask & IBV_QP_STATE) &&
	    !shfi_state_is_live(attr->qp_state))
		shfi_channel_catch_up(channel);
}

static int modify(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		  int mask)
{
	struct shfi_qp *transport = &qp->transport;
	struct paths paths = {};
	int err;

	if (mask & (IBV_QP_AV | IBV_QP_ALT_PATH)) {
		shfi_qp_lock(transport);
		err = check(qp, attr, mask);
		shfi_qp_unlock(transport);
		if (err || (err = find_paths(qp, attr, mask, &paths)))
			return err;
	}
	catch_up_before_stopping(qp, attr, mask);
	/* A UD QP has no channel of its own, and an XRC initiator goes from one to another. */
	if (starts_receiving(attr, mask) &&
	    (transport->type == IBV_QPT_UD ||
	     transport->type == IBV_QPT_XRC_SEND))
		shfi_endpoint_catch_up(transport->endpoint);
	else if (starts_receiving(attr, mask) && paths.route.channel)
		shfi_channel_catch_up(paths.route.channel);

	/* The QP may have failed while we were finding the route. */
	shfi_qp_lock(transport);
	err = check(qp, attr, mask);
	if (!err)
		apply(qp, attr, mask, &paths);
	shfi_send_and_unlock(qp, transport->channel);
	if (err)
		shfi_close_route(&paths.route);
	else if ((mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		shfi_cancel_deferred(transport);
	return err;
}

static int modify_target(struct shfi_verbs_qp *qp,
			 const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_progress *progress =
		shfi_session_of(qp->verbs.qp.context)->progress;
	struct shfi_xrc_target *target = qp->target;
	struct shfi_address address = { .reach = SHFI_REACHES_NOTHING };
	bool ended = false, was_connected;
	int err;

	if (progress && starts_receiving(attr, mask))
		shfi_endpoint_catch_up(&progress->endpoint);
	/* Resolving may call the back end, which is not to happen with the shared mutex held. */
	if ((mask & IBV_QP_AV) &&
	    (err = shfi_resolve_address(qp->verbs.qp.context, "modify_qp",
					&attr->ah_attr, &address)))
		return err;
	shfi_target_lock(target);
	was_connected = target->status.state > IBV_QPS_INIT;
	err = shfi_check_modify(&qp->verbs.qp, target->status.state, attr,
				mask);
	if (!err) {
		target->modifications++;
		target->status.state = update(&target->attr,
					      target->status.state,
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
	int err = shfi_check_owner(qp->creator, "QP");

	if (err)
		return err;
	shfi_note_application_thread();
	mask = shfi_relevant_mask(ibv->qp_type, mask);
	pthread_mutex_lock(&qp->modify_mutex);
	err = qp->target ? modify_target(qp, attr, mask) :
			   modify(qp, attr, mask);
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
