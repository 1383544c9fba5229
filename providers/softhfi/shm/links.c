// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "links.h"

#include <common/log.h>

#include "lane.h"
#include "mapping.h"

static void drop_in_back_end(struct shfi_endpoint *endpoint, uint64_t id)
{
	shfi_endpoint_control(endpoint,
			      (struct shfi_control){ .op = SHFI_DROP_LINK,
						     .link = id },
			      (struct shfi_buffer){});
}

/* Closing a link */

/* A QP that waits for deferred work stays where that work expects it. */
static void move_qps(struct shfi_channel *from, struct shfi_lane *to)
{
	struct shfi_qp *qp;

	for (;;) {
		shfi_lock(&from->lock);
		TAILQ_FOREACH(qp, &from->qps, member)
			if (!shfi_requester_deferred(qp))
				break;
		if (!qp)
			break;
		to->link->users++;
		shfi_qp_move(qp,
			     &(struct shfi_route){ .channel = &to->channel },
			     false);
		shfi_qp_unlock(qp);
	}
	shfi_unlock(&from->lock);
}

/*
 * A server may keep the QPs of any number of clients that have ended. To such a QP one closed
 * link is as good as another, so they all share one, and the other links are used again.
 */
static void vacate(struct shfi_links *links, struct shfi_link *link)
{
	for (unsigned int slot = 0; link->users && slot < links->count;
	     slot++) {
		struct shfi_link *other = links->links[slot];

		if (other == link || other->id || !other->users)
			continue;
		for (unsigned int i = 0; i < SHFI_LANES; i++)
			move_qps(&link->lanes[i].channel, &other->lanes[i]);
		return;
	}
}

static void close_link(struct shfi_endpoint *endpoint, struct shfi_link *link)
{
	struct shfi_links *links = endpoint->links;

	for (unsigned int block = 0; block < SHFI_QPN_BLOCKS; block++)
		if (links->by_block[block] == link)
			links->by_block[block] = NULL;
	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_lane_close(&link->lanes[i]);
	if (link->doorbell.fd >= 0)
		shfi_poll_set_remove_fd(&endpoint->poll_set, link->doorbell.fd);
	shfi_doorbell_close(&link->doorbell);
	shfi_peer_close(&link->peer);
	drop_in_back_end(endpoint, link->id);
	link->id = 0;
	vacate(links, link);
	shfi_link_blank(&link->memory, link->users);
}

void shfi_links_close_halted(struct shfi_endpoint *endpoint)
{
	pthread_mutex_lock(&endpoint->mutex);
	for (unsigned int slot = 0; slot < endpoint->links->count; slot++) {
		struct shfi_link *link = endpoint->links->links[slot];

		if (link->id && atomic_load(&link->doorbell.halted))
			close_link(endpoint, link);
	}
	pthread_mutex_unlock(&endpoint->mutex);
}

static void answer_doorbell(struct shfi_fd_handler *handler)
{
	struct shfi_link *link =
		container_of(handler, struct shfi_link, handler);
	struct shfi_endpoint *endpoint = link->lanes->channel.endpoint;

	pthread_mutex_lock(&endpoint->mutex);
	if (link->doorbell.fd >= 0 &&
	    shfi_doorbell_read(link->doorbell.fd) != SHFI_RUNG)
		close_link(endpoint, link);
	/* The peer will not ring again for a lane that is marked as watched. */
	for (struct shfi_lane *lane = link->lanes;
	     link->id && lane < link->lanes + SHFI_LANES; lane++)
		if (shfi_hint(&lane->inbox->watching) ||
		    shfi_lane_poll(&lane->channel, false))
			shfi_channel_keep_hot(&lane->channel);
	pthread_mutex_unlock(&endpoint->mutex);
}

/* Opening a link */

static struct shfi_link *add_link(struct shfi_endpoint *endpoint)
{
	struct shfi_links *links = endpoint->links;
	struct shfi_link *link;

	if (shfi_channel_count(&endpoint->poll_set) + SHFI_LANES >
	    SHFI_OWN_LANES)
		return NULL;
	link = aligned_alloc(_Alignof(struct shfi_link), sizeof(*link));
	if (!link)
		return NULL;
	memset(link, 0, offsetof(struct shfi_link, lanes));
	link->doorbell.fd = -1;
	link->handler.handle = answer_doorbell;
	if (!shfi_link_blank(&link->memory, false)) {
		free(link);
		return NULL;
	}
	links->links[links->count++] = link;
	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_lane_init(&link->lanes[i], link, endpoint);
	return link;
}

/* An @id of zero finds a closed link that nobody uses. */
static struct shfi_link *find_link(struct shfi_links *links, uint64_t id)
{
	for (unsigned int slot = 0; slot < links->count; slot++)
		if (links->links[slot]->id == id &&
		    (id || !links->links[slot]->users))
			return links->links[slot];
	return NULL;
}

static int open_link(struct shfi_endpoint *endpoint,
		     struct shfi_accept_link_resp *offer)
{
	struct shfi_link *link = find_link(endpoint->links, 0) ?:
					 add_link(endpoint);
	int sock_fd = offer->attachment.sock_fd;
	struct shfi_link_memory *nowhere = NULL;
	int err;

