/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Profiles: the limits and features of real adapters, which softhfi can keep to. */
#ifndef SHFI_COMMON_PROFILE_H
#define SHFI_COMMON_PROFILE_H

#include <rdma/softhfi-abi.h>

#include "text.h"

#define SHFI_LIKE_VARIABLE "SOFTHFI_LIKE"

enum shfi_feature {
	SHFI_HAS_INLINE, /* without it, a QP is made as asked but is granted no inline bytes */
	SHFI_HAS_SRQ,
	SHFI_HAS_ODP,
	SHFI_HAS_MW,
	SHFI_HAS_DM,
	SHFI_HAS_MULTICAST,
	SHFI_HAS_WR_API,
	SHFI_HAS_CQ_EX,
	SHFI_HAS_DMABUF,
	SHFI_HAS_DMAH,
	SHFI_HAS_COMP_CNTR,
	SHFI_HAS_CQ_MODERATION,
	SHFI_FEATURES
};

struct shfi_profile {
	/* A bit for each enum ibv_qp_type, enum ibv_wr_opcode and enum shfi_feature. */
	uint32_t qp_types, opcodes, features;
	uint32_t max_inline_data, max_sge, max_qp_wr, max_cqe;
	uint32_t max_srq_wr, max_srq_sge;
	uint32_t max_qp_rd_atom, max_qp_init_rd_atom;
	uint32_t max_mtu; /* in bytes */
};

/* softhfi's own. A profile only takes away from these. */
#define SHFI_OWN_PROFILE                                                   \
	{                                                                  \
		UINT32_MAX, UINT32_MAX, UINT32_MAX, SHFI_MAX_INLINE,       \
			SHFI_MAX_SGE, SHFI_MAX_QP_WR, SHFI_MAX_CQE,        \
			SHFI_MAX_SRQ_WR, SHFI_MAX_SGE, SHFI_MAX_RD_ATOMIC, \
			SHFI_MAX_RD_ATOMIC, 4096                           \
	}

/* @name is that of a file in @directory, or a path if it has a slash. */
bool shfi_read_profile(const char *name, const char *directory,
		       struct shfi_profile *profile,
		       char complaint[SHFI_COMPLAINT_SIZE]);

#endif
