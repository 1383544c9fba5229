// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Links: made on demand, and given to their two endpoints only. */
#include "fabric.h"

struct link_side {
	struct shfi_fabric_link *link;
	/* NULL once the endpoint has dropped the link. */
	struct shfi_fabric_endpoint *endpoint;
	/* This same side, on an endpoint's link to itself. */
	struct link_side *peer;
	__u32 index; /* in the endpoint's table */
	/* Of the endpoint's context. */
	__u32 uid;
	bool is_kernel;
	__u16 first_port; /* of the endpoint's device */
	/* Held here until the endpoint accepts the link. */
	struct shfi_file *memory, *doorbell;
	/*
	 * The endpoint's blocks of QP numbers when it dropped the link, ended by a zero; or NULL.
	 */
	__u32 *last_blocks;
};

struct shfi_fabric_link {
	__u64 id;
	__u32 uid; /* the user who asked for the link, and is charged for it */
	/* One end of the doorbell, kept so that the back end can hang it up. */
	struct shfi_file *doorbell;
	struct link_side sides[2];
};

static void free_link(struct shfi_fabric_link *link)
{
	shfi_quota_return(link->uid, SHFI_QUOTA_LINKS, 1);
	shfi_file_put(link->doorbell);
	shfi_free(link->sides[0].last_blocks);
	shfi_free(link->sides[1].last_blocks);
	shfi_free(link);
}

static __u32 *copy_blocks(const struct shfi_numbers *numbers)
{
	__u32 runs = 0, count = 0, *copy;

	for (__u32 run = 0; run < SHFI_QP_SLOTS / SHFI_QPN_BLOCK_SIZE; run++)
		if (numbers->blocks[run])
			runs = run + 1;
	copy = shfi_zalloc((runs + 1) * sizeof(*copy));
	for (__u32 run = 0; copy && run < runs; run++)
		if (numbers->blocks[run])
			copy[count++] = numbers->blocks[run];
	return copy;
}

static void let_go(struct link_side *side)
{
	struct shfi_fabric_link *link = side->link;

	shfi_table_remove(&side->endpoint->links, side->index);
	side->last_blocks = copy_blocks(&side->endpoint->numbers);
	side->endpoint = NULL;
	shfi_file_put(side->memory);
	shfi_file_put(side->doorbell);
	if (link->doorbell)
		shfi_doorbell_hang_up(link->doorbell);
	/* Keep the link for the peer, which gets what was sent even if it has yet to accept. */
	if (!side->peer->endpoint)
		free_link(link);
}

static int join(struct link_side *side, struct shfi_fabric_endpoint *endpoint)
{
	int err = shfi_table_add(&endpoint->links, side, &side->index);

	side->uid = endpoint->context->uid;
	side->is_kernel = endpoint->context->is_kernel;
	side->first_port = endpoint->context->device->first_port;
	if (err)
		return err;
	side->endpoint = endpoint;
	endpoint->links_ever += endpoint->links_ever <
				SHFI_MAX_LANES / SHFI_LANES;
	return 0;
}

static int equip(struct shfi_fabric_link *link)
{
	struct link_side *near = &link->sides[0], *far = near->peer;
	struct shfi_file *ends[2];
	int err;

	near->memory =
		shfi_memory_create("softhfi-link", SHFI_LINK_MEMORY_SIZE);
	if (!near->memory)
		return -ENOMEM;
	if (far == near)
		return 0;
	err = shfi_doorbell_create(ends);
	if (err)
		return err;
	far->memory = shfi_file_get(near->memory);
	near->doorbell = ends[0];
	far->doorbell = ends[1];
	link->doorbell = shfi_file_get(ends[0]);
	return 0;
}

/* Any process can link to any endpoint, so one user must not fill another user's link table. */
static int charge_link(__u32 uid, const struct shfi_fabric_endpoint *peer)
{
	const struct link_side *side;
	__u32 index, count = 0;

	if (uid != peer->context->uid)
		shfi_table_for_each(&peer->links, index, side)
			count += side->link->uid == uid;
	return count < SHFI_USER_LINKS_TO_STRANGER ?
		       shfi_quota_take(uid, SHFI_QUOTA_LINKS, 1) :
		       -EDQUOT;
}

/* Makes a link that neither endpoint has joined yet, and charges it to @uid. */
static int allocate_link(__u32 uid, const struct shfi_fabric_endpoint *peer,
			 __u64 id, bool has_two_sides,
			 struct shfi_fabric_link **made)
{
	struct shfi_fabric_link *link = shfi_zalloc(sizeof(*link));
	int err = link ? charge_link(uid, peer) : -ENOMEM;

	if (err) {
		shfi_free(link);
		return err;
	}
	link->uid = uid;
	link->id = id;
	link->sides[0] =
		(struct link_side){ .link = link,
				    .peer = &link->sides[has_two_sides] };
	link->sides[1] =
		(struct link_side){ .link = link, .peer = link->sides };
	*made = link;
	return 0;
}

static int create_link(struct shfi_fabric_endpoint *endpoint,
		       struct shfi_fabric_endpoint *peer, __u64 *id)
{
	struct link_side *near, *far;
	struct shfi_fabric_link *link;
	int err = allocate_link(endpoint->context->uid, peer,
				++endpoint->context->fabric->last_link,
				peer != endpoint, &link);

	if (err)
		return err;
	near = link->sides;
	far = near->peer;
	err = join(near, endpoint);
	if (err) {
		free_link(link);
		return err;
	}
	if (far != near)
		err = join(far, peer);
	if (!err)
		err = equip(link);
	if (err) {
		if (far != near && far->endpoint)
			let_go(far);
		let_go(near);
		return err;
	}
	if (far != near)
		shfi_doorbell_ring(peer->notice);
	*id = link->id;
	return 0;
}

