/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/*
 * The attributes of the device and its ports. The kernel's structures and their uverbs forms name
 * these fields alike, so each list of initialisers serves both.
 */
#ifndef SHFI_FABRIC_ATTRIBUTES_H
#define SHFI_FABRIC_ATTRIBUTES_H

#include <rdma/ib_user_verbs.h>

#include "subnet/subnet.h"

#define SHFI_DEVICE_STEM "softhfi"
#define SHFI_DEVICE_NAME SHFI_DEVICE_STEM "0"
#define SHFI_BOARD_ID "softhfi"
#define SHFI_TEXT_OF(number) #number
#define SHFI_VALUE_OF(macro) SHFI_TEXT_OF(macro)
#define SHFI_FIRMWARE_VERSION SHFI_VALUE_OF(SHFI_ABI_VERSION) ".0.0"

/* Codes of the InfiniBand specification. */
#define SHFI_ONE_VL 1
#define SHFI_ATOMIC_HCA 1

/* enum ib_uverbs_device_cap_flags, which Linux's headers have only from 5.19 on. */
#define SHFI_CAP_BAD_PKEY_CNTR (1 << 1)
#define SHFI_CAP_BAD_QKEY_CNTR (1 << 2)
#define SHFI_CAP_AUTO_PATH_MIG (1 << 4)
#define SHFI_CAP_CURR_QP_STATE_MOD (1 << 7)
#define SHFI_CAP_PORT_ACTIVE_EVENT (1 << 10)
#define SHFI_CAP_SYS_IMAGE_GUID (1 << 11)
#define SHFI_CAP_RC_RNR_NAK_GEN (1 << 12)
#define SHFI_CAP_SRQ_RESIZE (1 << 13)
#define SHFI_CAP_MEM_WINDOW (1 << 17)
#define SHFI_CAP_XRC (1 << 20)
#define SHFI_CAP_MEM_MGT_EXTENSIONS (1 << 21)
#define SHFI_CAP_MEM_WINDOW_TYPE_2B (1 << 24)

#define SHFI_DEVICE_ATTRIBUTES(device)                                         \
	.fw_ver = (__u64)SHFI_ABI_VERSION << 32,                               \
	.sys_image_guid = (device)->system_guid, .max_mr_size = ~0ULL,         \
	.page_size_cap = ~0xfffULL, .vendor_id = SHFI_OUI,                     \
	.vendor_part_id = SHFI_PART_ID, .hw_ver = 1,                           \
	.device_cap_flags =                                                    \
		SHFI_CAP_RC_RNR_NAK_GEN | SHFI_CAP_SYS_IMAGE_GUID |            \
		SHFI_CAP_CURR_QP_STATE_MOD | SHFI_CAP_SRQ_RESIZE |             \
		SHFI_CAP_XRC | SHFI_CAP_MEM_WINDOW |                           \
		SHFI_CAP_MEM_MGT_EXTENSIONS | SHFI_CAP_MEM_WINDOW_TYPE_2B |    \
		SHFI_CAP_BAD_QKEY_CNTR |                                       \
		((device)->ifindex ?                                           \
			 0 :                                                   \
			 SHFI_CAP_BAD_PKEY_CNTR | SHFI_CAP_AUTO_PATH_MIG |     \
				 SHFI_CAP_PORT_ACTIVE_EVENT),                  \
	.max_qp = SHFI_MAX_QP, .max_qp_wr = SHFI_MAX_QP_WR,                    \
	.max_sge_rd = SHFI_MAX_SGE, .max_cq = SHFI_MAX_CQ,                     \
	.max_cqe = SHFI_MAX_CQE, .max_mr = SHFI_MAX_MR, .max_pd = SHFI_MAX_PD, \
	.max_mw = SHFI_MAX_MW, .max_ah = SHFI_MAX_AH, .max_srq = SHFI_MAX_SRQ, \
	.max_srq_wr = SHFI_MAX_SRQ_WR, .max_srq_sge = SHFI_MAX_SGE,            \
	.max_mcast_grp = SHFI_MAX_GROUPS,                                      \
	.max_mcast_qp_attach = SHFI_MAX_MEMBERS,                               \
	.max_total_mcast_qp_attach = SHFI_MAX_GROUPS * SHFI_MAX_MEMBERS,       \
	.max_qp_rd_atom = SHFI_MAX_RD_ATOMIC,                                  \
	.max_qp_init_rd_atom = SHFI_MAX_RD_ATOMIC,                             \
	.max_res_rd_atom = SHFI_MAX_RD_ATOMIC * SHFI_MAX_QP,                   \
	.atomic_cap = SHFI_ATOMIC_HCA, .max_pkeys = SHFI_PKEYS_OF(device),     \
	.local_ca_ack_delay = 15

#define SHFI_GIDS_OF(device) \
	((device)->ifindex ? SHFI_ROCE_GID_TABLE_LEN : SHFI_GID_TABLE_LEN)
#define SHFI_PKEYS_OF(device) ((device)->ifindex ? 1 : SHFI_PKEY_TABLE_LEN)

/* The verbs have eight bits for a speed, so XDR shows as NDR. A RoCE port follows its interface. */
#define SHFI_ATTRIBUTES_OF_PORT(device, port)                                \
	.state = (device)->active ? (port)->state : SHFI_PORT_DOWN,          \
	.phys_state = (device)->active ? (port)->phys_state :                \
					 SHFI_PHYS_DISABLED,                 \
	.max_mtu = (port)->mtu_cap,                                          \
	.active_mtu = (device)->ifindex ? (device)->mtu : (port)->mtu,       \
	.active_width = (port)->width,                                       \
	.active_speed = (port)->speed < SHFI_SPEED_XDR ? (port)->speed :     \
							 SHFI_SPEED_NDR,     \
	.max_vl_num = (device)->ifindex ? SHFI_ONE_VL : SHFI_FOUR_VLS,       \
	.max_msg_sz = SHFI_MAX_MESSAGE, .gid_tbl_len = SHFI_GIDS_OF(device), \
	.pkey_tbl_len = SHFI_PKEYS_OF(device),                               \
	.lid = shfi_short_lid((port)->lid), .lmc = (port)->lmc,              \
	.sm_lid = (port)->sm_lid, .sm_sl = shfi_sm_sl(port),                 \
	.subnet_timeout = shfi_kept_info(port)->reregister_and_timeout,      \
	.port_cap_flags = (port)->capabilities & ~SHFI_PORT_HAS_CAPABILITIES_2

#define SHFI_PORT_ATTRIBUTES(device, number) \
	SHFI_ATTRIBUTES_OF_PORT(device, shfi_port_of(device, number))

#endif
