// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each message from a peer does to a connection. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "cm.h"

/* A macro, because the connected and UD event parameters keep private data in different places. */
#define COPY_DATA(param, field, offset)                               \
	do {                                                          \
		(param)->private_data_len = sizeof(field) - (offset); \
		memcpy((param)->private_data, (field) + (offset),     \
		       (param)->private_data_len);                    \
	} while (0)

/* The service timeout in our MRA for a request that is unread or unanswered: 4.3 s more. */
#define SERVICE_TIMEOUT 20

static struct shfi_cm_id *find_id(const struct shfi_cm_msg *msg,
				  const uint8_t comm_id[4])
{
	return shfi_cm_find_id(shfi_get_be(comm_id, 4), msg->route.source);
}

/* The id that a message is for, if the sender is its peer. */
static struct shfi_cm_id *find_connection(const struct shfi_cm_msg *msg)
{
	const struct shfi_cm_ids *ids = &msg->message.ids;
	struct shfi_cm_id *id = find_id(msg, ids->remote_id);

	return id && id->params.remote_id == SHFI_GET(ids->local_id) ? id :
								       NULL;
}

static struct shfi_cm_msg answer_to(const struct shfi_cm_msg *msg,
				    enum shfi_cm_attribute attribute)
{
	struct shfi_cm_msg answer = { .route = shfi_cm_reverse(&msg->route),
				      .attribute = attribute,
				      .transaction = msg->transaction,
				      .from = msg->to,
				      .to = msg->from,
				      .pkey = msg->pkey };

	SHFI_PUT(answer.message.ids.local_id,
		 SHFI_GET(msg->message.ids.remote_id));
	SHFI_PUT(answer.message.ids.remote_id,
		 SHFI_GET(msg->message.ids.local_id));
	return answer;
}

static enum shfi_cm_rejected kind_of(const struct shfi_cm_msg *msg)
{
	return msg->attribute == SHFI_CM_REQ ? SHFI_REJECTS_REQ :
					       SHFI_REJECTS_REP;
}

static void refuse(const struct shfi_cm_msg *msg, enum shfi_cm_reason reason)
{
	struct shfi_cm_msg answer = answer_to(msg, SHFI_CM_REJ);

	if (msg->attribute == SHFI_CM_SIDR_REQ) {
		answer.attribute = SHFI_CM_SIDR_REP;
		answer.message.sidr_rep = (struct shfi_cm_sidr_rep){
			.status = SHFI_SIDR_UNSUPPORTED
		};
		SHFI_PUT(answer.message.sidr_rep.request_id,
			 SHFI_GET(msg->message.sidr_req.request_id));
	} else {
		answer.message.rej.rejected = kind_of(msg) << 6;
		SHFI_PUT(answer.message.rej.reason, reason);
	}
	shfi_cm_post(&answer);
}

/* Answers a duplicate request or reply, which the peer resent because it had no answer. */
static void answer_again(const struct shfi_cm_id *id,
			 const struct shfi_cm_msg *msg)
{
	struct shfi_cm_msg answer = answer_to(msg, SHFI_CM_MRA);

	if (id->state != SHFI_CM_REQ_RECEIVED &&
	    id->state != SHFI_CM_REP_RECEIVED) {
		/* Only an answer is repeated, or two ids could set each other off for ever. */
		if (id->last.attribute == SHFI_CM_REQ ||
		    id->last.attribute == SHFI_CM_SIDR_REQ ||
		    id->last.attribute == msg->attribute)
			refuse(msg, SHFI_REJ_CONSUMER);
		else if (id->last.attribute)
			shfi_cm_post(&id->last);
	} else if (msg->attribute != SHFI_CM_SIDR_REQ) {
		SHFI_PUT(answer.message.ids.local_id, id->comm_id);
		answer.message.mra.acknowledged = kind_of(msg) << 6;
		answer.message.mra.service_timeout = SERVICE_TIMEOUT << 3;
		shfi_cm_post(&answer);
	}
}

