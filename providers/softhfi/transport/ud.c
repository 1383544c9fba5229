// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "ud.h"

#include <rdma/softhfi-udp.h>

#include <common/log.h>

/* In a request, this bit stands for the QP's own Q_Key. */
#define OWN_QKEY 0x80000000U

#define GRH_VERSION 6
#define NEXT_HEADER_BTH 0x1b

struct shfi_send_wqe *shfi_ud_next(struct shfi_qp *qp)
{
	struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, qp->sq.tail);
	uint32_t rate;

	if (qp->state != IBV_QPS_RTS || shfi_work_queue_empty(&qp->sq))
		return NULL;
	if (unlikely(wqe->status) &&
	    !shfi_end_hold(&qp->req, wqe, qp->sq.tail)) {
		if (wqe->status == SHFI_WC_HELD)
			shfi_qp_defer(qp, qp->req.held_until);
		else
			shfi_fail_send(qp, wqe->status);
		return NULL;
	}
	rate = shfi_rate_of(qp->attr.rate_limit, &wqe->ud.address);
	if (likely(!rate) ||
	    !shfi_pacing_holds(&qp->req.pacing, qp->sq.tail, rate, wqe->length,
			       1, shfi_now()))
		return wqe;
	shfi_qp_defer(qp, qp->req.pacing.due);
	return NULL;
}

/* No LRH can say where a packet from a long LID has come from. */
static void add_grh(const struct shfi_subnet *subnet,
		    struct shfi_header *header)
{
	header->op = SHFI_OP_GLOBAL_DATAGRAM;
	header->datagram.route = (struct shfi_global_route){ .hop_limit = 1 };
	shfi_path_gid(subnet, header->path.destination, 0,
		      header->datagram.route.dgid);
}

/* In all that a path depends on. */
static bool is_same(const struct shfi_address *a, const struct shfi_address *b)
{
	return a->dlid == b->dlid && a->sl == b->sl && a->global == b->global &&
	       a->reach == b->reach && a->route.source == b->route.source &&
	       !memcmp(a->route.dgid, b->route.dgid, sizeof(a->route.dgid));
}

/* The channel keeps the path, as a QP that sends to many peers in turn has a channel for each. */
static const struct shfi_last_path *
find_path(const struct shfi_qp *qp, struct shfi_channel *channel,
	  const struct shfi_address *address)
{
	struct shfi_last_path *last = &channel->last_path;

	if (unlikely(last->path.source != qp->path.source ||
		     last->path.pkey_index != qp->path.pkey_index ||
		     !is_same(&last->address, address))) {
		struct shfi_path_attr attr = qp->primary;

		last->address = attr.address = *address;
		last->path = shfi_path_find(channel->endpoint, &attr, false,
					    &last->mtus);
	}
	return last;
}

static SHFI_SIDE_PATH void count_multicast(struct shfi_channel *channel,
					   const struct shfi_send_wqe *wqe,
					   union shfi_path path)
{
	struct shfi_path_counters *counted = shfi_path_counters(channel, path);

	shfi_count_at(channel, path.source, SHFI_COUNT_MULTICAST_TX, 1);
	if (counted && !wqe->ud.cursor) {
		counted->group_packets++;
		counted->group_bytes += wqe->length;
	}
}

