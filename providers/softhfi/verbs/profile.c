// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Makes the device show the limits and features of a real adapter. Each verb enforces its own. */
#include <common/spawn.h>

#include "verbs.h"

struct shfi_profile shfi_profile = SHFI_OWN_PROFILE;

bool shfi_take_profile(const char *name, char *complaint)
{
	char directory[PATH_MAX];

	shfi_find_beside(directory, "profiles");
	return shfi_read_profile(name, directory, &shfi_profile, complaint);
}

enum ibv_mtu shfi_narrow_mtu(enum ibv_mtu mtu)
{
	while (1U << shfi_mtu_shift(mtu) > shfi_profile.max_mtu &&
	       mtu > IBV_MTU_256)
		mtu--;
	return mtu;
}

static bool lacks(enum shfi_feature feature)
{
	return !(shfi_profile.features >> feature & 1);
}

static bool lacks_opcode(unsigned int opcode)
{
	return !(shfi_profile.opcodes >> opcode & 1);
}

static uint64_t missing_capabilities(void)
{
	uint64_t missing = 0;

	if (lacks(SHFI_HAS_SRQ))
		missing |= IBV_DEVICE_SRQ_RESIZE;
	if (lacks(SHFI_HAS_MW))
		missing |= IBV_DEVICE_MEM_WINDOW |
			   IBV_DEVICE_MEM_WINDOW_TYPE_2A |
			   IBV_DEVICE_MEM_WINDOW_TYPE_2B;
	if (!(shfi_profile.qp_types >> IBV_QPT_XRC_SEND & 1))
		missing |= IBV_DEVICE_XRC;
	if (lacks_opcode(IBV_WR_FLUSH))
		missing |= SHFI_DEVICE_FLUSH;
	if (lacks_opcode(IBV_WR_ATOMIC_WRITE))
		missing |= SHFI_DEVICE_ATOMIC_WRITE;
	return missing;
}

static uint32_t missing_on_demand(void)
{
	return (lacks_opcode(IBV_WR_FLUSH) ? IBV_ODP_SUPPORT_FLUSH : 0) |
	       (lacks_opcode(IBV_WR_ATOMIC_WRITE) ?
			IBV_ODP_SUPPORT_ATOMIC_WRITE :
			0);
}

void shfi_narrow_device_attr(struct ibv_device_attr_ex *ex)
{
	const struct shfi_profile *profile = &shfi_profile;
	struct ibv_device_attr *attr = &ex->orig_attr;

	attr->max_sge = attr->max_sge_rd = (int)profile->max_sge;
	attr->max_qp_wr = (int)profile->max_qp_wr;
	attr->max_cqe = (int)profile->max_cqe;
	attr->max_srq_wr = (int)profile->max_srq_wr;
	attr->max_srq_sge = (int)profile->max_srq_sge;
	attr->max_qp_rd_atom = (int)profile->max_qp_rd_atom;
	attr->max_qp_init_rd_atom = (int)profile->max_qp_init_rd_atom;
	ex->device_cap_flags_ex &= ~missing_capabilities();
	attr->device_cap_flags = ex->device_cap_flags_ex;
	ex->packet_pacing_caps.supported_qpts &= profile->qp_types;

	if (lacks_opcode(IBV_WR_ATOMIC_CMP_AND_SWP) ||
	    lacks_opcode(IBV_WR_ATOMIC_FETCH_AND_ADD))
		attr->atomic_cap = IBV_ATOMIC_NONE;
	if (lacks(SHFI_HAS_SRQ))
		attr->max_srq = attr->max_srq_wr = attr->max_srq_sge = 0;
	if (lacks(SHFI_HAS_MW))
		attr->max_mw = 0;
	if (lacks(SHFI_HAS_MULTICAST))
		attr->max_mcast_grp = attr->max_mcast_qp_attach =
			attr->max_total_mcast_qp_attach = 0;
	if (lacks(SHFI_HAS_DM))
		ex->max_dm_size = 0;
	if (lacks(SHFI_HAS_CQ_EX))
		ex->completion_timestamp_mask = 0;
	if (lacks(SHFI_HAS_CQ_MODERATION))
		ex->cq_mod_caps = (struct ibv_cq_moderation_caps){};
	ex->odp_caps.per_transport_caps.rc_odp_caps &= ~missing_on_demand();
	ex->xrc_odp_caps &= ~missing_on_demand();
	if (lacks(SHFI_HAS_ODP)) {
		ex->odp_caps = (struct ibv_odp_caps){};
		ex->xrc_odp_caps = 0;
	}
}
