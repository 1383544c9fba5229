// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Shows a process its own connection management, for a capture. QP1 does not know whose
 * a message is. But the connection manager sends a program's messages during that
 * program's own calls, and the ids in them tell which others belong.
 */
#include <linux/anon_inodes.h>
#include <linux/poll.h>

#include "../fabric/cm_messages.h"
#include "management.h"

#define MAX_WAITING 256
#define ID_SLOTS 8192
#define KEPT_REQUESTS 64

struct witness {
	struct list_head entry;
	struct pid *process;
	kuid_t user;
	wait_queue_head_t readers;
	DECLARE_KFIFO(waiting, struct shfi_mad_sighting, MAX_WAITING);
	/* Linux hands ids out in turn, so their low bits seldom collide. */
	u32 ids[ID_SLOTS];
};

/* Guards all below. Senders have interrupts off. */
static DEFINE_SPINLOCK(witness_lock);
static LIST_HEAD(witnesses);

/* Whose a request was shows only in the answer, and a listener may open its device only then. */
static struct request {
	u32 id;
	const struct shfi_fabric *fabric;
	struct shfi_mad_sighting sighting;
} requests[KEPT_REQUESTS];
static unsigned int next_request;

/* Zero stands for an id that the message does not hold. */
struct parties {
	u32 sender, addressee;
};

static struct parties parties_of(const struct ib_mad *mad)
{
	const struct shfi_cm_ids *ids = (const void *)mad->data;

	switch (be16_to_cpu(mad->mad_hdr.attr_id)) {
	case SHFI_CM_REQ:
	case SHFI_CM_SIDR_REQ:
		return (struct parties){ .sender = SHFI_GET(ids->local_id) };
	case SHFI_CM_SIDR_REP:
		return (struct parties){ .addressee = SHFI_GET(ids->local_id) };
	default:
		return (struct parties){ SHFI_GET(ids->local_id),
					 SHFI_GET(ids->remote_id) };
	}
}

static bool owns(const struct witness *witness, u32 id)
{
	return id && witness->ids[id % ID_SLOTS] == id;
}

static bool is_calling(const struct witness *witness)
{
	return in_task() && task_tgid(current) == witness->process &&
	       uid_eq(current_euid(), witness->user);
}

static void show(struct witness *witness,
		 const struct shfi_mad_sighting *sighting)
{
	kfifo_in(&witness->waiting, sighting, 1);
	wake_up_interruptible(&witness->readers);
}

static void show_request(struct witness *witness,
			 const struct shfi_fabric *fabric, u32 id,
			 const u8 *host)
{
	for (size_t i = 0; id && i < KEPT_REQUESTS; i++) {
		struct request *request = &requests[i];

		if (request->id == id && request->fabric == fabric &&
		    shfi_gid_equals(request->sighting.record.route.source,
				    host)) {
			request->id = 0;
			show(witness, &request->sighting);
		}
	}
}

static void note_sent(const struct shfi_fabric *fabric, struct parties parties,
		      const struct shfi_mad_sighting *sighting)
{
	struct witness *witness;

	list_for_each_entry(witness, &witnesses, entry) {
		if (!is_calling(witness) && !owns(witness, parties.sender))
			continue;
		if (parties.sender)
			witness->ids[parties.sender % ID_SLOTS] =
				parties.sender;
		show_request(witness, fabric, parties.addressee,
			     sighting->record.route.destination);
		show(witness, sighting);
	}
}

static void note_received(const struct shfi_fabric *fabric,
			  struct parties parties,
			  const struct shfi_mad_sighting *sighting)
{
	struct witness *witness;

	if (!parties.addressee)
		requests[next_request++ % KEPT_REQUESTS] =
			(struct request){ parties.sender, fabric, *sighting };
	list_for_each_entry(witness, &witnesses, entry)
		if (owns(witness, parties.addressee))
			show(witness, sighting);
}

