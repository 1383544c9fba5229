// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * A minimal SA, which answers PathRecord and MCMemberRecord requests. It keeps no state, because
 * fabric/multicast.c tracks the members of each group.
 */
#include <rdma/ib_sa.h>

#include "../fabric/subnet.h"
#include "management.h"

#define STATUS_NO_RECORDS 0x0300

struct member_record {
	u8 mgid[16];
	u8 port_gid[16];
	u8 qkey[4];
	u8 mlid[2];
	u8 mtu;
	u8 traffic_class;
	u8 pkey[2];
	u8 rate;
	u8 lifetime;
};

static u16 answer_path(const struct shfi_fabric_device *device,
		       struct shfi_path_record *path)
{
	if (shfi_device_find_gid(device, path->dgid) < 0)
		return STATUS_NO_RECORDS;
	shfi_fabric_path(device, path);
	return 0;
}

static u16 answer_member(struct member_record *member)
{
	SHFI_PUT(member->mlid, shfi_group_lid(member->mgid));
	if (!SHFI_GET(member->qkey))
		SHFI_PUT(member->qkey, SHFI_IPOIB_QKEY);
	SHFI_PUT(member->pkey, SHFI_DEFAULT_PKEY);
	member->mtu = SHFI_EXACTLY | SHFI_MTU_4096;
	member->rate = SHFI_EXACTLY | SHFI_RATE_100_GBPS;
	member->lifetime = SHFI_EXACTLY | SHFI_PACKET_LIFETIME;
	return 0;
}

void shfi_sa_respond(const struct shfi_fabric_device *device,
		     struct ib_sa_mad *mad)
{
	struct ib_mad_hdr *header = &mad->mad_hdr;
	u16 attribute = be16_to_cpu(header->attr_id);
	u16 status = IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
	u8 method = header->method;

	if (method & IB_MGMT_METHOD_RESP)
		return;
	if (attribute == IB_SA_ATTR_PATH_REC && method == IB_MGMT_METHOD_GET)
		status = answer_path(device,
				     (struct shfi_path_record *)mad->data);
	else if (attribute == IB_SA_ATTR_MC_MEMBER_REC &&
		 (method == IB_MGMT_METHOD_SET ||
		  method == IB_SA_METHOD_DELETE))
		status = answer_member((struct member_record *)mad->data);
	header->status = cpu_to_be16(status);
	header->method = method == IB_MGMT_METHOD_SET ?
				 IB_MGMT_METHOD_GET_RESP :
				 method | IB_MGMT_METHOD_RESP;
}
