// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Changing and reading a QP's state and attributes. */
#include "../core/deferred.h"
#include "request.h"

/* No QP has this number, so whatever is sent to it is refused. */
#define NOWHERE 0

struct route {
	struct shfi_carrier *carrier;
	struct shfi_flow *flow; /* to another host */
	_Atomic uint32_t *claim; /* by which it has a lane, or NULL */
	struct shfi_address address, alternate;
	uint32_t dest_qp;
};

static int open_flow(struct shfi_verbs_qp *qp,
		     const struct shfi_address *address, enum ibv_mtu path_mtu,
		     struct route *route)
{
	struct shfi_roce *roce = qp->endpoint->roce;
	uint32_t mtu = READ_ONCE(roce->network->mtu);
	struct shfi_ip_route ip;
	int err;

	if (1U << shfi_mtu_shift(path_mtu) > mtu)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: path_mtu is %u bytes, and the interface allows %u",
			qp->verbs.qp.qp_num, 1U << shfi_mtu_shift(path_mtu),
			mtu);
	if (!shfi_roce_route(roce->network, &address->route, &ip))
		return EINVAL;
	route->carrier = &roce->carrier;
	shfi_lock(&roce->carrier.lock);
	err = shfi_roce_open_flow(roce, &qp->binding, &ip, route->dest_qp,
				  &route->flow);
	shfi_unlock(&roce->carrier.lock);
	return err;
}

static void close_unused_flow(struct route *route)
{
	shfi_lock(&route->carrier->lock);
	shfi_roce_close_flow(route->flow);
	shfi_unlock(&route->carrier->lock);
}

/*
 * An adapter does not know that a path leads nowhere until its retries have
 * run out. To get the same, such a QP sends to no QP of its own endpoint. An
 * XRC initiator starts there too, until a request names an SRQ.
 */
static int find_lane(struct shfi_verbs_qp *qp,
		     const struct shfi_address *address, struct route *route)
{
	uint32_t qpn = qp->verbs.qp.qp_num, dest_qp = route->dest_qp;
	bool is_initiator = qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND;
	unsigned int lane = shfi_wanted_lane(qpn, dest_qp, address->sl);
	struct shfi_link *link;
	int err = EHOSTUNREACH;

	if (address->reach == SHFI_REACHES_PORT)
		err = shfi_endpoint_connect(
			qp->endpoint, is_initiator ? qpn : dest_qp, &link);
	if (err == EHOSTUNREACH) {
		shfi_info(
			"modify_qp %#x: dlid %u%s and dest_qp_num %#x lead nowhere, so sends will fail",
			qpn, address->dlid, address->global ? ", dgid" : "",
			dest_qp);
		route->dest_qp = NOWHERE;
		err = shfi_endpoint_connect(qp->endpoint, qpn, &link);
	} else if (!err && !is_initiator) {
		route->claim = shfi_claim_of(link, qpn, dest_qp);
		lane = shfi_claim_lane(route->claim, lane);
	}
	if (err)
		return shfi_refuse(err, "modify_qp %#x: no link to QP %#x: %s",
				   qpn, dest_qp, strerror(err));
	route->carrier = &link->lanes[lane].carrier;
	return 0;
}

static int find_route(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		      int mask, struct route *route)
{
	/* These two come together, or else stay as they are. */
	const struct ibv_qp_attr *path = mask & IBV_QP_DEST_QPN ? attr :
								  &qp->attr;
	struct shfi_address address;
	int err = shfi_resolve_address(qp->verbs.qp.context, "modify_qp",
				       &attr->ah_attr, &address);

	if (err)
		return err;
	route->dest_qp = path->dest_qp_num;
	route->address = address;
	return address.reach == SHFI_REACHES_HOST ?
		       open_flow(qp, &address, path->path_mtu, route) :
		       find_lane(qp, &address, route);
}

static void take_route(struct shfi_binding *binding, const struct route *route)
{
	struct shfi_qp *transport = &binding->qp;
	bool initiator = transport->type == IBV_QPT_XRC_SEND;

	shfi_binding_move(binding, route->carrier, route->dest_qp != NOWHERE);
	if (route->flow)
		shfi_flow_attach(route->flow, binding);
	transport->dest_qp = initiator ? NOWHERE : route->dest_qp;
	transport->xrc_target = initiator ? route->dest_qp : 0;
	transport->srqn = 0;
	transport->primary.address = route->address;
	binding->claim = route->claim;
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
static int check(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		 int mask)
{
	struct shfi_qp *transport = &qp->binding.qp;
	bool stays = !(mask & IBV_QP_STATE) || attr->qp_state == IBV_QPS_SQD;

	if (transport->state == IBV_QPS_SQD && stays && transport->req.draining)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: the send queue has not drained yet",
			transport->qp_num);
	if ((mask & IBV_QP_PATH_MIG_STATE) &&
	    attr->path_mig_state != IBV_MIG_MIGRATED &&
	    !(mask & IBV_QP_ALT_PATH) && !qp->attr.alt_port_num)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: it has no alternate path to arm",
			transport->qp_num);
	return shfi_check_modify(&qp->verbs.qp, transport->state, attr, mask);
}

/* With the QP locked, and its other attributes set. */
static void take_path(struct shfi_qp *transport, const struct ibv_qp_attr *attr,
		      int mask)
{
	if ((mask & IBV_QP_PATH_MIG_STATE) &&
	    transport->migration == IBV_MIG_ARMED &&
	    attr->path_mig_state == IBV_MIG_MIGRATED)
		shfi_path_migrate(transport);
	if (mask & IBV_QP_PATH_MIG_STATE)
		transport->migration = attr->path_mig_state;
	/* A request that waits is charged again, at the new rate. */
	if (mask & (IBV_QP_RATE_LIMIT | IBV_QP_AV))
		transport->req.pacing = (struct shfi_pacing){};
	shfi_path_refresh(transport);
	if ((mask & IBV_QP_AV) && (transport->path.flags & SHFI_PATH_BARRED))
		shfi_info(
			"modify_qp %#x: sends will fail, as dlid %u%s and its port and P_Key give no path",
			transport->qp_num, attr->ah_attr.dlid,
			attr->ah_attr.is_global ? ", dgid" : "");
}

