// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns the kernel's address vectors into the provider's. */
#include <common/log.h>
#include <providers/softhfi/core/routes.h>

#include "endpoint.h"

/*
 * As SHFI_FIND_PATH does, but that takes a mutex, and a datagram may be posted in any context. The
 * endpoint's memory has a copy of the addresses.
 */
static int find_path(const struct shfi_network *network, u8 sgid_index,
		     const u8 *dgid, struct shfi_path_resp *path)
{
	const struct shfi_ip_address *source = NULL;

	*path = (struct shfi_path_resp){};
	for (u32 slot = 0; slot < SHFI_MAX_ADDRESSES; slot++) {
		const struct shfi_ip_address *address =
			&network->addresses[slot];

		if (address->device == network->device &&
		    address->gid_index == sgid_index) {
			source = address;
			path->source = slot;
		}
		path->is_local |= address->device &&
				  shfi_gid_equals(address->gid, dgid);
	}
	if (!source || shfi_gid_is_ipv4(source->gid) != shfi_gid_is_ipv4(dgid))
		return shfi_refuse(
			EINVAL, "sgid_index %u has no GID of dgid's IP version",
			sgid_index);
	return 0;
}

/* The core has checked the port, and that RoCE has a GRH. */
int shfi_kendpoint_resolve(const struct shfi_kendpoint *kep,
			   const struct rdma_ah_attr *attr,
			   struct shfi_address *address)
{
	const struct shfi_network *network = &kep->endpoint.memory->network;
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	struct shfi_path_resp path;
	int err;

	*address = (struct shfi_address){
		.route.class_and_flow =
			grh->traffic_class << 20 |
			(grh->flow_label & IB_GRH_FLOWLABEL_MASK),
		.route.hop_limit = grh->hop_limit,
		.route.source = rdma_ah_get_path_bits(attr),
		.dlid = rdma_ah_get_dlid(attr),
		.rate = shfi_static_rate(
			ib_rate_to_mbps(rdma_ah_get_static_rate(attr))),
		.sl = rdma_ah_get_sl(attr),
		.global = rdma_ah_get_ah_flags(attr) & IB_AH_GRH,
	};
	memcpy(address->route.dgid, grh->dgid.raw, sizeof(address->route.dgid));
	shfi_aim_in_subnet(address);
	if (!network->device)
		return 0;
	err = find_path(network, grh->sgid_index, grh->dgid.raw, &path);
	shfi_aim_by_ip(address, &path);
	return err;
}
