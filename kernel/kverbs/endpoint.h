/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The kernel's endpoint on one device, which lasts as long as its consumers have a QP, an SRQ or a
 * region there.
 *
 * Consumers post with interrupts off, but sockets and links need a task that may sleep. So posting
 * only writes the request into its queue and rings a doorbell, as with an adapter, and the endpoint's
 * progress thread does the rest. Every call into the provider's sources is made under one mutex, by
 * that thread or by a verb that may sleep.
 */
#ifndef SHFI_KVERBS_ENDPOINT_H
#define SHFI_KVERBS_ENDPOINT_H

#include <providers/softhfi/core/channels.h>

#include "../kverbs.h"

struct shfi_kendpoint {
	struct shfi_endpoint endpoint;
	struct ib_device *device;
	struct shfi_kernel_context *context;
	struct file *memory_file;
	struct shfi_fd_handler notice_handler;
	unsigned int users; /* under the mutex of the table of endpoints */

	struct mutex mutex;
	unsigned int
		allocation_flags; /* of the task that holds it, from before */
	bool is_open; /* a socket may wake the thread before that */
	uint64_t next_cooling;
	/* The completion that the transport is filling in, and its CQ or NULL. */
	struct shfi_cqe cqe;
	struct shfi_kcq *cqe_queue;
	struct list_head eventful_qps;

	/* What the thread has been woken for. Any context may take the lock. */
	struct task_struct *thread;
	spinlock_t lock;
	u32 is_woken;
	struct list_head rung_qps, readable_files;
};

static inline struct shfi_kendpoint *
shfi_kendpoint_of(struct shfi_endpoint *endpoint)
{
	return container_of(endpoint, struct shfi_kendpoint, endpoint);
}

/* endpoint.c */

/* Returns an ERR_PTR() on failure. */
struct shfi_kendpoint *shfi_kendpoint_get(struct ib_device *device);
void shfi_kendpoint_put(struct shfi_kendpoint *kep);
void shfi_kendpoint_lock(struct shfi_kendpoint *kep);
/* Also gives the consumers the completions and events that have come about meanwhile. */
void shfi_kendpoint_unlock(struct shfi_kendpoint *kep);

/* progress.c */

int shfi_kendpoint_run(void *kep);
/* In any context: adds @entry to one of the thread's lists, unless it is there, and wakes the thread. */
void shfi_kendpoint_notify(struct shfi_kendpoint *kep, struct list_head *entry,
			   struct list_head *list);
void shfi_kendpoint_cancel(struct shfi_kendpoint *kep, struct list_head *entry);

/* completions.c */
void shfi_kendpoint_deliver(struct shfi_kendpoint *kep);

/* files.c. The provider's sources name a file by a number, as they would in a process. */

/* Takes over the reference to @file, which may be NULL. Returns the number, or -1. */
int shfi_file_install(struct file *file);
struct file *shfi_file_of(int fd);
/* Returns the reference, and frees the number. */
struct file *shfi_file_take(int fd);
/* Calls the handler of the file whose @entry this is. */
void shfi_file_handle(struct list_head *entry);

/* mapping.c */

/* These return NULL if there is no memory. */
struct shfi_endpoint_memory *shfi_endpoint_memory_map(struct file *file);
void shfi_endpoint_memory_unmap(struct shfi_endpoint_memory *memory);
struct shfi_qp_status *shfi_qp_status_map(struct file *file, u32 slot);
void shfi_qp_status_unmap(struct shfi_qp_status *status);

/* address.c. In any context. Returns zero or a positive errno. */
int shfi_kendpoint_resolve(const struct shfi_kendpoint *kep,
			   const struct rdma_ah_attr *attr,
			   struct shfi_address *address);

/* faults.c */

void shfi_faults_init(void);
void shfi_faults_exit(void);

#endif
