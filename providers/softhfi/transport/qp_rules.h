/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Which requests, and which changes to a QP, the InfiniBand specification allows. */
#ifndef SHFI_TRANSPORT_QP_RULES_H
#define SHFI_TRANSPORT_QP_RULES_H

#include "packet.h"

#define SHFI_OPCODE(name) (1U << IBV_WR_##name)

/* A QP, and the limits of its device. */
struct shfi_qp_traits {
	uint32_t qp_num;
	enum ibv_qp_type qp_type;
	enum ibv_mtu mtu;
	uint8_t ports, max_rd_atomic, max_dest_rd_atomic;
	bool is_roce;
};

bool shfi_is_qp_type(enum ibv_qp_type type);
uint32_t shfi_opcodes_of_type(enum ibv_qp_type type);

/* Drops what an XRC QP lacks, as the kernel lets initiator and target be given the same mask. */
int shfi_relevant_mask(enum ibv_qp_type type, int mask);
/* Returns zero or a positive errno. */
int shfi_check_modify(const struct shfi_qp_traits *qp, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask);
/* Makes @attr what the call asks for, and publishes it. Returns the state that follows @old. */
enum ibv_qp_state shfi_update_attr(struct ibv_qp_attr *attr,
				   enum ibv_qp_state old,
				   struct shfi_qp_status *status,
				   const struct ibv_qp_attr *change, int mask);

#endif
