// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "ud.h"

#include <endian.h>

#include <common/log.h>

/* In a request, this bit stands for the QP's own Q_Key. */
#define OWN_QKEY 0x80000000U

#define GRH_VERSION 6
#define NEXT_HEADER_BTH 0x1b

struct shfi_send_wqe *shfi_ud_next(struct shfi_qp *qp)
{
	struct shfi_send_wqe *wqe = shfi_wqe_at(&qp->sq, qp->sq.tail);

	if (qp->state != IBV_QPS_RTS || shfi_work_queue_empty(&qp->sq))
		return NULL;
	if (likely(!wqe->status))
		return wqe;
	shfi_fail_send(qp, wqe->status);
	return NULL;
}

/* No LRH can say where a packet from a long LID has come from. */
static void add_grh(const struct shfi_subnet *subnet,
		    struct shfi_packet *header)
{
	header->op = SHFI_OP_GLOBAL_DATAGRAM;
	header->datagram.route = (struct shfi_global_route){ .hop_limit = 1 };
	shfi_path_gid(subnet, header->path.destination, 0,
		      header->datagram.route.dgid);
}

void shfi_ud_build(const struct shfi_qp *qp, const struct shfi_send_wqe *wqe,
		   uint32_t dest_qp, struct shfi_message *message)
{
	const struct shfi_address *address = &wqe->ud.address;
	const struct shfi_subnet *subnet = &qp->memory->subnet;
	struct shfi_path_attr attr = qp->primary;
	struct shfi_packet *header = &message->header;

	shfi_qp_begin(qp, message,
		      address->global ? SHFI_OP_GLOBAL_DATAGRAM :
					SHFI_OP_DATAGRAM,
		      qp->req.sent);
	shfi_qp_load(message, wqe);
	header->dest_qp = dest_qp;
	header->datagram.qkey = wqe->ud.qkey & OWN_QKEY ? qp->qkey :
							  wqe->ud.qkey;
	header->datagram.src_qp = qp->qp_num;
	header->datagram.sl = address->sl;
	header->datagram.route = address->route;
	attr.address = *address;
	header->path = shfi_path_find(subnet, &attr);
	if (unlikely(
		    shfi_lid_is_long(subnet->ports[header->path.source].lid)) &&
	    !address->global)
		add_grh(subnet, header);
	if (wqe->opcode == IBV_WR_SEND_WITH_IMM)
		header->flags |= SHFI_IMMEDIATE;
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

uint32_t shfi_ud_wire_size(const struct shfi_packet *packet)
{
	return SHFI_BTH_SIZE + SHFI_DETH_SIZE +
	       (packet->flags & SHFI_IMMEDIATE ? sizeof(packet->imm) : 0) +
	       roundup(packet->length, 4) + SHFI_ICRC_SIZE;
}

void shfi_ud_grh(const struct shfi_subnet *subnet,
		 const struct shfi_packet *packet, struct ibv_grh *grh)
{
	const struct shfi_global_route *route = &packet->datagram.route;

	*grh = (struct ibv_grh){
		.version_tclass_flow = (SHFI_FORCE __be32)htobe32(
			(uint32_t)GRH_VERSION << 28 |
			(route->class_and_flow & 0xfffffff)),
		.paylen = (SHFI_FORCE __be16)htobe16(shfi_ud_wire_size(packet)),
		.next_hdr = NEXT_HEADER_BTH,
		.hop_limit = route->hop_limit,
	};
	shfi_path_gid(subnet, packet->path.source, packet->path.source_bits,
		      grh->sgid.raw);
	memcpy(grh->dgid.raw, route->dgid, sizeof(route->dgid));
}

static enum ibv_wc_status place(struct shfi_qp *qp,
				const struct shfi_recv_wqe *wqe,
				const struct shfi_packet *packet,
				const struct ibv_grh *grh)
{
	uint32_t length = sizeof(struct ibv_grh) + packet->length;
	struct shfi_sgl buffer = shfi_receive_buffer(qp, wqe);

	if (length > wqe->length)
		return shfi_refuse(
			IBV_WC_LOC_LEN_ERR,
			"QP %#x: a datagram of %u bytes and room for its GRH need %u, and met a receive of %u",
			qp->qp_num, packet->length, length, wqe->length);
	if (!shfi_sgl_check(&buffer, length) ||
	    (packet->op == SHFI_OP_GLOBAL_DATAGRAM &&
	     !shfi_sgl_scatter(&buffer, 0, grh, sizeof(*grh))) ||
	    !shfi_sgl_scatter(&buffer, sizeof(struct ibv_grh), packet->payload,
			      packet->length))
		return IBV_WC_LOC_PROT_ERR;
	return IBV_WC_SUCCESS;
}

bool shfi_ud_receive(struct shfi_qp *qp, struct shfi_wire *wire,
		     const struct shfi_packet *packet,
		     const struct ibv_grh *grh)
{
	const struct shfi_recv_wqe *wqe;
	enum ibv_wc_status status;

	if (!shfi_qp_is_live(qp))
		return false;
	if (packet->datagram.qkey != qp->qkey) {
		shfi_count_violation(qp, wire, SHFI_COUNT_RX_BAD_QKEY);
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram with Q_Key %#x, as its own is %#x",
			qp->qp_num, packet->datagram.qkey, qp->qkey);
	}
	/* Or any sender could fail a QP whose receives are right for its port. */
	if (packet->length > READ_ONCE(qp->memory->network.mtu))
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram of %u bytes, which is longer than the MTU",
			qp->qp_num, packet->length);
	wqe = shfi_claim_receive(qp);
	if (!wqe)
		return shfi_refuse(
			false,
			"QP %#x: dropped a datagram for want of a receive",
			qp->qp_num);

	status = place(qp, wqe, packet, grh);
	if (status == IBV_WC_SUCCESS)
		shfi_complete_recv(qp, packet,
				   sizeof(struct ibv_grh) + packet->length);
	else
		shfi_fail_recv(qp, status);
	return status == IBV_WC_SUCCESS;
}