/* Once a connection has ended its REP must not be resent, as that would start it again. */
static bool has_nothing_to_repeat(const struct shfi_cm_id *id)
{
	return id->state >= SHFI_CM_TIME_WAIT &&
	       id->last.attribute != SHFI_CM_REJ;
}

/* If the request is a duplicate, answers it and returns true. */
static bool is_repeated(const struct shfi_cm_msg *msg)
{
	uint32_t remote_id = SHFI_GET(msg->message.ids.local_id);
	const struct shfi_cm_id *child =
		shfi_cm_find_child(remote_id, msg->route.source);

	if (child && msg->attribute == SHFI_CM_REQ &&
	    has_nothing_to_repeat(child))
		refuse(msg, SHFI_REJ_STALE_CONNECTION);
	else if (child)
		answer_again(child, msg);
	else if (msg->attribute == SHFI_CM_REQ &&
		 shfi_cm_had_child(remote_id, msg->route.source))
		refuse(msg, SHFI_REJ_CONSUMER);
	else
		return false;
	return true;
}

/*
 * A QP has only one connection, so a peer that names the same QP again has forgotten the first. In
 * that case, rejects the new connection, starts to end the stale one, and returns true.
 */
static bool is_stale(const struct shfi_cm_msg *msg,
		     const struct shfi_cm_peer_qp *qp)
{
	struct shfi_cm_id *old = shfi_cm_find_by_peer_qp(qp);

	if (!old)
		return false;
	refuse(msg, SHFI_REJ_STALE_CONNECTION);
	if (old->state == SHFI_CM_CONNECTED)
		shfi_cm_disconnect(old);
	return true;
}

/* A remote host must not reach a listener on a loopback address, nor pose as another host. */
static bool may_reach(const struct shfi_cm_msg *msg,
		      const struct shfi_cm_id *listener,
		      const union shfi_cm_address *own,
		      const union shfi_cm_address *peer)
{
	return (!listener->ifindex || listener->device == msg->device) &&
	       (!msg->is_remote ||
		(listener->source.family != AF_IB &&
		 shfi_cm_has_gid(own, msg->route.destination) &&
		 shfi_cm_has_gid(peer, msg->route.source)));
}

/* A connect request that has been admitted. */
struct request {
	struct shfi_cm_id *child;
	struct rdma_ucm_event_resp *event;
};

static struct request make_child(const struct shfi_cm_msg *msg,
				 struct shfi_cm_id *listener)
{
	struct shfi_cm_id *child =
		shfi_cm_create_id(listener->user, listener->device,
				  listener->port_space, listener->qp_type);
	struct rdma_ucm_event_resp *event =
		child ? shfi_cm_raise_request(listener, child) : NULL;

	if (!event) {
		if (child)
			shfi_cm_destroy_id(child);
		refuse(msg, SHFI_REJ_NO_RESOURCES);
		return (struct request){};
	}
	listener->unread += !!listener->ifindex;
	child->route = shfi_cm_reverse(&msg->route);
	if (!child->ifindex) {
		shfi_cm_use_port(child, msg->to);
		child->peer_port = msg->from;
		child->pkey = msg->pkey;
	}
	child->transaction = msg->transaction;
	child->peer_member = msg->sender;
	child->has_device = true;
	child->state = SHFI_CM_REQ_RECEIVED;
	shfi_cm_add_child(child, SHFI_GET(msg->message.ids.local_id));
	return (struct request){ child, event };
}

/*
 * Creates an id for a connect request, and the event for its listener. Both are NULL if the
 * request was instead rejected, dropped or answered as a duplicate.
 */
