// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Closes an endpoint when its process's address space ends. Waiting for the context's descriptor to
 * be closed would not do, as a forked child may keep that open.
 */
#include <linux/kref.h>
#include <linux/mmu_notifier.h>
#include <linux/net.h>
#include <linux/workqueue.h>

#include "softhfi.h"

struct shfi_process_watch {
	struct mmu_notifier notifier;
	struct work_struct work;
	/* One for the notifier, and one for queued work. */
	struct kref references;
	struct shfi_fabric_endpoint *endpoint; /* under the fabric's mutex */
};

static struct workqueue_struct *closing_queue;

static void free_watch(struct kref *references)
{
	kfree(container_of(references, struct shfi_process_watch, references));
}

static void close_endpoint(struct work_struct *work)
{
	struct shfi_process_watch *watch =
		container_of(work, struct shfi_process_watch, work);

	shfi_lock_fabric();
	if (watch->endpoint)
		shfi_fabric_close_endpoint(watch->endpoint);
	shfi_unlock_fabric();
	kref_put(&watch->references, free_watch);
}

/*
 * Called at most once, by whoever drops the address space and under any locks, so defer the work.
 */
static void process_ended(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct shfi_process_watch *watch =
		container_of(notifier, struct shfi_process_watch, notifier);

	kref_get(&watch->references);
	queue_work(closing_queue, &watch->work);
}

static void notifier_ended(struct mmu_notifier *notifier)
{
	struct shfi_process_watch *watch =
		container_of(notifier, struct shfi_process_watch, notifier);

	kref_put(&watch->references, free_watch);
}

static const struct mmu_notifier_ops notifier_ops = {
	.release = process_ended,
	.free_notifier = notifier_ended,
};

struct shfi_process_watch *shfi_prepare_watch(void)
{
	struct shfi_process_watch *watch =
		kzalloc(sizeof(*watch), GFP_KERNEL_ACCOUNT);
	int err;

	if (!watch)
		return ERR_PTR(-ENOMEM);
	watch->notifier.ops = &notifier_ops;
	INIT_WORK(&watch->work, close_endpoint);
	kref_init(&watch->references);
	err = mmu_notifier_register(&watch->notifier, current->mm);
	if (!err)
		return watch;
	kfree(watch);
	/*
	 * Any signal interrupts the registration, and verbs must not fail with EINTR, so restart.
	 */
	return ERR_PTR(err == -EINTR ? -ERESTARTNOINTR : err);
}

struct shfi_process_watch *
shfi_watch_process(struct shfi_fabric_endpoint *endpoint,
		   struct shfi_call *call)
{
	struct shfi_process_watch *watch = call->watch;

	/*
	 * The module never reads its end of the endpoint's doorbell. Shut that direction down, so
	 * that the process cannot queue descriptors there, which the module would have to close.
	 */
	kernel_sock_shutdown(sock_from_file(to_file(endpoint->notice)),
			     SHUT_RD);
	call->watch = NULL;
	watch->endpoint = endpoint;
	return watch;
}

void shfi_unwatch_process(struct shfi_process_watch *watch)
{
	watch->endpoint = NULL;
	mmu_notifier_put(&watch->notifier);
}

int shfi_process_init(void)
{
	closing_queue = alloc_workqueue("softhfi", WQ_UNBOUND, 0);
	return closing_queue ? 0 : -ENOMEM;
}

void shfi_process_exit(void)
{
	mmu_notifier_synchronize();
	destroy_workqueue(closing_queue);
}
