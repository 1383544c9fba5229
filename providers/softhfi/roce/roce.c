// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * The RoCE channels of an endpoint. A peer on another host cannot know whether we poll, so by
 * default every packet wakes the progress thread. Once pollers have shown that they are enough,
 * packets no longer do, until the thread arms the socket again.
 */
#include "roce.h"

#include <common/log.h>

/*
 * So many packets in a row that did not need the thread show it. The number doubles whenever a
 * one-sided request has then had to wait for the thread's tick, and halves when as many more came first.
 */
#define ENOUGH_ATTENDED 8U
#define MOST_DOUBLINGS 12

/* After a drop a whole buffer is left to read, so one look is sure to follow the drop. */
#define LOOKS_PER_BUFFER 8

static struct shfi_roce *to_roce(struct shfi_channel *channel)
{
	return container_of(channel, struct shfi_roce, channel);
}

/* Receiving */

/* Returns false if the socket was empty. */
static bool receive_batch(struct shfi_roce *roce, bool by_poller)
{
	struct shfi_backlog *backlog = &roce->channel.backlog;
	uint64_t before = roce->rx.charge;
	bool found = shfi_roce_receive_batch(roce, roce->fd, by_poller);

	backlog->turnover += found ? roce->rx.charge - before :
				     backlog->capacity;
	backlog->wants_repeat &= found;
	return found;
}

/* Reads what the socket holds now, and no more, as packets may keep coming. */
static void drain(struct shfi_roce *roce, bool by_poller)
{
	struct shfi_backlog *backlog = &roce->channel.backlog;
	uint64_t end = backlog->turnover + backlog->capacity;

	while (backlog->turnover < end && !roce->channel.wanted_call.run)
		receive_batch(roce, by_poller);
}

/*
 * An adapter sends faster than we receive, and a full socket drops the end of its burst. No later
 * packet shows that gap, so each QP whose requests were in the socket sends a NAK. Its peer
 * ignores that if it has nothing outstanding.
 */
static SHFI_SIDE_PATH void look_for_overflow(struct shfi_roce *roce,
					     bool by_poller)
{
	uint64_t since =
		roce->looked_at - MIN(roce->looked_at, roce->socket_size);
	struct shfi_qp *qp;

	roce->looked_at = roce->rx.charge;
	if (shfi_udp_drops(roce->fd) == roce->drops)
		return;
	drain(roce, by_poller);
	roce->drops = shfi_udp_drops(roce->fd);
	for (struct shfi_roce_lane *lane = roce->lanes;
	     lane < roce->lanes + SHFI_LANES; lane++) {
		shfi_lock(&lane->channel.lock);
		TAILQ_FOREACH(qp, &lane->channel.qps, member)
			if (shfi_roce_flow_of(qp)->requested_at > since)
				shfi_responder_suspect_loss(qp);
		shfi_channel_unlock_nested(&lane->channel);
	}
}

static void set_armed(struct shfi_roce *roce, bool armed)
{
	if (roce->armed != armed)
		shfi_poll_set_listen(&roce->channel.endpoint->poll_set,
				     roce->fd, &roce->handler, armed);
	roce->armed = armed;
	roce->attended = 0;
}

static bool receive(struct shfi_channel *channel, bool by_poller)
{
	struct shfi_roce *roce = to_roce(channel);

	if (!receive_batch(roce, by_poller))
		return false;
	if (unlikely(!roce->armed && !roce->attended && !by_poller) &&
	    READ_ONCE(channel->has_served)) {
		roce->doublings = MIN(roce->doublings + 1, MOST_DOUBLINGS);
		set_armed(roce, true);
	}
	/* After an XRC target's reset, read the older requests first, or a repeated one is refused with them. */
	if (unlikely(channel->backlog.wants_repeat))
		drain(roce, by_poller);
	if (unlikely(roce->rx.charge - roce->looked_at >=
		     roce->socket_size / LOOKS_PER_BUFFER))
		look_for_overflow(roce, by_poller);
	if (unlikely(roce->armed) &&
	    roce->attended >= ENOUGH_ATTENDED << roce->doublings) {
		set_armed(roce, false);
		/* From now on the thread has to tick, and it may be asleep. */
		if (by_poller)
			shfi_wake_thread(&channel->endpoint->poll_set);
	}
	return true;
}

static void answer_socket(struct shfi_fd_handler *handler)
{
	struct shfi_roce *roce =
		container_of(handler, struct shfi_roce, handler);

	shfi_lock(&roce->channel.lock);
	shfi_channel_service(&roce->channel, false);
}

