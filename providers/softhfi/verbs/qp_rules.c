// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Which changes to a QP the InfiniBand specification allows. */
#include "verbs.h"

#define MAX_24_BITS 0xffffffU
#define MAX_TIMER_CODE 31
#define MAX_RETRIES 7
#define MAX_SL 15

#define STATES (IBV_QPS_ERR + 1)

#define INIT_ATTRS (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RETRY_ATTRS                                             \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)
#define RUNNING_ATTRS                                                   \
	(IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_ALT_PATH | \
	 IBV_QP_PATH_MIG_STATE)
#define UNSUPPORTED_ATTRS (IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT)

/* Any state may also go to RESET, and any but RESET to ERR. */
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
						IBV_QP_PKEY_INDEX },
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
	ATTRIBUTE(IBV_QP_PORT, port_num, SHFI_PORT, SHFI_PORT),
	ATTRIBUTE(IBV_QP_QKEY, qkey, 0, UINT32_MAX),
	ATTRIBUTE(IBV_QP_AV, ah_attr.port_num, SHFI_PORT, SHFI_PORT),
	ATTRIBUTE(IBV_QP_AV, ah_attr.sl, 0, MAX_SL),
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
		  IBV_MIG_MIGRATED),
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

static int check_values(const struct ibv_qp *qp, const struct ibv_qp_attr *attr,
			int mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		const struct attribute *rule = &attributes[i];
		uint32_t value;

		if (!(mask & rule->bit))
			continue;
		value = value_of(rule, attr);
		if (value < rule->min || value > rule->max)
			return shfi_refuse(
				EINVAL,
				"modify_qp %#x: %s is %u, not from %u to %u",
				qp->qp_num, rule->name, value, rule->min,
				rule->max);
	}
	if ((mask & IBV_QP_AV) && attr->ah_attr.is_global &&
	    attr->ah_attr.grh.sgid_index)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: sgid_index is %u, and only 0 has a GID",
			qp->qp_num, attr->ah_attr.grh.sgid_index);
	return 0;
}

int shfi_check_modify(const struct ibv_qp *qp, enum ibv_qp_state from,
		      const struct ibv_qp_attr *attr, int mask)
{
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;
	int err = check_values(qp, attr, mask);
	struct transition rule;
	int extra;

	if (err)
		return err;
	if (mask & UNSUPPORTED_ATTRS)
		return shfi_refuse(
			EOPNOTSUPP,
			"modify_qp %#x: alternate paths and rate limits are not supported",
			qp->qp_num);
	if ((mask & IBV_QP_CUR_STATE) && attr->cur_qp_state != from)
		return shfi_refuse(
			EINVAL,
			"modify_qp %#x: cur_qp_state is %s, but the QP is in %s",
			qp->qp_num, state_names[attr->cur_qp_state],
			state_names[from]);

	rule = transitions[from][to];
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
}
