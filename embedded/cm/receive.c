// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What each message from a peer does to a connection. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "cm.h"

/* The two kinds of event parameter differ in where they have it. */
#define COPY_DATA(param, field, offset)                               \
	do {                                                          \
		(param)->private_data_len = sizeof(field) - (offset); \
		memcpy((param)->private_data, (field) + (offset),     \
		       (param)->private_data_len);                    \
	} while (0)

static struct shfi_cm_id *find_id(const uint8_t handle[4])
{
	return shfi_table_get(&shfi_cm_ids, shfi_get_be(handle, 4));
}

/* The id that a message is for, if the sender is its peer. */
static struct shfi_cm_id *find_connection(const struct shfi_cm_ids *ids)
{
	struct shfi_cm_id *id = find_id(ids->remote_id);

	return id && id->terms.remote_id == SHFI_GET(ids->local_id) ? id : NULL;
}

static union shfi_cm_message answer_to(const struct shfi_cm_ids *ids)
{
	union shfi_cm_message answer = { .bytes = { 0 } };

	memcpy(answer.ids.local_id, ids->remote_id, sizeof(ids->remote_id));
	memcpy(answer.ids.remote_id, ids->local_id, sizeof(ids->local_id));
	return answer;
}

static void refuse(const struct shfi_cm_ids *ids,
		   enum shfi_cm_rejected rejected, enum shfi_cm_reason reason)
{
	union shfi_cm_message answer = answer_to(ids);

	answer.rej.rejected = rejected << 6;
	SHFI_PUT(answer.rej.reason, reason);
	shfi_cm_send(SHFI_CM_REJ, &answer);
}

/* Makes an id for a request, and returns its listener's event. NULL if nobody takes it. */
static struct shfi_cm_event *admit(const struct shfi_cm_ids *ids,
				   uint64_t service_id, uint8_t qp_type,
				   const uint8_t *private_data)
{
	union shfi_cm_address source, destination;
	bool has_ip = shfi_cm_decode_ip((const void *)private_data, service_id,
					&source, &destination);
	struct shfi_cm_id *listener =
		shfi_cm_find_listener(service_id, has_ip ? &source : NULL);
	struct shfi_cm_event *event;
	struct shfi_cm_id *child;

	if (!listener || listener->qp_type != qp_type)
		return NULL;
	child = shfi_cm_create_id(listener->port_space, qp_type);
	if (!child)
		return NULL;
	event = shfi_cm_raise(listener, SHFI_CM_CONNECT_REQUEST, 0);
	if (!event->owner) {
		shfi_cm_destroy_id(child);
		return NULL;
	}
	if (listener->source.family == AF_IB) {
		shfi_cm_gid_address(&source, service_id);
		shfi_cm_gid_address(&destination, 0);
	}
	child->source = source;
	child->destination = destination;
	child->has_device = true;
	child->type_of_service = listener->type_of_service;
	child->state = SHFI_CM_REQ_RECEIVED;
	child->terms.remote_id = SHFI_GET(ids->local_id);
	event->child = child;
	event->resp.id = child->handle;
	return event;
}

static size_t data_offset(const struct shfi_cm_id *id)
{
	return id->source.family == AF_IB ? 0 :
					    sizeof(struct shfi_cm_ip_header);
}

static void report_terms(struct rdma_ucm_conn_param *param,
			 const struct shfi_cm_terms *terms)
{
	param->qp_num = terms->remote_qpn;
	param->responder_resources = terms->responder_resources;
	param->initiator_depth = terms->initiator_depth;
	param->rnr_retry_count = terms->rnr_retry_count;
}

static void receive_req(const union shfi_cm_message *message)
{
	static const uint8_t qp_types[] = { IBV_QPT_RC, IBV_QPT_UC, 0,
					    IBV_QPT_XRC_RECV };
	const struct shfi_cm_req *req = &message->req;
	struct shfi_cm_event *event =
		admit(&message->ids, SHFI_GET(req->service_id),
		      qp_types[req->timeout_service_and_flow_control >> 1 & 3],
		      req->private_data);
	struct rdma_ucm_conn_param *param;
	struct shfi_cm_terms *terms;

	if (!event) {
		refuse(&message->ids, SHFI_REJECTS_REQ,
		       SHFI_REJ_INVALID_SERVICE_ID);
		return;
	}
	event->child->ack_timeout = req->primary.ack_timeout >> 3;
	terms = &event->child->terms;
	terms->remote_qpn = SHFI_GET(req->qpn);
	terms->sq_psn = SHFI_GET(req->psn);
	terms->rq_psn = shfi_cm_choose_psn();
	terms->responder_resources = req->initiator_depth;
	terms->initiator_depth = req->responder_resources;
	terms->retry_count = req->timeout_and_retry_count & 7;
	terms->rnr_retry_count = req->mtu_and_rnr_retry_count & 7;

	param = &event->resp.param.conn;
	report_terms(param, terms);
	param->retry_count = terms->retry_count;
	param->flow_control = req->timeout_service_and_flow_control & 1;
	param->srq = req->retries_srq_and_extended_service >> 3 & 1;
	COPY_DATA(param, req->private_data, data_offset(event->child));
}

