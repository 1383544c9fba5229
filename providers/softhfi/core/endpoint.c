// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "endpoint.h"

#include <sys/mman.h>

#include "../link/binding.h"
#include "../transport/xrc.h"
#include "links.h"

/* About 10 ms. */
#define LAST_ATTEMPTS 1400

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

static void fail_every_qp(struct shfi_endpoint *endpoint,
			  shfi_qp_action_t *fail)
{
	/* What the peers have taken by now must not be flushed. */
	shfi_endpoint_catch_up(endpoint, NULL);
	for_each_qp(endpoint, fail);
}

/* The back end raises IBV_EVENT_DEVICE_FATAL, which stands for all QPs. */
static void fail_with_device(struct shfi_qp *qp)
{
	if (shfi_qp_is_live(qp))
		shfi_qp_set_state(qp, IBV_QPS_ERR);
}

void shfi_endpoint_take_notice(struct shfi_endpoint *endpoint)
{
	bool there = shfi_hear_bell(endpoint->notice_fd) == SHFI_RUNG;

	if (READ_ONCE(endpoint->memory->network.gone)) {
		fail_every_qp(endpoint, fail_with_device);
		WRITE_ONCE(endpoint->memory->has_stopped, true);
	}
	if (READ_ONCE(endpoint->memory->wants_depths)) {
		for_each_qp(endpoint, shfi_qp_publish_depths);
		/* Release: whoever asked reads the depths once this is clear. */
		__atomic_store_n(&endpoint->memory->wants_depths, false,
				 __ATOMIC_RELEASE);
	}
	/* With the back end gone, the links that we have carry on. */
	if (!there) {
		shfi_stop_listening_to(endpoint, endpoint->notice_fd);
		return;
	}
	pthread_mutex_lock(&endpoint->mutex);
	shfi_accept_links(endpoint);
	pthread_mutex_unlock(&endpoint->mutex);
}

void shfi_endpoint_answer_doorbell(struct shfi_endpoint *endpoint,
				   struct shfi_link *link)
{
	pthread_mutex_lock(&endpoint->mutex);
	if (link->doorbell.fd >= 0 &&
	    shfi_hear_bell(link->doorbell.fd) != SHFI_RUNG)
		shfi_close_link(endpoint, link);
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
		fail_every_qp(endpoint, shfi_fail_if_live);
	if (atomic_exchange(&endpoint->owes_quiesce, false))
		shfi_endpoint_quiesce(endpoint);
	pthread_mutex_lock(&endpoint->mutex);
	for (unsigned int slot = 0; slot < shfi_link_count(endpoint); slot++) {
		struct shfi_link *link = endpoint->links[slot];

		if (link->id && atomic_load(&link->doorbell.halted))
			shfi_close_link(endpoint, link);
	}
	pthread_mutex_unlock(&endpoint->mutex);
}

int shfi_endpoint_add_qp(struct shfi_endpoint *endpoint, uint32_t qpn)
{
	int err;

	pthread_mutex_lock(&endpoint->mutex);
	err = shfi_qp_table_cover(&endpoint->directory, qpn);
	pthread_mutex_unlock(&endpoint->mutex);
	return err;
}

static void visit_lanes(struct shfi_endpoint *endpoint, bool sweep,
			const struct shfi_xrc_srq *srq)
{
	struct shfi_poll_set *watch = &endpoint->watch;

	pthread_mutex_lock(&endpoint->mutex);
	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		shfi_lock(&watch->lanes[i]->carrier.lock);
		shfi_tid_revoke_withdrawn_keys(&watch->lanes[i]->direct.owner);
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

static bool pass_through(struct shfi_carrier *carrier)
{
	uint64_t deadline = shfi_now() + SHFI_SECOND;

	for (unsigned int attempt = 0; !shfi_trylock(&carrier->lock);
	     attempt++) {
		if (shfi_now() >= deadline)
			return false;
		WRITE_ONCE(carrier->lock.wanted, true);
		shfi_back_off(attempt);
	}
	WRITE_ONCE(carrier->lock.wanted, false);
	if (carrier->is_lane)
		shfi_tid_revoke_withdrawn_keys(
			&shfi_lane_of(carrier)->direct.owner);
	shfi_unlock(&carrier->lock);
	return true;
}

/*
 * The caller may be inside an allocator, whose lock a carrier's holder is waiting for, or
 * may be that holder itself. No copy of ours is under way in either case, so the wait has a
 * limit. The thread then revokes that lane's grants as soon as it can.
 */
void shfi_endpoint_quiesce_anywhere(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;
	bool passed = !endpoint->roce || pass_through(&endpoint->roce->carrier);

	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++)
		passed &= pass_through(&watch->lanes[i]->carrier);
	if (passed)
		return;
	endpoint->owes_quiesce = true;
	shfi_watch_wake(watch);
}

