// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Links: made on demand, and given to their two endpoints only. */
#include "fabric.h"

struct link_side {
	struct shfi_fabric_link *link;
	struct shfi_fabric_endpoint *endpoint; /* NULL once it has let go */
	struct link_side *peer; /* itself, on an endpoint's link to itself */
	__u32 index; /* in the endpoint's table */
	__u8 first_port; /* of the endpoint's device */
	/* What the endpoint has yet to accept. */
	struct shfi_file *memory, *bell;
};

struct shfi_fabric_link {
	__u64 id;
	struct shfi_file *bell; /* either end, kept to hang up with */
	struct link_side sides[2];
};

static void let_go(struct link_side *side)
{
	struct shfi_fabric_link *link = side->link;

	shfi_table_remove(&side->endpoint->links, side->index);
	side->endpoint = NULL;
	shfi_file_put(side->memory);
	shfi_file_put(side->bell);
	if (link->bell)
		shfi_bell_hang_up(link->bell);
	/* A peer that has not accepted yet still gets what was sent to it. */
	if (!side->peer->endpoint) {
		shfi_file_put(link->bell);
		shfi_free(link);
	}
}

static int join(struct link_side *side, struct shfi_fabric_endpoint *endpoint)
{
	int err = shfi_table_add(&endpoint->links, side, &side->index);

	side->first_port = endpoint->context->device->first_port;
	if (!err)
		side->endpoint = endpoint;
	return err;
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
	err = shfi_bell_create(ends);
	if (err)
		return err;
	far->memory = shfi_file_get(near->memory);
	near->bell = ends[0];
	far->bell = ends[1];
	link->bell = shfi_file_get(ends[0]);
	return 0;
}

static int create_link(struct shfi_fabric_endpoint *endpoint,
		       struct shfi_fabric_endpoint *peer, __u64 *id)
{
	struct shfi_fabric_link *link = shfi_zalloc(sizeof(*link));
	struct link_side *near, *far;
	int err;

	if (!link)
		return -ENOMEM;
	link->id = ++endpoint->context->fabric->last_link;
	near = &link->sides[0];
	far = &link->sides[peer != endpoint];
	*near = (struct link_side){ .link = link, .peer = far };
	*far = (struct link_side){ .link = link, .peer = near };

	err = join(near, endpoint);
	if (err) {
		shfi_free(link);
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
		shfi_bell_ring(peer->notice);
	*id = link->id;
	return 0;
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
	return create_link(endpoint, peer, &call->resp.connect.link);
}

static void offer_direct_route(const struct link_side *side,
			       struct shfi_accept_link_resp *resp)
{
	const struct shfi_fabric_endpoint *peer = side->peer->endpoint;

	if (!peer || peer == side->endpoint || peer->uid != side->endpoint->uid)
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
		call->bell = side->bell;
		side->memory = NULL;
		side->bell = NULL;
		resp->link = side->link->id;
		resp->side = side != &side->link->sides[0];
		resp->peer_side = side->peer != &side->link->sides[0];
		resp->peer_first_port = side->peer->first_port;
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

/* A peer that has gone may have had any number that now has no owner. */
int shfi_fabric_check_source(struct shfi_fabric_endpoint *endpoint,
			     struct shfi_call *call)
{
	struct link_side *side = find_side(endpoint, call->request.link);

	if (!side)
		return -ENOENT;
	return shfi_fabric_owner(endpoint->context->fabric,
				 call->request.source_qpn) ==
			       side->peer->endpoint ?
		       0 :
		       -EPERM;
}

void shfi_fabric_drop_links(struct shfi_fabric_endpoint *endpoint)
{
	struct link_side *side;
	__u32 index;

	shfi_table_for_each(&endpoint->links, index, side)
		let_go(side);
}
