// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * QP0 and QP1. MADs go on by way of mad.c on
 * InfiniBand, and of pernet.c on RoCE.
 */
#include <linux/if_vlan.h>

#include "queues.h"

/* Plenty for the MAD layer. */
#define MAX_RECEIVES 8192

#define NEXT_HEADER_IS_BTH 0x1b

/* Guards each QP0 and QP1 with its receives. Senders have interrupts off. */
static DEFINE_SPINLOCK(qps_lock);

/* The MAD layer's handler only queues work, so it can run under the lock. */
static void add_completion(struct ib_cq *ib, const struct ib_wc *wc)
{
	if (shfi_kernel_cq_add(ib, &(struct shfi_kernel_cqe){ *wc }, false) ==
	    SHFI_CQE_FIRES)
		ib->comp_handler(ib, ib->cq_context);
}

static struct shfi_mad_qp *to_mad_qp(struct ib_qp *ib)
{
	return &to_shfi_device(ib->device)->mad_qps[ib->port - 1][ib->qp_num];
}

static void set_qp(struct shfi_mad_qp *qp, struct ib_qp *ib)
{
	spin_lock_irq(&qps_lock);
	qp->ib = ib;
	spin_unlock_irq(&qps_lock);
}

int shfi_create_mad_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr)
{
	int err;

	if (!rdma_is_port_valid(ib->device, attr->port_num) ||
	    attr->cap.max_recv_wr > MAX_RECEIVES)
		return -EINVAL;
	ib->port = attr->port_num;
	ib->qp_num = attr->qp_type == IB_QPT_GSI;
	if (to_mad_qp(ib)->ib)
		return -EINVAL;
	err = kfifo_alloc(&to_mad_qp(ib)->receives, attr->cap.max_recv_wr,
			  GFP_KERNEL);
	if (!err)
		set_qp(to_mad_qp(ib), ib);
	return err;
}

void shfi_destroy_mad_qp(struct ib_qp *ib)
{
	set_qp(to_mad_qp(ib), NULL);
	kfifo_free(&to_mad_qp(ib)->receives);
}

/* With no DMA device, an address in a request is a kernel pointer. */
static void *pointer_to(u64 address)
{
	return (void *)(uintptr_t)address;
}

static void gather(struct ib_mad *mad, const struct ib_send_wr *wr)
{
	size_t filled = 0;

	memset(mad, 0, sizeof(*mad));
	for (int i = 0; i < wr->num_sge; i++) {
		size_t piece = min_t(size_t, wr->sg_list[i].length,
				     sizeof(*mad) - filled);

		memcpy((u8 *)mad + filled, pointer_to(wr->sg_list[i].addr),
		       piece);
		filled += piece;
	}
}

/* If no receive is posted, the datagram is lost, as on a real link. */
static void complete_receive(struct shfi_fabric_device *device,
			     struct ib_wc *wc, const void *grh,
			     const struct shfi_mad *mad)
{
	struct shfi_mad_qp *qp =
		&from_fabric_device(device)
			 ->mad_qps[wc->port_num - 1][wc->src_qp];
	struct shfi_mad_receive receive;

	spin_lock_irq(&qps_lock);
	if (qp->ib && kfifo_get(&qp->receives, &receive)) {
		shfi_cm_tap_record(device, mad, true);
		memcpy(pointer_to(receive.address), grh, SHFI_GRH_SIZE);
		memcpy(pointer_to(receive.address + SHFI_GRH_SIZE), mad->data,
		       sizeof(mad->data));
		wc->wr_cqe = receive.cqe;
		wc->opcode = IB_WC_RECV;
		wc->byte_len = SHFI_GRH_SIZE + sizeof(mad->data);
		wc->qp = qp->ib;
		add_completion(qp->ib->recv_cq, wc);
	}
	spin_unlock_irq(&qps_lock);
}

static const struct rdma_ah_attr *address_of(const struct ib_send_wr *wr)
{
	return &container_of(ud_wr(wr)->ah, struct shfi_ah, ib)->attr;
}

static void send_in_subnet(struct shfi_fabric_device *device,
			   const struct ib_qp *qp, const struct ib_send_wr *wr)
{
	const struct rdma_ah_attr *to = address_of(wr);
	struct shfi_mad_address address = {
		.port = device->first_port + qp->port - 1,
		.lid = rdma_ah_get_dlid(to),
		.path_bits = rdma_ah_get_path_bits(to),
		.pkey_index = ud_wr(wr)->pkey_index,
		.sl = rdma_ah_get_sl(to) % 16,
		.has_grh = qp->qp_num && (rdma_ah_get_ah_flags(to) & IB_AH_GRH)
	};
	struct shfi_mad mad = { .slid = shfi_short_lid(READ_ONCE(
					shfi_port_of(device, qp->port)->lid)),
				.dlid = address.lid };
	struct ib_mad *content = (struct ib_mad *)mad.data;

	gather(content, wr);
	/* QP0 takes only SMPs, from QP0; and QP1 only the others. No other QP takes MADs. */
	if (shfi_class_is_smp(content->mad_hdr.mgmt_class) != !qp->qp_num ||
	    ud_wr(wr)->remote_qpn != qp->qp_num ||
	    ud_wr(wr)->pkey_index >= SHFI_PKEY_TABLE_LEN)
		return;
	memcpy(address.gid, rdma_ah_read_grh(to)->dgid.raw,
	       sizeof(address.gid));
	if (content->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM)
		shfi_holder_claim_loopback(content);
	if (shfi_cm_tap_record(device, &mad, false))
		shfi_post_mad(device->fabric, &address, mad.data);
}

