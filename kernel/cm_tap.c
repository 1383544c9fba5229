// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A CM tap is a file from which a process reads its own CM MADs, for a packet capture, or
 * through which it has some of them lost. QP1 does not
 * know which process a MAD belongs to. But the kernel's CM sends a program's MADs during that
 * program's own system calls, and the communication ids in those identify the rest.
 */
#include <linux/anon_inodes.h>
#include <linux/poll.h>

#include "../fabric/cm_messages.h"
#include "management.h"

#define MAX_WAITING 256
#define ID_SLOTS 8192
#define KEPT_REQUESTS 64

struct cm_tap {
	struct list_head entry;
	struct pid *process;
	kuid_t user;
	struct shfi_cm_loss loss;
	wait_queue_head_t readers;
	DECLARE_KFIFO(waiting, struct shfi_captured_mad, MAX_WAITING);
	/*
	 * The process's communication ids. Linux allocates them in turn, so low bits seldom
	 * collide.
	 */
	u32 ids[ID_SLOTS];
};

/* Guards every tap, and the variables below. QP1's senders have interrupts off. */
static DEFINE_SPINLOCK(tap_lock);
static LIST_HEAD(taps);

/*
 * Recent incoming requests. Only the answer to a request shows which process it was for, and a
 * listener may open its device, and so its tap, only after the request has arrived.
 */
static struct request {
	u32 id;
	const struct shfi_fabric *fabric;
	struct shfi_captured_mad captured;
} requests[KEPT_REQUESTS];
static unsigned int next_request;

/* The communication ids in a MAD. Zero stands for one that the MAD does not hold. */
struct comm_ids {
	u32 sender, receiver;
};

static struct comm_ids comm_ids_of(const struct ib_mad *mad)
{
	const struct shfi_cm_ids *ids = (const void *)mad->data;

	switch (be16_to_cpu(mad->mad_hdr.attr_id)) {
	case SHFI_CM_REQ:
	case SHFI_CM_SIDR_REQ:
		return (struct comm_ids){ .sender = SHFI_GET(ids->local_id) };
	case SHFI_CM_SIDR_REP:
		return (struct comm_ids){ .receiver = SHFI_GET(ids->local_id) };
	default:
		return (struct comm_ids){ SHFI_GET(ids->local_id),
					  SHFI_GET(ids->remote_id) };
	}
}

static bool owns(const struct cm_tap *tap, u32 id)
{
	return id && tap->ids[id % ID_SLOTS] == id;
}

static bool is_calling(const struct cm_tap *tap)
{
	return in_task() && task_tgid(current) == tap->process &&
	       uid_eq(current_euid(), tap->user);
}

static void queue_mad(struct cm_tap *tap,
		      const struct shfi_captured_mad *captured)
{
	kfifo_in(&tap->waiting, captured, 1);
	wake_up_interruptible(&tap->readers);
}

static void queue_request(struct cm_tap *tap, const struct shfi_fabric *fabric,
			  u32 id, const u8 *host)
{
	for (size_t i = 0; id && i < KEPT_REQUESTS; i++) {
		struct request *request = &requests[i];

		if (request->id == id && request->fabric == fabric &&
		    shfi_gid_equals(request->captured.record.route.source,
				    host)) {
			request->id = 0;
			queue_mad(tap, &request->captured);
		}
	}
}

/* Returns true if the MAD is to be lost. */
static bool note_sent(const struct shfi_fabric *fabric,
		      struct comm_ids comm_ids,
		      const struct shfi_captured_mad *captured)
{
	bool is_lost = false;
	struct cm_tap *tap;

	list_for_each_entry(tap, &taps, entry) {
		if (!is_calling(tap) && !owns(tap, comm_ids.sender))
			continue;
		if (comm_ids.sender)
			tap->ids[comm_ids.sender % ID_SLOTS] = comm_ids.sender;
		queue_request(tap, fabric, comm_ids.receiver,
			      captured->record.route.destination);
		queue_mad(tap, captured);
		is_lost |= shfi_cm_is_lost(&tap->loss);
	}
	return is_lost;
}

static void note_received(const struct shfi_fabric *fabric,
			  struct comm_ids comm_ids,
			  const struct shfi_captured_mad *captured)
{
	struct cm_tap *tap;

	if (!comm_ids.receiver)
		requests[next_request++ % KEPT_REQUESTS] =
			(struct request){ comm_ids.sender, fabric, *captured };
	list_for_each_entry(tap, &taps, entry)
		if (owns(tap, comm_ids.receiver))
			queue_mad(tap, captured);
}

