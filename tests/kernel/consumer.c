// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* See calls.h. It lets its caller reach any memory, so it is for the guest alone. */
#include <linux/irq_work.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <rdma/ib_verbs.h>

#include "calls.h"

#define PAGES (CONSUMER_ARENA_SIZE / PAGE_SIZE)

struct consumer {
	struct ib_pd *pds[2];
	struct ib_cq *cq;
	struct ib_srq *srq;
	struct ib_qp *qps[CONSUMER_QPS];
	struct ib_mr *mrs[CONSUMER_MRS];
	struct ib_ah *ah;
	char *arena;
	u32 dest_qpn, qkey;
	atomic_t cq_events, async_events;

	struct consumer_call call, handlers_call;
	bool has_handlers_call;
	struct irq_work interrupt;
	int result;
	struct scatterlist list[PAGES];
};

/* The tests remove no device while a file is open. */
static DEFINE_XARRAY(devices);

static int add_device(struct ib_device *device)
{
	return xa_err(xa_store(&devices, device->index, device, GFP_KERNEL));
}

static void remove_device(struct ib_device *device, void *data)
{
	xa_erase(&devices, device->index);
}

static struct ib_client client = { .name = CONSUMER_NAME,
				   .add = add_device,
				   .remove = remove_device };

/* The calls of any context */

static int post_send(struct consumer *consumer,
		     const struct consumer_call *call)
{
	struct ib_qp *qp = consumer->qps[call->index];
	struct ib_sge sge = { call->wr.address, call->wr.length,
			      call->wr.lkey };
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_atomic_wr atomic;
		struct ib_reg_wr reg;
		struct ib_ud_wr ud;
	} request = { .wr = { .wr_id = call->wr.wr_id,
			      .sg_list = &sge,
			      .num_sge = 1,
			      .opcode = call->wr.opcode,
			      .send_flags = (int)call->wr.flags,
			      .ex.invalidate_rkey = call->wr.imm } };

	if (qp->qp_type == IB_QPT_UD)
		request.ud =
			(struct ib_ud_wr){ request.wr, consumer->ah,
					   .remote_qpn = consumer->dest_qpn,
					   .remote_qkey = consumer->qkey };
	else if (call->wr.opcode == IB_WR_REG_MR)
		request.reg = (struct ib_reg_wr){
			request.wr, consumer->mrs[call->wr.mr % CONSUMER_MRS],
			call->wr.rkey, (int)call->wr.access
		};
	else if (call->wr.opcode == IB_WR_ATOMIC_CMP_AND_SWP ||
		 call->wr.opcode == IB_WR_ATOMIC_FETCH_AND_ADD)
		request.atomic = (struct ib_atomic_wr){ request.wr,
							call->wr.remote_address,
							call->wr.compare_add,
							call->wr.swap,
							.rkey = call->wr.rkey };
	else
		request.rdma = (struct ib_rdma_wr){ request.wr,
						    call->wr.remote_address,
						    call->wr.rkey };
	return ib_post_send(qp, &request.wr, NULL);
}

static int post_recv(struct consumer *consumer,
		     const struct consumer_call *call)
{
	struct ib_sge sge = { call->wr.address, call->wr.length,
			      call->wr.lkey };
	struct ib_recv_wr wr = { .wr_id = call->wr.wr_id,
				 .sg_list = &sge,
				 .num_sge = 1 };

	return consumer->srq ?
		       ib_post_srq_recv(consumer->srq, &wr, NULL) :
		       ib_post_recv(consumer->qps[call->index], &wr, NULL);
}

static int poll_one(struct consumer *consumer, struct consumer_call *call)
{
	struct ib_wc wc;
	int count = ib_poll_cq(consumer->cq, 1, &wc);

	if (count > 0)
		call->wc = (typeof(call->wc)){
			wc.wr_id,      wc.status,   wc.opcode,
			wc.byte_len,   wc.wc_flags, wc.ex.invalidate_rkey,
			wc.qp->qp_num, wc.src_qp
		};
	return count;
}

static int call_here(struct consumer *consumer, struct consumer_call *call)
{
	switch (call->op) {
	case CONSUMER_POST_SEND:
		return post_send(consumer, call);
	case CONSUMER_POST_RECV:
		return post_recv(consumer, call);
	case CONSUMER_POLL:
		return poll_one(consumer, call);
	default:
		return ib_req_notify_cq(consumer->cq, call->value);
	}
}