enum shfi_send_result shfi_ud_send(struct shfi_qp *qp,
				   struct shfi_channel *channel,
				   const struct shfi_send_wqe *wqe,
				   uint32_t dest_qp)
{
	const struct shfi_address *address = &wqe->ud.address;
	const struct shfi_last_path *last = find_path(qp, channel, address);
	const struct shfi_subnet *subnet = channel->subnet;
	struct shfi_message message;
	struct shfi_header *header = &message.header;
	enum shfi_send_result result;

	shfi_qp_build_request(qp, wqe,
			      wqe->opcode == IBV_WR_SEND ? IBV_WR_SEND :
							   IBV_WR_SEND_WITH_IMM,
			      qp->req.sent, &message);
	header->op = address->global ? SHFI_OP_GLOBAL_DATAGRAM :
				       SHFI_OP_DATAGRAM;
	header->dest_qp = dest_qp;
	header->datagram.qkey = wqe->ud.qkey & OWN_QKEY ? qp->attr.qkey :
							  wqe->ud.qkey;
	header->datagram.src_qp = qp->qp_num;
	header->datagram.sl = address->sl;
	header->datagram.route = address->route;
	header->path = last->path;
	if (unlikely((header->path.flags & SHFI_PATH_BARRED) ||
		     wqe->length > last->mtus.out)) {
		shfi_count_at(channel, header->path.source,
			      shfi_path_obstacle(header->path), 1);
		return shfi_refuse(
			SHFI_SENT,
			"QP %#x: dropped a datagram, as it has no P_Key, or no path between active ports with that MTU",
			qp->qp_num);
	}
	if (unlikely(
		    shfi_lid_is_long(subnet->ports[header->path.source].lid)) &&
	    !address->global)
		add_grh(subnet, header);
	result = channel->ops->send(channel, qp, &message);
	if (unlikely(address->reach == SHFI_REACHES_GROUP) &&
	    result == SHFI_SENT)
		count_multicast(channel, wqe, header->path);
	return result;
}

void shfi_ud_finish(struct shfi_qp *qp, bool fault)
{
	if (unlikely(fault)) {
		shfi_fail_send(qp, IBV_WC_LOC_PROT_ERR);
		return;
	}
	qp->req.sent++;
	qp->req.next = qp->req.started = qp->sq.tail + 1;
	shfi_complete_send(qp);
}

void shfi_ud_make_grh(const struct shfi_channel *channel,
		      const struct shfi_header *header, struct ibv_grh *grh)
{
	const struct shfi_endpoint_memory *memory = channel->memory;
	const struct shfi_global_route *route = &header->datagram.route;
	/* On a cable, from the BTH on. */
	uint32_t size =
		SHFI_BTH_SIZE + SHFI_DETH_SIZE +
		(header->flags & SHFI_IMMEDIATE ? sizeof(header->imm) : 0) +
		roundup(header->length, 4) + SHFI_ICRC_SIZE;
	struct shfi_ip_route ip;

	/* On a RoCE device, it shows the IP header that it would have had. */
	if (memory->network.device) {
		shfi_path_ip_route(&memory->network, route, &ip);
		shfi_put_grh((uint8_t *)grh, &ip, size, 0);
		return;
	}
	*grh = (struct ibv_grh){
		.version_tclass_flow = (SHFI_FORCE __be32)htobe32(
			(uint32_t)GRH_VERSION << 28 |
			(route->class_and_flow & 0xfffffff)),
		.paylen = (SHFI_FORCE __be16)htobe16(size),
		.next_hdr = NEXT_HEADER_BTH,
		.hop_limit = route->hop_limit,
	};
	shfi_path_gid(channel->subnet, header->path.source,
		      header->path.source_bits, grh->sgid.raw);
	memcpy(grh->dgid.raw, route->dgid, sizeof(route->dgid));
}

