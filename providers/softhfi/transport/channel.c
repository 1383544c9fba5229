// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#include "flow.h"
#include "xrc.h"

/* Far more turns than a full ring or socket takes. */
#define MOST_CATCH_UP_TURNS 4096

void shfi_channel_init(struct shfi_channel *channel,
		       struct shfi_endpoint *endpoint)
{
	struct shfi_endpoint_memory *memory = endpoint->memory;
	struct shfi_poll_set *set = &endpoint->poll_set;
	unsigned int index = shfi_channel_count(set);

	channel->endpoint = endpoint;
	channel->memory = memory;
	channel->index = index;
	channel->rx = channel->rx ?: channel;
	channel->deadline = SHFI_NEVER;
	channel->subnet = endpoint->subnet;
	channel->first_port = endpoint->first_port;
	channel->last_path.path.word = channel->last_flood.path.word =
		SHFI_NO_PATH;
	channel->counters = &memory->lanes[0][index];
	channel->sdma.rings =
		(struct shfi_sdma_rings *)endpoint->sdma_rings[index];
	TAILQ_INIT(&channel->sdma.ready);
	TAILQ_INIT(&channel->sdma.waiting);
	TAILQ_INIT(&channel->qps);
	TAILQ_INIT(&channel->timed_qps);
	memory->lanes_used = index + 1;
	set->channels[index] = channel;
	/* Release: pairs with shfi_channel_count(). */
	atomic_store_explicit(&set->count, index + 1, memory_order_release);
	/* Pairs with the fence in shfi_endpoint_revoke(). */
	atomic_thread_fence(memory_order_seq_cst);
}

/*
 * A channel is warmed with no lock, perhaps while the progress thread is cooling it. All is
 * sequentially consistent, so whichever of the two finishes last leaves the bit right.
 */
SHFI_SIDE_PATH void shfi_channel_set_heat(struct shfi_channel *channel,
					  enum shfi_heat heat)
{
	_Atomic uint64_t *word =
		&channel->endpoint->poll_set.hot[channel->index / 64];
	uint8_t cooling = SHFI_COOLING;

	/* Acquire: pairs with shfi_lane_open(), for those who then find the channel hot. */
	if (!LOAD_ACQUIRE(channel->open)) {
		channel->heat = SHFI_COLD_CHANNEL;
	} else if (heat != SHFI_COLD_CHANNEL) {
		channel->heat = heat;
	} else {
		atomic_compare_exchange_strong(&channel->heat, &cooling,
					       SHFI_COLD_CHANNEL);
	}
	if (channel->heat == SHFI_COLD_CHANNEL)
		*word &= ~shfi_channel_bit(channel->index);
	if (channel->heat != SHFI_COLD_CHANNEL)
		*word |= shfi_channel_bit(channel->index);
}

SHFI_COLD void shfi_channel_refresh(struct shfi_channel *channel)
{
	/* Acquire: pairs with shfi_subnet_commit(). A change after this is seen next time. */
	uint32_t changes = LOAD_ACQUIRE(channel->subnet->changes);
	struct shfi_qp *qp;

	shfi_channel_keep_hot(channel);
	if (changes == channel->subnet_changes)
		return;
	channel->subnet_changes = changes;
	channel->last_path.path.word = channel->last_flood.path.word =
		SHFI_NO_PATH;
	TAILQ_FOREACH(qp, &channel->qps, member)
		shfi_path_refresh(qp);
}

/* Counting paths */

/* Returns zero if there is no room. */
static SHFI_COLD uint16_t add_counted_path(struct shfi_endpoint *endpoint,
					   union shfi_path_key key)
{
	/* The back end reads no further than this. */
	unsigned int most =
		MIN(shfi_channel_count(&endpoint->poll_set) / SHFI_LANES *
			    SHFI_COUNTED_PATHS_PER_LINK,
		    SHFI_OWN_COUNTED_PATHS - 1U);
	/* Relaxed, all: a slot is its taker's alone, and the back end skips one that has no key yet. */
	unsigned int used = atomic_load_explicit(&endpoint->counted_paths,
						 memory_order_relaxed);

