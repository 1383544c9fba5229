// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What the application does to a connection, and the messages that say so. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cm.h"

/* What Linux asks for: 4.3 s for an answer, and 15 retries. */
#define RESPONSE_TIMEOUT 20
#define MAX_RETRIES 15
#define MAX_COUNT 7
#define SUBNET_LOCAL 0x08

static union shfi_cm_message message_from(const struct shfi_cm_id *id)
{
	union shfi_cm_message message = { .bytes = { 0 } };

	SHFI_PUT(message.ids.local_id, id->comm_id);
	SHFI_PUT(message.ids.remote_id, id->params.remote_id);
	return message;
}

static void send_ids(struct shfi_cm_id *id, enum shfi_cm_state state,
		     enum shfi_cm_attribute attribute)
{
	union shfi_cm_message message = message_from(id);

	if (attribute == SHFI_CM_DREQ)
		SHFI_PUT(message.dreq.remote_qpn, id->params.remote_qpn);
	shfi_cm_send(id, state, attribute, &message);
}

static int put_data(uint8_t *field, size_t room, const void *data,
		    size_t length)
{
	if (length > room)
		return -EINVAL;
	if (length)
		memcpy(field, data, length);
	return 0;
}

static int put_request_data(const struct shfi_cm_id *id, uint8_t *field,
			    size_t room,
			    const struct rdma_ucm_conn_param *param)
{
	size_t offset = 0;

	if (id->source.family != AF_IB) {
		shfi_cm_encode_ip((struct shfi_cm_ip_header *)field, id);
		offset = sizeof(struct shfi_cm_ip_header);
	}
	return put_data(field + offset, room - offset, param->private_data,
			param->private_data_len);
}

static void put_path(struct shfi_cm_path *path, const struct shfi_cm_id *id)
{
	bool is_roce = id->device->ifindex;

	SHFI_PUT(path->local_lid,
		 is_roce ? SHFI_PERMISSIVE_LID : SHFI_GET(id->path.slid));
	SHFI_PUT(path->remote_lid,
		 is_roce ? SHFI_PERMISSIVE_LID : SHFI_GET(id->path.dlid));
	memcpy(path->local_gid, id->route.source, SHFI_GID_SIZE);
	memcpy(path->remote_gid, id->route.destination, SHFI_GID_SIZE);
	SHFI_PUT(path->flow_label_and_rate,
		 id->path.rate & SHFI_SELECTED_VALUE);
	path->traffic_class = id->type_of_service;
	path->hop_limit = id->path.hop_limit;
	path->sl_and_subnet_local = (SHFI_GET(id->path.qos_class_and_sl) & 15)
					    << 4 |
				    (id->path.hop_limit > 1 ? 0 : SUBNET_LOCAL);
	path->ack_timeout = id->ack_timeout << 3;
}

static int send_req(struct shfi_cm_id *id,
		    const struct rdma_ucm_conn_param *param)
{
	union shfi_cm_message message = message_from(id);
	bool xrc = id->qp_type == IBV_QPT_XRC_SEND;
	struct shfi_cm_req *req = &message.req;
	int service = xrc ? 3 : id->qp_type == IBV_QPT_UC;
	int err = put_request_data(id, req->private_data,
				   sizeof(req->private_data), param);

	if (err)
		return err;

	id->params.retry_count = MIN(param->retry_count, MAX_COUNT);
	id->params.responder_resources = param->responder_resources;
	id->params.initiator_depth = param->initiator_depth;

	SHFI_PUT(req->service_id, shfi_cm_service_id(id, &id->destination));
	memcpy(req->ca_guid, &id->device->guid, sizeof(req->ca_guid));
	SHFI_PUT(req->qpn, param->qp_num);
	SHFI_PUT(req->psn, id->params.rq_psn);
	SHFI_PUT(req->pkey, shfi_cm_pkey(id));
	req->responder_resources = param->responder_resources;
	req->initiator_depth = param->initiator_depth;
	req->timeout_service_and_flow_control = RESPONSE_TIMEOUT << 3 |
						service << 1 |
						(param->flow_control ? 1 : 0);
	req->timeout_and_retry_count = RESPONSE_TIMEOUT << 3 |
				       id->params.retry_count;
	req->mtu_and_rnr_retry_count = id->mtu << 4 |
				       MIN(param->rnr_retry_count, MAX_COUNT);
	req->retries_srq_and_extended_service = MAX_RETRIES << 4 |
						!!param->srq << 3 | xrc;
	put_path(&req->primary, id);
	shfi_cm_send(id, SHFI_CM_REQ_SENT, SHFI_CM_REQ, &message);
	return 0;
}

static int send_sidr_req(struct shfi_cm_id *id,
			 const struct rdma_ucm_conn_param *param)
{
	union shfi_cm_message message = message_from(id);
	struct shfi_cm_sidr_req *req = &message.sidr_req;
	int err = put_request_data(id, req->private_data,
				   sizeof(req->private_data), param);

	if (err)
		return err;
	SHFI_PUT(req->pkey, shfi_cm_pkey(id));
	SHFI_PUT(req->service_id, shfi_cm_service_id(id, &id->destination));
	shfi_cm_send(id, SHFI_CM_REQ_SENT, SHFI_CM_SIDR_REQ, &message);
	return 0;
}

int shfi_cm_connect(struct shfi_cm_id *id,
		    const struct rdma_ucm_conn_param *param)
{
	if (id->state != SHFI_CM_ROUTED || !param->valid)
		return -EINVAL;
	return id->qp_type == IBV_QPT_UD ? send_sidr_req(id, param) :
					   send_req(id, param);
}

