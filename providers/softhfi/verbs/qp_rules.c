// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which QPs, and which changes to them, the InfiniBand specification allows. */
#include "verbs.h"

#define MAX_24_BITS 0xffffffU
#define MAX_TIMER_CODE 31
#define MAX_RETRIES 7

#define STATES (IBV_QPS_ERR + 1)

#define INIT_ATTRS \
	(IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY)
#define RETRY_ATTRS                                             \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)
#define RUNNING_ATTRS                                               \
	(IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | \
	 IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_RATE_LIMIT)

#define REQUESTER_ATTRS \
	(IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define RESPONDER_ATTRS (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define DATAGRAM_ATTRS                                                   \
	(IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY |  \
	 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_SQ_PSN | \
	 IBV_QP_RATE_LIMIT)

#define OPCODE(name) (1U << IBV_WR_##name)
#define UD_OPCODES (OPCODE(SEND) | OPCODE(SEND_WITH_IMM))
#define UC_OPCODES                                                       \
	(UD_OPCODES | OPCODE(RDMA_WRITE) | OPCODE(RDMA_WRITE_WITH_IMM) | \
	 OPCODE(LOCAL_INV) | OPCODE(BIND_MW) | OPCODE(SEND_WITH_INV))
#define RC_OPCODES                                                     \
	(UC_OPCODES | OPCODE(RDMA_READ) | OPCODE(ATOMIC_CMP_AND_SWP) | \
	 OPCODE(ATOMIC_FETCH_AND_ADD) | OPCODE(ATOMIC_WRITE) | OPCODE(FLUSH))

static const struct {
	int attrs; /* the attr_mask bits that apply to this type */
	uint32_t opcodes;
} types[] = {
	[IBV_QPT_RC] = { ~IBV_QP_QKEY, RC_OPCODES },
	[IBV_QPT_UC] = { ~(IBV_QP_QKEY | IBV_QP_TIMEOUT | REQUESTER_ATTRS |
			   RESPONDER_ATTRS),
			 UC_OPCODES },
	[IBV_QPT_UD] = { DATAGRAM_ATTRS, UD_OPCODES },
	[IBV_QPT_XRC_SEND] = { ~(IBV_QP_QKEY | RESPONDER_ATTRS), RC_OPCODES },
	[IBV_QPT_XRC_RECV] = { ~(IBV_QP_QKEY | REQUESTER_ATTRS), 0 },
};

/*
 * The attributes of each state transition. They are masked by types[].attrs for the QP's type. Any
 * state may also go to RESET, and any but RESET to ERR.
 */
static const struct transition {
	bool valid;
	int required;
	int optional;
} transitions[STATES][STATES] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = { true, INIT_ATTRS, 0 },
	[IBV_QPS_INIT][IBV_QPS_INIT] = { true, 0, INIT_ATTRS },
	[IBV_QPS_INIT][IBV_QPS_RTR] = { true,
					IBV_QP_AV | IBV_QP_PATH_MTU |
						IBV_QP_DEST_QPN |
						IBV_QP_RQ_PSN |
						IBV_QP_MAX_DEST_RD_ATOMIC |
						IBV_QP_MIN_RNR_TIMER,
					IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS |
						IBV_QP_PKEY_INDEX |
						IBV_QP_QKEY },
	[IBV_QPS_SQE][IBV_QPS_RTS] = { true, 0,
				       IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS |
					       IBV_QP_QKEY },
	[IBV_QPS_RTR][IBV_QPS_RTS] = { true, IBV_QP_SQ_PSN | RETRY_ATTRS,
				       IBV_QP_CUR_STATE | RUNNING_ATTRS },
	[IBV_QPS_RTS][IBV_QPS_RTS] = { true, 0,
				       IBV_QP_CUR_STATE | RUNNING_ATTRS },
	[IBV_QPS_RTS][IBV_QPS_SQD] = { true, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	[IBV_QPS_SQD][IBV_QPS_RTS] = { true, 0,
				       IBV_QP_CUR_STATE | RUNNING_ATTRS },
	[IBV_QPS_SQD][IBV_QPS_SQD] = { true, 0,
				       IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					       RETRY_ATTRS | RUNNING_ATTRS |
					       IBV_QP_AV |
					       IBV_QP_MAX_DEST_RD_ATOMIC },
};

static const char *const state_names[STATES] = { "RESET", "INIT", "RTR", "RTS",
						 "SQD",	  "SQE",  "ERR" };

struct attribute {
	int bit;
	const char *bit_name;
	const char *name;
	uint8_t offset, size;
	uint32_t min, max;
};

#define ATTRIBUTE(bit, field, min, max)                                       \
	{                                                                     \
		bit, #bit, #field, offsetof(struct ibv_qp_attr, field),       \
			sizeof(((struct ibv_qp_attr *)NULL)->field), min, max \
	}

static const struct attribute attributes[] = {
	ATTRIBUTE(IBV_QP_STATE, qp_state, 0, IBV_QPS_ERR),
	ATTRIBUTE(IBV_QP_CUR_STATE, cur_qp_state, 0, IBV_QPS_ERR),
	ATTRIBUTE(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify, 0,
		  UINT8_MAX),
	ATTRIBUTE(IBV_QP_ACCESS_FLAGS, qp_access_flags, 0, UINT32_MAX),
	ATTRIBUTE(IBV_QP_PKEY_INDEX, pkey_index, 0, SHFI_PKEY_TABLE_LEN - 1),
	ATTRIBUTE(IBV_QP_PORT, port_num, 1, SHFI_MAX_PORTS),
	ATTRIBUTE(IBV_QP_ALT_PATH, alt_pkey_index, 0, SHFI_PKEY_TABLE_LEN - 1),
	ATTRIBUTE(IBV_QP_ALT_PATH, alt_port_num, 1, SHFI_MAX_PORTS),
	ATTRIBUTE(IBV_QP_ALT_PATH, alt_timeout, 0, MAX_TIMER_CODE),
	ATTRIBUTE(IBV_QP_RATE_LIMIT, rate_limit, 0, SHFI_PORT_KBPS),
	ATTRIBUTE(IBV_QP_QKEY, qkey, 0, UINT32_MAX),
	ATTRIBUTE(IBV_QP_AV, ah_attr.dlid, 0, UINT16_MAX),
	ATTRIBUTE(IBV_QP_PATH_MTU, path_mtu, IBV_MTU_256, IBV_MTU_4096),
	ATTRIBUTE(IBV_QP_TIMEOUT, timeout, 0, MAX_TIMER_CODE),
	ATTRIBUTE(IBV_QP_RETRY_CNT, retry_cnt, 0, MAX_RETRIES),
	ATTRIBUTE(IBV_QP_RNR_RETRY, rnr_retry, 0, MAX_RETRIES),
	/* As in the kernel, a PSN's high bits are dropped and not refused. */
	ATTRIBUTE(IBV_QP_RQ_PSN, rq_psn, 0, UINT32_MAX),
	ATTRIBUTE(IBV_QP_SQ_PSN, sq_psn, 0, UINT32_MAX),
	ATTRIBUTE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, 0,
		  SHFI_MAX_RD_ATOMIC),
	ATTRIBUTE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, 0,
		  SHFI_MAX_RD_ATOMIC),
	ATTRIBUTE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 0, MAX_TIMER_CODE),
	ATTRIBUTE(IBV_QP_PATH_MIG_STATE, path_mig_state, IBV_MIG_MIGRATED,
		  IBV_MIG_ARMED),
	ATTRIBUTE(IBV_QP_DEST_QPN, dest_qp_num, 0, MAX_24_BITS),
};

