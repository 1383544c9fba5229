// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The built-in SA's multicast groups. Under the built-in manager every multicast reaches every port,
 * so a join changes nothing. It only tells the member its group's LID, which follows from the MGID.
 */
#include "sa.h"

#define SCOPE_MASK 0x0f
#define JOIN_STATE_MASK 0x0f
/* What the MGIDs of IPoIB and of the SA have in common, whatever their scope. */
#define SIGNATURE_MASK 0xff000fff
#define SIGNATURE (SHFI_IPV4_GROUPS & SIGNATURE_MASK)

/* Groups may share a LID, as a datagram must match the GID too. */
static __u16 lid_of_group(const __u8 mgid[16])
{
	return SHFI_FIRST_MULTICAST_LID +
	       shfi_get_be(mgid + 14, 2) %
		       (SHFI_PERMISSIVE_LID - SHFI_FIRST_MULTICAST_LID);
}

/* Fills in what a member has left open. */
static void fill_in(struct shfi_member_record *record)
{
	if (!SHFI_GET(record->qkey))
		SHFI_PUT(record->qkey, SHFI_IPOIB_QKEY);
	if (!SHFI_GET(record->pkey))
		SHFI_PUT(record->pkey,
			 (shfi_get_be(record->mgid, 4) & SIGNATURE_MASK) ==
					 SIGNATURE ?
				 shfi_get_be(record->mgid + 4, 2) :
				 SHFI_DEFAULT_PKEY);
	record->mtu = SHFI_EXACTLY | SHFI_MTU_4096;
	record->rate = SHFI_EXACTLY | SHFI_RATE_100_GBPS;
	record->lifetime = SHFI_EXACTLY | SHFI_PACKET_LIFETIME;
	record->scope_and_state = (record->mgid[1] & SCOPE_MASK) << 4 |
				  (record->scope_and_state & JOIN_STATE_MASK);
}

static void offer_group(struct shfi_sa_query *query, const __u8 mgid[16],
			__u16 lid)
{
	struct shfi_member_record record = {};

	memcpy(record.mgid, mgid, sizeof(record.mgid));
	SHFI_PUT(record.mlid, lid);
	fill_in(&record);
	shfi_sa_offer(query, &record);
}

/* The broadcast group of the requester's first partition, and the groups that QPs are attached to. */
void shfi_sa_list_groups(struct shfi_sa_query *query)
{
	const struct shfi_fabric_group *group;
	__u8 broadcast[SHFI_GID_SIZE];
	__u32 index;

	shfi_broadcast_mgid(
		broadcast,
		query->requester == SHFI_NO_PORT ?
			SHFI_DEFAULT_PKEY :
			query->subnet->ports[query->requester].pkeys[0]);
	offer_group(query, broadcast, lid_of_group(broadcast));
	shfi_table_for_each(&query->fabric->groups, index, group)
		if (!shfi_gid_equals(group->gid, broadcast))
			offer_group(query, group->gid, group->lid);
}

void shfi_sa_confirm_member(struct shfi_sa_query *query)
{
	struct shfi_member_record record =
		*(const struct shfi_member_record *)query->request->data;

	if (!(query->components & SHFI_MEMBER_PKEY))
		SHFI_PUT(record.pkey, 0);
	if (!shfi_get_be(record.mgid, 8)) {
		shfi_begin_mgid(record.mgid, SHFI_ASSIGNED_GROUPS,
				SHFI_GET(record.pkey) ?: SHFI_DEFAULT_PKEY);
		shfi_put_be(record.mgid + 8, 8,
			    ++query->fabric->assigned_groups);
	}
	if (record.mgid[0] != 0xff) {
		query->status = SHFI_SA_REQUEST_INVALID;
		return;
	}
	SHFI_PUT(record.mlid, lid_of_group(record.mgid));
	fill_in(&record);
	query->components = 0;
	shfi_sa_offer(query, &record);
}
