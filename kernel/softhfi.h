/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The softhfi module sets adapters up for their users. The data path is in user space. */
#ifndef SHFI_KERNEL_SOFTHFI_H
#define SHFI_KERNEL_SOFTHFI_H

#include <linux/cred.h>
#include <linux/kfifo.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/platform_device.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>

#include "../fabric/fabric.h"
#include "compat.h"
#include "kverbs.h"

/*
 * The fabric's mutex is held for every call into fabric/. No lock that a process can hold for
 * long, such as its mmap_lock, is taken under it. The mutex itself nests inside the RTNL.
 */
void shfi_lock_fabric(void);
void shfi_unlock_fabric(void);

struct shfi_mad_receive {
	struct ib_cqe *cqe;
	u64 address;
};

/* QP0 or QP1 of a port. */
struct shfi_mad_qp {
	struct ib_qp *ib; /* or NULL */
	DECLARE_KFIFO_PTR(receives, struct shfi_mad_receive);
};

struct shfi_device {
	struct ib_device ib;
	struct shfi_fabric_device fabric;
	struct platform_device *parent;
	/* RoCE only: the "net" directory in sysfs. */
	struct kobject *interfaces;
	struct shfi_mad_qp mad_qps[SHFI_MAX_PORTS][2];
	/* The core has the device, and so may be told of its ports. Guarded by the fabric's mutex. */
	bool takes_events;
	u32 missed_events[SHFI_MAX_PORTS];
	/* In jiffies, once its removal has been announced. */
	unsigned long stop_deadline;
};

static inline struct shfi_device *to_shfi_device(struct ib_device *ib)
{
	return container_of(ib, struct shfi_device, ib);
}

static inline struct shfi_device *
from_fabric_device(struct shfi_fabric_device *fabric)
{
	return container_of(fabric, struct shfi_device, fabric);
}

static inline struct shfi_fabric_device *to_fabric_device(struct ib_device *ib)
{
	return &to_shfi_device(ib)->fabric;
}

struct shfi_ucontext {
	struct ib_ucontext ib;
	struct shfi_fabric_context fabric;
	/* Shared memory that the process may mmap() once, indexed by page offset. */
	struct xarray offers;
	/* Guards @tid_pages, and the list of TID mappings of each region. */
	struct mutex tid_mutex;
	unsigned long tid_pages;
};

static inline struct shfi_ucontext *to_shfi_ucontext(struct ib_ucontext *ib)
{
	return container_of(ib, struct shfi_ucontext, ib);
}

/* In the module, the opaque struct shfi_file of fabric/ is a struct file. */
static inline struct file *to_file(struct shfi_file *file)
{
	return (struct file *)file;
}

struct shfi_pd {
	struct ib_pd ib;
	struct shfi_fabric_context *context;
};

struct shfi_pinning {
	struct ib_umem *umem; /* NULL for on-demand paging */
	int access;
	/* The file and offset of the aperture that maps these pages for the provider, if any. */
	struct file *aperture;
	loff_t offset;
};

struct shfi_mr {
	struct ib_mr ib;
	struct shfi_pinning pinning;
	struct shfi_ucontext *context;
	struct list_head tid_mappings;
};

struct shfi_xrcd {
	struct ib_xrcd ib;
	struct shfi_fabric_xrcd fabric;
};

static inline struct shfi_fabric_context *shfi_context_of(struct ib_pd *ib)
{
	return container_of(ib, struct shfi_pd, ib)->context;
}

static inline struct shfi_fabric_xrcd *to_fabric_xrcd(struct ib_xrcd *ib)
{
	return &container_of(ib, struct shfi_xrcd, ib)->fabric;
}

static inline u32 shfi_current_uid(void)
{
	return from_kuid(&init_user_ns, current_euid());
}

static inline int shfi_read_request(struct ib_udata *udata, void *request,
				    size_t size)
{
	if (udata->inlen != size)
		return -EINVAL;
	return ib_copy_from_udata(request, udata, size);
}

/* Prepares @vma for pinned pages, to which the mapping holds no reference of its own. */
static inline void shfi_make_pfn_mapping(struct vm_area_struct *vma,
					 bool writable)
{
	vm_flags_mod(vma,
		     VM_PFNMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND |
			     VM_DONTDUMP,
		     VM_MAYEXEC | (writable ? 0 : VM_MAYWRITE));
}

#define LOCKED(call)                  \
	do {                          \
		shfi_lock_fabric();   \
		call;                 \
		shfi_unlock_fabric(); \
	} while (0)

/* counters.c */
extern const struct ib_device_ops shfi_counter_ops;

/* The standard uverbs commands: context.c, memory.c and queues.c */
extern const struct ib_device_ops shfi_context_ops, shfi_memory_ops,
	shfi_queue_ops;

/* The kernel's own verbs: consumers.c and kernel_cq.c */

extern const struct ib_device_ops shfi_consumer_ops, shfi_kernel_cq_ops;
void shfi_dereg_kernel_mr(struct ib_mr *mr);

/* aperture.c */

int shfi_aperture_mmap(struct vm_area_struct *vma);
/* Call shfi_aperture_unmap() before the pages are unpinned, even if the mapping failed. */
int shfi_aperture_map(struct shfi_pinning *pinning, unsigned long address);
void shfi_aperture_unmap(struct shfi_pinning *pinning);

/* removal.c */
extern struct ib_client shfi_removal_client;
/* Before several are removed, so that their providers' time to stop runs for all at once. */
void shfi_announce_removal(struct shfi_device *device);

/* device.c */

/* Also creates the parent platform device, with @parent_id. Returns an ERR_PTR() on failure. */
struct shfi_device *shfi_device_alloc(int parent_id);
/* Call once device->fabric has been set up. */
int shfi_device_register(struct shfi_device *device, const char *name);

/* infiniband.c */

int shfi_infiniband_init(void);
void shfi_infiniband_exit(void);

/* port_events.c. The first two are called under the fabric's mutex. */

/* @events is as for port_changed() in struct shfi_host_ops. */
void shfi_raise_port_events(struct shfi_fabric_device *device, u32 number,
			    u32 events);
/* For when the core gets the device, and loses it. */
void shfi_allow_port_events(struct shfi_device *device, bool is_allowed);
/* Waits until the core has taken all that have been raised. */
void shfi_flush_port_events(void);

/* subnet_memory.c */
int shfi_subnet_mmap(const struct shfi_subnet *subnet,
		     struct vm_area_struct *vma);

/* roce.c */

int shfi_roce_init(void);
void shfi_roce_exit(void);

/* methods.c */
extern const struct uapi_definition shfi_methods[];

/* handover.c */

/* Copies the response of @call to user space, and hands over its memory and descriptor. */
int shfi_answer(struct shfi_ucontext *context, struct shfi_call *call,
		struct uverbs_attr_bundle *attrs);
int shfi_mmap(struct ib_ucontext *ib, struct vm_area_struct *vma);
void shfi_withdraw_offers(struct shfi_ucontext *context);

/* process.c */
/*
 * Registers a watch on the current address space, ahead of a call that may open an endpoint.
 * Returns an ERR_PTR() on failure.
 */
struct shfi_process_watch *shfi_prepare_watch(void);
int shfi_process_init(void);
void shfi_process_exit(void);

#endif
