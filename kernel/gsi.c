// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * QP1, and the kernel verbs that the MAD layer needs for it. Only one InfiniBand port has a QP1, so
 * every MAD that it sends is looped back. On RoCE, MADs go by way of pernet.c.
 */
#include <linux/if_vlan.h>

#include "queues.h"

/* Plenty for the MAD layer, which is the only kernel consumer that can create a QP. */
#define MAX_KERNEL_QUEUE 8192

struct shfi_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
};

/* Guards each device's QP1 and its receives, and every kernel CQ. Senders have interrupts off. */
static DEFINE_SPINLOCK(gsi_lock);

static struct shfi_kernel_cq *to_kernel_cq(struct ib_cq *ib)
{
	return &to_shfi_cq(ib)->kernel;
}

int shfi_create_kernel_cq(struct shfi_kernel_cq *cq, unsigned int size)
{
	if (size > MAX_KERNEL_QUEUE)
		return -EOPNOTSUPP;
	return kfifo_alloc(&cq->entries, size, GFP_KERNEL);
}

void shfi_destroy_kernel_cq(struct shfi_kernel_cq *cq)
{
	kfifo_free(&cq->entries);
}

static int shfi_poll_cq(struct ib_cq *ib, int count, struct ib_wc *wc)
{
	return (int)kfifo_out_spinlocked(&to_kernel_cq(ib)->entries, wc, count,
					 &gsi_lock);
}

static int shfi_req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	unsigned long interrupts;
	bool missed;

	spin_lock_irqsave(&gsi_lock, interrupts);
	cq->armed = true;
	missed = !kfifo_is_empty(&cq->entries);
	spin_unlock_irqrestore(&gsi_lock, interrupts);
	return missed && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}

/* The MAD layer's handler only queues work, so it can run under the lock. */
static void add_completion(struct ib_cq *ib, const struct ib_wc *wc)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);

	kfifo_in(&cq->entries, wc, 1);
	if (cq->armed) {
		cq->armed = false;
		ib->comp_handler(ib, ib->cq_context);
	}
}

int shfi_create_gsi_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr)
{
	struct shfi_device *device = to_shfi_device(qp->device);
	int err;

	if (device->gsi || attr->cap.max_recv_wr > MAX_KERNEL_QUEUE)
		return -EINVAL;
	qp->qp_num = 1;
	err = kfifo_alloc(&device->receives, attr->cap.max_recv_wr, GFP_KERNEL);
	spin_lock_irq(&gsi_lock);
	device->gsi = err ? NULL : qp;
	spin_unlock_irq(&gsi_lock);
	return err;
}

void shfi_destroy_gsi_qp(struct ib_qp *qp)
{
	struct shfi_device *device = to_shfi_device(qp->device);

	spin_lock_irq(&gsi_lock);
	device->gsi = NULL;
	spin_unlock_irq(&gsi_lock);
	kfifo_free(&device->receives);
}

