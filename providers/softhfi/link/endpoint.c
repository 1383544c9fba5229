// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "endpoint.h"

#include <sys/epoll.h>
#include <sys/mman.h>

#include "../carrier/xrc.h"
#include "../setup/command.h"
#include "../util/log.h"
#include "binding.h"

/* About 10 ms. */
#define GOODBYE_ATTEMPTS 1400

static unsigned int link_count(struct shfi_endpoint *endpoint)
{
	return shfi_watch_lane_count(&endpoint->watch) / SHFI_LANES;
}

static int listen_to(struct shfi_endpoint *endpoint, int fd, void *data)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = data };

	return epoll_ctl(endpoint->epoll_fd, EPOLL_CTL_ADD, fd, &event) ?
		       errno :
		       0;
}

/* Closing would not do: the back end and forked children share the socket. */
static void stop_listening_to(struct shfi_endpoint *endpoint, int fd)
{
	epoll_ctl(endpoint->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

static void tell_back_end(struct shfi_endpoint *endpoint,
			  enum shfi_control_op op, uint64_t link)
{
	struct shfi_control request = { .op = op,
					.endpoint = endpoint->id,
					.link = link };

	shfi_control(endpoint->cmd_fd, request, (struct shfi_buffer){});
}

/* Links */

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
	unsigned int slot = link_count(endpoint);
	struct shfi_link *link;

	if (slot == SHFI_MAX_LINKS)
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
	for (unsigned int slot = 0; slot < link_count(endpoint); slot++) {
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
	err = shfi_attach(endpoint->cmd_fd, &offer->attachment,
			  SHFI_LINK_MEMORY_SIZE, &memory);
	if (err || !link)
		return err;
	err = bell_fd < 0 ? 0 : listen_to(endpoint, bell_fd, link);
	if (err) {
		shfi_close_bell(bell_fd);
		map_blank(memory);
		return err;
	}

	link->id = offer->link;
	for (size_t i = 0; i < ARRAY_SIZE(link->peer_blocks); i++)
		link->peer_blocks[i] = 0;
	shfi_doorbell_open(&link->doorbell, bell_fd);
	shfi_peer_open(&link->peer, endpoint->cmd_fd, offer,
		       link->memory->introductions, &endpoint->life);
	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_lane_open(&link->lanes[i], link->memory, offer,
			       &link->peer);
	return 0;
}

static void close_link(struct shfi_endpoint *endpoint, struct shfi_link *link)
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
		stop_listening_to(endpoint, link->doorbell.fd);
	shfi_doorbell_close(&link->doorbell);
	shfi_peer_close(&link->peer);
	map_blank(link->memory);
	tell_back_end(endpoint, SHFI_DROP_LINK, link->id);
	link->id = 0;
}

/* Returns the last error, if any link could not be taken. */
static int accept_links(struct shfi_endpoint *endpoint)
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
			tell_back_end(endpoint, SHFI_DROP_LINK, offer.link);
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
		SHFI_UNCANCELLED(err = accept_links(endpoint));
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

static void fail(struct shfi_transport *tr)
{
	if (shfi_transport_is_live(tr))
		shfi_fail_with_event(tr, IBV_EVENT_QP_FATAL);
}

static void for_each_qp(struct shfi_endpoint *endpoint,
			shfi_qp_action_t *action)
{
	struct shfi_roce *roce = endpoint->roce;

	pthread_mutex_lock(&endpoint->mutex);
	shfi_for_each_datagram_qp(&endpoint->directory, action);
	pthread_mutex_unlock(&endpoint->mutex);

	for (unsigned int i = 0; i < shfi_watch_lane_count(&endpoint->watch);
	     i++) {
		struct shfi_lane *lane = endpoint->watch.lanes[i];

		shfi_lock(&lane->carrier.lock);
		shfi_carrier_for_each_qp(&lane->carrier, action);
		shfi_lane_unlock(lane);
	}
	if (!roce)
		return;
	shfi_lock(&roce->carrier.lock);
	shfi_carrier_for_each_qp(&roce->carrier, action);
	shfi_unlock(&roce->carrier.lock);
}

void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint)
{
	bool there = shfi_hear_bell(endpoint->notice_fd) == SHFI_RUNG;

	if (endpoint->roce && READ_ONCE(endpoint->memory->network.gone))
		for_each_qp(endpoint, fail);
	if (READ_ONCE(endpoint->memory->wants_depths)) {
		for_each_qp(endpoint, shfi_transport_publish_depths);
		/* Release: whoever asked reads the depths once this is clear. */
		__atomic_store_n(&endpoint->memory->wants_depths, false,
				 __ATOMIC_RELEASE);
	}
	/* With the back end gone, the links that we have carry on. */
	if (!there) {
		stop_listening_to(endpoint, endpoint->notice_fd);
		return;
	}
	pthread_mutex_lock(&endpoint->mutex);
	accept_links(endpoint);
	pthread_mutex_unlock(&endpoint->mutex);
}