static struct request admit(const struct shfi_cm_msg *msg, uint64_t service_id,
			    uint8_t qp_type, const uint8_t *private_data)
{
	union shfi_cm_address source = {}, destination = {};
	bool has_ip = shfi_cm_decode_ip((const void *)private_data, service_id,
					&source, &destination);
	struct shfi_cm_id *listener =
		shfi_cm_find_listener(msg, service_id, has_ip ? &source : NULL);
	struct request request = {};

	/* The listener may be an absent member's. The peer will repeat its request. */
	if (!listener &&
	    shfi_may_be_absentees(SHFI_RESERVED_PORT, (uint16_t)service_id))
		return request;
	/*
	 * With an adapter, a client needs milliseconds to resolve its route and make its QP. Servers
	 * such as perftest's rely on that, and begin to listen only as their client begins to connect.
	 */
	if (!listener && !msg->is_remote &&
	    shfi_cm_resend_soon(
		    shfi_cm_find_id(SHFI_GET(msg->message.ids.local_id),
				    msg->route.destination)))
		return request;
	if (!listener || listener->qp_type != qp_type ||
	    !may_reach(msg, listener, &source, &destination)) {
		refuse(msg, SHFI_REJ_INVALID_SERVICE_ID);
		return request;
	}
	/* The backlog is full. Drop the request, as a remote peer will resend it. */
	if (msg->is_remote && listener->unread >= listener->backlog)
		return request;
	request = make_child(msg, listener);
	if (!request.child)
		return request;
	if (listener->source.family == AF_IB) {
		shfi_cm_gid_address(&source, msg->route.destination,
				    shfi_cm_pkey(request.child), service_id);
		shfi_cm_gid_address(&destination, msg->route.source,
				    shfi_cm_pkey(request.child), 0);
	}
	request.child->source = source;
	request.child->destination = destination;
	shfi_cm_assume_path(request.child);
	return request;
}

static size_t data_offset(const struct shfi_cm_id *id)
{
	return id->source.family == AF_IB ? 0 :
					    sizeof(struct shfi_cm_ip_header);
}

static void report_terms(struct rdma_ucm_conn_param *param,
			 const struct shfi_cm_conn_params *params)
{
	param->qp_num = params->remote_qpn;
	param->responder_resources = params->responder_resources;
	param->initiator_depth = params->initiator_depth;
	param->rnr_retry_count = params->rnr_retry_count;
}

static void take_path(struct shfi_cm_id *child,
		      const struct shfi_cm_path *theirs, uint8_t mtu)
{
	struct shfi_path_record *path = &child->path;

	child->mtu = mtu;
	child->ack_timeout = theirs->ack_timeout >> 3;
	child->type_of_service = path->traffic_class = theirs->traffic_class;
	path->mtu = SHFI_EXACTLY | mtu;
	if (child->ifindex)
		return;
	SHFI_PUT(path->slid, SHFI_GET(theirs->remote_lid));
	SHFI_PUT(path->dlid, SHFI_GET(theirs->local_lid));
	SHFI_PUT(path->qos_class_and_sl, theirs->sl_and_subnet_local >> 4);
	path->rate = SHFI_EXACTLY | (SHFI_GET(theirs->flow_label_and_rate) &
				     SHFI_SELECTED_VALUE);
	path->hop_limit = theirs->hop_limit;
}

