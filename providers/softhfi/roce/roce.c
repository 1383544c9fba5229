// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Who drives the sockets. A peer on another host cannot know whether we poll, so
 * by default every packet wakes the thread. Once pollers have shown that they are
 * enough, it stops listening for as long as their lease lasts.
 */
#include "roce.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "../carrier/xrc.h"
#include "../util/log.h"

/* What one turn at the lock may send. */
#define SLICE_PACKETS 128
#define ENOUGH_ATTENDED 8
/* More than a socket's datagrams take. */
#define CATCH_UP_ROUNDS 256
#define GOODBYE_ATTEMPTS 1400

static void keep_hot(struct shfi_roce *roce)
{
	WRITE_ONCE(roce->hot, true);
}

static void set_armed(struct shfi_roce *roce, bool armed)
{
	struct epoll_event event = { .events = armed ? EPOLLIN : 0,
				     .data.ptr = roce };

	if (roce->armed != armed)
		epoll_ctl(roce->epoll_fd, EPOLL_CTL_MOD, roce->inlet_fd,
			  &event);
	WRITE_ONCE(roce->armed, armed);
}

/* With the inlet armed, the thread may not be there to send what waits. */
static void pay_acks(struct shfi_roce *roce, bool all)
{
	uint64_t now = all || TAILQ_EMPTY(&roce->owing) ? 0 : shfi_now();
	struct shfi_place *place, *next;

	for (place = TAILQ_FIRST(&roce->owing); place; place = next) {
		struct shfi_flow *flow =
			container_of(place, struct shfi_flow, owing);

		next = TAILQ_NEXT(place, entry);
		if (all || roce->armed || !flow->chatty ||
		    now - flow->owed_since >= SHFI_ACK_DELAY)
			shfi_flow_pay_ack(flow);
	}
}

static void resume_delayed(struct shfi_roce *roce)
{
	roce->retry_at = 0;
	if (roce->sender.choked)
		roce->sender.choked = !shfi_roce_retry_outlets(roce);
	while (!TAILQ_EMPTY(&roce->delayed))
		shfi_line_join(&roce->ready, TAILQ_FIRST(&roce->delayed));
}

/* Sends the burst, and sees to it that somebody comes back for what is left. */
static void flush(struct shfi_roce *roce)
{
	shfi_sender_flush(&roce->sender);
	if (likely(!roce->sender.choked && TAILQ_EMPTY(&roce->delayed) &&
		   TAILQ_EMPTY(&roce->ready)))
		return;
	roce->retry_at = roce->retry_at ?: shfi_now() + SHFI_BEAT / 8;
	shfi_carrier_wake_at(&roce->carrier, roce->retry_at);
}

/* Returns true if anything was sent. */
static bool send_slice(struct shfi_roce *roce, bool all_acks)
{
	struct shfi_flow *flow;
	uint32_t sent = 0;

	if (unlikely(roce->retry_at) && shfi_now() >= roce->retry_at)
		resume_delayed(roce);
	while (sent < SLICE_PACKETS &&
	       (flow = shfi_first_flow(&roce->ready, turn))) {
		shfi_line_leave(&flow->turn);
		sent += shfi_flow_take_turn(flow);
	}
	pay_acks(roce, all_acks);
	flush(roce);
	return sent;
}

SHFI_FLAT void shfi_roce_transmit(struct shfi_flow *flow)
{
	flow->chatty = shfi_now() - flow->owed_since < SHFI_ACK_DELAY;
	keep_hot(flow->roce);
	shfi_line_join(&flow->roce->ready, &flow->turn);
	send_slice(flow->roce, false);
}

enum shfi_send_result
shfi_roce_send_datagram(struct shfi_roce *roce,
			const struct shfi_message *message)
{
	struct shfi_ip_route route;
	bool read;

	if (!shfi_roce_route(roce->network, &message->header.datagram.route,
			     &route)) {
		shfi_count(&roce->carrier.wire, SHFI_COUNT_UDP_SEND_ERRORS, 1);
		return shfi_refuse(
			SHFI_SENT,
			"dropped a datagram, as its source GID has been removed");
	}
	if (!shfi_outlet_retry(&roce->sender, &roce->datagrams))
		return SHFI_BLOCKED;
	keep_hot(roce);
	route.source_port = roce->datagrams.port;
	read = shfi_sender_add(&roce->sender, &roce->datagrams, &route, message,
			       &message->header, 0);
	flush(roce);
	return read ? SHFI_SENT : SHFI_FAULT;
}

static bool receive(struct shfi_roce *roce, bool by_poller)
{
	roce->by_poller = by_poller;
	if (!shfi_receiver_run(&roce->receiver, roce->inlet_fd))
		return false;
	keep_hot(roce);
	return true;
}

SHFI_FLAT bool shfi_roce_poll(struct shfi_roce *roce)
{
	bool worked, unproven;

	if (!shfi_trylock(&roce->carrier.lock))
		return false;
	unproven = roce->attended < ENOUGH_ATTENDED;
	worked = receive(roce, true);
	worked |= send_slice(roce, false);
	/* It may be asleep, if we have always been there first. */
	if (unlikely(unproven && roce->attended >= ENOUGH_ATTENDED))
		shfi_watch_wake(roce->carrier.watch);
	shfi_unlock(&roce->carrier.lock);
	return worked;
}

