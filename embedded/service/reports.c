// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads the members' ledgers, which they may be writing at the same time. */
#include <sys/param.h>

#include "service.h"

bool shfi_next_object(const struct shfi_member *member, uint32_t *handle,
		      struct shfi_ledger_entry *object)
{
	uint32_t end = member->ledger ? READ_ONCE(member->ledger->end) : 0;

	for (; *handle < MIN(end, (uint32_t)SHFI_MAX_HANDLES); ++*handle) {
		memcpy(object, &member->ledger->entries[*handle],
		       sizeof(*object));
		if (object->kind != SHFI_KIND_NONE && object->kind < SHFI_KINDS)
			return true;
	}
	return false;
}

bool shfi_read_qp_status(struct shfi_member *member, uint32_t handle,
			 const struct shfi_ledger_entry *qp,
			 struct shfi_qp_status *status)
{
	struct shfi_fabric_endpoint *endpoint =
		shfi_find_endpoint(member, qp->endpoint);
	const struct shfi_fabric_qp *target =
		shfi_created_target(member, handle);

	if (qp->kind == SHFI_KIND_TARGET && target)
		shfi_fabric_qp_status(target, status);
	else if (qp->kind == SHFI_KIND_QP && endpoint &&
		 qp->slot < SHFI_QP_SLOTS)
		shfi_fabric_qp_status(
			&(struct shfi_fabric_qp){ .owner = &endpoint->numbers,
						  .slot = qp->slot },
			status);
	else
		return false;
	return true;
}

/* The fabric checks the request, but knows no QPs. The cursor is a handle, and not a slot. */
int shfi_report_qps(struct shfi_call *call)
{
	struct shfi_qps_report *report = &call->resp.qps;
	int err = shfi_fabric_report_qps(&shfi_fabric, call);
	struct shfi_fabric_endpoint *endpoint =
		shfi_table_get(&shfi_fabric.endpoints, call->request.endpoint);
	struct shfi_ledger_entry qp;

	for (;
	     !err && report->count < SHFI_QPS_PER_REPORT &&
	     shfi_next_object(endpoint->watch->member, &report->next_slot, &qp);
	     report->next_slot++) {
		struct shfi_qp_report *entry = &report->qps[report->count];

		if (qp.kind != SHFI_KIND_QP ||
		    qp.endpoint != endpoint->watch->number ||
		    !shfi_read_qp_status(endpoint->watch->member,
					 report->next_slot, &qp,
					 &entry->status))
			continue;
		entry->qpn = qp.qpn;
		entry->type = qp.type;
		report->count++;
	}
	return err;
}