static void receive_req(const struct shfi_cm_msg *msg)
{
	static const uint8_t qp_types[] = { IBV_QPT_RC, IBV_QPT_UC, 0,
					    IBV_QPT_XRC_RECV };
	const struct shfi_cm_req *req = &msg->message.req;
	uint8_t mtu = req->mtu_and_rnr_retry_count >> 4;
	struct shfi_cm_peer_qp qp =
		shfi_cm_name_peer_qp(msg, req->ca_guid, SHFI_GET(req->qpn));
	struct rdma_ucm_conn_param *param;
	struct request request;
	struct shfi_cm_conn_params *params;

	if (msg->is_remote && (!mtu || mtu > msg->device->mtu)) {
		refuse(msg, SHFI_REJ_INVALID_MTU);
		return;
	}
	if (is_repeated(msg) || is_stale(msg, &qp))
		return;
	request =
		admit(msg, SHFI_GET(req->service_id),
		      qp_types[req->timeout_service_and_flow_control >> 1 & 3],
		      req->private_data);
	if (!request.child)
		return;
	shfi_cm_set_peer_qp(request.child, &qp);
	take_path(request.child, &req->primary, mtu);
	params = &request.child->params;
	params->remote_qpn = qp.qpn;
	params->sq_psn = SHFI_GET(req->psn);
	params->responder_resources = req->initiator_depth;
	params->initiator_depth = req->responder_resources;
	params->retry_count = req->timeout_and_retry_count & 7;
	params->rnr_retry_count = req->mtu_and_rnr_retry_count & 7;

	param = &request.event->param.conn;
	report_terms(param, params);
	param->retry_count = params->retry_count;
	param->flow_control = req->timeout_service_and_flow_control & 1;
	param->srq = req->retries_srq_and_extended_service >> 3 & 1;
	COPY_DATA(param, req->private_data, data_offset(request.child));
}

static void receive_rep(const struct shfi_cm_msg *msg)
{
	const struct shfi_cm_rep *rep = &msg->message.rep;
	struct shfi_cm_id *id = find_id(msg, rep->remote_id);
	struct rdma_ucm_conn_param *param;
	struct shfi_cm_peer_qp qp;

	if (id && id->state > SHFI_CM_REP_SENT && find_connection(msg)) {
		answer_again(id, msg);
		return;
	}
	/* The id may be an absent member's. The peer will repeat its reply. */
	if (!id && shfi_anyone_is_absent())
		return;
	if (!id || id->state != SHFI_CM_REQ_SENT || id->qp_type == IBV_QPT_UD) {
		refuse(msg, SHFI_REJ_INVALID_COMM_ID);
		return;
	}
	qp = shfi_cm_name_peer_qp(msg, rep->ca_guid,
				  shfi_get_be(id->qp_type == IBV_QPT_XRC_SEND ?
						      rep->eecn :
						      rep->qpn,
					      sizeof(rep->qpn)));
	/* As in Linux, our id goes on waiting, and is rejected when it resends its REQ. */
	if (is_stale(msg, &qp))
		return;
	shfi_cm_set_peer_qp(id, &qp);
	id->state = SHFI_CM_REP_RECEIVED;
	id->peer_member = msg->sender;
	id->params.remote_id = SHFI_GET(rep->local_id);
	id->params.remote_qpn = qp.qpn;
	id->params.sq_psn = SHFI_GET(rep->psn);
	id->params.responder_resources = rep->initiator_depth;
	id->params.initiator_depth = rep->responder_resources;
	id->params.rnr_retry_count = rep->rnr_retry_count_and_srq >> 5;

	param = &shfi_cm_raise(id, SHFI_CM_CONNECT_RESPONSE, 0)->param.conn;
	report_terms(param, &id->params);
	param->flow_control = rep->delay_failover_and_flow_control & 1;
	param->srq = rep->rnr_retry_count_and_srq >> 4 & 1;
	COPY_DATA(param, rep->private_data, 0);
}

int shfi_cm_establish(struct shfi_cm_id *id)
{
	if (id->state != SHFI_CM_REP_SENT)
		return id->state == SHFI_CM_CONNECTED ? -EISCONN : -EINVAL;
	id->state = SHFI_CM_CONNECTED;
	shfi_cm_raise(id, SHFI_CM_ESTABLISHED, 0);
	return 0;
}