	do {
		if (used >= most)
			return 0;
	} while (!atomic_compare_exchange_weak_explicit(
		&endpoint->counted_paths, &used, used + 1, memory_order_relaxed,
		memory_order_relaxed));
	WRITE_ONCE(endpoint->memory->paths[used + 1].key.word, key.word);
	__atomic_fetch_add(&endpoint->memory->paths_used, 1, __ATOMIC_RELAXED);
	return used + 1;
}

struct shfi_path_counters *shfi_path_counters(struct shfi_channel *channel,
					      union shfi_path path)
{
	union shfi_path_key key = { { path.source, path.destination,
				      path.source_bits, path.destination_bits,
				      true } };
	struct shfi_path_counters *paths = channel->memory->paths;
	uint16_t *next = channel->endpoint->next_counted_path;
	uint16_t *link = &channel->counted_paths, found;

	if (unlikely(path.flags & SHFI_PATH_BARRED))
		return NULL;
	if (likely(paths[*link].key.word == key.word))
		return &paths[*link];
	while (*link && paths[*link].key.word != key.word)
		link = &next[*link];
	found = *link ?: add_counted_path(channel->endpoint, key);
	if (!found)
		return NULL;
	*link = next[found];
	next[found] = channel->counted_paths;
	channel->counted_paths = found;
	return &paths[found];
}

/* Receiving */

SHFI_COLD int shfi_channel_call(struct shfi_channel *channel,
				struct shfi_blocking_call call)
{
	struct shfi_channel *rx = channel->rx;

	if (!memcmp(&rx->last_call, &call, sizeof(call)))
		return rx->last_result;
	rx->wanted_call = call;
	return EINPROGRESS;
}

/* Other threads may meet the same packet meanwhile. Each makes the call, and none waits. */
static SHFI_COLD void unlock_and_call(struct shfi_channel *channel)
{
	struct shfi_blocking_call call = channel->wanted_call;
	uint32_t epoch = channel->call_epoch;
	int result;

	channel->wanted_call.run = NULL;
	shfi_channel_unlock(channel);
	result = call.run(channel, call.arguments);
	shfi_lock(&channel->lock);
	if (channel->call_epoch == epoch) {
		channel->last_call = call;
		channel->last_result = result;
		shfi_channel_set_runnable(channel);
	}
	shfi_unlock(&channel->lock);
}

bool shfi_channel_service(struct shfi_channel *channel, bool by_poller)
{
	bool worked = channel->runnable;

	if (likely(channel->open))
		worked |= channel->ops->receive(channel, by_poller);
	if (likely(!channel->wanted_call.run)) {
		shfi_channel_unlock(channel);
		return worked;
	}
	unlock_and_call(channel);
	return true;
}

void shfi_channel_catch_up(struct shfi_channel *channel)
{
	struct shfi_channel *rx = channel->rx;
	uint64_t end = 0;

	for (int turn = 0;
	     turn < MOST_CATCH_UP_TURNS && READ_ONCE(rx->ops)->poll(rx, false);
	     turn++) {
		shfi_lock(&rx->lock);
		end = end ?: rx->backlog.turnover + rx->backlog.capacity;
		if (rx->backlog.turnover >= end) {
			shfi_unlock(&rx->lock);
			return;
		}
		shfi_channel_service(rx, true);
	}
}

/* Timers */

void shfi_channel_wake_at(struct shfi_channel *channel, uint64_t deadline)
{
	if (unlikely(deadline < channel->deadline)) {
		WRITE_ONCE(channel->deadline, deadline);
		/* Pairs with the fence in shfi_run_timers(). */
		atomic_thread_fence(memory_order_seq_cst);
	}
	shfi_poll_set_schedule(&channel->endpoint->poll_set, deadline);
}

/* The caller may never come back, and then nothing but a timer brings the progress thread. */
SHFI_SIDE_PATH void shfi_channel_set_runnable(struct shfi_channel *channel)
{
	shfi_channel_keep_hot(channel);
	WRITE_ONCE(channel->runnable, true);
	channel->sdma.has_work = true;
	shfi_channel_wake_at(channel, shfi_now() + SHFI_MS);
}

void shfi_channel_set_timer(struct shfi_qp *qp, uint64_t deadline)
{
	struct shfi_channel *channel = qp->channel;

	qp->deadline = deadline;
	if (deadline == SHFI_NEVER) {
		SHFI_LEAVE(&channel->timed_qps, qp, timed);
	} else {
		SHFI_JOIN(&channel->timed_qps, qp, timed);
		shfi_channel_wake_at(channel, deadline);
	}
	WRITE_ONCE(channel->has_timers, !TAILQ_EMPTY(&channel->timed_qps));
}