void shfi_endpoint_answer_doorbell(struct shfi_endpoint *endpoint,
				   struct shfi_link *link)
{
	pthread_mutex_lock(&endpoint->mutex);
	if (link->doorbell.fd >= 0 &&
	    shfi_hear_bell(link->doorbell.fd) != SHFI_RUNG)
		close_link(endpoint, link);
	pthread_mutex_unlock(&endpoint->mutex);

	for (unsigned int i = 0; i < SHFI_LANES; i++) {
		struct shfi_lane *lane = &link->lanes[i];

		/* The peer will not ring again for a lane that is watched. */
		if (!shfi_ring_is_watched(READ_ONCE(lane->inbox)) &&
		    !shfi_lane_has_work(lane))
			continue;
		shfi_lock(&lane->carrier.lock);
		if (lane->carrier.open && !lane->hot)
			shfi_lane_set_hot(lane, true);
		shfi_unlock(&lane->carrier.lock);
	}
}

void shfi_endpoint_take_alarm(struct shfi_endpoint *endpoint)
{
	if (atomic_exchange(&endpoint->doomed, false))
		for_each_qp(endpoint, fail);
	pthread_mutex_lock(&endpoint->mutex);
	for (unsigned int slot = 0; slot < link_count(endpoint); slot++) {
		struct shfi_link *link = endpoint->links[slot];

		if (link->id && atomic_load(&link->doorbell.halted))
			close_link(endpoint, link);
	}
	pthread_mutex_unlock(&endpoint->mutex);
}

/* The endpoint as a whole */

int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn)
{
	int err;

	pthread_mutex_lock(&endpoint->mutex);
	err = shfi_directory_cover(&endpoint->directory, qpn);
	pthread_mutex_unlock(&endpoint->mutex);
	return err;
}

static void visit_lanes(struct shfi_endpoint *endpoint, bool sweep,
			const struct shfi_xrc_srq *srq)
{
	struct shfi_watch *watch = &endpoint->watch;

	pthread_mutex_lock(&endpoint->mutex);
	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		shfi_lock(&watch->lanes[i]->carrier.lock);
		shfi_grants_revoke_withdrawn_keys(
			&watch->lanes[i]->direct.grants);
		if (sweep)
			shfi_xrc_sweep(&watch->lanes[i]->carrier, srq);
		shfi_unlock(&watch->lanes[i]->carrier.lock);
	}
	if (endpoint->roce) {
		shfi_lock(&endpoint->roce->carrier.lock);
		if (sweep)
			shfi_xrc_sweep(&endpoint->roce->carrier, srq);
		shfi_unlock(&endpoint->roce->carrier.lock);
	}
	pthread_mutex_unlock(&endpoint->mutex);
}

void shfi_endpoint_quiesce(struct shfi_endpoint *endpoint)
{
	visit_lanes(endpoint, false, NULL);
}

void shfi_endpoint_sweep(struct shfi_endpoint *endpoint,
			 const struct shfi_xrc_srq *srq)
{
	visit_lanes(endpoint, true, srq);
}

static int open_descriptors(struct shfi_endpoint *endpoint)
{
	struct shfi_watch *watch = &endpoint->watch;

	endpoint->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (endpoint->epoll_fd < 0)
		return errno;
	watch->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (watch->wake_fd < 0)
		return errno;
	if (listen_to(endpoint, watch->wake_fd, &watch->wake_fd))
		return errno;
	return listen_to(endpoint, endpoint->notice_fd, &endpoint->notice_fd);
}

static int open_roce(struct shfi_endpoint *endpoint)
{
	struct shfi_roce *roce = calloc(1, sizeof(*roce));

	if (!roce)
		return ENOMEM;
	endpoint->roce = roce;
	roce->carrier.watch = &endpoint->watch;
	roce->carrier.directory = &endpoint->directory;
	roce->cmd_fd = endpoint->cmd_fd;
	roce->epoll_fd = endpoint->epoll_fd;
	roce->endpoint = endpoint->id;
	roce->network = &endpoint->memory->network;
	return shfi_roce_open(roce, &endpoint->memory->udp);
}

