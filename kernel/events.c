// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "queues.h"

/*
 * Each object may have this many unread events free of quota, so that a flood on other objects
 * cannot make it lose a wake-up.
 */
#define FREE_EVENTS 8

/*
 * These two structures mirror the start of struct ib_uevent_object and struct ib_ucq_object,
 * which are private to drivers/infiniband/core/uverbs.h. A hardware driver does not need them.
 * Here a process raises events on its own objects by a system call, and the core allocates
 * kernel memory for each event until it is read, so the unread events of a user must be bounded.
 * The module counts the events that it raises, and only these fields say how many were read.
 *
 * These public ways were looked for in the source of Linux 6.12. None was built, as each fails:
 *
 * - Asking the core. ib_uverbs exports no function for the count, include/rdma/ declares none,
 *   and no driver operation is called on a read. The count leaves the core only in the response
 *   to the command that destroys the object.
 * - Leaving it to the memory cgroup. The core allocates events with plain GFP_ATOMIC, so they
 *   are charged to nobody, even under set_active_memcg().
 * - vfs_poll() on the event file. The driver is not told which file an object reports to, and a
 *   process that named the file itself could name an empty one. Polling also says only whether
 *   the whole queue is empty, so a reader that always lags a little would look like one that
 *   never reads, and would lose events.
 * - Counts that the provider reports. The module cannot check them, so they bound nothing.
 * - An event file of the driver's own, as mlx5's DEVX has. libibverbs creates completion channels
 *   and reads them without calling the provider, which would have to replace a descriptor that
 *   the application may already be polling.
 *
 * The proper fix is in the core: a limit on its event queues, or an accessor for the count.
 * Until then shfi_check_event_counts() tests the layout on each new CQ.
 */
struct counted_object {
	struct ib_uobject uobject;
	const void *queue;
	struct list_head events;
	u32 read;
};

struct counted_cq {
	struct counted_object async;
	struct list_head completions;
	u32 completions_read;
};

static bool counts_are_unknown;

void shfi_check_event_counts(const struct ib_ucq_object *cq)
{
	const struct counted_cq *counted = (const void *)cq;

	if (list_empty(&counted->async.events) &&
	    list_empty(&counted->completions))
		return;
	WRITE_ONCE(counts_are_unknown, true);
	pr_warn_once(
		"softhfi: unread events cannot be counted on this kernel, and have no limit\n");
}

static u32 read_from(const void *uobject)
{
	return READ_ONCE(((const struct counted_object *)uobject)->read);
}

static int charge(struct shfi_unread *unread, u32 count)
{
	if (!unread->charged)
		unread->uid = shfi_current_uid();
	return shfi_quota_change(unread->uid, SHFI_QUOTA_EVENTS,
				 &unread->charged, count);
}

static int admit(struct shfi_unread *unread, u32 read)
{
	int surplus = (int)((u32)atomic_inc_return(&unread->raised) - read) -
		      FREE_EVENTS;
	int err;

	if ((surplus <= 0 && !READ_ONCE(unread->charged)) ||
	    READ_ONCE(counts_are_unknown))
		return 0;
	LOCKED(err = charge(unread, max(surplus, 0)));
	if (err)
		atomic_dec(&unread->raised);
	return err;
}

void shfi_forget_events(struct shfi_unread *unread)
{
	if (unread->charged)
		LOCKED(charge(unread, 0));
}

static int raise_completion(struct ib_cq *cq)
{
	const struct counted_cq *counted = (const void *)cq->uobject;
	int err = admit(&to_shfi_cq(cq)->completions,
			READ_ONCE(counted->completions_read));

	if (!err)
		cq->comp_handler(cq, cq->cq_context);
	return err;
}

int shfi_raise_on_cq(struct ib_cq *cq, const struct shfi_event *request)
{
	struct ib_event event = { .device = cq->device,
				  .element.cq = cq,
				  .event = request->type };
	int err;

	if (request->type == SHFI_EVENT_COMPLETION)
		return raise_completion(cq);
	err = admit(&to_shfi_cq(cq)->events, read_from(cq->uobject));
	if (!err)
		cq->event_handler(&event, cq->cq_context);
	return err;
}

int shfi_raise_on_srq(struct ib_srq *srq, const struct shfi_event *request)
{
	struct ib_event event = { .device = srq->device,
				  .element.srq = srq,
				  .event = request->type };
	int err = admit(&to_shfi_srq(srq)->events, read_from(srq->uobject));

	if (!err)
		srq->event_handler(&event, srq->srq_context);
	return err;
}

/* Of the handles to an XRC target QP, only the creator's gets events, so the others count zero. */
static u32 read_from_target(struct ib_qp *target)
{
	struct ib_qp *opening;
	u32 read = 0;

	spin_lock_irq(&target->device->qp_open_list_lock);
	list_for_each_entry(opening, &target->open_list, open_list)
		if (opening->uobject)
			read |= read_from(opening->uobject);
	spin_unlock_irq(&target->device->qp_open_list_lock);
	return read;
}

/* For an XRC target, @qp may be a handle that the core allocated, and not a struct shfi_qp. */
int shfi_raise_on_qp(struct ib_qp *qp, const struct shfi_event *request)
{
	struct ib_event event = { .device = qp->device,
				  .element.qp = qp,
				  .event = request->type };
	int err = admit(&to_shfi_qp(qp->real_qp)->events,
			qp->qp_type == IB_QPT_XRC_TGT ?
				read_from_target(qp->real_qp) :
				read_from(qp->uobject));

	if (!err)
		qp->event_handler(&event, qp->qp_context);
	return err;
}

int shfi_raise_on_target(struct ib_xrcd *xrcd, const struct shfi_event *request)
{
	struct ib_qp *qp;
	int err;

	if (to_fabric_xrcd(xrcd)->numbers.uid != shfi_current_uid())
		return 0;
	down_read(&xrcd->tgt_qps_rwsem);
	qp = xa_load(&xrcd->tgt_qps, request->target_qpn);
	err = qp ? shfi_raise_on_qp(qp, request) : 0;
	up_read(&xrcd->tgt_qps_rwsem);
	return err;
}