void shfi_witness_note(const struct shfi_fabric_device *device,
		       const struct shfi_mad *mad, bool was_received)
{
	const struct ib_mad *content = (const struct ib_mad *)mad->data;
	struct shfi_mad_sighting sighting;
	unsigned long interrupts;

	if (content->mad_hdr.mgmt_class != IB_MGMT_CLASS_CM)
		return;
	shfi_mad_describe(&sighting, device, mad, was_received);
	sighting.record.time = ktime_get_real_ns();
	spin_lock_irqsave(&witness_lock, interrupts);
	if (was_received)
		note_received(device->fabric, parties_of(content), &sighting);
	else
		note_sent(device->fabric, parties_of(content), &sighting);
	spin_unlock_irqrestore(&witness_lock, interrupts);
}

static bool has_ended(const struct witness *witness)
{
	return !pid_has_task(witness->process, PIDTYPE_TGID);
}

/* It never waits, and gives one message at a time. */
static ssize_t read_sighting(struct file *file, char __user *to, size_t room,
			     loff_t *position)
{
	struct witness *witness = file->private_data;
	struct shfi_mad_sighting sighting;

	if (room < sizeof(sighting))
		return -EINVAL;
	if (!kfifo_out_spinlocked(&witness->waiting, &sighting, 1,
				  &witness_lock))
		return has_ended(witness) ? 0 : -EAGAIN;
	return copy_to_user(to, &sighting, sizeof(sighting)) ?
		       -EFAULT :
		       (ssize_t)sizeof(sighting);
}

static __poll_t poll_sightings(struct file *file, poll_table *table)
{
	struct witness *witness = file->private_data;

	poll_wait(file, &witness->readers, table);
	/* Nobody is woken for this, but any packet of the capture brings a look. */
	if (has_ended(witness))
		return EPOLLIN | EPOLLHUP;
	return kfifo_is_empty_spinlocked(&witness->waiting, &witness_lock) ?
		       0 :
		       EPOLLIN | EPOLLRDNORM;
}

static void free_witness(struct witness *witness)
{
	put_pid(witness->process);
	kvfree(witness);
}

static int release(struct inode *inode, struct file *file)
{
	struct witness *witness = file->private_data;

	spin_lock_irq(&witness_lock);
	list_del(&witness->entry);
	spin_unlock_irq(&witness_lock);
	free_witness(witness);
	return 0;
}

static const struct file_operations witness_fops = {
	.owner = THIS_MODULE,
	.poll = poll_sightings,
	.read = read_sighting,
	.release = release,
};

/* Every message passes every witness, so no user may have many. */
static bool enlist(struct witness *witness)
{
	const struct witness *other;
	unsigned int count = 0;

	spin_lock_irq(&witness_lock);
	list_for_each_entry(other, &witnesses, entry)
		count += uid_eq(other->user, witness->user);
	if (count < SHFI_USER_CM_TAPS)
		list_add(&witness->entry, &witnesses);
	spin_unlock_irq(&witness_lock);
	return count < SHFI_USER_CM_TAPS;
}

int shfi_witness_open(struct shfi_call *call)
{
	struct witness *witness = shfi_zalloc(sizeof(*witness));
	struct file *file;

	if (!witness)
		return -ENOMEM;
	INIT_LIST_HEAD(&witness->entry);
	INIT_KFIFO(witness->waiting);
	init_waitqueue_head(&witness->readers);
	witness->process = get_pid(task_tgid(current));
	witness->user = current_euid();
	file = anon_inode_getfile("[softhfi-cm]", &witness_fops, witness,
				  O_RDONLY | O_NONBLOCK);
	if (IS_ERR(file)) {
		free_witness(witness);
		return (int)PTR_ERR(file);
	}
	if (!enlist(witness)) {
		fput(file);
		return -EDQUOT;
	}
	call->bell = (struct shfi_file *)file;
	call->resp_size = sizeof(call->resp.attachment);
	return 0;
}