void shfi_endpoint_sweep(struct shfi_endpoint *endpoint,
			 const struct shfi_xrc_srq *srq)
{
	visit_lanes(endpoint, true, srq);
}

static void catch_up_on_lanes(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;

	/* A peer may write to a link before we have taken it. */
	pthread_mutex_lock(&endpoint->mutex);
	SHFI_UNCANCELLED(shfi_accept_links(endpoint));
	pthread_mutex_unlock(&endpoint->mutex);
	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++)
		shfi_lane_catch_up(watch->lanes[i]);
}

void shfi_endpoint_catch_up(struct shfi_endpoint *endpoint,
			    struct shfi_carrier *carrier)
{
	if (!carrier)
		catch_up_on_lanes(endpoint);
	if (carrier && carrier->is_lane)
		shfi_lane_catch_up(shfi_lane_of(carrier));
	else if (endpoint->roce)
		shfi_roce_catch_up(endpoint->roce);
}

static int open_descriptors(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;

	endpoint->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (endpoint->epoll_fd < 0)
		return errno;
	watch->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (watch->wake_fd < 0)
		return errno;
	if (shfi_listen_to(endpoint, watch->wake_fd, &watch->wake_fd))
		return errno;
	return shfi_listen_to(endpoint, endpoint->notice_fd,
			      &endpoint->notice_fd);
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
		shfi_liveness_create(&endpoint->life);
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
	for (unsigned int attempt = 0; attempt < LAST_ATTEMPTS; attempt++) {
		if (shfi_trylock(&engine->carrier->lock)) {
			shfi_engine_run(engine);
			shfi_carrier_flush(engine->carrier, true);
			shfi_carrier_unlock(engine->carrier);
			return;
		}
		shfi_back_off(attempt);
	}
}

void shfi_endpoint_send_what_waits(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;

	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		struct shfi_lane *lane = watch->lanes[i];

		if (lane->lossy)
			send_what_waits(&lane->lossy->engine);
	}
	if (endpoint->roce)
		send_what_waits(&endpoint->roce->engine);
}

void shfi_endpoint_revoke_grants(struct shfi_endpoint *endpoint)
{
	struct shfi_poll_set *watch = &endpoint->watch;

	for (unsigned int i = 0; i < shfi_watch_lane_count(watch); i++) {
		shfi_lock(&watch->lanes[i]->carrier.lock);
		shfi_tid_revoke_all(&watch->lanes[i]->direct.owner);
		shfi_unlock(&watch->lanes[i]->carrier.lock);
	}
}

void shfi_endpoint_close(struct shfi_endpoint *endpoint)
{
	shfi_endpoint_send_what_waits(endpoint);
	for (unsigned int slot = 0; slot < shfi_link_count(endpoint); slot++)
		shfi_doorbell_close(&endpoint->links[slot]->doorbell);
	shfi_tell_back_end(endpoint, SHFI_CLOSE_ENDPOINT, 0);
	shfi_endpoint_forget(endpoint);
}

static void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

void shfi_endpoint_forget(struct shfi_endpoint *endpoint)
{
	for (unsigned int slot = 0; slot < shfi_link_count(endpoint); slot++) {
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
	shfi_liveness_destroy(&endpoint->life);
	if (endpoint->memory)
		munmap(endpoint->memory, sizeof(*endpoint->memory));
	shfi_qp_table_destroy(&endpoint->directory);
}
