// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* A lane as a channel: its table of operations, its doorbell, and its life cycle. */
#include "lane.h"

#include "../util/futex.h"
#include <common/log.h>

/* Anything longer goes to the SDMA engine. */
#define PIO_LIMIT (8U << 10)
/* Whole MTUs of any size. Sixteen fill the eager buffers, so both ends keep busy. */
#define FRAGMENT_SIZE (32U << 10)

/* Waking the peer */

static void wake_thread_of_peer(struct shfi_lane *lane)
{
	int fd = lane->link->doorbell.fd;

	if (fd < 0)
		shfi_wake_thread(&lane->channel.endpoint->poll_set);
	else
		shfi_doorbell_send(fd);
}

/* As the peer has @asked. The system call is made with no lock held, unless the caller @keeps_lock. */
static SHFI_SIDE_PATH void ring(struct shfi_lane *lane, uint32_t asked,
				bool keeps_lock)
{
	struct shfi_doorbell *doorbell = &lane->link->doorbell;
	_Atomic uint32_t *word = &lane->pio.ring->watching;

	shfi_count(&lane->channel, SHFI_COUNT_DOORBELLS, 1);
	/* Relaxed: the lock carries this to whoever closes the link. */
	atomic_fetch_add_explicit(&doorbell->ringers, 1, memory_order_relaxed);
	if (!keeps_lock)
		shfi_channel_release(&lane->channel);
	/* A waiter that is not asleep may be in a signal handler, and never come back. */
	if (asked != SHFI_HAS_WAITER || !shfi_futex_wake(word, true))
		wake_thread_of_peer(lane);
	/* Release: pairs with shfi_doorbell_close(). */
	atomic_fetch_sub_explicit(&doorbell->ringers, 1, memory_order_release);
}

static void unlock(struct shfi_channel *channel)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	if (lane->news) {
		uint32_t asked =
			shfi_ring_claim_doorbell(lane->pio.ring, lane->news);

		lane->news = 0;
		if (unlikely(asked != SHFI_ALL_NEWS)) {
			ring(lane, asked, false);
			return;
		}
	}
	shfi_channel_release(channel);
}

/* A peer that has stopped polling would otherwise wait for its lease to lapse. */
static void nudge(struct shfi_channel *channel)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	if (!shfi_pio_in_flight(&lane->pio) || !shfi_trylock(&channel->lock))
		return;
	if (channel->open && lane->pio.nudged != lane->pio.tail + 1) {
		lane->pio.nudged = lane->pio.tail + 1;
		ring(lane, 0, false);
	} else {
		shfi_unlock(&channel->lock);
	}
}

static bool note_cpu(struct shfi_channel *channel, int cpu, bool is_poller)
{
	struct shfi_lane *lane = shfi_lane_of(channel);
	struct shfi_ring *inbox = READ_ONCE(lane->inbox),
			 *outbox = READ_ONCE(lane->pio.ring);

	/* Not for a poller that awaits its own request, as that may go on to spin on memory. */
	if (is_poller && READ_ONCE(channel->passive) &&
	    !shfi_pio_in_flight(&lane->pio) && shfi_trylock(&channel->lock)) {
		shfi_lane_set_passive(channel, false);
		shfi_unlock(&channel->lock);
	}
	shfi_set_hint(&inbox->cpu, cpu + 1);
	return outbox != inbox && shfi_hint(&outbox->cpu) == cpu + 1U;
}

static void wake_peer_for_offer(struct shfi_tid *tid, bool as_request)
{
	struct shfi_lane *lane = container_of(tid, struct shfi_lane, tid);
	uint32_t asked = shfi_ring_claim_doorbell(
		lane->pio.ring,
		as_request ? SHFI_NEWS_ONE_SIDED : SHFI_NEWS_FOR_POLLERS);

	if (asked != SHFI_ALL_NEWS)
		ring(lane, asked, true);
}

static bool arm(struct shfi_channel *channel, bool is_leased)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	shfi_ring_ask_for_doorbell(
		lane->inbox, is_leased ? SHFI_NEWS_ONE_SIDED : SHFI_ALL_NEWS);
	/* The second look, for what the peer wrote before it could see that. */
	return shfi_lane_poll(channel, false);
}

