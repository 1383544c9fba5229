/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * Every difference between the kernels that the module builds for. The other
 * files are written for the newest, and probes.c says what this one has.
 */
#ifndef SHFI_KERNEL_COMPAT_H
#define SHFI_KERNEL_COMPAT_H

#include <linux/fs.h>
#include <linux/sched/coredump.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

#include "probed.h"

#ifdef SHFI_HAVE_CREATE_CQ_ATTRS
#define SHFI_CREATE_CQ_TAIL struct uverbs_attr_bundle *attrs
#else
#define SHFI_CREATE_CQ_TAIL struct ib_udata *udata
#endif

#ifdef SHFI_HAVE_REG_MR_DMAH
#define SHFI_REG_MR_TAIL struct ib_dmah *dmah, struct ib_udata *udata
#else
#define SHFI_REG_MR_TAIL struct ib_udata *udata
#endif

#ifdef SHFI_HAVE_RESIZE_USER_CQ
#define shfi_cq_size_t unsigned int
#else
#define shfi_cq_size_t int
#define resize_user_cq resize_cq
#endif

/* A newer core raises port events for a netdev's state changes by itself. */
#ifdef SHFI_HAVE_CORE_PORT_EVENTS
#define shfi_dispatch_port_event(event) ((void)(event))
#else
#define shfi_dispatch_port_event ib_dispatch_event
#endif

#ifndef SHFI_HAVE_UMEM_GET_VA
#define ib_umem_get_va ib_umem_get
#endif

#ifndef SHFI_HAVE_VM_FLAGS_MOD
#define vm_flags_mod(vma, set, clear) \
	((vma)->vm_flags = ((vma)->vm_flags | (set)) & ~(clear))
#endif

#ifdef SHFI_HAVE_EXEC_STATE
#include <linux/sched/exec_state.h>

/* No function for this is exported. Reading is safe, as only the task itself replaces its state. */
#define shfi_is_dumpable()                                              \
	(READ_ONCE(rcu_dereference_protected(current->exec_state, true) \
			   ->dumpable) == TASK_DUMPABLE_OWNER)
#else
#define shfi_is_dumpable() (get_dumpable(current->mm) == SUID_DUMP_USER)
#endif

#ifdef SHFI_HAVE_SK_DROPS_READ
#define shfi_drops_of sk_drops_read
#else
#define shfi_drops_of(sk) atomic_read(&(sk)->sk_drops)
#endif

#ifndef SHFI_HAVE_VFS_MMAP
#define vfs_mmap call_mmap
#endif

#ifdef SHFI_HAVE_SHMEM_VMA_FLAGS
#define SHFI_NORESERVE mk_vma_flags(VMA_NORESERVE_BIT)
#else
#define SHFI_NORESERVE VM_NORESERVE
#endif

#endif
