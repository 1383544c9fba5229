// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "subnet.h"

#include "fabric.h"

#define REVERSIBLE 0x80

/* Link-local scope, and the signature of an MGID that the SA has assigned. */
#define ASSIGNED_GROUP_PREFIX 0xff12a01bffff0000ULL

void shfi_fabric_path(const struct shfi_fabric_device *device,
		      struct shfi_path_record *path)
{
	shfi_device_gid(device, SHFI_PORT, 0, path->dgid);
	shfi_device_gid(device, SHFI_PORT, 0, path->sgid);
	SHFI_PUT(path->dlid, SHFI_LID_OF(device));
	SHFI_PUT(path->slid, SHFI_LID_OF(device));
	SHFI_PUT(path->pkey, SHFI_DEFAULT_PKEY);
	path->reversible_and_count = REVERSIBLE;
	path->mtu = SHFI_EXACTLY | device->mtu;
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
