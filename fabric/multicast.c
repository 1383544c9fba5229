// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Multicast groups. A sender asks for the members, and sends to each itself. */
#include "fabric.h"

static struct shfi_fabric_group *find_group(struct shfi_fabric *fabric,
					    const __u8 gid[16], __u16 lid)
{
	struct shfi_fabric_group *group;
	__u32 index;

	shfi_table_for_each(&fabric->groups, index, group)
		if (group->lid == lid &&
		    !memcmp(group->gid, gid, sizeof(group->gid)))
			break;
	return group;
}

static struct shfi_fabric_group *create_group(struct shfi_fabric *fabric,
					      const __u8 gid[16], __u16 lid)
{
	struct shfi_fabric_group *group = shfi_zalloc(sizeof(*group));

	if (!group)
		return NULL;
	if (shfi_table_add(&fabric->groups, group, &group->index)) {
		shfi_free(group);
		return NULL;
	}
	memcpy(group->gid, gid, sizeof(group->gid));
	group->lid = lid;
	return group;
}

/* Sets *@place to where @qpn is, or belongs, in the sorted members. Returns true if it is there. */
static bool locate(const struct shfi_fabric_group *group, __u32 qpn,
		   __u32 *place)
{
	const struct shfi_members_resp *members = &group->members;

	for (*place = 0; *place < members->count; ++*place)
		if (members->qpns[*place] >= qpn)
			return members->qpns[*place] == qpn;
	return false;
}

/* Invalidates every sender's cached member lists, before the call that made the change returns. */
static void announce_change(struct shfi_fabric *fabric)
{
	struct shfi_fabric_endpoint *endpoint;
	__u32 id;

	fabric->group_changes++;
	shfi_table_for_each(&fabric->endpoints, id, endpoint)
		shfi_memory_set(endpoint->numbers.memory,
				offsetof(struct shfi_endpoint_memory,
					 group_changes),
				fabric->group_changes);
}

static bool names_group(const struct shfi_fabric *fabric, const __u8 gid[16],
			__u16 lid)
{
	if (fabric->udp)
		return shfi_gid_is_multicast(gid) && !lid;
	return gid[0] == 0xff && lid >= SHFI_FIRST_MULTICAST_LID &&
	       lid != SHFI_PERMISSIVE_LID;
}

int shfi_fabric_attach(struct shfi_fabric_qp *qp, const __u8 gid[16], __u16 lid)
{
	struct shfi_fabric *fabric = qp->owner->fabric;
	struct shfi_members_resp *members;
	struct shfi_fabric_group *group;
	__u32 place;

	if (qp->type != SHFI_QPT_UD || !names_group(fabric, gid, lid))
		return -EINVAL;
	group = find_group(fabric, gid, lid) ?: create_group(fabric, gid, lid);
	if (!group)
		return -ENOMEM;
	if (locate(group, qp->qpn, &place))
		return 0;
	members = &group->members;
	if (members->count == SHFI_MAX_MEMBERS)
		return -ENOMEM;

	for (__u32 i = members->count++; i > place; i--)
		members->qpns[i] = members->qpns[i - 1];
	members->qpns[place] = qp->qpn;
	qp->groups++;
	announce_change(fabric);
	return 0;
}

static int leave(struct shfi_fabric_qp *qp, struct shfi_fabric_group *group)
{
	struct shfi_fabric *fabric = qp->owner->fabric;
	__u32 place;

	if (!group || !locate(group, qp->qpn, &place))
		return -EINVAL;
	for (group->members.count--; place < group->members.count; place++)
		group->members.qpns[place] = group->members.qpns[place + 1];
	if (!group->members.count) {
		shfi_table_remove(&fabric->groups, group->index);
		shfi_free(group);
	}
	qp->groups--;
	announce_change(fabric);
	return 0;
}

int shfi_fabric_detach(struct shfi_fabric_qp *qp, const __u8 gid[16], __u16 lid)
{
	return leave(qp, find_group(qp->owner->fabric, gid, lid));
}

void shfi_fabric_detach_all(struct shfi_fabric_qp *qp)
{
	struct shfi_fabric_group *group;
	__u32 index;

	if (qp->groups)
		shfi_table_for_each(&qp->owner->fabric->groups, index, group)
			leave(qp, group);
}

int shfi_fabric_list_members(struct shfi_fabric *fabric, struct shfi_call *call)
{
	struct shfi_fabric_group *group = find_group(
		fabric, call->request.group.gid, call->request.group.lid);

	if (group)
		call->resp.members = group->members;
	call->resp_size = sizeof(call->resp.members);
	return 0;
}