/* QP1 works in any state. The state of every other QP is kept by the provider. */
static int shfi_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
			  struct ib_udata *udata)
{
	return qp->qp_type == IB_QPT_GSI ? 0 : -EOPNOTSUPP;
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

/*
 * Takes a posted receive, fills in @wc and returns the buffer. Returns NULL if none is posted, and
 * the datagram is then lost, as on a real link.
 */
static u8 *take_receive(struct shfi_device *device, struct ib_wc *wc)
{
	struct shfi_gsi_receive receive;

	if (!device->gsi || !kfifo_get(&device->receives, &receive))
		return NULL;
	wc->wr_cqe = receive.cqe;
	wc->opcode = IB_WC_RECV;
	wc->byte_len = SHFI_GRH_SIZE + sizeof(struct ib_mad);
	wc->qp = device->gsi;
	wc->src_qp = 1;
	wc->port_num = SHFI_PORT;
	return pointer_to(receive.address);
}

static const struct rdma_ah_attr *address_of(const struct ib_send_wr *wr)
{
	return &container_of(ud_wr(wr)->ah, struct shfi_ah, ib)->attr;
}

static void loop_back(struct shfi_device *device, const struct ib_send_wr *wr)
{
	struct ib_wc wc = { .slid = SHFI_LID_OF(&device->fabric) };
	struct shfi_mad mad = {};
	struct ib_mad *content = (struct ib_mad *)mad.data;
	u8 *buffer;

	gather(content, wr);
	if (content->mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM)
		shfi_sa_respond(&device->fabric, (struct ib_sa_mad *)content);
	else if (content->mad_hdr.mgmt_class == IB_MGMT_CLASS_CM)
		shfi_holder_claim_loopback(content);
	if (!shfi_cm_tap_record(&device->fabric, &mad, false) ||
	    rdma_ah_get_dlid(address_of(wr)) != wc.slid ||
	    !shfi_port_is_active(&device->fabric, SHFI_PORT))
		return;
	buffer = take_receive(device, &wc);
	if (!buffer)
		return;
	shfi_cm_tap_record(&device->fabric, &mad, true);
	memcpy(buffer + SHFI_GRH_SIZE, mad.data, sizeof(mad.data));
	add_completion(device->gsi->recv_cq, &wc);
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

void shfi_gsi_deliver(struct shfi_fabric_device *fabric,
		      const struct shfi_mad *mad)
{
	struct shfi_device *device =
		container_of(fabric, struct shfi_device, fabric);
	struct ib_wc wc = {
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
		.network_hdr_type = shfi_gid_is_ipv4(mad->route.source) ?
					    RDMA_NETWORK_IPV4 :
					    RDMA_NETWORK_IPV6,
	};
	u8 *buffer;

	note_vlan(fabric, &mad->route, &wc);
	spin_lock_irq(&gsi_lock);
	buffer = take_receive(device, &wc);
	if (buffer) {
		shfi_cm_tap_record(fabric, mad, true);
		shfi_put_grh(buffer, &mad->route, SHFI_MAD_PACKET_SIZE, 0);
		memcpy(buffer + SHFI_GRH_SIZE, mad->data, sizeof(mad->data));
		add_completion(device->gsi->recv_cq, &wc);
	}
	spin_unlock_irq(&gsi_lock);
}

static int shfi_post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
			  const struct ib_send_wr **bad_wr)
{
	struct shfi_device *device = to_shfi_device(qp->device);
	unsigned long interrupts;

	if (qp->qp_type != IB_QPT_GSI) {
		*bad_wr = wr;
		return -EOPNOTSUPP;
	}
	spin_lock_irqsave(&gsi_lock, interrupts);
	for (; wr; wr = wr->next) {
		struct ib_wc wc = { .wr_cqe = wr->wr_cqe,
				    .opcode = IB_WC_SEND,
				    .qp = qp };

		add_completion(qp->send_cq, &wc);
		if (device->fabric.ifindex)
			send_by_ip(device, wr);
		else
			loop_back(device, wr);
	}
	spin_unlock_irqrestore(&gsi_lock, interrupts);
	return 0;
}

static int queue_receive(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	struct shfi_gsi_receive receive = { .cqe = wr->wr_cqe };

	if (qp->qp_type != IB_QPT_GSI || wr->num_sge != 1 ||
	    wr->sg_list->length < SHFI_GRH_SIZE + sizeof(struct ib_mad))
		return -EINVAL;
	receive.address = wr->sg_list->addr;
	return kfifo_in_spinlocked(&to_shfi_device(qp->device)->receives,
				   &receive, 1, &gsi_lock) ?
		       0 :
		       -ENOMEM;
}

static int shfi_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr,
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

static int shfi_create_ah(struct ib_ah *ib, struct rdma_ah_init_attr *init_attr,
			  struct ib_udata *udata)
{
	struct shfi_ah *ah = container_of(ib, struct shfi_ah, ib);

	ah->attr = *init_attr->ah_attr;
	/*
	 * The core holds the reference to the source GID, so this copy must not keep the pointer.
	 */
	ah->attr.grh.sgid_attr = NULL;
	return 0;
}

static int shfi_query_ah(struct ib_ah *ib, struct rdma_ah_attr *attr)
{
	*attr = container_of(ib, struct shfi_ah, ib)->attr;
	return 0;
}

static int shfi_destroy_ah(struct ib_ah *ib, u32 flags)
{
	return 0;
}

/* The core requires this verb to exist. It fails, because no key may reach all of memory. */
static struct ib_mr *shfi_get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

/* The CM sets its port capability bit with this. No other node is there to read the bit. */
static int shfi_modify_port(struct ib_device *device, u32 port, int mask,
			    struct ib_port_modify *modify)
{
	return mask ? -EOPNOTSUPP : 0;
}

/* Any error but EOPNOTSUPP makes IPoIB give up at once. */
static int shfi_refuse_ipoib(struct ib_device *device, u32 port,
			     enum rdma_netdev_t type,
			     struct rdma_netdev_alloc_params *params)
{
	return -ENODEV;
}

const struct ib_device_ops shfi_gsi_ops = {
	.create_ah = shfi_create_ah,
	.destroy_ah = shfi_destroy_ah,
	.get_dma_mr = shfi_get_dma_mr,
	.modify_port = shfi_modify_port,
	.modify_qp = shfi_modify_qp,
	.poll_cq = shfi_poll_cq,
	.post_recv = shfi_post_recv,
	.post_send = shfi_post_send,
	.query_ah = shfi_query_ah,
	.rdma_netdev_get_params = shfi_refuse_ipoib,
	.req_notify_cq = shfi_req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, shfi_ah, ib),
};
