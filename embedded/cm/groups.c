// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Multicast joins. On InfiniBand the SA gives the group's address, and has the switches bring its
 * packets to the port. QPs become members by attaching.
 */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "cm.h"

#define ASSIGNED_MASK 0xfff0ffff
/* The byte of the MGID that keeps the groups of the UDP port space apart from IPoIB's. */
#define SIGNATURE_BYTE 3

#define JOIN_TIMEOUT_MS 3000
#define BUCKETS 256

#define MEMBERSHIP \
	(SHFI_MEMBER_MGID | SHFI_MEMBER_PORT_GID | SHFI_MEMBER_JOIN_STATE)

struct shfi_cm_join {
	LIST_ENTRY(shfi_cm_join) of_id, of_bucket;
	struct shfi_cm_id *id;
	uint32_t handle; /* the member's */
	bool is_joined; /* and in a bucket */
	struct shfi_member_record record;
	struct shfi_sa_request request;
};

/* A port is a member for as long as any of its ids is, so these are hashed by MGID. */
static LIST_HEAD(, shfi_cm_join) joined[BUCKETS];

static unsigned int bucket_of(const struct shfi_cm_join *join)
{
	return (join->record.mgid[15] + 31U * join->record.mgid[14]) % BUCKETS;
}

/* Leaves @mgid zero if the address asks for a new group. */
static void map_to_mgid(const struct shfi_cm_id *id,
			const union shfi_cm_address *address, uint8_t mgid[16])
{
	const uint8_t *host = shfi_cm_long_host(address)->s6_addr;

	if (shfi_cm_is_wildcard(address))
		return;
	if (address->family == AF_INET) {
		shfi_begin_mgid(mgid, SHFI_IPV4_GROUPS, shfi_cm_pkey(id));
		shfi_put_be(mgid + 8, 8,
			    ntohl(address->ipv4.sin_addr.s_addr) & 0x0fffffff);
	} else if (address->family == AF_INET6 &&
		   (shfi_get_be(host, 4) & ASSIGNED_MASK) !=
			   (SHFI_ASSIGNED_GROUPS & ASSIGNED_MASK)) {
		shfi_begin_mgid(mgid, SHFI_IPV6_GROUPS, shfi_cm_pkey(id));
		memcpy(mgid + 6, host + 6, 10);
	} else {
		memcpy(mgid, host, 16);
		return;
	}
	if (id->port_space == RDMA_PS_UDP)
		mgid[SIGNATURE_BYTE] = 1;
}

static struct rdma_ucm_ud_param *raise_for(struct shfi_cm_id *id,
					   uint32_t handle, int err)
{
	struct rdma_ucm_event_resp *event = shfi_cm_raise(
		id, err ? SHFI_CM_MULTICAST_ERROR : SHFI_CM_MULTICAST_JOIN,
		err);

	event->id = handle;
	event->param.ud.qp_num = SHFI_MULTICAST_QPN;
	event->param.ud.qkey = id->qkey;
	return &event->param.ud;
}

static void on_joined(struct shfi_sa_request *request, int err,
		      const void *answer)
{
	struct shfi_cm_join *join =
		container_of(request, struct shfi_cm_join, request);
	struct ib_uverbs_ah_attr *attr =
		&raise_for(join->id, join->handle, err)->ah_attr;
	const struct shfi_member_record *record = answer;

	if (err)
		return;
	memcpy(join->record.mgid, record->mgid, sizeof(record->mgid));
	join->is_joined = true;
	LIST_INSERT_HEAD(&joined[bucket_of(join)], join, of_bucket);
	*attr = (struct ib_uverbs_ah_attr){
		.grh = { .flow_label = SHFI_GET(record->sl_and_flow_label) &
				       0xfffff,
			 .hop_limit = record->hop_limit,
			 .traffic_class = record->traffic_class },
		.dlid = SHFI_GET(record->mlid),
		.sl = record->sl_and_flow_label[0] >> 4,
		.static_rate = record->rate & SHFI_SELECTED_VALUE,
		.is_global = true,
		.port_num = shfi_cm_port_number(join->id),
	};
	memcpy(attr->grh.dgid, record->mgid, sizeof(record->mgid));
}

static void tell_sa(struct shfi_cm_join *join, uint8_t method,
		    uint64_t components, struct shfi_sa_request *request)
{
	shfi_sa_send(
		&(struct shfi_sa_question){ .port = join->id->port,
					    .method = method,
					    .attribute = SHFI_MEMBER_RECORD,
					    .components = components,
					    .record = &join->record,
					    .size = sizeof(join->record),
					    .timeout_ms = JOIN_TIMEOUT_MS },
		request);
}

