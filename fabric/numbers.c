// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Gives QPs their numbers, out of their owner's blocks. */
#include "fabric.h"

int shfi_numbers_add(struct shfi_numbers *numbers, __u32 type,
		     struct shfi_fabric_qp *qp)
{
	int err = shfi_table_add(&numbers->qps, qp, &qp->slot);
	__u32 *block;

	if (err)
		return err;
	block = &numbers->blocks[qp->slot / SHFI_QPN_BLOCK_SIZE];
	if (!*block)
		err = shfi_block_take(numbers, block);
	if (err) {
		shfi_table_remove(&numbers->qps, qp->slot);
		return err;
	}
	qp->owner = numbers;
	qp->type = type;
	qp->qpn = *block * SHFI_QPN_BLOCK_SIZE +
		  (qp->slot + numbers->rotation) % SHFI_QPN_BLOCK_SIZE;
	return 0;
}

static enum shfi_resource resource_of(__u32 type)
{
	return type == SHFI_QPT_SRQ ? SHFI_RESOURCE_SRQ : SHFI_RESOURCE_QP;
}

int shfi_numbers_add_charged(struct shfi_fabric_context *context,
			     struct shfi_numbers *numbers, __u32 type,
			     struct shfi_fabric_qp *qp)
{
	int err;

	if (type != SHFI_QPT_RC && type != SHFI_QPT_UC && type != SHFI_QPT_UD &&
	    type != SHFI_QPT_XRC_INITIATOR && type != SHFI_QPT_SRQ)
		return -EOPNOTSUPP;
	if (!numbers)
		return -EINVAL;
	err = shfi_fabric_charge(context, resource_of(type));
	if (err)
		return err;
	err = shfi_numbers_add(numbers, type, qp);
	if (err)
		shfi_fabric_uncharge(context, resource_of(type));
	return err;
}

void shfi_numbers_remove_charged(struct shfi_fabric_context *context,
				 struct shfi_fabric_qp *qp)
{
	shfi_fabric_uncharge(context, resource_of(qp->type));
	shfi_table_remove(&qp->owner->qps, qp->slot);
}

void shfi_numbers_destroy(struct shfi_numbers *numbers)
{
	for (__u32 run = 0; run < SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE; run++)
		if (numbers->blocks[run])
			shfi_block_give_back(numbers, &numbers->blocks[run]);
	shfi_table_destroy(&numbers->qps);
}