void shfi_channel_run_timers(struct shfi_channel *channel, uint64_t now)
{
	struct shfi_qp *qp, *next;

	shfi_lock(&channel->lock);
	TAILQ_FOREACH(qp, &channel->timed_qps, timed)
		if (qp->deadline <= now)
			break;
	/* What has arrived may be the very thing that the timer is waiting for. */
	if (qp) {
		shfi_unlock(&channel->lock);
		shfi_channel_catch_up(channel);
		shfi_lock(&channel->lock);
	}
	WRITE_ONCE(channel->deadline, SHFI_NEVER);
	for (qp = TAILQ_FIRST(&channel->timed_qps); qp; qp = next) {
		next = TAILQ_NEXT(qp, timed);
		if (qp->deadline <= now)
			shfi_requester_run_timers(qp, now);
		else
			shfi_channel_wake_at(channel, qp->deadline);
	}
	shfi_channel_unlock(channel);
}

/* The QPs of a channel */

/* For a QP whose route was opened while its channel lost nothing. */
static void add_flow(struct shfi_qp *qp)
{
	qp->flow = calloc(1, sizeof(*qp->flow));
	if (!qp->flow) {
		shfi_fail_if_live(qp);
		return;
	}
	qp->flow->congestion = qp->channel->congestion;
	shfi_qp_review(qp);
	/* Those requests have asked for no ACK. */
	if (shfi_qp_is_live(qp) && qp->service != SHFI_UNRELIABLE &&
	    (qp->sq.tail != qp->req.started || qp->req.begun))
		shfi_requester_go_back(qp);
	shfi_sdma_schedule(qp);
}

void shfi_channel_become_lossy(struct shfi_channel *channel,
			       struct shfi_congestion *congestion)
{
	struct shfi_qp *qp;

	channel->congestion = congestion;
	TAILQ_FOREACH(qp, &channel->qps, member)
		add_flow(qp);
}

void shfi_channel_add_qp(struct shfi_qp *qp, const struct shfi_route *route)
{
	struct shfi_channel *channel = route->channel;
	uint64_t sources = shfi_channel_bit(channel->index) |
			   shfi_channel_bit(channel->rx->index);

	qp->flow = route->flow;
	qp->route_handle = route->handle;
	qp->channel = channel;
	TAILQ_INSERT_TAIL(&channel->qps, qp, member);
	qp->recv_cq->sources |= sources;
	/* An XRC responder has none. */
	if (qp->send_cq)
		qp->send_cq->sources |= sources;
	if (channel->congestion && !qp->flow && channel->open)
		add_flow(qp);
	/* The QP's last channel may not have seen the subnet as it is. */
	shfi_path_refresh(qp);
	shfi_sdma_schedule(qp);
}

void shfi_channel_remove_qp(struct shfi_qp *qp)
{
	struct shfi_channel *channel = qp->channel;

	shfi_qp_stop(qp);
	channel->ops->put_route(
		channel, &(struct shfi_route){ channel, qp->flow,
					       qp->route_handle, qp->dest_qp });
	free(qp->flow);
	qp->flow = NULL;
	SHFI_LEAVE(&channel->sdma.ready, qp, ready);
	SHFI_LEAVE(&channel->sdma.waiting, qp, waiting);
	TAILQ_REMOVE(&channel->qps, qp, member);
}

void shfi_channel_close(struct shfi_channel *channel, bool has_misbehaved)
{
	struct shfi_qp *qp;

	channel->peer_gone = true;
	/* A blocking call that is under way was for a packet that is now lost. */
	shfi_channel_finish_packet(channel);
	shfi_xrc_sweep(channel, NULL);
	TAILQ_FOREACH(qp, &channel->qps, member) {
		shfi_responder_recall(qp);
		shfi_requester_lose_peer(qp, has_misbehaved);
		/* A peer that has broken the protocol may have spoiled any QP's packets. */
		if (has_misbehaved && qp->service != SHFI_XRC)
			shfi_fail_if_live(qp);
		shfi_sdma_schedule(qp);
	}
}