static uint32_t value_of(const struct attribute *attribute,
			 const struct ibv_qp_attr *attr)
{
	const void *field = (const char *)attr + attribute->offset;

	if (attribute->size == sizeof(uint8_t))
		return *(const uint8_t *)field;
	if (attribute->size == sizeof(uint16_t))
		return *(const uint16_t *)field;
	return *(const uint32_t *)field;
}

static const char *name_one_of(int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (attributes[i].bit & mask)
			return attributes[i].bit_name;
	return "an unknown bit in attr_mask";
}

/* Some limits depend on the device. */
static uint32_t limit_of(const struct attribute *rule,
			 const struct shfi_session *session)
{
	if (rule->offset == offsetof(struct ibv_qp_attr, port_num) ||
	    rule->offset == offsetof(struct ibv_qp_attr, alt_port_num))
		return session->ports;
	if (rule->bit == IBV_QP_MAX_QP_RD_ATOMIC)
		return shfi_profile.max_qp_init_rd_atom;
	if (rule->bit == IBV_QP_MAX_DEST_RD_ATOMIC)
		return shfi_profile.max_qp_rd_atom;
	if (rule->bit == IBV_QP_PATH_MTU)
		return shfi_narrow_mtu(rule->max);
	return rule->bit == IBV_QP_PKEY_INDEX && session->is_roce ? 0 :
								    rule->max;
}