static int join_by_sa(struct shfi_cm_id *id,
		      const struct rdma_ucm_join_mcast *request,
		      uint32_t handle)
{
	struct shfi_cm_join *join = id->user->join_count < SHFI_CM_MAX_IDS ?
					    calloc(1, sizeof(*join)) :
					    NULL;

	if (!join)
		return -ENOMEM;
	id->user->join_count++;
	join->id = id;
	join->handle = handle;
	join->request.done = on_joined;
	LIST_INSERT_HEAD(&id->joins, join, of_id);
	map_to_mgid(id, (const void *)&request->addr, join->record.mgid);
	shfi_port_gid(&shfi_fabric.subnet->ports[id->port],
		      join->record.port_gid);
	SHFI_PUT(join->record.qkey, id->qkey);
	SHFI_PUT(join->record.pkey, shfi_cm_pkey(id) | SHFI_FULL_MEMBER);
	join->record.scope_and_state =
		request->join_flags == RDMA_MC_JOIN_FLAG_FULLMEMBER ?
			SHFI_JOINS_FULLY :
			SHFI_JOINS_TO_SEND;
	/* With these, the SA can create the group. */
	tell_sa(join, SHFI_MAD_SET,
		MEMBERSHIP | SHFI_MEMBER_QKEY | SHFI_MEMBER_PKEY |
			SHFI_MEMBER_SL | SHFI_MEMBER_FLOW_LABEL |
			SHFI_MEMBER_TRAFFIC_CLASS,
		&join->request);
	return 0;
}

/* On RoCE a group is named by its IP address. */
static int join_by_address(struct shfi_cm_id *id,
			   const union shfi_cm_address *address,
			   uint32_t handle)
{
	struct shfi_ip_route route;
	int err = shfi_cm_find_route(id, address, &route);

	if (err || !shfi_gid_is_multicast(route.destination))
		return shfi_gid_is_multicast(route.destination) ? err : -EINVAL;
	shfi_cm_address_vector(id, &route, &raise_for(id, handle, 0)->ah_attr);
	return 0;
}

int shfi_cm_join(struct shfi_cm_id *id,
		 const struct rdma_ucm_join_mcast *request, uint32_t group)
{
	const union shfi_cm_address *address = (const void *)&request->addr;

	if (!id->has_device || id->qp_type != IBV_QPT_UD ||
	    (id->state != SHFI_CM_BOUND && id->state != SHFI_CM_ADDRESSED) ||
	    !shfi_cm_address_size(address) ||
	    request->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED)
		return -EINVAL;
	return id->ifindex ? join_by_address(id, address, group) :
			     join_by_sa(id, request, group);
}

static bool has_fellow(const struct shfi_cm_join *join)
{
	const struct shfi_cm_join *other;

	LIST_FOREACH(other, &joined[bucket_of(join)], of_bucket)
		if (other->id->port == join->id->port &&
		    other->record.scope_and_state ==
			    join->record.scope_and_state &&
		    shfi_gid_equals(other->record.mgid, join->record.mgid))
			break;
	return other;
}

static void leave(struct shfi_cm_join *join)
{
	/* The SA may yet act on a join that it has not answered. */
	bool may_be_member = join->is_joined || join->request.transaction;

	shfi_sa_cancel(&join->request);
	if (join->is_joined)
		LIST_REMOVE(join, of_bucket);
	if (may_be_member && !has_fellow(join))
		tell_sa(join, SHFI_MAD_DELETE, MEMBERSHIP, NULL);
	join->id->user->join_count--;
	LIST_REMOVE(join, of_id);
	free(join);
}

void shfi_cm_leave(struct shfi_cm_id *id, uint32_t group)
{
	struct shfi_cm_join *join, *next;

	for (join = LIST_FIRST(&id->joins); join; join = next) {
		next = LIST_NEXT(join, of_id);
		if (group && join->handle != group)
			continue;
		leave(join);
		if (group)
			return;
	}
}

/* As in Linux, the SA is taken to have forgotten the port's memberships, and the application has to join again. */
void shfi_cm_follow_port(uint32_t port, uint32_t events)
{
	struct shfi_cm_join *join, *next;

	if (!(events & (1U << IBV_EVENT_PORT_ERR | 1U << IBV_EVENT_LID_CHANGE |
			1U << IBV_EVENT_CLIENT_REREGISTER)))
		return;
	for (unsigned int bucket = 0; bucket < BUCKETS; bucket++) {
		for (join = LIST_FIRST(&joined[bucket]); join; join = next) {
			next = LIST_NEXT(join, of_bucket);
			if (join->id->port != port)
				continue;
			LIST_REMOVE(join, of_bucket);
			join->is_joined = false;
			raise_for(join->id, join->handle, -ENETRESET);
		}
	}
}