static void add_waiter(struct shfi_channel *channel, struct shfi_futex *futex)
{
	struct shfi_ring *inbox = shfi_lane_of(channel)->inbox;

	shfi_ring_add_waiter(inbox);
	*futex = shfi_futex_on(&inbox->watching, SHFI_HAS_WAITER, true);
}

static void remove_waiter(struct shfi_channel *channel)
{
	shfi_ring_remove_waiter(READ_ONCE(shfi_lane_of(channel)->inbox));
}

static bool awaits_acks(struct shfi_channel *channel)
{
	return shfi_pio_in_flight(&shfi_lane_of(channel)->pio);
}

static void get_positions(struct shfi_channel *channel, uint32_t *tail,
			  uint32_t *head)
{
	*tail = shfi_lane_of(channel)->pio.tail;
	*head = shfi_lane_of(channel)->pio.head;
}

/* Direct placement */

static SHFI_FLAT enum shfi_placement
choose_placement(struct shfi_channel *channel, struct shfi_qp *qp,
		 uint32_t position)
{
	return shfi_tid_choose(&shfi_lane_of(channel)->tid, qp, position);
}

static SHFI_FLAT enum shfi_send_result place(struct shfi_channel *channel,
					     const struct shfi_qp *qp,
					     const struct shfi_message *rest,
					     uint32_t *length)
{
	if (unlikely(!channel->open))
		return SHFI_NO_TID;
	return shfi_tid_place(&shfi_lane_of(channel)->tid, qp, rest, length);
}

static SHFI_FLAT enum shfi_send_result
place_plain(struct shfi_channel *channel, const struct shfi_qp *qp,
	    const struct shfi_send_wqe *wqe)
{
	if (unlikely(!channel->open))
		return SHFI_NO_TID;
	return shfi_tid_place_plain(&shfi_lane_of(channel)->tid, qp, wqe);
}

static void revoke_tids(struct shfi_channel *channel, uint32_t qp_num)
{
	shfi_tid_revoke(&shfi_lane_of(channel)->tid, qp_num);
}

static void end_placement(struct shfi_channel *channel)
{
	shfi_peer_distrust(&shfi_lane_of(channel)->link->peer,
			   "faults are injected");
	revoke_tids(channel, SHFI_EVERY_QP);
}

/* Routes. The handle of one is the claim by which it has its lane, or NULL. */

bool shfi_lane_route(struct shfi_channel *channel, struct shfi_route *route)
{
	if (channel->congestion) {
		route->flow = calloc(1, sizeof(*route->flow));
		if (!route->flow)
			return false;
		route->flow->congestion = channel->congestion;
	}
	route->channel = channel;
	shfi_lane_of(channel)->link->users++;
	return true;
}

static void put_route(struct shfi_channel *channel,
		      const struct shfi_route *route)
{
	struct shfi_lane *lane = shfi_lane_of(channel);

	shfi_tid_cache_drop(&lane->tid, route->dest_qp);
	if (route->handle)
		shfi_unclaim_lane(route->handle);
	lane->link->users--;
}

static const struct shfi_channel_ops ops = {
	.send = shfi_pio_send,
	.unlock = unlock,
	.poll = shfi_lane_poll,
	.receive = shfi_lane_receive,
	.arm = arm,
	.add_waiter = add_waiter,
	.remove_waiter = remove_waiter,
	.set_passive = shfi_lane_set_passive,
	.is_from_peer = shfi_lane_is_from_peer,
	.route_back = shfi_lane_route,
	.put_route = put_route,
	.send_bare = shfi_pio_send_bare,
	.send_plain = shfi_pio_send_plain,
	.respond_plain = shfi_pio_respond_plain,
	.awaits_acks = awaits_acks,
	.forget_receipts = shfi_pio_forget_receipts,
	.get_positions = get_positions,
	.is_congested = shfi_pio_is_filling,
	.note_cpu = note_cpu,
	.nudge = nudge,
	.choose_placement = choose_placement,
	.place = place,
	.place_plain = place_plain,
	.refer = shfi_pio_refer,
	.revoke = revoke_tids,
	.end_placement = end_placement,
};