static int check_values(const struct ibv_qp *qp, const struct ibv_qp_attr *attr,
			int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		const struct attribute *rule = &attributes[i];
		uint32_t value,
			max = limit_of(rule, shfi_session_of(qp->context));

		if (!(mask & rule->bit))
			continue;
		value = value_of(rule, attr);
		if (value < rule->min || value > max)
			return shfi_refuse(
				EINVAL,
				"modify_qp %#x: %s is %u, not from %u to %u",
				qp->qp_num, rule->name, value, rule->min, max);
	}
	return 0;
}

static int check_migration(const struct ibv_qp *qp,
			   const struct ibv_qp_attr *attr, int mask)
{
	bool arms = (mask & IBV_QP_PATH_MIG_STATE) &&
		    attr->path_mig_state != IBV_MIG_MIGRATED;

	if ((arms || (mask & IBV_QP_ALT_PATH)) &&
	    (shfi_session_of(qp->context)->is_roce ||
	     qp->qp_type >= IBV_QPT_XRC_SEND))
		return shfi_refuse(
			EOPNOTSUPP,
			"modify_qp %#x: RoCE and XRC have no alternate paths",
			qp->qp_num);
	return 0;
}

uint32_t shfi_opcodes_of(enum ibv_qp_type type)
{
	return types[type].opcodes & shfi_profile.opcodes;
}

/* Drops what an XRC QP lacks, as the kernel lets initiator and target be given the same mask. */
int shfi_relevant_mask(enum ibv_qp_type type, int mask)
{
	return type >= IBV_QPT_XRC_SEND ?
		       mask & (types[type].attrs | IBV_QP_QKEY) :
		       mask;
}

/* The send_ops_flags of ibv_wr_*() equal the opcodes' bits, except atomic write and flush. */
static uint64_t send_ops_of(enum ibv_qp_type type)
{
	uint32_t opcodes = shfi_opcodes_of(type);
	uint64_t ops = opcodes & (IBV_QP_EX_WITH_TSO - 1);
	size_t tail = verbs_qp_tail_size();

	if ((opcodes & OPCODE(ATOMIC_WRITE)) &&
	    tail > offsetof(struct verbs_qp_tail, wr_atomic_write))
		ops |= IBV_QP_EX_WITH_ATOMIC_WRITE;
	if ((opcodes & OPCODE(FLUSH)) &&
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

	if (attr->qp_type >= ARRAY_SIZE(types) || !types[attr->qp_type].attrs ||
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

int shfi_check_modify(const struct ibv_qp *qp, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	int err = check_migration(qp, attr, mask);
	struct transition rule;
	int extra;

	if (err || (err = check_values(qp, attr, mask)))
		return err;
	if ((mask & IBV_QP_CUR_STATE) && attr->cur_qp_state != from)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: cur_qp_state is %s, but the QP is in %s",
			qp->qp_num, state_names[attr->cur_qp_state],
			state_names[from]);

	rule = transitions[from][to];
	rule.required &= types[qp->qp_type].attrs;
	rule.optional &= types[qp->qp_type].attrs;
	if (!rule.valid && to != IBV_QPS_RESET &&
	    (to != IBV_QPS_ERR || from == IBV_QPS_RESET))
		return shfi_refuse(EINVAL,
				   "modify_qp %#x: no QP can go from %s to %s",
				   qp->qp_num, state_names[from],
				   state_names[to]);
	if (rule.required & ~mask)
		return shfi_refuse(
			EINVAL, "modify_qp %#x: going from %s to %s needs %s",
			qp->qp_num, state_names[from], state_names[to],
			name_one_of(rule.required & ~mask));
	extra = mask & ~(rule.required | rule.optional | IBV_QP_STATE);
	if (extra)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: going from %s to %s does not allow %s",
			qp->qp_num, state_names[from], state_names[to],
			name_one_of(extra));
	return 0;
}

void shfi_merge_attr(struct ibv_qp_attr *to, const struct ibv_qp_attr *from,
		     int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (mask & attributes[i].bit)
			memcpy((char *)to + attributes[i].offset,
			       (const char *)from + attributes[i].offset,
			       attributes[i].size);
	if (mask & IBV_QP_AV)
		to->ah_attr = from->ah_attr;
	if (mask & IBV_QP_ALT_PATH)
		to->alt_ah_attr = from->alt_ah_attr;
}