static void receive_rep(const union shfi_cm_message *message)
{
	const struct shfi_cm_rep *rep = &message->rep;
	struct shfi_cm_id *id = find_id(rep->remote_id);
	struct rdma_ucm_conn_param *param;

	if (!id || id->state != SHFI_CM_REQ_SENT) {
		refuse(&message->ids, SHFI_REJECTS_REP,
		       SHFI_REJ_INVALID_COMM_ID);
		return;
	}
	id->state = SHFI_CM_REP_RECEIVED;
	id->terms.remote_id = SHFI_GET(rep->local_id);
	id->terms.remote_qpn = shfi_get_be(
		id->qp_type == IBV_QPT_XRC_SEND ? rep->eecn : rep->qpn,
		sizeof(rep->qpn));
	id->terms.sq_psn = SHFI_GET(rep->psn);
	id->terms.responder_resources = rep->initiator_depth;
	id->terms.initiator_depth = rep->responder_resources;
	id->terms.rnr_retry_count = rep->rnr_retry_count_and_srq >> 5;

	param = &shfi_cm_raise(id, SHFI_CM_CONNECT_RESPONSE, 0)->resp.param.conn;
	report_terms(param, &id->terms);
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

static struct shfi_cm_id *find_rejected(const struct shfi_cm_rej *rej)
{
	struct shfi_cm_id *id = find_id(rej->remote_id);
	uint32_t handle;

	if (SHFI_GET(rej->remote_id))
		return id;
	/* A requester that gives up has not been told our id. */
	shfi_table_for_each(&shfi_cm_ids, handle, id)
		if (id->terms.remote_id == SHFI_GET(rej->local_id) &&
		    id->state <= SHFI_CM_REP_SENT)
			break;
	return id;
}

static void receive_rej(const struct shfi_cm_rej *rej)
{
	struct shfi_cm_id *id = find_rejected(rej);
	struct shfi_cm_event *event;

	if (!id || id->state < SHFI_CM_REQ_SENT ||
	    id->state > SHFI_CM_CONNECTED)
		return;
	id->state = SHFI_CM_ENDED;
	event = shfi_cm_raise(id, SHFI_CM_REJECTED, (int)SHFI_GET(rej->reason));
	COPY_DATA(&event->resp.param.conn, rej->private_data, 0);
}

static void receive_dreq(const struct shfi_cm_ids *ids)
{
	struct shfi_cm_id *id = find_connection(ids);
	union shfi_cm_message answer = answer_to(ids);

	if (!id || id->state < SHFI_CM_REP_SENT ||
	    id->state > SHFI_CM_DREQ_SENT) {
		shfi_cm_send(SHFI_CM_DREP, &answer);
		return;
	}
	id->state = SHFI_CM_DREQ_RECEIVED;
	shfi_cm_raise(id, SHFI_CM_DISCONNECTED, 0);
}

static void receive_sidr_req(const union shfi_cm_message *message)
{
	const struct shfi_cm_sidr_req *req = &message->sidr_req;
	struct shfi_cm_event *event = admit(&message->ids,
					    SHFI_GET(req->service_id),
					    IBV_QPT_UD, req->private_data);
	union shfi_cm_message answer = { .bytes = { 0 } };

	if (event) {
		COPY_DATA(&event->resp.param.ud, req->private_data,
			  data_offset(event->child));
		return;
	}
	memcpy(answer.sidr_rep.request_id, req->request_id,
	       sizeof(req->request_id));
	answer.sidr_rep.status = SHFI_SIDR_UNSUPPORTED;
	shfi_cm_send(SHFI_CM_SIDR_REP, &answer);
}

static void receive_sidr_rep(const struct shfi_cm_sidr_rep *rep)
{
	struct shfi_cm_id *id = find_id(rep->request_id);
	struct rdma_ucm_ud_param *param;

	if (!id || id->state != SHFI_CM_REQ_SENT || id->qp_type != IBV_QPT_UD)
		return;
	id->state = SHFI_CM_ENDED;
	param = &shfi_cm_raise(id,
			       rep->status ? SHFI_CM_UNREACHABLE :
					     SHFI_CM_ESTABLISHED,
			       rep->status)
			 ->resp.param.ud;
	COPY_DATA(param, rep->private_data, 0);
	if (rep->status)
		return;
	param->qp_num = SHFI_GET(rep->qpn);
	param->qkey = SHFI_GET(rep->qkey);
	shfi_cm_port_address(&param->ah_attr);
}

void shfi_cm_receive(enum shfi_cm_attribute attribute,
		     const union shfi_cm_message *message)
{
	struct shfi_cm_id *id = find_connection(&message->ids);

	switch (attribute) {
	case SHFI_CM_REQ:
		receive_req(message);
		break;
	case SHFI_CM_REP:
		receive_rep(message);
		break;
	case SHFI_CM_RTU:
		if (id)
			shfi_cm_establish(id);
		break;
	case SHFI_CM_REJ:
		receive_rej(&message->rej);
		break;
	case SHFI_CM_DREQ:
		receive_dreq(&message->ids);
		break;
	case SHFI_CM_DREP:
		if (id && id->state == SHFI_CM_DREQ_SENT) {
			shfi_cm_raise(id, SHFI_CM_DISCONNECTED, 0);
			shfi_cm_enter_time_wait(id);
		}
		break;
	case SHFI_CM_SIDR_REQ:
		receive_sidr_req(message);
		break;
	case SHFI_CM_SIDR_REP:
		receive_sidr_rep(&message->sidr_rep);
		break;
	}
}