int shfi_endpoint_open(struct shfi_endpoint *endpoint, int cmd_fd)
{
	struct shfi_control request = { .op = SHFI_OPEN_ENDPOINT };
	struct shfi_open_endpoint_resp resp;
	void *memory = NULL;
	int err;

	err = shfi_control(cmd_fd, request, SHFI_BUFFER(resp));
	if (err)
		return err;
	endpoint->cmd_fd = cmd_fd;
	endpoint->id = resp.endpoint;
	endpoint->notice_fd = -1;
	endpoint->epoll_fd = -1;
	endpoint->watch.wake_fd = -1;
	endpoint->life.fd = -1;
	if (resp.direct_route == SHFI_DIRECT_BY_CALL)
		shfi_life_create(&endpoint->life);
	endpoint->watch.deadline = SHFI_NEVER;
	TAILQ_INIT(&endpoint->watch.errands);
	pthread_mutex_init(&endpoint->mutex, NULL);

	err = shfi_attach(cmd_fd, &resp.attachment, sizeof(*endpoint->memory),
			  &memory);
	if (!err) {
		endpoint->memory = memory;
		endpoint->notice_fd = resp.attachment.bell_fd;
		err = open_descriptors(endpoint);
	}
	if (!err && endpoint->memory->network.device)
		err = open_roce(endpoint);
	if (err)
		shfi_endpoint_close(endpoint);
	return err;
}

/* exit() may have been called from a signal handler, with the lock held. */
static void send_what_waits(struct shfi_engine *engine)
{
	for (unsigned int attempt = 0; attempt < GOODBYE_ATTEMPTS; attempt++) {
		if (shfi_trylock(&engine->carrier->lock)) {
			shfi_engine_run(engine, true);
			shfi_carrier_flush(engine->carrier, true);
			shfi_carrier_unlock(engine->carrier);
			return;
		}
		shfi_back_off(attempt);
	}
}

void shfi_endpoint_say_goodbye(struct shfi_endpoint *endpoint)
{
	struct shfi_watch *watch = &endpoint->watch;

	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		struct shfi_lane *lane = watch->lanes[i];

		if (lane->lossy)
			send_what_waits(&lane->lossy->engine);
		if (READ_ONCE(lane->carrier.open))
			shfi_ring_leave(READ_ONCE(lane->inbox));
	}
	if (endpoint->roce)
		send_what_waits(&endpoint->roce->engine);
}

void shfi_endpoint_close(struct shfi_endpoint *endpoint)
{
	struct shfi_watch *watch = &endpoint->watch;

	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++)
		shfi_grants_revoke_all(&watch->lanes[i]->direct.grants);
	shfi_endpoint_say_goodbye(endpoint);
	for (unsigned int slot = 0; slot < link_count(endpoint); slot++)
		shfi_doorbell_close(&endpoint->links[slot]->doorbell);
	tell_back_end(endpoint, SHFI_CLOSE_ENDPOINT, 0);
	shfi_endpoint_forget(endpoint);
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

void shfi_endpoint_forget(struct shfi_endpoint *endpoint)
{
	for (unsigned int slot = 0; slot < link_count(endpoint); slot++) {
		struct shfi_link *link = endpoint->links[slot];

		for (unsigned int i = 0; i < SHFI_LANES; i++) {
			shfi_xrc_forget(&link->lanes[i].carrier);
			shfi_direct_forget(&link->lanes[i].direct);
			if (link->lossy)
				shfi_engine_forget(&link->lossy[i].engine);
		}
		free(link->lossy);
		shfi_peer_close(&link->peer);
		close_if_open(link->doorbell.fd);
		munmap(link->memory, SHFI_LINK_MEMORY_SIZE);
		free(link);
	}
	if (endpoint->roce)
		shfi_roce_forget(endpoint->roce);
	free(endpoint->roce);
	close_if_open(endpoint->watch.wake_fd);
	close_if_open(endpoint->epoll_fd);
	close_if_open(endpoint->notice_fd);
	shfi_life_destroy(&endpoint->life);
	if (endpoint->memory)
		munmap(endpoint->memory, sizeof(*endpoint->memory));
	shfi_directory_destroy(&endpoint->directory);
}