/* The kernel pins all the memory of its links, so a user gets only a few of them, whichever end asks. */
static bool has_too_many_pinned(const struct shfi_fabric_endpoint *kernel,
				const struct shfi_fabric_endpoint *user)
{
	const struct link_side *side;
	__u32 index, count = 0;

	if (!kernel->context->is_kernel || !user->context->uid)
		return false;
	shfi_table_for_each(&kernel->links, index, side)
		count += side->peer->uid == user->context->uid;
	return count >= SHFI_USER_LINKS_TO_KERNEL;
}

int shfi_fabric_connect(struct shfi_fabric_endpoint *endpoint,
			struct shfi_call *call)
{
	struct shfi_fabric_endpoint *peer = shfi_fabric_owner(
		endpoint->context->fabric, call->request.dest_qpn);
	struct link_side *side;
	__u32 index;

	if (!peer)
		return -EHOSTUNREACH;
	call->resp_size = sizeof(call->resp.connect);
	shfi_table_for_each(&endpoint->links, index, side) {
		if (side->peer->endpoint == peer) {
			call->resp.connect.link = side->link->id;
			return 0;
		}
	}
	if (has_too_many_pinned(endpoint, peer) ||
	    has_too_many_pinned(peer, endpoint))
		return -EDQUOT;
	return create_link(endpoint, peer, &call->resp.connect.link);
}

static void offer_direct_route(const struct link_side *side,
			       struct shfi_accept_link_resp *resp)
{
	const struct shfi_fabric_endpoint *peer = side->peer->endpoint;

	if (!peer || peer == side->endpoint ||
	    peer->uid != side->endpoint->uid || peer->context->is_kernel ||
	    side->endpoint->context->is_kernel)
		return;
	resp->direct_route = shfi_fabric_direct_route(peer->context->fabric);
	resp->peer_pid = peer->pid;
}

int shfi_fabric_accept_link(struct shfi_fabric_endpoint *endpoint,
			    struct shfi_call *call)
{
	struct shfi_accept_link_resp *resp = &call->resp.accept_link;
	struct link_side *side;
	__u32 index;

	shfi_table_for_each(&endpoint->links, index, side) {
		if (!side->memory)
			continue;
		call->memory = side->memory;
		call->doorbell = side->doorbell;
		call->rings_kernel = side->peer->is_kernel;
		side->memory = NULL;
		side->doorbell = NULL;
		resp->link = side->link->id;
		resp->side = side != &side->link->sides[0];
		resp->peer_side = side->peer != &side->link->sides[0];
		resp->peer_first_port = side->peer->first_port;
		/* Or a process that reads slowly could hold up all that IPoIB sends. */
		resp->drops_datagrams = side->is_kernel &&
					!side->peer->is_kernel;
		offer_direct_route(side, resp);
		call->resp_size = sizeof(*resp);
		return 0;
	}
	return -EAGAIN;
}

static struct link_side *find_side(struct shfi_fabric_endpoint *endpoint,
				   __u64 id)
{
	struct link_side *side;
	__u32 index;

	shfi_table_for_each(&endpoint->links, index, side)
		if (side->link->id == id)
			break;
	return side;
}

int shfi_fabric_drop_link(struct shfi_fabric_endpoint *endpoint,
			  struct shfi_call *call)
{
	struct link_side *side = find_side(endpoint, call->request.link);

	if (!side)
		return -ENOENT;
	let_go(side);
	return 0;
}

static bool is_of(const struct link_side *side,
		  const struct shfi_fabric_endpoint *owner, __u32 qpn)
{
	if (owner || side->endpoint)
		return owner == side->endpoint;
	for (const __u32 *block = side->last_blocks; block && *block; block++)
		if (*block == qpn / SHFI_QPN_BLOCK_SIZE)
			return true;
	return false;
}

int shfi_fabric_check_source(struct shfi_fabric_endpoint *endpoint,
			     struct shfi_call *call)
{
	struct link_side *side = find_side(endpoint, call->request.link);
	__u32 qpn = call->request.source_qpn;
	struct shfi_fabric_endpoint *owner =
		shfi_fabric_owner(endpoint->context->fabric, qpn);

	if (!side)
		return -ENOENT;
	/* A peer that has not come back to a new service may have had any number that nobody else has. */
	if (!side->peer->endpoint && !side->peer->last_blocks)
		return owner ? -ENOENT : 0;
	return is_of(side->peer, owner, qpn) ? 0 : -EPERM;
}

void shfi_fabric_drop_links(struct shfi_fabric_endpoint *endpoint)
{
	struct link_side *side;
	__u32 index;

	shfi_table_for_each(&endpoint->links, index, side)
		let_go(side);
}

int shfi_fabric_restore_link(struct shfi_fabric_endpoint *endpoint,
			     const struct shfi_accept_link_resp *offer,
			     struct shfi_fabric_endpoint *peer)
{
	struct link_side *side = peer ? find_side(peer, offer->link) : NULL;
	struct shfi_fabric_link *link;
	int err;

	if (side)
		return side->peer->endpoint || side->peer->last_blocks ?
			       -EEXIST :
			       join(side->peer, endpoint);
	err = allocate_link(endpoint->context->uid, endpoint, offer->link,
			    offer->side != offer->peer_side, &link);
	if (err)
		return err;
	err = join(link->sides, endpoint);
	if (err)
		free_link(link);
	return err;
}
