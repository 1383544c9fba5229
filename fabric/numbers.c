// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* QP numbers. They are unique in the fabric, and go to their owners in blocks. */
#include "udp.h"

static void give_back_block(struct shfi_numbers *numbers, __u32 *block)
{
	if (*block)
		shfi_table_remove(&numbers->fabric->blocks, *block);
	*block = 0;
	shfi_quota_return(numbers->uid, SHFI_QUOTA_BLOCKS, 1);
}

static int take_block(struct shfi_numbers *numbers, __u32 *block)
{
	struct shfi_fabric *fabric = numbers->fabric;
	int err = shfi_quota_take(numbers->uid, SHFI_QUOTA_BLOCKS, 1);

	if (err)
		return err;
	err = shfi_table_add(&fabric->blocks, numbers, block);
	if (!err && numbers->endpoint && numbers->endpoint->rx_slot)
		err = shfi_udp_steer(fabric);
	if (err)
		give_back_block(numbers, block);
	return err;
}

int shfi_numbers_add(struct shfi_numbers *numbers, __u32 type,
		     struct shfi_fabric_qp *qp)
{
	int err = shfi_table_add(&numbers->qps, qp, &qp->slot);
	__u32 *block;

	if (err)
		return err;
	block = &numbers->blocks[qp->slot / SHFI_QPN_BLOCK_SIZE];
	if (!*block)
		err = take_block(numbers, block);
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

void shfi_numbers_destroy(struct shfi_numbers *numbers)
{
	for (__u32 run = 0; run < SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE; run++)
		if (numbers->blocks[run])
			give_back_block(numbers, &numbers->blocks[run]);
	shfi_table_destroy(&numbers->qps);
	shfi_file_put(numbers->memory);
}

struct shfi_fabric_endpoint *shfi_fabric_owner(struct shfi_fabric *fabric,
					       __u32 qpn)
{
	struct shfi_numbers *numbers =
		shfi_table_get(&fabric->blocks, qpn / SHFI_QPN_BLOCK_SIZE);

	return numbers && numbers->endpoint && numbers->endpoint->id ?
		       numbers->endpoint :
		       NULL;
}
