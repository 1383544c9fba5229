// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "modify.h"

#include "channels.h"
#include "deferred.h"
#include "post.h"
#include "routes.h"

/* What a call needs from the back end, and so has to have before the QP is locked. */
struct paths {
	struct shfi_route route;
	struct shfi_address primary, alternate;
};

static int find_paths(struct shfi_qp *qp, shfi_resolver_t *resolve,
		      const struct ibv_qp_attr *attr, int mask,
		      struct paths *paths)
{
	/* The peer's number and the MTU come together, or else stay as they are. */
	const struct ibv_qp_attr *peer = mask & IBV_QP_DEST_QPN ? attr :
								  &qp->attr;
	int err = 0;

	if (mask & IBV_QP_ALT_PATH)
		err = resolve(qp, "modify_qp, for its alternate path",
			      &attr->alt_ah_attr, &paths->alternate);
	if (err || !(mask & IBV_QP_AV))
		return err;
	paths->route.dest_qp = peer->dest_qp_num;
	err = resolve(qp, "modify_qp", &attr->ah_attr, &paths->primary);
	return err   ?:
		       shfi_open_route(qp, &paths->primary, peer->path_mtu,
				       &paths->route);
}

static void take_route(struct shfi_qp *qp, const struct paths *paths)
{
	bool initiator = qp->type == IBV_QPT_XRC_SEND;
	uint32_t dest_qp = paths->route.dest_qp;

	shfi_qp_move(qp, &paths->route, dest_qp != SHFI_NOWHERE);
	qp->dest_qp = initiator ? SHFI_NOWHERE : dest_qp;
	qp->xrc_target = initiator ? dest_qp : 0;
	qp->srqn = 0;
	qp->primary.address = paths->primary;
}

/* With the QP locked. */
static int check(struct shfi_qp *qp, const struct shfi_qp_traits *traits,
		 const struct ibv_qp_attr *attr, int mask)
{
	bool stays = !(mask & IBV_QP_STATE) || attr->qp_state == IBV_QPS_SQD;
	struct ibv_qp_attr now;

	shfi_qp_query(qp, &now);
	if (stays && now.sq_draining)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: the send queue has not drained yet",
			qp->qp_num);
	if ((mask & IBV_QP_PATH_MIG_STATE) &&
	    attr->path_mig_state != IBV_MIG_MIGRATED &&
	    !(mask & IBV_QP_ALT_PATH) && !qp->attr.alt_port_num)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: it has no alternate path to arm",
			qp->qp_num);
	return shfi_check_modify(traits, qp->state, attr, mask);
}

/* With the QP locked. */
static void apply(struct shfi_qp *qp, const struct ibv_qp_attr *attr, int mask,
		  const struct paths *paths)
{
	enum ibv_qp_state state =
		shfi_update_attr(&qp->attr, qp->state, qp->status, attr, mask);

	if (mask & IBV_QP_AV)
		take_route(qp, paths);
	if (mask & IBV_QP_ALT_PATH)
		qp->alternate.address = paths->alternate;
	shfi_qp_configure(qp);
	shfi_qp_modify(qp, mask, state);
	if ((mask & IBV_QP_AV) && (qp->path.flags & SHFI_PATH_BARRED))
		shfi_info(
			"modify_qp %#x: sends will fail, as dlid %u%s and its port and P_Key give no path",
			qp->qp_num, paths->primary.dlid,
			paths->primary.global ? ", dgid" : "");
}

/*
 * An adapter has dealt with every packet that has reached it. Here an ACK may still be
 * unread, and its request must not be flushed; or a request, which must not time out.
 */
static void catch_up_before_stopping(struct shfi_qp *qp,
				     const struct ibv_qp_attr *attr, int mask)
{
	struct shfi_channel *channel = qp->channel;

	if (channel && (mask & IBV_QP_STATE) &&
	    !shfi_state_is_live(attr->qp_state))
		shfi_channel_catch_up(channel);
}

int shfi_modify(struct shfi_qp *qp, const struct shfi_qp_traits *traits,
		shfi_resolver_t *resolve, const struct ibv_qp_attr *attr,
		int mask)
{
	struct paths paths = {};
	int err;

	if (mask & (IBV_QP_AV | IBV_QP_ALT_PATH)) {
		shfi_qp_lock(qp);
		err = check(qp, traits, attr, mask);
		shfi_qp_unlock(qp);
		if (err || (err = find_paths(qp, resolve, attr, mask, &paths)))
			return err;
	}
	catch_up_before_stopping(qp, attr, mask);
	/* A UD QP has no channel of its own, and an XRC initiator goes from one to another. */
	if (shfi_starts_receiving(attr, mask) &&
	    (qp->type == IBV_QPT_UD || qp->type == IBV_QPT_XRC_SEND))
		shfi_endpoint_catch_up(qp->endpoint);
	else if (shfi_starts_receiving(attr, mask) && paths.route.channel)
		shfi_channel_catch_up(paths.route.channel);

	/* The QP may have failed while we were finding the route. */
	shfi_qp_lock(qp);
	err = check(qp, traits, attr, mask);
	if (!err)
		apply(qp, attr, mask, &paths);
	shfi_send_and_unlock(qp, qp->channel);
	if (err)
		shfi_close_route(&paths.route);
	else if ((mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET)
		shfi_cancel_deferred(qp);
	return err;
}