bool shfi_cm_tap_record(const struct shfi_fabric_device *device,
			const struct shfi_mad *mad, bool was_received)
{
	const struct ib_mad *content = (const struct ib_mad *)mad->data;
	struct shfi_captured_mad captured;
	unsigned long interrupts;
	bool is_lost = false;

	if (content->mad_hdr.mgmt_class != IB_MGMT_CLASS_CM)
		return true;
	shfi_mad_describe(&captured, device, mad, was_received);
	captured.record.time = ktime_get_real_ns();
	spin_lock_irqsave(&tap_lock, interrupts);
	if (was_received)
		note_received(device->fabric, comm_ids_of(content), &captured);
	else
		is_lost = note_sent(device->fabric, comm_ids_of(content),
				    &captured);
	spin_unlock_irqrestore(&tap_lock, interrupts);
	return !is_lost;
}

static bool has_ended(const struct cm_tap *tap)
{
	return !pid_has_task(tap->process, PIDTYPE_TGID);
}

/* Never blocks, and returns one MAD at a time. */
static ssize_t read_mad(struct file *file, char __user *to, size_t room,
			loff_t *position)
{
	struct cm_tap *tap = file->private_data;
	struct shfi_captured_mad captured;

	if (room < sizeof(captured))
		return -EINVAL;
	if (!kfifo_out_spinlocked(&tap->waiting, &captured, 1, &tap_lock))
		return has_ended(tap) ? 0 : -EAGAIN;
	return copy_to_user(to, &captured, sizeof(captured)) ?
		       -EFAULT :
		       (ssize_t)sizeof(captured);
}

static __poll_t poll_mads(struct file *file, poll_table *table)
{
	struct cm_tap *tap = file->private_data;

	poll_wait(file, &tap->readers, table);
	/* The process's exit wakes no poller, but the capture polls again with each packet. */
	if (has_ended(tap))
		return EPOLLIN | EPOLLHUP;
	return kfifo_is_empty_spinlocked(&tap->waiting, &tap_lock) ?
		       0 :
		       EPOLLIN | EPOLLRDNORM;
}

static void free_tap(struct cm_tap *tap)
{
	put_pid(tap->process);
	kvfree(tap);
}

static int release(struct inode *inode, struct file *file)
{
	struct cm_tap *tap = file->private_data;

	spin_lock_irq(&tap_lock);
	list_del(&tap->entry);
	spin_unlock_irq(&tap_lock);
	free_tap(tap);
	return 0;
}

static const struct file_operations tap_fops = {
	.owner = THIS_MODULE,
	.poll = poll_mads,
	.read = read_mad,
	.release = release,
};

/* Every CM MAD is checked against every tap, so the taps of each user are limited. */
static bool enlist(struct cm_tap *tap)
{
	const struct cm_tap *other;
	unsigned int count = 0;

	spin_lock_irq(&tap_lock);
	list_for_each_entry(other, &taps, entry)
		count += uid_eq(other->user, tap->user);
	if (count < SHFI_USER_CM_TAPS)
		list_add(&tap->entry, &taps);
	spin_unlock_irq(&tap_lock);
	return count < SHFI_USER_CM_TAPS;
}

int shfi_cm_tap_open(struct shfi_call *call)
{
	struct cm_tap *tap = shfi_zalloc(sizeof(*tap));
	struct file *file;

	if (!tap)
		return -ENOMEM;
	INIT_LIST_HEAD(&tap->entry);
	INIT_KFIFO(tap->waiting);
	init_waitqueue_head(&tap->readers);
	tap->process = get_pid(task_tgid(current));
	tap->user = current_euid();
	if (call->request.op == SHFI_LOSE_CM_MESSAGES)
		tap->loss = call->request.loss;
	file = anon_inode_getfile("[softhfi-cm]", &tap_fops, tap,
				  O_RDONLY | O_NONBLOCK);
	if (IS_ERR(file)) {
		free_tap(tap);
		return (int)PTR_ERR(file);
	}
	if (!enlist(tap)) {
		fput(file);
		return -EDQUOT;
	}
	call->doorbell = (struct shfi_file *)file;
	call->resp_size = sizeof(call->resp.attachment);
	return 0;
}
