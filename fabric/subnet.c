// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "subnet.h"

#include "fabric.h"

#define REVERSIBLE 0x80

/* Link-local scope, and the signature of a name that the administrator chose. */
#define ASSIGNED_GROUP_PREFIX 0xff12a01bffff0000ULL

bool shfi_fabric_has_gid(const struct shfi_fabric *fabric, const __u8 gid[16])
{
	__u8 own[16];

	shfi_fabric_gid(fabric, 0, own);
	return !memcmp(gid, own, sizeof(own));
}

void shfi_fabric_path(const struct shfi_fabric *fabric,
		      struct shfi_path_record *path)
{
	shfi_fabric_gid(fabric, 0, path->dgid);
	shfi_fabric_gid(fabric, 0, path->sgid);
	SHFI_PUT(path->dlid, SHFI_LID);
	SHFI_PUT(path->slid, SHFI_LID);
	SHFI_PUT(path->pkey, SHFI_DEFAULT_PKEY);
	path->reversible_and_count = REVERSIBLE;
	path->mtu = SHFI_EXACTLY | SHFI_MTU_4096;
	path->rate = SHFI_EXACTLY | SHFI_RATE_100_GBPS;
	path->lifetime = SHFI_EXACTLY | SHFI_PACKET_LIFETIME;
}

/* Groups may share a LID, as a datagram must match the GID too. */
__u16 shfi_group_lid(__u8 mgid[16])
{
	static __u64 assigned;

	if (!shfi_get_be(mgid, 8)) {
		shfi_put_be(mgid, 8, ASSIGNED_GROUP_PREFIX);
		shfi_put_be(mgid + 8, 8, ++assigned);
	}
	return SHFI_FIRST_MULTICAST_LID +
	       shfi_get_be(mgid + 14, 2) %
		       (SHFI_PERMISSIVE_LID - SHFI_FIRST_MULTICAST_LID);
}