/* Life cycle */

void shfi_lane_init(struct shfi_lane *lane, struct shfi_link *link,
		    struct shfi_endpoint *endpoint)
{
	memset(lane, 0, offsetof(struct shfi_lane, pio.sent));
	lane->pio.sent[SHFI_RING_ENTRIES].requester = NULL;
	lane->link = link;
	lane->inbox = &link->memory->rings[lane - link->lanes][0];
	lane->pio.path = SHFI_NO_PATH;
	lane->tid.channel = &lane->channel;
	lane->tid.wake_peer = wake_peer_for_offer;
	lane->channel.ops = &ops;
	lane->channel.pio_size = PIO_LIMIT + 1;
	lane->channel.fragment_size = lane->channel.turn_size = FRAGMENT_SIZE;
	lane->channel.backlog.capacity = SHFI_LANE_BACKLOG;
	shfi_debug_init(&lane->wrapper, &lane->channel, SHFI_EAGER_SIZE);
	shfi_channel_init(&lane->channel, endpoint);
}

void shfi_lane_open(struct shfi_lane *lane,
		    const struct shfi_accept_link_resp *offer)
{
	struct shfi_link *link = lane->link;
	struct shfi_tid_table *tables =
		link->memory->tid_tables[lane - link->lanes];
	struct shfi_ring *rings = link->memory->rings[lane - link->lanes];
	struct shfi_channel *channel = &lane->channel;
	struct shfi_pio *pio = &lane->pio;

	shfi_lock(&channel->lock);
	WRITE_ONCE(lane->inbox, &rings[offer->side]);
	WRITE_ONCE(lane->consumed.consumed, 0);
	lane->consumed.refused = 0;
	lane->returned = (struct shfi_credit){};
	lane->path = (union shfi_path){ .flags = SHFI_PATH_BARRED };
	lane->rx_counters = shfi_counters_at(channel, channel->first_port);
	lane->peer_first_port =
		offer->peer_first_port % channel->subnet->port_count;
	WRITE_ONCE(channel->passive, false);

	WRITE_ONCE(pio->ring, &rings[offer->peer_side]);
	WRITE_ONCE(pio->head, 0);
	WRITE_ONCE(pio->tail, 0);
	pio->eager_head = pio->eager_tail = pio->refused = 0;
	pio->full_since = 0;
	pio->drops_datagrams = offer->drops_datagrams;

	shfi_tid_open(&lane->tid, &link->peer, &tables[offer->side],
		      &tables[offer->peer_side]);
	channel->peer_gone = false;
	/* Release: pairs with shfi_lane_poll() and shfi_channel_set_heat(), for the pointers. */
	STORE_RELEASE(channel->open, true);
	shfi_unlock(&channel->lock);
}

static void stop_using_rings(struct shfi_lane *lane)
{
	WRITE_ONCE(lane->channel.open, false);
	shfi_channel_set_heat(&lane->channel, SHFI_COLD_CHANNEL);
	lane->pio.path = SHFI_NO_PATH;
}

SHFI_COLD void shfi_lane_halt(struct shfi_lane *lane, const char *what)
{
	shfi_error("a peer wrote %s; its link is halted", what);
	shfi_count(&lane->channel, SHFI_COUNT_LINK_HALTS, 1);
	stop_using_rings(lane);
	atomic_store(&lane->link->doorbell.halted, true);
	shfi_wake_thread(&lane->channel.endpoint->poll_set);
}

void shfi_lane_close(struct shfi_lane *lane)
{
	/* The peer may have sent a message just before it went, or taken one. */
	shfi_channel_catch_up(&lane->channel);
	shfi_lock(&lane->channel.lock);
	stop_using_rings(lane);
	shfi_tid_revoke(&lane->tid, SHFI_EVERY_QP);
	shfi_tid_close(&lane->tid);
	shfi_channel_close(&lane->channel,
			   atomic_load(&lane->link->doorbell.halted));
	shfi_debug_clear(&lane->wrapper);
	shfi_channel_unlock(&lane->channel);
}