static void on_interrupt(struct irq_work *work)
{
	struct consumer *consumer =
		container_of(work, struct consumer, interrupt);

	consumer->result = call_here(consumer, &consumer->call);
}

static void on_completion(struct ib_cq *cq, void *context)
{
	struct consumer *consumer = context;

	/* Acquire: pairs with call_in_context(). */
	if (smp_load_acquire(&consumer->has_handlers_call))
		WARN_ON(call_here(consumer, &consumer->handlers_call) < 0);
	consumer->has_handlers_call = false;
	atomic_inc(&consumer->cq_events);
}

static void on_event(struct ib_event *event, void *context)
{
	atomic_or(BIT(event->event),
		  &((struct consumer *)context)->async_events);
}

static int call_in_context(struct consumer *consumer,
			   struct consumer_call *call)
{
	static DEFINE_SPINLOCK(lock);

	switch (call->context) {
	case CONSUMER_WITH_INTERRUPTS_OFF:
		spin_lock_irq(&lock);
		consumer->result = call_here(consumer, call);
		spin_unlock_irq(&lock);
		return consumer->result;
	case CONSUMER_IN_INTERRUPT:
		irq_work_queue(&consumer->interrupt);
		irq_work_sync(&consumer->interrupt);
		return consumer->result;
	case CONSUMER_IN_HANDLER:
		consumer->handlers_call = *call;
		/* Release: pairs with on_completion(). */
		smp_store_release(&consumer->has_handlers_call, true);
		return 0;
	default:
		return call_here(consumer, call);
	}
}

/* Set-up */

/* Keeps @made in @field, unless it is an error. */
#define KEEP(field, made)                               \
	({                                              \
		typeof(field) made_ = (made);           \
                                                        \
		(field) = IS_ERR(made_) ? NULL : made_; \
		PTR_ERR_OR_ZERO(made_);                 \
	})

static int open_device(struct consumer *consumer, struct consumer_call *call)
{
	struct ib_srq_init_attr srq = { on_event, consumer,
					.attr = { CONSUMER_DEPTH, 1 } };
	struct ib_cq_init_attr cq = { .cqe = call->open.cq_size };
	struct ib_device *device;
	unsigned long index;
	int err;

	xa_for_each(&devices, index, device)
		if (!strncmp(dev_name(&device->dev), call->open.device,
			     sizeof(call->open.device)))
			break;
	if (!device)
		return -ENODEV;
	call->open.dma_lkey = device->local_dma_lkey;
	call->open.arena = (uintptr_t)consumer->arena;
	err = KEEP(consumer->pds[0], ib_alloc_pd(device, 0))	     ?:
		      KEEP(consumer->pds[1], ib_alloc_pd(device, 0)) ?:
		      KEEP(consumer->cq, ib_create_cq(device, on_completion,
						      on_event, consumer, &cq));
	if (!err && call->open.has_srq)
		err = KEEP(consumer->srq,
			   ib_create_srq(consumer->pds[0], &srq));
	for (int i = 0; i < CONSUMER_MRS && !err; i++)
		err = KEEP(consumer->mrs[i],
			   ib_alloc_mr(consumer->pds[i == CONSUMER_MRS - 1],
				       IB_MR_TYPE_MEM_REG, PAGES));
	return err;
}

static int create_qp(struct consumer *consumer, struct consumer_call *call)
{
	struct ib_qp_init_attr attr = { .event_handler = on_event,
					.qp_context = consumer,
					.send_cq = consumer->cq,
					.recv_cq = consumer->cq,
					.srq = consumer->srq,
					.cap = { CONSUMER_DEPTH, CONSUMER_DEPTH,
						 1, 1 },
					.sq_sig_type = IB_SIGNAL_REQ_WR,
					.qp_type = call->value,
					.port_num = 1 };
	int err = KEEP(
		consumer->qps[call->index],
		ib_create_qp(consumer->pds[call->index == CONSUMER_QPS - 1],
			     &attr));

	if (!err)
		call->value = consumer->qps[call->index]->qp_num;
	return err;
}

