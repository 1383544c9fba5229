/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Every difference between the kernels that the module builds for. */
#ifndef SHFI_KERNEL_COMPAT_H
#define SHFI_KERNEL_COMPAT_H

#include <linux/version.h>
#include <rdma/ib_verbs.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
#define shfi_create_cq_args struct uverbs_attr_bundle
#else
#define shfi_create_cq_args struct ib_udata
#endif

#endif
