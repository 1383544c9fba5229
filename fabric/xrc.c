// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * XRC domains. A target QP belongs to no process, and its state is in the domain's shared memory.
 */
#include "fabric.h"

/* A domain counts as this many objects in the quota, as it has a file and a table of blocks. */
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
	shfi_file_put(xrcd->numbers.memory);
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
	/* The uverbs core passes no driver response for this QP type, so publish the block here. */
	run = qp->slot / SHFI_QPN_BLOCK_SIZE;
	shfi_memory_set(xrcd->numbers.memory,
			offsetof(struct shfi_xrcd_memory, blocks) +
				run * sizeof(__u32),
			xrcd->numbers.blocks[run]);
	return 0;
}

/*
 * The back end clears the slot, as only it knows of the last close, which may be a process's death.
 */
void shfi_fabric_remove_target(struct shfi_fabric_qp *qp)
{
	shfi_memory_set(qp->owner->memory,
			offsetof(struct shfi_xrcd_memory, slots[0].qpn) +
				qp->slot * sizeof(struct shfi_target_slot),
			0);
	shfi_table_remove(&qp->owner->qps, qp->slot);
	shfi_quota_return(qp->owner->uid, SHFI_QUOTA_QPS, 1);
}
