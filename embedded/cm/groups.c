// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Multicast joins. A join only resolves the group's address; QPs become members by attaching. */
#include <infiniband/verbs.h>

#include "cm.h"

/* IPoIB's groups, with link-local scope, in the default partition. */
#define IPV4_GROUPS 0xff12401bffff0000ULL
#define IPV6_GROUPS 0xff12601bffff0000ULL
#define ASSIGNED_MASK 0xfff0ffff
#define ASSIGNED_GROUPS 0xff10a01b

/* The byte of the MGID that keeps the groups of the UDP port space apart from IPoIB's. */
#define SIGNATURE_BYTE 7

/* Leaves @mgid zero if the address asks for a new group. */
static void map_to_mgid(const struct shfi_cm_id *id,
			const union shfi_cm_address *address, uint8_t mgid[16])
{
	const uint8_t *host = shfi_cm_long_host(address)->s6_addr;

	if (shfi_cm_is_wildcard(address))
		return;
	if (address->family == AF_INET) {
		shfi_put_be(mgid, 8, IPV4_GROUPS);
		shfi_put_be(mgid + 8, 8,
			    ntohl(address->ipv4.sin_addr.s_addr) & 0x0fffffff);
	} else if (address->family == AF_INET6 &&
		   (shfi_get_be(host, 4) & ASSIGNED_MASK) != ASSIGNED_GROUPS) {
		shfi_put_be(mgid, 8, IPV6_GROUPS);
		memcpy(mgid + 6, host + 6, 10);
	} else {
		memcpy(mgid, host, 16);
		return;
	}
	if (id->port_space == RDMA_PS_UDP)
		mgid[SIGNATURE_BYTE] = 1;
}

/* On RoCE a group is named by its IP address. */
static int find_group(const struct shfi_cm_id *id,
		      const union shfi_cm_address *address,
		      struct ib_uverbs_ah_attr *attr)
{
	struct shfi_ip_route route;
	int err = shfi_cm_find_route(id, address, &route);

	shfi_cm_address_vector(id, &route, attr);
	if (id->device->ifindex)
		return shfi_gid_is_multicast(route.destination) ? err : -EINVAL;
	map_to_mgid(id, address, attr->grh.dgid);
	attr->dlid = shfi_group_lid(attr->grh.dgid);
	attr->is_global = true;
	return 0;
}

int shfi_cm_join(struct shfi_cm_id *id,
		 const struct rdma_ucm_join_mcast *request, uint32_t group)
{
	const union shfi_cm_address *address = (const void *)&request->addr;
	struct ib_uverbs_ah_attr attr = {};
	struct rdma_ucm_event_resp *event;
	int err;

	if (!id->has_device || id->qp_type != IBV_QPT_UD ||
	    (id->state != SHFI_CM_BOUND && id->state != SHFI_CM_ADDRESSED) ||
	    !shfi_cm_address_size(address) ||
	    request->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return -EINVAL;
	err = find_group(id, address, &attr);
	if (err)
		return err;
	event = shfi_cm_raise(id, SHFI_CM_MULTICAST_JOIN, 0);
	event->id = group;
	event->param.ud.qp_num = SHFI_MULTICAST_QPN;
	event->param.ud.qkey = id->qkey;
	event->param.ud.ah_attr = attr;
	return 0;
}
