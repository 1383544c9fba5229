// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "links.h"
#include "../link/binding.h"

#include <sys/mman.h>

#include "../link/binding.h"
#include "../transport/xrc.h"
#include <common/log.h>

/* Harmless zeroes, for pollers to find where a link was. */
static void *map_blank(void *address)
{
	return mmap(address, SHFI_LINK_MEMORY_SIZE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE |
			    (address ? MAP_FIXED : 0),
		    -1, 0);
}

static struct shfi_link *add_link(struct shfi_endpoint *endpoint)
{
	unsigned int slot = shfi_link_count(endpoint);
	struct shfi_link *link;

	if (slot == SHFI_MAX_LANES / SHFI_LANES)
		return NULL;
	link = aligned_alloc(_Alignof(struct shfi_link), sizeof(*link));
	if (!link)
		return NULL;
	memset(link, 0, sizeof(*link));
	link->cmd_fd = endpoint->cmd_fd;
	link->endpoint = endpoint->id;
	link->network = &endpoint->memory->network;
	link->doorbell.fd = -1;
	link->lossy = shfi_faults.queues_packets ?
			      calloc(SHFI_LANES, sizeof(*link->lossy)) :
			      NULL;
	link->memory = shfi_faults.queues_packets && !link->lossy ?
			       MAP_FAILED :
			       map_blank(NULL);
	if (link->memory == MAP_FAILED) {
		free(link->lossy);
		free(link);
		return NULL;
	}
	endpoint->links[slot] = link;
	for (unsigned int i = 0; i < SHFI_LANES; i++) {
		struct shfi_lane *lane = &link->lanes[i];

		lane->carrier.index = slot * SHFI_LANES + i;
		lane->carrier.watch = &endpoint->watch;
		lane->carrier.directory = &endpoint->directory;
		lane->carrier.ops = &shfi_lane_carrier_ops;
		lane->doorbell = &link->doorbell;
		lane->deliver_unbound = shfi_deliver_unbound;
		lane->inbox = &link->memory->rings[i][0];
		if (link->lossy)
			shfi_lossy_init(&link->lossy[i], lane);
		shfi_lane_init(lane, endpoint->memory);
	}
	return link;
}

static struct shfi_link *find_link(struct shfi_endpoint *endpoint, uint64_t id)
{
	for (unsigned int slot = 0; slot < shfi_link_count(endpoint); slot++) {
		struct shfi_link *link = endpoint->links[slot];

		if (link->id == id && (id || !link->users))
			return link;
	}
	return NULL;
}

static int open_link(struct shfi_endpoint *endpoint,
		     struct shfi_accept_link_resp *offer)
{
	struct shfi_link *link = find_link(endpoint, 0) ?: add_link(endpoint);
	int bell_fd = offer->attachment.bell_fd;
	void *memory = link ? link->memory : NULL;
	int err;

	if (!link)
		offer->attachment.error = ENOMEM;
	/* It is not to be closed as any other descriptor. */
	offer->attachment.bell_fd = -1;
	err = shfi_attach(endpoint->cmd_fd, &offer->attachment,
			  SHFI_LINK_MEMORY_SIZE, &memory);
	if (!err && bell_fd >= 0) {
		err = shfi_listen_to(endpoint, bell_fd, link);
		if (err)
			map_blank(memory);
	}
	if (err || !link) {
		shfi_close_bell(bell_fd);
		return err;
	}

	link->id = offer->link;
	for (size_t i = 0; i < ARRAY_SIZE(link->peer_blocks); i++)
		link->peer_blocks[i] = 0;
	shfi_doorbell_open(&link->doorbell, bell_fd);
	shfi_peer_open(&link->peer, endpoint->cmd_fd, offer,
		       link->memory->peer_info, &endpoint->life);
	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_lane_open(&link->lanes[i], link->memory, offer,
			       &link->peer);
	return 0;
}

/* Returns how many it has moved. A QP with an errand under way stays where that expects it. */
static unsigned int move_qps(struct shfi_lane *from, struct shfi_lane *to)
{
	struct shfi_binding *binding;
	unsigned int moved = 0;

	for (;; moved++) {
		shfi_lock(&from->carrier.lock);
		LIST_FOREACH(binding, &from->carrier.bound, bound)
			if (!shfi_requester_deferred(&binding->qp))
				break;
		if (!binding)
			break;
		shfi_binding_move(binding, &to->carrier, false);
		shfi_binding_unlock(binding);
	}
	shfi_unlock(&from->carrier.lock);
	return moved;
}

