// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which QPs may be created. */
#include "verbs.h"

uint32_t shfi_opcodes_of(enum ibv_qp_type type)
{
	return shfi_opcodes_of_type(type) & shfi_profile.opcodes;
}

/* The send_ops_flags of ibv_wr_*() equal the opcodes' bits, except atomic write and flush. */
static uint64_t send_ops_of(enum ibv_qp_type type)
{
	uint32_t opcodes = shfi_opcodes_of(type);
	uint64_t ops = opcodes & (IBV_QP_EX_WITH_TSO - 1);
	size_t tail = verbs_qp_tail_size();

	if ((opcodes & SHFI_OPCODE(ATOMIC_WRITE)) &&
	    tail > offsetof(struct verbs_qp_tail, wr_atomic_write))
		ops |= IBV_QP_EX_WITH_ATOMIC_WRITE;
	if ((opcodes & SHFI_OPCODE(FLUSH)) &&
	    tail > offsetof(struct verbs_qp_tail, wr_flush))
		ops |= IBV_QP_EX_WITH_FLUSH;
	return ops;
}

static int check_extensions(const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			 IBV_QP_INIT_ATTR_CREATE_FLAGS |
			 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	uint32_t flags = attr->qp_type == IBV_QPT_UD ?
				 IBV_QP_CREATE_BLOCK_SELF_MCAST_LB :
				 0;

	if (!shfi_is_qp_type(attr->qp_type) ||
	    !(shfi_profile.qp_types >> attr->qp_type & 1))
		return shfi_refuse(EOPNOTSUPP,
				   "create_qp: qp_type %d is not supported",
				   attr->qp_type);
	if (attr->comp_mask & ~known)
		return shfi_refuse(EOPNOTSUPP,
				   "create_qp: comp_mask %#x is not supported",
				   attr->comp_mask & ~known);
	if ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) &&
	    (attr->create_flags & ~flags))
		return shfi_refuse(
			EOPNOTSUPP,
			"create_qp: create_flags %#x are not supported",
			attr->create_flags & ~flags);
	if ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    (attr->send_ops_flags & ~send_ops_of(attr->qp_type)))
		return shfi_refuse(
			EOPNOTSUPP,
			"create_qp: send_ops_flags %#llx are not for this type of QP",
			(unsigned long long)(attr->send_ops_flags &
					     ~send_ops_of(attr->qp_type)));
	return attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ?
		       shfi_check_feature("create_qp, with send_ops_flags",
					  SHFI_HAS_WR_API) :
		       0;
}

static int check_belongs(struct ibv_context *context, const char *name,
			 struct ibv_context *owner)
{
	if (owner && shfi_session_of(owner) == shfi_session_of(context))
		return 0;
	return shfi_refuse(EINVAL,
			   "create_qp: %s is missing, or is of another context",
			   name);
}

#define CHECK_BELONGS(attr, field)     \
	check_belongs(context, #field, \
		      (attr)->field ? (attr)->field->context : NULL)
#define CHECK_CAP(attr, field, limit) \
	shfi_check_limit("create_qp", #field, (attr)->cap.field, limit)

static bool can_receive(struct ibv_context *context,
			const struct ibv_qp_init_attr_ex *attr)
{
	if (CHECK_BELONGS(attr, recv_cq))
		return false;
	if (!attr->srq)
		return !CHECK_CAP(attr, max_recv_wr, shfi_profile.max_qp_wr) &&
		       !CHECK_CAP(attr, max_recv_sge, shfi_profile.max_sge);
	if (to_shfi_srq(attr->srq)->xrcd)
		return shfi_refuse(
			false,
			"create_qp: srq is an XRC SRQ, which belongs to no QP");
	return !CHECK_BELONGS(attr, srq) &&
	       !shfi_check_owner(to_shfi_srq(attr->srq)->creator, "SRQ");
}

int shfi_check_init_attr(struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr)
{
	bool target = attr->qp_type == IBV_QPT_XRC_RECV;
	int err = check_extensions(attr);

	if (err)
		return err;
	if (!(attr->comp_mask &
	      (target ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD)))
		return shfi_refuse(EINVAL,
				   "create_qp: this type of QP needs %s",
				   target ? "xrcd" : "pd");
	if (target)
		return CHECK_BELONGS(attr, xrcd);
	if (CHECK_BELONGS(attr, pd) || CHECK_BELONGS(attr, send_cq) ||
	    CHECK_CAP(attr, max_send_wr, shfi_profile.max_qp_wr) ||
	    CHECK_CAP(attr, max_send_sge, shfi_profile.max_sge) ||
	    CHECK_CAP(attr, max_inline_data, shfi_profile.max_inline_data))
		return EINVAL;
	return attr->qp_type == IBV_QPT_XRC_SEND || can_receive(context, attr) ?
		       0 :
		       EINVAL;
}