/* With the QP locked. Returns the carrier that the QP has let go of, if any. */
static struct shfi_carrier *apply(struct shfi_verbs_qp *qp,
				  const struct ibv_qp_attr *attr, int mask,
				  const struct route *route)
{
	struct shfi_binding *binding = &qp->binding;
	struct shfi_qp *transport = &binding->qp;
	enum ibv_qp_state state =
		update(&qp->attr, transport->status, attr, mask);
	struct shfi_carrier *former = shfi_binding_carrier(binding);

	if (route->carrier)
		take_route(binding, route);
	if (mask & IBV_QP_ALT_PATH)
		transport->alternate.address = route->alternate;
	shfi_qp_configure(transport, &qp->attr);
	take_path(transport, attr, mask);
	if (mask & IBV_QP_RQ_PSN)
		shfi_responder_start(transport, transport->status->rq_psn);
	if (mask & IBV_QP_SQ_PSN)
		shfi_requester_start(transport, transport->status->sq_psn);
	shfi_qp_set_state(transport, state);
	if (state == IBV_QPS_RESET)
		shfi_binding_move(binding, NULL, false);
	return route->carrier || state == IBV_QPS_RESET ? former : NULL;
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
	struct shfi_carrier *carrier = shfi_binding_carrier(&qp->binding);

	if (carrier && (mask & IBV_QP_STATE) &&
	    !shfi_state_is_live(attr->qp_state))
		shfi_endpoint_catch_up(qp->endpoint, carrier);
}

static int modify(struct shfi_verbs_qp *qp, const struct ibv_qp_attr *attr,
		  int mask)
{
	struct route route = {};
	struct shfi_carrier *unused;
	int err;

	if (mask & (IBV_QP_AV | IBV_QP_ALT_PATH)) {
		shfi_binding_lock(&qp->binding);
		err = check(qp, attr, mask);
		shfi_binding_unlock(&qp->binding);
		if (!err && (mask & IBV_QP_ALT_PATH))
			err = shfi_resolve_address(qp->verbs.qp.context,
						   "modify_qp",
						   &attr->alt_ah_attr,
						   &route.alternate);
		if (!err && (mask & IBV_QP_AV))
			err = find_route(qp, attr, mask, &route);
		if (err)
			return err;
	}

	catch_up_before_stopping(qp, attr, mask);
	/* An XRC initiator goes from one lane to another. */
	if (starts_receiving(attr, mask))
		shfi_endpoint_catch_up(
			qp->endpoint, qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND ?
					      NULL :
					      route.carrier);

	/* The QP may have failed while we were finding the route. */
	shfi_binding_lock(&qp->binding);
	err = check(qp, attr, mask);
	unused = err ? route.carrier : apply(qp, attr, mask, &route);
	shfi_send_and_unlock(qp);
	if (err)
		shfi_unclaim_lane(route.claim);
	if (err && route.flow)
		close_unused_flow(&route);
	shfi_endpoint_release(qp->endpoint, unused);
	if (!err && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		shfi_cancel_errand(qp->endpoint, &qp->binding);
	return err;
}

static int modify_target(struct shfi_verbs_qp *qp,
			 const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_progress *progress =
		shfi_session_progress(shfi_session_of(qp->verbs.qp.context));
	struct shfi_target *target = qp->target;
	struct shfi_address address = { .reach = SHFI_REACHES_NOTHING };
	bool ended = false, was_connected;
	int err;

	if (progress && starts_receiving(attr, mask))
		shfi_endpoint_catch_up(&progress->endpoint, NULL);
	shfi_target_lock(target);
	was_connected = target->status.state > IBV_QPS_INIT;
	err = shfi_check_modify(&qp->verbs.qp, target->status.state, attr,
				mask);
	if (!err && (mask & IBV_QP_AV))
		err = shfi_resolve_address(qp->verbs.qp.context, "modify_qp",
					   &attr->ah_attr, &address);
	if (!err) {
		target->status.state =
			update(&target->attr, &target->status, attr, mask);
		if (mask & IBV_QP_AV)
			target->address = address;
		if (mask & IBV_QP_RQ_PSN)
			target->next =
				(struct shfi_sequence){ target->status.rq_psn,
							0 };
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

static void query_target(struct shfi_target *target, struct ibv_qp_attr *attr)
{
	shfi_target_lock(target);
	*attr = target->attr;
	attr->qp_state = target->status.state;
	attr->rq_psn = target->next.psn;
	shfi_target_unlock(target);
}

static void query(struct shfi_verbs_qp *qp, struct ibv_qp_attr *attr)
{
	struct shfi_qp *transport = &qp->binding.qp;

	pthread_mutex_lock(&qp->modify_mutex);
	shfi_binding_lock(&qp->binding);
	*attr = qp->attr;
	attr->qp_state = transport->state;
	attr->path_mig_state = transport->migration;
	attr->sq_draining = transport->state == IBV_QPS_SQD &&
			    transport->req.draining;
	attr->sq_psn = transport->req.sent & SHFI_PSN_MASK;
	attr->rq_psn = transport->resp.psn;
	shfi_binding_unlock(&qp->binding);
	pthread_mutex_unlock(&qp->modify_mutex);
}

int shfi_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	struct shfi_verbs_qp *qp = to_verbs_qp(ibv);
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