void shfi_roce_hand_over(struct shfi_roce *roce)
{
	shfi_lock(&roce->carrier.lock);
	set_armed(roce, true);
	send_slice(roce, true);
	shfi_unlock(&roce->carrier.lock);
}

void shfi_roce_answer(struct shfi_roce *roce, void *source)
{
	shfi_lock(&roce->carrier.lock);
	if (source == roce)
		receive(roce, false);
	else
		shfi_roce_receive_multicasts(roce);
	send_slice(roce, true);
	shfi_unlock(&roce->carrier.lock);
}

bool shfi_roce_tend(struct shfi_roce *roce, bool leased)
{
	bool left;

	/* Its holder is a poller, and another tick is to come. */
	if (!leased)
		shfi_lock(&roce->carrier.lock);
	else if (!shfi_trylock(&roce->carrier.lock))
		return false;
	if (!leased && !roce->armed)
		WRITE_ONCE(roce->attended, 0);
	set_armed(roce,
		  !leased || !roce->hot || roce->attended < ENOUGH_ATTENDED);
	send_slice(roce, true);
	left = !TAILQ_EMPTY(&roce->ready);
	shfi_unlock(&roce->carrier.lock);
	return left;
}

void shfi_roce_cool(struct shfi_roce *roce)
{
	const struct shfi_counters *counters = roce->carrier.wire.counters;
	uint64_t activity;

	shfi_lock(&roce->carrier.lock);
	activity = counters->value[SHFI_COUNT_UDP_TX_PACKETS] +
		   counters->value[SHFI_COUNT_UDP_RX_PACKETS];
	if (activity == roce->activity) {
		WRITE_ONCE(roce->hot, false);
		set_armed(roce, true);
	}
	roce->activity = activity;
	shfi_unlock(&roce->carrier.lock);
}

void shfi_roce_run_timers(struct shfi_roce *roce, uint64_t now)
{
	struct shfi_binding *binding;

	shfi_lock(&roce->carrier.lock);
	LIST_FOREACH(binding, &roce->carrier.timed, timed)
		if (binding->deadline <= now)
			break;
	/* What has arrived may be the very thing that a timer is waiting for. */
	for (int round = 0;
	     binding && round < CATCH_UP_ROUNDS && receive(roce, true); round++)
		;
	shfi_carrier_run_timers(&roce->carrier, now);
	send_slice(roce, false);
	shfi_unlock(&roce->carrier.lock);
}

/* exit() may have been called from a signal handler, with the lock held. */
void shfi_roce_say_goodbye(struct shfi_roce *roce)
{
	for (unsigned int attempt = 0; attempt < GOODBYE_ATTEMPTS; attempt++) {
		if (shfi_trylock(&roce->carrier.lock)) {
			send_slice(roce, true);
			shfi_unlock(&roce->carrier.lock);
			return;
		}
		shfi_back_off(attempt);
	}
}

static int open_sockets(struct shfi_roce *roce)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = roce };
	socklen_t size = sizeof(roce->buffer_size);
	struct shfi_socket_resp resp;
	int err = shfi_roce_ask_for_socket(
		roce, (struct shfi_control){ .op = SHFI_OPEN_INLET }, &resp);

	if (err == EUSERS)
		shfi_error(
			"another user has QPs on this host's RoCE devices, and the module's share_roce is off");
	if (err == ENETUNREACH)
		shfi_error(
			"the RoCE device's interface is in another network namespace");
	if (err)
		return err;
	roce->inlet_fd = resp.attachment.bell_fd;
	if (getsockopt(roce->inlet_fd, SOL_SOCKET, SO_RCVBUF,
		       &roce->buffer_size, &size) ||
	    epoll_ctl(roce->epoll_fd, EPOLL_CTL_ADD, roce->inlet_fd, &event))
		return errno;
	err = shfi_roce_ask_for_socket(
		roce, (struct shfi_control){ .op = SHFI_OPEN_OUTLET }, &resp);
	/* With no checksum, a receiver never merges those for different processes. */
	if (!err)
		shfi_outlet_init(&roce->datagrams, resp.attachment.bell_fd,
				 resp.port, false);
	return err;
}

int shfi_roce_open(struct shfi_roce *roce, struct shfi_counters *counters)
{
	struct shfi_carrier *carrier = &roce->carrier;

	carrier->open = true;
	carrier->index = SHFI_MAX_LANES - 1;
	carrier->wire = (struct shfi_wire){ .ops = &shfi_roce_wire_ops,
					    .counters = counters };
	carrier->ops = &shfi_roce_carrier_ops;
	carrier->deadline = SHFI_NEVER;
	TAILQ_INIT(&roce->ready);
	TAILQ_INIT(&roce->delayed);
	TAILQ_INIT(&roce->owing);
	roce->armed = true;
	roce->inlet_fd = -1;
	roce->datagrams.fd = -1;
	shfi_sender_init(&roce->sender, &carrier->wire);
	roce->receiver.wire = &carrier->wire;
	roce->receiver.deliver = shfi_roce_deliver;
	return open_sockets(roce);
}

void shfi_roce_forget(struct shfi_roce *roce)
{
	shfi_xrc_forget(&roce->carrier);
	shfi_roce_forget_paths(roce);
	shfi_roce_forget_groups(roce);
	if (roce->datagrams.fd >= 0)
		shfi_outlet_close(&roce->datagrams);
	if (roce->inlet_fd >= 0)
		close(roce->inlet_fd);
}