static bool arm(struct shfi_channel *channel, bool is_leased)
{
	struct shfi_roce *roce = to_roce(channel);

	if (!roce->armed && roce->attended >= ENOUGH_ATTENDED
						      << roce->doublings)
		roce->doublings -= !!roce->doublings;
	set_armed(roce, true);
	return roce->rx.has_packet;
}

/* Only a system call can tell. */
static bool may_have_packets(struct shfi_channel *channel, bool by_poller)
{
	return true;
}

static bool lanes_await_acks(struct shfi_channel *channel)
{
	bool any = false;

	for (unsigned int i = 0; i < SHFI_LANES; i++)
		any |= READ_ONCE(to_roce(channel)->lanes[i].channel.has_timers);
	return any;
}

static const struct shfi_channel_ops rx_ops = {
	.unlock = shfi_channel_release,
	.poll = may_have_packets,
	.receive = receive,
	.arm = arm,
	.awaits_acks = lanes_await_acks,
};

/* A lane's packets are brought by the receiving channel. */
static bool nothing_comes(struct shfi_channel *channel, bool by_poller)
{
	return false;
}

static const struct shfi_channel_ops lane_ops = {
	.send = shfi_roce_send,
	.unlock = shfi_roce_unlock,
	.poll = nothing_comes,
	.receive = nothing_comes,
	.is_from_peer = shfi_roce_is_from_peer,
	.route_back = shfi_roce_route_back,
	.put_route = shfi_roce_put_route,
};

/* Life cycle */

static int open_sockets(struct shfi_roce *roce)
{
	struct shfi_socket_resp resp;
	int err = shfi_roce_borrow_socket(
		roce, (struct shfi_control){ .op = SHFI_OPEN_RX_SOCKET },
		&resp);

	if (err == EUSERS)
		shfi_error(
			"another user has QPs on this host's RoCE devices, and the module's share_roce is off");
	if (err == ENETUNREACH)
		shfi_error(
			"the RoCE device's interface is in another network namespace");
	if (err)
		return err;
	roce->fd = resp.attachment.sock_fd;
	err = shfi_udp_buffer_size(roce->fd, &roce->socket_size);
	if (err)
		return err;
	/* The charge errs upwards, and a batch is counted at its end. */
	roce->channel.backlog.capacity =
		4ULL * (roce->socket_size + sizeof(roce->rx.buffers));
	roce->drops = shfi_udp_drops(roce->fd);
	err = shfi_poll_set_add_fd(&roce->channel.endpoint->poll_set, roce->fd,
				   &roce->handler);
	return err ?: shfi_roce_prepare_datagram(roce, 0);
}

int shfi_roce_open(struct shfi_endpoint *endpoint)
{
	/* Unlike aligned_alloc() and memset(), this leaves the buffers untouched until they are used. */
	char *block = calloc(1, sizeof(struct shfi_roce) +
					_Alignof(struct shfi_roce));
	bool segments = shfi_udp_may_segment();
	struct shfi_roce *roce;

	if (!block)
		return ENOMEM;
	roce = endpoint->roce =
		(void *)roundup((uintptr_t)block, _Alignof(struct shfi_roce));
	roce->block = block;
	roce->fd = -1;
	roce->armed = roce->channel.open = roce->channel.polls_by_system_call =
		true;
	roce->handler.handle = answer_socket;
	roce->multicast_handler.handle = shfi_roce_receive_multicasts;
	roce->rx.channel = &roce->channel;
	roce->channel.ops = &rx_ops;
	shfi_channel_init(&roce->channel, endpoint);

	for (struct shfi_roce_lane *lane = roce->lanes;
	     lane < roce->lanes + SHFI_LANES; lane++) {
		lane->roce = roce;
		lane->segments = segments;
		TAILQ_INIT(&lane->holding);
		lane->channel.open = true;
		lane->channel.ops = &lane_ops;
		lane->channel.rx = &roce->channel;
		lane->channel.turn_size =
			SHFI_BATCHES_PER_DESCRIPTOR * SHFI_BATCH_SIZE;
		shfi_debug_init(&lane->wrapper, &lane->channel, 0);
		shfi_channel_init(&lane->channel, endpoint);
	}
	return open_sockets(roce);
}

void shfi_roce_forget(struct shfi_roce *roce)
{
	struct shfi_tx_socket *socket, *next;

	for (unsigned int i = 0; i < SHFI_LANES; i++)
		shfi_debug_clear(&roce->lanes[i].wrapper);
	for (socket = LIST_FIRST(&roce->sockets); socket; socket = next) {
		next = LIST_NEXT(socket, entry);
		shfi_tx_socket_free(socket);
	}
	shfi_roce_forget_groups(roce);
	if (roce->fd >= 0)
		shfi_close_socket(roce->fd);
	free(roce->block);
}
