// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Queries on an id: its addresses, its path, and the attributes for its QP. */
#include <common/verbs.h>

#include "cm.h"

#define ACCESS_FLUSH (IBV_ACCESS_FLUSH_GLOBAL | IBV_ACCESS_FLUSH_PERSISTENT)

static void query_addresses(const struct shfi_cm_id *id, bool as_gids,
			    struct rdma_ucm_query_addr_resp *resp)
{
	union shfi_cm_address source = id->source,
			      destination = id->destination;

	if (as_gids && source.family != AF_IB) {
		shfi_cm_gid_address(&source, id->route.source, shfi_cm_pkey(id),
				    shfi_cm_service_id(id, &id->source));
		shfi_cm_gid_address(&destination, id->route.destination,
				    shfi_cm_pkey(id),
				    shfi_cm_service_id(id, &id->destination));
		if (id->has_device && id->state < SHFI_CM_ADDRESSED)
			shfi_device_gid(id->device, shfi_cm_port_number(id), 0,
					source.ib.gid);
	}
	resp->src_size = shfi_cm_address_size(&source);
	resp->dst_size = shfi_cm_address_size(&destination);
	memcpy(&resp->src_addr, &source, resp->src_size);
	memcpy(&resp->dst_addr, &destination, resp->dst_size);
	if (id->has_device) {
		memcpy(&resp->node_guid, &id->device->guid,
		       sizeof(resp->node_guid));
		resp->port_num = shfi_cm_port_number(id);
		resp->pkey = htons(shfi_cm_pkey(id));
	}
}

static void query_path(const struct shfi_cm_id *id,
		       struct ib_path_rec_data *data)
{
	data->flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
	memcpy(data->path_rec, &id->path, sizeof(data->path_rec));
}

/* A listener's place is its member's serial number, and then its handle. */
int shfi_cm_report_listener(struct shfi_exchange *exchange)
{
	struct shfi_cm_listener *listener = &exchange->answer.listener;
	struct shfi_member *member;
	const struct shfi_cm_id *id;
	uint32_t handle;

	shfi_cm_for_each_id(member, handle, id)
	{
		listener->place = (uint64_t)member->serial << 32 | handle;
		if (listener->place < exchange->request->place ||
		    id->state != SHFI_CM_LISTENING ||
		    id->device != &exchange->caller->adapter->device)
			continue;
		listener->port_space = id->port_space;
		listener->port = shfi_cm_port(&id->source);
		listener->address = id->source;
		return 0;
	}
	return -ENOENT;
}

static void init_attr(const struct shfi_cm_id *id,
		      struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	attr->port_num = shfi_cm_port_number(id);
	attr->pkey_index =
		MAX(shfi_find_pkey(&shfi_fabric.subnet->ports[id->port],
				   shfi_cm_pkey(id)),
		    0);
	if (id->qp_type == IBV_QPT_UD) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = id->qkey;
		return;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (id->state >= SHFI_CM_REQ_SENT)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->params.responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ |
					 IBV_ACCESS_REMOTE_ATOMIC |
					 ACCESS_FLUSH;
}

static void rtr_attr(const struct shfi_cm_id *id,
		     struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			      IBV_QP_RQ_PSN;
	shfi_cm_address_vector(id, &id->route, &attr->ah_attr);
	attr->path_mtu = id->mtu;
	attr->dest_qp_num = id->params.remote_qpn;
	attr->rq_psn = id->params.rq_psn;
	if (id->qp_type == IBV_QPT_RC || id->qp_type == IBV_QPT_XRC_RECV) {
		attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER;
		attr->max_dest_rd_atomic = id->params.responder_resources;
	}
}

static void rts_attr(const struct shfi_cm_id *id,
		     struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask |= IBV_QP_SQ_PSN;
	attr->sq_psn = id->params.sq_psn;
	if (id->qp_type == IBV_QPT_UC)
		return;
	attr->qp_attr_mask |= IBV_QP_TIMEOUT;
	attr->timeout = id->ack_timeout;
	if (id->qp_type == IBV_QPT_XRC_RECV)
		return;
	attr->qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			      IBV_QP_MAX_QP_RD_ATOMIC;
	attr->retry_cnt = id->params.retry_count;
	attr->rnr_retry = id->params.rnr_retry_count;
	attr->max_rd_atomic = id->params.initiator_depth;
}

/* Returns an errno. */
static int qp_attr(const struct shfi_cm_id *id, uint32_t state,
		   struct ib_uverbs_qp_attr *attr)
{
	bool has_peer = id->state >= SHFI_CM_REQ_RECEIVED &&
			id->state <= SHFI_CM_CONNECTED;

	if (!id->has_device)
		return EINVAL;
	attr->qp_attr_mask = IBV_QP_STATE;
	if (state == IBV_QPS_INIT || id->qp_type == IBV_QPT_UD ||
	    id->state < SHFI_CM_REQ_SENT)
		init_attr(id, attr);
	else if (state == IBV_QPS_RTR && has_peer)
		rtr_attr(id, attr);
	else if (state == IBV_QPS_RTS && has_peer)
		rts_attr(id, attr);
	else
		return EINVAL;
	return 0;
}

void shfi_cm_describe(const struct shfi_cm_id *id,
		      struct shfi_cm_description *description)
{
	query_addresses(id, false, &description->addresses);
	query_addresses(id, true, &description->gids);
	description->paths.count = id->state >= SHFI_CM_ROUTED;
	query_path(id, &description->paths.data);
	for (size_t i = 0;
	     i < sizeof(description->qp) / sizeof(*description->qp); i++)
		description->qp[i].error =
			qp_attr(id, IBV_QPS_INIT + i, &description->qp[i].attr);
}
