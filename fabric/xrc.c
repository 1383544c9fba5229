// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* XRC domains. Their target QPs belong to no process, and live in their memory. */
#include "fabric.h"

int shfi_fabric_open_xrcd(struct shfi_fabric *fabric,
			  struct shfi_fabric_xrcd *xrcd, __u32 uid)
{
	xrcd->uid = uid;
	xrcd->numbers.fabric = fabric;
	xrcd->numbers.qps = SHFI_TABLE(SHFI_QPN_BLOCK_SIZE, SHFI_TARGET_SLOTS,
				       SHFI_MAX_TARGETS);
	xrcd->numbers.memory = shfi_memory_create(
		"softhfi-xrcd", sizeof(struct shfi_xrcd_memory));
	return xrcd->numbers.memory ? 0 : -ENOMEM;
}

void shfi_fabric_close_xrcd(struct shfi_fabric_xrcd *xrcd)
{
	shfi_numbers_destroy(&xrcd->numbers);
}

int shfi_fabric_map_xrcd(struct shfi_fabric_xrcd *xrcd, struct shfi_call *call)
{
	if (call->uid != xrcd->uid)
		return -EACCES;
	call->memory = shfi_file_get(xrcd->numbers.memory);
	call->resp_size = sizeof(call->resp.attachment);
	return 0;
}

int shfi_fabric_add_target(struct shfi_fabric_xrcd *xrcd, __u32 uid,
			   struct shfi_fabric_qp *qp)
{
	__u32 run;
	int err;

	if (uid != xrcd->uid)
		return -EACCES;
	err = shfi_numbers_add(&xrcd->numbers, SHFI_QPT_XRC_TARGET, qp);
	if (err)
		return err;
	/* The uverbs core lets a driver say nothing in answer for this type. */
	run = qp->slot / SHFI_QPN_BLOCK_SIZE;
	shfi_memory_set(xrcd->numbers.memory,
			offsetof(struct shfi_xrcd_memory, blocks) +
				run * sizeof(__u32),
			xrcd->numbers.blocks[run]);
	return 0;
}

/* Only we know who was the last to close it, and that may have been by dying. */
void shfi_fabric_remove_target(struct shfi_fabric_qp *qp)
{
	shfi_memory_set(qp->owner->memory,
			offsetof(struct shfi_xrcd_memory, slots[0].qpn) +
				qp->slot * sizeof(struct shfi_target_slot),
			0);
	shfi_table_remove(&qp->owner->qps, qp->slot);
}