static int mask_for(const struct ib_qp *qp, enum ib_qp_state state)
{
	bool is_rc = qp->qp_type == IB_QPT_RC;

	switch (state) {
	case IB_QPS_INIT:
		return IB_QP_PKEY_INDEX | IB_QP_PORT |
		       (is_rc ? IB_QP_ACCESS_FLAGS : IB_QP_QKEY);
	case IB_QPS_RTR:
		return is_rc * (IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
				IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC |
				IB_QP_MIN_RNR_TIMER);
	case IB_QPS_RTS:
		return IB_QP_SQ_PSN |
		       is_rc * (IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
				IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC);
	default:
		return 0;
	}
}

static int modify_qp(struct consumer *consumer,
		     const struct consumer_call *call)
{
	struct ib_qp *qp = consumer->qps[call->index];
	struct ib_qp_attr attr = {
		.qp_state = call->value,
		.path_mtu = IB_MTU_1024,
		.qkey = call->path.qkey,
		.rq_psn = call->path.psn,
		.sq_psn = call->path.psn,
		.dest_qp_num = call->path.dest_qpn,
		.qp_access_flags = IB_ACCESS_REMOTE_READ |
				   IB_ACCESS_REMOTE_WRITE |
				   IB_ACCESS_REMOTE_ATOMIC,
		.ah_attr = { .type = rdma_ah_find_type(qp->device, 1),
			     .sl = call->path.sl,
			     .port_num = 1 },
		.max_rd_atomic = 4,
		.max_dest_rd_atomic = 4,
		.min_rnr_timer = 1,
		.port_num = 1,
		.timeout = 14,
		.retry_cnt = 7,
		.rnr_retry = 7
	};
	union ib_gid dgid;
	int err;

	memcpy(dgid.raw, call->path.dgid, sizeof(dgid.raw));
	rdma_ah_set_dlid(&attr.ah_attr, call->path.dlid);
	if (dgid.global.interface_id)
		rdma_ah_set_grh(&attr.ah_attr, &dgid, 0, call->path.sgid_index,
				64, 0);
	err = ib_modify_qp(qp, &attr,
			   IB_QP_STATE | mask_for(qp, attr.qp_state));
	if (err || qp->qp_type != IB_QPT_UD || attr.qp_state != IB_QPS_RTS)
		return err;
	consumer->dest_qpn = call->path.dest_qpn;
	consumer->qkey = call->path.qkey;
	if (consumer->ah)
		rdma_destroy_ah(consumer->ah, RDMA_DESTROY_AH_SLEEPABLE);
	return KEEP(consumer->ah, rdma_create_ah(qp->pd, &attr.ah_attr,
						 RDMA_CREATE_AH_SLEEPABLE));
}

static int query_qp(struct consumer *consumer, struct consumer_call *call)
{
	struct ib_qp_init_attr init_attr;
	struct ib_qp_attr attr;
	int err = ib_query_qp(consumer->qps[call->index], &attr, IB_QP_STATE,
			      &init_attr);

	call->value = attr.qp_state;
	return err;
}

/* Each page is an entry of its own. */
static int map_mr(struct consumer *consumer, struct consumer_call *call)
{
	struct ib_mr *mr = consumer->mrs[call->index];
	u32 offset = call->map.offset, count = 0;

	sg_init_table(consumer->list, PAGES);
	for (u32 left = call->map.length, piece; left; left -= piece) {
		piece = min_t(u32, left, PAGE_SIZE - offset_in_page(offset));
		if (offset >= CONSUMER_ARENA_SIZE)
			return -ERANGE;
		sg_set_buf(&consumer->list[count++], consumer->arena + offset,
			   piece);
		offset += piece + (call->map.skips_pages ? PAGE_SIZE : 0);
	}
	ib_dma_map_sg(mr->device, consumer->list, (int)count,
		      DMA_BIDIRECTIONAL);
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	call->value = mr->rkey;
	return ib_map_mr_sg(mr, consumer->list, (int)count, NULL, PAGE_SIZE) ==
			       (int)count ?
		       0 :
		       -EIO;
}

