// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The CQs of the kernel's own consumers. They are in this module, as the MAD layer needs them, and
 * as the core keeps a device's pooled CQs for as long as the device, while softhfi_kverbs may go.
 */
#include <linux/module.h>

#include "queues.h"

static struct shfi_kernel_cq *to_kernel_cq(struct ib_cq *ib)
{
	return &to_shfi_cq(ib)->kernel;
}

int shfi_create_kernel_cq(struct ib_cq *ib, unsigned int wanted)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	size_t size;

	if (!wanted || wanted > SHFI_MAX_CQE)
		return -EINVAL;
	ib->cqe = (int)roundup_pow_of_two(max(wanted, 2U));
	size = ib->cqe * sizeof(*cq->buffer);
	cq->buffer = kvmalloc(size, GFP_KERNEL);
	if (!cq->buffer)
		return -ENOMEM;
	spin_lock_init(&cq->lock);
	return kfifo_init(&cq->entries, cq->buffer, size);
}

void shfi_destroy_kernel_cq(struct ib_cq *ib)
{
	kvfree(to_kernel_cq(ib)->buffer);
}

static bool is_flush(const struct shfi_kernel_cqe *cqe)
{
	return cqe->wc.status == IB_WC_WR_FLUSH_ERR;
}

/*
 * A flush completes unsignalled requests too, for which consumers leave no room. An adapter gets away
 * with that, as it flushes while they poll. Here all entries may come before any is polled.
 */
void shfi_kernel_cq_make_room(struct ib_cq *ib)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	size_t size = 2UL * kfifo_size(&cq->entries) * sizeof(*cq->buffer);
	struct shfi_kernel_cqe *buffer;
	unsigned int count;

	if (!kfifo_is_full(&cq->entries) || cq->has_overrun)
		return;
	buffer = kvmalloc(size, GFP_KERNEL);
	if (!buffer)
		return;
	spin_lock_irq(&cq->lock);
	count = kfifo_out(&cq->entries, buffer, kfifo_len(&cq->entries));
	swap(cq->buffer, buffer);
	if (!kfifo_init(&cq->entries, cq->buffer, size))
		cq->entries.kfifo.in = count;
	spin_unlock_irq(&cq->lock);
	kvfree(buffer);
}
EXPORT_SYMBOL_GPL(shfi_kernel_cq_make_room);

/* With the lock held. */
static bool put_entry(struct shfi_kernel_cq *cq,
		      const struct shfi_kernel_cqe *cqe)
{
	if (!kfifo_in(&cq->entries, cqe, 1))
		return false;
	cq->counted += !is_flush(cqe);
	return true;
}

static bool take_entry(struct shfi_kernel_cq *cq, struct shfi_kernel_cqe *cqe)
{
	if (!kfifo_get(&cq->entries, cqe))
		return false;
	cq->counted -= !is_flush(cqe);
	return true;
}

enum shfi_cq_outcome shfi_kernel_cq_add(struct ib_cq *ib,
					const struct shfi_kernel_cqe *cqe,
					bool solicited)
{
	struct ib_event event = { .device = ib->device,
				  .element.cq = ib,
				  .event = IB_EVENT_CQ_ERR };
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	enum shfi_cq_outcome outcome = SHFI_CQE_ADDED;
	unsigned long interrupts;
	bool had_overrun;

	spin_lock_irqsave(&cq->lock, interrupts);
	had_overrun = cq->has_overrun;
	if (had_overrun || (cq->counted == ib->cqe && !is_flush(cqe)) ||
	    !put_entry(cq, cqe)) {
		cq->has_overrun = true;
		outcome = SHFI_CQE_LOST;
	} else if (cq->arming &
		   (solicited ? IB_CQ_SOLICITED_MASK : IB_CQ_NEXT_COMP)) {
		cq->arming = 0;
		outcome = SHFI_CQE_FIRES;
	}
	spin_unlock_irqrestore(&cq->lock, interrupts);
	if (outcome == SHFI_CQE_LOST && !had_overrun) {
		ibdev_warn(ib->device,
			   "a kernel CQ of %d entries has overrun\n", ib->cqe);
		if (ib->event_handler)
			ib->event_handler(&event, ib->cq_context);
	}
	return outcome;
}
EXPORT_SYMBOL_GPL(shfi_kernel_cq_add);

void shfi_kernel_cq_purge(struct ib_cq *ib, const struct ib_qp *qp)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	struct shfi_kernel_cqe cqe;
	unsigned long interrupts;

	spin_lock_irqsave(&cq->lock, interrupts);
	for (unsigned int left = kfifo_len(&cq->entries);
	     left && take_entry(cq, &cqe); left--)
		if (cqe.wc.qp != qp)
			put_entry(cq, &cqe);
	spin_unlock_irqrestore(&cq->lock, interrupts);
}
EXPORT_SYMBOL_GPL(shfi_kernel_cq_purge);

static int shfi_poll_cq(struct ib_cq *ib, int most, struct ib_wc *wc)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	struct shfi_kernel_cqe cqe;
	unsigned long interrupts;
	int count = 0;

	spin_lock_irqsave(&cq->lock, interrupts);
	for (; count < most && take_entry(cq, &cqe); count++) {
		wc[count] = cqe.wc;
		/* Release: pairs with the provider's shfi_work_queue_full(). */
		if (cqe.released)
			smp_store_release(cqe.released, cqe.position);
	}
	spin_unlock_irqrestore(&cq->lock, interrupts);
	return count;
}

static int shfi_req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags)
{
	struct shfi_kernel_cq *cq = to_kernel_cq(ib);
	unsigned long interrupts;
	bool missed;

	spin_lock_irqsave(&cq->lock, interrupts);
	cq->arming |= flags & IB_CQ_SOLICITED_MASK;
	missed = !kfifo_is_empty(&cq->entries);
	spin_unlock_irqrestore(&cq->lock, interrupts);
	return missed && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops shfi_kernel_cq_ops = {
	.poll_cq = shfi_poll_cq,
	.req_notify_cq = shfi_req_notify_cq,
};
