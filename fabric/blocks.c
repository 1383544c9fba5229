// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* QP numbers are unique in the fabric, and go to their owners in blocks. */
#include "udp.h"

void shfi_block_give_back(struct shfi_numbers *numbers, __u32 *block)
{
	if (*block)
		shfi_table_remove(&numbers->fabric->blocks, *block);
	*block = 0;
	shfi_quota_return(numbers->uid, SHFI_QUOTA_BLOCKS, 1);
}

static int add_free_block(struct shfi_numbers *numbers, __u32 *block)
{
	struct shfi_fabric *fabric = numbers->fabric;

	for (int tries = 0; tries < SHFI_QPN_BLOCKS; tries++) {
		int err = shfi_table_add(&fabric->blocks, numbers, block);

		if (err || !fabric->is_block_reserved ||
		    !fabric->is_block_reserved(*block))
			return err;
		shfi_table_remove(&fabric->blocks, *block);
		*block = 0;
	}
	return -ENOMEM;
}

int shfi_block_take(struct shfi_numbers *numbers, __u32 *block)
{
	struct shfi_fabric *fabric = numbers->fabric;
	int err = shfi_quota_take(numbers->uid, SHFI_QUOTA_BLOCKS, 1);

	if (err)
		return err;
	err = add_free_block(numbers, block);
	if (!err && numbers->endpoint && numbers->endpoint->rx_slot)
		err = shfi_udp_steer(fabric);
	if (err)
		shfi_block_give_back(numbers, block);
	return err;
}

int shfi_block_restore(struct shfi_numbers *numbers, __u32 *block, __u32 number)
{
	int err = shfi_quota_take(numbers->uid, SHFI_QUOTA_BLOCKS, 1);

	if (err)
		return err;
	err = shfi_table_put(&numbers->fabric->blocks, numbers, number);
	if (err)
		shfi_block_give_back(numbers, block);
	else
		*block = number;
	return err;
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