/*
 * A server may keep the QPs of any number of clients that have ended. One closed link
 * is as good as another to them, so they all share one, and the others are used again.
 */
static void vacate(struct shfi_endpoint *endpoint, struct shfi_link *link)
{
	for (unsigned int slot = 0;
	     link->users && slot < shfi_link_count(endpoint); slot++) {
		struct shfi_link *other = endpoint->links[slot];

		if (other == link || other->id || !other->users)
			continue;
		for (unsigned int i = 0; i < SHFI_LANES; i++) {
			unsigned int moved =
				move_qps(&link->lanes[i], &other->lanes[i]);

			link->users -= moved;
			other->users += moved;
		}
		return;
	}
}

void shfi_close_link(struct shfi_endpoint *endpoint, struct shfi_link *link)
{
	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		if (endpoint->routes[block] == link)
			endpoint->routes[block] = NULL;
	for (unsigned int i = 0; i < SHFI_LANES; i++) {
		shfi_lane_close(&link->lanes[i]);
		shfi_lock(&link->lanes[i].carrier.lock);
		shfi_xrc_sweep(&link->lanes[i].carrier, NULL);
		shfi_unlock(&link->lanes[i].carrier.lock);
	}
	if (link->doorbell.fd >= 0)
		shfi_stop_listening_to(endpoint, link->doorbell.fd);
	shfi_doorbell_close(&link->doorbell);
	shfi_peer_close(&link->peer);
	map_blank(link->memory);
	shfi_tell_back_end(endpoint, SHFI_DROP_LINK, link->id);
	link->id = 0;
	vacate(endpoint, link);
}

int shfi_accept_links(struct shfi_endpoint *endpoint)
{
	struct shfi_control request = { .op = SHFI_ACCEPT_LINK,
					.endpoint = endpoint->id };
	struct shfi_accept_link_resp offer;
	int err, failure = 0;

	while (!(err = shfi_control(endpoint->cmd_fd, request,
				    SHFI_BUFFER(offer)))) {
		err = open_link(endpoint, &offer);
		if (err) {
			shfi_error("cannot take a link to a peer: %s",
				   strerror(err));
			shfi_tell_back_end(endpoint, SHFI_DROP_LINK,
					   offer.link);
			failure = err;
		}
	}
	return err == EAGAIN ? failure : err;
}

static int find_route(struct shfi_endpoint *endpoint, uint32_t dest_qp)
{
	struct shfi_control request = { .op = SHFI_CONNECT,
					.endpoint = endpoint->id,
					.dest_qpn = dest_qp };
	struct shfi_connect_resp resp;
	struct shfi_link *link;
	int err = shfi_control(endpoint->cmd_fd, request, SHFI_BUFFER(resp));

	if (err)
		return err;
	if (!find_link(endpoint, resp.link))
		SHFI_UNCANCELLED(err = shfi_accept_links(endpoint));
	link = find_link(endpoint, resp.link);
	if (!link)
		return err ?: EHOSTUNREACH;
	/* Release: pairs with shfi_endpoint_route(). */
	atomic_store_explicit(
		&endpoint->routes[(dest_qp >> SHFI_QPN_BLOCK_BITS) %
				  SHFI_QPN_BLOCKS],
		link, memory_order_release);
	return 0;
}

int shfi_endpoint_connect(struct shfi_endpoint *endpoint, uint32_t dest_qp,
			  struct shfi_link **link)
{
	int err = 0;

	pthread_mutex_lock(&endpoint->mutex);
	if (!shfi_endpoint_route(endpoint, dest_qp))
		err = find_route(endpoint, dest_qp);
	*link = shfi_endpoint_route(endpoint, dest_qp);
	if (*link)
		(*link)->users++;
	pthread_mutex_unlock(&endpoint->mutex);
	return *link ? 0 : err ?: EHOSTUNREACH;
}

void shfi_endpoint_release(struct shfi_endpoint *endpoint,
			   struct shfi_carrier *carrier)
{
	if (!carrier || !carrier->is_lane)
		return;
	pthread_mutex_lock(&endpoint->mutex);
	endpoint->links[carrier->index / SHFI_LANES]->users--;
	pthread_mutex_unlock(&endpoint->mutex);
}
