// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* XRC domains. Their target QPs belong to no process, and live in their memory. */
#include "fabric.h"

/* It has a file, and a table of blocks. */
#define XRCD_WEIGHT 64

int shfi_fabric_open_xrcd(struct shfi_fabric *fabric,
			  struct shfi_fabric_xrcd *xrcd, __u32 uid)
{
	int err = shfi_quota_take(uid, SHFI_QUOTA_OBJECTS, XRCD_WEIGHT);

	if (err)
		return err;
	xrcd->numbers.uid = uid;
	xrcd->numbers.fabric = fabric;
	xrcd->numbers.qps = SHFI_TABLE(SHFI_QPN_BLOCK_SIZE, SHFI_TARGET_SLOTS,
				       SHFI_MAX_TARGETS);
	xrcd->numbers.memory = shfi_memory_create(
		"softhfi-xrcd", sizeof(struct shfi_xrcd_memory));
	if (xrcd->numbers.memory)
		return 0;
	shfi_fabric_close_xrcd(xrcd);
	return -ENOMEM;
}

void shfi_fabric_close_xrcd(struct shfi_fabric_xrcd *xrcd)
{
	shfi_numbers_destroy(&xrcd->numbers);
	shfi_quota_return(xrcd->numbers.uid, SHFI_QUOTA_OBJECTS, XRCD_WEIGHT);
}

int shfi_fabric_map_xrcd(struct shfi_fabric_xrcd *xrcd, struct shfi_call *call)
{
	if (call->uid != xrcd->numbers.uid)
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

	if (uid != xrcd->numbers.uid)
		return -EACCES;
	err = shfi_quota_take(uid, SHFI_QUOTA_QPS, 1);
	if (err)
		return err;
	err = shfi_numbers_add(&xrcd->numbers, SHFI_QPT_XRC_TARGET, qp);
	if (err) {
		shfi_quota_return(uid, SHFI_QUOTA_QPS, 1);
		return err;
	}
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
	shfi_quota_return(qp->owner->uid, SHFI_QUOTA_QPS, 1);
}
