/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * <infiniband/verbs.h>, with the names that releases after the oldest have added to it. A program
 * may bring a newer libibverbs than softhfi was built with, so the whole of release 65's interface
 * is always served. Each macro hides the enumerator or the structure that a newer header has.
 */
#ifndef SHFI_COMMON_VERBS_H
#define SHFI_COMMON_VERBS_H

#include <infiniband/verbs.h>

/* Releases 35, 44 and 45. */
#define IBV_DM_MASK_HANDLE (1 << 0)
#define IBV_WR_FLUSH 14
#define IBV_WR_ATOMIC_WRITE 15
#define IBV_WC_FLUSH 8
#define IBV_WC_ATOMIC_WRITE 9
#define IBV_QP_EX_WITH_FLUSH (1 << 11)
#define IBV_QP_EX_WITH_ATOMIC_WRITE (1 << 12)
#define IBV_FLUSH_MR 1
#define IBV_ACCESS_FLUSH_GLOBAL (1 << 8)
#define IBV_ACCESS_FLUSH_PERSISTENT (1 << 9)

/* Releases 58 to 65. */
#define IBV_ODP_SUPPORT_FLUSH (1 << 6)
#define IBV_ODP_SUPPORT_ATOMIC_WRITE (1 << 7)
#define IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC (1 << 2)

#define IBV_DMAH_INIT_ATTR_MASK_CPU_ID (1 << 0)
#define IBV_DMAH_INIT_ATTR_MASK_PH (1 << 1)
#define IBV_DMAH_INIT_ATTR_MASK_TPH_MEM_TYPE (1 << 2)
#define IBV_TPH_MEM_TYPE_PM 1

#define ibv_dmah ibv_dmah_of_any_release
struct ibv_dmah {
	struct ibv_context *context;
};

#define ibv_dmah_init_attr ibv_dmah_init_attr_of_any_release
struct ibv_dmah_init_attr {
	uint32_t comp_mask, cpu_id;
	uint8_t ph, tph_mem_type;
};

#define IBV_REG_MR_MASK_IOVA (1 << 0)
#define IBV_REG_MR_MASK_ADDR (1 << 1)
#define IBV_REG_MR_MASK_FD (1 << 2)
#define IBV_REG_MR_MASK_FD_OFFSET (1 << 3)
#define IBV_REG_MR_MASK_DMAH (1 << 4)

/* Release 64 adds a field at the end, which libibverbs deals with itself. */
#define ibv_mr_init_attr ibv_mr_init_attr_of_any_release
struct ibv_mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask, iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	struct ibv_dmah *dmah;
};

#define IBV_COMP_CNTR_TYPE_BYTES 1

#define ibv_comp_cntr ibv_comp_cntr_of_any_release
struct ibv_comp_cntr {
	struct ibv_context *context;
	uint32_t handle;
};

#define ibv_comp_cntr_caps ibv_comp_cntr_caps_of_any_release
struct ibv_comp_cntr_caps {
	uint64_t max_value;
	uint32_t max_counters, supported_qp_attach_ops;
};

#define ibv_comp_cntr_init_attr ibv_comp_cntr_init_attr_of_any_release
struct ibv_comp_cntr_init_attr {
	uint32_t comp_mask, type, flags;
};

#define ibv_qp_attach_comp_cntr_attr ibv_qp_attach_comp_cntr_attr_of_any_release
struct ibv_qp_attach_comp_cntr_attr {
	uint32_t comp_mask, op_mask;
};

#endif
