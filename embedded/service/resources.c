// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* What "rdma resource" shows: the members' contexts, objects and rdma_cm ids. */
#include <infiniband/verbs.h>

#include "../cm/cm.h"
#include "netlink.h"

/* One object, in the terms of its attributes. */
struct resource {
	struct shfi_member *member;
	uint32_t number;
	/* At most one of these describes it further. */
	const struct shfi_ledger_entry *object;
	const struct shfi_cm_id *id;
	struct shfi_qp_status status; /* of a QP */
};

struct kind {
	const char *name;
	int command, table, entry, number;
	enum shfi_kind in_ledger;
	void (*describe)(struct nlmsghdr *message,
			 const struct resource *resource);
};

typedef void visit_t(struct shfi_netlink_query *query, const struct kind *kind,
		     const struct resource *resource, uint64_t *count);

/* Handles are a member's own, so its serial number goes above them. */
static uint32_t number_of(const struct shfi_member *member, uint32_t handle)
{
	return member->serial * SHFI_MAX_HANDLES + handle;
}

static void put_context(struct nlmsghdr *message,
			const struct resource *resource)
{
	mnl_attr_put_u32(message, ATTR(RES_CTXN),
			 number_of(resource->member,
				   resource->object->context));
}

static void put_pd(struct nlmsghdr *message, const struct resource *resource)
{
	if (resource->object->pd)
		mnl_attr_put_u32(message, ATTR(RES_PDN),
				 number_of(resource->member,
					   resource->object->pd));
}

static void describe_pd(struct nlmsghdr *message, const struct resource *pd)
{
	mnl_attr_put_u64(message, ATTR(RES_USECNT), pd->object->users);
	put_context(message, pd);
}

static void describe_cq(struct nlmsghdr *message, const struct resource *cq)
{
	mnl_attr_put_u32(message, ATTR(RES_CQE), cq->object->size);
	describe_pd(message, cq);
}

static void describe_mr(struct nlmsghdr *message, const struct resource *mr)
{
	mnl_attr_put_u64(message, ATTR(RES_MRLEN), mr->object->size);
	put_pd(message, mr);
}

static void describe_srq(struct nlmsghdr *message, const struct resource *srq)
{
	mnl_attr_put_u8(message, ATTR(RES_TYPE), srq->object->type);
	put_pd(message, srq);
}

static void describe_qp(struct nlmsghdr *message, const struct resource *qp)
{
	if (qp->status.port)
		mnl_attr_put_u32(message, ATTR(PORT_INDEX), qp->status.port);
	if (qp->object->type != IBV_QPT_UD) {
		mnl_attr_put_u32(message, ATTR(RES_RQPN), qp->status.dest_qpn);
		mnl_attr_put_u32(message, ATTR(RES_RQ_PSN), qp->status.rq_psn);
	}
	mnl_attr_put_u32(message, ATTR(RES_SQ_PSN), qp->status.sq_psn);
	mnl_attr_put_u8(message, ATTR(RES_TYPE), qp->object->type);
	mnl_attr_put_u8(message, ATTR(RES_STATE), qp->status.state);
	put_pd(message, qp);
}

/* In the numbers of Linux's enum rdma_cm_state. */
static uint8_t state_of(const struct shfi_cm_id *id)
{
	static const uint8_t early[] = { [SHFI_CM_IDLE] = 0,
					 [SHFI_CM_BOUND] = 7,
					 [SHFI_CM_LISTENING] = 8,
					 [SHFI_CM_ADDRESSED] = 2,
					 [SHFI_CM_ROUTED] = 4 };

	if (id->state < ARRAY_SIZE(early))
		return early[id->state];
	return id->state <= SHFI_CM_DREQ_SENT ? 5 : 6;
}

static void put_address(struct nlmsghdr *message, int type,
			const union shfi_cm_address *address)
{
	struct sockaddr_storage storage = {};

	memcpy(&storage, address, sizeof(*address));
	if (address->family)
		mnl_attr_put(message, type, sizeof(storage), &storage);
}

static void describe_cm_id(struct nlmsghdr *message,
			   const struct resource *resource)
{
	const struct shfi_cm_id *id = resource->id;

	if (id->has_device)
		mnl_attr_put_u32(message, ATTR(PORT_INDEX),
				 shfi_cm_port_number(id));
	mnl_attr_put_u8(message, ATTR(RES_TYPE), id->qp_type);
	mnl_attr_put_u32(message, ATTR(RES_PS), id->port_space);
	mnl_attr_put_u8(message, ATTR(RES_STATE), state_of(id));
	put_address(message, ATTR(RES_SRC_ADDR), &id->source);
	put_address(message, ATTR(RES_DST_ADDR), &id->destination);
}