static enum ibv_wc_status place(struct shfi_qp *qp,
				const struct shfi_recv_wqe *wqe,
				const struct shfi_packet *packet,
				const struct ibv_grh *grh)
{
	uint32_t length = packet->header.length;
	struct shfi_sgl buffer = shfi_receive_buffer(qp, wqe);
	char *to;

	if (unlikely(sizeof(*grh) + length > wqe->length)) {
		shfi_note_misuse(
			SHFI_GRH, SHFI_ERROR, qp,
			"A datagram of %u bytes needs a receive of %zu, and that with wr_id %llu on QP %#x has %u.",
			length, sizeof(*grh) + length,
			(unsigned long long)wqe->wr_id, qp->qp_num,
			wqe->length);
		return shfi_refuse(
			IBV_WC_LOC_LEN_ERR,
			"QP %#x: a datagram of %u bytes and room for its GRH need %zu, and met a receive of %u",
			qp->qp_num, length, sizeof(*grh) + length, wqe->length);
	}
	to = shfi_sgl_start(&buffer, 0, sizeof(*grh) + length);
	if (likely(to && packet->header.op == SHFI_OP_DATAGRAM &&
		   shfi_copy_inline(to + sizeof(*grh), packet->payload,
				    length)))
		return IBV_WC_SUCCESS;
	if (!shfi_sgl_check(&buffer, sizeof(*grh) + length) ||
	    (packet->header.op == SHFI_OP_GLOBAL_DATAGRAM &&
	     !shfi_sgl_scatter(&buffer, 0, grh, sizeof(*grh))) ||
	    !shfi_sgl_scatter(&buffer, sizeof(*grh), packet->payload, length))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

/* A UD QP has no channel to tell it that the subnet has changed since it last took a packet by @path. */
static bool admits(struct shfi_qp *qp, struct shfi_channel *channel,
		   union shfi_path path)
{
	if (likely(path.word == qp->admitted &&
		   qp->subnet_changes == channel->subnet_changes))
		return true;
	qp->admitted = SHFI_NO_PATH;
	qp->subnet_changes = channel->subnet_changes;
	if (!shfi_path_admit(qp, channel, path))
		return false;
	/* Only a unicast has had its way walked by its sender. */
	qp->link_mtus.in = channel->last_flood.path.word == path.word ?
				   channel->last_flood.mtu :
				   UINT16_MAX;
	return true;
}

static bool receive(struct shfi_qp *qp, struct shfi_channel *channel,
		    const struct shfi_packet *packet, const struct ibv_grh *grh)
{
	const struct shfi_header *header = &packet->header;
	const struct shfi_recv_wqe *wqe;
	enum ibv_wc_status status;

	if (!admits(qp, channel, header->path) || !shfi_qp_is_live(qp))
		return false;
	if (header->datagram.qkey != qp->attr.qkey) {
		shfi_count_violation(qp, channel, SHFI_COUNT_RX_BAD_QKEY);
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram with Q_Key %#x, as its own is %#x",
			qp->qp_num, header->datagram.qkey, qp->attr.qkey);
	}
	/* Otherwise any sender could fail a QP whose receives are right for its port. */
	if (header->length >
	    MIN(shfi_endpoint_mtu(channel->endpoint), qp->link_mtus.in))
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram of %u bytes, which is longer than the MTU",
			qp->qp_num, header->length);
	wqe = shfi_claim_receive(qp);
	if (unlikely(!wqe)) {
		shfi_note_misuse(
			SHFI_LATE_RECEIVE, SHFI_WARNING, qp,
			"QP %#x had no receive for a datagram of %u bytes from QP %#x, which is lost.",
			qp->qp_num, header->length, header->datagram.src_qp);
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram for want of a receive",
			qp->qp_num);
	}

	status = place(qp, wqe, packet, grh);
	if (status != IBV_WC_SUCCESS) {
		shfi_fail_recv(qp, status);
		return false;
	}
	shfi_count_completion(qp->counters, SHFI_COUNTS_RECV, false,
			      sizeof(*grh) + header->length);
	shfi_complete_recv(qp, wqe, header, sizeof(*grh) + header->length);
	return true;
}

bool shfi_ud_receive(struct shfi_qp *qp, struct shfi_channel *channel,
		     const struct shfi_packet *packet,
		     const struct ibv_grh *grh)
{
	bool taken;

	if (unlikely(packet->header.op == SHFI_OP_GLOBAL_DATAGRAM &&
		     shfi_gid_is_multicast(packet->header.datagram.route.dgid)))
		shfi_count_at(channel, qp->path.source, SHFI_COUNT_MULTICAST_RX,
			      1);
	shfi_lock(&qp->own_lock);
	taken = receive(qp, channel, packet, grh);
	shfi_unlock(&qp->own_lock);
	return taken;
}
