// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Between the RDMA core and the subnet: MADs in both directions, and a port's capabilities. */
#include <linux/llist.h>

#include "management.h"

/* A send is complete once it is queued, so nothing else holds a sender back. Further MADs are lost. */
#define MOST_QUEUED 16384

struct queued_mad {
	struct llist_node node;
	struct shfi_fabric *fabric;
	struct shfi_mad_address address;
	u8 data[SHFI_MAD_SIZE] __aligned(8);
};

/* Newest first. The MAD layer posts with interrupts off, and the fabric has a mutex. */
static LLIST_HEAD(send_queue);
static atomic_t queued_count;

static void send_mads(struct work_struct *work)
{
	struct llist_node *oldest =
		llist_reverse_order(llist_del_all(&send_queue));
	struct queued_mad *queued, *next;

	llist_for_each_entry_safe(queued, next, oldest, node) {
		struct shfi_mad_packet packet = { queued->address,
						  SHFI_MAD_SIZE, queued->data };

		shfi_lock_fabric();
		if (!shfi_rmpp_continue(packet.address.port, packet.data))
			shfi_mad_send(queued->fabric, &packet);
		shfi_unlock_fabric();
		kfree(queued);
		atomic_dec(&queued_count);
		cond_resched();
	}
}

static DECLARE_WORK(send_work, send_mads);

void shfi_post_mad(struct shfi_fabric *fabric,
		   const struct shfi_mad_address *address, const void *data)
{
	struct queued_mad *queued =
		atomic_read(&queued_count) < MOST_QUEUED ?
			kmalloc(sizeof(*queued), GFP_ATOMIC) :
			NULL;

	if (!queued)
		return;
	atomic_inc(&queued_count);
	queued->fabric = fabric;
	queued->address = *address;
	memcpy(queued->data, data, sizeof(queued->data));
	llist_add(&queued->node, &send_queue);
	schedule_work(&send_work);
}

void shfi_flush_mads(void)
{
	flush_work(&send_work);
	shfi_rmpp_end_all();
}

/* The MAD layer itself answers a request that none of its agents takes. */
static bool receive(struct shfi_fabric_device *device,
		    struct shfi_mad_packet *packet)
{
	if (packet->size > SHFI_MAD_SIZE)
		shfi_rmpp_begin(device, packet);
	else
		shfi_deliver_mad(device, &packet->address, packet->data);
	return true;
}

const struct shfi_host_ops shfi_host_ops = { .receive = receive,
					     .port_changed =
						     shfi_raise_port_events };

/* The core shows us every MAD that arrives, every SMP of no hops, and its own queries for sysfs. */
static int shfi_process_mad(struct ib_device *ib, int flags, u32 port,
			    const struct ib_wc *wc, const struct ib_grh *grh,
			    const struct ib_mad *in, struct ib_mad *out,
			    size_t *out_size, u16 *out_pkey_index)
{
	const struct shfi_mad_header *header = (const void *)in;
	bool is_answered;

	if (!rdma_is_port_valid(ib, port) || !shfi_mad_is_get_or_set(header) ||
	    (!shfi_class_is_smp(header->class) &&
	     header->class != SHFI_CLASS_PERFORMANCE))
		return IB_MAD_RESULT_SUCCESS;
	*out = *in;
	LOCKED(is_answered = shfi_mad_process(to_fabric_device(ib), port, out));
	return IB_MAD_RESULT_SUCCESS | (is_answered ? IB_MAD_RESULT_REPLY : 0);
}

/* By this, ib_umad announces a subnet manager, and ib_cm itself. */
static int shfi_modify_port(struct ib_device *ib, u32 port, int mask,
			    struct ib_port_modify *modify)
{
	struct shfi_fabric_device *device = to_fabric_device(ib);

	if (mask)
		return -EOPNOTSUPP;
	if (!device->ifindex)
		LOCKED(shfi_port_set_capabilities(
			device->fabric, device->first_port + port - 1,
			modify->set_port_cap_mask, modify->clr_port_cap_mask));
	return 0;
}

const struct ib_device_ops shfi_mad_ops = {
	.modify_port = shfi_modify_port,
	.process_mad = shfi_process_mad,
};
