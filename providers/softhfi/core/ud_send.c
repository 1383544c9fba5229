// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Finds the channel for each datagram of a UD QP, and for each copy of a multicast. */
#include <common/log.h>

#include "../transport/ud.h"
#include "deferred.h"
#include "routes.h"

/* One copy of a request, on its way to one QP. */
struct copy {
	uint32_t position;
	uint32_t cursor; /* of a multicast: the last member that has had it */
	struct shfi_address address;
	uint32_t dest_qp; /* of a multicast: zero once all the members on this host have had it */
};

static bool is_multicast(const struct shfi_address *address)
{
	return address->reach == SHFI_REACHES_GROUP;
}

/* The member of a group with the lowest number above @after, or zero. */
static uint32_t next_member(struct shfi_endpoint *endpoint,
			    const struct shfi_address *address, uint32_t after)
{
	struct shfi_known_group *known =
		&endpoint->groups[(address->dlid ^ address->route.dgid[15]) %
				  SHFI_KNOWN_GROUPS];
	struct shfi_control request = { .op = SHFI_LIST_MEMBERS,
					.group.lid = address->dlid };
	/* Acquire: pairs with shfi_memory_write(). A change during the command is seen next time. */
	uint32_t changes = LOAD_ACQUIRE(endpoint->memory->group_changes),
		 next = 0;
	struct shfi_members_resp members;

	memcpy(request.group.gid, address->route.dgid,
	       sizeof(request.group.gid));
	shfi_lock(&endpoint->groups_lock);
	if (known->changes != changes ||
	    memcmp(&known->group, &request.group, sizeof(known->group)) != 0) {
		shfi_unlock(&endpoint->groups_lock);
		if (shfi_endpoint_control(endpoint, request,
					  SHFI_BUFFER(members)))
			return 0;
		shfi_lock(&endpoint->groups_lock);
		*known = (struct shfi_known_group){ request.group, changes,
						    members };
	}
	for (uint32_t i = 0;
	     i < MIN(known->members.count, (uint32_t)SHFI_MAX_MEMBERS) && !next;
	     i++)
		if (known->members.qpns[i] > after)
			next = known->members.qpns[i];
	shfi_unlock(&endpoint->groups_lock);
	return next;
}

/* With the QP locked. Returns the request, or NULL if there is nothing to send yet. */
static struct shfi_send_wqe *plan_copy(struct shfi_qp *qp, struct copy *copy)
{
	struct shfi_send_wqe *wqe = shfi_ud_next(qp);

	if (wqe)
		*copy = (struct copy){ qp->sq.tail, wqe->ud.cursor,
				       wqe->ud.address, wqe->ud.dest_qp };
	return wqe;
}

/* A multicast goes to each member on this host, and last to the other hosts. */
static struct shfi_channel *lock_channel(struct shfi_qp *qp, struct copy *copy)
{
	if (is_multicast(&copy->address)) {
		copy->dest_qp =
			next_member(qp->endpoint, &copy->address, copy->cursor);
		if (qp->blocks_own_multicasts && copy->dest_qp == qp->qp_num)
			return NULL;
	}
	return shfi_lock_datagram_route(qp, &copy->address, copy->dest_qp);
}

/* With the QP locked, and the channel if there is one. Returns false if the copy has to wait. */
static bool send_copy(struct shfi_qp *qp, struct shfi_channel *channel,
		      struct shfi_send_wqe *wqe, const struct copy *copy)
{
	enum shfi_send_result result = SHFI_SENT;

	if (channel)
		result = shfi_ud_send(qp, channel, wqe,
				      copy->dest_qp ?: SHFI_MULTICAST_QPN);
	else if (!is_multicast(&copy->address))
		shfi_info(
			"QP %#x: dropped a datagram, as dlid %u and remote_qpn %#x lead nowhere",
			qp->qp_num, copy->address.dlid, wqe->ud.dest_qp);
	if (result == SHFI_BLOCKED) {
		/* The channel has asked for a timer, and credit wakes the progress thread too. */
		shfi_qp_defer(qp, SHFI_NEVER);
		return false;
	}
	if (is_multicast(&copy->address) && copy->dest_qp &&
	    result != SHFI_FAULT)
		wqe->ud.cursor = copy->dest_qp;
	else
		shfi_ud_finish(qp, result == SHFI_FAULT);
	return true;
}

/* Whether two copies go by one channel. */
static bool has_same_route(const struct copy *a, const struct copy *b)
{
	return a->dest_qp == b->dest_qp && a->address.sl == b->address.sl &&
	       a->address.reach == SHFI_REACHES_PORT &&
	       b->address.reach == SHFI_REACHES_PORT;
}

/* A channel's lock comes before the QP's, so the QP is unlocked unless the channel can be had at once. */
static struct shfi_channel *add_channel_lock(struct shfi_qp *qp,
					     struct copy *copy,
					     struct shfi_send_wqe **wqe)
{
	struct shfi_channel *channel =
		shfi_trylock_datagram_route(qp, &copy->address, copy->dest_qp);

	if (likely(channel))
		return channel;
	shfi_unlock(&qp->own_lock);
	channel = lock_channel(qp, copy);
	shfi_lock(&qp->own_lock);
	/* Another thread may have got there first. */
	*wqe = shfi_ud_next(qp);
	if (*wqe && (qp->sq.tail != copy->position ||
		     (*wqe)->ud.cursor != copy->cursor))
		*wqe = NULL;
	return channel;
}

SHFI_FLAT void shfi_send_datagrams_and_unlock(struct shfi_qp *qp)
{
	struct copy copy, last;
	struct shfi_send_wqe *wqe = plan_copy(qp, &copy);

	while (wqe) {
		struct shfi_channel *channel =
			add_channel_lock(qp, &copy, &wqe);

		/* The application may exit on the completion, so that must wait until the packet has left. */
		if (channel)
			shfi_channel_begin_batch(channel);
		do {
			last = copy;
			wqe = !wqe || send_copy(qp, channel, wqe, &copy) ?
				      plan_copy(qp, &copy) :
				      NULL;
		} while (wqe && has_same_route(&last, &copy));
		shfi_unlock(&qp->own_lock);
		if (channel)
			shfi_channel_unlock_nested(channel);
		if (likely(!wqe))
			goto unlocked;
		shfi_lock(&qp->own_lock);
		wqe = plan_copy(qp, &copy);
	}
	shfi_unlock(&qp->own_lock);
unlocked:
	shfi_deliver_events();
}
