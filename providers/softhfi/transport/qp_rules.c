// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "qp_rules.h"

#include <common/log.h>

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

#define UD_OPCODES (SHFI_OPCODE(SEND) | SHFI_OPCODE(SEND_WITH_IMM))
#define UC_OPCODES                                                   \
	(UD_OPCODES | SHFI_OPCODE(RDMA_WRITE) |                      \
	 SHFI_OPCODE(RDMA_WRITE_WITH_IMM) | SHFI_OPCODE(LOCAL_INV) | \
	 SHFI_OPCODE(BIND_MW) | SHFI_OPCODE(SEND_WITH_INV))
#define RC_OPCODES                                                             \
	(UC_OPCODES | SHFI_OPCODE(RDMA_READ) |                                 \
	 SHFI_OPCODE(ATOMIC_CMP_AND_SWP) | SHFI_OPCODE(ATOMIC_FETCH_AND_ADD) | \
	 SHFI_OPCODE(ATOMIC_WRITE) | SHFI_OPCODE(FLUSH))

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

struct attribute_rule {
	int bit;
	const char *bit_name;
	const char *name;
	uint16_t offset, size;
	uint32_t min, max;
};

#define ATTRIBUTE(bit, field, min, max)                                       \
	{                                                                     \
		bit, #bit, #field, offsetof(struct ibv_qp_attr, field),       \
			sizeof(((struct ibv_qp_attr *)NULL)->field), min, max \
	}

static const struct attribute_rule attributes[] = {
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
	ATTRIBUTE(IBV_QP_AV, ah_attr.sl, 0, UINT8_MAX),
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

static uint32_t value_of(const struct attribute_rule *attribute,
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
static uint32_t limit_of(const struct attribute_rule *rule,
			 const struct shfi_qp_traits *qp)
{
	if (rule->offset == offsetof(struct ibv_qp_attr, port_num) ||
	    rule->offset == offsetof(struct ibv_qp_attr, alt_port_num))
		return qp->ports;
	if (rule->bit == IBV_QP_MAX_QP_RD_ATOMIC)
		return qp->max_rd_atomic;
	if (rule->bit == IBV_QP_MAX_DEST_RD_ATOMIC)
		return qp->max_dest_rd_atomic;
	if (rule->bit == IBV_QP_PATH_MTU)
		return qp->mtu;
	return rule->bit == IBV_QP_PKEY_INDEX && qp->is_roce ? 0 : rule->max;
}

static int check_values(const struct shfi_qp_traits *qp,
			const struct ibv_qp_attr *attr, int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		const struct attribute_rule *rule = &attributes[i];
		uint32_t value, max = limit_of(rule, qp);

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

static int check_migration(const struct shfi_qp_traits *qp,
			   const struct ibv_qp_attr *attr, int mask)
{
	bool arms = (mask & IBV_QP_PATH_MIG_STATE) &&
		    attr->path_mig_state != IBV_MIG_MIGRATED;

	if ((arms || (mask & IBV_QP_ALT_PATH)) &&
	    (qp->is_roce || qp->qp_type >= IBV_QPT_XRC_SEND))
		return shfi_refuse(
			EOPNOTSUPP,
			"modify_qp %#x: RoCE and XRC have no alternate paths",
			qp->qp_num);
	return 0;
}

bool shfi_is_qp_type(enum ibv_qp_type type)
{
	return type < ARRAY_SIZE(types) && types[type].attrs;
}

uint32_t shfi_opcodes_of_type(enum ibv_qp_type type)
{
	return types[type].opcodes;
}

int shfi_relevant_mask(enum ibv_qp_type type, int mask)
{
	return type >= IBV_QPT_XRC_SEND ?
		       mask & (types[type].attrs | IBV_QP_QKEY) :
		       mask;
}

int shfi_check_modify(const struct shfi_qp_traits *qp, enum ibv_qp_state from,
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

static void merge_attr(struct ibv_qp_attr *to, const struct ibv_qp_attr *from,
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

enum ibv_qp_state shfi_update_attr(struct ibv_qp_attr *attr,
				   enum ibv_qp_state old,
				   struct shfi_qp_status *status,
				   const struct ibv_qp_attr *change, int mask)
{
	enum ibv_qp_state state = mask & IBV_QP_STATE ? change->qp_state : old;

	if (state == IBV_QPS_RESET)
		*attr = (struct ibv_qp_attr){};
	else if (old != IBV_QPS_SQD)
		attr->en_sqd_async_notify = 0;
	merge_attr(attr, change, mask);
	status->port = attr->port_num;
	status->dest_qpn = attr->dest_qp_num;
	status->rq_psn = attr->rq_psn & SHFI_PSN_MASK;
	status->sq_psn = attr->sq_psn & SHFI_PSN_MASK;
	return state;
}