	if (!link)
		offer->attachment.error = ENOMEM;
	/* A doorbell must not be closed like any other descriptor, as shfi_attach() would. */
	offer->attachment.sock_fd = -1;
	err = shfi_link_map(link ? &link->memory : &nowhere, endpoint->cmd_fd,
			    &offer->attachment);
	if (!err && link && sock_fd >= 0) {
		err = shfi_poll_set_add_fd(&endpoint->poll_set, sock_fd,
					   &link->handler);
		if (err)
			shfi_link_blank(&link->memory, false);
	}
	if (err || !link) {
		shfi_doorbell_drop(sock_fd);
		return err;
	}
	link->id = offer->link;
	for (size_t i = 0; i < ARRAY_SIZE(link->peer_blocks); i++)
		link->peer_blocks[i] = 0;
	shfi_doorbell_open(&link->doorbell, sock_fd);
	shfi_peer_open(&link->peer, endpoint->cmd_fd, offer,
		       link->memory->peer_info, &endpoint->links->liveness);
	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_lane_open(&link->lanes[i], offer);
	return 0;
}

/* Returns the last error, if any link could not be taken. */
static int accept_links(struct shfi_endpoint *endpoint)
{
	struct shfi_accept_link_resp offer;
	int err, failure = 0;

	while (!(err = shfi_endpoint_control(
			 endpoint,
			 (struct shfi_control){ .op = SHFI_ACCEPT_LINK },
			 SHFI_BUFFER(offer)))) {
		SHFI_UNCANCELLED(err = open_link(endpoint, &offer));
		if (err) {
			shfi_error("cannot take a link to a peer: %s",
				   strerror(err));
			drop_in_back_end(endpoint, offer.link);
			failure = err;
		}
	}
	return err == EAGAIN ? failure : err;
}

void shfi_links_accept(struct shfi_endpoint *endpoint)
{
	pthread_mutex_lock(&endpoint->mutex);
	accept_links(endpoint);
	pthread_mutex_unlock(&endpoint->mutex);
}

/* Finding the link to a QP */

static struct shfi_link *known_link(struct shfi_links *links, uint32_t qpn)
{
	uint32_t block = qpn >> SHFI_QPN_BLOCK_BITS;

	return block < SHFI_QPN_BLOCKS ? links->by_block[block] : NULL;
}

/* With the mutex held. The back end is asked once for each block of numbers. */
static int connect_to(struct shfi_endpoint *endpoint, uint32_t dest_qp)
{
	struct shfi_links *links = endpoint->links;
	struct shfi_connect_resp resp;
	struct shfi_link *link;
	int err;

	if (known_link(links, dest_qp))
		return 0;
	err = shfi_endpoint_control(endpoint,
				    (struct shfi_control){ .op = SHFI_CONNECT,
							   .dest_qpn =
								   dest_qp },
				    SHFI_BUFFER(resp));
	if (err)
		return err;
	if (!find_link(links, resp.link))
		err = accept_links(endpoint);
	link = find_link(links, resp.link);
	if (!link || dest_qp >> SHFI_QPN_BLOCK_BITS >= SHFI_QPN_BLOCKS)
		return err ?: EHOSTUNREACH;
	links->by_block[dest_qp >> SHFI_QPN_BLOCK_BITS] = link;
	return 0;
}

int shfi_links_open_route(struct shfi_endpoint *endpoint, uint32_t qpn,
			  unsigned int wanted, struct shfi_route *route)
{
	struct shfi_link *link;
	int err;

	pthread_mutex_lock(&endpoint->mutex);
	err = connect_to(endpoint, route->dest_qp);
	link = known_link(endpoint->links, route->dest_qp);
	if (!err && qpn) {
		route->handle = &link->memory->claims[MIN(qpn, route->dest_qp) %
						      SHFI_CLAIMS];
		wanted = shfi_claim_lane(route->handle, wanted);
	}
	if (!err && !shfi_lane_route(&link->lanes[wanted].channel, route)) {
		if (qpn)
			shfi_unclaim_lane(route->handle);
		err = ENOMEM;
	}
	pthread_mutex_unlock(&endpoint->mutex);
	return err;
}

struct shfi_channel *shfi_links_lock_known_lane(struct shfi_links *links,
						unsigned int wanted,
						uint32_t dest_qp, bool waits)
{
	struct shfi_link *link = known_link(links, dest_qp);
	struct shfi_channel *channel;

	if (!link)
		return NULL;
	channel = &link->lanes[wanted].channel;
	if (waits)
		shfi_lock(&channel->lock);
	else if (!shfi_trylock(&channel->lock))
		return NULL;
	/* The link may have closed meanwhile, and even been used again. */
	if (likely(channel->open && known_link(links, dest_qp) == link))
		return channel;
	shfi_unlock(&channel->lock);
	return NULL;
}

struct shfi_channel *shfi_links_lock_lane(struct shfi_endpoint *endpoint,
					  unsigned int wanted, uint32_t dest_qp)
{
	struct shfi_channel *channel = shfi_links_lock_known_lane(
		endpoint->links, wanted, dest_qp, true);

	if (likely(channel))
		return channel;
	pthread_mutex_lock(&endpoint->mutex);
	connect_to(endpoint, dest_qp);
	pthread_mutex_unlock(&endpoint->mutex);
	return shfi_links_lock_known_lane(endpoint->links, wanted, dest_qp,
					  true);
}

/* The end of the endpoint */

void shfi_links_hang_up(struct shfi_links *links)
{
	for (unsigned int slot = 0; slot < links->count; slot++)
		shfi_doorbell_close(&links->links[slot]->doorbell);
}

void shfi_links_forget(struct shfi_links *links)
{
	for (unsigned int slot = 0; slot < links->count; slot++) {
		struct shfi_link *link = links->links[slot];

		for (unsigned int i = 0; i < SHFI_LANES; i++) {
			shfi_tid_close(&link->lanes[i].tid);
			shfi_debug_clear(&link->lanes[i].wrapper);
		}
		shfi_peer_close(&link->peer);
		if (link->doorbell.fd >= 0)
			shfi_close_socket(link->doorbell.fd);
		shfi_link_unmap(link->memory);
		free(link);
	}
	shfi_liveness_destroy(&links->liveness);
	free(links);
}
