/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The softhfi module sets adapters up for their users, and carries no data. */
#ifndef SHFI_KERNEL_SOFTHFI_H
#define SHFI_KERNEL_SOFTHFI_H

#include <linux/mutex.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "../fabric/fabric.h"
#include "compat.h"

/*
 * Held for every call into the fabric. The caller's mmap_lock is taken inside
 * it, so shfi_mmap() must not take it.
 */
extern struct mutex shfi_fabric_mutex;
extern struct shfi_fabric shfi_fabric;

struct shfi_ucontext {
	struct ib_ucontext ib;
	struct shfi_fabric_context fabric;
	struct xarray offers; /* memory that may be mapped once, by page offset */
};

static inline struct shfi_ucontext *to_shfi_ucontext(struct ib_ucontext *ib)
{
	return container_of(ib, struct shfi_ucontext, ib);
}

/* To the module, the fabric's files are just files. */
static inline struct file *to_file(struct shfi_file *file)
{
	return (struct file *)file;
}

/* verbs.c */
extern const struct ib_device_ops shfi_object_ops;

/* methods.c */
extern const struct uapi_definition shfi_methods[];

/* handover.c */

/* Copies the answer to @call out, with whatever that hands over. */
int shfi_answer(struct shfi_ucontext *context, struct shfi_call *call,
		struct uverbs_attr_bundle *attrs);
int shfi_mmap(struct ib_ucontext *ib, struct vm_area_struct *vma);
void shfi_withdraw_offers(struct shfi_ucontext *context);

/* process.c */
int shfi_process_init(void);
void shfi_process_exit(void);

#endif