static int dispatch(struct consumer *consumer, struct consumer_call *call)
{
	if (call->index >=
	    (call->op == CONSUMER_MAP_MR ? CONSUMER_MRS : CONSUMER_QPS))
		return -EINVAL;
	switch (call->op) {
	case CONSUMER_OPEN:
		return open_device(consumer, call);
	case CONSUMER_CREATE_QP:
		return create_qp(consumer, call);
	case CONSUMER_MODIFY_QP:
		return modify_qp(consumer, call);
	case CONSUMER_TOUCH_QP:
		return ib_modify_qp(consumer->qps[call->index],
				    &(struct ib_qp_attr){}, 0);
	case CONSUMER_QUERY_QP:
		return query_qp(consumer, call);
	case CONSUMER_MAP_MR:
		return map_mr(consumer, call);
	case CONSUMER_LIMIT_SRQ:
		return ib_modify_srq(
			consumer->srq,
			&(struct ib_srq_attr){ .srq_limit = call->value },
			IB_SRQ_LIMIT);
	default:
		return call_in_context(consumer, call);
	}
}

/* The file. Each has one thread. */

static long on_ioctl(struct file *file, unsigned int command,
		     unsigned long argument)
{
	struct consumer *consumer = file->private_data;
	struct consumer_call *call = &consumer->call;
	int result;

	if (command != CONSUMER_CALL ||
	    copy_from_user(call, (void __user *)argument, sizeof(*call)))
		return -EINVAL;
	result = dispatch(consumer, call);
	call->cq_events = atomic_read(&consumer->cq_events);
	call->async_events = atomic_read(&consumer->async_events);
	return copy_to_user((void __user *)argument, call, sizeof(*call)) ?
		       -EFAULT :
		       result;
}

static int on_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct consumer *consumer = file->private_data;

	if (vma->vm_end - vma->vm_start != CONSUMER_ARENA_SIZE)
		return -EINVAL;
	return remap_pfn_range(vma, vma->vm_start,
			       page_to_pfn(virt_to_page(consumer->arena)),
			       CONSUMER_ARENA_SIZE, vma->vm_page_prot);
}

static int on_open(struct inode *inode, struct file *file)
{
	struct consumer *consumer = kzalloc(sizeof(*consumer), GFP_KERNEL);

	if (!consumer)
		return -ENOMEM;
	consumer->arena =
		alloc_pages_exact(CONSUMER_ARENA_SIZE, GFP_KERNEL | __GFP_ZERO);
	if (!consumer->arena) {
		kfree(consumer);
		return -ENOMEM;
	}
	init_irq_work(&consumer->interrupt, on_interrupt);
	file->private_data = consumer;
	return 0;
}

static int on_release(struct inode *inode, struct file *file)
{
	struct consumer *consumer = file->private_data;

	for (int i = 0; i < CONSUMER_QPS; i++)
		if (consumer->qps[i])
			ib_destroy_qp(consumer->qps[i]);
	for (int i = 0; i < CONSUMER_MRS && consumer->mrs[i]; i++)
		ib_dereg_mr(consumer->mrs[i]);
	if (consumer->ah)
		rdma_destroy_ah(consumer->ah, RDMA_DESTROY_AH_SLEEPABLE);
	if (consumer->srq)
		ib_destroy_srq(consumer->srq);
	if (consumer->cq)
		ib_destroy_cq(consumer->cq);
	for (int i = 0; i < 2 && consumer->pds[i]; i++)
		ib_dealloc_pd(consumer->pds[i]);
	free_pages_exact(consumer->arena, CONSUMER_ARENA_SIZE);
	kfree(consumer);
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.mmap = on_mmap,
	.open = on_open,
	.release = on_release,
	.unlocked_ioctl = on_ioctl,
};

static struct miscdevice node = { .minor = MISC_DYNAMIC_MINOR,
				  .name = CONSUMER_NAME,
				  .fops = &operations,
				  .mode = 0666 };

static int __init consumer_init(void)
{
	int err = ib_register_client(&client);

	if (!err && (err = misc_register(&node)))
		ib_unregister_client(&client);
	return err;
}

static void __exit consumer_exit(void)
{
	misc_deregister(&node);
	ib_unregister_client(&client);
}

module_init(consumer_init);
module_exit(consumer_exit);

MODULE_DESCRIPTION("Lets softhfi's tests call the kernel's verbs");
MODULE_LICENSE("Dual BSD/GPL");