#define KIND(name, NAME, number)                                 \
	name, RDMA_NLDEV_CMD_RES_##NAME##_GET, ATTR(RES_##NAME), \
		ATTR(RES_##NAME##_ENTRY), ATTR(number)

static const struct kind kinds[] = {
	{ KIND("pd", PD, RES_PDN), SHFI_KIND_PD, describe_pd },
	{ KIND("cq", CQ, RES_CQN), SHFI_KIND_CQ, describe_cq },
	{ KIND("qp", QP, RES_LQPN), SHFI_KIND_QP, describe_qp },
	{ KIND("cm_id", CM_ID, RES_CM_IDN), SHFI_KIND_NONE, describe_cm_id },
	{ KIND("mr", MR, RES_MRN), SHFI_KIND_MR, describe_mr },
	{ KIND("ctx", CTX, RES_CTXN), SHFI_KIND_NONE, NULL },
	{ KIND("srq", SRQ, RES_SRQN), SHFI_KIND_SRQ, describe_srq },
};

/* Returns false if the object is not one of this kind and device. */
static bool read_object(const struct shfi_netlink_query *query,
			const struct kind *kind, uint32_t handle,
			struct resource *resource)
{
	const struct shfi_ledger_entry *object = resource->object;
	struct shfi_context *context =
		shfi_table_get(&resource->member->contexts, object->context);

	if (!context || context->fabric.device != &query->adapter->device)
		return false;
	if (kind->in_ledger != SHFI_KIND_QP) {
		resource->number = number_of(resource->member, handle);
		return object->kind == kind->in_ledger;
	}
	resource->number = object->qpn;
	return shfi_read_qp_status(resource->member, handle, object,
				   &resource->status);
}

static uint64_t visit_all(struct shfi_netlink_query *query,
			  const struct kind *kind, visit_t *visit)
{
	struct shfi_ledger_entry object;
	struct shfi_context *context;
	struct resource resource = {};
	uint64_t count = 0;
	uint32_t handle;

	if (kind->command == RDMA_NLDEV_CMD_RES_CTX_GET) {
		LIST_FOREACH(context, &query->adapter->contexts, entry)
			visit(query, kind,
			      &(struct resource){
				      .member = context->member,
				      .number = number_of(context->member,
							  context->number) },
			      &count);
	} else if (kind->command == RDMA_NLDEV_CMD_RES_CM_ID_GET) {
		shfi_cm_for_each_id(resource.member, handle, resource.id)
		{
			resource.number = number_of(resource.member, handle);
			if (resource.id->device == &query->adapter->device &&
			    (resource.id->has_device ||
			     resource.id->state == SHFI_CM_LISTENING))
				visit(query, kind, &resource, &count);
		}
	} else {
		resource.object = &object;
		TAILQ_FOREACH(resource.member, &shfi_members, entry)
			for (handle = 0; shfi_next_object(resource.member,
							  &handle, &object);
			     handle++)
				if (read_object(query, kind, handle, &resource))
					visit(query, kind, &resource, &count);
	}
	return count;
}

static void count_one(struct shfi_netlink_query *query, const struct kind *kind,
		      const struct resource *resource, uint64_t *count)
{
	++*count;
}

int shfi_netlink_summary(struct shfi_netlink_query *query)
{
	struct nlmsghdr *message = shfi_netlink_begin(query);
	struct nlattr *table = mnl_attr_nest_start(message, ATTR(RES_SUMMARY));

	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds);
	     kind++) {
		struct nlattr *entry =
			mnl_attr_nest_start(message, ATTR(RES_SUMMARY_ENTRY));

		mnl_attr_put_strz(message, ATTR(RES_SUMMARY_ENTRY_NAME),
				  kind->name);
		mnl_attr_put_u64(message, ATTR(RES_SUMMARY_ENTRY_CURR),
				 visit_all(query, kind, count_one));
		mnl_attr_nest_end(message, entry);
	}
	mnl_attr_nest_end(message, table);
	shfi_netlink_end(query, message);
	return 0;
}

/* A dump has the attributes in a table. The answer about a single resource has them bare. */
static void describe_one(struct shfi_netlink_query *query,
			 const struct kind *kind,
			 const struct resource *resource, uint64_t *count)
{
	struct nlattr *table = NULL, *entry = NULL;
	struct nlmsghdr *message;
	uint32_t wanted;

	if (!query->dumps &&
	    (!shfi_netlink_number(query, kind->number, &wanted) ||
	     wanted != resource->number))
		return;
	message = shfi_netlink_begin(query);
	if (query->dumps) {
		table = mnl_attr_nest_start(message, kind->table);
		entry = mnl_attr_nest_start(message, kind->entry);
	}
	mnl_attr_put_u32(message, kind->number, resource->number);
	mnl_attr_put_u32(message, ATTR(RES_PID),
			 resource->member->credentials.pid);
	if (kind->describe)
		kind->describe(message, resource);
	if (query->dumps) {
		mnl_attr_nest_end(message, entry);
		mnl_attr_nest_end(message, table);
	}
	shfi_netlink_end(query, message);
	++*count;
}

int shfi_netlink_resources(struct shfi_netlink_query *query)
{
	const struct kind *kind = kinds;

	while (kind->command != RDMA_NL_GET_OP(query->request->nlmsg_type))
		kind++;
	return visit_all(query, kind, describe_one) || query->dumps ? 0 :
								      -ENOENT;
}