static int send_sidr_rep(struct shfi_cm_id *id, enum shfi_sidr_status status,
			 uint32_t qp_num, const void *data, size_t length)
{
	union shfi_cm_message message = { .bytes = { 0 } };
	struct shfi_cm_sidr_rep *rep = &message.sidr_rep;
	int err = put_data(rep->private_data, sizeof(rep->private_data), data,
			   length);

	if (err)
		return err;
	SHFI_PUT(rep->request_id, id->params.remote_id);
	SHFI_PUT(rep->qpn, qp_num);
	SHFI_PUT(rep->service_id, shfi_cm_service_id(id, &id->source));
	SHFI_PUT(rep->qkey, id->qkey);
	rep->status = status;
	shfi_cm_send(id, SHFI_CM_ENDED, SHFI_CM_SIDR_REP, &message);
	return 0;
}

static int send_rep(struct shfi_cm_id *id,
		    const struct rdma_ucm_conn_param *param)
{
	union shfi_cm_message message = message_from(id);
	struct shfi_cm_rep *rep = &message.rep;
	int err = put_data(rep->private_data, sizeof(rep->private_data),
			   param->private_data, param->private_data_len);

	if (err)
		return err;
	id->params.responder_resources = param->responder_resources;
	id->params.initiator_depth = param->initiator_depth;

	shfi_put_be(id->qp_type == IBV_QPT_XRC_RECV ? rep->eecn : rep->qpn,
		    sizeof(rep->qpn), param->qp_num);
	SHFI_PUT(rep->psn, id->params.rq_psn);
	rep->responder_resources = param->responder_resources;
	rep->initiator_depth = param->initiator_depth;
	rep->delay_failover_and_flow_control = !!param->flow_control;
	rep->rnr_retry_count_and_srq =
		MIN(param->rnr_retry_count, MAX_COUNT) << 5 | !!param->srq << 4;
	memcpy(rep->ca_guid, &id->device->guid, sizeof(rep->ca_guid));
	shfi_cm_send(id, SHFI_CM_REP_SENT, SHFI_CM_REP, &message);
	return 0;
}

int shfi_cm_accept(struct shfi_cm_id *id,
		   const struct rdma_ucm_conn_param *param)
{
	/* The active side accepts the response, with no parameters. */
	if (id->state == SHFI_CM_REP_RECEIVED && !param->valid) {
		send_ids(id, SHFI_CM_CONNECTED, SHFI_CM_RTU);
		return 0;
	}
	if (id->state != SHFI_CM_REQ_RECEIVED || !param->valid)
		return -EINVAL;
	if (id->qp_type != IBV_QPT_UD)
		return send_rep(id, param);
	return send_sidr_rep(id, SHFI_SIDR_SUCCESS, param->qp_num,
			     param->private_data, param->private_data_len);
}

int shfi_cm_reject(struct shfi_cm_id *id, enum shfi_cm_reason reason,
		   const void *data, size_t length)
{
	union shfi_cm_message message = message_from(id);
	enum shfi_cm_rejected rejected = SHFI_REJECTS_OTHER;
	struct shfi_cm_rej *rej = &message.rej;
	int err;

	if (id->qp_type == IBV_QPT_UD)
		return id->state == SHFI_CM_REQ_RECEIVED ?
			       send_sidr_rep(id, SHFI_SIDR_REJECT, 0, data,
					     length) :
			       -EINVAL;
	if (id->state < SHFI_CM_REQ_SENT || id->state > SHFI_CM_REP_RECEIVED)
		return -EINVAL;
	err = put_data(rej->private_data, sizeof(rej->private_data), data,
		       length);
	if (err)
		return err;
	if (id->state == SHFI_CM_REQ_RECEIVED)
		rejected = SHFI_REJECTS_REQ;
	else if (id->state == SHFI_CM_REP_RECEIVED)
		rejected = SHFI_REJECTS_REP;
	rej->rejected = rejected << 6;
	SHFI_PUT(rej->reason, reason);
	/* The passive side needs our CA GUID to find a request whose id we never learnt. */
	if (reason == SHFI_REJ_TIMEOUT) {
		rej->info_length = sizeof(id->device->guid) << 1;
		memcpy(rej->info, &id->device->guid, sizeof(id->device->guid));
	}
	shfi_cm_send(id, SHFI_CM_ENDED, SHFI_CM_REJ, &message);
	return 0;
}

int shfi_cm_disconnect(struct shfi_cm_id *id)
{
	if (id->state < SHFI_CM_REQ_SENT)
		return -EINVAL;
	if (id->state == SHFI_CM_CONNECTED) {
		id->transaction = ~id->transaction;
		send_ids(id, SHFI_CM_DREQ_SENT, SHFI_CM_DREQ);
	} else if (id->state == SHFI_CM_DREQ_RECEIVED) {
		send_ids(id, SHFI_CM_TIME_WAIT, SHFI_CM_DREP);
		shfi_cm_enter_time_wait(id);
	}
	return 0;
}

void shfi_cm_abandon(struct shfi_cm_id *id)
{
	if (id->state >= SHFI_CM_CONNECTED)
		shfi_cm_disconnect(id);
	else
		shfi_cm_reject(id,
			       id->state == SHFI_CM_REQ_SENT ?
				       SHFI_REJ_TIMEOUT :
				       SHFI_REJ_CONSUMER,
			       NULL, 0);
}