static void receive_rej(const struct shfi_cm_msg *msg)
{
	const struct shfi_cm_rej *rej = &msg->message.rej;
	/* An active side that gives up before it has a REP does not know our communication id. */
	struct shfi_cm_id *id =
		SHFI_GET(rej->remote_id) ?
			find_id(msg, rej->remote_id) :
			shfi_cm_find_child(SHFI_GET(rej->local_id),
					   msg->route.source);
	struct rdma_ucm_event_resp *event;

	if (!id || id->state < SHFI_CM_REQ_SENT ||
	    id->state > SHFI_CM_CONNECTED)
		return;
	/* Ignore what may be a late REJ of a request that was sent twice. */
	if (id->state != SHFI_CM_REQ_SENT &&
	    id->params.remote_id != SHFI_GET(rej->local_id))
		return;
	id->state = SHFI_CM_ENDED;
	event = shfi_cm_raise(id, SHFI_CM_REJECTED, (int)SHFI_GET(rej->reason));
	COPY_DATA(&event->param.conn, rej->private_data, 0);
	if (SHFI_GET(rej->reason) == SHFI_REJ_STALE_CONNECTION)
		shfi_cm_enter_time_wait(id);
}

static void receive_dreq(const struct shfi_cm_msg *msg)
{
	struct shfi_cm_msg answer = answer_to(msg, SHFI_CM_DREP);
	struct shfi_cm_id *id = find_connection(msg);

	if (!id || id->state < SHFI_CM_REP_SENT ||
	    id->state > SHFI_CM_DREQ_SENT) {
		shfi_cm_post(&answer);
		return;
	}
	id->state = SHFI_CM_DREQ_RECEIVED;
	id->transaction = msg->transaction;
	shfi_cm_raise(id, SHFI_CM_DISCONNECTED, 0);
}

static void receive_sidr_req(const struct shfi_cm_msg *msg)
{
	const struct shfi_cm_sidr_req *req = &msg->message.sidr_req;
	struct request request;

	if (is_repeated(msg))
		return;
	request = admit(msg, SHFI_GET(req->service_id), IBV_QPT_UD,
			req->private_data);
	if (request.child)
		COPY_DATA(&request.event->param.ud, req->private_data,
			  data_offset(request.child));
}

static void receive_sidr_rep(const struct shfi_cm_msg *msg)
{
	const struct shfi_cm_sidr_rep *rep = &msg->message.sidr_rep;
	struct shfi_cm_id *id = find_id(msg, rep->request_id);
	struct rdma_ucm_ud_param *param;

	if (!id || id->state != SHFI_CM_REQ_SENT || id->qp_type != IBV_QPT_UD)
		return;
	id->state = SHFI_CM_ENDED;
	param = &shfi_cm_raise(id,
			       rep->status ? SHFI_CM_UNREACHABLE :
					     SHFI_CM_ESTABLISHED,
			       rep->status)
			 ->param.ud;
	COPY_DATA(param, rep->private_data, 0);
	if (rep->status)
		return;
	param->qp_num = SHFI_GET(rep->qpn);
	param->qkey = SHFI_GET(rep->qkey);
	shfi_cm_address_vector(id, &id->route, &param->ah_attr);
}

void shfi_cm_receive(const struct shfi_cm_msg *msg)
{
	struct shfi_cm_id *id = find_connection(msg);

	switch (msg->attribute) {
	case SHFI_CM_REQ:
		receive_req(msg);
		break;
	case SHFI_CM_MRA:
		id = find_id(msg, msg->message.ids.remote_id);
		if (id)
			shfi_cm_keep_waiting(id);
		break;
	case SHFI_CM_REP:
		receive_rep(msg);
		break;
	case SHFI_CM_RTU:
		if (id)
			shfi_cm_establish(id);
		break;
	case SHFI_CM_REJ:
		receive_rej(msg);
		break;
	case SHFI_CM_DREQ:
		receive_dreq(msg);
		break;
	case SHFI_CM_DREP:
		if (id && id->state == SHFI_CM_DREQ_SENT) {
			shfi_cm_raise(id, SHFI_CM_DISCONNECTED, 0);
			shfi_cm_enter_time_wait(id);
		}
		break;
	case SHFI_CM_SIDR_REQ:
		receive_sidr_req(msg);
		break;
	case SHFI_CM_SIDR_REP:
		receive_sidr_rep(msg);
		break;
	}
}