void shfi_deliver_mad(struct shfi_fabric_device *device,
		      const struct shfi_mad_address *address, const void *data)
{
	const struct shfi_subnet_port *port =
		&device->fabric->subnet->ports[address->port];
	struct ib_wc wc = {
		.src_qp = !shfi_class_is_smp(
			((const struct shfi_mad_header *)data)->class),
		.slid = address->lid,
		.sl = address->sl,
		.pkey_index = address->pkey_index,
		.dlid_path_bits = address->path_bits,
		.port_num = port->number,
		.wc_flags = address->has_grh ? IB_WC_GRH : 0
	};
	struct ib_grh grh = { .version_tclass_flow = cpu_to_be32(6 << 28),
			      .paylen = cpu_to_be16(SHFI_MAD_PACKET_SIZE),
			      .next_hdr = NEXT_HEADER_IS_BTH,
			      .hop_limit = U8_MAX };
	struct shfi_mad mad = { .slid = address->lid,
				.dlid = shfi_short_lid(port->lid) };

	memcpy(grh.sgid.raw, address->gid, sizeof(address->gid));
	shfi_port_gid(port, grh.dgid.raw);
	memcpy(mad.data, data, sizeof(mad.data));
	complete_receive(device, &wc, &grh, &mad);
}

static void send_by_ip(struct shfi_device *device, const struct ib_send_wr *wr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(address_of(wr));
	const struct ib_gid_attr *source = ud_wr(wr)->ah->sgid_attr;
	struct shfi_mad mad = { .route = { .traffic_class = grh->traffic_class,
					   .hop_limit = grh->hop_limit } };
	const struct net_device *netdev;

	rcu_read_lock();
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the RCU macros size a pointer */
	netdev = rcu_dereference(source->ndev);
	mad.route.ifindex = netdev ? netdev->ifindex : 0;
	rcu_read_unlock();
	memcpy(mad.route.source, source->gid.raw, SHFI_GID_SIZE);
	memcpy(mad.route.destination, grh->dgid.raw, SHFI_GID_SIZE);
	gather((struct ib_mad *)mad.data, wr);
	if (shfi_cm_tap_record(&device->fabric, &mad, false) &&
	    mad.route.ifindex)
		shfi_pernet_post_mad(device->fabric.fabric, &mad);
}

/* The core looks the GID up by address and VLAN, so the completion must name the VLAN. */
static void note_vlan(struct shfi_fabric_device *device,
		      const struct shfi_ip_route *route, struct ib_wc *wc)
{
	const struct net_device *netdev;
	u32 ifindex = route->ifindex;

	if (!shfi_device_at(device->fabric, route->destination, ifindex))
		ifindex = shfi_device_address(
				  device, shfi_device_find_gid(
						  device, route->destination))
				  ->ifindex;
	rcu_read_lock();
	netdev = dev_get_by_index_rcu(shfi_pernet_net(device->fabric),
				      (int)ifindex);
	if (netdev && is_vlan_dev(netdev)) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = vlan_dev_vlan_id(netdev);
	}
	rcu_read_unlock();
}

void shfi_deliver_roce_mad(struct shfi_fabric_device *device,
			   const struct shfi_mad *mad)
{
	struct ib_wc wc = {
		.src_qp = 1,
		.port_num = SHFI_PORT,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
		.network_hdr_type = shfi_gid_is_ipv4(mad->route.source) ?
					    RDMA_NETWORK_IPV4 :
					    RDMA_NETWORK_IPV6,
	};
	u8 grh[SHFI_GRH_SIZE] = {};

	note_vlan(device, &mad->route, &wc);
	shfi_put_grh(grh, &mad->route, SHFI_MAD_PACKET_SIZE, 0);
	complete_receive(device, &wc, grh, mad);
}

void shfi_mad_qp_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	struct shfi_device *device = to_shfi_device(qp->device);
	unsigned long interrupts;

	spin_lock_irqsave(&qps_lock, interrupts);
	for (; wr; wr = wr->next) {
		struct ib_wc wc = { .wr_cqe = wr->wr_cqe,
				    .opcode = IB_WC_SEND,
				    .qp = qp };

		add_completion(qp->send_cq, &wc);
		if (device->fabric.ifindex)
			send_by_ip(device, wr);
		else
			send_in_subnet(&device->fabric, qp, wr);
	}
	spin_unlock_irqrestore(&qps_lock, interrupts);
}

static int queue_receive(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	struct shfi_mad_receive receive = { .cqe = wr->wr_cqe };

	if (wr->num_sge != 1 ||
	    wr->sg_list->length < SHFI_GRH_SIZE + sizeof(struct ib_mad))
		return -EINVAL;
	receive.address = wr->sg_list->addr;
	return kfifo_in_spinlocked(&to_mad_qp(qp)->receives, &receive, 1,
				   &qps_lock) ?
		       0 :
		       -ENOMEM;
}

int shfi_mad_qp_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		int err = queue_receive(qp, wr);

		if (err) {
			*bad_wr = wr;
			return err;
		}
	}
	return 0;
}
